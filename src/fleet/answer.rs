//! Puts together what the routes read of one node. SSH decides host facts, and pod exec workload facts.

use std::collections::HashMap;

use jiff::Timestamp;

use crate::model::{Container, Fact, Facts, ReadPlan, Scope, Target, Workload, WorkloadSource};
use crate::model::{Failure, FailureKind};
use crate::model::{Reading, Seen};

pub type Attempt = Result<Reading, Failure>;

#[derive(Default)]
pub struct Attempts {
    pub host: Option<Attempt>,
    /// One for each of the node's containers, or none if pod exec was not tried.
    pub containers: Vec<Attempt>,
    pub lookout: Option<Attempt>,
}

/// What one read of a node found.
#[derive(Clone, Debug, Default)]
pub struct Answer {
    /// None if nothing answered.
    pub read_at: Option<Timestamp>,
    pub host: Facts,
    pub errors: Vec<String>,
    /// By the container's id, so that an answer from one that has since been replaced is never used.
    pub containers: HashMap<String, Seen>,
    /// By the same id, why pod exec broke down where the host was read in its place.
    pub not_entered: HashMap<String, String>,
    /// The workloads that the probe found by itself.
    pub processes: Vec<Workload>,
    pub workloads_unknown: Option<String>,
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

    pub fn answer(&self, target: &Target, plan: &ReadPlan) -> Answer {
        let with_warning = |what: &str| {
            target
                .access
                .warning
                .as_ref()
                .map_or_else(|| what.to_owned(), |warning| format!("{what}; {warning}"))
        };
        let mut answer = Answer {
            read_at: self.has_reading().then(Timestamp::now),
            ..Answer::default()
        };
        let mut failures: Vec<&str> = self
            .all()
            .filter_map(|attempt| Some(attempt.as_ref().err()?.what.as_str()))
            .collect();
        failures.dedup();
        let unread = with_warning(&match &failures[..] {
            [] => "exec: no container that it could enter runs there; SSH or --via debug-pod reads an idle node".into(),
            _ if self.has_reading() => failures[0].into(),
            _ => failures[..failures.len().min(2)].join("; "),
        });

        match &self.host {
            Some(Ok(reading)) => answer
                .errors
                .extend(reading.problem.iter().chain(&reading.without_root).cloned()),
            Some(Err(failure)) => answer.errors.push(with_warning(&failure.in_full())),
            None if self.has_reading() => {}
            None => answer.errors.push(unread.clone()),
        }
        if !self.has_reading() || matches!(self.host, Some(Err(_))) {
            answer.host = plan.unknown_facts(Scope::Host, &unread);
        }
        for reading in self.all().flatten() {
            answer.host.fill_from(&reading.host);
        }

        match &target.access.workloads {
            WorkloadSource::Containers(containers) => {
                for (index, container) in containers.iter().enumerate() {
                    let seen = self.container(
                        container,
                        self.containers.get(index),
                        plan,
                        &mut answer.errors,
                    );
                    if let (Some(Ok(_)), Some(Err(failure))) =
                        (&self.host, self.containers.get(index))
                        && matches!(
                            failure.kind,
                            FailureKind::Unreachable | FailureKind::Lost | FailureKind::Busy
                        )
                    {
                        answer
                            .not_entered
                            .insert(container.id.clone(), failure.what.clone());
                    }
                    answer.containers.insert(container.id.clone(), seen);
                }
            }
            WorkloadSource::Processes => match &self.host {
                Some(Ok(reading)) => {
                    answer.processes = reading
                        .workloads
                        .iter()
                        .map(super::inference::workload)
                        .collect();
                    answer.workloads_unknown = reading
                        .unfinished
                        .clone()
                        .or_else(|| hidden_workloads(target, reading));
                }
                _ => answer.workloads_unknown = Some(unread),
            },
        }
        answer
    }

