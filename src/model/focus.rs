//! The one job that the user asked about, and the nodes that it is on.

use std::collections::{BTreeSet, HashSet};

use super::{Cohesion, Job, JobId, JobState, Node, Snapshot, Workload, job_lookup, nodeset};

/// No node of the wanted job is left. The run goes on, with this as a gap.
#[derive(Debug, thiserror::Error)]
pub(super) enum JobLeftOut {
    #[error(
        "this run has no node of {job}, which is on {nodes}; check --nodes, --selector, --partition and the machine type"
    )]
    Elsewhere { job: JobId, nodes: String },
    #[error("no node of {0} is known, so none was read")]
    Nowhere(JobId),
}

/// The focus on a Slurm array is all of its tasks.
pub struct Focus {
    pub(super) id: JobId,
    pub(super) parts: HashSet<JobId>,
    member_nodes: HashSet<String>,
}

impl Focus {
    pub(super) fn on(id: JobId, parts: &[&Job]) -> Self {
        let members = parts.iter().flat_map(|job| &job.members);
        Self {
            id,
            parts: parts.iter().map(|job| job.id.clone()).collect(),
            member_nodes: members.filter_map(|member| member.node.clone()).collect(),
        }
    }

    /// The focus of a saved report, if its job is listed there.
    pub(super) fn saved(id: &JobId, jobs: &[Job]) -> Option<Self> {
        let is_part = |job: &&Job| job_lookup::is_part_of(job, id);
        let parts: Vec<&Job> = jobs.iter().filter(is_part).collect();
        (!parts.is_empty()).then(|| Self::on(id.clone(), &parts))
    }

    /// The same, with the nodes of the pods that may prove to be the job's once they are read.
    pub fn with_possible_peers(mut self, jobs: &[Job]) -> Self {
        let own = jobs.iter().find(|job| job.id == self.id);
        if let Some(own) = own.filter(|own| own.cohesion == Cohesion::Unproven) {
            let alike = jobs
                .iter()
                .filter(|job| job.cohesion == own.cohesion && job.namespace == own.namespace);
            let members = alike.flat_map(|job| &job.members);
            self.member_nodes
                .extend(members.filter_map(|member| member.node.clone()));
        }
        self
    }

    pub(super) fn has(&self, workload: &Workload) -> bool {
        let job = workload.job.as_ref();
        job.is_some_and(|id| self.parts.contains(id))
    }

    fn has_workload_on(&self, node: &Node) -> bool {
        node.workloads.iter().any(|workload| self.has(workload))
    }

    pub(super) fn is_on(&self, node: &Node) -> bool {
        self.has_workload_on(node) || self.member_nodes.contains(&node.name)
    }

    /// A job that waits or has ended needs none of its nodes read. The rules on jobs judge it.
    pub(super) fn needs_nodes(&self, snapshot: &Snapshot) -> bool {
        let mut parts = snapshot
            .jobs
            .iter()
            .filter(|it| self.parts.contains(&it.id));
        parts.any(holds_a_node) || snapshot.nodes.iter().any(|it| self.has_workload_on(it))
    }

    pub(super) fn left_out(&self, listed: &[Node]) -> JobLeftOut {
        let working = listed.iter().filter(|it| self.has_workload_on(it));
        let nodes: BTreeSet<&String> = working
            .map(|it| &it.name)
            .chain(&self.member_nodes)
            .collect();
        let job = self.id.clone();
        if nodes.is_empty() {
            return JobLeftOut::Nowhere(job);
        }
        let nodes = nodeset::fold(nodes);
        JobLeftOut::Elsewhere { job, nodes }
    }
}

/// A job counts as starting while one pod is pending, although its other pods run.
fn holds_a_node(job: &Job) -> bool {
    use JobState::{Running, Starting, Stopping, Unknown};
    let mut placed = job.members.iter().filter(|it| it.node.is_some());
    job.state == Running
        || placed.any(|it| matches!(it.state, Starting | Running | Stopping | Unknown))
}
