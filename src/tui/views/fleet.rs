//! ```text
//! ─ Findings (14) ──────────────────────────────────────────────── 10 more: 2 ─
//!  ✗ mega-3      llama rank 1: NCCL is 2.21.5; golden and 3 other ranks have…
//! ─ a3-megagpu-8g (5)  golden: a3-megagpu-8g.toml ─────────────────────────────
//!    NODES       OS            DRIVER      NCCL    PLUGIN  ENV
//!    golden      18613.164.38  >=570.86.15 2.26.2  v8      3 set
//!  ✗ mega-3      18613.164.38  570.124.06 ✗2.21.5 ✗v10    ✗PROTO
//!  ? mega-4      ssh: no route to host; node is NotReady
//!  ✓ mega-[0-1]  18613.164.38  570.124.06  2.26.2  v8      ok
//! ```

use ratatui::text::Line;

use super::fleet_columns::{GUTTER, Layout, lay_out};
use super::{Sheet, changes, findings, nothing_here};
use crate::report::columns::Mark;
use crate::report::table::Table;
use crate::tui::board::Board;
use crate::tui::lists::{FleetRow, MARKED_FOR, NODES};
use crate::tui::paint::{self, ACCENT, BOLD, DIM, PLAIN, SELECTED};
use crate::tui::state::{Clickable, State, Tab};
use crate::tui::text::{self, Spans, span};

const FEWEST_FINDINGS: usize = 3;

/// One machine type's rows, which start at `first` in the list of all.
struct Part<'a> {
    table: &'a Table,
    rows: &'a [FleetRow],
    first: usize,
    layout: Layout,
    has_golden_row: bool,
}

impl Part<'_> {
    fn heading_height(&self) -> usize {
        2 + usize::from(self.has_golden_row)
    }
}

pub fn write(sheet: &mut Sheet, state: &mut State, board: &Board, height: usize) {
    let selected = state.cursors[Tab::Fleet as usize].index;
    let mut parts: Vec<Part> = Vec::new();
    for rows in state.lists.fleet.chunk_by(|a, b| a.table == b.table) {
        let (table, first) = (
            &board.tables[rows[0].table],
            parts.last().map_or(0, |part| part.first + part.rows.len()),
        );
        let cursor = state
            .column
            .checked_sub(1)
            .filter(|_| (first..first + rows.len()).contains(&selected));
        let layout = lay_out(table, rows, sheet.width, state.shows_all_columns, cursor);
        // One number, such as the count of chips, is not worth a line on a small screen.
        let asked = layout.reachable.iter().filter(|(index, _)| {
            !table.expected[*index].is_empty()
                && (height > 30 || table.columns[*index].worst.is_some())
        });
        parts.push(Part {
            table,
            rows,
            first,
            has_golden_row: asked.count() > 0,
            layout,
        });
    }
    let latest = board
        .changes
        .first()
        .filter(|change| state.now.duration_since(change.at) < MARKED_FOR);
    let gap = usize::from(height > 36);
    let needed: usize = parts
        .iter()
        .map(|part| part.heading_height() + part.rows.len() + gap)
        .sum::<usize>()
        + usize::from(latest.is_some());
    headlines(
        sheet,
        state,
        board,
        height
            .saturating_sub(needed + 1)
            .max(FEWEST_FINDINGS)
            .min(height / 3),
    );
    sheet
        .lines
        .extend(latest.map(|change| changes::line(change, false, sheet.width)));
    if parts.is_empty() {
        nothing_here(
            sheet,
            state,
            (
                "No node with an accelerator is listed now.",
                "They appear here as they join. ? says what was not checked.",
            ),
        );
        return;
    }

    // The first part's heading stays on screen, so the offset counts rows only.
    let room = height.saturating_sub(sheet.lines.len());
    let lines_between = |from: usize, to: usize| {
        let touched = parts
            .iter()
            .filter(|part| part.first <= to && from < part.first + part.rows.len());
        touched
            .map(|part| part.heading_height() + gap)
            .sum::<usize>()
            + to
            + 1
            - from
    };
    let last = state.lists.fleet.len() - 1;
    let earliest_showing = |row: usize| {
        (row.saturating_sub(room)..=row)
            .find(|from| lines_between(*from, row) <= room)
            .unwrap_or(row)
    };
    let offset = state.cursors[Tab::Fleet as usize]
        .offset
        .min(selected)
        .max(earliest_showing(selected))
        .min(earliest_showing(last));
    let (mut on_screen, mut headers) = (Vec::new(), Vec::new());
    for part in parts
        .iter()
        .filter(|part| offset < part.first + part.rows.len())
    {
        let is_selected = (part.first..part.first + part.rows.len()).contains(&selected);
        if is_selected {
            headers = std::iter::once(NODES)
                .chain(
                    part.layout
                        .reachable
                        .iter()
                        .map(|(index, _)| part.table.columns[*index].header.as_str()),
                )
                .map(String::from)
                .collect();
        }
        if sheet.lines.len() >= height {
            continue;
        }
        sheet
            .lines
            .extend(std::iter::repeat_n(Line::default(), gap));
        let place = if is_selected && lines_between(0, last) > room {
            format!("{}/{}", selected + 1, last + 1)
        } else {
            String::new()
        };
        heading(sheet, state, part, is_selected, &place);
        for (index, row) in (part.first..)
            .zip(part.rows)
            .skip(offset.saturating_sub(part.first))
            .take(height.saturating_sub(sheet.lines.len()))
        {
            sheet.push_clickable(
                row_line(state, board, part, row, index == selected, sheet.width),
                Clickable::Row(index),
            );
            on_screen.extend(
                row.nodes
                    .iter()
                    .take(8)
                    .map(|node| board.report.nodes[*node].name.clone()),
            );
        }
    }
    state.column = state.column.min(headers.len().saturating_sub(1));
    (
        state.cursors[Tab::Fleet as usize].offset,
        state.on_screen,
        state.headers,
    ) = (offset, on_screen, headers);
}

