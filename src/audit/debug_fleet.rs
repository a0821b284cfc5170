//! Keeps the debug DaemonSet on the nodes that are wanted, for as long as the audit runs.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout, timeout_at};

use crate::model::Container;
use crate::reach::debug_pod::{DebugPods, LEASE};
use crate::reach::{Failure, FailureKind};

type Pods = Result<HashMap<String, Result<Container, String>>, Failure>;

pub struct DebugFleet {
    objects: Arc<DebugPods>,
    wanted: watch::Sender<Vec<String>>,
    pods: watch::Receiver<Pods>,
    keeper: JoinHandle<()>,
}

impl DebugFleet {
    pub fn start(objects: DebugPods, nodes: Vec<String>) -> Self {
        let (objects, (wanted, wishes), (tell, pods)) = (
            Arc::new(objects),
            watch::channel(nodes),
            watch::channel(Ok(HashMap::new())),
        );
        let keeper = tokio::spawn(keep(objects.clone(), wishes, tell));
        Self {
            objects,
            wanted,
            pods,
            keeper,
        }
    }

    pub fn cover(&self, nodes: Vec<String>) {
        self.wanted.send_if_modified(|wanted| {
            *wanted != nodes && !nodes.is_empty() && {
                *wanted = nodes;
                true
            }
        });
    }

    pub fn complaint(&self) -> Option<Failure> {
        self.pods.borrow().as_ref().err().cloned()
    }

    /// The node's debug container, once it runs.
    pub async fn container(&self, node: &str, deadline: Instant) -> Result<Container, Failure> {
        let mut pods = self.pods.clone();
        let is_hopeless = |reason: &String| {
            reason.contains("Image") || reason.contains("Error") || reason.contains("BackOff")
        };
        let is_settled = |pods: &Pods| {
            pods.as_ref().map_or(true, |pods| {
                pods.get(node)
                    .is_some_and(|pod| pod.as_ref().err().is_none_or(is_hopeless))
            })
        };
        let _ = timeout_at(deadline, pods.wait_for(is_settled)).await;
        let pod = pods
            .borrow()
            .as_ref()
            .map_err(Clone::clone)?
            .get(node)
            .cloned();
        pod.unwrap_or_else(|| Err("not scheduled".into()))
            .map_err(|reason| {
                let failure = Failure::new(
                    FailureKind::Other,
                    format!("debug-pod: its pod did not start ({reason})"),
                );
                if reason.contains("Image") {
                    failure.remedy("pass a --debug-image that the node can pull")
                } else {
                    failure
                }
            })
    }

    pub async fn remove(&self) {
        self.keeper.abort();
        let _ = timeout(Duration::from_secs(5), self.objects.delete()).await;
    }
}

async fn keep(
    objects: Arc<DebugPods>,
    mut wanted: watch::Receiver<Vec<String>>,
    tell: watch::Sender<Pods>,
) {
    let (nodes, started) = (wanted.borrow_and_update().clone(), Instant::now());
    if let Err(failure) = objects.create(&nodes).await {
        return drop(tell.send(Err(failure)));
    }
    let (mut renewed, mut changed) = (started, started);
    loop {
        let listing = Instant::now();
        let _ = tell.send(objects.pods().await);
        // Often while pods start, and never so often that listing thousands of them keeps the API server busy.
        let pause = if changed.elapsed() < LEASE / 2 {
            Duration::from_millis(200)
        } else {
            LEASE / 6
        };
        if let Ok(Ok(())) = timeout(pause.max(listing.elapsed() * 3), wanted.changed()).await {
            let nodes = wanted.borrow_and_update().clone();
            objects.cover(&nodes).await;
            changed = Instant::now();
        }
        if renewed.elapsed() > LEASE / 4 {
            objects.renew(started.elapsed()).await;
            renewed = Instant::now();
        }
    }
}
