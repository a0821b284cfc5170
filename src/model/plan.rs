//! What a read asks for: its topics, and the facts beyond the usual ones that a golden names.

use std::collections::BTreeSet;

use super::{Fact, Facts, Family, Key, Scope, Topics, catalog};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ReadPlan {
    pub topics: Topics,
    keys: BTreeSet<Key>,
}

impl ReadPlan {
    /// The names that are wanted in one family.
    pub fn names(&self, family: Family) -> impl Iterator<Item = &str> {
        self.keys.iter().filter_map(move |key| key.name_in(family))
    }

    pub fn modules(&self) -> impl Iterator<Item = &str> {
        catalog::kernel::MODULES
            .iter()
            .copied()
            .chain(self.names(Family::Module))
    }

    pub fn covers(&self, other: &Self) -> bool {
        self.keys.is_superset(&other.keys)
            && other.topics.iter().all(|topic| self.topics.contains(topic))
    }

    /// Every fact of `scope` that the probe would give, unknown for one reason.
    pub fn unknown_facts(&self, scope: Scope, reason: &str) -> Facts {
        let mut keys: Vec<Key> = catalog::fixed_rows(scope)
            .iter()
            .map(|(key, _)| Key::from(*key))
            .collect();
        for family in catalog::families(scope) {
            keys.extend(self.names(*family).map(|name| family.key(name)));
        }
        if scope == Scope::Host {
            keys.extend(self.modules().map(|name| Family::Module.key(name)));
        }
        keys.retain(|key| {
            let row = catalog::row(scope, key);
            !row.is_optional && row.topic.is_some_and(|topic| self.topics.contains(topic))
        });
        keys.into_iter()
            .map(|key| (key, Fact::unknown(reason)))
            .collect()
    }
}

impl<'a> FromIterator<&'a str> for ReadPlan {
    /// Keeps only well-formed keys of families, since these names go into the probe's text.
    fn from_iter<I: IntoIterator<Item = &'a str>>(keys: I) -> Self {
        Self {
            topics: Topics::default(),
            keys: keys.into_iter().filter_map(catalog::family_key).collect(),
        }
    }
}
