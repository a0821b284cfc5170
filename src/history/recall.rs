//! `--since`: a baseline from each node's newest stored reading that is old enough.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use super::store::{History, passed_over};
use crate::model::{Node, Snapshot};

/// A run about one job, or about hosts alone, leaves the search open. Only so many are unpacked.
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
        let mut wanted: HashSet<&str> = now.nodes.iter().map(|it| it.name.as_str()).collect();
        let mut found: HashMap<String, Node> = HashMap::new();
        let mut partial_runs = 0;
        for run in runs.readable.iter().filter(|run| run.summary.at <= until) {
            let is_spare = !run.summary.is_whole && partial_runs >= MOST_PARTIAL_RUNS;
            let mut sought = wanted.clone();
            sought.retain(|name| !is_spare || !found.contains_key(*name));
            if sought.is_empty() || !run.summary.may_hold_any(&sought) {
                continue;
            }
            partial_runs += usize::from(!run.summary.is_whole);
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
                if run.summary.is_whole {
                    wanted.remove(node.name.as_str());
                }
                match found.get_mut(&node.name) {
                    Some(newer) => complete(newer, node),
                    None => drop(found.insert(node.name.clone(), node)),
                }
            }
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

/// Adds to a partial reading what only an older one has.
fn complete(newer: &mut Node, mut older: Node) {
    newer.facts.fill_from(&older.facts);
    older
        .workloads
        .retain(|workload| !newer.workloads.iter().any(|it| it.job == workload.job));
    newer.workloads.append(&mut older.workloads);
}
