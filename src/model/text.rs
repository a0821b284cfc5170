//! Text that came from a node, made safe to show or to paste into a shell.

use std::borrow::Cow;

/// A sentence quotes this many characters of a value. Real lists of XLA flags stay below it.
pub const LONGEST_VALUE: usize = 2000;

/// Control characters, and those that reorder the text around them or show as nothing.
#[rustfmt::skip]
pub fn is_unprintable(c: char) -> bool {
    c.is_control() || (!c.is_ascii() && matches!(c,
        '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}' | '\u{180b}'..='\u{180f}'
        | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{3164}'
        | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{ffa0}' | '\u{fff0}'..='\u{fffb}' | '\u{fffe}' | '\u{ffff}'
        | '\u{1bca0}'..='\u{1bca3}' | '\u{1d173}'..='\u{1d17a}' | '\u{e0000}'..='\u{e0fff}'
    ))
}

/// `text`, or its two ends and how much lies between them where it has more than `most` characters.
pub fn abridged(text: &str, most: usize) -> Cow<'_, str> {
    let length = text.chars().count();
    if length <= most {
        return Cow::Borrowed(text);
    }
    let kept = most / 4;
    let start: String = text.chars().take(kept).collect();
    let end: String = text.chars().skip(length - kept).collect();
    format!("{start}…({} more characters)…{end}", length - 2 * kept).into()
}

/// One line that cannot move the cursor or restyle a terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unprintable) {
        return Cow::Borrowed(text);
    }
    let mut safe = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if is_unprintable(c) {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    Cow::Owned(safe)
}

/// One shell word that stands for `text`, on one printable line.
pub fn shell_word(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-+=:,./@%".contains(c);
    if !text.is_empty() && text.chars().all(is_plain) {
        return text.into();
    }
    // Backslashes leave the quotes too, since fish reads them as escapes inside.
    let quoted: String = printable(text)
        .chars()
        .map(|c| {
            if matches!(c, '\'' | '\\') {
                format!("'\\{c}'")
            } else {
                c.to_string()
            }
        })
        .collect();
    format!("'{quoted}'")
}

/// A TOML string on one printable line. The `toml` crate will not do: it escapes only ASCII's control
/// characters, and would print a node's bidirectional overrides and C1 controls as they are.
pub fn toml_string(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        _ if is_unprintable(c) && c > '\u{ffff}' => format!("\\U{:08X}", u32::from(c)),
        _ if is_unprintable(c) => format!("\\u{:04X}", u32::from(c)),
        _ => c.to_string(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

pub fn shell_line<S: AsRef<str>>(words: impl IntoIterator<Item = S>) -> String {
    words
        .into_iter()
        .map(|word| shell_word(word.as_ref()))
        .collect::<Vec<_>>()
        .join(" ")
}

/// The last line of a program's error output, where most programs put the cause.
pub fn last_line(stderr: &str) -> String {
    stderr
        .lines()
        .map(str::trim)
        .rfind(|line| !line.is_empty())
        .unwrap_or_default()
        .chars()
        .take(200)
        .collect()
}

/// An error's words, without the `(os error 2)` that ends those of the system.
pub fn without_error_number(error: &impl ToString) -> String {
    let message = error.to_string();
    match message.split_once(" (os error") {
        Some((words, _number)) => words.into(),
        None => message,
    }
}

/// The number of the line that holds this byte.
pub fn line_at(text: &str, offset: usize) -> usize {
    1 + text
        .bytes()
        .take(offset)
        .filter(|byte| *byte == b'\n')
        .count()
}

/// A pattern is a name, or a prefix and `*`.
pub fn fits(name: &str, pattern: &str) -> bool {
    pattern
        .strip_suffix('*')
        .map_or(pattern == name, |prefix| name.starts_with(prefix))
}

pub fn is_glob(name: &str) -> bool {
    name.contains(['*', '?'])
}

/// `1 node`, `2 nodes`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A size in the largest binary unit that keeps it at 1 or more.
pub fn bytes(size: u64) -> String {
    let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
    let unit = units.into_iter().find(|(shift, _)| size >> shift > 0);
    unit.map_or_else(
        || format!("{size} bytes"),
        |(shift, name)| format!("{} {name}", size >> shift),
    )
}

/// The known name that `typed` stands for, if it is a slip or two away from one, or is most of one.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let distance = |name: &str| strsim::osa_distance(&typed, &name.to_lowercase());
    let is_close = |name: &&str| {
        let is_most_of_it =
            name.to_lowercase().starts_with(&typed) && 2 * typed.len() >= name.len();
        is_most_of_it || distance(name) <= (typed.len() / 2).min(2)
    };
    known
        .into_iter()
        .filter(is_close)
        .min_by_key(|name| distance(name))
}

/// `did you mean "x"?`, or `otherwise` where no known name is close.
pub fn suggestion<'a>(
    typed: &str,
    known: impl IntoIterator<Item = &'a str>,
    otherwise: &str,
) -> String {
    nearest(typed, known).map_or_else(
        || otherwise.into(),
        |meant| format!("did you mean {meant:?}?"),
    )
}

/// Facts are many, so the nearest may be about something else. One is offered only for a likely slip.
pub fn no_such_fact<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let typed: String = typed.chars().take(100).collect();
    let is_a_slip = |name: &&str| {
        let distance = strsim::osa_distance(&typed.to_lowercase(), &name.to_lowercase());
        let is_a_part = name.starts_with(&typed) || name.ends_with(&format!(".{typed}"));
        distance <= (typed.len() / 3).min(2) || (is_a_part && typed.len() > 1)
    };
    let slips = known.into_iter().filter(is_a_slip);
    // The catalogue lists the most telling fact of a kind first, as driver.version before driver.cuda.
    let distance = |name: &&str| match name.strip_prefix(&typed) {
        Some(rest) if rest.starts_with('.') => 0,
        _ => strsim::osa_distance(&typed, name),
    };
    match slips.min_by_key(distance) {
        Some(meant) => format!("{typed:?} is no known fact; did you mean {meant:?}?"),
        None => format!("{typed:?} is no known fact; `goldiff reference facts` lists them"),
    }
}

/// A list that stays short enough for one message.
pub fn some_of(items: impl IntoIterator<Item = impl ToString>) -> String {
    const SHOWN: usize = 20;
    let mut names: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    if names.len() > SHOWN {
        let more = names.len() - SHOWN;
        names.truncate(SHOWN);
        names.push(format!("and {more} more"));
    }
    names.join(", ")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn escape_sequences_become_text() {
        assert_eq!(printable("a\x1b[2J\n\u{202e}b"), "a\\u{1b}[2J\\n\\u{202e}b");
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_text_is_one_printable_shell_word(text in "(?s)(.|[ '\"\\\\$`;\n\x1b]){0,20}") {
            let word = shell_word(&text);
            prop_assert!(!word.contains(is_unprintable));
            prop_assert_eq!(shlex::split(&word), Some(vec![printable(&text).into_owned()]));
        }
    }
}
