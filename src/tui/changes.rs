//! What changed from one report to the next.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;

use crate::model::catalog::{self, Compare};
use crate::model::{Fact, Facts, JudgedNode, Report, Scope};
use crate::report::columns::display;

/// They are not compared between peers, but their change is news.
const ALSO_NEWS: &[&str] = &[
    "node.ready",
    "node.cordoned",
    "node.state",
    "nvidia_smi.status",
    "tpu.state",
    "tpu.health",
    "rdma.ports_down",
];

#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub at: Timestamp,
    /// Empty for a job's.
    pub nodes: Vec<String>,
    pub what: What,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum What {
    Fact {
        scope: Scope,
        key: String,
        old: String,
        new: String,
    },
    Other(String),
}

impl What {
    pub fn describe(&self) -> String {
        match self {
            Self::Fact {
                scope,
                key,
                old,
                new,
            } => format!("{} {old} → {new}", catalog::label(*scope, key)),
            Self::Other(text) => text.clone(),
        }
    }
}

/// The same change on many nodes is one entry.
pub fn between(before: &Report, after: &Report, is_listed: bool, at: Timestamp) -> Vec<Change> {
    let mut found: BTreeMap<What, Vec<String>> = BTreeMap::new();
    let mut listed_before: HashMap<&str, &JudgedNode> = before
        .nodes
        .iter()
        .map(|node| (node.name.as_str(), node))
        .collect();
    for node in &after.nodes {
        let changes = match listed_before.remove(node.name.as_str()) {
            Some(earlier) => of_node(earlier, node),
            None if is_listed => vec![What::Other("joined".into())],
            None => Vec::new(),
        };
        for what in changes {
            found.entry(what).or_default().push(node.name.clone());
        }
    }
    for node in before
        .nodes
        .iter()
        .filter(|node| listed_before.contains_key(node.name.as_str()))
    {
        found
            .entry(What::Other("left".into()))
            .or_default()
            .push(node.name.clone());
    }
    for job in after.jobs.iter().filter(|_| is_listed) {
        let text = match before.job(&job.id) {
            Some(earlier) if earlier.state == job.state => continue,
            Some(earlier) => format!(
                "job {} {} → {}",
                job.id,
                earlier.state.name(),
                job.state.name()
            ),
            None => format!("job {} is {}", job.id, job.state.name()),
        };
        found.entry(What::Other(text)).or_default();
    }
    found
        .into_iter()
        .map(|(what, nodes)| Change { at, nodes, what })
        .collect()
}

fn of_node(before: &JudgedNode, after: &JudgedNode) -> Vec<What> {
    let mut changes = of_facts(Scope::Host, &before.facts, &after.facts);
    if before.is_waiting() {
        return changes;
    }

    match (before.has_answered(), after.has_answered()) {
        (true, false) => {
            changes.push(What::Other(format!(
                "stopped answering: {}",
                after.trouble().unwrap_or_default()
            )));
        }
        (false, true) => changes.push(What::Other("answers again".into())),
        _ => {}
    }
    let is_same = |a: &crate::model::JudgedWorkload, b: &crate::model::JudgedWorkload| {
        (&a.namespace, &a.name, &a.container) == (&b.namespace, &b.name, &b.container)
    };
    for workload in &after.workloads {
        match before
            .workloads
            .iter()
            .find(|earlier| is_same(earlier, workload))
        {
            Some(earlier) => {
                changes.extend(of_facts(Scope::Workload, &earlier.facts, &workload.facts))
            }
            None => changes.push(What::Other(format!("{} started", workload.id()))),
        }
    }
    let ended = before.workloads.iter().filter(|earlier| {
        !after
            .workloads
            .iter()
            .any(|workload| is_same(earlier, workload))
    });
    changes.extend(ended.map(|workload| What::Other(format!("{} ended", workload.id()))));
    changes
}

fn of_facts(scope: Scope, before: &Facts, after: &Facts) -> Vec<What> {
    if before.identity() == after.identity() || before == after {
        return Vec::new();
    }
    let keys: BTreeSet<&str> = before
        .iter()
        .chain(after.iter())
        .map(|(key, _)| key.as_str())
        .collect();
    let changed = keys.into_iter().filter_map(|key| {
        let old = match before.get(key) {
            Fact::Unknown { last, .. } => Some(last.as_ref()?.value.as_str()),
            known => known.value(),
        };
        let new = Some(after.get(key)).filter(|fact| fact.is_known())?.value();
        let is_news = old != new
            && (catalog::compare(scope, key) != Compare::Never || ALSO_NEWS.contains(&key));
        let shown = |value: Option<&str>| value.map_or("none".into(), |value| display(key, value));
        is_news.then(|| What::Fact {
            scope,
            key: key.into(),
            old: shown(old),
            new: shown(new),
        })
    });
    changed.collect()
}
