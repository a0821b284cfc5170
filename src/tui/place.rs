//! Where the user can be: on a tab, or on a page about one thing.

use crate::model::JobId;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Tab {
    #[default]
    Fleet,
    Causes,
    Jobs,
    Changes,
}

impl Tab {
    pub const ALL: [Self; 4] = [Self::Fleet, Self::Causes, Self::Jobs, Self::Changes];
}

/// What a page, or a row of a tab, is about.
#[derive(Clone, Debug, PartialEq)]
pub enum About {
    Node(String),
    Cause(String),
    Finding(String),
    Job(JobId),
    /// The ends of a job's logs on one node.
    Log(JobId, String),
    /// Against another node, or else against the golden and the peers.
    Diff(String, Option<String>),
    Help,
}
