//! ```text
//!  → 03:12:09  mega-1  driver.library 570.124.06 → 570.133.20
//!  → 03:12:09  mega-2  rank 19: NCCL 2.26.2 → 2.21.5
//! ```

use ratatui::text::Line;

use super::list;
use super::sheet::Sheet;
use crate::model::{Change, nodeset};
use crate::report::news;
use crate::tui::board::Board;
use crate::tui::drawn::Clickable;
use crate::tui::paint::{self, ACCENT, BOLD, DIM, SELECTED};
use crate::tui::state::State;
use crate::tui::text::{self, span};

pub fn write(sheet: &mut Sheet, state: &State, board: &Board) {
    let listed = &state.lists.changes;
    if listed.is_empty() {
        let happening = if state.options.has_baseline {
            "Nothing has changed since the baseline."
        } else {
            "Nothing has changed since goldiff started."
        };
        return list::explain_empty(
            sheet,
            state,
            happening,
            "Facts, pods and job states are listed here as they change. ctrl-r reads every node now.",
        );
    }
    let room = sheet.height().saturating_sub(1);
    for index in list::heading(
        sheet,
        state,
        ["Changes", "newest first, in UTC"],
        listed.len(),
        room,
    ) {
        let change = &board.report.changes[listed[index]];
        let line = line(change, index == state.cursor().index, sheet.width);
        sheet.push_clickable(line, Clickable::Row(index));
    }
}

pub fn line(change: &Change, is_selected: bool, width: usize) -> Line<'static> {
    let time = if change.is_since_baseline {
        "baseline".into()
    } else {
        change.at.strftime("%T").to_string()
    };
    let mut spans = vec![
        span(" ", DIM),
        paint::CHANGED.span(),
        span(" ", DIM),
        span(time, if is_selected { SELECTED } else { DIM }),
        span("  ", DIM),
    ];
    if !change.nodes.is_empty() {
        let nodes = text::name(&nodeset::fold(&change.nodes), width / 4);
        spans.push(span(nodes + "  ", BOLD));
    }
    spans.push(span(news::describe(change), ACCENT));
    text::exactly(spans, width).into()
}
