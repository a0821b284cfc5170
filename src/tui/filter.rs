//! What `/` takes: words that must all match, each inverted by a leading `!`.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use crate::model::{Device, Fact, Facts, JudgedNode, Key, Scope, Workload, catalog, nodeset};

struct Term {
    text: String,
    is_inverted: bool,
    /// The nodes that the word names, where it is a node set.
    names: HashSet<String>,
    /// Whether it was found in a set of facts or a list of devices, by the address of that, since
    /// many nodes share one.
    found_at: HashMap<usize, bool>,
}

pub struct Filter(Vec<Term>);

impl Filter {
    pub fn parse(query: &str) -> Self {
        Self(query.split_whitespace().filter_map(Term::parse).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn admits<'a>(&self, texts: impl IntoIterator<Item = &'a str, IntoIter: Clone>) -> bool {
        let texts = texts.into_iter();
        self.0
            .iter()
            .all(|term| texts.clone().any(|text| term.is_in(text)) != term.is_inverted)
    }

    /// Whether a word asks for this fact, as `kernel` and `kernel=6.1` do.
    pub fn names(&self, key: &Key) -> bool {
        self.0.iter().any(|term| {
            let name = term.text.split('=').next().unwrap_or_default();
            !name.is_empty() && contains(key, name)
        })
    }

    pub fn admits_node(&mut self, node: &JudgedNode) -> bool {
        self.0
            .iter_mut()
            .all(|term| term.is_on_node(node) != term.is_inverted)
    }
}

impl Term {
    fn parse(word: &str) -> Option<Self> {
        let text = word.strip_prefix('!').unwrap_or(word);
        if text.is_empty() {
            return None;
        }
        let mut names = HashSet::new();
        if text.contains(['[', ',']) {
            names.extend(nodeset::expand(text).unwrap_or_default());
        }
        Some(Self {
            text: text.into(),
            is_inverted: word.starts_with('!'),
            names,
            found_at: HashMap::new(),
        })
    }

    fn is_in(&self, text: &str) -> bool {
        contains(text, &self.text) || self.names.contains(text)
    }

    fn is_on_node(&mut self, node: &JudgedNode) -> bool {
        let names = [node.name.as_str(), node.type_name(), node.status.name()];
        names.into_iter().any(|name| self.is_in(name))
            || self.is_among(Scope::Host, &node.facts)
            || self.is_on_devices(&node.devices)
            || node
                .workloads
                .iter()
                .any(|workload| self.is_in_workload(workload))
    }

    fn is_on_devices(&mut self, devices: &Arc<[Device]>) -> bool {
        self.remembered(Arc::as_ptr(devices).addr(), |term| {
            devices.iter().any(|device| {
                term.is_in(&device.id)
                    || device
                        .facts
                        .iter()
                        .any(|(key, fact)| term.matches(key, fact))
            })
        })
    }

    fn is_in_workload(&mut self, workload: &Workload) -> bool {
        let is_named =
            self.is_in(&workload.name) || workload.job.as_ref().is_some_and(|job| self.is_in(job));
        if is_named || self.is_among(Scope::Workload, &workload.facts) {
            return true;
        }
        // A rank has most of its facts in common with its workload, and those were just searched.
        workload.workers().any(|process| {
            let mut own = process.facts.differing_keys(&workload.facts);
            own.any(|key| self.matches_used(Scope::Workload, key, process.facts.get(key)))
        })
    }

    fn is_among(&mut self, scope: Scope, facts: &Facts) -> bool {
        self.remembered(facts.identity(), |term| {
            facts
                .iter()
                .any(|(key, fact)| term.matches_used(scope, key, fact))
        })
    }

    fn remembered(&mut self, address: usize, search: impl FnOnce(&Self) -> bool) -> bool {
        if let Some(is_found) = self.found_at.get(&address) {
            return *is_found;
        }
        let is_found = search(self);
        self.found_at.insert(address, is_found);
        is_found
    }

    fn matches_used(&self, scope: Scope, key: &Key, fact: &Fact) -> bool {
        self.matches(key, fact) && !catalog::row(scope, key).is_unused
    }

    /// A word matches a present fact's key or its value, and `key=value` both.
    fn matches(&self, key: &Key, fact: &Fact) -> bool {
        let Some(value) = fact.value() else {
            return false;
        };
        match self.text.split_once('=') {
            Some((name, wanted)) if !name.is_empty() => {
                contains(key, name) && contains(value, wanted)
            }
            _ => contains(key, &self.text) || contains(value, &self.text),
        }
    }
}

fn contains(text: &str, part: &str) -> bool {
    part.is_empty()
        || text
            .as_bytes()
            .windows(part.len())
            .any(|window| window.eq_ignore_ascii_case(part.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_fuzzed_word_and_its_inverse_never_agree(query in crate::fuzz::damaged("n[0-1],nccl.version=2.26")) {
            let node = &crate::testing::fleet(1).judged().nodes[0];
            for word in query.split_whitespace() {
                let admits = |query: &str| Filter::parse(query).admits_node(node);
                proptest::prop_assert_ne!(admits(word), admits(&format!("!{word}")));
            }
        }
    }
}
