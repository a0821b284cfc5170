//! Who is there, and how to get at them: what a source tells the audit.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Cluster, Job, Node, Unchecked};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Inventory {
    pub cluster: Cluster,
    pub listing: Listing,
    pub targets: Vec<Arc<Target>>,
    pub jobs: Vec<Job>,
    /// Why nodes may be missing from `targets`.
    pub gaps: Vec<String>,
    /// What is broken for now, such as a watch.
    pub degraded: Vec<String>,
    pub unchecked: Vec<Unchecked>,
}

/// How far the first listing has come.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Listing {
    /// The source gave up. The text gives the cause, then the remedy.
    Failed(String),
    /// Nodes may be shown, but their workloads are not all known.
    #[default]
    Started,
    /// Nodes may be read; details of jobs are still to come.
    Readable,
    Done,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Target {
    /// The node as its orchestrator describes it.
    pub node: Node,
    pub access: Access,
    /// Kubernetes' labels, or Slurm's features. None where the source tells none.
    pub labels: Option<Arc<BTreeMap<String, String>>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Access {
    /// The name to give ssh, where it is not the node's.
    pub host: Option<String>,
    /// An address to try if the name does not resolve.
    pub address: Option<String>,
    pub instance: Option<CloudInstance>,
    pub tpu_worker: Option<TpuWorker>,
    pub workloads: WorkloadSource,
    /// The system containers from which an idle node can be seen, the likeliest to serve first.
    pub lookouts: Vec<Container>,
    pub slurm: Option<SlurmAccess>,
    /// What the orchestrator says that may explain a failure, such as `node is NotReady`.
    pub warning: Option<String>,
    /// Whether the node's machine no longer exists, so that no route is worth trying.
    pub is_gone: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum WorkloadSource {
    /// The probe finds the workloads among the host's processes.
    #[default]
    Processes,
    /// The orchestrator names one container for each of the node's workloads, in their order.
    Containers(Vec<Container>),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Container {
    pub namespace: String,
    pub pod: String,
    pub name: String,
    /// The runtime's id. It changes when the container restarts.
    pub id: String,
    /// The ids of all running containers of its pod.
    pub pod_s_containers: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SlurmAccess {
    /// The numbers of the jobs that run on the node.
    pub jobs: Vec<String>,
    /// Each of those that is a component of a heterogeneous job, by the number of its leader.
    pub het_components: BTreeMap<String, String>,
    /// Whether the node is in use by more than `jobs`, as when `squeue` fails or hides other users' jobs.
    pub has_hidden_jobs: bool,
    /// The job whose allocation is best for `srun` to join.
    pub holder: Option<SlurmHolder>,
    /// Where an allocation on the node may be asked for, in the order to try.
    pub partitions: Vec<String>,
    /// The node's GPUs by its GRES, so 0 where the site sets none.
    pub gpus: u64,
    /// Whether Slurm would start a new job on the node.
    pub takes_jobs: bool,
    /// Whether the node's slurmd answers.
    pub responds: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct SlurmHolder {
    /// The number that `srun --jobid` takes, which for a heterogeneous job is its leader's.
    pub job: String,
    pub het_group: Option<u32>,
    pub user: String,
    pub uid: u32,
    pub gid: u32,
    /// How many GPUs the job has on this node, as far as `sinfo` and `squeue` tell.
    pub gpus: u64,
}

/// A Compute Engine instance, as an IAP tunnel needs it named.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CloudInstance {
    pub project: String,
    pub zone: String,
    pub name: String,
    /// The name under which gcloud files its host key.
    pub host_key_alias: Option<String>,
    /// Its own `enable-oslogin`, which overrides the project's.
    pub os_login: Option<bool>,
}

/// A Cloud TPU's worker, as gcloud logs in to it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TpuWorker {
    /// The TPU's short name.
    pub tpu: String,
    pub external_address: Option<String>,
    /// Its name is empty where the guest attributes do not tell it.
    pub instance: CloudInstance,
}

impl Access {
    pub fn containers(&self) -> &[Container] {
        match &self.workloads {
            WorkloadSource::Containers(containers) => containers,
            WorkloadSource::Processes => &[],
        }
    }
}

impl Inventory {
    pub fn failed(message: impl Into<String>) -> Self {
        Self {
            listing: Listing::Failed(message.into()),
            ..Self::default()
        }
    }
}
