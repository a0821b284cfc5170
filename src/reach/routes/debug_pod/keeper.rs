//! Keeps the debug DaemonSet on the nodes that are wanted, for as long as the audit runs.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout, timeout_at};

use super::manifests::LEASE;
use super::objects::DebugObjects;
use super::pod_state::PodState;
use crate::model::{Container, Failure};

/// The pause between two listings of the pods, while some may still be starting.
const BRISK_PAUSE: Duration = Duration::from_millis(200);
const TIME_TO_DELETE: Duration = Duration::from_secs(5);

/// Each node's pod, or why there are none.
type Pods = Result<HashMap<String, PodState>, Failure>;

pub struct Keeper {
    objects: Arc<DebugObjects>,
    wanted: watch::Sender<Vec<String>>,
    pods: watch::Receiver<Pods>,
    task: JoinHandle<()>,
}

impl Keeper {
    pub fn start(objects: DebugObjects, nodes: Vec<String>) -> Self {
        let objects = Arc::new(objects);
        let (wanted, wanted_receiver) = watch::channel(nodes);
        let (pods_sender, pods) = watch::channel(Ok(HashMap::new()));
        let task = tokio::spawn(keep(objects.clone(), wanted_receiver, pods_sender));
        Self {
            objects,
            wanted,
            pods,
            task,
        }
    }

    pub fn cover(&self, nodes: Vec<String>) {
        let is_new = *self.wanted.borrow() != nodes;
        if is_new {
            self.wanted.send_replace(nodes);
        }
    }

    pub fn complaint(&self) -> Option<Failure> {
        self.pods.borrow().as_ref().err().cloned()
    }

    /// The node's debug container, once it runs.
    pub async fn container_on(&self, node: &str, deadline: Instant) -> Result<Container, Failure> {
        let state_in = |pods: &Pods| match pods {
            Ok(pods) => Ok(pods
                .get(node)
                .cloned()
                .unwrap_or_else(PodState::not_scheduled)),
            Err(failure) => Err(failure.clone()),
        };
        let is_settled = |pods: &Pods| !state_in(pods).is_ok_and(|pod| pod.is_worth_waiting_for());
        let mut pods = self.pods.clone();
        let _ = timeout_at(deadline, pods.wait_for(is_settled)).await;
        let state = state_in(&pods.borrow())?;
        state.into_container()
    }

    pub async fn remove(&self) {
        self.task.abort();
        let _ = timeout(TIME_TO_DELETE, self.objects.delete()).await;
    }
}

async fn keep(
    objects: Arc<DebugObjects>,
    mut wanted: watch::Receiver<Vec<String>>,
    pods: watch::Sender<Pods>,
) {
    let nodes = wanted.borrow_and_update().clone();
    let created_at = Instant::now();
    if let Err(failure) = objects.create(&nodes).await {
        let _ = pods.send(Err(failure));
        return;
    }
    tracing::debug!(nodes = nodes.len(), "created the debug DaemonSet");
    let mut renewed_at = created_at;
    let mut changed_at = created_at;
    loop {
        let listed_at = Instant::now();
        let _ = pods.send(objects.pods().await);
        let may_be_starting = changed_at.elapsed() < LEASE / 2;
        let pause = if may_be_starting {
            BRISK_PAUSE
        } else {
            LEASE / 6
        };
        // Listing thousands of pods must not keep the API server busy.
        let pause = pause.max(listed_at.elapsed() * 3);
        if let Ok(Ok(())) = timeout(pause, wanted.changed()).await {
            let nodes = wanted.borrow_and_update().clone();
            objects.cover(&nodes).await;
            changed_at = Instant::now();
        }
        if renewed_at.elapsed() > LEASE / 4 {
            objects.renew(created_at.elapsed()).await;
            renewed_at = Instant::now();
        }
    }
}
