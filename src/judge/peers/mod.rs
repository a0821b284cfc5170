//! The peers witness: is it what the others have?

mod crowd;
mod devices;
mod hosts;
mod interfaces;
mod local_ranks;
mod marks;
mod nested;
mod panel;
mod pattern;
mod rank_fact;
mod ranks;
mod sides;
mod slices;

use std::collections::HashSet;

use marks::Marks;
use panel::Panel;

use super::case::Case;
use super::explanations::Explanations;
use super::golden::Standing;
use super::ledger::Ledger;
use super::subject::Subject;
use crate::model::check::PEERS;
use crate::model::{Family, Key, PeerGroup};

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
    if case.narrowing.names_in_full(PEERS) {
        let members = groups.iter().flat_map(|(_, members)| members);
        let compared: HashSet<usize> = members.map(|member| member.node).collect();
        for host in case.hosts().filter(|host| !compared.contains(&host.node)) {
            ledger.leave_incomplete(host, "it has no peer to be compared with".into());
        }
    }
    groups
}

/// Whether a rank's variable differs from an `earlier` value only where it holds the name of the
/// rank's host or pod, or its pid. Those are new at each start.
pub fn is_own_value(case: &Case, rank: Subject, key: &Key, earlier: Option<&str>) -> bool {
    match (
        key.name_in(Family::Variable),
        case.facts(rank).value(key),
        earlier,
    ) {
        (Some(name), Some(value), Some(earlier)) => {
            pattern::differ_only_by_start(name, value, &Marks::of(case, rank, key), earlier)
        }
        _ => false,
    }
}
