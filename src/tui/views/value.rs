//! One fact's cell in any table.

use crate::report::cell::Cell;
use crate::tui::paint::{self, PLAIN};
use crate::tui::text::{self, Spans, span};

/// Its sign, its text and a space, in `width` columns. Where it differs from `contrast` it is underlined.
pub fn signed(cell: &Cell, contrast: &str, width: usize) -> Spans {
    let sign = paint::of_cell(cell.state);
    let mut spans = vec![sign.span()];
    spans.extend(text::contrasted(
        &cell.text,
        contrast,
        width.saturating_sub(2),
        sign.style,
    ));
    spans.push(span(" ", PLAIN));
    spans
}
