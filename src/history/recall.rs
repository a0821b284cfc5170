//! `--since`: a baseline from each node's newest stored reading that is old enough.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use super::store::{History, passed_over};
use crate::model::catalog::{self, host::OS_ID};
use crate::model::{Node, Scope, Snapshot};

/// A run about one job or about hosts alone, or one that could not read all that is wanted now, leaves
/// the search open. Only so many are unpacked.
const MOST_PARTIAL_RUNS: usize = 16;

#[derive(Debug, Default)]
pub struct Recollection {
    /// None if no node has such a reading.
    pub baseline: Option<Snapshot>,
    /// When the cluster's oldest run was stored.
    pub oldest: Option<Timestamp>,
    pub notes: Vec<String>,
}

impl History {
    /// The readings of the nodes of `now`, as they were last stored no later than `until`.
    pub fn recall(&self, now: &Snapshot, until: Timestamp) -> Recollection {
        let runs = self.runs_of(&now.cluster);
        let mut recalled = Recollection {
            baseline: None,
            oldest: runs.readable.last().map(|run| run.summary.at),
            notes: runs.notes,
        };
        let by_name: HashMap<&str, &Node> = now.nodes.iter().map(|it| (&*it.name, it)).collect();
        let mut wanted: HashSet<&str> = by_name.keys().copied().collect();
        let mut found: HashMap<String, Node> = HashMap::new();
        let mut in_a_whole_run: HashSet<String> = HashSet::new();
        let mut partial_runs = 0;
        for run in runs.readable.iter().filter(|run| run.summary.at <= until) {
            let is_spare = partial_runs >= MOST_PARTIAL_RUNS;
            let mut sought = wanted.clone();
            if is_spare {
                sought.retain(|name| {
                    !found.contains_key(*name)
                        || (run.summary.is_whole && !in_a_whole_run.contains(*name))
                });
            }
            if sought.is_empty() || !run.summary.may_hold_any(&sought) {
                continue;
            }
            let mut is_partial = !run.summary.is_whole;
            let mut stored = match run.snapshot() {
                Ok(stored) => stored,
                Err(error) => {
                    recalled.notes.push(passed_over(&run.path, &error));
                    continue;
                }
            };
            for node in std::mem::take(&mut stored.nodes) {
                if !node.has_answered() || !wanted.contains(node.name.as_str()) {
                    continue;
                }
                let name = node.name.clone();
                match found.get_mut(&name) {
                    Some(newer) => complete(newer, node, !in_a_whole_run.contains(&name)),
                    None => drop(found.insert(name.clone(), node)),
                }
                if run.summary.is_whole {
                    in_a_whole_run.insert(name.clone());
                }
                if lacks_facts(&found[&name], by_name[name.as_str()]) {
                    is_partial = true;
                } else if in_a_whole_run.contains(&name) {
                    wanted.remove(name.as_str());
                }
            }
            partial_runs += usize::from(is_partial);
            match &mut recalled.baseline {
                Some(baseline) => {
                    stored
                        .jobs
                        .retain(|job| !baseline.jobs.iter().any(|it| it.id == job.id));
                    baseline.jobs.append(&mut stored.jobs);
                }
                None => recalled.baseline = Some(stored),
            }
        }
        recalled.baseline = recalled.baseline.filter(|_| !found.is_empty());
        if let Some(baseline) = &mut recalled.baseline {
            baseline.nodes = now
                .nodes
                .iter()
                .filter_map(|it| found.remove(&it.name))
                .collect();
        }
        recalled
    }
}

/// Whether it was read without the host's own files, as by exec, or without a fact that is named now.
fn lacks_facts(stored: &Node, now: &Node) -> bool {
    let mut keys = now.facts.iter().map(|(key, _)| key);
    keys.any(|key| {
        let is_named = catalog::row(Scope::Host, key).is_read_by_name();
        (is_named || key == OS_ID) && !stored.facts.get(key).is_known()
    })
}

/// Adds to a partial reading what only an older one has.
fn complete(newer: &mut Node, mut older: Node, may_lack_workloads: bool) {
    newer.facts.fill_from(&older.facts);
    if !may_lack_workloads {
        return;
    }
    older
        .workloads
        .retain(|workload| !newer.workloads.iter().any(|it| it.job == workload.job));
    newer.workloads.append(&mut older.workloads);
}
