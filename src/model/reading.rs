//! What one run of the probe found, before anyone has decided which process is a rank.

use std::net::SocketAddr;
use std::time::Duration;

use super::{Counters, Device, Fact, Facts, Failure, Vitals};

/// One try at reading a host or a container.
pub type Attempt = Result<Reading, Failure>;

#[derive(Debug, Default)]
pub struct Reading {
    pub host: Facts,
    pub devices: Vec<Device>,
    pub vitals: Vitals,
    /// The processes of each group share a cgroup, a user and a root file system.
    pub groups: Vec<Vec<SeenProcess>>,
    /// The processes that hold a GPU or a TPU chip. None where they were not looked for, or are hidden.
    pub device_users: Option<Vec<DeviceUser>>,
    /// Each GPU's UUID, with its bus address. As facts they would keep equal hosts from sharing a list.
    pub gpu_uuids: Vec<(String, String)>,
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
    /// The probe did not begin, since a program that it needs is not installed there.
    pub lacks_tools: bool,
    /// Why it ran without the root that was asked for.
    pub without_root: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct SeenProcess {
    /// As the probe numbers it.
    pub pid: u32,
    /// As its own container numbers it.
    pub inner_pid: u32,
    /// As the host numbers it, where the probe ran on the host.
    pub host_pid: Option<u32>,
    /// Nearest first, as the probe numbers them.
    pub ancestors: Vec<u32>,
    pub name: String,
    pub container_id: Option<String>,
    pub slurm_job: Option<String>,
    /// It was started into its container from outside, as the probe was.
    pub is_visitor: bool,
    pub usage: Usage,
    /// It has a GPU or a TPU open.
    pub holds_device: bool,
    pub start: Start,
    /// How long after the node's boot it started.
    pub started: Option<Duration>,
    /// It has overwritten its environment with its title.
    pub is_retitled: bool,
    /// The options of a program that is known to launch ranks.
    pub launcher: Option<LaunchOptions>,
    /// It listens on these TCP ports. They are read only where variables leave the job in doubt.
    pub listens_on: Vec<u16>,
    /// Its TCP connections, without those that it inherited.
    pub connections: Vec<Connection>,
    /// Those of its cgroup.
    pub counters: Counters,
    /// They are a prediction unless it uses an accelerator.
    pub facts: Facts,
}

/// A process that holds accelerators.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DeviceUser {
    /// As the host numbers it.
    pub pid: u32,
    pub parent: u32,
    pub name: String,
    /// A login name, or else a number.
    pub user: String,
    /// In ticks since the boot.
    pub started: u64,
    pub container_id: Option<String>,
    pub slurm_job: Option<String>,
    /// By their ids.
    pub devices: Vec<String>,
    /// CUDA opens every GPU that it may use, so one that has them all open may hold only some.
    pub may_hold_fewer: bool,
}

/// What a process has loaded, the most telling last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Usage {
    #[default]
    None,
    Accelerator,
    /// NCCL, RCCL or libtpu.
    Collectives,
}

/// How a process came from its parent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Start {
    /// As a program of its own.
    #[default]
    Program,
    /// As a copy of its parent.
    Fork,
    /// As a new Python that `multiprocessing` started.
    Spawn,
    /// As a worker of `torch.compile`.
    Compiler,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LaunchOptions {
    /// The same text on every node of the job. None for a job on one node.
    pub rendezvous: Option<String>,
    /// The job's name at a rendezvous that may serve several.
    pub run: Option<String>,
    pub nodes: Option<usize>,
    /// This node's number, where the options decide it and the rendezvous does not.
    pub node_rank: Option<u32>,
    pub workers: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Connection {
    pub local: SocketAddr,
    pub remote: SocketAddr,
}

impl SeenProcess {
    pub fn is_below(&self, other: &Self) -> bool {
        self.ancestors.contains(&other.pid)
    }
}
