//! The lines that a view writes.

use std::ops::Range;

use ratatui::style::Style;
use ratatui::text::Line;

use crate::tui::drawn::{Clickable, DrawnFleet};
use crate::tui::paint::{BOLD, DIM};
use crate::tui::text::{self, span};

/// Lines, some of which answer to a click or start a section.
#[derive(Default)]
pub struct Sheet {
    pub width: usize,
    /// The lines that will show.
    window: Range<usize>,
    pub lines: Vec<Line<'static>>,
    pub clickable: Vec<(usize, Clickable)>,
    pub sections: Vec<usize>,
    /// The first line of a page, or the first row of a tab's list, that shows.
    pub first_shown: usize,
    pub fleet: Option<DrawnFleet>,
}

impl Sheet {
    /// The column at which a field's text starts.
    pub const FIELD_INDENT: usize = 12;

    pub fn new(width: usize, window: Range<usize>) -> Self {
        Self {
            width,
            window,
            ..Self::default()
        }
    }

    pub fn height(&self) -> usize {
        self.window.len()
    }

    /// How many more lines will show.
    pub fn room(&self) -> usize {
        self.window.end.saturating_sub(self.lines.len())
    }

    pub fn push(&mut self, line: impl Into<Line<'static>>) {
        self.lines.push(line.into());
    }

    /// Makes the line only if it will show.
    pub fn push_lazily(&mut self, line: impl FnOnce() -> Line<'static>) {
        let shows = self.window.contains(&self.lines.len());
        self.push(if shows { line() } else { Line::default() });
    }

    pub fn push_clickable(&mut self, line: impl Into<Line<'static>>, target: Clickable) {
        self.clickable.push((self.lines.len(), target));
        self.push(line);
    }

    pub fn section(&mut self, title: &str, note: &str) {
        self.sections.push(self.lines.len());
        self.push(text::rule(title, note, "", self.width));
    }

    /// Wrapped text beside a dim label.
    pub fn field(&mut self, label: &str, value: &str, style: Style) {
        let label = vec![span(format!("   {label}"), DIM)];
        self.lines.extend(text::labelled(
            label,
            Self::FIELD_INDENT,
            value,
            style,
            self.width,
        ));
    }

    pub fn paragraph(&mut self, indent: usize, words: &str, style: Style) {
        self.lines
            .extend(text::labelled(Vec::new(), indent, words, style, self.width));
    }

    /// Says what is happening, and what to try.
    pub fn explain(&mut self, happening: &str, to_try: &str) {
        self.push("");
        self.paragraph(3, happening, BOLD);
        self.paragraph(3, to_try, DIM);
    }

    /// Fills the lines that are left with the start of what `write` writes.
    pub fn preview(&mut self, write: impl FnOnce(&mut Self)) {
        let room = self.room();
        let mut pane = Self::new(self.width, 0..room);
        write(&mut pane);
        if pane.lines.len() > room && room > 0 {
            pane.lines.truncate(room - 1);
            pane.push(span("   … enter shows all of it", DIM));
        }
        self.lines.extend(pane.lines);
    }

    /// The scroll at which the last line is at the bottom.
    pub fn last_scroll(&self) -> usize {
        self.lines.len().saturating_sub(self.height())
    }

    /// Drops the lines above the window, and says how many lie below it.
    pub fn cut_to_window(&mut self) {
        let last_scroll = self.last_scroll();
        for start in &mut self.sections {
            *start = last_scroll.min(*start);
        }
        self.first_shown = self.window.start;
        self.lines.drain(..self.window.start);
        let height = self.height();
        if self.lines.len() > height && height > 2 {
            let below = self.lines.len() + 1 - height;
            self.lines[height - 1] = span(format!("   ↓ {below} more lines"), DIM).into();
        }
    }
}
