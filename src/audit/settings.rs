//! What the user has chosen about an audit.

use std::time::Duration;

use super::inquiry::InquirySettings;
use crate::discover::JaxJobs;
use crate::model::{ReadPlan, Selection};

/// When reports are wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cadence {
    /// One report, when every node has answered or failed.
    Once,
    /// A report after every sweep, every watched change, and every read that a change causes.
    Milestones,
    /// Reports as answers arrive.
    Live,
}

#[derive(Clone, Debug)]
pub struct AuditSettings {
    pub cadence: Cadence,
    pub selection: Selection,
    /// What to read, beside the facts that the goldens name.
    pub plan: ReadPlan,
    /// The time between two sweeps of a small fleet.
    pub refresh: Duration,
    /// The time between a first sweep, which is not reported, and the next.
    pub sample: Option<Duration>,
    pub inquiry: InquirySettings,
    pub jax_jobs: JaxJobs,
}
