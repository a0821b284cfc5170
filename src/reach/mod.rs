//! Routes. Each runs a script somewhere and streams its bytes, with typed failures.

pub mod debug_pod;
mod exchange;
mod failure;
pub mod iap;
mod local;
mod pod_exec;
mod reaper;
mod shell;
pub mod srun;
pub mod ssh;

pub use exchange::Script;
pub use failure::{Cause, Failure};
pub use reaper::Reaper;
pub use shell::Shell;
