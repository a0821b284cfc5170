//! Glyphs and colours. Every state has both, and only the terminal's own palette is used, so light and dark both read.

use ratatui::buffer::Buffer;
use ratatui::style::{Color, Style};
use ratatui::text::Span;
use unicode_width::UnicodeWidthStr;

use crate::model::{JobState, Severity, Status, Verdict};
use crate::report::cell::CellState;

pub const PLAIN: Style = Style::new();
pub const DIM: Style = Style::new().dim();
pub const BOLD: Style = Style::new().bold();
pub const GOOD: Style = Style::new().fg(Color::Green);
pub const BAD: Style = Style::new().fg(Color::Red);
pub const WARY: Style = Style::new().fg(Color::Yellow);
pub const UNSURE: Style = Style::new().fg(Color::Magenta);
pub const ACCENT: Style = Style::new().fg(Color::Cyan);
pub const SELECTED: Style = Style::new().reversed().bold();

#[derive(Clone, Copy)]
pub struct Sign {
    pub glyph: &'static str,
    pub style: Style,
}

impl Sign {
    pub fn span(self) -> Span<'static> {
        Span::styled(self.glyph, self.style)
    }
}

const fn sign(glyph: &'static str, style: Style) -> Sign {
    Sign { glyph, style }
}

pub const BLANK: Sign = sign(" ", PLAIN);
pub const OK: Sign = sign("✓", GOOD);
pub const ERROR: Sign = sign("✗", BAD);
pub const WARNING: Sign = sign("!", WARY);
pub const INFO: Sign = sign("·", ACCENT);
pub const SHARED: Sign = sign("=", ACCENT);
pub const CORDONED: Sign = sign("⊘", WARY);
pub const UNKNOWN: Sign = sign("?", UNSURE);
pub const READING: Sign = sign("…", DIM);
pub const ABSENT: Sign = sign("∅", DIM);
pub const NOT_APPLICABLE: Sign = sign("-", DIM);
pub const RANK: Sign = sign("▪", DIM);
pub const CHANGED: Sign = sign("→", ACCENT);

pub const LEGEND: &[(Sign, &str)] = &[
    (OK, "ok"),
    (ERROR, "error"),
    (WARNING, "warning"),
    (INFO, "info"),
    (SHARED, "not the odd one"),
    (CORDONED, "cordoned"),
    (UNKNOWN, "unknown"),
    (ABSENT, "absent"),
    (NOT_APPLICABLE, "not applicable"),
    (READING, "still reading"),
    (CHANGED, "just changed"),
    (sign("~", PLAIN), "predicted"),
];

pub fn of_severity(severity: Severity) -> Sign {
    match severity {
        Severity::Error => ERROR,
        Severity::Warning => WARNING,
        Severity::Info => INFO,
    }
}

pub fn of_node(status: Status, worst: Option<Verdict>, is_reading: bool) -> Sign {
    match status {
        Status::Drift if worst == Some(Verdict::Warning) => WARNING,
        Status::Drift if worst == Some(Verdict::Error) => ERROR,
        // It is at fault only in what its peers share, or for a difference that another has caused.
        Status::Drift if worst == Some(Verdict::Missing) => UNKNOWN,
        Status::Drift => SHARED,
        _ if is_reading => READING,
        Status::Unknown => UNKNOWN,
        Status::Ok => OK,
        Status::Unjudged | Status::Skipped => NOT_APPLICABLE,
    }
}

/// A cell without a verdict has no glyph, which keeps the table calm.
pub fn of_cell(state: CellState) -> Sign {
    match state {
        CellState::Known => BLANK,
        CellState::NotApplicable => sign(" ", DIM),
        CellState::Absent => ABSENT,
        CellState::Info => INFO,
        CellState::Reading => READING,
        CellState::Stale => sign("?", DIM),
        CellState::Unknown => UNKNOWN,
        CellState::Warning => WARNING,
        CellState::Error => ERROR,
    }
}

pub fn of_job(state: JobState) -> Style {
    match state {
        JobState::Running => GOOD,
        JobState::Failed | JobState::Preempted => BAD,
        JobState::Starting | JobState::Stopping => WARY,
        JobState::Unknown => UNSURE,
        JobState::Finished | JobState::Suspended => DIM,
    }
}

const ASCII: &[(&str, &str)] = &[
    ("✓", "+"),
    ("✗", "x"),
    ("·", "."),
    ("…", "~"),
    ("∅", "o"),
    ("⊘", "#"),
    ("→", ">"),
    ("▪", "."),
    ("─", "-"),
    ("│", "|"),
    ("┌", "+"),
    ("┐", "+"),
    ("└", "+"),
    ("┘", "+"),
    ("›", ">"),
    ("‹", "<"),
    ("●", "*"),
    ("↑", "^"),
    ("↓", "v"),
];

/// Views draw in Unicode and colour. This takes a finished frame down to what the terminal has.
pub fn adapt(buffer: &mut Buffer, has_color: bool, has_unicode: bool) {
    if !has_color {
        for cell in &mut buffer.content {
            cell.fg = Color::Reset;
        }
    }
    if !has_unicode {
        to_ascii(buffer);
    }
}

fn to_ascii(buffer: &mut Buffer) {
    // A wide character covers the cell after its own, which then needs a stand-in too.
    let mut is_covered = false;
    for cell in &mut buffer.content {
        if is_covered || !cell.symbol().is_ascii() {
            is_covered = cell.symbol().width() > 1;
            let stand_in = ASCII.iter().find(|(glyph, _)| *glyph == cell.symbol());
            cell.set_symbol(stand_in.map_or("?", |(_, plain)| plain));
        }
    }
}
