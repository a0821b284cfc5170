//! The facts of one host, device, workload or process.

use std::sync::{Arc, LazyLock};

use super::catalog::workload::{COLLECTED_ENV, COLLECTED_PYTHON};
use super::listing::{Entry, Listing};
use super::{AsKey, Fact, Family, Key, secrets, text};

/// Facts by key. Cheap to clone, so that nodes which agree share one copy.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Facts(pub(super) Arc<Listing>);

static NOT_COLLECTED: LazyLock<Fact> = LazyLock::new(|| Fact::unknown(Facts::NOT_COLLECTED));
static WITHHELD: LazyLock<Fact> = LazyLock::new(|| Fact::unknown(Facts::WITHHELD));
static NOT_STARTED: LazyLock<Fact> = LazyLock::new(|| Fact::unknown(Facts::NOT_STARTED));
static NOT_THERE: Fact = Fact::Absent {
    source: String::new(),
    predicted: false,
};
static NOT_EXPECTED_THERE: Fact = Fact::Absent {
    source: String::new(),
    predicted: true,
};

impl Facts {
    /// The reason of a fact that nobody asked for.
    pub const NOT_COLLECTED: &str = "not collected";
    /// The reason of a fact whose value is never asked for.
    pub const WITHHELD: &str = "its name looks like a secret, so it stays on the node";
    /// The reason of a variable that a predicted environment does not list.
    pub const NOT_STARTED: &str =
        "no process uses the accelerator yet, and its launcher may still set this";

    /// The reason of a host's fact that pod exec cannot read.
    pub const HIDDEN_FROM_CONTAINERS: &str =
        "it cannot be seen from inside a container; SSH or --via debug-pod reads it";
    /// The reason of a GPU's fact while the GPU is idle without persistence mode.
    pub const UNINITIALISED: &str = "the driver has not initialised a GPU";
    /// How the reason ends for the version of a program that the probe does not run.
    pub const IN_ANOTHER_ROOT: &str = "belongs to another root file system, so it is not run";

    /// The fact under `key`. An unlisted one is unknown, unless its whole family was read.
    pub fn get(&self, key: &(impl AsKey + ?Sized)) -> &Fact {
        let key = key.as_key();
        self.listed(key).unwrap_or_else(|| self.unlisted(key))
    }

    fn listed(&self, key: &str) -> Option<&Fact> {
        Some(&self.0.find(key)?.1)
    }

    fn unlisted(&self, key: &str) -> &Fact {
        let (looked_for, name, if_predicted) = match Family::of(key) {
            Some((Family::Variable, name)) if secrets::is_secret_name(name) => return &WITHHELD,
            Some((Family::Variable, name)) => (self.get(COLLECTED_ENV), name, &*NOT_STARTED),
            Some((Family::Distribution, name)) => {
                (self.get(COLLECTED_PYTHON), name, &NOT_EXPECTED_THERE)
            }
            _ => return &NOT_COLLECTED,
        };
        if !looked_for.is_known() {
            looked_for
        } else if !looked_for.items().any(|pattern| text::fits(name, pattern)) {
            &NOT_COLLECTED
        } else if looked_for.is_predicted() {
            if_predicted
        } else {
            &NOT_THERE
        }
    }

    pub fn value(&self, key: &(impl AsKey + ?Sized)) -> Option<&str> {
        self.listed(key.as_key())?.value()
    }

    pub fn lists(&self, key: &(impl AsKey + ?Sized)) -> bool {
        self.listed(key.as_key()).is_some()
    }

    pub fn set(&mut self, key: impl Into<Key>, fact: Fact) {
        self.put(Arc::new((key.into(), fact)));
    }

    fn put(&mut self, entry: Entry) {
        match self.0.position(&entry.0) {
            Ok(index) => self.edit()[index] = entry,
            Err(index) => self.edit().insert(index, entry),
        }
    }

    fn edit(&mut self) -> &mut Vec<Entry> {
        Arc::make_mut(&mut self.0).edit()
    }

    /// Takes what `other` lists under `key`, unless something is listed here.
    pub fn inherit(&mut self, key: &Key, other: &Self) {
        if let Some(entry) = other.0.find(key)
            && !self.lists(key)
        {
            self.put(entry.clone());
        }
    }

    pub fn retain(&mut self, keep: impl Fn(&Key, &Fact) -> bool) {
        self.edit().retain(|entry| keep(&entry.0, &entry.1));
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Key, &Fact)> {
        self.0.iter().map(|entry| (&entry.0, &entry.1))
    }

