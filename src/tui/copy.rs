//! Which nodes and which finding `c` is about.

use super::board::Board;
use super::offers::Offers;
use super::place::{About, Tab};
use super::state::State;
use crate::model::{Finding, JudgedNode, Report};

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
        About::Node(name) | About::Diff(name, _) => {
            let nodes = selected_nodes(state, report, name)?;
            let node = &nodes.first()?.name;
            let finding = finding_on_screen(state, board, node);
            let check = finding.and_then(|finding| finding.verify_on(node));
            return Offers::new(&report.cluster, &nodes, finding, check);
        }
        About::Help => return None,
    };
    let check = finding.map(|finding| finding.verify.as_str());
    Offers::new(&report.cluster, &nodes, finding, check)
}

/// The node's worst finding among those that the filter shows, or else among all.
fn finding_on_screen<'a>(state: &State, board: &'a Board, node: &'a str) -> Option<&'a Finding> {
    let findings = &board.report.findings;
    let listed = state.lists.findings.iter().map(|index| &findings[*index]);
    let mut shown = listed.filter(|finding| finding.nodes.iter().any(|name| name == node));
    shown.next().or_else(|| board.findings_on(node).next())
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
