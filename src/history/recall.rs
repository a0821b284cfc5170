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
        let mut search = Search::of(now);
        for run in runs.readable.iter().filter(|run| run.summary.at <= until) {
            let sought = search.sought_in(run.summary.is_whole);
            if sought.is_empty() || !run.summary.may_hold_any(&sought) {
                continue;
            }
            match run.snapshot() {
                Ok(stored) => search.take(stored, run.summary.is_whole),
                Err(error) => recalled.notes.push(passed_over(&run.path, &error)),
            }
        }
        recalled.baseline = search.into_baseline(now);
        recalled
    }
}

/// Goes through the stored runs, the newest first.
struct Search<'a> {
    /// The nodes of which an older run may still tell more, as they are now.
    wanted: HashMap<&'a str, &'a Node>,
    found: HashMap<String, Node>,
    in_a_whole_run: HashSet<String>,
    partial_runs: usize,
    /// The newest run that was unpacked, with the jobs of all and no node.
    frame: Option<Snapshot>,
}

impl<'a> Search<'a> {
    fn of(now: &'a Snapshot) -> Self {
        Self {
            wanted: now.nodes.iter().map(|it| (&*it.name, it)).collect(),
            found: HashMap::new(),
            in_a_whole_run: HashSet::new(),
            partial_runs: 0,
            frame: None,
        }
    }

    /// The nodes for which the next run is worth unpacking.
    fn sought_in(&self, is_whole_run: bool) -> HashSet<&'a str> {
        let is_sought = |name: &&str| {
            self.partial_runs < MOST_PARTIAL_RUNS
                || !self.found.contains_key(*name)
                || (is_whole_run && !self.in_a_whole_run.contains(*name))
        };
        self.wanted.keys().copied().filter(is_sought).collect()
    }

    fn take(&mut self, mut stored: Snapshot, is_whole_run: bool) {
        let mut is_partial = !is_whole_run;
        for node in std::mem::take(&mut stored.nodes) {
            let name = node.name.clone();
            let Some(as_it_is_now) = self.wanted.get(&*name).filter(|_| node.has_answered()) else {
                continue;
            };
            match self.found.get_mut(&name) {
                Some(newer) => complete(newer, node, !self.in_a_whole_run.contains(&name)),
                None => drop(self.found.insert(name.clone(), node)),
            }
            if is_whole_run {
                self.in_a_whole_run.insert(name.clone());
            }
            if lacks_facts(&self.found[&name], as_it_is_now) {
                is_partial = true;
            } else if self.in_a_whole_run.contains(&name) {
                self.wanted.remove(&*name);
            }
        }
        self.partial_runs += usize::from(is_partial);
        match &mut self.frame {
            Some(frame) => {
                stored
                    .jobs
                    .retain(|job| !frame.jobs.iter().any(|it| it.id == job.id));
                frame.jobs.append(&mut stored.jobs);
            }
            None => self.frame = Some(stored),
        }
    }

    fn into_baseline(mut self, now: &Snapshot) -> Option<Snapshot> {
        let mut baseline = self.frame.filter(|_| !self.found.is_empty())?;
        let in_order = now
            .nodes
            .iter()
            .filter_map(|it| self.found.remove(&it.name));
        baseline.nodes = in_order.collect();
        Some(baseline)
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
