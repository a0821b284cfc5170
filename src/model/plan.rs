//! What a read asks for: its topics, and the facts beyond the usual ones that a golden or the user names.

use std::collections::BTreeSet;

use super::{Fact, Facts, Family, Key, Scope, Topic, Topics, catalog};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ReadPlan {
    pub topics: Topics,
    keys: BTreeSet<Key>,
}

impl ReadPlan {
    pub fn of(topics: Topics) -> Self {
        Self {
            topics,
            keys: BTreeSet::new(),
        }
    }

    /// Keeps only well-formed keys of families, since these names go into the probe's text.
    pub fn with_keys<'a>(mut self, keys: impl IntoIterator<Item = &'a str>) -> Self {
        self.keys
            .extend(keys.into_iter().filter_map(catalog::family_key));
        let is_named = |family| self.names(family).next().is_some();
        if catalog::named::READ.into_iter().any(is_named) {
            self.topics = self.topics.with([Topic::Named]);
        }
        self
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.keys.iter().map(Key::as_str)
    }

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
    fn from_iter<I: IntoIterator<Item = &'a str>>(keys: I) -> Self {
        Self::default().with_keys(keys)
    }
}
