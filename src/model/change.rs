//! What changed between two reports of one run.

use jiff::Timestamp;

use super::{JobId, JobState, Key};

/// One thing that happened, with every node on which it happened between the same two reports.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    /// When it was seen, or the baseline's time.
    pub at: Timestamp,
    /// It happened between the baseline and now, rather than while goldiff watched.
    pub is_since_baseline: bool,
    /// Empty for a job's.
    pub nodes: Vec<String>,
    /// The ranks that it happened to, where that is not their whole workload and they have numbers.
    pub ranks: Vec<u32>,
    pub what: Changed,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Changed {
    Fact(FactChange),
    NodeJoined,
    NodeLeft,
    StoppedAnswering {
        reason: String,
    },
    AnswersAgain,
    DevicesAdded {
        ids: Vec<String>,
    },
    DevicesGone {
        ids: Vec<String>,
    },
    WorkloadStarted {
        id: String,
    },
    WorkloadEnded {
        id: String,
    },
    RanksStarted {
        job: Option<JobId>,
    },
    RanksEnded {
        job: Option<JobId>,
    },
    /// `old` is None for a job that is new.
    JobState {
        id: JobId,
        old: Option<JobState>,
        new: JobState,
        /// The scheduler's word for it, such as `CANCELLED`.
        reason: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FactChange {
    pub holder: Holder,
    pub key: Key,
    /// None where the fact was absent.
    pub old: Option<String>,
    pub new: Option<String>,
}

/// Whose fact changed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holder {
    /// The host, or all of its devices of one kind alike.
    Host,
    /// Some of a host's devices, by their ids.
    Devices(Vec<String>),
    /// A workload, or all of its ranks alike.
    Workload,
    /// Some of a workload's ranks.
    Ranks,
}
