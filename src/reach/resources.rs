//! What all the routes of one audit share.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use super::lock::locked;
use super::pool::Pool;
use super::reaper::Reaper;
use super::settings::RouteSettings;
use super::ssh::Destinations;

pub struct Resources {
    pub settings: Arc<RouteSettings>,
    /// Whether pod exec reads the workloads, and so can cover for a host that does not answer.
    pub enters_containers: bool,
    /// The API server's client, once the Kubernetes source has connected.
    pub cluster: Arc<OnceLock<kube::Client>>,
    pub pool: Mutex<Pool>,
    pub destinations: Arc<Destinations>,
    pub reaper: Arc<Reaper>,
}

impl Resources {
    pub fn pool(&self) -> MutexGuard<'_, Pool> {
        locked(&self.pool)
    }
}
