//! How long to wait before a failed request is tried again.

use std::time::Duration;

/// A pause that doubles with each failure, with jitter so that many clients do not return at once.
pub fn back_off(failures: u32) -> Duration {
    Duration::from_millis(200 << failures.min(4)).mul_f64(0.5 + fastrand::f64() / 2.0)
}
