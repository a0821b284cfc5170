//! One file or folder for each route, and the table of what `--via` can choose.

mod debug_pod;
pub mod exec;
pub mod local;
mod over_ssh;
mod pod_shell;
mod srun;

use std::sync::Arc;

use super::host_route::HostRoute;
use super::resources::Resources;
use super::ssh::Tunnels;
use crate::model::Orchestrator;

type StartRoute = fn(Arc<Resources>) -> Box<dyn HostRoute>;

/// One value of `--via`.
#[derive(Clone, Debug)]
pub struct Via {
    pub name: &'static str,
    /// Its line in `goldiff help`.
    pub about: Option<&'static str>,
    /// The only source whose nodes it can reach, if there is just one.
    pub source: Option<Orchestrator>,
    pub(super) to_hosts: Option<StartRoute>,
    /// Whether each workload is also read from inside, by pod exec.
    pub(super) enters_containers: bool,
    pub(super) tunnels: Tunnels,
}

pub static VIAS: [Via; 6] = [
    Via {
        name: "auto",
        about: Some("SSH for the host and pod exec for each workload, each covering for the other"),
        source: None,
        to_hosts: Some(over_ssh::start),
        enters_containers: true,
        tunnels: Tunnels::WherePossible,
    },
    Via {
        name: "ssh",
        about: None,
        source: None,
        to_hosts: Some(over_ssh::start),
        enters_containers: false,
        tunnels: Tunnels::Never,
    },
    Via {
        name: "iap",
        about: Some("SSH through Google's Identity-Aware Proxy"),
        source: None,
        to_hosts: Some(over_ssh::start),
        enters_containers: false,
        tunnels: Tunnels::Always,
    },
    Via {
        name: "exec",
        about: Some("Pod exec alone"),
        source: Some(Orchestrator::Kubernetes),
        to_hosts: None,
        enters_containers: true,
        tunnels: Tunnels::Never,
    },
    Via {
        name: "srun",
        about: Some("A step beside each Slurm job, and a short allocation on idle nodes"),
        source: Some(Orchestrator::Slurm),
        to_hosts: Some(srun::start),
        enters_containers: false,
        tunnels: Tunnels::Never,
    },
    Via {
        name: "debug-pod",
        about: Some("A short-lived DaemonSet that sees the host"),
        source: Some(Orchestrator::Kubernetes),
        to_hosts: Some(debug_pod::start),
        enters_containers: false,
        tunnels: Tunnels::Never,
    },
];

impl Via {
    /// Whether a login may need the names that gcloud gives an instance and its host key.
    pub fn may_log_in_as_gcloud(&self) -> bool {
        self.source.is_none()
    }
}
