//! A workload and its processes.

use std::cell::OnceCell;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::facts::{Facts, Verdicts, verdicts};
use super::optional::{added_later, is_default};
use super::vitals::{self, Counters, duration};
use crate::model::catalog::workload::{COLLECTED_ENV, COLLECTED_PYTHON};
use crate::model::{self, JobId, Key, SharedFacts};

/// A container that holds an accelerator, or a group of processes that use one.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Workload<'a> {
    #[serde(default)]
    namespace: Option<String>,
    /// The pod, or the process.
    name: String,
    #[serde(default)]
    container: Option<String>,
    #[serde(default)]
    job: Option<String>,
    /// The lowest of its ranks, or its place in the job while no process states one.
    #[serde(default)]
    rank: Option<u32>,
    /// Its part in the job: workloads are peers only within one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    role: Option<String>,
    /// Roles with the same communicator must still agree on what must match.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    communicator: Option<String>,
    /// Its restart attempt or revision.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    attempt: Option<String>,
    /// The part of the job within which ranks are numbered, such as one Job of a `JobSet`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    slice: Option<String>,
    /// Its first rank's process, as its own container numbers it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pid: Option<u32>,
    /// The same process as the host numbers it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    host_pid: Option<u32>,
    /// A command that shows by hand what that process has loaded.
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    verify: Option<&'a str>,
    /// Its first rank's. Where its ranks disagree on a fact that is compared, every value, joined by ` | `.
    #[serde(default)]
    facts: Facts,
    #[serde(skip_deserializing, skip_serializing_if = "Verdicts::is_empty")]
    verdicts: Verdicts<'a>,
    /// Those of its cgroup, if that has a quota of CPU.
    #[serde(default, skip_serializing_if = "Counters::is_empty")]
    counters: Counters,
    /// The same at the read before.
    #[serde(default, skip_serializing_if = "Counters::is_empty")]
    earlier_counters: Counters,
    /// Its ranks in order, then its launchers.
    #[serde(default)]
    #[schemars(skip_serializing_if = "added_later")]
    processes: Vec<Process<'a>>,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Role {
    Rank,
    Launcher,
    /// Loaders are counted, and not listed.
    #[serde(other)]
    Loader,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Process<'a> {
    /// As its own container numbers it.
    pid: u32,
    /// As the host numbers it. Null where only the container was read.
    #[serde(default)]
    host_pid: Option<u32>,
    #[serde(default)]
    name: String,
    role: Role,
    /// The job's own number for it.
    #[serde(default)]
    rank: Option<u32>,
    /// The seconds from its node's boot to its start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    started: Option<f64>,
    /// How many data loaders and other children it has started.
    #[serde(default, skip_serializing_if = "is_default")]
    loaders: usize,
    /// Only those that its workload does not state alike. A launcher has none.
    #[serde(default)]
    facts: Facts,
    #[serde(skip_deserializing, skip_serializing_if = "Verdicts::is_empty")]
    verdicts: Verdicts<'a>,
}

impl<'a> Workload<'a> {
    pub fn of(workload: &'a model::JudgedWorkload, of_node: &model::Vitals) -> Self {
        let (counters, earlier_counters) = vitals::counters(of_node, &workload.id());
        let processes = workload
            .processes
            .iter()
            .enumerate()
            .map(|(index, process)| {
                Process::of(
                    process,
                    workload.process_verdicts.get(index),
                    &workload.facts,
                )
            });
        Self {
            namespace: workload.namespace.clone(),
            name: workload.name.clone(),
            container: workload.container.clone(),
            job: workload.job.as_ref().map(JobId::to_string),
            rank: workload.rank,
            role: workload.role.clone(),
            communicator: workload.communicator.clone(),
            attempt: workload.attempt.clone(),
            slice: workload.slice.clone(),
            pid: workload.pid,
            host_pid: workload.host_pid,
            verify: workload.verify.as_deref(),
            facts: Facts(workload.facts.clone()),
            verdicts: verdicts(&workload.verdicts),
            counters,
            earlier_counters,
            processes: processes.collect(),
        }
    }

