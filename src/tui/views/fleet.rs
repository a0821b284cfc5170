//! ```text
//! ─ Causes ─────────────────────────────────────────────── press 2 for all 9 ─
//!  ✗ mega-3  broken  the host has no NCCL, so rank 3 loaded the image's 2.21.5
//! ─ a3-megagpu-8g (5)  golden: a3-megagpu-8g.toml ─────────────────────────────
//!    NODES       OS            DRIVER      NCCL    PLUGIN  ENV
//!    golden      18613.164.38  >=570.86.15 2.26.2  v8      3 set
//!  ✗ mega-3      18613.164.38  570.124.06 ✗2.21.5 ✗v10    ✗NCCL_PROTO
//!  ? mega-4      ssh: no route to host; node is NotReady
//!  ✓ mega-[0-1]  18613.164.38  570.124.06  2.26.2  v8      ok
//! ```

use std::ops::RangeInclusive;

use super::fleet_table::ShownTable;
use super::sheet::Sheet;
use super::{causes, changes, list};
use crate::report::news;
use crate::tui::board::Board;
use crate::tui::drawn::{Clickable, DrawnFleet};
use crate::tui::state::State;

const FEWEST_CAUSES: usize = 4;
/// From this height on, a blank line stands before each table.
const AIRY_HEIGHT: usize = 37;
/// How many nodes of a folded row the audit is asked to read first.
const PREFERRED_IN_A_ROW: usize = 8;

pub fn write(sheet: &mut Sheet, state: &State, board: &Board) {
    let mut tables = Tables {
        all: Vec::new(),
        gap: usize::from(sheet.height() >= AIRY_HEIGHT),
    };
    let mut first = 0;
    for rows in state.lists.fleet.chunk_by(|a, b| a.table == b.table) {
        tables
            .all
            .push(ShownTable::new(sheet, state, board, rows, first));
        first += rows.len();
    }
    let last_row = state.lists.fleet.len().saturating_sub(1);

    let latest = board
        .report
        .changes
        .first()
        .filter(|change| news::is_recent(change, state.now));
    let needed = tables.lines_for(0..=last_row) + usize::from(latest.is_some());
    let spare = sheet.height().saturating_sub(needed + 1);
    causes::headlines(
        sheet,
        state,
        board,
        spare.max(FEWEST_CAUSES).min(sheet.height() / 3),
    );
    if let Some(change) = latest {
        sheet.push(changes::line(change, false, sheet.width));
    }
    if tables.all.is_empty() {
        return list::explain_empty(
            sheet,
            state,
            "No node with an accelerator is listed now.",
            "They appear here as they join. ? says what was not checked.",
        );
    }
    tables.write(sheet, state, board, last_row);
}

/// The rows of all tables are numbered as one list.
struct Tables<'a> {
    all: Vec<ShownTable<'a>>,
    /// Blank lines before each.
    gap: usize,
}

impl Tables<'_> {
    /// How many lines these rows take. A table's heading shows with any of its rows.
    fn lines_for(&self, rows: RangeInclusive<usize>) -> usize {
        let touched = self.all.iter().filter(|table| {
            let own = table.numbers();
            own.start <= *rows.end() && *rows.start() < own.end
        });
        let headings: usize = touched.map(|table| self.gap + table.heading_height()).sum();
        headings + rows.count()
    }

    /// The earliest row that can be on top while `row` shows.
    fn earliest_top(&self, row: usize, room: usize) -> usize {
        let mut tops = row.saturating_sub(room)..=row;
        tops.find(|top| self.lines_for(*top..=row) <= room)
            .unwrap_or(row)
    }

    fn write(&self, sheet: &mut Sheet, state: &State, board: &Board, last_row: usize) {
        let selected = state.cursor().index;
        let room = sheet.room();
        let top = state
            .cursor()
            .offset
            .clamp(self.earliest_top(selected, room), selected);
        let top = top.min(self.earliest_top(last_row, room));
        let scrolls = self.lines_for(0..=last_row) > room;

        let mut drawn = DrawnFleet::default();
        for table in &self.all {
            let numbers = table.numbers();
            let mut position = None;
            if numbers.contains(&selected) {
                drawn.headers = table.reachable_headers();
                position = scrolls.then(|| format!("{}/{}", selected + 1, last_row + 1));
            }
            if numbers.end <= top || sheet.room() == 0 {
                continue;
            }
            for _ in 0..self.gap {
                sheet.push("");
            }
            table.write_heading(sheet, state, position);
            for number in (numbers.start.max(top)..numbers.end).take(sheet.room()) {
                sheet.push_clickable(
                    table.line(state, board, number, sheet.width),
                    Clickable::Row(number),
                );
                let nodes = state.lists.fleet[number]
                    .nodes
                    .iter()
                    .take(PREFERRED_IN_A_ROW);
                drawn
                    .nodes
                    .extend(nodes.map(|index| board.report.nodes[*index].name.clone()));
            }
        }
        sheet.first_shown = top;
        sheet.fleet = Some(drawn);
    }
}
