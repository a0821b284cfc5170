//! ```text
//!  → 03:12:09  mega-1  driver.library 570.124.06 → 570.133.20
//! ```

use ratatui::text::Line;

use super::{Sheet, nothing_here, position, window};
use crate::model::nodeset;
use crate::tui::board::Board;
use crate::tui::changes::Change;
use crate::tui::paint::{self, ACCENT, BOLD, DIM, SELECTED};
use crate::tui::state::{Clickable, State, Tab};
use crate::tui::text::{self, span};

pub fn write(sheet: &mut Sheet, state: &mut State, board: &Board, height: usize) {
    let listed = &state.lists.changes;
    if listed.is_empty() {
        return nothing_here(
            sheet,
            state,
            (
                "Nothing has changed since goldiff started.",
                "Facts, pods and job states are listed here as they change. ctrl-r reads every node now.",
            ),
        );
    }
    let (cursor, room) = (
        &mut state.cursors[Tab::Changes as usize],
        height.saturating_sub(1).max(1),
    );
    sheet.push(text::rule(
        "Changes",
        "newest first, in UTC",
        &position(cursor, listed.len(), room),
        sheet.width,
    ));
    for index in window(cursor, listed.len(), room) {
        sheet.push_clickable(
            line(
                &board.changes[listed[index]],
                index == cursor.index,
                sheet.width,
            ),
            Clickable::Row(index),
        );
    }
}

pub fn line(change: &Change, is_selected: bool, width: usize) -> Line<'static> {
    let nodes = text::name(&nodeset::fold(&change.nodes), width / 4);
    let spans = vec![
        span(" ", DIM),
        paint::CHANGED.span(),
        span(" ", DIM),
        span(
            change.at.strftime("%T").to_string(),
            if is_selected { SELECTED } else { DIM },
        ),
        span(
            if nodes.is_empty() {
                "  ".into()
            } else {
                format!("  {nodes}  ")
            },
            BOLD,
        ),
        span(change.what.describe(), ACCENT),
    ];
    text::exactly(spans, width).into()
}
