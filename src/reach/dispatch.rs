//! Sends each script down the route that fits its node.

use std::sync::{Arc, Mutex, OnceLock};

use super::descriptors::Descriptors;
use super::exec_places::ExecPlaces;
use super::host_route::HostRoute;
use super::pool::Pool;
use super::reaper::Reaper;
use super::resources::Resources;
use super::routes::Via;
use super::routes::exec::Containers;
use super::routes::local::LocalRoute;
use super::script::{Delivery, Script};
use super::settings::RouteSettings;
use super::ssh::{Destinations, SshRoute};
use crate::model::{Container, Failure, FailureKind, Orchestrator, Target};

#[derive(Debug, thiserror::Error)]
#[error("cannot start /bin/sh: {0}; goldiff needs it to clean up after its routes")]
pub struct StartError(#[from] std::io::Error);

/// The routes of one audit. Dropping it ends every process that they started.
pub struct Reach {
    /// The route that `--via` chose for hosts. `--via exec` has none.
    hosts: Option<Box<dyn HostRoute>>,
    local: LocalRoute,
    containers: Containers,
    concurrency: usize,
    resources: Arc<Resources>,
}

impl Reach {
    pub fn start(
        via: &Via,
        settings: RouteSettings,
        cluster: Arc<OnceLock<kube::Client>>,
    ) -> Result<Self, StartError> {
        let settings = Arc::new(settings);
        let reaper = Arc::new(Reaper::start()?);
        let descriptors = Descriptors::share_out(settings.concurrency);
        let destinations = Destinations::new(settings.clone(), via.tunnels, reaper.clone());
        let resources = Arc::new(Resources {
            pool: Mutex::new(Pool::new(settings.refresh, descriptors.for_the_pool)),
            settings,
            enters_containers: via.enters_containers,
            cluster,
            destinations: Arc::new(destinations),
            reaper,
        });
        Ok(Self {
            hosts: via.to_hosts.map(|start| start(resources.clone())),
            local: LocalRoute::new(resources.clone()),
            containers: Containers::new(resources.clone(), descriptors.concurrency),
            concurrency: descriptors.concurrency,
            resources,
        })
    }

    /// How many nodes may be read at once, within the limit on descriptors.
    pub fn concurrency(&self) -> usize {
        match &self.hosts {
            Some(hosts) if hosts.is_batched() => usize::MAX,
            _ => self.concurrency,
        }
    }

    /// Whether a routine sweep should leave the node out for now.
    pub fn is_resting(&self, target: &Target) -> bool {
        self.hosts
            .as_ref()
            .is_some_and(|hosts| hosts.is_resting(target))
    }

    pub fn enters_containers(&self) -> bool {
        self.resources.enters_containers
    }

    /// Why a script may not open the GPUs on the hosts that `--via` reaches, if it may not.
    pub fn why_no_devices(&self) -> Option<&'static str> {
        self.hosts.as_ref()?.why_no_devices()
    }

    pub fn has_devices_on(&self, target: &Target) -> bool {
        is_this_machine(target) || self.why_no_devices().is_none()
    }

    /// None if `--via` has no route to hosts.
    pub async fn run_on_host(&self, target: &Target, script: &dyn Script) -> Option<Delivery> {
        if is_this_machine(target) {
            return Some(self.local.run(target, script).await);
        }
        if target.access.is_gone {
            let gone = Failure::new(FailureKind::Unreachable, "there is no machine to read");
            return Some(Err(gone));
        }
        Some(self.hosts.as_ref()?.run(target, script).await)
    }

    /// All the execs of one read of a node share their `places`.
    pub async fn run_in_container(
        &self,
        node: &str,
        container: &Container,
        places: &ExecPlaces,
        script: &dyn Script,
    ) -> Delivery {
        self.containers.run(node, container, places, script).await
    }

    /// The words that open an interactive session on the node, whatever `--via` says.
    pub async fn ssh_words(&self, target: &Target) -> Result<Vec<String>, Failure> {
        let routes = self.resources.ssh_routes_to(target);
        let route = routes.first().copied().unwrap_or(SshRoute::Direct);
        self.resources.destinations.ssh_words(target, route).await
    }

    /// Gets ready to reach the `wanted` nodes. Returns a notice if that begins to create objects.
    pub fn prepare(&self, wanted: &mut dyn Iterator<Item = &Target>) -> Option<String> {
        self.hosts.as_ref()?.prepare(wanted)
    }

    /// One failure for each route that fails alike on every node.
    pub fn complaints(&self) -> Vec<Failure> {
        let of_hosts = self.hosts.iter().flat_map(|hosts| hosts.complaints());
        of_hosts.chain(self.containers.complaint()).collect()
    }

    /// Closes the node's kept login, so that its next read starts afresh.
    pub fn close_login(&self, node: &str) {
        self.resources.pool().close_logins(node);
    }

    /// Closes the kept shells of containers that the target no longer has.
    pub fn close_ended_containers(&self, target: &Target) {
        let running = target.access.containers();
        self.resources
            .pool()
            .close_execs(&target.node.name, running);
    }

    /// Drops all that is kept for a node that has left the fleet.
    pub fn forget(&self, node: &str) {
        if let Some(hosts) = &self.hosts {
            hosts.forget(node);
        }
        let mut pool = self.resources.pool();
        pool.close_logins(node);
        pool.close_execs(node, &[]);
    }

    /// Allows another try wherever a route was refused.
    pub fn forgive(&self) {
        if let Some(hosts) = &self.hosts {
            hosts.forgive();
        }
        self.containers.forgive();
    }

    /// Removes the objects that a route has created.
    pub async fn close(&self) {
        if let Some(hosts) = &self.hosts {
            hosts.close().await;
        }
    }
}

fn is_this_machine(target: &Target) -> bool {
    target.node.orchestrator == Orchestrator::Local
}