fn headlines(sheet: &mut Sheet, state: &State, board: &Board, room: usize) {
    let listed: Vec<usize> = board
        .headlines
        .iter()
        .copied()
        .filter(|index| state.lists.findings.binary_search(index).is_ok())
        .collect();
    if listed.is_empty() || room == 0 {
        return;
    }
    let shown = &listed[..listed.len().min(room)];
    let more = if listed.len() > shown.len() {
        format!("{} more under 2", listed.len() - shown.len())
    } else {
        String::new()
    };
    sheet.push(text::rule(
        &format!("Errors and warnings ({})", listed.len()),
        "",
        &more,
        sheet.width,
    ));
    let place_width = findings::place_width(board, shown, sheet.width);
    for index in shown {
        sheet.push_clickable(
            findings::line(board, *index, place_width, false, sheet.width),
            Clickable::Finding(*index),
        );
    }
}

fn heading(sheet: &mut Sheet, state: &State, part: &Part, is_selected: bool, place: &str) {
    let Part { table, layout, .. } = part;
    let golden = table
        .golden
        .as_ref()
        .map_or("no golden".into(), |source| format!("golden: {source}"));
    let hidden = [
        (layout.shown.start > 0).then(|| format!("‹ {}", layout.shown.start)),
        Some(layout.reachable.len() - layout.shown.end)
            .filter(|count| *count > 0)
            .map(|count| format!("{count} more ›")),
    ];
    let right: Vec<String> = hidden
        .into_iter()
        .flatten()
        .chain((!place.is_empty()).then(|| place.into()))
        .collect();
    sheet.push(text::rule(
        &format!("{} ({})", table.machine_type, table.node_count()),
        &golden,
        &right.join("  "),
        sheet.width,
    ));

    let header = |name: &str, position: usize| {
        let arrow = state
            .narrowing
            .sort
            .as_ref()
            .filter(|(sorted, _)| sorted == name)
            .map_or("", |(_, is_reversed)| if *is_reversed { "↓" } else { "↑" });
        span(
            format!("{name}{arrow}"),
            if is_selected && position > 0 && position == state.column {
                ACCENT.reversed()
            } else {
                DIM
            },
        )
    };
    let start = |first: Spans, second: &str| {
        [
            text::cell("", GUTTER, PLAIN),
            text::exactly(first, layout.nodes),
            text::cell(second, layout.workload, DIM),
        ]
        .concat()
    };
    let (mut names, mut wanted) = (
        start(vec![header(NODES, 0)], "WORKLOAD"),
        start(vec![span("golden", ACCENT)], ""),
    );
    for (position, (index, size)) in layout
        .reachable
        .iter()
        .enumerate()
        .take(layout.shown.end)
        .skip(layout.shown.start)
    {
        names.extend(text::exactly(
            vec![
                span(" ", PLAIN),
                header(&table.columns[*index].header, position + 1),
            ],
            *size,
        ));
        // Where a range does not fit, its lower end says the most.
        let expected = &table.expected[*index];
        let expected = if text::width(expected) + 1 > *size {
            expected.split(" <").next().unwrap_or_default()
        } else {
            expected
        };
        wanted.extend(text::cell(&format!(" {expected}"), *size, ACCENT));
    }
    sheet.push(names);
    sheet
        .lines
        .extend(part.has_golden_row.then(|| wanted.into()));
}

