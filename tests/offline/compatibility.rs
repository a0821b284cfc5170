//! What users stored with a release opens, whole, in every later one. The files in `format-1/` never change.

use serde_json::Value;

use crate::support::{audit, list};

/// Every field of `old` is in `new`, with the same value.
fn assert_kept(old: &Value, new: &Value, path: &str) {
    match old {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, value)| assert_kept(value, &new[key], &format!("{path}/{key}")));
        }
        Value::Array(items) => items
            .iter()
            .enumerate()
            .for_each(|(index, item)| assert_kept(item, &new[index], &format!("{path}/{index}"))),
        // Wording may change.
        _ if path.contains("/verify") || path.contains("/incomplete") => {}
        _ => assert_eq!(old, new, "{path}"),
    }
}

#[test]
fn a_report_and_a_golden_of_format_1_give_what_they_gave() {
    let stored: Value = serde_json::from_str(include_str!("../format-1/report.json")).unwrap();
    let replayed = audit("--from tests/format-1/report.json --golden tests/format-1/golden.toml").0;
    for field in ["schema", "generated_at", "status", "exit_code", "cluster", "nodes", "jobs"] {
        assert_kept(&stored[field], &replayed[field], field);
    }
    for old in list(&stored["findings"]) {
        let new = list(&replayed["findings"]).find(|new| new["id"] == old["id"]).unwrap();
        for field in ["checks", "severity", "scope", "fact", "job", "nodes", "groups"] {
            assert_eq!(old[field], new[field], "{} {field}", old["id"]);
        }
    }
}
