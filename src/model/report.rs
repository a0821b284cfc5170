//! What was read, and the same with its verdicts.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::{
    Cause, Change, Finding, Job, JobId, JobState, JudgedJob, JudgedNode, Node, Severity, Status,
    Topics,
};

/// The format of reports and goldens that this release writes.
pub const SCHEMA: u32 = 1;

/// Everything that was read. It holds no verdict.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// The goldens that a saved report was judged against.
    pub goldens: Vec<GoldenUse>,
    pub taken_at: Timestamp,
    pub cluster: Cluster,
    pub topics: Topics,
    pub nodes: Vec<Node>,
    pub jobs: Vec<Job>,
    /// The job that `--job` named.
    pub focus: Option<JobId>,
    pub gaps: Vec<String>,
    pub degraded: Vec<String>,
    pub unchecked: Vec<Unchecked>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Cluster {
    pub name: String,
    /// Its API server. Two kubeconfigs may give two clusters one name.
    pub server: String,
    /// The sources that were used.
    pub orchestrator: String,
    /// Why those were chosen.
    pub chosen_because: String,
    /// Other sources that are present.
    pub also_found: Vec<String>,
    /// The flags that point kubectl at the same cluster.
    pub kubectl_flags: Vec<String>,
    /// The one namespace whose workloads are in view.
    pub namespace: Option<String>,
    /// A recording, not a cluster.
    pub demo: bool,
}

impl Cluster {
    /// The words of a kubectl command for this cluster.
    pub fn kubectl(&self, arguments: &[&str]) -> Vec<String> {
        let flags = self.kubectl_flags.iter().map(String::as_str);
        ["kubectl"]
            .into_iter()
            .chain(flags)
            .chain(arguments.iter().copied())
            .map(Into::into)
            .collect()
    }
}

/// A check that did not run.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Unchecked {
    /// `discovery`, `golden`, `peers`, `facts` or a rule's id.
    pub check: String,
    pub reason: String,
    pub nodes: Vec<String>,
}

impl Unchecked {
    /// The only kind that comes from reading: the judge works out every other anew.
    pub const DISCOVERY: &str = "discovery";

    pub fn in_discovery(reason: impl Into<String>) -> Self {
        Self {
            check: Self::DISCOVERY.into(),
            reason: reason.into(),
            nodes: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GoldenUse {
    pub machine_type: String,
    /// The file, or `shipped`.
    pub source: String,
}

/// A snapshot, with all that the judge made of it.
#[derive(Clone, Debug, Default)]
pub struct Report {
    pub generated_at: Timestamp,
    pub status: Status,
    pub exit_code: u8,
    pub cluster: Cluster,
    /// What `--only`, `--except` and `--scope` left to be judged, in words.
    pub narrowed_to: Option<String>,
    /// The least severity that fails the run.
    pub fail_on: Option<Severity>,
    /// The command that makes this report again.
    pub command: String,
    /// The job that `--job` named.
    pub focus: Option<JobId>,
    pub topics: Topics,
    pub goldens: Vec<GoldenUse>,
    /// Why the list of nodes may be incomplete.
    pub gaps: Vec<String>,
    /// Routes that were dropped, and watches that are down.
    pub degraded: Vec<String>,
    pub unchecked: Vec<Unchecked>,
    pub nodes: Vec<JudgedNode>,
    pub jobs: Vec<JudgedJob>,
    pub job_counts: BTreeMap<JobState, usize>,
    /// Worst first.
    pub findings: Vec<Finding>,
    /// The most urgent first.
    pub causes: Vec<Cause>,
    /// What has changed while the screen was open, newest first, and then what has since the baseline.
    pub changes: Vec<Arc<Change>>,
}

impl Report {
    /// How the one gap starts that is not about the list of nodes.
    pub const NO_EARLIER_RUN: &str = "--since has nothing to compare with";

    pub fn answered(&self) -> impl Iterator<Item = &JudgedNode> {
        self.nodes.iter().filter(|node| node.has_answered())
    }

    pub fn count(&self, status: Status) -> usize {
        self.nodes
            .iter()
            .filter(|node| node.status == status)
            .count()
    }

    pub fn node(&self, name: &str) -> Option<&JudgedNode> {
        let index = self
            .nodes
            .binary_search_by(|node| super::nodeset::natural_order(&node.name, name))
            .ok()?;
        self.nodes.get(index)
    }

    pub fn job(&self, id: &str) -> Option<&JudgedJob> {
        self.jobs.get(
            self.jobs
                .binary_search_by(|job| super::nodeset::natural_order(&job.id, id))
                .ok()?,
        )
    }

    /// Who owns a job, be it listed or only beside those that are.
    pub fn user_of(&self, id: &str, nodes: &[String]) -> Option<&str> {
        if let Some(job) = self.job(id) {
            return job.user.as_deref();
        }
        let nodes = nodes.iter().filter_map(|name| self.node(name));
        let mut bystanders = nodes.flat_map(|node| &node.bystanders);
        bystanders.find(|it| it.job.as_str() == id)?.user.as_deref()
    }

    pub fn findings_of<'a>(&'a self, cause: &'a Cause) -> impl Iterator<Item = &'a Finding> {
        cause.findings.iter().map(|index| &self.findings[*index])
    }

    pub fn golden_of(&self, machine_type: &str) -> Option<&str> {
        self.goldens
            .iter()
            .find(|used| used.machine_type == machine_type)
            .map(|used| used.source.as_str())
    }
}
