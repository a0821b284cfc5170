//! What an inquiry starts from.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::model::dumps::Dumps;
use crate::model::job_log::JobLog;
use crate::model::{Job, JobId, Node, Snapshot, Target, Topics, nodeset};

/// What the user has chosen about every inquiry of a run.
#[derive(Clone, Debug, Default)]
pub struct InquirySettings {
    /// Whether the selected job is asked about from the start, as under `why`.
    pub is_wanted: bool,
    pub wants_stacks: bool,
    /// The time between the two samples. Without one, a job that seems still is watched for longer.
    pub sample: Option<Duration>,
    /// The py-spy to send where there is none.
    pub py_spy: Option<PathBuf>,
    /// Those that the user has saved, and what was wrong with some.
    pub dumps: Dumps,
    pub logs: Vec<JobLog>,
    pub omissions: Vec<String>,
}

pub struct Question {
    pub job: Job,
    /// The job's nodes, in order.
    pub nodes: Vec<(Arc<Target>, Node)>,
    /// Plain hosts that run nothing. One whose ranks have all ended is among them.
    pub idle_hosts: Vec<Arc<Target>>,
    /// Plain hosts whose processes could not be read. The job may run there too.
    pub unread_hosts: Vec<String>,
    /// The user has named just so many hosts as the job has, so the idle ones have lost their ranks.
    pub are_all_hosts_its: bool,
    pub wants_stacks: bool,
    /// The topics of the only sweep so far. There are none where sweeps follow each other anyway.
    pub topics_read_once: Topics,
    pub settings: Arc<InquirySettings>,
}

impl Question {
    /// None where the job is not listed.
    pub fn about(
        id: &JobId,
        snapshot: &Snapshot,
        target_of: impl Fn(&str) -> Option<Arc<Target>>,
        settings: Arc<InquirySettings>,
    ) -> Option<Self> {
        let job = snapshot.jobs.iter().find(|job| job.id == *id)?.clone();
        let members = job.members.iter().filter_map(|it| it.node.as_ref());
        let members: std::collections::HashSet<&String> = members.collect();
        let mut nodes = Vec::new();
        let (mut idle_hosts, mut unread_hosts) = (Vec::new(), Vec::new());
        for node in snapshot.nodes.iter().filter(|it| it.skipped.is_none()) {
            if members.contains(&node.name) || node.jobs().any(|it| it == id) {
                nodes.extend(target_of(&node.name).map(|target| (target, node.clone())));
            } else if !matches!(id, JobId::Processes(_)) {
                // A scheduler lists all of its job's nodes.
            } else if !node.has_answered() || node.workloads_unknown.is_some() {
                unread_hosts.push(node.name.clone());
            } else if node.workloads.is_empty() {
                idle_hosts.extend(target_of(&node.name));
            }
        }
        nodes.sort_by(|a, b| nodeset::natural_order(&a.1.name, &b.1.name));
        Some(Self {
            are_all_hosts_its: snapshot.nodes.len() == job.size,
            job,
            nodes,
            idle_hosts,
            unread_hosts,
            wants_stacks: false,
            topics_read_once: Topics::none(),
            settings,
        })
    }

    /// The same about one of its nodes.
    pub fn on(mut self, node: &str) -> Self {
        self.nodes.retain(|(_, it)| it.name == node);
        self.job
            .members
            .retain(|it| it.node.as_deref() == Some(node));
        self.idle_hosts.clear();
        self
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        let found = (self.nodes).binary_search_by(|(_, it)| nodeset::natural_order(&it.name, name));
        Some(&self.nodes[found.ok()?].1)
    }
}
