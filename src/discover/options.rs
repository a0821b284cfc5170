//! What the user asked of the sources.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::watch;

use crate::model::{JobId, Orchestrator};

/// Set by the Kubernetes source, and used by the routes that go through the API server.
pub type SharedClient = Arc<OnceLock<kube::Client>>;

/// The jobs whose processes were seen to have JAX. The audit sets it, and the Kubernetes source then
/// asks about their rights.
pub type JaxJobs = watch::Sender<BTreeSet<JobId>>;

#[derive(Clone, Default)]
pub struct Options {
    /// The sources that the user named. With none, the first that is present is used.
    pub orchestrators: Vec<Orchestrator>,
    /// The source that `--via` implies.
    pub implied: Option<Orchestrator>,
    pub nodes: Vec<String>,
    /// The id or name of the wanted job.
    pub job: Option<String>,
    /// The namespace in that id. It is followed even by a user who may list no others.
    pub job_namespace: Option<String>,
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub namespace: Option<String>,
    pub selector: Option<String>,
    pub workload_container: Option<String>,
    pub partition: Option<String>,
    pub tpu: Option<String>,
    pub project: Option<String>,
    pub zone: Option<String>,
    /// Types that a golden or the user names, to tell them from a Slurm node's other features.
    pub known_types: Vec<String>,
    /// The deadline of one request.
    pub timeout: Duration,
    /// How often a source without watches looks again. With None it lists only once.
    pub refresh: Option<Duration>,
    /// Whether an auth plugin may use the terminal.
    pub may_prompt: bool,
    /// Whether IAP or gcloud's key may be used. A source then finds out which VM is behind each node.
    pub wants_tunnels: bool,
    pub client: SharedClient,
    pub jax_jobs: JaxJobs,
}