fn row_line(
    state: &State,
    board: &Board,
    part: &Part,
    row: &FleetRow,
    is_selected: bool,
    width: usize,
) -> Line<'static> {
    let (table, layout) = (part.table, &part.layout);
    let (look, first) = (&table.rows[row.row].look, &board.report.nodes[row.nodes[0]]);
    let is_marked = state.marked.iter().any(|marked| {
        row.nodes
            .iter()
            .any(|node| board.report.nodes[*node].name == *marked)
    });
    let mut spans = vec![
        span(if is_marked { "●" } else { " " }, ACCENT),
        paint::of_node(look.status, look.worst, look.is_reading).span(),
        span(" ", PLAIN),
    ];
    let count = if row.label.len() >= layout.nodes && row.nodes.len() > 1 {
        format!(" ({})", row.nodes.len())
    } else {
        String::new()
    };
    let label = text::name(&row.label, layout.nodes.saturating_sub(count.len() + 1)) + &count;
    spans.extend(text::cell(
        &label,
        layout.nodes,
        if is_selected { SELECTED } else { PLAIN },
    ));
    spans.extend(text::cell(
        &text::name(&look.workload, layout.workload.saturating_sub(1)),
        layout.workload,
        if look.workload == "-" { DIM } else { PLAIN },
    ));
    if let Some(note) = &look.note {
        spans.push(span(
            format!(" {note}"),
            paint::of_node(look.status, look.worst, false).style,
        ));
        return text::exactly(spans, width).into();
    }
    for (index, size) in &layout.reachable[layout.shown.clone()] {
        let (cell, room) = (&look.cells[*index], size.saturating_sub(2));
        let sign = paint::of_mark(cell.mark);
        let usual = || {
            table
                .rows
                .iter()
                .filter(|other| other.look.cells[*index].mark == Mark::Fine)
                .max_by_key(|other| other.nodes.len())
                .map(|other| other.look.cells[*index].text.as_str())
        };
        spans.push(sign.span());
        spans.extend(match row.was.get(index) {
            Some(old) => text::exactly(
                vec![
                    span(
                        text::name(old, room.saturating_sub(text::width(&cell.text) + 1)),
                        DIM,
                    ),
                    paint::CHANGED.span(),
                    span(&cell.text, sign.style.patch(BOLD)),
                ],
                room,
            ),
            None if matches!(cell.mark, Mark::Info | Mark::Warning | Mark::Error) => {
                text::contrasted(
                    &cell.text,
                    usual().unwrap_or(&table.expected[*index]),
                    room,
                    sign.style,
                )
            }
            None => text::cell(&text::name(&cell.text, room), room, sign.style),
        });
        spans.push(span(" ", PLAIN));
    }
    // Old values say how old they are, at the row's end, over whatever is there.
    let age = first
        .read_at
        .filter(|_| look.cells.iter().any(|cell| cell.mark == Mark::Stale))
        .map(|at| {
            format!(
                " {} old ",
                text::age(state.now.duration_since(at).as_secs())
            )
        });
    match age {
        Some(age) => [
            text::exactly(spans, width.saturating_sub(age.len())),
            vec![span(age, paint::UNSURE)],
        ]
        .concat()
        .into(),
        None => spans.into(),
    }
}
