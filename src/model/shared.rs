//! One copy of their facts for all the hosts, devices and ranks that agree.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::facts::Entry;
use super::{Device, Facts, Node, Workload};

/// Lets nodes that agree share one copy of their facts.
#[derive(Default)]
pub struct SharedFacts {
    entries: HashSet<Entry>,
    /// By the addresses of their entries.
    sets: HashMap<Vec<usize>, Facts>,
    device_lists: HashSet<Arc<[Device]>>,
    /// By the identity of the first set, which is kept so that no other takes its address.
    filled: HashMap<(usize, Facts), (Facts, Facts)>,
}

impl SharedFacts {
    pub fn share(&mut self, facts: &mut Facts) {
        let share = |entry: &Entry| {
            self.entries.get(entry).cloned().unwrap_or_else(|| {
                self.entries.insert(entry.clone());
                entry.clone()
            })
        };
        let entries: Vec<Entry> = facts.0.iter().map(share).collect();
        let addresses = entries
            .iter()
            .map(|entry| Arc::as_ptr(entry).addr())
            .collect();
        facts.clone_from(
            self.sets
                .entry(addresses)
                .or_insert_with(|| Facts(Arc::new(entries))),
        );
    }

    pub fn share_devices(&mut self, devices: &mut Arc<[Device]>) {
        if let Some(shared) = self.device_lists.get(devices) {
            return devices.clone_from(shared);
        }
        for device in Arc::make_mut(devices) {
            self.share(&mut device.facts);
        }
        self.device_lists.insert(devices.clone());
    }

    pub fn share_node(&mut self, node: &mut Node) {
        self.share(&mut node.facts);
        self.share_devices(&mut node.devices);
        self.share_workloads(&mut node.workloads);
    }

    pub fn share_workloads(&mut self, workloads: &mut [Workload]) {
        for workload in workloads {
            let unshared = workload.facts.clone();
            self.share(&mut workload.facts);
            for process in &mut workload.processes {
                // A lone rank mostly holds its workload's very facts, which need not be looked up twice.
                if process.facts.identity() == unshared.identity() {
                    process.facts = workload.facts.clone();
                } else {
                    self.share(&mut process.facts);
                }
            }
        }
    }

    /// A shared `facts`, with whatever it does not know taken from the few in `other`.
    pub fn filled(&mut self, facts: &Facts, other: &Facts) -> Facts {
        let key = (facts.identity(), other.clone());
        if let Some((_, filled)) = self.filled.get(&key) {
            return filled.clone();
        }
        let mut filled = facts.clone();
        filled.fill_from(other);
        self.share(&mut filled);
        self.filled.insert(key, (facts.clone(), filled.clone()));
        filled
    }

    /// Lets go of those that no node has any more.
    pub fn tidy(&mut self) {
        self.filled.clear();
        self.device_lists
            .retain(|devices| Arc::strong_count(devices) > 1);
        self.sets.retain(|_, facts| Arc::strong_count(&facts.0) > 1);
        self.entries.retain(|entry| Arc::strong_count(entry) > 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Fact;

    #[test]
    fn a_change_to_shared_facts_reaches_no_other_holder_and_what_nobody_holds_is_let_go() {
        let rank = |rank: &str| {
            Facts::from_iter([
                ("env.RANK", Fact::present(rank, "")),
                ("a", Fact::absent("")),
            ])
        };
        let (mut shared, mut ranks) = (SharedFacts::default(), [rank("0"), rank("0"), rank("1")]);
        for facts in &mut ranks {
            shared.share(facts);
        }
        assert_eq!(
            (ranks[0].identity(), shared.entries.len()),
            (ranks[1].identity(), 3)
        );
        ranks[1].set("a", Fact::unknown("lost"));
        ranks[2] = rank("2");
        shared.tidy();
        assert_eq!(
            (&ranks[0], shared.sets.len(), shared.entries.len()),
            (&rank("0"), 1, 2)
        );
    }
}
