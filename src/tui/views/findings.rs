//! ```text
//!  ✗ mega-3   llama rank 1: NCCL is 2.21.5; golden and 3 other ranks have 2.26.2
//!  ! ultra-0  notebook: it may lock only 64 KiB of memory, on a node with RDMA
//! ─ error  nccl.version (golden, peers) ───────────────────────────────────────
//!    why      Ranks that disagree on this fail to start, or hang…
//!    fix      …
//! ```

use ratatui::text::Line;

use super::list;
use super::sheet::Sheet;
use crate::model::text::{LONGEST_VALUE, abridged, printable};
use crate::model::{Finding, Report, Severity, Status, nodeset};
use crate::report::phrases;
use crate::tui::board::Board;
use crate::tui::drawn::Clickable;
use crate::tui::paint::{self, ACCENT, BOLD, DIM, PLAIN, SELECTED};
use crate::tui::state::State;
use crate::tui::text::{self, span};

const MOST_GROUPS: usize = 20;
/// The selected finding's detail seldom needs more lines than this.
const DETAIL_HEIGHT: usize = 18;
/// A longer list of ranks would push the message off its line.
const LONGEST_RANKS: usize = 15;

pub fn write(sheet: &mut Sheet, state: &State, board: &Board) {
    let listed = &state.lists.findings;
    if listed.is_empty() {
        let (happening, meaning) = why_none(&board.report);
        return list::explain_empty(sheet, state, happening, meaning);
    }
    let room = (sheet.height() * 2 / 5).max(sheet.height().saturating_sub(DETAIL_HEIGHT));
    let shown = list::heading(
        sheet,
        state,
        ["Findings", "worst first"],
        listed.len(),
        room,
    );
    let place_width = place_width(board, &listed[shown.clone()], sheet.width);
    let selected = state.cursor().index;
    for index in shown {
        let line = line(
            board,
            listed[index],
            place_width,
            index == selected,
            sheet.width,
        );
        sheet.push_clickable(line, Clickable::Row(index));
    }
    sheet.preview(|pane| detail(pane, &board.report.findings[listed[selected]]));
}

/// Having no findings means agreement only where everything was read and judged.
fn why_none(report: &Report) -> (&'static str, &'static str) {
    match report.status {
        Status::Unjudged => (
            "Nothing was judged.",
            "Run without --skip-diff for findings.",
        ),
        Status::Ok if report.unchecked.is_empty() => (
            "No findings.",
            "Every node agrees with its golden and its peers.",
        ),
        Status::Ok => (
            "No findings.",
            "Not every check could run, though: ? says what was not checked.",
        ),
        _ => (
            "No findings.",
            "Not every node is fully read, though: ? says what was not checked.",
        ),
    }
}

/// The first errors and warnings, in at most `room` lines under a heading.
pub fn headlines(sheet: &mut Sheet, state: &State, board: &Board, room: usize) {
    let is_listed = |index: &usize| state.lists.findings.binary_search(index).is_ok();
    let listed: Vec<usize> = board.headlines.iter().copied().filter(is_listed).collect();
    let shown = &listed[..listed.len().min(room)];
    if shown.is_empty() {
        return;
    }
    let more = match listed.len() - shown.len() {
        0 => String::new(),
        count => format!("press 2 for {count} more"),
    };
    let title = format!("Errors and warnings ({})", listed.len());
    sheet.push(text::rule(&title, "", &more, sheet.width));
    let place_width = place_width(board, shown, sheet.width);
    for index in shown {
        let line = line(board, *index, place_width, false, sheet.width);
        sheet.push_clickable(line, Clickable::Finding(*index));
    }
}

fn job_name<'a>(report: &'a Report, finding: &'a Finding) -> Option<&'a str> {
    let id = finding.job.as_deref()?;
    Some(report.job(id).map_or(id, |job| &job.name))
}

/// Its nodes, or its job where it names no node.
fn place(board: &Board, index: usize) -> &str {
    let finding = &board.report.findings[index];
    if finding.nodes.is_empty() {
        job_name(&board.report, finding).unwrap_or_default()
    } else {
        &board.places[index]
    }
}

