//! From TOML to a golden. Whatever is not understood is refused: a typo must not become a check that never runs.

mod expectation;
mod ignore;

use std::ops::Range;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Block, Layer};
use crate::model::{SCHEMA, Scope, text};

type Value<'a> = Spanned<DeValue<'a>>;
type Key<'a> = Spanned<std::borrow::Cow<'a, str>>;

/// One file, before `extends` is followed.
pub struct Parsed {
    pub machine_types: Vec<String>,
    /// With the line that it is on.
    pub extends: Option<(String, usize)>,
    pub layer: Layer,
}

/// A cause with its remedy, and where in the text it is.
struct Problem(Range<usize>, String);

type Checked<T> = Result<T, Problem>;

fn refuse<T, At>(at: &Spanned<At>, message: impl Into<String>) -> Checked<T> {
    Err(Problem(at.span(), message.into()))
}

/// `checks` are the ids that an `[[ignore]]` may name.
pub fn parse(origin: &str, text: String, checks: &[&str]) -> Result<Parsed, String> {
    let line_of = |offset: usize| text::line_at(&text, offset);
    let document = DeTable::parse(&text).map_err(|error| {
        let line = line_of(error.span().map_or(0, |span| span.start));
        let written: String = text
            .lines()
            .nth(line - 1)
            .unwrap_or_default()
            .trim_ascii()
            .chars()
            .take(80)
            .collect();
        let remedy = if error.message().contains("duplicate") {
            "keep one of them"
        } else if written.contains(|c: char| c.is_whitespace() && !c.is_ascii()) {
            "that line has a no-break space, as pasted text often does; type a plain one"
        } else {
            "write a value in plain double quotes, as \"570.124.06\""
        };
        format!(
            "{origin}:{line}: {}, in `{written}`; {remedy}",
            error.message().trim_end()
        )
    })?;
    let (machine_types, extends, mut layer) = read_document(document.get_ref(), &text, checks)
        .map_err(|Problem(span, message)| format!("{origin}:{}: {message}", line_of(span.start)))?;
    let extends = extends.map(|base| (base.get_ref().clone(), line_of(base.span().start)));
    drop(document);
    (layer.origin, layer.text) = (origin.into(), text);
    Ok(Parsed {
        machine_types,
        extends,
        layer,
    })
}

fn read_document(
    document: &DeTable,
    text: &str,
    checks: &[&str],
) -> Checked<(Vec<String>, Option<Spanned<String>>, Layer)> {
    // First, since a newer format may have keys that this release does not know.
    if let Some(schema) = document.get("schema") {
        match scalar(schema)?.trim().parse::<u32>() {
            Ok(1..=SCHEMA) => {}
            Ok(newer @ 1..) => {
                return refuse(
                    schema,
                    format!(
                        "schema {newer} is newer than this goldiff, which reads schema {SCHEMA}; upgrade goldiff"
                    ),
                );
            }
            _ => {
                return refuse(
                    schema,
                    format!("that is no schema; write schema = {SCHEMA}"),
                );
            }
        }
    }
    only_keys(
        document,
        "key",
        &[
            "schema",
            "machine_type",
            "extends",
            "host",
            "workload",
            "env",
            "when",
            "ignore",
        ],
    )?;
    let machine_types = document
        .get("machine_type")
        .map(names)
        .transpose()?
        .unwrap_or_default();
    let extends = document
        .get("extends")
        .map(|value| Ok(Spanned::new(value.span(), scalar(value)?)))
        .transpose()?;
    let mut layer = Layer {
        blocks: vec![read_block(document, text)?],
        ..Layer::default()
    };
    for when in tables(document, "when")? {
        layer.blocks.push(read_when(when, text)?);
    }
    for ignore in tables(document, "ignore")? {
        layer.ignores.push(ignore::read(ignore, checks)?);
    }
    Ok((machine_types, extends, layer))
}

