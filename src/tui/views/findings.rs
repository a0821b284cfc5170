//! ```text
//!  ✗ mega-3   llama rank 1: NCCL is 2.21.5; golden and 3 other ranks have 2.26.2
//!  ! ultra-0  notebook: it may lock only 64 KiB of memory, on a node with RDMA
//! ─ error  nccl.version (golden, peers) ───────────────────────────────────────
//!    why      Ranks that disagree on this fail to start, or hang…
//!    fix      …
//! ```

use ratatui::text::Line;

use super::{Sheet, nothing_here, position, window};
use crate::model::text::printable;
use crate::model::{Finding, Severity, nodeset};
use crate::tui::board::Board;
use crate::tui::paint::{self, ACCENT, DIM, PLAIN, SELECTED};
use crate::tui::state::{Clickable, State, Tab};
use crate::tui::text::{self, span};

const MOST_GROUPS: usize = 20;

pub fn write(sheet: &mut Sheet, state: &mut State, board: &Board, height: usize) {
    let listed = &state.lists.findings;
    if listed.is_empty() {
        let incomplete = board
            .report
            .nodes
            .iter()
            .filter(|node| !node.incomplete.is_empty())
            .count();
        let caveat = if incomplete > 0 {
            "Not every node is fully read, though: ? says what was not checked."
        } else {
            "Every node agrees with its golden and its peers."
        };
        return nothing_here(sheet, state, ("No findings.", caveat));
    }
    let (cursor, room) = (
        &mut state.cursors[Tab::Findings as usize],
        (height * 2 / 5).max(height.saturating_sub(18)).max(1),
    );
    sheet.push(text::rule(
        "Findings",
        "worst first",
        &position(cursor, listed.len(), room),
        sheet.width,
    ));
    let shown = window(cursor, listed.len(), room);
    let place_width = place_width(board, &listed[shown.clone()], sheet.width);
    for index in shown {
        sheet.push_clickable(
            line(
                board,
                listed[index],
                place_width,
                index == cursor.index,
                sheet.width,
            ),
            Clickable::Row(index),
        );
    }
    let mut pane = Sheet::new(sheet.width);
    detail(&mut pane, &board.report.findings[listed[cursor.index]]);
    sheet.attach(pane, height);
}

fn place(board: &Board, index: usize) -> &str {
    let job = board.report.findings[index]
        .job
        .as_deref()
        .and_then(|id| board.report.job(id));
    Some(board.places[index].as_str())
        .filter(|nodes| !nodes.is_empty())
        .or(job.map(|job| job.name.as_str()))
        .unwrap_or_default()
}

pub fn place_width(board: &Board, indexes: &[usize], width: usize) -> usize {
    indexes
        .iter()
        .map(|index| place(board, *index).len())
        .max()
        .unwrap_or(0)
        .min(width / 4)
        + 1
}

pub fn line(
    board: &Board,
    index: usize,
    place_width: usize,
    is_selected: bool,
    width: usize,
) -> Line<'static> {
    let finding = &board.report.findings[index];
    let job = finding
        .job
        .as_deref()
        .filter(|_| !finding.nodes.is_empty())
        .map(|id| board.report.job(id).map_or(id, |job| &job.name));
    let who = job
        .map(String::from)
        .into_iter()
        .chain(crate::report::ranks(finding).filter(|ranks| ranks.len() < 16))
        .collect::<Vec<_>>()
        .join(" ");
    let mut spans = vec![
        span(" ", PLAIN),
        paint::of_severity(finding.severity).span(),
        span(" ", PLAIN),
    ];
    spans.extend(text::cell(
        &text::name(place(board, index), place_width - 1),
        place_width,
        if is_selected { SELECTED } else { PLAIN.bold() },
    ));
    spans
        .extend((!who.is_empty()).then(|| span(format!("{}: ", text::name(&who, width / 4)), DIM)));
    spans.push(span(
        &finding.message,
        if finding.severity == Severity::Info {
            DIM
        } else {
            PLAIN
        },
    ));
    text::exactly(spans, width).into()
}

/// The message, why it matters, and what to do.
pub fn advice(sheet: &mut Sheet, finding: &Finding) {
    message(sheet, finding);
    remedy(sheet, finding);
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

fn remedy(sheet: &mut Sheet, finding: &Finding) {
    if let Some(why) = &finding.why {
        sheet.field("why", why, PLAIN);
    }
    sheet.field("fix", &finding.fix, PLAIN);
    sheet.field("check", &finding.verify, ACCENT);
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
        let value = (finding.groups.len() > 1)
            .then(|| format!(": {}", group.value.as_deref().unwrap_or("absent")));
        sheet.field(
            "nodes",
            &(nodeset::fold(&group.nodes) + &value.unwrap_or_default()),
            PLAIN,
        );
    }
    if !finding.jobs.is_empty() {
        sheet.field(
            "hits",
            &[finding.jobs.join(", ")]
                .into_iter()
                .chain(crate::report::ranks(finding))
                .collect::<Vec<_>>()
                .join(" "),
            PLAIN,
        );
    }
    remedy(sheet, finding);
}
