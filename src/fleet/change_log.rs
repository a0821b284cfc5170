//! The changes that a run's reports carry: those seen so far, and those since a baseline.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::changes::between;
use crate::model::{Change, JudgedJob, JudgedNode, Report, Snapshot, nodeset};

const CHANGES_KEPT: usize = 1000;
/// How long a sweep takes at most, with the default deadline.
const ONE_SWEEP: SignedDuration = SignedDuration::from_secs(30);

/// Gives each report of a run all changes so far, so that a reader that skips a report misses none.
#[derive(Default)]
pub struct ChangeLog {
    last: Option<Arc<Report>>,
    /// Every node has answered once, so a node or a job that appears from now on is new.
    is_listed: bool,
}

impl ChangeLog {
    pub fn record(&mut self, mut report: Report, now: Timestamp) -> Arc<Report> {
        if let Some(last) = &self.last {
            let mut newest = between(last, &report, self.is_listed, now);
            let mut earlier = last.changes.clone();
            earlier.retain(|change| !change.is_since_baseline && !absorb(&mut newest, change));
            let all = newest.into_iter().map(Arc::new).chain(earlier);
            report.changes.splice(..0, all.take(CHANGES_KEPT));
        }
        self.is_listed |= !report.nodes.is_empty() && report.nodes.iter().all(|node| !node.reading);
        self.last.insert(Arc::new(report)).clone()
    }
}

/// The nodes of one sweep answer one by one, so the same change on another node joins the newest
/// entry. Returns whether `earlier` has.
fn absorb(newest: &mut [Change], earlier: &Change) -> bool {
    let is_alike = |change: &&mut Change| {
        let is_on_other_nodes = || !change.nodes.iter().any(|it| earlier.nodes.contains(it));
        change.at.duration_since(earlier.at) < ONE_SWEEP
            && change.what == earlier.what
            && !change.nodes.is_empty()
            && is_on_other_nodes()
    };
    let Some(change) = newest.iter_mut().find(is_alike) else {
        return false;
    };
    change.nodes.extend_from_slice(&earlier.nodes);
    change.nodes.sort_by(|a, b| nodeset::natural_order(a, b));
    change.ranks.extend(&earlier.ranks);
    change.ranks.sort_unstable();
    change.ranks.dedup();
    true
}

/// A saved report, which later ones are held against.
pub struct Baseline(Report);

impl Baseline {
    pub fn new(mut snapshot: Snapshot) -> Self {
        snapshot
            .jobs
            .sort_by(|a, b| nodeset::natural_order(&a.id, &b.id));
        Self(Report {
            generated_at: snapshot.taken_at,
            nodes: snapshot.nodes.into_iter().map(JudgedNode::new).collect(),
            jobs: snapshot.jobs.into_iter().map(JudgedJob::new).collect(),
            ..Report::default()
        })
    }

    pub fn changes_in(&self, report: &Report) -> Vec<Arc<Change>> {
        let changes = between(&self.0, report, true, self.0.generated_at).into_iter();
        let since = changes.take(CHANGES_KEPT).map(|change| Change {
            is_since_baseline: true,
            ..change
        });
        since.map(Arc::new).collect()
    }
}
