//! Pure: from the inventory and the nodes' answers to a snapshot. It decides which process is a
//! rank, and which ranks are a job.
//!
//! ```text
//! Reading ─► roles ─► witness, numbering ─► found ─► attempts ─► compose ─► jobs, pod_jobs ─► Snapshot
//! ```

mod answer;
mod attempts;
mod change_log;
mod changes;
mod compose;
mod container;
mod found;
mod given;
mod intruders;
#[cfg(test)]
mod intruders_tests;
mod jobs;
mod machine_type;
mod numbering;
mod paths;
mod pod_jobs;
#[cfg(test)]
mod pod_jobs_tests;
mod pod_runs;
mod rendezvous;
mod roles;
mod slots;
#[cfg(test)]
mod tests;
mod vitals;
mod witness;

pub use answer::Answer;
pub use attempts::Attempts;
pub use change_log::{Baseline, ChangeLog};
pub use pod_jobs::regroup_pods;
pub use slots::Fleet;
