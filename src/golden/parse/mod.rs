//! From TOML to a golden. Whatever is not understood is refused: a typo must not become a check that never runs.

mod expectation;
mod ignore;
mod values;

use toml::de::DeTable;

use self::expectation::ExpectationReader;
use self::values::{Checked, Value, list, only_keys, refuse, scalar, table, tables};
use super::error::{Error, FileLine};
use super::layer::{Block, EVERY_TYPE, Layer};
use crate::model::catalog::host::NODE_NAME;
use crate::model::{Family, SCHEMA, Scope, text};

/// One file, before `extends` is followed.
pub struct Parsed {
    pub machine_types: Vec<String>,
    /// The base that it names, and the line where it does.
    pub extends: Option<(String, usize)>,
    pub layer: Layer,
}

/// `checks` are the ids that an `[[ignore]]` may name.
pub fn parse(origin: &str, text: String, checks: &[&str]) -> Result<Parsed, Error> {
    let document = DeTable::parse(&text).map_err(|error| syntax_error(origin, &text, &error))?;
    let read = read_document(document.get_ref(), &text, checks);
    drop(document);
    let mut parsed = read.map_err(|mistake| Error::Invalid {
        at: FileLine::new(origin, text::line_at(&text, mistake.span.start)),
        message: mistake.message,
    })?;
    parsed.layer.origin = origin.into();
    parsed.layer.text = text;
    Ok(parsed)
}

fn syntax_error(origin: &str, text: &str, error: &toml::de::Error) -> Error {
    let line = text::line_at(text, error.span().map_or(0, |span| span.start));
    let whole_line = text.lines().nth(line - 1).unwrap_or_default();
    let written: String = whole_line.trim_ascii().chars().take(80).collect();
    let remedy = if error.message().contains("duplicate") {
        "keep one of them"
    } else if written.contains(|c: char| c.is_whitespace() && !c.is_ascii()) {
        "that line has a no-break space, as pasted text often does; type a plain one"
    } else {
        "write a value in plain double quotes, as \"570.124.06\""
    };
    Error::NotToml {
        at: FileLine::new(origin, line),
        cause: error.message().trim_end().into(),
        written,
        remedy,
    }
}

fn read_document(document: &DeTable, text: &str, checks: &[&str]) -> Checked<Parsed> {
    // The schema is checked first, since a newer format may have keys that this release does not know.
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
    let extends = match document.get("extends") {
        Some(base) => Some((scalar(base)?, text::line_at(text, base.span().start))),
        None => None,
    };
    let mut layer = Layer {
        blocks: vec![read_block(document, text)?],
        ..Layer::default()
    };
    for when in tables(document, "when")? {
        layer.blocks.push(read_when(when, text)?);
    }
    layer.ignores = ignore::read_all(text, tables(document, "ignore")?, checks)?;
    Ok(Parsed {
        machine_types,
        extends,
        layer,
    })
}

fn read_block(parent: &DeTable, text: &str) -> Checked<Block> {
    let mut block = Block::default();
    for (name, scope, prefix) in [
        ("host", Scope::Host, ""),
        ("workload", Scope::Workload, ""),
        ("env", Scope::Workload, Family::Variable.prefix()),
    ] {
        if let Some(value) = parent.get(name) {
            ExpectationReader {
                scopes: &[scope],
                text,
            }
            .read_all(table(value, name)?, prefix, &mut block.expectations)?;
            if block.expectations.iter().any(|it| it.key == *NODE_NAME) {
                return refuse(
                    value,
                    "node.name only chooses nodes; move it to the if of a [[when]]",
                );
            }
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
    // A few keys, such as nccl.version, name a fact of hosts and one of workloads. In a condition
    // they mean the one that the block's expectations are about.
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
        ExpectationReader {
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

fn names(value: &Value) -> Checked<Vec<String>> {
    let names: Vec<String> = list(value)?
        .iter()
        .map(|name| name.trim().to_owned())
        .collect();
    match names.iter().find(|name| {
        name.is_empty() || name.contains(',') || (text::is_glob(name) && *name != EVERY_TYPE)
    }) {
        Some(name) => refuse(
            value,
            format!("{name:?} is no machine type; name one, a list of them, or \"*\""),
        ),
        None => Ok(names),
    }
}
