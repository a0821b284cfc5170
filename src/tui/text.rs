//! Fitting text into columns, by its width on the screen. Whatever passes through here is printable.

use ratatui::style::{Modifier, Style};
use ratatui::text::{Line, Span};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::paint::{BOLD, DIM};
use crate::model::text::printable;

pub type Spans = Vec<Span<'static>>;

pub fn span(text: impl AsRef<str>, style: Style) -> Span<'static> {
    Span::styled(printable(text.as_ref()).into_owned(), style)
}

pub fn width(text: &str) -> usize {
    printable(text).width()
}

/// How many bytes of these characters fit.
fn fitting(characters: impl Iterator<Item = char>, room: usize) -> usize {
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used <= room
    };
    characters.take_while(fits).map(char::len_utf8).sum()
}

fn head(text: &str, room: usize) -> String {
    if text.width() <= room {
        text.into()
    } else if room == 0 {
        String::new()
    } else {
        format!("{}…", &text[..fitting(text.chars(), room - 1)])
    }
}

fn tail(text: &str, room: usize) -> String {
    if text.width() <= room {
        text.into()
    } else if room == 0 {
        String::new()
    } else {
        format!(
            "…{}",
            &text[text.len() - fitting(text.chars().rev(), room - 1)..]
        )
    }
}

/// Exactly `room` wide: cut at its end, or padded.
pub fn exactly(spans: Spans, room: usize) -> Spans {
    let mut fitted = Vec::with_capacity(spans.len() + 1);
    let mut left = room;
    let is_cut = spans.iter().map(Span::width).sum::<usize>() > room;
    for span in spans {
        if is_cut && span.width() >= left {
            let kept = Span::styled(head(&format!("{}  ", span.content), left), span.style);
            left = left.saturating_sub(kept.width());
            fitted.push(kept);
            break;
        }
        left = left.saturating_sub(span.width());
        fitted.push(span);
    }
    fitted.push(Span::raw(" ".repeat(left)));
    fitted
}

pub fn cell(text: &str, room: usize, style: Style) -> Spans {
    exactly(vec![span(text, style)], room)
}

/// Cut in its middle: names and paths differ at their ends.
pub fn name(text: &str, room: usize) -> String {
    let text = printable(text);
    if text.width() <= room {
        return text.into_owned();
    }
    let start = &text[..fitting(text.chars(), room / 3)];
    format!(
        "{start}{}",
        tail(&text[start.len()..], room.saturating_sub(start.width()))
    )
}

/// `value` with the part in which it differs from `other` underlined. That part is what stays when it is cut.
pub fn contrasted(value: &str, other: &str, room: usize, style: Style) -> Spans {
    let value = printable(value);
    let other = printable(other);
    let is_boundary = |c: char| !c.is_alphanumeric();
    let shared = |a: &mut dyn Iterator<Item = char>, b: &mut dyn Iterator<Item = char>| {
        a.zip(b)
            .take_while(|(a, b)| a == b)
            .map(|(c, _)| c.len_utf8())
            .sum::<usize>()
    };
    // Whole words differ, not single digits.
    let start = value[..shared(&mut value.chars(), &mut other.chars())]
        .trim_end_matches(|c| !is_boundary(c))
        .len();
    let same_end = shared(
        &mut value[start..].chars().rev(),
        &mut other[start..].chars().rev(),
    );
    let end = value.len()
        - value[value.len() - same_end..]
            .trim_start_matches(|c| !is_boundary(c))
            .len();
    if value == other || other.is_empty() || start >= end || (start == 0 && end == value.len()) {
        return exactly(vec![Span::styled(name(&value, room), style)], room);
    }
    let before = &value[..start];
    let differing = &value[start..end];
    let after = &value[end..];
    let spare = room.saturating_sub(differing.width());
    let for_before = before
        .width()
        .min(spare - after.width().min(spare / 2))
        .max(usize::from(start > 0));
    let emphasis = style.add_modifier(Modifier::BOLD | Modifier::UNDERLINED);
    exactly(
        vec![
            Span::styled(tail(before, for_before), style),
            Span::styled(differing.to_owned(), emphasis),
            Span::styled(after.to_owned(), style),
        ],
        room,
    )
}

