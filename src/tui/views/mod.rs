//! One file a view. Each writes lines of text on a sheet; this file puts them on the frame.
//!
//! ```text
//!  header: cluster, counts, age; tabs; what is degraded
//!  body:   a tab, or the page that lies over it
//!  footer: keys, the filter being typed, or a message
//! ```

mod causes;
mod changes;
mod clipboard;
mod diff;
mod findings;
mod fleet;
mod fleet_columns;
mod fleet_table;
mod footer;
mod grid;
mod header;
mod help;
mod jobs;
mod list;
mod log;
mod look;
mod node;
mod node_facts;
mod sheet;
mod value;

pub use header::freshness;
use ratatui::Frame;
use ratatui::layout::Rect;
use ratatui::widgets::Widget;
use sheet::Sheet;

use super::drawn::Drawn;
use super::paint;
use super::place::{About, Tab};
use super::state::State;

pub fn draw(frame: &mut Frame, state: &State) -> Drawn {
    let area = frame.area();
    let width = usize::from(area.width);
    let height = usize::from(area.height);
    let (top, mut clickable) = header::lines(state, width);
    let body_height = height.saturating_sub(top.len() + 1);
    let body = match state.pages.last() {
        Some(page) => page_at(state, &page.about, width, body_height, page.scroll),
        None => tab(state, width, body_height),
    };

    let buffer = frame.buffer_mut();
    let row = |index: usize| {
        let y = area.y.saturating_add(index.try_into().unwrap_or(u16::MAX));
        Rect::new(area.x, y, area.width, 1).intersection(area)
    };
    for (index, line) in top
        .iter()
        .chain(body.lines.iter().take(body_height))
        .enumerate()
    {
        line.render(row(index), buffer);
    }
    for (index, target) in body.clickable {
        if index < body_height {
            clickable.push((row(top.len() + index), target));
        }
    }
    if height > top.len() {
        footer::line(state, width).render(row(height - 1), buffer);
    }
    if let Some(offers) = &state.copying {
        clipboard::draw(offers, area, buffer);
    }
    paint::adapt(buffer, state.options.has_color, state.has_unicode);
    Drawn {
        page_height: body_height.saturating_sub(2),
        clickable,
        first_shown: body.first_shown,
        sections: body.sections,
        fleet: body.fleet,
    }
}

fn tab(state: &State, width: usize, height: usize) -> Sheet {
    let mut sheet = Sheet::new(width, 0..height);
    match (&state.board, state.tab) {
        (None, _) => waiting(&mut sheet, state),
        (Some(board), Tab::Fleet) => fleet::write(&mut sheet, state, board),
        (Some(board), Tab::Causes) => causes::write(&mut sheet, state, board),
        (Some(board), Tab::Jobs) => jobs::write(&mut sheet, state, board),
        (Some(board), Tab::Changes) => changes::write(&mut sheet, state, board),
    }
    sheet
}

fn page_at(state: &State, about: &About, width: usize, height: usize, scroll: usize) -> Sheet {
    let mut sheet = Sheet::new(width, scroll..scroll + height);
    match (about, &state.board) {
        (About::Help, _) => help::write(&mut sheet, state),
        (_, None) => waiting(&mut sheet, state),
        (About::Node(name), Some(board)) => node::write(&mut sheet, state, board, name),
        (About::Diff(left, right), Some(board)) => {
            diff::write(&mut sheet, state, board, left, right.as_deref());
        }
        (About::Cause(id), Some(board)) => match state.cause(id) {
            Some(cause) => causes::detail(&mut sheet, board, cause),
            None => sheet.explain(
                "This cause is gone: the last read no longer shows it.",
                "esc goes back.",
            ),
        },
        (About::Finding(id), Some(_)) => match state.finding(id) {
            Some(finding) => findings::detail(&mut sheet, finding),
            None => sheet.explain(
                "This finding is gone: the last read no longer shows it.",
                "esc goes back.",
            ),
        },
        (About::Log(job, node), Some(_)) => log::write(&mut sheet, state, job, node),
        (About::Job(id), Some(board)) => match state.job(id) {
            Some(job) => jobs::detail(&mut sheet, state, board, job),
            None => sheet.explain("This job is no longer listed.", "esc goes back."),
        },
    }
    // A long table writes only the rows that show, so a page that was scrolled too far is written again.
    if scroll > sheet.last_scroll() {
        return page_at(state, about, width, height, sheet.last_scroll());
    }
    sheet.cut_to_window();
    sheet
}

fn waiting(sheet: &mut Sheet, state: &State) {
    list::explain_empty(sheet, state, "Waiting for the first report…", "q quits.");
}
