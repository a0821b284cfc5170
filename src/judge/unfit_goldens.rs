//! Goldens that were asked for by name and fit no node. A gate that checked nothing is not a pass.

use std::collections::BTreeSet;

use super::criteria::Criteria;
use crate::model::{Report, text};

/// A saved report holds this gap as text like any other, so only these words mark it.
const NO_FIT: &str = "no golden that --golden names fits any node";

pub fn leave_incomplete(report: &mut Report, criteria: &Criteria) {
    report.gaps.retain(|gap| !gap.starts_with(NO_FIT));
    if criteria.skip_diff || !criteria.goldens_must_fit {
        return;
    }
    let written: Vec<&str> = criteria.goldens.own_types().collect();
    let read = report.nodes.iter().filter(|node| node.skipped.is_none());
    let present: BTreeSet<Option<&str>> = read.map(|node| node.machine_type.as_deref()).collect();
    let fits = |name: &&str| criteria.goldens.has_own_for(name);
    if written.is_empty() || present.is_empty() || present.iter().flatten().any(fits) {
        return;
    }
    let present = present.iter().map(|name| name.unwrap_or("of unknown type"));
    report.gaps.push(format!(
        "{NO_FIT}: they are for {}, and the nodes are {}; correct machine_type, or pass --machine-type where no scheduler gives one",
        text::some_of(&written),
        text::some_of(present),
    ));
}
