//! The JSON report: writing it, and reading it back.

use std::fmt::Write;

use serde::{Deserialize, Serialize};

use super::format1;
use crate::model::{Report, SCHEMA, Snapshot, text};

/// A 5,000-node report is about 60 MB.
pub const MAX_BYTES: u64 = 1 << 30;

pub fn pretty(value: &impl Serialize) -> String {
    inert(serde_json::to_string_pretty(value).unwrap_or_default())
}

/// The report on one line.
pub fn line(report: &Report) -> String {
    inert(serde_json::to_string(&format1::Report::of(report)).unwrap_or_default())
}

/// JSON escapes the ASCII controls by itself. A terminal obeys some others too.
fn inert(mut json: String) -> String {
    json.push('\n');
    if json.is_ascii() && !json.contains('\x7f') {
        return json;
    }
    let mut safe = String::with_capacity(json.len());
    for c in json.chars() {
        let _ = if c >= '\x7f' && text::is_unprintable(c) {
            write!(safe, "\\u{:04x}", u32::from(c))
        } else {
            safe.write_char(c)
        };
    }
    safe
}

#[derive(Deserialize)]
struct Header {
    schema: Option<serde_json::Value>,
}

/// What a saved report had read. `origin` names the file in an error.
pub fn read(origin: &str, json: &str) -> Result<Snapshot, String> {
    let parsed = serde_json::from_str::<format1::Report>(json);
    // A newer format explains a failure better than the first field that does not fit.
    let schema = match &parsed {
        Ok(report) => Some(report.schema.clone()),
        Err(_) => serde_json::from_str::<Header>(json)
            .ok()
            .map(|header| header.schema.unwrap_or_default()),
    };
    let line = || {
        json.lines()
            .position(|line| line.contains("\"schema\""))
            .unwrap_or(0)
            + 1
    };
    match schema.map(|schema| {
        schema
            .as_u64()
            .or_else(|| schema.as_str()?.trim().parse().ok())
    }) {
        Some(Some(newer)) if newer > SCHEMA.into() => {
            return Err(format!(
                "{origin}:{}: schema {newer} is newer than this goldiff, which reads schema {SCHEMA}; upgrade goldiff",
                line()
            ));
        }
        Some(None | Some(0)) => {
            return Err(format!(
                "{origin}:{}: it has no \"schema\": {SCHEMA}, so it is no goldiff report; save one with --json",
                line()
            ));
        }
        _ => {}
    }
    let snapshot = parsed
        .map_err(|error| {
            let cause = error.to_string();
            let cause = cause.split(" at line ").next().unwrap_or_default();
            let remedy = match error.classify() {
                serde_json::error::Category::Eof => "it was cut short, so save it again",
                _ if cause == "trailing characters" => {
                    "it holds several reports, so keep one, as `tail -n 1` does"
                }
                _ => "pass a report that --json printed",
            };
            format!(
                "{origin}:{}: {}; {remedy}",
                error.line(),
                cause.chars().take(200).collect::<String>()
            )
        })?
        .read();
    let mut names = std::collections::HashSet::new();
    match snapshot.nodes.iter().find(|node| !names.insert(&node.name)) {
        Some(twice) => Err(format!(
            "{origin}: it lists node {:?} twice; keep one of them",
            twice.name
        )),
        None => Ok(snapshot),
    }
}
