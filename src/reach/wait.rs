//! Logs the time that a read spends in a queue.

use std::time::Duration;

use tokio::time::Instant;

/// A shorter wait explains no slow read.
const WORTH_A_LINE: Duration = Duration::from_millis(10);

/// Awaits `turn`, and logs how long it took. `what` completes "waited for".
pub async fn wait_for<T>(what: &str, turn: impl Future<Output = T>) -> T {
    let started = Instant::now();
    let value = turn.await;
    let took = started.elapsed();
    if took >= WORTH_A_LINE {
        tracing::debug!(?took, "waited for {what}");
    }
    value
}
