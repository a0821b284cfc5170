//! One process of a workload.

use std::time::Duration;

use super::Facts;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Role {
    /// It does the work, whether or not it has a number in a job.
    #[default]
    Rank,
    /// It only starts ranks, as torchrun does.
    Launcher,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Process {
    /// As its own container numbers it.
    pub pid: u32,
    /// As the host numbers it, where the host was read.
    pub host_pid: Option<u32>,
    pub name: String,
    pub role: Role,
    /// How long after its node's boot it started.
    pub started: Option<Duration>,
    /// The job's own number for it.
    pub rank: Option<u32>,
    /// How many data loaders and other children it has started. Their facts are never judged.
    pub loaders: usize,
    /// All of a rank's facts, with those that its workload declares. A launcher has none.
    pub facts: Facts,
}
