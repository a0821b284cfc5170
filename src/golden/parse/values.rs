//! TOML's values as a golden reads them, and refusals that point at their place in the text.

use std::ops::Range;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::model::text;

pub type Value<'a> = Spanned<DeValue<'a>>;
pub type TomlKey<'a> = Spanned<std::borrow::Cow<'a, str>>;

/// Something in the text that is not understood.
pub struct Mistake {
    pub span: Range<usize>,
    /// The cause, and then its remedy.
    pub message: String,
}

pub type Checked<T> = Result<T, Mistake>;

pub fn refuse<T, At>(at: &Spanned<At>, message: impl Into<String>) -> Checked<T> {
    Err(Mistake {
        span: at.span(),
        message: message.into(),
    })
}

pub fn only_keys(table: &DeTable, what: &str, known: &[&str]) -> Checked<()> {
    match table
        .keys()
        .find(|key| !known.contains(&key.get_ref().as_ref()))
    {
        Some(key) => refuse(key, unknown(what, key.get_ref(), known.iter().copied())),
        None => Ok(()),
    }
}

pub fn unknown<'a>(what: &str, typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let typed: String = typed.chars().take(100).collect();
    let known: Vec<&str> = known.into_iter().collect();
    let all = format!("write one of {}", text::some_of(&known));
    format!(
        "{typed:?} is no {what}; {}",
        text::suggestion(&typed, known, &all)
    )
}

pub fn table<'v, 'a>(value: &'v Value<'a>, name: &str) -> Checked<&'v DeTable<'a>> {
    match value.get_ref().as_table() {
        Some(table) => Ok(table),
        None => refuse(value, format!("{name} must be a table of names and values")),
    }
}

pub fn tables<'v, 'a>(parent: &'v DeTable<'a>, name: &str) -> Checked<&'v [Value<'a>]> {
    let Some(value) = parent.get(name) else {
        return Ok(&[]);
    };
    match value.get_ref().as_array() {
        Some(items) => Ok(items),
        None => refuse(
            value,
            format!("{name} is a list of tables; write [[{name}]], with double brackets"),
        ),
    }
}

/// Text, whether or not it was written in quotes.
pub fn scalar(value: &Value) -> Checked<String> {
    match value.get_ref() {
        DeValue::String(text) => Ok(text.to_string()),
        DeValue::Boolean(flag) => Ok(flag.to_string()),
        DeValue::Datetime(date) => Ok(date.to_string()),
        DeValue::Integer(number) if number.radix() == 10 => {
            Ok(number.as_str().trim_start_matches('+').into())
        }
        DeValue::Integer(number) => refuse(
            value,
            format!("{number} could mean its digits or its value; put the one you mean in quotes"),
        ),
        DeValue::Float(number) => refuse(
            value,
            format!(
                "{0} is a float, and 2.20 would be read as 2.2; quote it: \"{0}\"",
                number.as_str()
            ),
        ),
        DeValue::Array(_) => refuse(
            value,
            "a list cannot stand here; for a choice of values write { one_of = [...] }",
        ),
        DeValue::Table(_) => refuse(
            value,
            "a table cannot stand here; write one value in quotes",
        ),
    }
}

/// One text, or a list of them.
pub fn list(value: &Value) -> Checked<Vec<String>> {
    match value.get_ref().as_array() {
        Some(items) if items.is_empty() => {
            refuse(value, "this list is empty; put at least one value in it")
        }
        Some(items) => items.iter().map(scalar).collect(),
        None => Ok(vec![scalar(value)?]),
    }
}
