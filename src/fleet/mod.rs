//! Pure: from the inventory and the nodes' answers to a snapshot. It decides which process is a
//! rank, and which ranks are a job.
//!
//! ```text
//! Reading ─► roles ─► witness, numbering ─► found ─► attempts ─► compose ─► jobs ─► Snapshot
//! ```

mod answer;
mod attempts;
mod changes;
mod compose;
mod container;
mod found;
mod jobs;
mod machine_type;
mod numbering;
mod rendezvous;
mod roles;
mod slots;
#[cfg(test)]
mod tests;
mod witness;

pub use answer::Answer;
pub use attempts::Attempts;
pub use changes::ChangeLog;
pub use slots::Fleet;
