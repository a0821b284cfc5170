//! Reads a node by running the probe on its host and in its containers.

use std::pin::pin;
use std::time::Duration;

use futures::future::{Either, join_all, select};
use jiff::Timestamp;
use tracing::Instrument;

use super::inquiry::{Inquired, Inquirer, Notify, Question, Tail};
use super::probe_script::ProbeScript;
use super::reader::NodeReader;
use crate::discover;
use crate::fleet::{Answer, Attempts};
use crate::model::Attempt;
use crate::model::catalog::workload::DEVICES_HELD;
use crate::model::{
    Container, Failure, FailureKind, Orchestrator, ReadPlan, Snapshot, Target, Topic, Unchecked,
    WorkloadSource,
};
use crate::probe::View;
use crate::reach::{ExecPlaces, Reach};

pub struct ProbeReader {
    pub reach: Reach,
    /// How to ask the sources for what only an inquiry needs.
    pub scheduler: discover::Options,
    /// A node's deadline.
    pub timeout: Duration,
    /// Whether a system pod may be entered to see a node that nothing else shows.
    pub enters_system_pods: bool,
    /// Whether goldiff itself runs in a pod that does not see its node's files.
    pub is_in_a_pod: bool,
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

    async fn read(
        &self,
        target: &Target,
        plan: &ReadPlan,
        early: impl FnOnce(Answer) + Send,
    ) -> Answer {
        if plan.topics.is_empty() {
            return Answer::unasked(target, Timestamp::now());
        }
        self.reach.close_ended_containers(target);
        let mut attempts = if plan.topics.contains(Topic::Workloads) {
            self.read_both(target, plan, early).await
        } else {
            self.read_host_first(target, plan).await
        };
        if self.needs_lookout(target, &attempts) {
            attempts.lookout = self.read_from_lookouts(target, plan).await;
        }
        attempts.answer(target, plan, Timestamp::now())
    }

    async fn inquire(&self, question: &Question, notify: Notify<'_>) -> Inquired {
        self.inquirer().inquire(question, self, notify).await
    }

    async fn tail(&self, question: &Question) -> Tail {
        self.inquirer().tail(question).await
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
    fn inquirer(&self) -> Inquirer<'_> {
        Inquirer {
            reach: &self.reach,
            scheduler: &self.scheduler,
        }
    }

    /// The host and the containers are read at the same time.
    async fn read_both(
        &self,
        target: &Target,
        plan: &ReadPlan,
        early: impl FnOnce(Answer) + Send,
    ) -> Attempts {
        let host = pin!(self.read_host(target, plan));
        let containers = pin!(self.read_containers(target, plan));
        let mut attempts = Attempts::default();
        match select(host, containers).await {
            Either::Left((host, containers)) => {
                attempts.host = host;
                if !self.containers_to_enter(target).is_empty() && attempts.has_reading() {
                    early(attempts.answer(target, plan, Timestamp::now()));
                }
                attempts.containers = containers.await;
            }
            Either::Right((containers, host)) => {
                attempts.containers = containers;
                if attempts.has_reading() {
                    early(attempts.answer(target, plan, Timestamp::now()));
                }
                attempts.host = host.await;
            }
        }
        attempts
    }

    /// Where no workload is wanted, a container is entered only for what it shows of a host that was not read.
    async fn read_host_first(&self, target: &Target, plan: &ReadPlan) -> Attempts {
        let mut attempts = Attempts {
            host: self.read_host(target, plan).await,
            ..Attempts::default()
        };
        if !attempts.has_reading() {
            attempts.containers = self.read_containers(target, plan).await;
        }
        attempts
    }

    /// None if `--via` has no route to hosts.
    async fn read_host(&self, target: &Target, plan: &ReadPlan) -> Option<Attempt> {
        let is_local = target.node.orchestrator == Orchestrator::Local;
        let view = match &target.access.workloads {
            // A pod's own OS and packages must not pass for its node's.
            _ if is_local && self.is_in_a_pod && !plan.topics.contains(Topic::Workloads) => {
                View::Lookout
            }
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
        let places = ExecPlaces::default();
        let mut reads = Vec::new();
        for (container, workload) in containers.iter().zip(&target.node.workloads) {
            let devices = workload.facts.get(DEVICES_HELD).number().unwrap_or(0);
            let view = View::Container { devices };
            reads.push(self.read_container(target, container, &places, plan, view));
        }
        join_all(reads).await
    }

    fn needs_lookout(&self, target: &Target, attempts: &Attempts) -> bool {
        let mut all = attempts.host.iter().chain(&attempts.containers);
        // A node that is known to be down, or whose kubelet is silent, gets no second deadline.
        let is_down = target.access.warning.is_some() || attempts.containers.iter().any(is_silent);
        self.reach.enters_containers() && !is_down && !all.any(has_run)
    }

    /// A system container shows something of a node that no other route could read. Each is tried
    /// until one can run the probe. If none can, the first one's attempt says why.
    async fn read_from_lookouts(&self, target: &Target, plan: &ReadPlan) -> Option<Attempt> {
        let places = ExecPlaces::default();
        let mut first = None;
        for lookout in &target.access.lookouts {
            if !self.enters_system_pods {
                let what = "exec: --no-system-pods forbids reading the node from a system pod";
                return Some(Err(Failure::new(FailureKind::Other, what)));
            }
            tracing::debug!("nothing has answered; falling back on a system container");
            let attempt = self
                .read_container(target, lookout, &places, plan, View::Lookout)
                .await;
            if has_run(&attempt) || is_silent(&attempt) {
                return Some(attempt);
            }
            first.get_or_insert(attempt);
        }
        first
    }

    async fn read_container(
        &self,
        target: &Target,
        container: &Container,
        places: &ExecPlaces,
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
            .run_in_container(&target.node.name, container, places, &script)
            .instrument(span.clone())
            .await;
        if let Err(failure) = &delivery {
            let Failure { kind, what, .. } = failure;
            tracing::debug!(parent: &span, ?kind, failure = what, "the container was not read");
        }
        Ok(script.interpret(&delivery?))
    }
}

fn has_run(attempt: &Attempt) -> bool {
    attempt.as_ref().is_ok_and(|reading| !reading.lacks_tools)
}

fn is_silent(attempt: &Attempt) -> bool {
    matches!(attempt, Err(failure) if failure.kind == FailureKind::Unreachable)
}