/// Breaks at spaces where it can. A line of `text` keeps its indentation, as YAML needs.
pub fn wrap(text: &str, room: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for line in text.split('\n').map(printable) {
        let mut rest: &str = &line;
        loop {
            let fits =
                fitting(rest.chars(), room).max(rest.chars().next().map_or(0, char::len_utf8));
            if fits == rest.len() {
                break lines.push(rest.to_owned());
            }
            let space = if rest[fits..].starts_with(' ') {
                Some(fits)
            } else {
                rest[..fits].rfind(' ').filter(|space| *space > 0)
            };
            // A path that is too long for any line breaks after a slash.
            let is_worth_it = |space: &usize| {
                rest[space + 1..]
                    .split(' ')
                    .next()
                    .is_some_and(|word| word.width() <= room)
            };
            let slash = || {
                rest[..fits]
                    .rfind('/')
                    .map(|slash| slash + 1)
                    .filter(|end| *end > fits / 2)
            };
            let end = space.filter(is_worth_it).or_else(slash).unwrap_or(fits);
            lines.push(rest[..end].to_owned());
            rest = rest[end..].strip_prefix(' ').unwrap_or(&rest[end..]);
        }
    }
    lines
}

/// `text` wrapped beside a label of fixed width.
pub fn labelled(
    label: Spans,
    indent: usize,
    text: &str,
    style: Style,
    room: usize,
) -> Vec<Line<'static>> {
    let mut label = Some(label);
    let line = |text: String| {
        Line::from(
            [
                exactly(label.take().unwrap_or_default(), indent),
                vec![Span::styled(text, style)],
            ]
            .concat(),
        )
    };
    wrap(text, room.saturating_sub(indent + 1).max(1))
        .into_iter()
        .map(line)
        .collect()
}

/// `─ title  note ──────── right ─`
pub fn rule(title: &str, note: &str, right: &str, room: usize) -> Line<'static> {
    let right = if right.is_empty() {
        String::new()
    } else {
        format!(" {right} ─")
    };
    let room_for_note = room.saturating_sub(width(title) + width(&right) + 6);
    let note = if note.is_empty() || room_for_note < 8 {
        " ".into()
    } else {
        format!("  {} ", name(note, room_for_note))
    };
    let fill = "─".repeat(room.saturating_sub(2 + width(title) + width(&note) + width(&right)));
    Line::from(exactly(
        vec![
            span("─ ", DIM),
            span(title, BOLD),
            span(note + &fill + &right, DIM),
        ],
        room,
    ))
}

/// `4s`, `3m`, `2h`.
pub fn age(seconds: i64) -> String {
    match seconds.max(0) {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn the_part_that_differs_is_the_part_that_is_kept() {
        let spans = contrasted(
            "/usr/local/lib/python3.11/site-packages/old/lib/x.so",
            "/usr/local/lib/python3.11/site-packages/new/lib/x.so",
            16,
            DIM,
        );
        assert_eq!(Line::from(spans.clone()).to_string(), "…kages/old/lib/…");
        assert!(
            spans.iter().any(|span| span.content == "old"
                && span.style.add_modifier.contains(Modifier::UNDERLINED))
        );
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn wide_characters_keep_a_column_straight(value in "[a.é日本\x1b]{0,20}", other in "[a.é日本]{0,20}", room in 0..24usize) {
            prop_assert_eq!(Line::from(cell(&value, room, DIM)).width(), room);
            prop_assert_eq!(Line::from(contrasted(&value, &other, room, DIM)).width(), room);
            prop_assert!(wrap(&value, room.max(2)).iter().all(|line| line.width() <= room.max(2)));
        }
    }
}
