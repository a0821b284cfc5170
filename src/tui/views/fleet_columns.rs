//! Which columns of a table fit the width. A fact that differs is never hidden while one that agrees is shown.

use std::ops::Range;

use crate::report::cell::CellState;
use crate::report::columns::by_priority;
use crate::report::table::TypeTable;
use crate::tui::filter::Filter;
use crate::tui::lists::FleetRow;
use crate::tui::state::State;
use crate::tui::text::width;

pub const NODES: &str = "NODES";
pub const WORKLOAD: &str = "WORKLOAD";
/// The mark and the sign before a node's name.
pub const GUTTER: usize = 3;

/// The sign after the name of a cordoned node, and a space.
pub const MARK_WIDTH: usize = 2;
const WIDEST_CELL: usize = 28;
const WIDEST_WORKLOAD: usize = 20;
/// A column that is still empty keeps about the width that its values will have.
const PENDING_WIDTH: usize = 6;
/// A cell's sign, and the space after its text.
const MARGINS: usize = 2;
const MOST_PADDING: usize = 2;

/// A fact's column on the screen.
#[derive(Clone, Copy)]
pub struct Placed {
    /// In the table's columns.
    pub index: usize,
    /// With its margins.
    pub width: usize,
}

pub struct Layout {
    pub nodes_width: usize,
    /// 0 where there is no room.
    pub workload_width: usize,
    /// Every column that the cursor can reach.
    pub reachable: Vec<Placed>,
    /// Those of them that show.
    pub shown: Range<usize>,
}

/// `cursor` is an index into the reachable columns, which is scrolled into view.
pub fn lay_out(
    table: &TypeTable,
    rows: &[FleetRow],
    screen_width: usize,
    state: &State,
    cursor: Option<usize>,
) -> Layout {
    let nodes_width = nodes_width(table, rows, screen_width);
    let filter = Filter::parse(&state.narrowing.filter);
    // The last column needs no space after it.
    let room = (screen_width + 1).saturating_sub(GUTTER + nodes_width);

    let differs = |column: &Placed| {
        let has_changed = rows.iter().any(|row| row.was.contains_key(&column.index));
        let fact = &table.columns[column.index];
        has_changed || fact.worst.is_some() || filter.names(&fact.key)
    };
    let (mut reachable, agreeing): (Vec<Placed>, Vec<Placed>) = by_priority(&table.columns)
        .into_iter()
        .map(|index| Placed {
            index,
            width: natural_width(table, rows, index),
        })
        .partition(differs);
    let needed: usize = reachable.iter().map(|column| column.width).sum();
    let mut spare = room.saturating_sub(needed);

    let mut workload_width = workload_width(table);
    if workload_width > spare {
        workload_width = 0;
    }
    spare -= workload_width;
    let mut left_out = Vec::new();
    for column in agreeing {
        if column.width <= spare {
            spare -= column.width;
            reachable.push(column);
        } else {
            left_out.push(column);
        }
    }
    // Where even the columns that differ do not all fit, the worst stay first.
    if needed <= room {
        reachable.sort_unstable_by_key(|column| column.index);
    }
    if state.shows_all_columns {
        reachable.append(&mut left_out);
    } else {
        widen(&mut reachable, table, spare);
    }
    let shown = scrolled_to(cursor, &reachable, room - workload_width);
    Layout {
        nodes_width,
        workload_width,
        reachable,
        shown,
    }
}

fn nodes_width(table: &TypeTable, rows: &[FleetRow], screen_width: usize) -> usize {
    let widest = rows
        .iter()
        .map(|row| row.label.len() + MARK_WIDTH * usize::from(table.rows[row.row].look.is_cordoned))
        .fold(NODES.len(), usize::max);
    let limit = (screen_width / 4).max(12);
    (widest + 1).min(limit)
}

fn workload_width(table: &TypeTable) -> usize {
    let names = table
        .rows
        .iter()
        .filter_map(|row| row.look.workload.as_deref());
    match names.map(width).max() {
        Some(widest) => (widest.max(WORKLOAD.len()) + 1).min(WIDEST_WORKLOAD),
        None => 0,
    }
}

fn natural_width(table: &TypeTable, rows: &[FleetRow], index: usize) -> usize {
    let mut widest = width(&table.columns[index].header);
    for look in table.rows.iter().map(|row| &row.look) {
        let cell = &look.cells[index];
        if cell.state == CellState::Reading {
            widest = widest.max(PENDING_WIDTH);
        } else if look.note.is_none() {
            widest = widest.max(width(&cell.text));
        }
    }
    for row in rows {
        if let Some(old) = row.was.get(&index) {
            let new = &table.rows[row.row].look.cells[index].text;
            widest = widest.max(width(&format!("{old}→{new}")));
        }
    }
    widest.min(WIDEST_CELL) + MARGINS
}

/// Spends spare room on showing the golden's ranges whole, and then on padding.
fn widen(columns: &mut [Placed], table: &TypeTable, mut spare: usize) {
    for column in &mut *columns {
        let wanted = width(&table.expected[column.index]).min(WIDEST_CELL) + MARGINS;
        let more = wanted.saturating_sub(column.width).min(spare);
        column.width += more;
        spare -= more;
    }
    let padding = (spare / columns.len().max(1)).min(MOST_PADDING);
    for column in columns {
        column.width += padding;
    }
}

/// The leftmost run of columns that fits the room and has the cursor in it.
fn scrolled_to(cursor: Option<usize>, columns: &[Placed], room: usize) -> Range<usize> {
    let Some(last) = columns.len().checked_sub(1) else {
        return 0..0;
    };
    let cursor = cursor.unwrap_or(0).min(last);
    (0..=cursor)
        .map(|start| fitting_from(start, columns, room))
        .find(|run| run.contains(&cursor))
        .unwrap_or_default()
}

/// The first column shows even if it is cut.
fn fitting_from(start: usize, columns: &[Placed], room: usize) -> Range<usize> {
    let mut used = columns[start].width;
    let mut end = start + 1;
    while end < columns.len() && used + columns[end].width <= room {
        used += columns[end].width;
        end += 1;
    }
    start..end
}
