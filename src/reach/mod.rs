//! Routes. Each runs a script somewhere and streams its bytes, with typed failures.

pub mod debug_pod;
mod failure;
pub mod iap;
mod local;
mod place;
mod pod_exec;
mod reaper;
mod script;
mod shell;
pub mod srun;
pub mod ssh;

pub use failure::{Failure, FailureKind};
pub use place::Place;
pub use reaper::Reaper;
pub use script::Script;
pub use shell::Shell;
