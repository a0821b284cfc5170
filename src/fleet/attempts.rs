//! Puts together what the routes read of one node. SSH decides host facts, and pod exec workload facts.

use std::sync::Arc;

use jiff::Timestamp;

use super::answer::{Answer, InContainer};
use super::found::{self, Found};
use super::{container, intruders, vitals};
use crate::model::{
    Attempt, Container, Device, Failure, FailureKind, ReadPlan, Reading, Scope, Target, Topic,
    WorkloadSource, nodeset,
};

const NO_WAY_IN: &str =
    "exec: no container that it could enter runs there; SSH or --via debug-pod reads an idle node";

#[derive(Default)]
pub struct Attempts {
    pub host: Option<Attempt>,
    /// One for each of the node's containers, or none if pod exec was not tried.
    pub containers: Vec<Attempt>,
    pub lookout: Option<Attempt>,
}

impl Attempts {
    fn all(&self) -> impl Iterator<Item = &Attempt> {
        self.host
            .iter()
            .chain(&self.containers)
            .chain(&self.lookout)
    }

    pub fn has_reading(&self) -> bool {
        self.all().any(Result::is_ok)
    }

    pub fn answer(&self, target: &Target, plan: &ReadPlan, now: Timestamp) -> Answer {
        let why_unread = with_warning(&self.why_unread(), target);
        let mut answer = Answer {
            read_at: self.has_reading().then_some(now),
            devices: self.devices(),
            ..Answer::default()
        };
        match &self.host {
            Some(Ok(reading)) => answer
                .errors
                .extend(reading.problem.iter().chain(&reading.without_root).cloned()),
            Some(Err(failure)) => answer.errors.push(error_of_host(failure, target)),
            None if self.has_reading() => {}
            None => answer.errors.push(why_unread.clone()),
        }
        if !self.has_reading() || matches!(self.host, Some(Err(_))) {
            answer.host = plan.unknown_facts(Scope::Host, &why_unread);
        }
        for reading in self.all().flatten() {
            answer.host.fill_from(&reading.host);
        }

        let reads_workloads = plan.topics.contains(Topic::Workloads);
        match (&target.access.workloads, &self.host) {
            _ if !reads_workloads => answer.pass_over(target.access.containers()),
            (WorkloadSource::Containers(containers), _) => {
                for (index, container) in containers.iter().enumerate() {
                    let inside = self.container(
                        container,
                        self.containers.get(index),
                        plan,
                        &mut answer.errors,
                    );
                    answer.containers.insert(container.id.clone(), inside);
                }
            }
            (WorkloadSource::Processes, Some(Ok(reading))) => {
                answer.on_host = found::on_host(&reading.groups);
                name_het_components(target, &mut answer.on_host);
                let hidden = hidden_workloads(target, reading, &answer.on_host);
                answer.workloads_unknown = reading.unfinished.clone().or(hidden);
            }
            (WorkloadSource::Processes, _) => answer.workloads_unknown = Some(why_unread),
        }
        if let Some(Ok(reading)) = &self.host
            && reads_workloads
        {
            intruders::note(target, reading, &mut answer);
        }
        let readings: Vec<&Reading> = self.all().flatten().collect();
        let mut counted = vitals::of_devices(&readings);
        let host = self.host.as_ref();
        counted.latest.extend(vitals::of_workloads(
            target,
            host,
            &self.containers,
            &answer.on_host,
        ));
        answer.vitals = Arc::new(counted);
        answer
    }

    fn why_unread(&self) -> String {
        let failures = self.all().filter_map(|attempt| attempt.as_ref().err());
        let mut reasons: Vec<&str> = failures.map(|failure| failure.what.as_str()).collect();
        reasons.dedup();
        reasons.truncate(if self.has_reading() { 1 } else { 2 });
        if reasons.is_empty() {
            NO_WAY_IN.into()
        } else {
            reasons.join("; ")
        }
    }

