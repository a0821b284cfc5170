//! What a tenant or a node has written stays text in every format.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Format, configcheck, json};
use crate::model::{Report, text};
use crate::testing::fleet;

const HOSTILE: &str = "=1+1|\x1b[2J\n<script>\u{9b}]]>\u{202e}";

fn assert_inert(report: &Report) {
    let formats = [
        Format::Markdown,
        Format::WholeMarkdown,
        Format::Brief,
        Format::Line,
        Format::Json,
        Format::Csv,
        Format::Junit,
        Format::Prometheus,
    ];
    for format in formats {
        for text in [
            format.render(report),
            configcheck::render(report, format, true),
        ] {
            let has_controls = text.contains(|c| c != '\n' && text::is_unprintable(c));
            assert!(
                !has_controls && !text.contains("\n<script"),
                "{format:?}: {text}"
            );
        }
    }
    let markdown = Format::Markdown.render(report);
    let outside_code: String = markdown.split('`').step_by(2).collect();
    assert!(!outside_code.contains("<script"), "{markdown}");
    assert!(!Format::Junit.render(report).contains("<script"));
    let csv = Format::Csv.render(report);
    for row in ::csv::Reader::from_reader(csv.as_bytes()).into_records() {
        assert!(
            row.unwrap().iter().all(|cell| !cell.starts_with('=')),
            "{csv}"
        );
    }
}

#[test]
fn in_facts_and_in_a_node_s_name() {
    let mut fleet = fleet(3)
        .rank(0, &[("env.NCCL_PROTO", HOSTILE), ("nccl.version", HOSTILE)])
        .host(0, &[("os.build", HOSTILE)]);
    fleet.nodes[0].name = HOSTILE.into();
    let report = fleet.judged();
    assert_inert(&report);
    let again = json::read("", &Format::Json.render(&report)).unwrap();
    assert_eq!(again.nodes[0].name, HOSTILE);
}

/// The pointers to every text outside the facts, by the name of its field.
fn find_texts(
    value: &Value,
    pointer: &str,
    field: &str,
    found: &mut BTreeMap<String, Vec<String>>,
) {
    match value {
        Value::String(_) => found.entry(field.into()).or_default().push(pointer.into()),
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                find_texts(item, &format!("{pointer}/{index}"), field, found);
            }
        }
        Value::Object(fields) => {
            for (name, inner) in fields.iter().filter(|(name, _)| *name != "facts") {
                let step = name.replace('~', "~0").replace('/', "~1");
                find_texts(inner, &format!("{pointer}/{step}"), name, found);
            }
        }
        _ => {}
    }
}

#[test]
fn in_events_processes_log_lines_stacks_and_dumps() {
    let mut printed = Vec::new();
    let dumps = include_str!("../../tests/format-1/dumps.json");
    // A log is quoted only where no dump says more.
    let logs = dumps.replace("\"dumps\":", "\"set_aside\":");
    for stored in [
        include_str!("../../tests/format-1/sick-job.json"),
        include_str!("../../tests/format-1/stacks.json"),
        dumps,
        &logs,
    ] {
        let stored: Value = serde_json::from_str(stored).unwrap();
        let mut texts = BTreeMap::new();
        for part in ["nodes", "jobs"] {
            find_texts(&stored[part], &format!("/{part}"), part, &mut texts);
        }
        for (field, pointers) in texts {
            let mut edited = stored.clone();
            for pointer in pointers {
                let text = edited.pointer_mut(&pointer).unwrap();
                *text = format!("{} {HOSTILE}", text.as_str().unwrap()).into();
            }
            // A time or a word of a fixed list is refused.
            if let Ok(snapshot) = json::read("edited", &edited.to_string()) {
                let report = snapshot.judged();
                assert_inert(&report);
                if Format::WholeMarkdown.render(&report).contains("1+1") {
                    printed.push(field);
                }
            }
        }
    }
    for field in ["text", "name", "function", "file", "operation", "purpose"] {
        assert!(
            printed.iter().any(|it| it == field),
            "{field} in {printed:?}"
        );
    }
}
