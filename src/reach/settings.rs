//! What the user has chosen about reaching nodes.

use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Debug, Default)]
pub struct RouteSettings {
    pub ssh_user: Option<String>,
    pub ssh_config: Option<PathBuf>,
    pub sudo: bool,
    /// Whether gcloud is installed, without which there is no IAP tunnel.
    pub has_gcloud: bool,
    pub project: Option<String>,
    pub zone: Option<String>,
    /// The Slurm account and QOS of an allocation on idle nodes.
    pub account: Option<String>,
    pub qos: Option<String>,
    pub debug_image: String,
    pub debug_namespace: Option<String>,
    /// A node's deadline.
    pub timeout: Duration,
    /// How many nodes the user allows at once.
    pub concurrency: usize,
    /// How often each node is read again. None reads it once.
    pub refresh: Option<Duration>,
    /// Whether the live screen needs a share of this machine's cores.
    pub has_screen: bool,
}
