//! The inventory and the latest answers, kept together as the nodes of a snapshot.

mod answer;
mod changes;
mod inference;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use crate::model::{
    Fact, Inventory, Job, Node, ReadPlan, Scope, SharedFacts, Snapshot, Target, Unchecked,
};
use answer::remember;
pub use answer::{Answer, Attempt, Attempts};
pub use changes::ChangeLog;

const SMI: &str = "nvidia_smi.status";
const NOT_YET: &str = "not read yet";

struct Slot {
    target: Arc<Target>,
    answer: Option<Answer>,
    /// The two, put together.
    node: Node,
}

#[derive(Default)]
pub struct Fleet {
    pub inventory: Inventory,
    slots: BTreeMap<String, Slot>,
    pub shared: SharedFacts,
    pub plan: Arc<ReadPlan>,
    /// The type to give a plain host that states only its GPUs, since the user named both.
    pub assumed_type: Option<String>,
}

/// What a new inventory means for reading.
#[derive(Default)]
pub struct Difference {
    pub to_read: Vec<String>,
    pub gone: Vec<String>,
}

impl Fleet {
    pub fn update(&mut self, mut inventory: Inventory) -> Difference {
        let mut difference = Difference::default();
        let mut earlier = std::mem::take(&mut self.slots);
        let mut waiting = Answer::pending(&self.plan, NOT_YET);
        self.shared.share(&mut waiting.host);
        for target in std::mem::take(&mut inventory.targets) {
            let name = target.node.name.clone();
            let slot = match earlier.remove(&name) {
                Some(slot) if Arc::ptr_eq(&slot.target, &target) || slot.target == target => slot,
                before => {
                    if before.as_ref().is_none_or(|slot| {
                        slot.target.access != target.access
                            || slot.target.node.skipped != target.node.skipped
                    }) {
                        difference.to_read.push(name.clone());
                    }
                    let (answer, node) = before
                        .map(|slot| (slot.answer, slot.node))
                        .unwrap_or_default();
                    let mut slot = Slot {
                        target,
                        answer,
                        node,
                    };
                    self.compose(&mut slot, &waiting);
                    slot
                }
            };
            self.slots.insert(name, slot);
        }
        difference.gone = earlier.into_keys().collect();
        self.inventory = inventory;
        difference
    }

    /// An early answer only fills a node that has none: on a re-read it would blank what the slower route knows.
    /// Returns whether a fact has changed.
    pub fn take(&mut self, name: &str, mut answer: Answer, is_early: bool) -> bool {
        let Some((name, mut slot)) = self.slots.remove_entry(name) else {
            return false;
        };
        let has_changed = !is_early
            && slot
                .answer
                .as_ref()
                .is_none_or(|earlier| !earlier.has_the_facts_of(&answer));
        if !is_early || slot.node.reading {
            let of_containers = answer.containers.values_mut().map(|seen| &mut seen.facts);
            let of_processes = answer
                .processes
                .iter_mut()
                .map(|workload| &mut workload.facts);
            of_containers
                .chain(of_processes)
                .chain([&mut answer.host])
                .for_each(|facts| self.shared.share(facts));
            slot.answer = Some(answer);
            self.compose(&mut slot, &Answer::default());
            slot.node.reading |= is_early;
        }
        self.slots.insert(name, slot);
        has_changed
    }

    /// Gives a reason to every node that has no answer.
    pub fn abandon(&mut self, reason: &str) {
        let unread: Vec<String> = self
            .slots
            .iter()
            .filter(|(_, slot)| slot.answer.is_none())
            .map(|(name, _)| name.clone())
            .collect();
        let mut answer = Answer::pending(&self.plan, reason);
        answer.errors.push(reason.into());
        for name in unread {
            self.take(&name, answer.clone(), false);
        }
    }

