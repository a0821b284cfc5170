//! Which columns of a table fit the width. A fact that differs is never hidden while one that agrees is shown.

use crate::report::columns::{Mark, by_priority};
use crate::report::table::Table;
use crate::tui::lists::{FleetRow, NODES};
use crate::tui::text::width;

const WIDEST_CELL: usize = 28;
const WIDEST_WORKLOAD: usize = 20;
/// The mark and the sign before a node's name.
pub const GUTTER: usize = 3;

pub struct Layout {
    pub nodes: usize,
    /// 0 where there is no room.
    pub workload: usize,
    /// Every column that the cursor can reach, each with its width, its glyph included.
    pub reachable: Vec<(usize, usize)>,
    /// Those of them that show.
    pub shown: std::ops::Range<usize>,
}

/// `cursor` is an index into the reachable columns, which is scrolled into view.
pub fn lay_out(
    table: &Table,
    rows: &[FleetRow],
    room: usize,
    all: bool,
    cursor: Option<usize>,
) -> Layout {
    let widest = |widths: &mut dyn Iterator<Item = usize>, header: &str, limit: usize| {
        widths.fold(header.len() + 1, usize::max).min(limit)
    };
    let nodes = widest(
        &mut rows.iter().map(|row| row.label.len() + 1),
        NODES,
        (room / 4).max(12),
    );
    let workload = widest(
        &mut table.rows.iter().map(|row| width(&row.look.workload) + 1),
        "WORKLOAD",
        WIDEST_WORKLOAD,
    );
    let changed = |index: usize| {
        rows.iter().filter_map(move |row| {
            Some(
                width(row.was.get(&index)?)
                    + 1
                    + width(&table.rows[row.row].look.cells[index].text),
            )
        })
    };
    let natural = |index: usize| {
        let cells = table
            .rows
            .iter()
            .filter(|row| row.look.note.is_none())
            .map(|row| width(&row.look.cells[index].text));
        // A column that is still empty keeps about the width that its values will have.
        let pending = table
            .rows
            .iter()
            .any(|row| row.look.cells[index].mark == Mark::Reading)
            .then_some(6);
        1 + cells
            .chain(changed(index))
            .chain(pending)
            .fold(width(&table.columns[index].header), usize::max)
            .min(WIDEST_CELL)
            + 1
    };
    let differs =
        |index: &usize| table.columns[*index].worst.is_some() || changed(*index).next().is_some();
    let (mut first, rest): (Vec<usize>, Vec<usize>) =
        by_priority(&table.columns).into_iter().partition(differs);
    // The last column needs no space after it.
    let room = room + 1;
    let mut spare = room
        .saturating_sub(GUTTER + nodes)
        .checked_sub(first.iter().map(|index| natural(*index)).sum());
    let mut take = |wanted: usize| {
        let left = spare?.checked_sub(wanted)?;
        spare = Some(left);
        Some(wanted)
    };
    let workload = table
        .rows
        .iter()
        .any(|row| row.look.workload != "-")
        .then(|| take(workload))
        .flatten()
        .unwrap_or(0);
    let (fitting, left_out): (Vec<usize>, Vec<usize>) = rest
        .into_iter()
        .partition(|index| take(natural(*index)).is_some());
    first.extend(fitting);
    // Where even those that differ do not all fit, the worst come first.
    if spare.is_some() {
        first.sort_unstable();
    }
    first.extend(left_out.into_iter().filter(|_| all));

    let mut reachable: Vec<(usize, usize)> = first
        .into_iter()
        .map(|index| (index, natural(index)))
        .collect();
    // What is left lets the golden's ranges show whole, and then lets the columns breathe.
    let mut spare = spare.filter(|_| !all).unwrap_or(0);
    for (index, size) in &mut reachable {
        let more = (width(&table.expected[*index]).min(WIDEST_CELL) + 2)
            .saturating_sub(*size)
            .min(spare);
        (*size, spare) = (*size + more, spare - more);
    }
    let air = (spare / reachable.len().max(1)).min(2);
    for (_, size) in &mut reachable {
        *size += air;
    }

    let room = room.saturating_sub(GUTTER + nodes + workload);
    let end_from = |start: usize| {
        let mut used = 0;
        let count = reachable[start..]
            .iter()
            .take_while(|(_, size)| {
                used += size;
                used <= room
            })
            .count();
        (start + count.max(1)).min(reachable.len())
    };
    let start = cursor
        .and_then(|cursor| {
            (0..reachable.len()).find(|start| end_from(*start) > cursor.min(reachable.len() - 1))
        })
        .unwrap_or(0);
    Layout {
        nodes,
        workload,
        shown: start..end_from(start),
        reachable,
    }
}
