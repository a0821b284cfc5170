//! One file a view. Each makes lines of text; this file puts them on the frame.
//!
//! ```text
//!  header: cluster, counts, age; tabs; what is degraded
//!  body:   a tab, or the page that lies over it
//!  footer: keys, the filter being typed, or a message
//! ```

mod changes;
mod clipboard;
mod diff;
mod facts;
mod findings;
mod fleet;
mod fleet_columns;
mod footer;
mod header;
mod help;
mod jobs;
mod node;
mod ranks;

pub use header::freshness;
use ratatui::Frame;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;
use ratatui::widgets::Widget;

use super::paint::{self, BOLD, DIM};
use super::state::{Clickable, Cursor, State, Tab, Topic};
use super::text::{self, span};

/// Lines, some of which answer to a click or start a section.
#[derive(Default)]
pub struct Sheet {
    width: usize,
    lines: Vec<Line<'static>>,
    clickable: Vec<(usize, Clickable)>,
    sections: Vec<usize>,
}

impl Sheet {
    fn new(width: usize) -> Self {
        Self {
            width,
            ..Self::default()
        }
    }

    fn push(&mut self, line: impl Into<Line<'static>>) {
        self.lines.push(line.into());
    }

    fn push_clickable(&mut self, line: impl Into<Line<'static>>, target: Clickable) {
        self.clickable.push((self.lines.len(), target));
        self.push(line);
    }

    fn section(&mut self, title: &str, note: &str) {
        self.sections.push(self.lines.len());
        self.push(text::rule(title, note, "", self.width));
    }

    /// Wrapped text beside a dim label.
    fn field(&mut self, label: &str, value: &str, style: ratatui::style::Style) {
        self.lines.extend(text::labelled(
            vec![span(format!("   {label}"), DIM)],
            12,
            value,
            style,
            self.width,
        ));
    }

    /// Says what is happening, and what to try.
    fn explain(&mut self, happening: &str, to_try: &str) {
        self.push("");
        self.lines
            .extend(text::labelled(Vec::new(), 3, happening, BOLD, self.width));
        self.lines
            .extend(text::labelled(Vec::new(), 3, to_try, DIM, self.width));
    }

    /// Adds what fits of `pane` in the lines that are left of `height`.
    fn attach(&mut self, mut pane: Self, height: usize) {
        let room = height.saturating_sub(self.lines.len());
        if pane.lines.len() > room && room > 0 {
            pane.lines.truncate(room - 1);
            pane.push(span("   … enter shows all of it", DIM));
        }
        self.lines.extend(pane.lines);
    }
}

/// The rows of a list that show, scrolled as little as keeps the selection among them.
fn window(cursor: &mut Cursor, length: usize, height: usize) -> std::ops::Range<usize> {
    cursor.offset = cursor
        .offset
        .min(cursor.index)
        .max((cursor.index + 1).saturating_sub(height))
        .min(length.saturating_sub(height));
    cursor.offset..length.min(cursor.offset + height)
}

/// `3/40`, where a list is longer than what shows.
fn position(cursor: &Cursor, length: usize, height: usize) -> String {
    if length > height {
        format!("{}/{length}", cursor.index + 1)
    } else {
        String::new()
    }
}

fn nothing_here(sheet: &mut Sheet, state: &State, (happening, to_try): (&str, &str)) {
    match &state.narrowing {
        narrowing if !narrowing.filter.is_empty() => {
            sheet.explain(&format!("Nothing here matches /{}", narrowing.filter), "esc clears the filter.");
        }
        narrowing if narrowing.faults_only => sheet.explain("Nothing here is at fault.", "ctrl-z shows the rest."),
        _ if state.audit.is_listing => sheet.explain(
            "Listing the cluster…",
            "If this lasts, the API server or an auth plugin is slow: try kubectl in another window. q quits.",
        ),
        _ => sheet.explain(happening, to_try),
    }
}

pub fn draw(frame: &mut Frame, state: &mut State) {
    let area = frame.area();
    let (width, height) = (usize::from(area.width), usize::from(area.height));
    state.clickable.clear();
    let top = header::lines(state, width);
    let body_height = height.saturating_sub(top.len() + 1);
    state.page_height = body_height.saturating_sub(2);
    let body = body(state, width, body_height);

    let buffer = frame.buffer_mut();
    let row = |index: usize| {
        Rect::new(
            area.x,
            area.y.saturating_add(index.try_into().unwrap_or(u16::MAX)),
            area.width,
            1,
        )
        .intersection(area)
    };
    let put = |line: &Line, index: usize, buffer: &mut Buffer| line.render(row(index), buffer);
    for (index, line) in top
        .iter()
        .chain(body.lines.iter().take(body_height))
        .enumerate()
    {
        put(line, index, buffer);
    }
    state.clickable.extend(
        body.clickable
            .into_iter()
            .filter(|(index, _)| *index < body_height)
            .map(|(index, target)| (row(top.len() + index), target)),
    );
    if height > top.len() {
        put(&footer::line(state, width), height - 1, buffer);
    }
    if let Some(choices) = &state.copying {
        clipboard::draw(choices, area, buffer);
    }
    paint::adapt(buffer, state.options.has_color, state.has_unicode);
}

fn body(state: &mut State, width: usize, height: usize) -> Sheet {
    let mut sheet = Sheet::new(width);
    let board = state.board.clone();
    match (state.pages.last().map(|page| page.topic.clone()), &board) {
        (Some(Topic::Help), _) => help::write(&mut sheet, state),
        (_, None) => nothing_here(
            &mut sheet,
            state,
            ("Waiting for the first report…", "q quits."),
        ),
        (Some(Topic::Node(name)), Some(board)) => node::write(&mut sheet, state, board, &name),
        (Some(Topic::Diff(left, right)), Some(board)) => {
            diff::write(&mut sheet, state, board, &left, right.as_deref())
        }
        (Some(Topic::Finding(id)), Some(_)) => match state.finding(&id) {
            Some(finding) => findings::detail(&mut sheet, finding),
            None => sheet.explain(
                "This finding is gone: the last read no longer shows it.",
                "esc goes back.",
            ),
        },
        (Some(Topic::Job(id)), Some(board)) => match state.job(&id) {
            Some(job) => jobs::detail(&mut sheet, board, job, state.narrowing.is_unfolded),
            None => sheet.explain("This job is no longer listed.", "esc goes back."),
        },
        (None, Some(board)) => match state.tab {
            Tab::Fleet => fleet::write(&mut sheet, state, board, height),
            Tab::Findings => findings::write(&mut sheet, state, board, height),
            Tab::Jobs => jobs::write(&mut sheet, state, board, height),
            Tab::Changes => changes::write(&mut sheet, state, board, height),
        },
    }
    if let Some(page) = state.pages.last_mut() {
        let last_scroll = sheet.lines.len().saturating_sub(height);
        page.scroll = page.scroll.min(last_scroll);
        page.sections = sheet
            .sections
            .iter()
            .map(|start| last_scroll.min(*start))
            .collect();
        sheet.lines.drain(..page.scroll);
        if sheet.lines.len() > height && height > 2 {
            let below = sheet.lines.len() + 1 - height;
            sheet.lines[height - 1] = span(format!("   ↓ {below} more lines"), DIM).into();
        }
    }
    sheet
}