fn place_width(board: &Board, indexes: &[usize], width: usize) -> usize {
    let widest = indexes
        .iter()
        .map(|index| text::width(place(board, *index)))
        .max();
    widest.unwrap_or(0).min(width / 4) + 1
}

fn line(
    board: &Board,
    index: usize,
    place_width: usize,
    is_selected: bool,
    width: usize,
) -> Line<'static> {
    let finding = &board.report.findings[index];
    let mut spans = vec![
        span(" ", PLAIN),
        paint::of_severity(finding.severity).span(),
        span(" ", PLAIN),
    ];
    let place = text::name(place(board, index), place_width - 1);
    spans.extend(text::cell(
        &place,
        place_width,
        if is_selected { SELECTED } else { BOLD },
    ));

    let mut who = Vec::new();
    if !finding.nodes.is_empty() {
        who.extend(job_name(&board.report, finding));
    }
    let ranks = board.blamed_ranks[index].as_deref();
    who.extend(ranks.filter(|ranks| ranks.len() <= LONGEST_RANKS));
    if !who.is_empty() {
        spans.push(span(text::name(&who.join(" "), width / 4) + ": ", DIM));
    }
    let style = if finding.severity == Severity::Info {
        DIM
    } else {
        PLAIN
    };
    spans.push(span(&finding.message, style));
    text::exactly(spans, width).into()
}

/// The message, why it matters, and what to do, on the page of one node.
pub fn advice(sheet: &mut Sheet, finding: &Finding, node: &str) {
    message(sheet, finding);
    remedy(sheet, finding, finding.verify_on(node));
}

/// The same on a page that is not about one node, with the nodes and ranks at fault.
pub fn placed_advice(sheet: &mut Sheet, board: &Board, index: usize) {
    let finding = &board.report.findings[index];
    message(sheet, finding);
    if !finding.nodes.is_empty() {
        let mut place = vec![board.places[index].as_str()];
        place.extend(board.blamed_ranks[index].as_deref());
        let room = sheet.width.saturating_sub(Sheet::FIELD_INDENT + 1);
        sheet.field("on", &text::name(&place.join(", "), room), PLAIN);
    }
    remedy(sheet, finding, Some(&finding.verify));
}

fn message(sheet: &mut Sheet, finding: &Finding) {
    let sign = vec![
        span(" ", PLAIN),
        paint::of_severity(finding.severity).span(),
    ];
    sheet.lines.extend(text::labelled(
        sign,
        3,
        &printable(&finding.message),
        PLAIN.bold(),
        sheet.width,
    ));
}

fn remedy(sheet: &mut Sheet, finding: &Finding, check: Option<&str>) {
    if let Some(why) = &finding.why {
        sheet.field("why", why, PLAIN);
    }
    sheet.field("fix", &finding.fix, PLAIN);
    if let Some(check) = check {
        sheet.field("check", check, ACCENT);
    }
}

pub fn detail(sheet: &mut Sheet, finding: &Finding) {
    let checks: Vec<&str> = finding
        .checks
        .iter()
        .copied()
        .filter(|check| *check != finding.subject())
        .collect();
    sheet.section(
        &format!("{}: {}", finding.severity.name(), finding.subject()),
        &checks.join(", "),
    );
    message(sheet, finding);
    for group in finding.groups.iter().take(MOST_GROUPS) {
        let mut nodes = nodeset::fold(&group.nodes);
        let found = abridged(group.value.as_deref().unwrap_or("absent"), LONGEST_VALUE);
        if let Some(expected) = &group.expected
            && finding.expects_several()
        {
            let expected = abridged(expected, LONGEST_VALUE);
            nodes = format!(
                "{}: {found}; expected {expected}",
                phrases::group_place(group)
            );
        } else if finding.groups.len() > 1 {
            nodes = format!("{nodes}: {found}");
        }
        sheet.field("nodes", &printable(&nodes), PLAIN);
    }
    if !finding.jobs.is_empty() {
        let mut hit = vec![finding.jobs.join(", ")];
        hit.extend(phrases::ranks(&finding.ranks));
        sheet.field("hits", &printable(&hit.join(" ")), PLAIN);
    }
    remedy(sheet, finding, Some(&finding.verify));
}
