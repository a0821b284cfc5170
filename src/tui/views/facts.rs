//! What the node page and the diff share: which facts to list, and what the peers have.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::model::{Facts, JudgedNode, JudgedWorkload, Report, Scope, catalog};
use crate::report::columns::{Side, display};

/// In the catalogue's order.
pub fn keys<'a>(scope: Scope, sides: impl IntoIterator<Item = Side<'a>>) -> Vec<&'a str> {
    let listed = sides.into_iter().flat_map(|side| {
        side.facts
            .iter()
            .map(|(key, _)| key)
            .chain(side.verdicts.keys())
            .map(crate::model::Key::as_str)
    });
    let mut keys = Vec::from_iter(
        listed
            .filter(|key| !key.starts_with("collected."))
            .collect::<BTreeSet<_>>(),
    );
    keys.sort_by_key(|key| catalog::position(scope, key));
    keys
}

/// The distinct sets of facts among a host's or a workload's peers, with how many have each.
pub struct Peers<'a>(Vec<(&'a Facts, usize)>);

/// A large job's ranks differ in their own variables, so a sample stands for them.
const MOST_SETS: usize = 64;

impl<'a> Peers<'a> {
    pub fn of_host(report: &'a Report, node: &JudgedNode) -> Self {
        let is_peer = |other: &&JudgedNode| {
            other.name != node.name
                && other.machine_type == node.machine_type
                && other.pool == node.pool
        };
        Self::among(
            report
                .nodes
                .iter()
                .filter(is_peer)
                .map(|other| &other.facts),
        )
    }

    pub fn of_workload(report: &'a Report, workload: &JudgedWorkload) -> Self {
        let is_peer = |other: &&JudgedWorkload| {
            !std::ptr::eq(*other, workload)
                && other.job.is_some()
                && (&other.job, &other.attempt) == (&workload.job, &workload.attempt)
                && other.role == workload.role
        };
        Self::among(
            report
                .nodes
                .iter()
                .flat_map(|node| &node.workloads)
                .filter(is_peer)
                .map(|other| &other.facts),
        )
    }

    fn among(all: impl Iterator<Item = &'a Facts>) -> Self {
        let mut sets: Vec<(&Facts, usize)> = Vec::new();
        let mut places: HashMap<usize, usize> = HashMap::new();
        for facts in all {
            let place = *places.entry(facts.identity()).or_insert(sets.len());
            if place == sets.len() {
                sets.push((facts, 0));
            }
            sets[place].1 += 1;
        }
        sets.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        sets.truncate(MOST_SETS);
        Self(sets)
    }

    /// The value that most of them have, how many have it, and how many know the fact.
    pub fn majority(&self, key: &str) -> Option<(String, usize, usize)> {
        let mut counts: BTreeMap<Option<&str>, usize> = BTreeMap::new();
        for (fact, count) in self
            .0
            .iter()
            .map(|(facts, count)| (facts.get(key), count))
            .filter(|(fact, _)| fact.is_known())
        {
            *counts.entry(fact.value()).or_default() += count;
        }
        let (value, count) = counts.iter().max_by_key(|(_, count)| **count)?;
        Some((
            value.map_or("none".into(), |value| display(key, value)),
            *count,
            counts.values().sum(),
        ))
    }
}
