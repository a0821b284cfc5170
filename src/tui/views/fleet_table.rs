//! The heading and the rows of one machine type in the Fleet view.

use std::ops::Range;

use ratatui::text::{Line, Span};

use super::fleet_columns::{GUTTER, Layout, MARK_WIDTH, NODES, Placed, WORKLOAD, lay_out};
use super::sheet::Sheet;
use super::value;
use crate::report::cell::{Cell, CellState};
use crate::report::table::TypeTable;
use crate::tui::board::Board;
use crate::tui::lists::FleetRow;
use crate::tui::paint::{self, ACCENT, BOLD, DIM, PLAIN, SELECTED};
use crate::tui::state::State;
use crate::tui::text::{self, Spans, span};

/// Up to this height, the golden has a row only where a fact differs.
const SMALL_HEIGHT: usize = 30;

pub struct ShownTable<'a> {
    table: &'a TypeTable,
    rows: &'a [FleetRow],
    /// The number of its first row among those of all tables.
    first: usize,
    layout: Layout,
    /// The fact's column that the cursor is on, among the reachable ones.
    cursor: Option<usize>,
    has_golden_row: bool,
}

impl<'a> ShownTable<'a> {
    pub fn new(
        sheet: &Sheet,
        state: &State,
        board: &'a Board,
        rows: &'a [FleetRow],
        first: usize,
    ) -> Self {
        let table = &board.tables[rows[0].table];
        let is_selected = (first..first + rows.len()).contains(&state.cursor().index);
        let cursor = if is_selected {
            state.column.checked_sub(1)
        } else {
            None
        };
        let layout = lay_out(table, rows, sheet.width, state, cursor);
        let has_golden_row = layout.reachable.iter().any(|column| {
            let is_worth_a_line =
                sheet.height() > SMALL_HEIGHT || table.columns[column.index].worst.is_some();
            is_worth_a_line && !table.expected[column.index].is_empty()
        });
        Self {
            table,
            rows,
            first,
            layout,
            cursor,
            has_golden_row,
        }
    }

    pub fn numbers(&self) -> Range<usize> {
        self.first..self.first + self.rows.len()
    }

    pub fn heading_height(&self) -> usize {
        2 + usize::from(self.has_golden_row)
    }

    pub fn reachable_headers(&self) -> Vec<String> {
        let columns = self.layout.reachable.iter();
        columns
            .map(|column| self.table.columns[column.index].header.clone())
            .collect()
    }

    fn shown(&self) -> &[Placed] {
        &self.layout.reachable[self.layout.shown.clone()]
    }

    /// `position` says where the selection is in a list that scrolls.
    pub fn write_heading(&self, sheet: &mut Sheet, state: &State, position: Option<String>) {
        sheet.push(self.title(position, sheet.width));
        let mut headers = self.start_of_line(header(state, None, false), WORKLOAD);
        for (place, column) in self.layout.shown.clone().zip(self.shown()) {
            let name = &self.table.columns[column.index].header;
            let spans = vec![
                span(" ", PLAIN),
                header(state, Some(name), self.cursor == Some(place)),
            ];
            headers.extend(text::exactly(spans, column.width));
        }
        sheet.push(headers);
        if self.has_golden_row {
            sheet.push(self.golden_row());
        }
    }

