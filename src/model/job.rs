//! A training job: its state, its members, and how its ranks find each other.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Cohesion, Facts, Inquiry, JobId};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum JobState {
    Starting,
    Running,
    Stopping,
    Finished,
    Failed,
    Preempted,
    Suspended,
    #[default]
    Unknown,
}

impl JobState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::Running => "running",
            Self::Stopping => "stopping",
            Self::Finished => "finished",
            Self::Failed => "failed",
            Self::Preempted => "preempted",
            Self::Suspended => "suspended",
            Self::Unknown => "unknown",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Job {
    pub id: JobId,
    /// The id that `squeue` shows for a task of an array or a component of a heterogeneous job.
    pub alias: Option<JobId>,
    pub name: String,
    pub namespace: Option<String>,
    /// Slurm's user, or on Kubernetes whatever a label or an annotation names as the owner.
    pub user: Option<String>,
    pub kind: String,
    pub cohesion: Cohesion,
    pub state: JobState,
    pub reason: Option<String>,
    /// Its members, by state.
    pub counts: BTreeMap<JobState, usize>,
    /// How many nodes it asks for or runs on.
    pub size: usize,
    /// A member has crashed, or is being started again.
    pub restarting: bool,
    /// Its pods, or its Slurm nodes.
    pub members: Vec<Member>,
    pub unschedulable: Option<Unschedulable>,
    /// What its Kubernetes objects give JAX to work with.
    pub launch: Option<Launch>,
    /// None unless `why` was asked about it.
    pub inquiry: Option<Arc<Inquiry>>,
}

impl Job {
    /// Its launch, if JAX in its pods would depend on the rights of their service account.
    pub fn launch_with_rights_at_stake(&self) -> Option<&Launch> {
        let has_ended = matches!(self.state, JobState::Finished | JobState::Failed);
        if has_ended && !self.restarting {
            return None;
        }
        self.launch
            .as_ref()
            .filter(|launch| launch.batch_job.is_some())
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Member {
    pub name: String,
    pub node: Option<String>,
    pub rank: Option<u32>,
    pub state: JobState,
    pub reason: Option<String>,
    /// What its spec tells, while it has no running container to read.
    pub facts: Facts,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Unschedulable {
    /// The scheduler's own words.
    pub message: String,
    /// None where the nodes may not be listed.
    pub capacity: Option<Capacity>,
}

/// What one pod asks for, beside the most that a node which it may use has.
#[derive(Clone, Debug, PartialEq)]
pub struct Capacity {
    pub resource: String,
    pub asked: u64,
    pub largest: u64,
}

#[derive(Clone, Debug, Default, PartialEq)]
#[expect(
    clippy::struct_excessive_bools,
    reason = "independent facts, not the states of one thing"
)]
pub struct Launch {
    /// The batch Job that controls the pods. JAX needs one.
    pub batch_job: Option<String>,
    pub job_set: Option<String>,
    pub indexed: bool,
    pub parallelism: u32,
    pub completions: Option<u32>,
    pub subdomain: Option<String>,
    /// The Service that the coordinator's name depends on.
    pub service: ServiceState,
    pub service_account: String,
    /// Whether that account may list pods and get jobs.
    pub permission: Permission,
    pub mounts_token: bool,
    /// A pod whose IP another pod of the namespace has too.
    pub shared_address: Option<String>,
    /// The pod's image, command or variables name JAX.
    pub names_jax: bool,
    pub holds_tpu: bool,
    /// The literal variables of the pod's spec.
    pub facts: Facts,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ServiceState {
    Good,
    Missing,
    NotHeadless,
    SelectsOtherPods,
    HidesUnreadyPods,
    #[default]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Permission {
    Granted,
    /// What is lacking, such as `list pods`.
    Lacks(Vec<String>),
    /// The question is put only once the job is known to have JAX.
    NotAsked,
    /// The API server did not answer, for this cause.
    Unanswered(String),
    /// The user may not ask, or a saved report does not say.
    #[default]
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BootstrapMethod {
    Explicit,
    Ompi,
    Slurm,
    GkeTpu,
    GceTpu,
    K8s,
}

impl BootstrapMethod {
    pub fn name(self) -> &'static str {
        match self {
            Self::Explicit => "explicit",
            Self::Ompi => "ompi",
            Self::Slurm => "slurm",
            Self::GkeTpu => "gke_tpu",
            Self::GceTpu => "gce_tpu",
            Self::K8s => "k8s",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Bootstrap {
    pub method: BootstrapMethod,
    /// None where it cannot be worked out.
    pub coordinator: Option<String>,
    /// JAX reads neither `JAX_NUM_PROCESSES` nor `JAX_PROCESS_ID` by itself, so a count or an id from
    /// those holds only if the program passes them on.
    pub process_count: Option<u32>,
    /// Each rank's id, by its workload's name or its own. A name that several nodes have starts with the node.
    pub process_ids: BTreeMap<String, u32>,
    /// Whether the job has JAX. If not, this is the rendezvous that `MASTER_ADDR` names outside
    /// Kubernetes, or else what JAX would do in its place.
    pub jax: bool,
    /// What JAX is not told, and has to find out through Kubernetes.
    pub left_to_kubernetes: LeftToKubernetes,
    /// Whether its ranks were seen to lack the Python package that JAX finds those out with.
    pub lacks_kubernetes_package: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LeftToKubernetes {
    Nothing,
    /// The coordinator is named, but not the process count and each process's id.
    Numbers,
    Everything,
}
