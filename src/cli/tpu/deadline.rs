//! How long `goldiff tpu` waits for one answer. Its `--timeout` means the whole wait instead.

use std::time::Duration;

pub const REQUEST_DEADLINE: Duration = Duration::from_secs(30);
