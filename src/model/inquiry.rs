//! What `why` reads of one job beyond its audit: two samples of each rank, stacks, logs and dumps.

use std::time::Duration;

use super::dumps::Dumps;
use super::job_log::JobLog;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Inquiry {
    pub ranks: Vec<Watched>,
    pub logs: Vec<JobLog>,
    /// Some node's or pod's log was not read, so a rank's silence proves nothing.
    pub lacks_logs: bool,
    pub dumps: Dumps,
    /// What could not be read, and why.
    pub omissions: Vec<String>,
}

/// One rank, as it was seen over time.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Watched {
    pub node: String,
    /// As its own container numbers it.
    pub pid: u32,
    pub workload: String,
    pub rank: Option<u32>,
    /// Ranks are compared only within one.
    pub role: Option<String>,
    /// The ids of the accelerators that it holds.
    pub devices: Vec<String>,
    pub earlier: Option<Glance>,
    pub latest: Option<Glance>,
    /// It ended after the audit had found it.
    pub has_ended: bool,
    /// Its main thread's. A rank that runs is read several times.
    pub stacks: Vec<Stack>,
}

/// One sample of a rank. Every count is a total since some start.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Glance {
    /// The time since its node's boot.
    pub at: Duration,
    pub main: Thread,
    /// They run the backward pass, while the main thread sleeps.
    pub autograd: Vec<Thread>,
    /// How often the threads that do a step's work have gone to sleep.
    pub wakes: u64,
    /// What it and its loaders have read and written.
    pub io_bytes: u64,
    /// What it has written itself, which shows its prints where they go to a pipe.
    pub written_bytes: u64,
    /// How far its stdout and stderr have come in their files.
    pub log_bytes: u64,
    /// Of all interfaces of its network namespace but loopback.
    pub network_bytes: u64,
    /// Of all active ports of its node.
    pub rdma_bytes: u64,
    pub loaders: Vec<Thread>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Thread {
    /// As the place that was read numbers it.
    pub pid: u32,
    /// The kernel's letter, such as `R`, `S`, `D` or `T`.
    pub state: char,
    /// The kernel function in which it sleeps. None where it runs, or where that may not be read.
    pub wait_point: Option<String>,
    /// The file or socket that its system call names, if the first argument is a descriptor.
    pub descriptor: Option<String>,
    pub cpu_time: Duration,
}

/// The outermost frame first.
pub type Stack = Vec<Frame>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Frame {
    pub function: String,
    pub file: String,
    pub line: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Progress {
    Moving,
    Stalled,
    #[default]
    Unknown,
}

/// What the judge makes of an inquiry, for the tables that show it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Look {
    pub progress: Progress,
    /// Such as `stalled: nothing moved in 2 s`.
    pub summary: String,
    /// Those that are to blame come first.
    pub groups: Vec<AlikeRanks>,
    /// For each node in order, whether each of its ranks is to blame.
    pub blamed_by_node: Vec<Vec<bool>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AlikeRanks {
    /// Their numbers as a set, or else their pids or their count.
    pub ranks: String,
    pub nodes: Vec<String>,
    pub main_thread: String,
    pub gpu_use: Option<String>,
    /// Their innermost Python frames.
    pub place: Option<String>,
    pub is_blamed: bool,
}

impl Watched {
    /// None unless it lived through two samples.
    pub fn samples(&self) -> Option<(&Glance, &Glance)> {
        let (earlier, latest) = self.earlier.as_ref().zip(self.latest.as_ref())?;
        (!self.has_ended && latest.at > earlier.at).then_some((earlier, latest))
    }
}

impl std::fmt::Display for Frame {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} ({}:{})", self.function, self.file, self.line)
    }
}
