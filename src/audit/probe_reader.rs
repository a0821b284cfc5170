//! Reads a node by running the probe on its host and in its containers.

use std::pin::pin;
use std::time::Duration;

use futures::future::{Either, join_all, select};
use tracing::Instrument;

use super::probe_script::ProbeScript;
use super::reader::NodeReader;
use crate::fleet::{Answer, Attempts};
use crate::model::Attempt;
use crate::model::catalog::workload::DEVICES_HELD;
use crate::model::{Container, Failure, ReadPlan, Snapshot, Target, Unchecked, WorkloadSource};
use crate::probe::View;
use crate::reach::Reach;

pub struct ProbeReader {
    pub reach: Reach,
    /// A node's deadline.
    pub timeout: Duration,
}

impl NodeReader for ProbeReader {
    fn concurrency(&self) -> usize {
        self.reach.concurrency()
    }

    fn is_resting(&self, target: &Target) -> bool {
        self.reach.is_resting(target)
    }

    fn prepare(&self, wanted: &mut dyn Iterator<Item = &Target>) -> Option<String> {
        self.reach.prepare(wanted)
    }

    /// The host and the containers are read at the same time.
    async fn read(
        &self,
        target: &Target,
        plan: &ReadPlan,
        early: impl FnOnce(Answer) + Send,
    ) -> Answer {
        self.reach.close_ended_containers(target);
        let host = pin!(self.read_host(target, plan));
        let containers = pin!(self.read_containers(target, plan));
        let mut attempts = Attempts::default();
        match select(host, containers).await {
            Either::Left((host, containers)) => {
                attempts.host = host;
                if !self.containers_to_enter(target).is_empty() && attempts.has_reading() {
                    early(attempts.answer(target, plan));
                }
                attempts.containers = containers.await;
            }
            Either::Right((containers, host)) => {
                attempts.containers = containers;
                if attempts.has_reading() {
                    early(attempts.answer(target, plan));
                }
                attempts.host = host.await;
            }
        }
        if !attempts.has_reading() {
            attempts.lookout = self.read_from_lookout(target, plan).await;
        }
        attempts.answer(target, plan)
    }

    fn note_limits(&self, snapshot: &mut Snapshot) {
        let complaints = self.reach.complaints();
        snapshot
            .degraded
            .extend(complaints.iter().map(Failure::in_full));
        if let Some(why) = self.reach.why_no_devices() {
            let reason = format!("nvidia-smi was not run: {why}");
            snapshot.unchecked.push(Unchecked::in_discovery(reason));
        }
    }

    async fn ssh_words(&self, target: &Target) -> Result<Vec<String>, Failure> {
        self.reach.ssh_words(target).await
    }

    fn forget(&self, node: &str) {
        self.reach.forget(node);
    }

    fn forgive(&self) {
        self.reach.forgive();
    }

    async fn close(&self) {
        self.reach.close().await;
    }
}

impl ProbeReader {
    /// None if `--via` has no route to hosts.
    async fn read_host(&self, target: &Target, plan: &ReadPlan) -> Option<Attempt> {
        let view = match &target.access.workloads {
            WorkloadSource::Processes => View::Host,
            WorkloadSource::Containers(containers) => {
                let ids = containers.iter().map(|container| container.id.clone());
                View::HostAnd(ids.collect())
            }
        };
        let script = ProbeScript {
            plan,
            view,
            has_devices: self.reach.has_devices_on(target),
            timeout: self.timeout,
        };
        let delivery = self.reach.run_on_host(target, &script).await?;
        let attempt = delivery.map(|output| script.interpret(&output));
        match &attempt {
            Ok(reading) if reading.problem.is_none() => {}
            // A step that hung may still hold the shell, and one of the login's few sessions.
            Ok(reading) => {
                tracing::debug!(problem = reading.problem, "the host was read in part");
                self.reach.close_login(&target.node.name);
            }
            Err(Failure { kind, what, .. }) => {
                tracing::debug!(?kind, failure = what, "the host was not read");
            }
        }
        Some(attempt)
    }

    fn containers_to_enter<'a>(&self, target: &'a Target) -> &'a [Container] {
        if self.reach.enters_containers() {
            target.access.containers()
        } else {
            &[]
        }
    }

    async fn read_containers(&self, target: &Target, plan: &ReadPlan) -> Vec<Attempt> {
        let containers = self.containers_to_enter(target);
        let mut reads = Vec::new();
        for (container, workload) in containers.iter().zip(&target.node.workloads) {
            let devices = workload.facts.get(DEVICES_HELD).number().unwrap_or(0);
            reads.push(self.read_container(target, container, plan, View::Container { devices }));
        }
        join_all(reads).await
    }

    /// A system container shows something of a node that no other route could read.
    async fn read_from_lookout(&self, target: &Target, plan: &ReadPlan) -> Option<Attempt> {
        let lookout = target.access.lookout.as_ref()?;
        // A node that is known to be down is not given a second deadline.
        let is_known_to_be_down = target.access.warning.is_some();
        if !self.reach.enters_containers() || is_known_to_be_down {
            return None;
        }
        tracing::debug!("nothing has answered; falling back on a system container");
        Some(
            self.read_container(target, lookout, plan, View::Lookout)
                .await,
        )
    }

    async fn read_container(
        &self,
        target: &Target,
        container: &Container,
        plan: &ReadPlan,
        view: View,
    ) -> Attempt {
        let script = ProbeScript {
            plan,
            view,
            has_devices: true,
            timeout: self.timeout,
        };
        let span = tracing::debug_span!("in", pod = container.pod, container = container.name);
        let delivery = self
            .reach
            .run_in_container(&target.node.name, container, &script)
            .instrument(span.clone())
            .await;
        if let Err(failure) = &delivery {
            let Failure { kind, what, .. } = failure;
            tracing::debug!(parent: &span, ?kind, failure = what, "the container was not read");
        }
        Ok(script.interpret(&delivery?))
    }
}
