//! Enters a node's debug pod, and from there its host.

use std::sync::{Arc, OnceLock};

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::time::Instant;

use super::keeper::Keeper;
use super::manifests::ENTER_THE_HOST;
use super::objects::DebugObjects;
use crate::model::{Failure, FailureKind, Orchestrator, Target};
use crate::reach::host_route::HostRoute;
use crate::reach::resources::Resources;
use crate::reach::route::Route;
use crate::reach::routes::pod_shell::InContainer;
use crate::reach::run::Run;
use crate::reach::script::{Delivery, Script};
use crate::reach::wait::wait_for;

struct DebugPods {
    resources: Arc<Resources>,
    /// Empty until a node is wanted, so that a run that reads nothing creates nothing.
    keeper: OnceLock<Keeper>,
}

pub fn start(resources: Arc<Resources>) -> Box<dyn HostRoute> {
    Box::new(DebugPods {
        resources,
        keeper: OnceLock::new(),
    })
}

impl HostRoute for DebugPods {
    fn run<'a>(&'a self, target: &'a Target, script: &'a dyn Script) -> BoxFuture<'a, Delivery> {
        self.enter(target, script).boxed()
    }

    fn why_no_devices(&self) -> Option<&'static str> {
        Some("the debug pod is not given the GPUs")
    }

    fn prepare(&self, wanted: &mut dyn Iterator<Item = &Target>) -> Option<String> {
        let client = self.resources.cluster.get()?;
        let nodes: Vec<String> = wanted
            .filter(|target| can_start_a_pod(target))
            .map(|target| target.node.name.clone())
            .collect();
        if nodes.is_empty() {
            return None;
        }
        if let Some(keeper) = self.keeper.get() {
            keeper.cover(nodes);
            return None;
        }
        let objects = DebugObjects::new(client.clone(), &self.resources.settings);
        let announcement = objects.announcement();
        self.keeper
            .get_or_init(|| Keeper::start(objects, nodes, self.resources.settings.timeout));
        Some(announcement)
    }

    fn complaints(&self) -> Vec<Failure> {
        Vec::from_iter(self.keeper.get().and_then(Keeper::complaint))
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {
            if let Some(keeper) = self.keeper.get() {
                keeper.remove().await;
            }
        })
    }
}

impl DebugPods {
    async fn enter(&self, target: &Target, script: &dyn Script) -> Delivery {
        let no_pod = || Route::DebugPod.failure(FailureKind::Unreachable, "no pod can start there");
        if !can_start_a_pod(target) {
            return Err(no_pod());
        }
        let client = self.resources.cluster.get().ok_or_else(no_pod)?;
        let keeper = self.keeper.get().ok_or_else(no_pod)?;
        let settings = &self.resources.settings;
        let deadline = Instant::now() + settings.timeout;
        let container = keeper.container_on(&target.node.name, deadline);
        let container = wait_for("the debug pod to start", container).await?;
        tracing::debug!(route = %Route::DebugPod, pod = container.pod, "entering the host");
        let run = Run {
            settings,
            site: &InContainer {
                client,
                container: &container,
                command: ENTER_THE_HOST,
            },
            script,
            deadline,
            stays: false,
        };
        run.in_container(&mut None).await
    }
}

fn can_start_a_pod(target: &Target) -> bool {
    target.node.orchestrator == Orchestrator::Kubernetes && target.access.warning.is_none()
}
