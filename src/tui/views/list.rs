//! What the tabs' lists share.

use std::ops::Range;

use super::sheet::Sheet;
use crate::model::Status;
use crate::tui::state::State;
use crate::tui::text;

/// Writes a list's heading, and returns the rows that show in `room` lines. The list scrolls as
/// little as keeps the selection among them.
pub fn heading(
    sheet: &mut Sheet,
    state: &State,
    [title, note]: [&str; 2],
    length: usize,
    room: usize,
) -> Range<usize> {
    let cursor = state.cursor();
    let room = room.max(1);
    let position = if length > room {
        format!("{}/{length}", cursor.index + 1)
    } else {
        String::new()
    };
    sheet.push(text::rule(title, note, &position, sheet.width));
    let earliest = (cursor.index + 1).saturating_sub(room);
    let first = cursor
        .offset
        .clamp(earliest, cursor.index)
        .min(length.saturating_sub(room));
    sheet.first_shown = first;
    first..length.min(first + room)
}

/// Says why a list is empty. The words that are given stand where nothing narrows the list.
pub fn explain_empty(sheet: &mut Sheet, state: &State, happening: &str, to_try: &str) {
    let narrowing = &state.narrowing;
    let is_unjudged = state
        .report()
        .is_some_and(|report| report.status == Status::Unjudged);
    if !narrowing.filter.is_empty() {
        sheet.explain(
            &format!("Nothing here matches /{}", narrowing.filter),
            "esc clears the filter.",
        );
    } else if narrowing.faults_only && is_unjudged {
        sheet.explain("Nothing was judged.", "ctrl-z shows what was read.");
    } else if narrowing.faults_only {
        sheet.explain("Nothing here is at fault.", "ctrl-z shows the rest.");
    } else if state.audit.is_listing {
        sheet.explain(
            "Listing the cluster…",
            "If this lasts, the API server or an auth plugin is slow: try kubectl in another window. q quits.",
        );
    } else {
        sheet.explain(happening, to_try);
    }
}
