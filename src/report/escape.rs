//! Text from a node, made inert in each format.

use crate::model::text::printable;

/// Escapes only what could become markup, so that `mega-[0-1]` and `NCCL_PROTO` stay readable and searchable.
/// A word that would become a mention or a link goes in a code span, since trackers find those even
/// behind a backslash.
pub fn markdown(text: &str) -> String {
    let text = printable(text);
    let mut safe = String::with_capacity(text.len());
    let mut written = 0;
    let mut start = 0;
    for run in text.split_inclusive(ends_a_word) {
        let word = run.trim_end_matches(ends_a_word);
        let word = word.trim_end_matches(['.', ',', ';', ')', '?']);
        if is_live(word) {
            safe.push_str(&without_markup(&text[written..start]));
            safe.extend(["`", word, "`"]);
            written = start + word.len();
        }
        start += run.len();
    }
    safe + &without_markup(&text[written..])
}

/// None of these can stand in a code span in a table's cell as it does outside one.
fn ends_a_word(c: char) -> bool {
    c.is_whitespace() || matches!(c, '|' | '`' | '\\' | '<')
}

/// Whether a tracker would take it for a mention, an address, a link or an issue's number.
fn is_live(word: &str) -> bool {
    let word = word.to_ascii_lowercase();
    let is_before = |mark: &str, starts: fn(char) -> bool| {
        let mut rests = word.split(mark).skip(1);
        rests.any(|rest| rest.starts_with(starts))
    };
    is_before("@", char::is_alphanumeric)
        || is_before("#", |c| c.is_ascii_digit())
        || (word.starts_with("gh-") && is_before("gh-", |c| c.is_ascii_digit()))
        || word.contains("://")
        || word.contains("www.")
}

fn without_markup(text: &str) -> String {
    let text: Vec<char> = text.chars().collect();
    let mut safe = String::with_capacity(text.len());
    for (index, &c) in text.iter().enumerate() {
        let before = index.checked_sub(1).map_or(' ', |before| text[before]);
        let after = text.get(index + 1).copied().unwrap_or(' ');
        match c {
            // A code span may follow, and an address in it could be taken for the rest of a link.
            '<' if index + 1 == text.len() => safe.push_str("&lt;"),
            '<' if !after.is_ascii_digit() && !matches!(after, ' ' | '=') => safe.push_str("&lt;"),
            '&' if after.is_ascii_alphabetic() || after == '#' => safe.push_str("&amp;"),
            '_' if before.is_alphanumeric() && after.is_alphanumeric() => safe.push(c),
            // After a dot and before a space it opens no emphasis, as in the pin `0.0.13.*`.
            '*' if before == '.' && after == ' ' => safe.push(c),
            '(' | '[' if before == ']' || before == '!' => safe.extend(['\\', c]),
            '\\' | '|' | '`' | '*' | '_' | '~' => safe.extend(['\\', c]),
            _ => safe.push(c),
        }
    }
    safe
}

/// More backticks than any run of them in `text`, so that nothing in it can close the span or the block.
pub fn fence(text: &str, at_least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(at_least.max(longest + 1))
}

pub fn code(text: &str) -> String {
    let fence = fence(text, 1);
    let text = printable(text);
    let space = if fence.len() > 1 { " " } else { "" };
    format!("{fence}{space}{text}{space}{fence}")
}

/// A spreadsheet would run a cell that starts like a formula.
pub fn spreadsheet(text: &str) -> String {
    let text = printable(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{text}")
    } else {
        text.into_owned()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn markup_becomes_text_and_names_stay_as_they_are() {
        assert_eq!(
            markdown("a|b <img> [x](y) ![z] _i_"),
            "a\\|b &lt;img> [x]\\(y) !\\[z] \\_i\\_"
        );
        assert_eq!(
            markdown("mega-[0-1] NCCL_PROTO >=570 <571"),
            "mega-[0-1] NCCL_PROTO >=570 <571"
        );
    }

    #[test]
    fn mentions_issue_numbers_and_addresses_go_in_code_spans() {
        assert_eq!(
            markdown("ask @everyone, see #12 or https://a.example/x_y. a|www.b.example"),
            "ask `@everyone`, see `#12` or `https://a.example/x_y`. a\\|`www.b.example`"
        );
        assert_eq!(markdown("a @ b, C# and 1:2"), "a @ b, C# and 1:2");
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn no_text_can_end_a_cell_or_open_a_tag_or_a_formula(text in "(?s)(.|[|<\\\\=@`\n\x1b a/]){0,16}") {
            let cell = markdown(&text).replace("\\\\", "").replace("\\|", "");
            prop_assert!(!cell.contains(['|', '\n', '\x1b']) && !cell.contains("<a") && !cell.contains("</"));
            prop_assert!(!spreadsheet(&text).starts_with(['=', '+', '-', '@', '\t', '\r']));
            prop_assert!(!text.contains(&fence(&text, 1)));
        }
    }
}