    fn compose(&mut self, slot: &mut Slot, waiting: &Answer) {
        let (answer, before) = (slot.answer.as_ref().unwrap_or(waiting), &slot.node);
        let mut node = Node {
            reading: slot.answer.is_none() && slot.target.node.skipped.is_none(),
            read_at: answer.read_at.or(before.read_at),
            errors: answer.errors.clone(),
            workloads_unknown: answer
                .workloads_unknown
                .clone()
                .or_else(|| slot.target.node.workloads_unknown.clone()),
            ..slot.target.node.clone()
        };
        if node.skipped.is_some() {
            slot.node = slot.target.node.clone();
            return;
        }
        node.facts = self.shared.filled(&answer.host, &slot.target.node.facts);
        for (workload, container) in node
            .workloads
            .iter_mut()
            .zip(slot.target.access.containers())
        {
            let declared = std::mem::take(&mut workload.facts);
            if let Some(seen) = answer.containers.get(&container.id) {
                (workload.pid, workload.host_pid, workload.rank) =
                    (seen.pid, seen.host_pid, workload.rank.or(seen.rank));
                workload.facts = seen.facts.clone();
                // What an earlier exec saw may still be wrong, so it does not pass for being out of sight now.
                let was_entered = || {
                    before
                        .workloads
                        .iter()
                        .any(|earlier| earlier.id() == workload.id() && earlier.facts.lists(SMI))
                };
                if let Some(why) = answer
                    .not_entered
                    .get(&container.id)
                    .filter(|_| was_entered())
                {
                    workload.facts.set(SMI, Fact::unknown(why));
                }
            } else {
                let has_failed = answer.read_at.is_none() && !answer.errors.is_empty();
                workload.facts = self.plan.unknown_facts(
                    Scope::Workload,
                    if has_failed {
                        &answer.errors[0]
                    } else {
                        NOT_YET
                    },
                );
                node.reading |= !has_failed;
            }
            workload.facts.fill_from(&declared);
        }
        node.workloads.extend(answer.processes.iter().cloned());

        if let Some(read_at) = before.read_at {
            if let Some(reason) = node
                .workloads_unknown
                .as_ref()
                .filter(|_| node.workloads.is_empty())
            {
                let facts = self.plan.unknown_facts(Scope::Workload, reason);
                node.workloads = before
                    .workloads
                    .iter()
                    .map(|workload| crate::model::Workload {
                        facts: facts.clone(),
                        ..workload.clone()
                    })
                    .collect();
            }
            remember(&mut node.facts, &before.facts, read_at);
            for workload in &mut node.workloads {
                if let Some(earlier) = before
                    .workloads
                    .iter()
                    .find(|earlier| earlier.id() == workload.id())
                {
                    remember(&mut workload.facts, &earlier.facts, read_at);
                }
            }
        }
        if node.machine_type.is_none() {
            let said = inference::machine_type(&node.facts);
            let is_only_gpus = said == inference::by_accelerators(&node.facts)
                && node.orchestrator != crate::model::Orchestrator::Kubernetes;
            node.machine_type = self
                .assumed_type
                .clone()
                .filter(|_| is_only_gpus && said.is_some())
                .or(said)
                .or_else(|| before.machine_type.clone());
        }
        if before.read_at.is_some() {
            self.shared.share(&mut node.facts);
        }
        node.workloads
            .iter_mut()
            .for_each(|workload| self.shared.share(&mut workload.facts));
        slot.node = node;
    }

    pub fn target(&self, name: &str) -> Option<&Arc<Target>> {
        self.slots.get(name).map(|slot| &slot.target)
    }

    pub fn targets(&self) -> impl Iterator<Item = &Arc<Target>> {
        self.slots.values().map(|slot| &slot.target)
    }

    pub fn did_not_answer(&self, name: &str) -> bool {
        self.slots
            .get(name)
            .and_then(|slot| slot.answer.as_ref())
            .is_some_and(|answer| answer.read_at.is_none())
    }

    pub fn snapshot(&mut self) -> Snapshot {
        let Inventory {
            cluster,
            jobs,
            gaps,
            degraded,
            mut unchecked,
            ..
        } = self.inventory.clone();
        let mut not_entered: BTreeMap<&String, BTreeSet<&String>> = BTreeMap::new();
        for (name, answer) in self
            .slots
            .iter()
            .filter_map(|(name, slot)| Some((name, slot.answer.as_ref()?)))
        {
            for why in answer.not_entered.values() {
                not_entered.entry(why).or_default().insert(name);
            }
        }
        unchecked.extend(not_entered.into_iter().map(|(why, nodes)| Unchecked {
            nodes: nodes.into_iter().cloned().collect(),
            ..Unchecked::in_discovery(format!("nvidia-smi was not run inside a container: {why}"))
        }));
        let mut jobs: Vec<Job> = jobs;
        inference::complete_jobs(
            self.slots.values_mut().map(|slot| &mut slot.node),
            &mut jobs,
        );
        let mut nodes: Vec<Node> = self.slots.values().map(|slot| slot.node.clone()).collect();
        inference::rejoin_depleted(&mut nodes);
        Snapshot {
            taken_at: Timestamp::now(),
            cluster,
            nodes,
            jobs,
            gaps,
            degraded,
            unchecked,
            ..Snapshot::default()
        }
    }
}
