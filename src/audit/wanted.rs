//! Which nodes are worth reading, given what the user selected.

use crate::model::{
    Focus, Job, Listing, Orchestrator, Selection, SelectionError, Snapshot, Target,
};

pub struct Wanted {
    pub selection: Selection,
    /// The job that `--job` named, as it was last seen.
    focus: Option<Focus>,
}

impl Wanted {
    pub fn new(selection: Selection) -> Self {
        Self {
            selection,
            focus: None,
        }
    }

    /// Follows the job that `--job` named, for as long as it is listed.
    pub fn follow(&mut self, jobs: &[Job]) {
        if let Ok(Some(focus)) = self.selection.focus(jobs) {
            self.focus = Some(focus.with_possible_peers(jobs));
        }
    }

    /// How far the listing must have come before any node is read. Which job a pod belongs to is
    /// known only once the jobs are listed too.
    pub fn listing_needed(&self) -> Listing {
        if self.selection.job.is_some() {
            Listing::Done
        } else {
            Listing::Readable
        }
    }

    /// The error, with whatever may have hidden a match.
    pub fn why_nothing_matches(&self, no_match: &SelectionError, snapshot: Snapshot) -> String {
        let mut reasons = vec![no_match.to_string()];
        reasons.extend(snapshot.gaps);
        if self.selection.job.is_some() {
            reasons.extend(snapshot.nodes.iter().find_map(|node| {
                let reason = node.workloads_unknown.as_ref()?;
                Some(format!("on {}, {reason}", node.name))
            }));
        }
        reasons.join("; ")
    }

    pub fn includes(&self, target: &Target) -> bool {
        let node = &target.node;
        let is_job_unlisted = self.selection.job.is_some() && self.focus.is_none();
        // Where no scheduler lists the jobs, only the probe can tell which nodes run this one.
        let has_no_scheduler = matches!(
            node.orchestrator,
            Orchestrator::Hosts | Orchestrator::Local | Orchestrator::CloudTpu
        );
        if node.skipped.is_some() || (is_job_unlisted && !has_no_scheduler) {
            return false;
        }
        self.selection.admits(node, self.focus.as_ref())
    }
}
