//! Which nodes and which finding `c` is about.

use super::offers::Offers;
use super::place::{About, Tab};
use super::state::State;
use crate::model::{JudgedNode, Report};

pub fn offers(state: &State) -> Option<Offers> {
    let board = state.board.as_ref()?;
    let report = &board.report;
    let about = state.about()?;
    let (nodes, finding) = match &about {
        About::Finding(id) => {
            let finding = state.finding(id)?;
            (named(report, &finding.nodes), Some(finding))
        }
        About::Job(id) => {
            let job = state.job(id)?;
            let names = job.members.iter().filter_map(|member| member.node.as_ref());
            (named(report, names), board.worst_finding(job))
        }
        About::Node(name) | About::Diff(name, _) => (
            selected_nodes(state, report, name)?,
            board.findings_on(name).next(),
        ),
        About::Help => return None,
    };
    Offers::new(&report.cluster, &nodes, finding)
}

fn named<'a, 'n>(
    report: &'a Report,
    names: impl IntoIterator<Item = &'n String>,
) -> Vec<&'a JudgedNode> {
    names
        .into_iter()
        .filter_map(|name| report.node(name))
        .collect()
}

/// In the fleet's tables the marked nodes, or else all of the selected row. Elsewhere the one named.
fn selected_nodes<'a>(
    state: &State,
    report: &'a Report,
    name: &str,
) -> Option<Vec<&'a JudgedNode>> {
    if !state.pages.is_empty() || state.tab != Tab::Fleet {
        return Some(vec![report.node(name)?]);
    }
    if !state.marked.is_empty() {
        return Some(named(report, &state.marked));
    }
    let row = state.lists.fleet.get(state.cursor().index)?;
    Some(
        row.nodes
            .iter()
            .map(|index| &report.nodes[*index])
            .collect(),
    )
}
