//! Gathers the nodes that are wanted at one moment into as few `srun`s as their allocations allow.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::{Semaphore, oneshot};
use tokio::time::Instant;

use super::allocation::Allocation;
use super::complaints::{Shortfall, cut_short};
use super::step::SrunStep;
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
/// An allocation is accounted, runs the site's prolog and epilog, and keeps other jobs waiting. So a
/// node that stays idle is not allocated again for this long, unless the user asks.
const IDLE_REST: Duration = Duration::from_mins(10);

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
    /// When each node whose last read needed an allocation of our own was read.
    read_idle_at: Mutex<HashMap<String, Instant>>,
}

pub fn start(resources: Arc<Resources>) -> Box<dyn HostRoute> {
    Box::new(Batches {
        resources,
        gathering: Mutex::default(),
        running: Semaphore::new(AT_ONCE),
        read_idle_at: Mutex::default(),
    })
}

impl HostRoute for Batches {
    fn run<'a>(&'a self, target: &'a Target, script: &'a dyn Script) -> BoxFuture<'a, Delivery> {
        self.run_in_a_batch(target, script).boxed()
    }

    fn is_batched(&self) -> bool {
        true
    }

    fn is_resting(&self, target: &Target) -> bool {
        let read_at = locked(&self.read_idle_at).get(&target.node.name).copied();
        read_at.is_some_and(|time| time.elapsed() < IDLE_REST)
            && matches!(Allocation::on(target), Ok(Allocation::Idle { .. }))
    }

    fn forget(&self, node: &str) {
        locked(&self.read_idle_at).remove(node);
    }
}

impl Batches {
    async fn run_in_a_batch(&self, target: &Target, script: &dyn Script) -> Delivery {
        self.forget(&target.node.name);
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
            self.run_in_parts(&errand.allocation, batch, script).await;
        }
        let Ok(delivery) = delivery.await else {
            return Err(Route::Srun.failure(FailureKind::Lost, "it was interrupted"));
        };
        let is_whole = matches!(&delivery, Ok(output) if output.cut_short.is_none());
        if is_whole && matches!(errand.allocation, Allocation::Idle { .. }) {
            locked(&self.read_idle_at).insert(target.node.name.clone(), started);
        }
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

    /// Halves a batch that Slurm may have refused for its size, for as long as the deadline allows.
    async fn run_in_parts(&self, allocation: &Allocation, batch: Recipients, script: &dyn Script) {
        let mut time_for_refusals = self.resources.settings.timeout;
        let mut parts = vec![batch];
        while let Some(mut part) = parts.pop() {
            let started = Instant::now();
            let shortfall = self.run_batch(allocation, &mut part, script).await;
            if part.is_empty() {
                continue;
            }
            time_for_refusals = time_for_refusals.saturating_sub(started.elapsed());
            if time_for_refusals.is_zero() {
                part.extend(parts.drain(..).flatten());
            } else if shortfall.allows_fewer_nodes && part.len() > 1 {
                let half = part.len() / 2;
                let mut nodes = part.into_iter();
                parts.push(nodes.by_ref().take(half).collect());
                parts.push(nodes.collect());
                continue;
            }
            for sender in part.into_values() {
                let _ = sender.send(Err(shortfall.failure.clone()));
            }
        }
    }

    /// Takes each node that was read out of the batch, and says why the others were not.
    async fn run_batch(
        &self,
        allocation: &Allocation,
        batch: &mut Recipients,
        script: &dyn Script,
    ) -> Shortfall {
        let settings = &self.resources.settings;
        let nonce = new_nonce();
        let end_marker = script.end_marker(&nonce);
        let input = whole_text(script, &nonce);
        let deliver = |batch: &mut Recipients, node: &str, bytes: Vec<u8>| {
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
        let mut why_missing = None;
        for request in allocation.requests(settings) {
            let step = SrunStep {
                allocation,
                request: &request,
                nodes: batch.keys().cloned().collect(),
                sudo: settings.sudo,
                timeout: settings.timeout,
                input: &input,
                max_bytes: script.max_bytes(),
            };
            tracing::debug!(nodes = batch.len(), ?request, deadline_in = ?step.timeout, "starting srun");
            let reaper = &self.resources.reaper;
            let running = step.run(reaper, |node, bytes| deliver(batch, node, bytes));
            let shortfall = running.await;
            if !shortfall.allows_another_request || batch.is_empty() {
                return shortfall;
            }
            // If every request is refused, the reason for the best one tells the user most.
            let allows_fewer_nodes = shortfall.allows_fewer_nodes;
            why_missing.get_or_insert(shortfall).allows_fewer_nodes |= allows_fewer_nodes;
        }
        why_missing.unwrap_or_else(|| cut_short().into())
    }
}
