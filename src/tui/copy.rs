//! Which nodes and which finding `c` is about.

use super::board::Board;
use super::offers::Offers;
use super::place::{About, Tab};
use super::state::State;
use crate::model::text::shell_word;
use crate::model::{Finding, JudgedNode, Report, nodeset};

pub fn offers(state: &State) -> Option<Offers> {
    let board = state.board.as_ref()?;
    let report = &board.report;
    let about = state.about()?;
    let (nodes, finding) = match &about {
        About::Cause(id) => {
            let cause = state.cause(id)?;
            let lead = report.findings_of(cause).next()?;
            let nodes = named(report, &cause.nodes);
            let offers = Offers::new(report, &nodes, Some(lead), Some(&lead.verify));
            return Some(offers?.telling(&cause.summary));
        }
        About::Finding(id) => {
            let finding = state.finding(id)?;
            (named(report, &finding.nodes), Some(finding))
        }
        About::Job(id) => {
            let job = state.job(id)?;
            let names = job.members.iter().filter_map(|member| member.node.as_ref());
            (named(report, names), board.worst_finding(job))
        }
        About::Node(name) | About::Diff(name, _) | About::Log(_, name) => {
            let nodes = selected_nodes(state, report, name)?;
            let node = &nodes.first()?.name;
            let finding = finding_on_screen(state, board, node);
            let check = finding.and_then(|finding| finding.verify_on(node));
            let mut offers = Offers::new(report, &nodes, finding, check)?;
            offers
                .items
                .extend(all_shown(state, report).map(|set| ("shown", set)));
            return Some(offers);
        }
        About::Help => return None,
    };
    let check = finding.map(|finding| finding.verify.as_str());
    Offers::new(report, &nodes, finding, check)
}

/// The nodes of every row, where a filter has chosen them.
fn all_shown(state: &State, report: &Report) -> Option<String> {
    let is_narrowed = !state.narrowing.filter.is_empty() || state.narrowing.faults_only;
    if !is_narrowed || state.tab != Tab::Fleet || !state.pages.is_empty() {
        return None;
    }
    let nodes = state.lists.fleet.iter().flat_map(|row| &row.nodes);
    let names: Vec<&String> = nodes.map(|index| &report.nodes[*index].name).collect();
    let is_plain = names.iter().all(|name| nodeset::is_host_name(name));
    let set = nodeset::fold(names);
    Some(if is_plain { set } else { shell_word(&set) })
}

/// The node's most urgent finding among those that the filter shows, or else among all.
fn finding_on_screen<'a>(state: &State, board: &'a Board, node: &'a str) -> Option<&'a Finding> {
    let of_causes = board.causes_on(node).flat_map(|cause| &cause.findings);
    let is_shown = |index: &&usize| state.lists.findings.binary_search(index).is_ok();
    let listed = of_causes.filter(is_shown).chain(&state.lists.findings);
    let mut findings = listed.map(|index| &board.report.findings[*index]);
    let shown = findings.find(|finding| finding.is_on(node));
    shown.or_else(|| board.findings_on(node).next())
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