    /// The listed members of a family, by their names in it.
    pub fn family(&self, family: Family) -> impl Iterator<Item = (&str, &Fact)> {
        let first = self.0.position(family.prefix()).unwrap_or_else(|next| next);
        self.0[first..]
            .iter()
            .map_while(move |entry| Some((entry.0.name_in(family)?, &entry.1)))
    }

    /// The keys that either set lists, and under which the two have different facts.
    pub fn differing_keys<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a Key> {
        let (mut mine, mut theirs) = (&self.0[..], &other.0[..]);
        if Arc::ptr_eq(&self.0, &other.0) {
            (mine, theirs) = (&[], &[]);
        }
        // Both lists are in order, and most entries are the very same, so this walks them in step.
        std::iter::from_fn(move || {
            loop {
                let (key, differs) = match (mine.first(), theirs.first()) {
                    (None, None) => return None,
                    (Some(a), Some(b)) if Arc::ptr_eq(a, b) || a.0 == b.0 => {
                        mine = &mine[1..];
                        theirs = &theirs[1..];
                        (&a.0, a != b)
                    }
                    (Some(a), b) if b.is_none_or(|b| a.0 < b.0) => {
                        mine = &mine[1..];
                        (&a.0, a.1 != *other.unlisted(&a.0))
                    }
                    (_, b) => {
                        let b = b?;
                        theirs = &theirs[1..];
                        (&b.0, b.1 != *self.unlisted(&b.0))
                    }
                };
                if differs {
                    return Some(key);
                }
            }
        })
    }

    /// These facts, with those that `top` lists in their place.
    pub fn overlaid(&self, top: &Self) -> Self {
        let mut facts = self.clone();
        for entry in top.0.iter() {
            facts.put(entry.clone());
        }
        facts
    }

    /// Takes from `other` whatever is not known here.
    pub fn fill_from(&mut self, other: &Self) {
        if self.0.is_empty() {
            return self.clone_from(other);
        }
        for entry in other.0.iter() {
            if self
                .listed(&entry.0)
                .is_none_or(|mine| !mine.is_known() && entry.1.is_known())
            {
                self.put(entry.clone());
            }
        }
    }

    /// Equal for clones of one set, so that work on shared facts can be done once.
    pub fn identity(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<K: Into<Key>> FromIterator<(K, Fact)> for Facts {
    fn from_iter<I: IntoIterator<Item = (K, Fact)>>(facts: I) -> Self {
        let mut entries: Vec<Entry> = facts
            .into_iter()
            .map(|(key, fact)| Arc::new((key.into(), fact)))
            .collect();
        // Of two facts under one key the later counts. The sort is stable, and `dedup` keeps the first.
        entries.reverse();
        entries.sort_by(|a, b| a.0.cmp(&b.0));
        entries.dedup_by(|a, b| a.0 == b.0);
        Self(Arc::new(Listing::new(entries)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with_environment(coverage: Fact) -> Facts {
        [("collected.env", coverage)].into_iter().collect()
    }

    #[test]
    fn an_unlisted_variable_is_absent_only_where_its_name_was_looked_for() {
        let facts = with_environment(Fact::present("NCCL_*,RANK", "environ"));
        assert!(facts.get("env.NCCL_ALGO").is_absent());
        assert!(facts.get("env.RANK").is_absent());
        assert!(!facts.get("env.RANKS").is_known());
        assert!(!facts.get("env.NCCL_AUTH_TOKEN").is_known());
    }

    #[test]
    fn a_predicted_environment_never_shows_that_a_variable_is_absent() {
        let facts = with_environment(Fact::present("NCCL_*", "environ").predicted_if(true));
        assert!(!facts.get("env.NCCL_ALGO").is_known());
    }

    #[test]
    fn of_two_facts_under_one_key_the_later_counts() {
        let given = [("b", "1"), ("a", "2"), ("b", "3")];
        let facts = Facts::from_iter(given.map(|(key, value)| (key, Fact::present(value, ""))));
        let kept: Vec<_> = facts
            .iter()
            .map(|(key, fact)| (key.as_str(), fact.value()))
            .collect();
        assert_eq!(kept, [("a", Some("2")), ("b", Some("3"))]);
    }

    #[test]
    fn an_unread_environment_gives_its_reason_to_every_variable() {
        assert_eq!(
            with_environment(Fact::unknown("denied"))
                .get("env.NCCL_ALGO")
                .origin(),
            "denied"
        );
    }
}
