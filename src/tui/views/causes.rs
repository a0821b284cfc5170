//! ```text
//!  ✗ ultra-0 sick    RDMA port mlx5_5/1 is down                     hits 2 jobs
//!  ✗ mega-3  broken  the host has no NCCL, so rank 3 loaded the image's 2.21.5
//! ─ mega-3  broken, 5 findings ─────────────────────────────────────────────────
//!    do       For the node's owner: …
//!    drain    kubectl cordon mega-3
//! ```

use ratatui::text::Line;

use super::sheet::Sheet;
use super::{findings, list};
use crate::model::text::{count, printable};
use crate::model::{Cause, CauseKind, Owner, Report, Severity, Status};
use crate::report::phrases;
use crate::tui::board::Board;
use crate::tui::drawn::Clickable;
use crate::tui::lists::Entry;
use crate::tui::paint::{self, ACCENT, BOLD, DIM, PLAIN, SELECTED, Sign, WARY};
use crate::tui::state::State;
use crate::tui::text::{self, span};

/// The selected row's detail seldom needs more lines than this.
const DETAIL_HEIGHT: usize = 18;
/// A longer list of ranks would push the words off their line.
const LONGEST_RANKS: usize = 15;
const KIND_WIDTH: usize = 8;
/// How many jobs that cannot start have a line on the first screen, however little room there is.
const FEWEST_WAITING: usize = 2;
/// A longer line than this would be cut before its end on any screen.
const LONGEST_COMMAND: usize = 400;

pub fn write(sheet: &mut Sheet, state: &State, board: &Board) {
    let entries = &state.lists.entries;
    if entries.is_empty() {
        let (happening, meaning) = why_none(&board.report);
        return list::explain_empty(sheet, state, happening, meaning);
    }
    let room = (sheet.height() * 2 / 5).max(sheet.height().saturating_sub(DETAIL_HEIGHT));
    let title = ["Causes", "most urgent first, then info"];
    let shown = list::heading(sheet, state, title, entries.len(), room);
    let place_width = place_width(board, &entries[shown.clone()], sheet.width);
    let selected = state.cursor().index;
    for index in shown {
        let line = line(
            board,
            entries[index],
            place_width,
            index == selected,
            sheet.width,
        );
        sheet.push_clickable(line, Clickable::Row(index));
    }
    let report = &board.report;
    sheet.preview(|pane| match entries[selected] {
        Entry::Cause(index) => detail(pane, board, &report.causes[index]),
        Entry::Finding(index) => findings::detail(pane, &report.findings[index]),
    });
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

/// The first causes in at most `room` lines under a heading, and then the jobs that may never start.
pub fn headlines(sheet: &mut Sheet, state: &State, board: &Board, room: usize) {
    let causes = &state.lists.causes;
    let is_listed = |index: &usize| state.lists.findings.binary_search(index).is_ok();
    let obstacles: Vec<usize> = board.obstacles.iter().copied().filter(is_listed).collect();
    let for_jobs = room
        .saturating_sub(causes.len())
        .max(FEWEST_WAITING.min(room / 2));
    let of_causes = causes.iter().take(room).copied().map(Entry::Cause);
    let of_jobs = obstacles.iter().take(for_jobs).copied().map(Entry::Finding);
    let shown: Vec<Entry> = of_causes.chain(of_jobs).collect();
    if shown.is_empty() {
        return;
    }
    let (title, more) = match causes.len() {
        0 => ("Jobs that may not start", String::new()),
        all if all > room => ("Causes", format!("press 2 for all {all}")),
        _ => ("Causes", String::new()),
    };
    sheet.push(text::rule(title, "", &more, sheet.width));
    let place_width = place_width(board, &shown, sheet.width);
    for entry in shown {
        let line = line(board, entry, place_width, false, sheet.width);
        sheet.push_clickable(line, Clickable::Entry(entry));
    }
}

/// One row, before it is fitted to the screen.
struct Wording<'a> {
    sign: Sign,
    /// Its nodes, or its job where it names no node.
    place: &'a str,
    kind: &'static str,
    /// The job and the ranks, where it names nodes too.
    who: Vec<&'a str>,
    words: &'a str,
    at_the_end: String,
}

fn short_name<'a>(report: &'a Report, id: &'a str) -> &'a str {
    report.job(id).map_or(id, |job| &job.name)
}

