//! What one run of the probe found.

use super::{Fact, Facts};

/// What one run found.
#[derive(Debug, Default)]
pub struct Reading {
    pub host: Facts,
    pub workloads: Vec<Seen>,
    /// How `nvidia-smi` did where the probe ran.
    pub nvidia_smi: Option<Fact>,
    /// Containers with a process that may not be read. The probe's own has an empty id.
    pub denied_containers: Vec<String>,
    /// A process that may not be read could be using an accelerator.
    pub hidden_processes: bool,
    /// Why the search for workloads did not end.
    pub unfinished: Option<String>,
    /// Why the probe did not run to its end.
    pub problem: Option<String>,
    /// Why it ran without the root that was asked for.
    pub without_root: Option<String>,
}

/// A group of processes that use an accelerator, or a container in which none does yet.
#[derive(Clone, Debug, Default)]
pub struct Seen {
    pub container_id: Option<String>,
    pub slurm_job: Option<String>,
    pub name: String,
    pub pid: Option<u32>,
    pub host_pid: Option<u32>,
    pub rank: Option<u32>,
    pub workers: usize,
    pub facts: Facts,
}
