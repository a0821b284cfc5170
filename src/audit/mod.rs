//! The loop that decides what to read when, and publishes the reports.

mod engine;
mod goldens;
mod handle;
pub mod inquiry;
mod jax_rights;
mod probe_reader;
mod probe_script;
mod publisher;
mod queue;
mod reader;
mod reads;
mod replay;
mod schedule;
mod settings;
mod spread;
#[cfg(test)]
mod tests;
mod wanted;

pub use engine::start;
pub use goldens::{Judge, Recall};
pub use handle::{Command, Handle, Update};
pub use probe_reader::ProbeReader;
pub use probe_script::ProbeScript;
pub use replay::replay;
pub use settings::{AuditSettings, Cadence};