    pub fn read(self, of_node: &mut model::Vitals, shared: &mut SharedFacts) -> model::Workload {
        let mut facts = self.facts.0;
        shared.share(&mut facts);
        let inheritance = Inheritance {
            stated: &facts,
            lean: OnceCell::new(),
        };
        let stored = self.processes.into_iter();
        let mut processes: Vec<_> = stored
            .filter_map(|it| it.read(&inheritance, shared))
            .collect();
        // A list that grew as it was parsed has room for four, and most pods have one process.
        processes.shrink_to_fit();
        let workload = model::Workload {
            namespace: self.namespace,
            name: self.name,
            container: self.container,
            job: self.job.map(JobId::stored),
            rank: self.rank,
            role: self.role,
            communicator: self.communicator,
            attempt: self.attempt,
            slice: self.slice,
            pid: self.pid,
            host_pid: self.host_pid,
            processes,
            facts,
        };
        vitals::read_counters(
            of_node,
            &workload.id(),
            (&self.counters, &self.earlier_counters),
        );
        workload
    }
}

impl<'a> Process<'a> {
    fn of(
        process: &model::Process,
        judged: Option<&'a model::Verdicts>,
        workload: &model::Facts,
    ) -> Self {
        let (role, facts) = match process.role {
            model::Role::Launcher => (Role::Launcher, model::Facts::default()),
            model::Role::Rank => {
                let own = process.facts.differing_keys(workload);
                (
                    Role::Rank,
                    own.map(|key| (key, process.facts.get(key).clone()))
                        .collect(),
                )
            }
        };
        Self {
            pid: process.pid,
            host_pid: process.host_pid,
            name: process.name.clone(),
            role,
            rank: process.rank,
            started: process.started.map(|it| it.as_secs_f64()),
            loaders: process.loaders,
            facts: Facts(facts),
            verdicts: judged.map(verdicts).unwrap_or_default(),
        }
    }

    fn read(self, inheritance: &Inheritance, shared: &mut SharedFacts) -> Option<model::Process> {
        let (role, mut facts) = match self.role {
            Role::Rank => {
                let mut own = self.facts.0;
                shared.share(&mut own);
                (model::Role::Rank, inheritance.with(&own))
            }
            Role::Launcher => (model::Role::Launcher, model::Facts::default()),
            Role::Loader => return None,
        };
        shared.share_assembled(&mut facts);
        Some(model::Process {
            pid: self.pid,
            host_pid: self.host_pid,
            name: self.name,
            role,
            rank: self.rank,
            started: self.started.map(duration),
            loaders: self.loaders,
            facts,
        })
    }
}

/// These say which members of a family were looked for.
const COVERAGE: [&Key; 2] = [COLLECTED_ENV, COLLECTED_PYTHON];

/// What a workload's ranks start from. It may list a variable that only some of them have.
struct Inheritance<'w> {
    stated: &'w model::Facts,
    /// The same without what is implied, worked out once for all ranks.
    lean: OnceCell<model::Facts>,
}

impl Inheritance<'_> {
    /// A rank's facts are its workload's, with its own in their place.
    fn with(&self, own: &model::Facts) -> model::Facts {
        let stated = self.stated;
        if own.is_empty() && COVERAGE.iter().all(|key| stated.get(key).is_known()) {
            return stated.clone();
        }
        if COVERAGE.iter().any(|key| own.lists(key)) {
            return without_implied(stated.overlaid(own), |key| stated.lists(key));
        }
        let lean = self
            .lean
            .get_or_init(|| without_implied(stated.clone(), |_| true));
        let facts = lean.overlaid(own);
        if !own.iter().any(|(_, fact)| may_be_implied(fact)) {
            return facts;
        }
        without_implied(facts, |key| own.lists(key) && stated.lists(key))
    }
}

/// Only such a fact can equal that of a key which is not listed.
fn may_be_implied(fact: &model::Fact) -> bool {
    !fact.is_known() || fact.origin().is_empty()
}

/// Drops each entry that `may_go`, and says no more than its absence from the list would.
fn without_implied(mut facts: model::Facts, may_go: impl Fn(&Key) -> bool) -> model::Facts {
    let listed = COVERAGE.into_iter().filter(|key| facts.lists(key));
    let unlisted: model::Facts = listed.map(|key| (key, facts.get(key).clone())).collect();
    facts.retain(|key, fact| {
        !(may_be_implied(fact)
            && may_go(key)
            && !COVERAGE.contains(&key)
            && unlisted.get(key) == fact)
    });
    facts
}
