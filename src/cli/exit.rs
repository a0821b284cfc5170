//! How a command ends. An audit takes its exit code from its report.

pub const SUCCESS: u8 = 0;
/// The command ran, and what it looked at is not as it should be.
pub const FAILED: u8 = 1;
pub const COULD_NOT_RUN: u8 = 2;
/// Nothing wrong was found, but not everything was seen.
pub const INCOMPLETE: u8 = 3;

/// By default the exit code, or else why goldiff could not run. Each module has an error type of
/// its own, whose message gives the cause and then the remedy. All of them end as that one message
/// and [`COULD_NOT_RUN`], so nothing here tells them apart.
pub type CommandResult<T = u8> = Result<T, Box<dyn std::error::Error>>;
