//! The keys, the glyphs, and what was not checked.

use super::sheet::Sheet;
use crate::model::text::printable;
use crate::tui::board::Board;
use crate::tui::keys::{Binding, GROUPS};
use crate::tui::paint::{ACCENT, LEGEND, PLAIN, WARY};
use crate::tui::state::State;
use crate::tui::text::{self, Spans, span};

const KEY_WIDTH: usize = 15;
const COLUMN_WIDTH: usize = 78;
const SIGN_WIDTH: usize = 19;
const MOST_UNCHECKED: usize = 200;

pub fn write(sheet: &mut Sheet, state: &State) {
    for (title, bindings) in GROUPS {
        sheet.section(title, "");
        let widest = bindings.iter().map(|binding| binding.help.len()).max();
        let width = (KEY_WIDTH + widest.unwrap_or(0)).min(COLUMN_WIDTH);
        in_columns(sheet, bindings.iter().map(key).collect(), width);
    }
    sheet.section("Signs", "");
    let signs = LEGEND.iter().map(|(sign, meaning)| {
        vec![
            span("   ", PLAIN),
            sign.span(),
            span(format!(" {meaning}"), PLAIN),
        ]
    });
    in_columns(sheet, signs.collect(), SIGN_WIDTH);
    if let Some(board) = &state.board {
        not_checked(sheet, board);
    }
}

fn key(binding: &Binding) -> Spans {
    let mut spans = text::cell(&format!("   {}", binding.keys.join(" ")), KEY_WIDTH, ACCENT);
    spans.push(span(binding.help, PLAIN));
    spans
}

/// As many entries on a line as fit.
fn in_columns(sheet: &mut Sheet, mut entries: Vec<Spans>, width: usize) {
    for entry in &mut entries {
        *entry = text::exactly(std::mem::take(entry), width);
    }
    for line in entries.chunks((sheet.width / width).max(1)) {
        sheet.push(line.concat());
    }
}

fn not_checked(sheet: &mut Sheet, board: &Board) {
    let report = &board.report;
    if report.degraded.len() + report.gaps.len() + report.unchecked.len() > 0 {
        sheet.section("Not checked", "");
    }
    for warning in report.degraded.iter().chain(&report.gaps) {
        sheet.field("degraded", &printable(warning), WARY);
    }
    let placed = report.unchecked.iter().zip(&board.unchecked_places);
    for (unchecked, place) in placed.take(MOST_UNCHECKED) {
        let mut check = unchecked.check.clone();
        if !place.is_empty() {
            check = format!("{check} on {}", text::name(place, 60));
        }
        sheet.paragraph(
            3,
            &printable(&format!("{check}: {}", unchecked.reason)),
            PLAIN,
        );
    }
}
