//! What the states and symptoms of the Cloud TPU API mean.

use jiff::SignedDuration;

/// Symptoms are a history. TensorFlow's Cloud TPU client counts running out of memory for this long.
pub const OOM_WINDOW: SignedDuration = SignedDuration::from_secs(90);

/// A TPU never leaves these states.
pub fn is_final(state: &str) -> bool {
    matches!(state, "PREEMPTED" | "TERMINATED")
}
