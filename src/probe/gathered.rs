//! What every topic's parser is given.

use super::evidence::{Evidence, Files};
use super::libraries::Scans;
use super::view::View;
use crate::model::ReadPlan;

pub struct Gathered<'a> {
    pub evidence: Evidence<'a>,
    pub files: Files<'a>,
    pub scans: Scans<'a>,
    pub plan: &'a ReadPlan,
    pub view: &'a View,
    /// The reason to give for whatever the output does not show.
    pub why_unseen: &'a str,
}