    fn container(
        &self,
        container: &Container,
        by_exec: Option<&Attempt>,
        plan: &ReadPlan,
        errors: &mut Vec<String>,
    ) -> Seen {
        let inside = by_exec.map(|attempt| find(attempt, "", |_| true));
        let outside = self.host.as_ref().map(|attempt| {
            find(attempt, &container.id, |seen| {
                seen.container_id.as_ref() == Some(&container.id)
            })
        });
        let (mut found, mut reasons) = (Vec::new(), Vec::new());
        for outcome in inside.into_iter().chain(outside) {
            match outcome {
                Ok(seen) => found.push(seen),
                Err(reason) => reasons.push(reason),
            }
        }
        // An observation from either side comes before a prediction.
        found.sort_by_key(|seen| seen.pid.is_none());
        reasons.dedup();
        let mut seen = found.first().map_or_else(
            || Seen {
                facts: plan.unknown_facts(Scope::Workload, &reasons.join("; ")),
                ..Seen::default()
            },
            |seen| (*seen).clone(),
        );
        if let Some(other) = found
            .get(1)
            .filter(|other| other.pid.is_some() == seen.pid.is_some())
        {
            seen.facts.fill_from(&other.facts);
            seen.host_pid = seen
                .host_pid
                .or(other.host_pid.filter(|_| other.pid == seen.pid));
        }
        if let Some(Ok(reading)) = by_exec {
            // Where the host's answered, an exec that was cut short costs only this look from inside.
            let cut_short = reading
                .problem
                .clone()
                .filter(|_| !matches!(&self.host, Some(Ok(_))))
                .map(Fact::unknown);
            if let Some(status) = reading.nvidia_smi.clone().or(cut_short) {
                seen.facts.set("nvidia_smi.status", status);
            }
        }
        if found.is_empty() {
            let in_full = by_exec
                .and_then(|attempt| attempt.as_ref().err())
                .map(Failure::in_full);
            errors.push(format!(
                "{}/{}: {}",
                container.namespace,
                container.pod,
                in_full.unwrap_or_else(|| reasons.join("; "))
            ));
        }
        seen
    }
}

/// The container's workload in one reading, or why it is not there.
fn find<'a>(
    attempt: &'a Attempt,
    id: &str,
    is_it: impl Fn(&Seen) -> bool,
) -> Result<&'a Seen, String> {
    let reading = attempt.as_ref().map_err(|failure| failure.what.clone())?;
    let is_denied = reading.denied_containers.iter().any(|denied| denied == id);
    let candidates = reading.workloads.iter().filter(|seen| is_it(seen));
    // While a process may not be read, it may be the workload: a prediction would stand in for it unnoticed.
    let best = candidates.max_by_key(|seen| {
        (
            seen.facts.get("nccl.version").value().is_some() && seen.pid.is_some(),
            seen.pid.is_some(),
        )
    });
    best.filter(|seen| seen.pid.is_some() || !is_denied)
        .ok_or_else(|| match &reading.unfinished {
            Some(reason) => reason.clone(),
            None if is_denied && id.is_empty() => {
                "exec: its processes run as a user whom the container's own may not read".into()
            }
            None if is_denied || reading.hidden_processes => may_not_read(reading, "its processes"),
            None => "none of its processes was found; it may just have ended".into(),
        })
}

fn may_not_read(reading: &Reading, what: &str) -> String {
    format!(
        "{what} may not be read{}",
        reading
            .without_root
            .as_ref()
            .map_or("; pass --sudo".into(), |why| format!(" ({why})"))
    )
}

/// Slurm tells which jobs to expect. Elsewhere any process that we may not read could be one.
fn hidden_workloads(target: &Target, reading: &Reading) -> Option<String> {
    let was_found = |job: &String| {
        reading
            .workloads
            .iter()
            .any(|seen| seen.slurm_job.as_ref() == Some(job))
    };
    let all_found = target
        .access
        .slurm
        .as_ref()
        .is_some_and(|slurm| slurm.jobs.iter().all(was_found));
    (reading.hidden_processes && !all_found)
        .then(|| may_not_read(reading, "other users' processes"))
}

impl Answer {
    pub fn has_the_facts_of(&self, other: &Self) -> bool {
        let is_alike = |(id, seen): (&String, &Seen)| {
            other
                .containers
                .get(id)
                .is_some_and(|its| its.facts == seen.facts)
        };
        (&self.host, &self.processes) == (&other.host, &other.processes)
            && self.containers.iter().all(is_alike)
    }

    /// For a node that has not been read.
    pub fn pending(plan: &ReadPlan, reason: &str) -> Self {
        Self {
            host: plan.unknown_facts(Scope::Host, reason),
            ..Self::default()
        }
    }
}

/// Keeps the old value beside each fact that can no longer be read.
pub fn remember(facts: &mut Facts, earlier: &Facts, read_at: Timestamp) {
    let was_known = |key: &str| {
        earlier.lists(key)
            && !matches!(
                earlier.get(key),
                Fact::Unknown { last: None, .. } | Fact::Absent { .. }
            )
    };
    let lost: Vec<(crate::model::Key, Fact)> = (earlier
        .iter()
        .filter(|(key, _)| was_known(key) && !facts.get(key).is_known()))
    .map(|(key, before)| {
        let mut fact = facts.get(key).clone();
        fact.remember(before, read_at);
        (key.into(), fact)
    })
    .collect();
    for (key, fact) in lost {
        facts.set(key, fact);
    }
}