    fn title(&self, position: Option<String>, width: usize) -> Line<'static> {
        let Layout {
            reachable, shown, ..
        } = &self.layout;
        let mut right = Vec::new();
        if shown.start > 0 {
            right.push(format!("‹ {}", shown.start));
        }
        if shown.end < reachable.len() {
            right.push(format!("{} more ›", reachable.len() - shown.end));
        }
        right.extend(position);
        let golden = match (&self.table.golden, self.table.what_all_share()) {
            (Some(source), Some(shared)) => format!("golden: {source}; {shared}"),
            (Some(source), None) => format!("golden: {source}"),
            (None, _) => "no golden".into(),
        };
        let title = format!("{} ({})", self.table.machine_type, self.table.node_count());
        text::rule(&title, &golden, &right.join("  "), width)
    }

    fn start_of_line(&self, nodes: Span<'static>, workload: &str) -> Spans {
        [
            text::cell("", GUTTER, PLAIN),
            text::exactly(vec![nodes], self.layout.nodes_width),
            text::cell(workload, self.layout.workload_width, DIM),
        ]
        .concat()
    }

    fn golden_row(&self) -> Spans {
        let mut spans = self.start_of_line(span("golden", ACCENT), "");
        for column in self.shown() {
            let mut wanted = self.table.expected[column.index].as_str();
            // Where a range does not fit, its lower end says the most.
            if text::width(wanted) >= column.width {
                wanted = wanted.split(" <").next().unwrap_or_default();
            }
            spans.extend(text::cell(&format!(" {wanted}"), column.width, ACCENT));
        }
        spans
    }

    pub fn line(&self, state: &State, board: &Board, number: usize, width: usize) -> Line<'static> {
        let row = &self.rows[number - self.first];
        let look = &self.table.rows[row.row].look;
        let nodes = &board.report.nodes;
        let is_marked = state
            .marked
            .iter()
            .any(|marked| row.nodes.iter().any(|index| nodes[*index].name == *marked));
        let mut spans = vec![
            span(if is_marked { "●" } else { " " }, ACCENT),
            paint::of_node(look.status, look.worst, look.is_reading).span(),
            span(" ", PLAIN),
        ];
        let style = if number == state.cursor().index {
            SELECTED
        } else {
            PLAIN
        };
        let mark = if look.is_cordoned { MARK_WIDTH } else { 0 };
        let room = self.layout.nodes_width.saturating_sub(mark);
        spans.extend(text::cell(&Self::label(row, room), room, style));
        if look.is_cordoned {
            spans.extend([paint::CORDONED.span(), span(" ", PLAIN)]);
        }
        let room = self.layout.workload_width;
        spans.extend(match &look.workload {
            Some(workload) => {
                text::cell(&text::name(workload, room.saturating_sub(1)), room, PLAIN)
            }
            None => text::cell("-", room, DIM),
        });
        if let Some(note) = &look.note {
            spans.push(span(
                format!(" {note}"),
                paint::of_node(look.status, look.worst, false).style,
            ));
            return text::exactly(spans, width).into();
        }
        for column in self.shown() {
            let cell = &look.cells[column.index];
            spans.extend(match row.was.get(&column.index) {
                Some(old) => changed(old, cell, column.width),
                None if cell.state.has_finding() => {
                    value::signed(cell, self.contrast(column.index), column.width)
                }
                None => value::signed(cell, "", column.width),
            });
        }
        // Old values say how old they are, at the row's end, over whatever is there.
        let is_stale = look.cells.iter().any(|cell| cell.state == CellState::Stale);
        if is_stale && let Some(read_at) = nodes[row.nodes[0]].read_at {
            let age = format!(
                " {} old ",
                text::age(state.now.duration_since(read_at).as_secs())
            );
            spans = text::exactly(spans, width.saturating_sub(age.len()));
            spans.push(span(age, paint::UNSURE));
        }
        spans.into()
    }

    /// A node set that must be cut says how many nodes it has.
    fn label(row: &FleetRow, width: usize) -> String {
        let room = width.saturating_sub(1);
        if row.label.len() <= room || row.nodes.len() == 1 {
            return text::name(&row.label, room);
        }
        let count = format!(" ({})", row.nodes.len());
        text::name(&row.label, room.saturating_sub(count.len())) + &count
    }

    /// What an odd value is underlined against: a value without a verdict, or else the golden's.
    fn contrast(&self, column: usize) -> &str {
        let rows = self.table.rows.iter();
        let without_verdict = rows.filter(|row| row.look.cells[column].state == CellState::Known);
        match without_verdict.max_by_key(|row| row.nodes.len()) {
            Some(row) => &row.look.cells[column].text,
            None => &self.table.expected[column],
        }
    }
}

/// The header of a fact's column, or without a `name` that of the nodes.
fn header(state: &State, name: Option<&str>, has_cursor: bool) -> Span<'static> {
    let arrow = match &state.narrowing.sort {
        Some(sort) if sort.header.as_deref() != name => "",
        Some(sort) if sort.is_reversed => "↓",
        Some(_) => "↑",
        None => "",
    };
    let style = if has_cursor { ACCENT.reversed() } else { DIM };
    span(format!("{}{arrow}", name.unwrap_or(NODES)), style)
}

/// `old→new`, in which the old value gives way.
fn changed(old: &str, cell: &Cell, width: usize) -> Spans {
    let sign = paint::of_cell(cell.state);
    let room = width.saturating_sub(2);
    let values = vec![
        span(
            text::name(old, room.saturating_sub(text::width(&cell.text) + 1)),
            DIM,
        ),
        paint::CHANGED.span(),
        span(&cell.text, sign.style.patch(BOLD)),
    ];
    [
        vec![sign.span()],
        text::exactly(values, room),
        vec![span(" ", PLAIN)],
    ]
    .concat()
}
