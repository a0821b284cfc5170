//! Drives a source that has no watch.

use std::fmt::Display;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

use super::options::Options;
use crate::model::Inventory;

const SHORTEST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_mins(1);

/// Only a failure of the first listing is an error. A later one keeps the last good listing, and says
/// that it is old.
pub async fn poll<E: Display, F: Future<Output = Result<Inventory, E>>>(
    options: &Options,
    inventory: &watch::Sender<Inventory>,
    list: impl Fn() -> F,
) -> Result<(), E> {
    let mut latest = timed(list()).await?;
    inventory.send_replace(latest.clone());
    while let Some(refresh) = options.refresh {
        let pause = refresh.clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        let jitter = 0.9 + fastrand::f64() / 5.0;
        tokio::time::sleep(pause.mul_f64(jitter)).await;
        let next = match timed(list()).await {
            Ok(fresh) => {
                latest = fresh;
                latest.clone()
            }
            Err(error) => {
                tracing::info!(
                    error = error.to_string(),
                    "listing failed; the last list is kept"
                );
                Inventory {
                    gaps: vec!["the list of nodes is old".into()],
                    degraded: vec![error.to_string()],
                    ..latest.clone()
                }
            }
        };
        if *inventory.borrow() != next {
            inventory.send_replace(next);
        }
    }
    Ok(())
}

async fn timed<E>(listing: impl Future<Output = Result<Inventory, E>>) -> Result<Inventory, E> {
    let started = Instant::now();
    let listed = listing.await?;
    tracing::info!(nodes = listed.targets.len(), jobs = listed.jobs.len(), took = ?started.elapsed(), "listed");
    Ok(listed)
}
