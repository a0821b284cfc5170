//! ```text
//!  goldiff  lab (kubernetes)   8 nodes: 2 ok  5 drift  1 unknown     read 5s ago
//!  1 Fleet  2 Findings 14  3 Jobs 5  4 Changes                       /mega
//!  ! watch down (nodes, pods): the connection to the API server was lost
//! ```

use ratatui::layout::Rect;
use ratatui::text::{Line, Span};

use crate::model::Status;
use crate::model::text::count;
use crate::tui::paint::{self, ACCENT, BOLD, DIM, PLAIN, WARY};
use crate::tui::state::{Clickable, State, TABS, Tab};
use crate::tui::text::{self, Spans, span};

const MOST_WARNINGS: usize = 2;

/// How old the data is. It moves in steps, so that an idle screen is seldom drawn.
pub fn freshness(state: &State) -> String {
    let Some(board) = &state.board else {
        return "listing…".into();
    };
    let (done, wanted) = state.audit.progress;
    let age = board
        .oldest
        .map(|oldest| state.now.duration_since(oldest).as_secs() / 5 * 5);
    let read = age.map(|age| {
        if age <= 0 {
            "read just now".into()
        } else {
            format!("read {} ago", text::age(age))
        }
    });
    match read {
        _ if board.report.cluster.demo => "a recording".into(),
        _ if state.options.is_replay => {
            format!("saved {}", board.report.generated_at.strftime("%F %R"))
        }
        Some(read) if state.audit.is_paused => format!("paused, {read}"),
        _ if state.audit.is_listing => "listing…".into(),
        _ if done < wanted => {
            let oldest = age
                .filter(|age| *age > 0)
                .map(|age| format!(", oldest {}", text::age(age)));
            format!("reading {done}/{wanted}{}", oldest.unwrap_or_default())
        }
        read => read.unwrap_or_else(|| "nothing read".into()),
    }
}

pub fn lines(state: &mut State, width: usize) -> Vec<Line<'static>> {
    let mut lines = vec![summary(state, width), tabs(state, width)];
    let degraded = state
        .board
        .iter()
        .flat_map(|board| board.report.degraded.iter().chain(&board.report.gaps));
    let golden = state
        .audit
        .golden_error
        .iter()
        .map(|error| format!("golden not reloaded: {error}"));
    let warnings: Vec<String> = golden.chain(degraded.cloned()).collect();
    for (index, warning) in warnings.iter().take(MOST_WARNINGS).enumerate() {
        let more = Some(warnings.len().saturating_sub(MOST_WARNINGS))
            .filter(|more| *more > 0 && index + 1 == MOST_WARNINGS);
        let warning = more.map_or_else(
            || warning.clone(),
            |more| format!("({more} more under ?) {warning}"),
        );
        lines.extend(
            text::labelled(vec![span(" !", WARY)], 3, &warning, WARY, width)
                .into_iter()
                .take(if index == 0 { 3 } else { 1 }),
        );
    }
    lines
}

fn ends(left: Spans, right: Spans, width: usize) -> Line<'static> {
    let room = width.saturating_sub(right.iter().map(Span::width).sum());
    [text::exactly(left, room), right].concat().into()
}

fn summary(state: &State, width: usize) -> Line<'static> {
    let right = span(
        format!(" {} ", freshness(state)),
        if state.audit.is_paused { WARY } else { DIM },
    );
    let mut left = vec![span(" goldiff ", ACCENT.bold())];
    let Some(board) = &state.board else {
        return ends(left, vec![right], width);
    };
    let mut counts = vec![span(
        format!("  {}:", count(board.report.nodes.len(), "node")),
        PLAIN,
    )];
    for (status, number) in &board.tally {
        counts.push(span(
            format!(" {number} {} ", status.name()),
            paint::of_node(*status, None, false)
                .style
                .patch(if *status == Status::Drift {
                    BOLD
                } else {
                    PLAIN
                }),
        ));
    }
    counts.extend((board.reading > 0).then(|| span(format!(" {} reading ", board.reading), DIM)));

    // The counts are never cut for the cluster's name.
    let cluster = &board.report.cluster;
    left.extend(cluster.demo.then(|| span(" DEMO ", WARY.reversed())));
    let room = width
        .saturating_sub(
            left.iter()
                .chain(&counts)
                .chain([&right])
                .map(Span::width)
                .sum::<usize>()
                + 1,
        )
        .max(6);
    let source = format!(" ({})", cluster.orchestrator);
    left.push(span(format!(" {}", text::name(&cluster.name, room)), BOLD));
    left.extend(
        (text::width(&cluster.name) + source.len() <= room && cluster.name != cluster.orchestrator)
            .then(|| span(source, DIM)),
    );
    ends([left, counts].concat(), vec![right], width)
}

fn tabs(state: &mut State, width: usize) -> Line<'static> {
    let mut left = Vec::new();
    let mut column = 0;
    for (number, tab) in (1..).zip(TABS) {
        let (name, items) = match (tab, &state.board) {
            (Tab::Fleet, _) => ("Fleet", 0),
            (Tab::Findings, board) => (
                "Findings",
                board
                    .as_ref()
                    .map_or(0, |board| board.report.findings.len()),
            ),
            (Tab::Jobs, board) => ("Jobs", board.as_ref().map_or(0, |board| board.jobs.len())),
            (Tab::Changes, board) => (
                "Changes",
                board.as_ref().map_or(0, |board| board.changes.len()),
            ),
        };
        let items = if items > 0 {
            format!(" ({items})")
        } else {
            String::new()
        };
        let label = [
            span(format!(" {number} "), ACCENT),
            span(
                name,
                if tab == state.tab {
                    BOLD.underlined()
                } else {
                    PLAIN
                },
            ),
            span(items + " ", DIM),
        ];
        let used = u16::try_from(label.iter().map(Span::width).sum::<usize>()).unwrap_or(0);
        state
            .clickable
            .push((Rect::new(column, 1, used, 1), Clickable::Tab(tab)));
        column += used;
        left.extend(label);
    }
    let filter = state.filter().clone();
    let narrowing = &state.narrowing;
    let modes = [
        (!filter.is_empty()).then(|| format!("/{}", text::name(&filter, 16))),
        narrowing.faults_only.then(|| "faults only".into()),
        narrowing.is_unfolded.then(|| "unfolded".into()),
        state.shows_all_columns.then(|| "wide".into()),
        (!state.marked.is_empty()).then(|| format!("{} marked", state.marked.len())),
    ];
    ends(
        left,
        modes
            .into_iter()
            .flatten()
            .map(|mode| span(format!(" {mode} "), ACCENT))
            .collect(),
        width,
    )
}
