//! Keeps the debug DaemonSet on the nodes that are wanted, for as long as the audit runs.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::manifests::LEASE;
use super::objects::DebugObjects;
use super::pod_state::PodState;
use crate::model::{Container, Failure};

/// The pause between two listings of the pods, while some may still be starting.
const BRISK_PAUSE: Duration = Duration::from_millis(200);
const TIME_TO_DELETE: Duration = Duration::from_secs(5);
/// If the trial pod was refused and no pod has appeared in this time, that refusal is the reason.
const TIME_TO_APPEAR: Duration = Duration::from_secs(3);
const PAUSE_BEFORE_CREATING_AGAIN: Duration = Duration::from_secs(15);

/// Each node's pod, or why there are none.
type Pods = Result<HashMap<String, PodState>, Failure>;

pub struct Keeper {
    objects: Arc<DebugObjects>,
    wanted: watch::Sender<Vec<String>>,
    pods: watch::Receiver<Pods>,
    task: JoinHandle<()>,
}

impl Keeper {
    pub fn start(objects: DebugObjects, nodes: Vec<String>, node_timeout: Duration) -> Self {
        let objects = Arc::new(objects);
        let (wanted, wanted_receiver) = watch::channel(nodes);
        let (pods_sender, pods) = watch::channel(Ok(HashMap::new()));
        let upkeep = Upkeep {
            objects: objects.clone(),
            wanted: wanted_receiver,
            pods: pods_sender,
            time_to_appear: TIME_TO_APPEAR.min(node_timeout / 2),
        };
        let task = tokio::spawn(upkeep.run());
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
        let is_settled = |pods: &Pods| match pods {
            Ok(pods) => pods
                .get(node)
                .is_some_and(|pod| !pod.is_worth_waiting_for()),
            Err(_) => true,
        };
        let mut pods = self.pods.clone();
        let _ = timeout_at(deadline, pods.wait_for(is_settled)).await;
        let state = match &*pods.borrow() {
            Ok(pods) => pods.get(node).cloned(),
            Err(failure) => return Err(failure.clone()),
        };
        state.ok_or_else(|| self.objects.no_pod())?.into_container()
    }

    pub async fn remove(&self) {
        self.task.abort();
        let _ = timeout(TIME_TO_DELETE, self.objects.delete()).await;
    }
}

/// The keeper's task.
struct Upkeep {
    objects: Arc<DebugObjects>,
    wanted: watch::Receiver<Vec<String>>,
    pods: watch::Sender<Pods>,
    time_to_appear: Duration,
}

impl Upkeep {
    async fn run(mut self) {
        loop {
            let nodes = self.wanted.borrow_and_update().clone();
            let created_at = Instant::now();
            match self.objects.create(&nodes).await {
                Ok(doubt) => {
                    tracing::debug!(nodes = nodes.len(), "created the debug DaemonSet");
                    self.keep_until_gone(created_at, doubt).await;
                }
                Err(failure) => drop(self.pods.send(Err(failure))),
            }
            // Either object may be left, and would stand in the way of the next pair.
            self.objects.delete().await;
            sleep(PAUSE_BEFORE_CREATING_AGAIN).await;
        }
    }

    async fn keep_until_gone(&mut self, created_at: Instant, mut doubt: Option<Failure>) {
        let mut renewed_at = created_at;
        let mut changed_at = created_at;
        let mut must_move = false;
        loop {
            let listed_at = Instant::now();
            let pods = self.objects.pods().await;
            if pods.as_ref().is_ok_and(|pods| !pods.is_empty()) {
                doubt = None;
            }
            let _ = self.pods.send(match &doubt {
                Some(refusal) if created_at.elapsed() > self.time_to_appear => Err(refusal.clone()),
                _ => pods,
            });
            let may_be_starting = changed_at.elapsed() < LEASE / 2;
            let pause = if may_be_starting {
                BRISK_PAUSE
            } else {
                LEASE / 6
            };
            // Listing thousands of pods must not keep the API server busy.
            let pause = pause.max(listed_at.elapsed() * 3);
            if let Ok(Ok(())) = timeout(pause, self.wanted.changed()).await {
                must_move = true;
            }
            if must_move {
                let nodes = self.wanted.borrow_and_update().clone();
                if self.objects.cover(&nodes).await {
                    must_move = false;
                    changed_at = Instant::now();
                }
            }
            if renewed_at.elapsed() > LEASE / 4 {
                if !self.objects.renew(created_at.elapsed()).await {
                    return;
                }
                renewed_at = Instant::now();
            }
        }
    }
}
