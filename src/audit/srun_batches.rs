//! Gathers the nodes that are wanted at one moment into as few `srun`s as their allocations allow.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{Semaphore, oneshot};

use super::{Settings, locked};
use crate::model::Reading;
use crate::model::{ReadPlan, Target};
use crate::probe::{Probe, View};
use crate::reach::srun::{self, Allocation};
use crate::reach::{Failure, FailureKind, Reaper};

const GATHERING: Duration = Duration::from_millis(50);
/// Each is several calls to the controller.
const AT_ONCE: usize = 16;

type Waiting = HashMap<String, oneshot::Sender<Result<Reading, Failure>>>;

pub struct SrunBatches {
    reaper: Arc<Reaper>,
    gathering: Mutex<HashMap<Allocation, Waiting>>,
    running: Semaphore,
}

impl SrunBatches {
    pub fn new(reaper: Arc<Reaper>) -> Self {
        Self {
            reaper,
            gathering: Mutex::default(),
            running: Semaphore::new(AT_ONCE),
        }
    }

    pub async fn read(
        &self,
        target: &Target,
        plan: &ReadPlan,
        settings: &Settings,
    ) -> Result<Reading, Failure> {
        let not_possible = |why: &str| {
            Err(
                Failure::new(FailureKind::Unreachable, format!("srun: {why}"))
                    .remedy("SSH can read it"),
            )
        };
        let allocation = match &target.access.slurm {
            None => return not_possible("Slurm does not run this node"),
            Some(slurm) if !slurm.responds => return not_possible("its slurmd does not answer"),
            Some(slurm) => match &slurm.holder {
                Some(job) => Allocation::Job(job.clone()),
                None if slurm.takes_jobs => Allocation::Idle(slurm.partition.clone()),
                None => return not_possible("Slurm starts no job on this node"),
            },
        };
        let (tell, answer) = oneshot::channel();
        let is_first = {
            let mut gathering = locked(&self.gathering);
            let batch = gathering.entry(allocation.clone()).or_default();
            batch.insert(target.node.name.clone(), tell);
            batch.len() == 1
        };
        // The first to ask runs the batch for all.
        if is_first {
            tokio::time::sleep(GATHERING).await;
            let _turn = self.running.acquire().await;
            let batch = locked(&self.gathering)
                .remove(&allocation)
                .unwrap_or_default();
            self.run(&allocation, batch, plan, settings).await;
        }
        answer
            .await
            .unwrap_or_else(|_| Err(Failure::new(FailureKind::Lost, "srun: it was interrupted")))
    }

    async fn run(
        &self,
        allocation: &Allocation,
        mut batch: Waiting,
        plan: &ReadPlan,
        settings: &Settings,
    ) {
        let probe = Probe::new(plan, View::Host, super::nonce());
        let script = super::script(&probe, settings.timeout);
        let nodes: Vec<String> = batch.keys().cloned().collect();
        let deliver = |node: &str, output: Vec<u8>| {
            if let Some(tell) = probe.started(&output).then(|| batch.remove(node)).flatten() {
                let _ = tell.send(Ok(
                    probe.interpret(&output, Some("srun: the output was cut short"))
                ));
            }
        };
        let failure = srun::run(
            &self.reaper,
            allocation,
            &nodes,
            (settings.sudo, &script),
            settings.timeout,
            deliver,
        )
        .await;
        for tell in batch.into_values() {
            let _ = tell.send(Err(failure.clone()));
        }
    }
}
