//! What users stored with a release opens, whole, in every later one, and gives the same findings.
//! The release printed the files in `format-1/`, and they never change.

use serde_json::Value;

use crate::support::{audit, list};

/// Sentences for people may be reworded.
const WORDING: &[&str] = &[
    "/verify",
    "/incomplete",
    "/fix",
    "/why",
    "/summary",
    "/action",
];
/// A count that is absent reads as 0.
const REWORDED: (&str, &str) = ("nic.count is absent", "the number of NICs is 0");

/// Every field of `old` is in `new`, with the same value, and no list has grown.
fn assert_kept(old: &Value, new: &Value, path: &str) {
    match old {
        Value::Object(fields) => {
            for (key, value) in fields {
                assert_kept(value, &new[key], &format!("{path}/{key}"));
            }
        }
        Value::Array(items) => {
            assert_eq!(items.len(), list(new).count(), "{path}: {new}");
            for (index, item) in items.iter().enumerate() {
                assert_kept(item, &new[index], &format!("{path}/{index}"));
            }
        }
        Value::String(_) if WORDING.iter().any(|part| path.contains(part)) => {
            assert!(new.is_string(), "{path}");
        }
        Value::String(text) => {
            assert_eq!(&text.replace(REWORDED.0, REWORDED.1), new, "{path}");
        }
        _ => assert_eq!(old, new, "{path}"),
    }
}

fn assert_gives(stored: &str, arguments: &str) {
    let mut stored: Value = serde_json::from_str(stored).unwrap();
    // These two name the files of the run.
    stored
        .as_object_mut()
        .unwrap()
        .retain(|field, _| field != "command" && field != "goldens");
    let mut now = audit(arguments).0;
    // The topics that came later are listed as not checked.
    let unchecked = now["unchecked"].as_array_mut().unwrap();
    unchecked.retain(|entry| !entry["reason"].to_string().contains("were not asked for"));
    assert_kept(&stored, &now, "");
}

#[test]
fn a_report_and_a_golden_of_format_1_give_what_they_gave() {
    assert_gives(
        include_str!("../format-1/report.json"),
        "--from tests/format-1/report.json --golden tests/format-1/golden.toml",
    );
}

#[test]
fn the_first_release_s_demo_gives_what_it_gave() {
    assert_gives(
        include_str!("../format-1/demo.json"),
        "--from tests/format-1/demo.json --golden tests/format-1/demo-golden.toml",
    );
    assert_gives(
        include_str!("../format-1/demo-against-shipped.json"),
        "--from tests/format-1/demo.json",
    );
}

/// It has devices, processes, events, counters, named facts, causes and an inquiry.
#[test]
fn a_report_of_why_on_a_sick_job_gives_what_it_gave() {
    assert_gives(
        include_str!("../format-1/sick-job.json"),
        "--from tests/format-1/sick-job.json --golden tests/format-1/sick-job-golden.toml",
    );
}

/// The stacks are py-spy's, of a real job. The dumps and the log lines were made for this test.
#[test]
fn reports_of_why_with_stacks_dumps_and_logs_give_what_they_gave() {
    assert_gives(
        include_str!("../format-1/stacks.json"),
        "--from tests/format-1/stacks.json",
    );
    assert_gives(
        include_str!("../format-1/dumps.json"),
        "--from tests/format-1/dumps.json",
    );
}

/// This covers the fields too that no stored report happens to have.
#[test]
fn every_field_of_format_1_keeps_its_name_and_its_type() {
    let parse = |json| serde_json::from_str::<Value>(json).unwrap();
    let frozen = parse(include_str!("../format-1/fields.json"));
    let schema = parse(include_str!("../../assets/report.schema.json"));
    for (name, fields) in frozen.as_object().unwrap() {
        let definition = match name.as_str() {
            "Report" => &schema,
            _ => &schema["$defs"][name],
        };
        assert_kept(fields, &definition["properties"], name);
    }
}
