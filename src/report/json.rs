//! The JSON report: writing it, and reading it back.

use std::collections::HashSet;
use std::fmt::Write;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::format1;
use crate::model::{Report, SCHEMA, Snapshot, text};

/// A 5,000-node report is about 100 MB.
pub const MAX_BYTES: u64 = 1 << 30;

/// The benchmark's nodes take about 18 KB each.
const ROOM_FOR_A_NODE: usize = 32 << 10;

pub fn pretty(value: &impl Serialize) -> String {
    inert(serde_json::to_string_pretty(value).unwrap_or_default())
}

pub fn render(report: &Report) -> String {
    // Growing a buffer of this size copies it, and room that is never written costs no memory.
    let mut json = Vec::with_capacity(report.nodes.len() * ROOM_FOR_A_NODE);
    let _ = serde_json::to_writer_pretty(&mut json, &format1::Report::of(report));
    inert(String::from_utf8(json).unwrap_or_default())
}

/// For a file that no terminal shows.
pub fn write(report: &Report, file: impl std::io::Write) -> serde_json::Result<()> {
    serde_json::to_writer(file, &format1::Report::of(report))
}

/// The report on one line.
pub fn line(report: &Report) -> String {
    compact(&format1::Report::of(report))
}

pub fn compact(value: &impl Serialize) -> String {
    inert(serde_json::to_string(value).unwrap_or_default())
}

/// JSON escapes the ASCII controls by itself. A terminal obeys some others too.
fn inert(mut json: String) -> String {
    json.push('\n');
    if json.is_ascii() && !json.contains('\x7f') {
        return json;
    }
    let mut safe = String::with_capacity(json.len());
    for c in json.chars() {
        if c < '\x7f' || !text::is_unprintable(c) {
            safe.push(c);
            continue;
        }
        for unit in c.encode_utf16(&mut [0; 2]) {
            let _ = write!(safe, "\\u{unit:04x}");
        }
    }
    safe
}

/// Why a saved report cannot be read. Each message starts with the file's name.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error(
        "{origin}:{line}: schema {schema} is newer than this goldiff, which reads schema {SCHEMA}; upgrade goldiff"
    )]
    NewerSchema {
        origin: String,
        line: usize,
        schema: u64,
    },
    #[error(
        "{origin}:{line}: it has no \"schema\": {SCHEMA}, so it is no goldiff report; save one with --json"
    )]
    NoSchema { origin: String, line: usize },
    #[error("{origin}:{}: {}; {}", .error.line(), cause(.error), remedy(.error))]
    Malformed {
        origin: String,
        error: serde_json::Error,
    },
    #[error("{origin}: it lists node {node:?} twice; keep one of them")]
    RepeatedNode { origin: String, node: String },
}

/// The parser's words without their place, and cut short, since they may quote the file.
fn cause(error: &serde_json::Error) -> String {
    let message = error.to_string();
    let cause = message.split(" at line ").next().unwrap_or_default();
    cause.chars().take(200).collect()
}

fn remedy(error: &serde_json::Error) -> &'static str {
    if error.is_eof() {
        "it was cut short, so save it again"
    } else if cause(error) == "trailing characters" {
        "it holds several reports, so keep one, as `tail -n 1` does"
    } else {
        "pass a report that --json printed"
    }
}

#[derive(Deserialize)]
struct Header {
    #[serde(default)]
    schema: Value,
}

/// What a saved report had read. `origin` names the file in an error.
pub fn read(origin: &str, json: &str) -> Result<Snapshot, ReadError> {
    let report = match serde_json::from_str::<format1::Report>(json) {
        Ok(report) => report,
        Err(error) => {
            // A newer format explains a failure better than the first field that does not fit.
            if let Ok(header) = serde_json::from_str::<Header>(json) {
                check_schema(origin, json, &header.schema)?;
            }
            return Err(ReadError::Malformed {
                origin: origin.into(),
                error,
            });
        }
    };
    check_schema(origin, json, &report.schema)?;
    let snapshot = report.read();
    let mut names = HashSet::new();
    if let Some(repeated) = snapshot.nodes.iter().find(|node| !names.insert(&node.name)) {
        return Err(ReadError::RepeatedNode {
            origin: origin.into(),
            node: repeated.name.clone(),
        });
    }
    Ok(snapshot)
}

fn check_schema(origin: &str, json: &str, stated: &Value) -> Result<(), ReadError> {
    let line = || {
        let index = json.lines().position(|line| line.contains("\"schema\""));
        index.unwrap_or(0) + 1
    };
    let in_quotes = || stated.as_str()?.trim().parse().ok();
    match stated.as_u64().or_else(in_quotes) {
        None | Some(0) => Err(ReadError::NoSchema {
            origin: origin.into(),
            line: line(),
        }),
        Some(schema) if schema > SCHEMA.into() => Err(ReadError::NewerSchema {
            origin: origin.into(),
            line: line(),
            schema,
        }),
        Some(_) => Ok(()),
    }
}
