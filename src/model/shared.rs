//! One copy of their facts for all the hosts, devices and ranks that agree.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::listing::{Entry, Listing};
use super::{Device, Facts, Workload};

/// Lets nodes that agree share one copy of their facts.
#[derive(Default)]
pub struct SharedFacts {
    entries: HashSet<Entry>,
    sets: HashSet<OfSharedEntries>,
    /// The latest set of each length. The next of that length mostly has the same keys.
    latest: HashMap<usize, Arc<Listing>>,
    device_lists: HashSet<Arc<[Device]>>,
    /// By the identity of the first set, which is kept so that no other takes its address.
    filled: HashMap<(usize, Facts), (Facts, Facts)>,
}

/// Facts that are told apart by the addresses of their entries, without reading any text.
struct OfSharedEntries(Arc<Listing>);

impl OfSharedEntries {
    fn addresses(&self) -> impl Iterator<Item = usize> {
        self.0.iter().map(address)
    }
}

impl PartialEq for OfSharedEntries {
    fn eq(&self, other: &Self) -> bool {
        self.addresses().eq(other.addresses())
    }
}

impl Eq for OfSharedEntries {}

impl Hash for OfSharedEntries {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.addresses().for_each(|it| it.hash(state));
    }
}

fn address(entry: &Entry) -> usize {
    Arc::as_ptr(entry).addr()
}

impl SharedFacts {
    pub fn share(&mut self, facts: &mut Facts) {
        let entries = facts.0.iter().map(|it| self.share_entry(it)).collect();
        facts.0 = Arc::new(Listing::new(entries));
        self.share_assembled(facts);
    }

    /// For facts that were put together from shared ones, whose entries need not be looked up again.
    pub fn share_assembled(&mut self, facts: &mut Facts) {
        let set = OfSharedEntries(std::mem::take(&mut facts.0));
        facts.0 = match self.sets.get(&set) {
            Some(shared) => shared.0.clone(),
            None => self.add_set(Arc::unwrap_or_clone(set.0)),
        };
    }

    fn add_set(&mut self, listing: Listing) -> Arc<Listing> {
        let similar = self.latest.get(&listing.len());
        let listing = Arc::new(listing.indexed(similar.map(Arc::as_ref)));
        self.latest.insert(listing.len(), listing.clone());
        self.sets.insert(OfSharedEntries(listing.clone()));
        listing
    }

    fn share_entry(&mut self, entry: &Entry) -> Entry {
        self.entries.get(entry).cloned().unwrap_or_else(|| {
            self.entries.insert(entry.clone());
            entry.clone()
        })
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

    pub fn share_workloads(&mut self, workloads: &mut [Workload]) {
        for workload in workloads {
            let unshared = workload.facts.clone();
            self.share(&mut workload.facts);
            for process in &mut workload.processes {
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
        self.latest.clear();
        self.device_lists
            .retain(|devices| Arc::strong_count(devices) > 1);
        self.sets.retain(|set| Arc::strong_count(&set.0) > 1);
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
