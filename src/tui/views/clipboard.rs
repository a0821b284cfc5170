//! ```text
//! ┌ Copied ─────────────────────────────┐
//! │ › nodes   mega-3                    │
//! │   cordon  kubectl cordon mega-3     │
//! │   Draining hits research/llama      │
//! └ c copies the next; esc closes ──────┘
//! ```

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;
use ratatui::widgets::{Block, Clear, Paragraph, Widget};

use crate::tui::offers::Offers;
use crate::tui::paint::{ACCENT, BOLD, DIM, PLAIN, WARY};
use crate::tui::text::{self, span};

pub fn draw(offers: &Offers, screen: Rect, buffer: &mut Buffer) {
    let width = screen.width.min(120);
    let room = usize::from(width).saturating_sub(3);
    let item = |(index, (name, text)): (usize, &(&str, String))| -> Line {
        let (pointer, style) = if index == offers.chosen {
            ("›", BOLD)
        } else {
            (" ", PLAIN)
        };
        text::exactly(
            vec![
                span(format!(" {pointer} {name:<8}"), ACCENT),
                span(text.replace('\n', " "), style),
            ],
            room,
        )
        .into()
    };
    let mut lines: Vec<Line> = offers.items.iter().enumerate().map(item).collect();
    if let Some(jobs) = &offers.jobs {
        let warning = format!("   Draining these nodes hits {jobs}");
        lines.push(text::cell(&warning, room, WARY).into());
    }

    let height = u16::try_from(lines.len() + 2).unwrap_or(u16::MAX);
    let area = Rect::new(
        screen.x,
        screen.bottom().saturating_sub(height),
        width,
        height,
    )
    .intersection(screen);
    let frame = Block::bordered()
        .border_style(DIM)
        .title(span(" Copied ", BOLD.not_dim()))
        .title_bottom(" c copies the next; esc closes. goldiff never runs these ");
    Clear.render(
        Rect {
            width: screen.width,
            ..area
        },
        buffer,
    );
    Paragraph::new(lines).block(frame).render(area, buffer);
}
