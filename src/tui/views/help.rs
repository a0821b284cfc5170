//! The keys, the glyphs, and what was not checked.

use super::Sheet;
use crate::model::text::printable;
use crate::tui::keys::GROUPS;
use crate::tui::paint::{ACCENT, LEGEND, PLAIN, WARY};
use crate::tui::state::State;
use crate::tui::text::{self, Spans, span};

const KEY_WIDTH: usize = 15;
const COLUMN_WIDTH: usize = 78;

pub fn write(sheet: &mut Sheet, state: &State) {
    for (title, bindings) in GROUPS {
        sheet.section(title, "");
        let entry = |binding: &crate::tui::keys::Binding| {
            [
                text::cell(&format!("   {}", binding.keys.join(" ")), KEY_WIDTH, ACCENT),
                vec![span(binding.help, PLAIN)],
            ]
            .concat()
        };
        let widest = bindings
            .iter()
            .map(|binding| binding.help.len() + KEY_WIDTH)
            .max()
            .unwrap_or(0)
            .min(COLUMN_WIDTH);
        for line in bindings.chunks((sheet.width / widest).max(1)) {
            sheet.push(
                line.iter()
                    .flat_map(|binding| text::exactly(entry(binding), widest))
                    .collect::<Spans>(),
            );
        }
    }
    sheet.section("Signs", "");
    for line in LEGEND.chunks((sheet.width / 19).max(1)) {
        sheet.push(
            line.iter()
                .flat_map(|(sign, meaning)| {
                    text::exactly(
                        vec![
                            span("   ", PLAIN),
                            sign.span(),
                            span(format!(" {meaning}"), PLAIN),
                        ],
                        19,
                    )
                })
                .collect::<Spans>(),
        );
    }
    let Some(board) = &state.board else { return };
    let report = &board.report;
    if report.degraded.len() + report.gaps.len() + report.unchecked.len() > 0 {
        sheet.section("Not checked", "");
    }
    for warning in report.degraded.iter().chain(&report.gaps) {
        sheet.field("degraded", &printable(warning), WARY);
    }
    for (unchecked, place) in report
        .unchecked
        .iter()
        .zip(&board.unchecked_places)
        .take(200)
    {
        let nodes = if place.is_empty() {
            String::new()
        } else {
            format!(" on {}", text::name(place, 60))
        };
        sheet.lines.extend(text::labelled(
            Vec::new(),
            3,
            &printable(&format!("{}{nodes}: {}", unchecked.check, unchecked.reason)),
            PLAIN,
            sheet.width,
        ));
    }
}
