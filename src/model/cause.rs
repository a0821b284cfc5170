//! One thing to mend, with every error and warning that it leads to.

use super::Severity;

/// In the order in which causes are listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CauseKind {
    /// Hardware or the host is failing.
    Sick,
    /// A job or a rank does not run.
    Stuck,
    /// Parts cannot work together, or ranks disagree on what must match.
    Broken,
    /// It differs from the baseline.
    Changed,
    /// Some nodes differ from their peers or the golden.
    Differs,
    /// All peers depart from the golden alike.
    Shared,
}

impl CauseKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Sick => "sick",
            Self::Stuck => "stuck",
            Self::Broken => "broken",
            Self::Changed => "changed",
            Self::Differs => "differs",
            Self::Shared => "shared",
        }
    }
}

/// Who must act.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Owner {
    Node,
    Job,
}

impl Owner {
    pub fn name(self) -> &'static str {
        match self {
            Self::Node => "the node's owner",
            Self::Job => "the job's owner",
        }
    }
}

/// What is mended as a whole. Findings about one unit, on the same nodes or ranks, are one cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unit {
    /// The OS, with the drivers and tools that come with it.
    NodeImage,
    /// The NCCL and the net plugin that a host gives to its pods.
    HostNccl,
    Accelerators,
    /// A job's image and Python environment.
    Software,
    /// A job's variables.
    Settings,
    /// What a job needs before it can start.
    Startup,
    /// The ranks of a job that hangs or has died.
    Progress,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Cause {
    /// The id of the finding that the others go back to, so it lasts from run to run.
    pub id: String,
    pub kind: CauseKind,
    pub severity: Severity,
    pub owner: Owner,
    /// The nodes to blame, which may be fewer than its findings name.
    pub nodes: Vec<String>,
    pub ranks: Vec<u32>,
    /// The jobs that it hits. Where a node is to blame, these are all that run there.
    pub jobs: Vec<String>,
    pub summary: String,
    /// The one next step.
    pub action: String,
    /// The line that takes its nodes out of service, where that helps.
    pub command: Option<String>,
    /// By their places in the report's findings. The one that tells most comes first.
    pub findings: Vec<usize>,
}
