//! Gathers the nodes that are wanted at one moment into as few `srun`s as their allocations allow.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::{Semaphore, oneshot};
use tokio::time::Instant;

use super::allocation::Allocation;
use super::step::{SrunStep, cut_short};
use crate::model::{FailureKind, Target};
use crate::reach::host_route::HostRoute;
use crate::reach::lock::locked;
use crate::reach::resources::Resources;
use crate::reach::route::Route;
use crate::reach::script::{Delivery, Output, Script, contains, new_nonce, whole_text};
use crate::reach::wait::wait_for;

/// How long the first node of a batch waits for others to join.
const GATHERING: Duration = Duration::from_millis(50);
/// Each `srun` makes several calls to the controller, so only this many run at once.
const AT_ONCE: usize = 16;

/// Nodes share an `srun` if they agree on this.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Errand {
    allocation: Allocation,
    /// The script's call, with a placeholder for the nonce.
    call: String,
}

/// Where to send each node's delivery, by the node's name.
type Recipients = HashMap<String, oneshot::Sender<Delivery>>;

struct Batches {
    resources: Arc<Resources>,
    gathering: Mutex<HashMap<Errand, Recipients>>,
    running: Semaphore,
}

pub fn start(resources: Arc<Resources>) -> Box<dyn HostRoute> {
    Box::new(Batches {
        resources,
        gathering: Mutex::default(),
        running: Semaphore::new(AT_ONCE),
    })
}

impl HostRoute for Batches {
    fn run<'a>(&'a self, target: &'a Target, script: &'a dyn Script) -> BoxFuture<'a, Delivery> {
        self.run_in_a_batch(target, script).boxed()
    }

    fn is_batched(&self) -> bool {
        true
    }
}

impl Batches {
    async fn run_in_a_batch(&self, target: &Target, script: &dyn Script) -> Delivery {
        let errand = Errand {
            allocation: Allocation::on(target)?,
            call: script.call("NONCE"),
        };
        let started = Instant::now();
        let (sender, delivery) = oneshot::channel();
        let is_first = self.join(&errand, &target.node.name, sender);
        tracing::debug!(route = %Route::Srun, allocation = ?errand.allocation, "joined a batch");
        // The first node to ask runs the batch for all.
        if is_first {
            tokio::time::sleep(GATHERING).await;
            let _turn = wait_for("a place among the sruns", self.running.acquire()).await;
            let batch = locked(&self.gathering).remove(&errand).unwrap_or_default();
            self.run_batch(&errand.allocation, batch, script).await;
        }
        let Ok(delivery) = delivery.await else {
            return Err(Route::Srun.failure(FailureKind::Lost, "it was interrupted"));
        };
        let bytes = delivery.as_ref().map_or(0, |output| output.bytes.len());
        let took = started.elapsed();
        tracing::debug!(route = %Route::Srun, ?took, bytes, "the run has ended");
        delivery
    }

    /// Returns whether the node is the first of its batch.
    fn join(&self, errand: &Errand, node: &str, sender: oneshot::Sender<Delivery>) -> bool {
        let mut gathering = locked(&self.gathering);
        let batch = gathering.entry(errand.clone()).or_default();
        batch.insert(node.into(), sender);
        batch.len() == 1
    }

    async fn run_batch(&self, allocation: &Allocation, mut batch: Recipients, script: &dyn Script) {
        let settings = &self.resources.settings;
        let nonce = new_nonce();
        let end_marker = script.end_marker(&nonce);
        let step = SrunStep {
            allocation,
            nodes: batch.keys().cloned().collect(),
            sudo: settings.sudo,
            timeout: settings.timeout,
            input: whole_text(script, &nonce),
            max_bytes: script.max_bytes(),
        };
        tracing::debug!(nodes = batch.len(), deadline_in = ?step.timeout, "starting srun");
        let deliver = |node: &str, bytes: Vec<u8>| {
            if !script.has_started(&nonce, &bytes) {
                return;
            }
            let Some(sender) = batch.remove(node) else {
                return;
            };
            let is_whole = contains(&bytes, &end_marker);
            let _ = sender.send(Ok(Output {
                nonce: nonce.clone(),
                bytes,
                cut_short: if is_whole { None } else { Some(cut_short()) },
                without_root: None,
            }));
        };
        let failure = step.run(&self.resources.reaper, deliver).await;
        for sender in batch.into_values() {
            let _ = sender.send(Err(failure.clone()));
        }
    }
}
