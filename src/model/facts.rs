//! The facts of one host or workload, and one copy of them for all that agree.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, LazyLock};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Fact, secrets, text};

/// Facts by key. Cheap to clone, so that nodes which agree share one copy.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, JsonSchema)]
#[schemars(transparent)]
pub struct Facts(#[schemars(with = "BTreeMap<String, Fact>")] Arc<Vec<Entry>>);

/// In order of key. Each is shared by itself too, since the ranks of a job differ in only a few.
type Entry = Arc<(String, Fact)>;

static NOT_COLLECTED: LazyLock<Fact> = LazyLock::new(|| Fact::unknown(Facts::NOT_COLLECTED));
static WITHHELD: LazyLock<Fact> =
    LazyLock::new(|| Fact::unknown("its name looks like a secret, so it stays on the node"));
static NOT_STARTED: LazyLock<Fact> = LazyLock::new(|| {
    Fact::unknown("no process uses the accelerator yet, and its launcher may still set this")
});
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

    fn of(by_key: BTreeMap<String, Fact>) -> Self {
        Self(Arc::new(by_key.into_iter().map(Arc::new).collect()))
    }

    /// The fact under `key`. An unlisted one is unknown, unless its whole family was read.
    pub fn get(&self, key: &str) -> &Fact {
        self.listed(key).unwrap_or_else(|| self.unlisted(key))
    }

    fn position(&self, key: &str) -> Result<usize, usize> {
        self.0.binary_search_by(|entry| entry.0.as_str().cmp(key))
    }

    fn listed(&self, key: &str) -> Option<&Fact> {
        Some(&self.0[self.position(key).ok()?].1)
    }

    fn unlisted(&self, key: &str) -> &Fact {
        let (coverage, name, is_variable) = match key.split_once('.') {
            Some(("env", name)) if secrets::is_secret_name(name) => return &WITHHELD,
            Some(("env", name)) => (self.get("collected.env"), name, true),
            Some(("python", name)) => (self.get("collected.python"), name, false),
            _ => return &NOT_COLLECTED,
        };
        let covers = |pattern: &str| text::fits(name, pattern);
        match coverage {
            Fact::Unknown { .. } => coverage,
            _ if !coverage.items().any(covers) => &NOT_COLLECTED,
            _ if !coverage.is_predicted() => &NOT_THERE,
            _ if is_variable => &NOT_STARTED,
            _ => &NOT_EXPECTED_THERE,
        }
    }

    pub fn value(&self, key: &str) -> Option<&str> {
        self.listed(key)?.value()
    }

    pub fn lists(&self, key: &str) -> bool {
        self.listed(key).is_some()
    }

    pub fn set(&mut self, key: impl Into<String>, fact: Fact) {
        self.put(Arc::new((key.into(), fact)));
    }

    fn put(&mut self, entry: Entry) {
        match self.position(&entry.0) {
            Ok(index) => Arc::make_mut(&mut self.0)[index] = entry,
            Err(index) => Arc::make_mut(&mut self.0).insert(index, entry),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Fact)> {
        self.0.iter().map(|entry| (entry.0.as_str(), &entry.1))
    }

    /// The facts whose key starts with `prefix`, by the rest of their key.
    pub fn family<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = (&'a str, &'a Fact)> {
        let from_prefix = &self.0[self.position(prefix).unwrap_or_else(|next| next)..];
        from_prefix
            .iter()
            .map_while(move |entry| Some((entry.0.strip_prefix(prefix)?, &entry.1)))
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

impl<K: Into<String>> FromIterator<(K, Fact)> for Facts {
    fn from_iter<I: IntoIterator<Item = (K, Fact)>>(facts: I) -> Self {
        Self::of(
            facts
                .into_iter()
                .map(|(key, fact)| (key.into(), fact))
                .collect(),
        )
    }
}

impl Serialize for Facts {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Facts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        BTreeMap::<String, Fact>::deserialize(deserializer).map(Self::of)
    }
}

/// Lets nodes that agree share one copy of their facts.
#[derive(Default)]
pub struct SharedFacts {
    entries: HashSet<Entry>,
    /// By the addresses of their entries.
    sets: HashMap<Vec<usize>, Facts>,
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
        self.sets.retain(|_, facts| Arc::strong_count(&facts.0) > 1);
        self.entries.retain(|entry| Arc::strong_count(entry) > 1);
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
