//! What `/` takes: words that must all match, each inverted by a leading `!`.

use std::collections::{HashMap, HashSet};

use crate::model::{Facts, JudgedNode, nodeset};

struct Term {
    text: String,
    is_inverted: bool,
    /// Where the word is a node set.
    names: HashSet<String>,
    /// By the identity of a set of facts, since many nodes share one.
    verdicts: HashMap<usize, bool>,
}

pub struct Filter(Vec<Term>);

impl Filter {
    pub fn parse(query: &str) -> Self {
        let term = |word: &str| {
            let (text, is_inverted) = word
                .strip_prefix('!')
                .map_or((word, false), |rest| (rest, true));
            let names = text
                .contains(['[', ','])
                .then(|| nodeset::expand(text).ok())
                .flatten()
                .into_iter()
                .flatten()
                .collect();
            (!text.is_empty()).then(|| Term {
                text: text.into(),
                is_inverted,
                names,
                verdicts: HashMap::new(),
            })
        };
        Self(query.split_whitespace().filter_map(term).collect())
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

    pub fn admits_node(&mut self, node: &JudgedNode) -> bool {
        self.0.iter_mut().all(|term| {
            let of_workloads = node
                .workloads
                .iter()
                .flat_map(|workload| [Some(workload.name.as_str()), workload.job.as_deref()])
                .flatten();
            let mut names = [node.name.as_str(), node.type_name(), node.status.name()]
                .into_iter()
                .chain(of_workloads);
            let is_found = names.any(|name| term.is_in(name))
                || std::iter::once(&node.facts)
                    .chain(node.workloads.iter().map(|workload| &workload.facts))
                    .any(|facts| term.is_among(facts));
            is_found != term.is_inverted
        })
    }
}

impl Term {
    fn is_in(&self, text: &str) -> bool {
        contains(text, &self.text) || self.names.contains(text)
    }

    /// A word matches a present fact's key or its value, and `key=value` both.
    fn is_among(&mut self, facts: &Facts) -> bool {
        let (word, pair) = (
            &self.text,
            self.text.split_once('=').filter(|(key, _)| !key.is_empty()),
        );
        *self.verdicts.entry(facts.identity()).or_insert_with(|| {
            // These list what is not in use.
            let mut in_use = facts.iter().filter(|(key, _)| {
                !key.starts_with("collected.")
                    && !matches!(key.as_str(), "nccl.shadowed" | "nccl.profile")
                    && !key.starts_with("python.nvidia-nccl")
            });
            in_use.any(|(key, fact)| {
                fact.value().is_some_and(|value| {
                    pair.map_or_else(
                        || contains(key, word) || contains(value, word),
                        |(name, wanted)| contains(key, name) && contains(value, wanted),
                    )
                })
            })
        })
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
