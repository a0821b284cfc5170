//! What the judge says of each thing that was read. Each judged thing dereferences to that reading.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;
use std::sync::Arc;

use super::catalog::Compare;
use super::inquiry::Look;
use super::{Bootstrap, Job, Key, Node, Progress, Severity, Workload};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Status {
    Drift,
    #[default]
    Unknown,
    Ok,
    Unjudged,
    Skipped,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Drift => "drift",
            Self::Unknown => "unknown",
            Self::Ok => "ok",
            Self::Unjudged => "unjudged",
            Self::Skipped => "skipped",
        }
    }
}

/// The verdict on one fact. A known fact without one is fine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Verdict {
    Info,
    /// A check needs the fact, and it is unknown or does not parse.
    Missing,
    Warning,
    Error,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Info => "info",
            Self::Missing => "missing",
            Self::Warning => "warning",
            Self::Error => "error",
        }
    }
}

impl From<Severity> for Verdict {
    fn from(severity: Severity) -> Self {
        match severity {
            Severity::Info => Self::Info,
            Severity::Warning => Self::Warning,
            Severity::Error => Self::Error,
        }
    }
}

pub type Verdicts = BTreeMap<Key, Verdict>;

/// What the golden asks of each fact, in words. Shared by all to whom the same parts of it apply.
pub type Expected = Arc<BTreeMap<Key, String>>;

/// Hosts, or ranks, that were compared with each other.
#[derive(Clone, Debug, PartialEq)]
pub struct PeerGroup {
    /// The facts that are compared in these ways were compared within this group.
    pub compares: &'static [Compare],
    /// How many hosts or ranks it has.
    pub size: usize,
    /// Only for the facts on which members differ, or which some do not know. All agree on the rest.
    pub tallies: BTreeMap<Key, Tally>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tally {
    pub usual: Usual,
    /// How many members have the usual value. Zero where the group is divided.
    pub agreeing: usize,
    /// How many members know the fact.
    pub compared: usize,
}

/// What most of a group have. Those that fail their golden on the fact, or on which it is ignored,
/// have no vote unless all do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Usual {
    Value(String),
    Absent,
    /// No side is the largest, or the value follows the rank or the node by nature.
    Divided,
}

#[derive(Clone, Debug)]
pub struct JudgedNode {
    pub read: Arc<Node>,
    pub status: Status,
    /// Why it is incomplete.
    pub incomplete: Vec<String>,
    pub verdicts: Verdicts,
    /// The facts that are at fault without being to blame, as when all peers share them.
    pub background: BTreeSet<Key>,
    /// One for each of its devices, or empty where none has a verdict.
    pub device_verdicts: Vec<Verdicts>,
    pub expected: Expected,
    pub peers: Vec<Arc<PeerGroup>>,
    pub workloads: Vec<JudgedWorkload>,
    /// None where its health was not asked for, or the node did not answer.
    pub health: Option<Health>,
}

/// The gravest sign that a node is sick, in a word or two, or `ok`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Health {
    pub words: String,
    pub verdict: Option<Verdict>,
}

#[derive(Clone, Debug)]
pub struct JudgedWorkload {
    node: Arc<Node>,
    index: usize,
    /// The worst verdict on each fact in any of its ranks.
    pub verdicts: Verdicts,
    /// The facts that are at fault without being to blame, as when all peers share them.
    pub background: BTreeSet<Key>,
    /// One for each of its processes.
    pub process_verdicts: Vec<Verdicts>,
    pub expected: Expected,
    pub peers: Vec<Arc<PeerGroup>>,
    /// A command that shows by hand what its first rank has loaded.
    pub verify: Option<String>,
}

#[derive(Clone, Debug)]
pub struct JudgedJob {
    pub read: Job,
    /// As a node's: it is `drift` if any error or warning hits the job.
    pub status: Status,
    /// The finding that best explains that status, by its place in the report's.
    pub worst_finding: Option<usize>,
    /// The job's own number of each rank that was seen, in order.
    pub ranks: Vec<u32>,
    /// What `jax.distributed.initialize()` would work out. None for a job on one node.
    pub bootstrap: Option<Bootstrap>,
    /// None unless `why` was asked about it.
    pub look: Option<Look>,
}

impl JudgedNode {
    /// A node that has no verdict yet.
    pub fn new(node: Node) -> Self {
        let read = Arc::new(node);
        let workload = |(index, workload): (usize, &Workload)| JudgedWorkload {
            node: read.clone(),
            index,
            verdicts: Verdicts::new(),
            background: BTreeSet::new(),
            process_verdicts: vec![Verdicts::new(); workload.processes.len()],
            expected: Expected::default(),
            peers: Vec::new(),
            verify: None,
        };
        Self {
            workloads: read.workloads.iter().enumerate().map(workload).collect(),
            read,
            status: Status::Unknown,
            incomplete: Vec::new(),
            verdicts: Verdicts::new(),
            background: BTreeSet::new(),
            device_verdicts: Vec::new(),
            health: None,
            expected: Expected::default(),
            peers: Vec::new(),
        }
    }

    pub fn is_complete(&self) -> bool {
        self.incomplete.is_empty() && self.skipped.is_none()
    }

    /// The most telling reason why not everything is known.
    pub fn trouble(&self) -> Option<&str> {
        self.skipped
            .as_deref()
            .or(self.incomplete.first().map(String::as_str))
    }
}

impl JudgedJob {
    /// A job that has no verdict yet.
    pub fn new(job: Job) -> Self {
        Self {
            read: job,
            status: Status::Unknown,
            worst_finding: None,
            ranks: Vec::new(),
            bootstrap: None,
            look: None,
        }
    }

    pub fn progress(&self) -> Progress {
        self.look.as_ref().map(|it| it.progress).unwrap_or_default()
    }
}

impl JudgedWorkload {
    pub fn worst(&self) -> Option<Verdict> {
        self.verdicts.values().max().copied()
    }
}

impl Deref for JudgedNode {
    type Target = Node;

    fn deref(&self) -> &Node {
        &self.read
    }
}

impl Deref for JudgedWorkload {
    type Target = Workload;

    fn deref(&self) -> &Workload {
        &self.node.workloads[self.index]
    }
}

impl Deref for JudgedJob {
    type Target = Job;

    fn deref(&self) -> &Job {
        &self.read
    }
}