    /// The host's view of each device comes first. Containers may each be shown only their own.
    fn devices(&self) -> Arc<[Device]> {
        let readings = self.all().flatten();
        let mut devices: Vec<Device> = readings
            .flat_map(|reading| reading.devices.clone())
            .collect();
        if let Some(Ok(host)) = &self.host
            && host.problem.is_none()
        {
            let is_on_host = |device: &Device| {
                let mut own = host.devices.iter();
                own.any(|it| it.kind == device.kind && it.id == device.id)
            };
            devices.retain(is_on_host);
        }
        devices.sort_by(|a, b| {
            a.kind
                .cmp(&b.kind)
                .then_with(|| nodeset::natural_order(&a.id, &b.id))
        });
        devices.dedup_by(|later, first| {
            let is_same = later.kind == first.kind && later.id == first.id;
            if is_same {
                first.facts.fill_from(&later.facts);
            }
            is_same
        });
        devices.into()
    }

    fn container(
        &self,
        container: &Container,
        by_exec: Option<&Attempt>,
        plan: &ReadPlan,
        errors: &mut Vec<String>,
    ) -> InContainer {
        let host_answered = matches!(self.host, Some(Ok(_)));
        let exec_failure = by_exec.and_then(|attempt| attempt.as_ref().err());
        let mut found =
            container::workload(container, by_exec, self.host.as_ref()).unwrap_or_else(|reasons| {
                let reasons: Vec<String> = reasons.iter().map(ToString::to_string).collect();
                let reason = reasons.join("; ");
                let in_full = exec_failure.map_or_else(|| reason.clone(), Failure::in_full);
                errors.push(format!(
                    "{}/{}: {in_full}",
                    container.namespace, container.pod
                ));
                Found {
                    facts: plan.unknown_facts(Scope::Workload, &reason),
                    ..Found::default()
                }
            });
        // The orchestrator says which job a container belongs to.
        found.rendezvous.forget_connections();
        let not_entered = match exec_failure {
            Some(failure) if host_answered && has_broken_down(failure) => {
                Some(failure.what.clone())
            }
            _ => None,
        };
        InContainer {
            found,
            nvidia_smi: container::nvidia_smi(by_exec, host_answered),
            not_entered,
        }
    }
}

/// An exec that is forbidden, or a container without a shell, is as it was meant to be.
fn has_broken_down(failure: &Failure) -> bool {
    matches!(
        failure.kind,
        FailureKind::Unreachable | FailureKind::Lost | FailureKind::Busy
    )
}

/// The remedy comes last, so that the error starts with the reason of the host's unknown facts.
fn error_of_host(failure: &Failure, target: &Target) -> String {
    let mut failure = failure.clone();
    failure.what = with_warning(&failure.what, target);
    // The scheduler's warning explains a silence better than a guess at the way there.
    if failure.kind == FailureKind::Unreachable && target.access.warning.is_some() {
        failure.remedy = None;
    }
    failure.in_full()
}

fn with_warning(reason: &str, target: &Target) -> String {
    target.access.warning.as_ref().map_or_else(
        || reason.to_owned(),
        |warning| format!("{reason}; {warning}"),
    )
}

/// The processes of a heterogeneous job may all carry its leader's number, while `squeue` lists each
/// component under a number of its own.
fn name_het_components(target: &Target, found: &mut [Found]) {
    let Some(slurm) = &target.access.slurm else {
        return;
    };
    for job in found
        .iter_mut()
        .filter_map(|found| found.slurm_job.as_mut())
    {
        if !slurm.jobs.contains(job)
            && let Some(component) = slurm.het_components.get(job)
        {
            job.clone_from(component);
        }
    }
}

/// Where Slurm shows all of a node's jobs, it tells which to expect. Elsewhere any process that we may
/// not read could be one.
fn hidden_workloads(target: &Target, reading: &Reading, found: &[Found]) -> Option<String> {
    let was_found = |job: &String| {
        found
            .iter()
            .any(|workload| workload.slurm_job.as_ref() == Some(job))
    };
    let all_were_found = target
        .access
        .slurm
        .as_ref()
        .is_some_and(|slurm| !slurm.has_hidden_jobs && slurm.jobs.iter().all(was_found));
    if !reading.hidden_processes || all_were_found {
        return None;
    }
    Some(format!(
        "other users' processes may not be read{}",
        container::how_to_get_root(reading)
    ))
}
