//! What to judge by.

use std::sync::Arc;

use super::narrowing::Narrowing;
use crate::golden::Goldens;
use crate::model::{Severity, Snapshot};

#[derive(Clone, Debug, Default)]
pub struct Criteria {
    pub goldens: Goldens,
    /// Whether the command line names the goldens. A team's defaults may be for other clusters.
    pub goldens_must_fit: bool,
    pub baseline: Option<Arc<Snapshot>>,
    pub narrowing: Narrowing,
    pub skip_diff: bool,
    pub require_golden: bool,
    /// The least severity that fails the run. With None, nothing does.
    pub fail_on: Option<Severity>,
    pub max_unknown: usize,
}