fn read_block(parent: &DeTable, text: &str) -> Checked<Block> {
    let mut block = Block::default();
    for (name, scope, prefix) in [
        ("host", Scope::Host, ""),
        ("workload", Scope::Workload, ""),
        ("env", Scope::Workload, "env."),
    ] {
        if let Some(value) = parent.get(name) {
            expectation::Reader {
                scopes: &[scope],
                text,
            }
            .read_all(table(value, name)?, prefix, &mut block.expectations)?;
        }
    }
    Ok(block)
}

fn read_when(when: &Value, text: &str) -> Checked<Block> {
    let fields = table(when, "[[when]]")?;
    only_keys(
        fields,
        "key of [[when]]",
        &["if", "host", "workload", "env"],
    )?;
    let mut block = read_block(fields, text)?;
    // A few facts exist on both sides: they mean the side that the block is about.
    let is_about_hosts = block
        .expectations
        .iter()
        .all(|expectation| expectation.scope == Scope::Host);
    let scopes = if is_about_hosts {
        [Scope::Host, Scope::Workload]
    } else {
        [Scope::Workload, Scope::Host]
    };
    if let Some(conditions) = fields.get("if") {
        expectation::Reader {
            scopes: &scopes,
            text,
        }
        .read_all(table(conditions, "if")?, "", &mut block.conditions)?;
    }
    if block.conditions.is_empty() {
        return refuse(
            when,
            "this [[when]] has no condition; add one, as if = { \"job.nodes\" = { min = 2 } }",
        );
    }
    if block.expectations.is_empty() {
        return refuse(
            when,
            "this [[when]] asks for nothing; add host, workload or env to it",
        );
    }
    Ok(block)
}

fn only_keys(table: &DeTable, what: &str, known: &[&str]) -> Checked<()> {
    match table
        .keys()
        .find(|key| !known.contains(&key.get_ref().as_ref()))
    {
        Some(key) => refuse(key, unknown(what, key.get_ref(), known.iter().copied())),
        None => Ok(()),
    }
}

fn unknown<'a>(what: &str, typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let typed: String = typed.chars().take(100).collect();
    format!(
        "{typed:?} is no {what}; did you mean {:?}?",
        text::nearest(&typed, known).unwrap_or_default()
    )
}

fn table<'v, 'a>(value: &'v Value<'a>, name: &str) -> Checked<&'v DeTable<'a>> {
    value.get_ref().as_table().map_or_else(
        || refuse(value, format!("{name} must be a table of names and values")),
        Ok,
    )
}

fn tables<'v, 'a>(parent: &'v DeTable<'a>, name: &str) -> Checked<&'v [Value<'a>]> {
    match parent
        .get(name)
        .map(|value| (value, value.get_ref().as_array()))
    {
        None => Ok(&[]),
        Some((_, Some(items))) => Ok(items),
        Some((value, None)) => refuse(
            value,
            format!("{name} is a list of tables; write [[{name}]], with double brackets"),
        ),
    }
}

/// Text, whether or not it was written in quotes.
fn scalar(value: &Value) -> Checked<String> {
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
fn list(value: &Value) -> Checked<Vec<String>> {
    match value.get_ref().as_array() {
        Some(items) if items.is_empty() => {
            refuse(value, "this list is empty; put at least one value in it")
        }
        Some(items) => items.iter().map(scalar).collect(),
        None => Ok(vec![scalar(value)?]),
    }
}

fn names(value: &Value) -> Checked<Vec<String>> {
    let names: Vec<String> = list(value)?
        .iter()
        .map(|name| name.trim().to_owned())
        .collect();
    match names.iter().find(|name| {
        name.is_empty()
            || name.contains(',')
            || (name.contains(['*', '?']) && *name != super::EVERY_TYPE)
    }) {
        Some(name) => refuse(
            value,
            format!("{name:?} is no machine type; name one, a list of them, or \"*\""),
        ),
        None => Ok(names),
    }
}
