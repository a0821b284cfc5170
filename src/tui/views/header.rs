//! ```text
//!  goldiff  lab (kubernetes)   8 nodes: 2 ok  5 drift  1 unknown     read 5s ago
//!  1 Fleet  2 Causes (9)  3 Jobs (5)  4 Changes                       /mega
//!  ! watch down (nodes, pods): the connection to the API server was lost
//! ```

use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use crate::model::text::count;
use crate::model::{Status, Verdict};
use crate::tui::board::Board;
use crate::tui::drawn::Clickable;
use crate::tui::paint::{self, ACCENT, BOLD, DIM, PLAIN, WARY};
use crate::tui::place::Tab;
use crate::tui::state::State;
use crate::tui::text::{self, Spans, span};

const MOST_WARNINGS: usize = 2;

/// How old the data is. It moves in steps, so that an idle screen is seldom drawn.
pub fn freshness(state: &State) -> String {
    let Some(board) = &state.board else {
        return "listing…".into();
    };
    let report = &board.report;
    if report.cluster.demo {
        return "a recording".into();
    }
    if state.options.is_replay {
        return format!("saved {}", report.generated_at.strftime("%F %R"));
    }
    let seconds = board
        .oldest
        .map(|oldest| state.now.duration_since(oldest).as_secs() / 5 * 5);
    let age = seconds.filter(|seconds| *seconds > 0).map(text::age);
    let read = match &age {
        Some(age) => format!("read {age} ago"),
        None if seconds.is_some() => "read just now".into(),
        None => "nothing read".into(),
    };
    let (done, wanted) = state.audit.progress;
    if state.audit.is_paused {
        format!("paused, {read}")
    } else if state.audit.is_listing {
        "listing…".into()
    } else if done < wanted {
        let oldest = age.map(|age| format!(", oldest {age}"));
        format!("reading {done}/{wanted}{}", oldest.unwrap_or_default())
    } else {
        read
    }
}

/// The lines, and where each tab's label is.
pub fn lines(state: &State, width: usize) -> (Vec<Line<'static>>, Vec<(Rect, Clickable)>) {
    let mut labels = Vec::new();
    let mut clickable = Vec::new();
    for (number, tab) in (1..).zip(Tab::ALL) {
        let label = tab_label(state, number, tab);
        let columns = |spans: &[Span]| u16::try_from(width_of(spans)).unwrap_or(0);
        clickable.push((
            Rect::new(columns(&labels), 1, columns(&label), 1),
            Clickable::Tab(tab),
        ));
        labels.extend(label);
    }
    let mut lines = vec![summary(state, width), ends(labels, modes(state), width)];
    lines.extend(warnings(state, width));
    (lines, clickable)
}

fn width_of(spans: &[Span]) -> usize {
    spans.iter().map(Span::width).sum()
}

fn ends(left: Spans, right: Spans, width: usize) -> Line<'static> {
    let room = width.saturating_sub(width_of(&right));
    [text::exactly(left, room), right].concat().into()
}

fn warnings(state: &State, width: usize) -> Vec<Line<'static>> {
    let golden = state.audit.golden_error.iter();
    let mut warnings: Vec<String> = golden
        .map(|error| format!("golden not reloaded: {error}"))
        .collect();
    if let Some(report) = state.report() {
        warnings.extend(report.degraded.iter().chain(&report.gaps).cloned());
    }
    if warnings.len() > MOST_WARNINGS {
        let more = format!("(press ? for {} more) ", warnings.len() - MOST_WARNINGS);
        warnings.truncate(MOST_WARNINGS);
        warnings[MOST_WARNINGS - 1].insert_str(0, &more);
    }
    let mut lines = Vec::new();
    for (index, warning) in warnings.iter().enumerate() {
        let wrapped = text::labelled(vec![span(" !", WARY)], 3, warning, WARY, width);
        lines.extend(wrapped.into_iter().take(if index == 0 { 3 } else { 1 }));
    }
    lines
}

fn summary(state: &State, width: usize) -> Line<'static> {
    let style = if state.audit.is_paused { WARY } else { DIM };
    let right = vec![span(format!(" {} ", freshness(state)), style)];
    let mut left = vec![span(" goldiff ", ACCENT.bold())];
    let Some(board) = &state.board else {
        return ends(left, right, width);
    };
    let cluster = &board.report.cluster;
    if cluster.demo {
        left.push(span(" DEMO ", WARY.reversed()));
    }
    // The counts are never cut for the cluster's name.
    let counts = counts(board);
    let taken = width_of(&left) + width_of(&counts) + width_of(&right) + 1;
    let room = width.saturating_sub(taken).max(6);
    left.push(span(format!(" {}", text::name(&cluster.name, room)), BOLD));
    let source = format!(" ({})", cluster.orchestrator);
    if cluster.name != cluster.orchestrator && text::width(&cluster.name) + source.len() <= room {
        left.push(span(source, DIM));
    }
    ends([left, counts].concat(), right, width)
}

fn counts(board: &Board) -> Spans {
    let mut counts = vec![span(
        format!("  {}:", count(board.report.nodes.len(), "node")),
        PLAIN,
    )];
    for (status, number) in &board.tally {
        let mut style = paint::of_node(*status, Some(Verdict::Error), false).style;
        if *status == Status::Drift {
            style = style.bold();
        }
        counts.push(span(format!(" {number} {} ", status.name()), style));
    }
    if board.reading > 0 {
        counts.push(span(format!(" {} reading ", board.reading), DIM));
    }
    if let Some(caveat) = board.lack_of_peers {
        counts.push(span(format!(" {caveat} "), WARY));
    }
    counts
}

fn tab_label(state: &State, number: usize, tab: Tab) -> Spans {
    let report = state.report();
    let (name, items) = match tab {
        Tab::Fleet => ("Fleet", None),
        Tab::Causes => ("Causes", report.map(|report| report.causes.len())),
        Tab::Jobs => ("Jobs", report.map(|report| report.jobs.len())),
        Tab::Changes => ("Changes", report.map(|report| report.changes.len())),
    };
    let items = match items {
        None | Some(0) => " ".into(),
        Some(items) => format!(" ({items}) "),
    };
    let style = if tab == state.tab {
        BOLD.underlined()
    } else {
        PLAIN
    };
    vec![
        span(format!(" {number} "), ACCENT),
        span(name, style),
        span(items, DIM),
    ]
}

fn modes(state: &State) -> Spans {
    let modes = [
        (
            !state.filter().is_empty(),
            format!("/{}", text::name(state.filter(), 16)),
        ),
        (state.narrowing.faults_only, "faults only".into()),
        (state.narrowing.is_unfolded, "unfolded".into()),
        (state.shows_all_columns, "wide".into()),
        (
            !state.marked.is_empty(),
            format!("{} marked", state.marked.len()),
        ),
    ];
    let active = modes.into_iter().filter(|(is_on, _)| *is_on);
    let mut spans: Spans = active
        .map(|(_, mode)| span(format!(" {mode} "), ACCENT))
        .collect();
    if spans.is_empty() {
        spans.extend(what_is_left_out(state).map(|hint| span(hint, DIM)));
    }
    spans
}

/// The namespace that narrows the list, or else a source that was found and is not read.
fn what_is_left_out(state: &State) -> Option<String> {
    if let Some(namespace) = &state.viewpoint.namespace {
        return Some(format!(" only ns {} ", text::name(namespace, 16)));
    }
    let others = &state.report()?.cluster.also_found;
    let other = others.first().filter(|_| !state.options.is_replay)?;
    Some(format!(" {other} too: press : "))
}
