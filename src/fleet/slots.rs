//! The inventory and the latest answers, kept together as the nodes of a snapshot.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::answer::Answer;
use super::compose::{Composer, NOT_YET};
use super::{jobs, machine_type, pod_jobs};
use crate::model::{
    Inventory, LaunchOptions, Node, ReadPlan, SharedFacts, Snapshot, Target, Unchecked, Vitals,
};

struct Slot {
    target: Arc<Target>,
    answer: Option<Answer>,
    /// The two, put together.
    node: Node,
}

impl Slot {
    /// The options of the launcher in the container of the workload with this index.
    fn launcher(&self, workload: usize) -> Option<LaunchOptions> {
        let container = self.target.access.containers().get(workload)?;
        let inside = self.answer.as_ref()?.containers.get(&container.id)?;
        inside.found.rendezvous.launcher.clone()
    }
}

#[derive(Default)]
pub struct Fleet {
    pub inventory: Inventory,
    slots: BTreeMap<String, Slot>,
    pub shared: SharedFacts,
    pub plan: Arc<ReadPlan>,
    /// The type to give a plain host that states only its GPUs, since the user named both.
    pub assumed_type: Option<String>,
    /// The type that the user gives every node whose source gives it none, whatever the node states.
    pub given_type: Option<String>,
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
        waiting.share_facts(&mut self.shared);
        for target in std::mem::take(&mut inventory.targets) {
            let name = target.node.name.clone();
            let slot = match earlier.remove(&name) {
                Some(slot) if Arc::ptr_eq(&slot.target, &target) || slot.target == target => slot,
                before => {
                    let is_reached_alike = |slot: &Slot| {
                        slot.target.access == target.access
                            && slot.target.node.skipped == target.node.skipped
                    };
                    if !before.as_ref().is_some_and(is_reached_alike) {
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

    /// Returns whether a fact has changed. An early answer only fills a node that has none, since on
    /// a re-read it would blank what the slower route knows.
    pub fn take(&mut self, name: &str, mut answer: Answer, is_early: bool) -> bool {
        let Some((name, mut slot)) = self.slots.remove_entry(name) else {
            return false;
        };
        let mut has_changed = false;
        if !is_early || slot.node.reading {
            if let Some(before) = &slot.answer {
                Arc::make_mut(&mut answer.vitals).follow(&before.vitals);
            }
            // Shared facts compare by their addresses.
            answer.share_facts(&mut self.shared);
            has_changed = !is_early
                && !slot
                    .answer
                    .as_ref()
                    .is_some_and(|earlier| earlier.has_the_facts_of(&answer));
            slot.answer = Some(answer);
            self.compose(&mut slot, &Answer::default());
            slot.node.reading |= is_early;
        }
        self.slots.insert(name, slot);
        has_changed
    }

    /// Takes the counters from a later read of a few topics. It refuses one that shows any other
    /// change, since the node's other facts may then be old too.
    pub fn take_vitals(&mut self, name: &str, later: &Answer) -> bool {
        let Some(slot) = self.slots.get_mut(name) else {
            return false;
        };
        let Some(answer) = &mut slot.answer else {
            return false;
        };
        let mut vitals = Vitals::clone(&later.vitals);
        vitals.follow(&answer.vitals);
        let is_unchanged = vitals.earlier.is_some()
            && vitals.events == answer.vitals.events
            && later.confirms(answer);
        if is_unchanged {
            answer.vitals = vitals.into();
            slot.node.vitals = answer.vitals.clone();
        }
        is_unchanged
    }

    /// Gives a reason to every node that has no answer.
    pub fn abandon(&mut self, reason: &str) {
        let unread = self.slots.iter().filter(|(_, slot)| slot.answer.is_none());
        let unread: Vec<String> = unread.map(|(name, _)| name.clone()).collect();
        let mut answer = Answer::pending(&self.plan, reason);
        answer.errors.push(reason.into());
        for name in unread {
            self.take(&name, answer.clone(), false);
        }
    }

    /// `waiting` stands in for the answer of a node that has none.
    fn compose(&mut self, slot: &mut Slot, waiting: &Answer) {
        if slot.target.node.skipped.is_some() {
            slot.node = slot.target.node.clone();
            return;
        }
        let mut composer = Composer {
            plan: &self.plan,
            assumed_type: self.assumed_type.as_ref(),
            given_type: self.given_type.as_ref(),
            shared: &mut self.shared,
        };
        slot.node = composer.node(
            &slot.target,
            slot.answer.as_ref().unwrap_or(waiting),
            &slot.node,
        );
        slot.node.reading |= slot.answer.is_none();
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        self.slots.get(name).map(|slot| &slot.node)
    }

    pub fn target(&self, name: &str) -> Option<&Arc<Target>> {
        self.slots.get(name).map(|slot| &slot.target)
    }

    pub fn targets(&self) -> impl Iterator<Item = &Arc<Target>> {
        self.slots.values().map(|slot| &slot.target)
    }

    pub fn did_not_answer(&self, name: &str) -> bool {
        let answer = self.slots.get(name).and_then(|slot| slot.answer.as_ref());
        answer.is_some_and(|answer| answer.read_at.is_none())
    }

    pub fn snapshot(&mut self, now: Timestamp) -> Snapshot {
        let Inventory {
            cluster,
            mut jobs,
            gaps,
            degraded,
            mut unchecked,
            ..
        } = self.inventory.clone();
        unchecked.extend(self.containers_not_entered());
        // The slots keep what this adds, so that the next snapshot finds it there and copies no facts.
        let answered = self.slots.values_mut().map(|slot| {
            let found = slot
                .answer
                .as_ref()
                .map_or(&[][..], |answer| &answer.on_host);
            (&mut slot.node, found)
        });
        jobs::complete(answered, &mut jobs);
        let mut nodes: Vec<Node> = self.slots.values().map(|slot| slot.node.clone()).collect();
        machine_type::rejoin_depleted(&mut nodes);
        let slots: Vec<&Slot> = self.slots.values().collect();
        pod_jobs::regroup(&mut nodes, &mut jobs, |(node, workload)| {
            slots[node].launcher(workload)
        });
        Snapshot {
            taken_at: now,
            cluster,
            topics: self.plan.topics.clone(),
            nodes,
            jobs,
            gaps,
            degraded,
            unchecked,
            ..Snapshot::default()
        }
    }

    fn containers_not_entered(&self) -> Vec<Unchecked> {
        let mut by_reason: BTreeMap<&String, BTreeSet<&String>> = BTreeMap::new();
        for (name, slot) in &self.slots {
            let containers = slot
                .answer
                .iter()
                .flat_map(|answer| answer.containers.values());
            for why in containers.filter_map(|container| container.not_entered.as_ref()) {
                by_reason.entry(why).or_default().insert(name);
            }
        }
        let unchecked = |(why, nodes): (&String, BTreeSet<&String>)| Unchecked {
            nodes: nodes.into_iter().cloned().collect(),
            ..Unchecked::in_discovery(format!("nvidia-smi was not run inside a container: {why}"))
        };
        by_reason.into_iter().map(unchecked).collect()
    }
}
