//! One node of a snapshot: what its orchestrator declares, with its latest answer.

use jiff::Timestamp;

use super::answer::{Answer, InContainer};
use super::found::Found;
use super::{machine_type, paths};
use crate::model::catalog::{self, env, workload};
use crate::model::{
    Fact, Facts, Family, JobId, Node, ReadPlan, Scope, SharedFacts, Target, Workload,
};

pub const NOT_YET: &str = "not read yet";

pub struct Composer<'a> {
    pub plan: &'a ReadPlan,
    pub assumed_type: Option<&'a String>,
    pub given_type: Option<&'a String>,
    pub shared: &'a mut SharedFacts,
}

impl Composer<'_> {
    /// `before` is the node as it was last composed.
    pub fn node(&mut self, target: &Target, answer: &Answer, before: &Node) -> Node {
        let mut node = Node {
            read_at: answer.read_at.or(before.read_at),
            errors: answer.errors.clone(),
            facts: self.shared.filled(&answer.host, &target.node.facts),
            devices: answer.devices.clone(),
            vitals: answer.vitals.clone(),
            ..target.node.clone()
        };
        self.add_labels(&mut node, target);
        if answer.workloads_unknown.is_some() {
            node.workloads_unknown.clone_from(&answer.workloads_unknown);
        }
        for (workload, container) in node.workloads.iter_mut().zip(target.access.containers()) {
            if let Some(inside) = answer.containers.get(&container.id) {
                fill_container(workload, inside, before);
            } else {
                let failure = if answer.read_at.is_none() {
                    answer.errors.first()
                } else {
                    None
                };
                node.reading |= failure.is_none();
                let unknown = self
                    .plan
                    .unknown_facts(Scope::Workload, failure.map_or(NOT_YET, String::as_str));
                workload.facts = unknown.overlaid(&workload.facts);
            }
        }
        node.workloads.extend(answer.on_host.iter().map(on_host));
        paths::describe(&mut node);
        if let Some(read_at) = before.read_at {
            self.keep_what_was_lost(&mut node, before, read_at);
            self.shared.share(&mut node.facts);
        }
        if node.machine_type.is_none() {
            node.machine_type = self
                .given_type
                .cloned()
                .or_else(|| machine_type::of_node(&node, self.assumed_type))
                .or_else(|| before.machine_type.clone());
        }
        self.shared.share_workloads(&mut node.workloads);
        node
    }

    /// Only labels that were asked for become facts, since some differ on every node.
    fn add_labels(&mut self, node: &mut Node, target: &Target) {
        for name in self.plan.names(Family::Label) {
            let fact = match &target.labels {
                Some(labels) => Fact::found(labels.get(name), node.orchestrator.name()),
                None => Fact::unknown("the node's source tells no labels"),
            };
            node.facts.set(Family::Label.key(name), fact);
            self.shared.share(&mut node.facts);
        }
    }

    /// A node that stops answering still shows its workloads and its old values, marked as unknown.
    fn keep_what_was_lost(&self, node: &mut Node, before: &Node, read_at: Timestamp) {
        if let Some(reason) = &node.workloads_unknown
            && node.workloads.is_empty()
        {
            let facts = self.plan.unknown_facts(Scope::Workload, reason);
            let lost = |workload: &Workload| Workload {
                facts: facts.clone(),
                processes: Vec::new(),
                ..workload.clone()
            };
            node.workloads = before.workloads.iter().map(lost).collect();
        }
        remember(&mut node.facts, &before.facts, read_at);
        for workload in &mut node.workloads {
            if let Some(earlier) = same_workload(before, workload) {
                remember(&mut workload.facts, &earlier.facts, read_at);
            }
        }
    }
}

fn same_workload<'a>(node: &'a Node, workload: &Workload) -> Option<&'a Workload> {
    let id = workload.id();
    node.workloads.iter().find(|other| other.id() == id)
}

fn fill_container(workload: &mut Workload, inside: &InContainer, before: &Node) {
    let declared = std::mem::take(&mut workload.facts);
    let place_in_job = workload.rank;
    take_processes(workload, &inside.found);
    // The pod's place in its job numbers a lone process, unless a variable of the whole job does.
    let is_numbered_by_job = env::JOB_WIDE_RANKS
        .iter()
        .any(|key| workload.facts.value(key).is_some());
    let is_under_torchrun = inside.found.rendezvous.launcher.is_some();
    match workload.workers().count() {
        0 => workload.rank = place_in_job,
        1 if !is_numbered_by_job && !is_under_torchrun => {
            workload.rank = place_in_job.or(workload.rank);
            workload.processes[0].rank = workload.rank;
        }
        _ => {}
    }
    for (key, fact) in declared.iter() {
        workload.declare(key, fact);
    }
    // What an earlier exec saw may still be wrong, so an exec that breaks down now leaves it unknown.
    let was_entered = || {
        same_workload(before, workload)
            .is_some_and(|earlier| earlier.facts.lists(workload::NVIDIA_SMI_STATUS))
    };
    let nvidia_smi = match &inside.not_entered {
        Some(why) if was_entered() => Some(Fact::unknown(why)),
        _ => inside.nvidia_smi.clone(),
    };
    if let Some(status) = nvidia_smi {
        workload.declare(workload::NVIDIA_SMI_STATUS, &status);
    }
}

fn take_processes(workload: &mut Workload, found: &Found) {
    let first_rank = found.first_rank();
    workload.rank = first_rank.and_then(|process| process.rank);
    workload.pid = first_rank.map(|process| process.pid);
    workload.host_pid = first_rank.and_then(|process| process.host_pid);
    workload.facts = found.facts.clone();
    workload.processes.clone_from(&found.processes);
}

/// Unless Slurm names its job, `jobs` works that out among all nodes.
fn on_host(found: &Found) -> Workload {
    let mut workload = Workload {
        name: found.name(),
        job: found.slurm_job.as_deref().map(JobId::slurm),
        // Each step of a Slurm job is a program of its own.
        attempt: found
            .facts
            .value(env::SLURM_STEP_ID)
            .map(|step| format!("step {step}")),
        ..Workload::default()
    };
    take_processes(&mut workload, found);
    let workers = workload.workers().count().to_string();
    workload.declare(
        workload::DEVICES_HELD,
        &Fact::present(workers, "its worker processes"),
    );
    workload
}

/// Keeps the old value beside each fact that can no longer be read.
fn remember(facts: &mut Facts, earlier: &Facts, read_at: Timestamp) {
    for (key, before) in earlier.iter() {
        let had_value = !matches!(
            before,
            Fact::Unknown { last: None, .. } | Fact::Absent { .. }
        );
        // Some facts are read only while they matter, and one that is no longer listed was not lost.
        let has_lapsed = || !facts.lists(key) && catalog::is_evidence(key);
        if had_value && !facts.get(key).is_known() && !has_lapsed() {
            let mut fact = facts.get(key).clone();
            fact.remember(before, read_at);
            facts.set(key, fact);
        }
    }
}
