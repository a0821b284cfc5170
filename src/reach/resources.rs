//! What all the routes of one audit share.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use super::lock::locked;
use super::pool::Pool;
use super::reaper::Reaper;
use super::settings::RouteSettings;
use super::ssh::{Destinations, SshRoute};
use crate::model::Target;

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

    /// The ways to log in to the node, in the order to try them. One with a kept login comes first,
    /// so that a re-read does not wait again for a route that has failed.
    pub fn ssh_routes_to(&self, target: &Target) -> Vec<SshRoute> {
        let mut routes = self.destinations.routes_to(target);
        let pool = self.pool();
        routes.sort_by_key(|route| !pool.has_login(&target.node.name, *route));
        routes
    }
}
