//! The peers witness: is it what the others have?

mod devices;
mod hosts;
mod local_ranks;
mod panel;
mod ranks;
mod sides;

use panel::Panel;

use super::case::Case;
use super::explanations::Explanations;
use super::golden::Standing;
use super::ledger::Ledger;
use super::subject::Subject;
use crate::model::PeerGroup;

/// Returns each group that was compared, with its hosts or its workloads.
pub fn apply<'a>(
    case: &'a Case<'a>,
    explanations: &Explanations,
    standing: &Standing,
    ledger: &mut Ledger<'a>,
) -> Vec<(PeerGroup, Vec<Subject>)> {
    let panel = Panel {
        case,
        explanations,
        standing,
    };
    let mut groups = hosts::compare(&panel, ledger);
    groups.extend(ranks::compare(&panel, ledger));
    groups
}