fn wording(board: &Board, entry: Entry) -> Wording<'_> {
    let report = &board.report;
    let (mut wording, job, place) = match entry {
        Entry::Cause(index) => {
            let cause = &report.causes[index];
            let job = match &cause.jobs[..] {
                [job] if cause.owner == Owner::Job => Some(job),
                _ => None,
            };
            (of_cause(cause), job, &board.cause_places[index])
        }
        Entry::Finding(index) => {
            let finding = &report.findings[index];
            let kind = match finding.severity {
                Severity::Info if finding.is_about_startup => "start",
                Severity::Info => "info",
                _ => "  └",
            };
            let wording =
                Wording::new(paint::of_severity(finding.severity), kind, &finding.message);
            (wording, finding.job.as_ref(), &board.finding_places[index])
        }
    };
    let job = job.map(|id| short_name(report, id));
    if place.nodes.is_empty() {
        wording.place = job.unwrap_or_default();
    } else {
        wording.place = &place.nodes;
        let ranks = place
            .ranks
            .as_deref()
            .filter(|it| job.is_some() && it.len() <= LONGEST_RANKS)
            .filter(|it| !wording.words.starts_with(it));
        wording.who = job.into_iter().chain(ranks).collect();
    }
    wording
}

impl<'a> Wording<'a> {
    fn new(sign: Sign, kind: &'static str, words: &'a str) -> Self {
        Self {
            sign,
            place: "",
            kind,
            who: Vec::new(),
            words,
            at_the_end: String::new(),
        }
    }
}

fn of_cause(cause: &Cause) -> Wording<'_> {
    let sign = match cause.kind {
        CauseKind::Shared => paint::SHARED,
        _ => paint::of_severity(cause.severity),
    };
    let mut wording = Wording::new(sign, cause.kind.name(), &cause.summary);
    if cause.owner == Owner::Node && !cause.jobs.is_empty() {
        wording.at_the_end = format!("  hits {} ", count(cause.jobs.len(), "job"));
    }
    wording
}

fn place_width(board: &Board, entries: &[Entry], width: usize) -> usize {
    let widths = entries
        .iter()
        .map(|entry| text::width(wording(board, *entry).place));
    widths.max().unwrap_or(0).min(width / 4) + 1
}

fn line(
    board: &Board,
    entry: Entry,
    place_width: usize,
    is_selected: bool,
    width: usize,
) -> Line<'static> {
    let row = wording(board, entry);
    let mut spans = vec![span(" ", PLAIN), row.sign.span(), span(" ", PLAIN)];
    let style = if is_selected { SELECTED } else { BOLD };
    spans.extend(text::cell(
        &text::name(row.place, place_width - 1),
        place_width,
        style,
    ));
    spans.extend(text::cell(row.kind, KIND_WIDTH, row.sign.style));
    if !row.who.is_empty() {
        spans.push(span(text::name(&row.who.join(" "), width / 4) + ": ", DIM));
    }
    spans.push(span(
        row.words,
        if row.kind == "info" { DIM } else { PLAIN },
    ));
    // The words are worth more than what follows them.
    let room = width.saturating_sub(row.at_the_end.len());
    if spans.iter().map(ratatui::text::Span::width).sum::<usize>() > room {
        return text::exactly(spans, width).into();
    }
    [text::exactly(spans, room), vec![span(row.at_the_end, DIM)]]
        .concat()
        .into()
}

/// What to do, whom that hits, and each of the findings.
pub fn detail(sheet: &mut Sheet, board: &Board, cause: &Cause) {
    let report = &board.report;
    let mut place = Vec::from_iter(phrases::blamed_nodes(cause));
    place.extend(phrases::in_job(report, cause));
    let about = format!(
        "{}, {}",
        cause.kind.name(),
        count(cause.findings.len(), "finding")
    );
    sheet.section(&text::name(&place.join(", "), sheet.width * 2 / 3), &about);
    advice(sheet, report, cause);

    let lead = &report.findings[cause.findings[0]];
    if cause.findings.len() == 1 && lead.message == cause.summary {
        return findings::grounds(sheet, lead, Some(&lead.verify));
    }
    sheet.section("Findings", "f in the list gives each a row");
    for index in &cause.findings {
        findings::within_a_cause(sheet, board, *index);
    }
}

/// The summary and the one next step, as any page shows them.
pub fn advice(sheet: &mut Sheet, report: &Report, cause: &Cause) {
    findings::headline(sheet, of_cause(cause).sign, &cause.summary, BOLD);
    let step = format!("For {}: {}", cause.owner.name(), cause.action);
    sheet.field("do", &step, PLAIN);
    match &cause.command {
        Some(line) if line.len() > LONGEST_COMMAND => {
            sheet.field("drain", "c copies the line", DIM);
        }
        Some(line) => sheet.field("drain", line, ACCENT),
        None if phrases::is_drained(report, cause) => {
            sheet.field("drain", "it is out of service already", DIM);
        }
        None => {}
    }
    if let Some(jobs) = phrases::jobs_hit(report, cause) {
        sheet.field("hits", &printable(&jobs), WARY);
    }
}
