//! What to judge by.

use std::sync::Arc;

use crate::golden::Goldens;
use crate::model::{Severity, Snapshot};

#[derive(Clone, Debug, Default)]
pub struct Criteria {
    pub goldens: Goldens,
    pub baseline: Option<Arc<Snapshot>>,
    pub skip_diff: bool,
    pub require_golden: bool,
    /// The least severity that fails the run. With None, nothing does.
    pub fail_on: Option<Severity>,
    pub max_unknown: usize,
}
