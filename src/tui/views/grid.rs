//! ```text
//!    RANKS   NODES       NCCL    PLUGIN  NCCL_PROTO
//!  ✗ 1       mega-3     ✗2.21.5 ✗v10    ✗Simple
//!  ✓ 0,2-3   mega-[0-2]  2.26.2  v8      Simple,LL128
//! ```

use ratatui::text::Line;

use super::sheet::Sheet;
use super::value;
use crate::model::text::printable;
use crate::tui::grid::{Grid, GridRow};
use crate::tui::paint::{DIM, PLAIN};
use crate::tui::text::{self, span};

/// A space, the row's sign, and a space.
const GUTTER: usize = 3;
const WIDEST_VALUE: usize = 32;

/// The width of each column that shows, with the space after it.
struct Widths {
    labels: Vec<usize>,
    facts: Vec<usize>,
}

impl Widths {
    fn of(grid: &Grid, room: usize) -> Self {
        let labels: Vec<usize> = grid
            .labels
            .iter()
            .map(|column| column.width.min(room / 4) + 1)
            .collect();
        let mut used = GUTTER + labels.iter().sum::<usize>();
        let mut facts = Vec::new();
        for column in &grid.facts {
            // A fact's cell starts with its own sign.
            let width = 1 + column.width.min(WIDEST_VALUE) + 1;
            used += width;
            if used > room + 1 && !facts.is_empty() {
                break;
            }
            facts.push(width);
        }
        Self { labels, facts }
    }
}

pub fn write(sheet: &mut Sheet, grid: &Grid) {
    let room = sheet.width;
    let widths = Widths::of(grid, room);
    let mut headers = text::cell("", GUTTER, PLAIN);
    for (column, width) in grid.labels.iter().zip(&widths.labels) {
        headers.extend(text::cell(&column.header, *width, DIM));
    }
    for (column, width) in grid.facts.iter().zip(&widths.facts) {
        headers.extend(text::cell(&format!(" {}", column.header), *width, DIM));
    }
    sheet.push(headers);
    for row in &grid.rows {
        sheet.push_lazily(|| line(grid, row, &widths));
    }
    let left_out = grid.facts[widths.facts.len()..]
        .iter()
        .filter(|column| column.is_telling);
    let names: Vec<&str> = left_out.map(|column| column.header.as_str()).collect();
    if !names.is_empty() {
        sheet.field("no room", &printable(&names.join(", ")), DIM);
    }
}

fn line(grid: &Grid, row: &GridRow, widths: &Widths) -> Line<'static> {
    let mut spans = vec![span(" ", PLAIN), row.sign.span(), span(" ", PLAIN)];
    for (label, width) in row.labels.iter().zip(&widths.labels) {
        spans.extend(text::cell(&text::name(label, width - 1), *width, PLAIN));
    }
    for ((cell, column), width) in row.cells.iter().zip(&grid.facts).zip(&widths.facts) {
        let contrast = if cell.state.has_finding() {
            &column.contrast
        } else {
            ""
        };
        spans.extend(value::signed(cell, contrast, *width));
    }
    spans.into()
}
