//! Damages good inputs and sends them through each parser, the judge and every format.
//!
//! `PROPTEST_CASES=20000 cargo test fuzz` searches further than the usual run.

use std::sync::Arc;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::Value;

use crate::golden::Goldens;
use crate::model::{Facts, Node, ReadPlan, Snapshot, nodeset};
use crate::probe::{Probe, View};
use crate::report::{Format, json};
use crate::testing::{DOWN, criteria, first_release, fleet, job, load, seeded, set};

#[rustfmt::skip]
const SPLINTERS: &[&str] = &[
    "", "0", "-1", "4294967295", "18446744073709551615", "99999999999999999999999", "é", "界", "\x1b[2J", "\0", "\x01", "\n", " ",
    "[", "]", "[0-", "{", "}", "\"", "'", "\\", ",", ".", ":", "=", "/", "|", "-", "*", "(", "null", "NONCE ", "==> ", " | ", "***",
];

/// `good`, with a few of its words replaced, prefixed or swapped.
pub fn damaged(good: &str) -> impl Strategy<Value = String> + use<> {
    let words: Vec<String> = regex::Regex::new(r"(?s)\w+|.")
        .unwrap()
        .find_iter(good)
        .map(|word| word.as_str().into())
        .collect();
    let edit = (any::<Index>(), any::<Index>(), select(SPLINTERS), 0..4);
    prop::collection::vec(edit, 1..=2 + words.len() / 500).prop_map(move |edits| {
        let mut words = words.clone();
        for (here, there, splinter, how) in edits {
            let (here, there) = (here.index(words.len()), there.index(words.len()));
            match how {
                0 => words.swap(here, there),
                1 => words[here].insert_str(0, splinter),
                _ => words[here] = splinter.into(),
            }
        }
        words.concat()
    })
}

/// `good`, still valid JSON, with a few of its values replaced.
pub fn damaged_json(good: &Value) -> impl Strategy<Value = Value> + use<> {
    fn pointers(value: &Value, at: &str) -> Vec<String> {
        let inside: Vec<(String, &Value)> = match value {
            Value::Object(fields) => fields
                .iter()
                .map(|(key, field)| (key.replace('/', "~1"), field))
                .collect(),
            Value::Array(items) => items
                .iter()
                .enumerate()
                .map(|(index, item)| (index.to_string(), item))
                .collect(),
            _ => Vec::new(),
        };
        inside
            .into_iter()
            .flat_map(|(step, inner)| pointers(inner, &format!("{at}/{step}")))
            .chain([at.into()])
            .collect()
    }
    let as_text = SPLINTERS.iter().map(|splinter| Value::from(*splinter));
    let as_json = SPLINTERS
        .iter()
        .chain(&["[]", "{}"])
        .filter_map(|splinter| serde_json::from_str(splinter).ok());
    let edit = (
        select(pointers(good, "")),
        select(as_text.chain(as_json).collect::<Vec<_>>()),
    );
    let good = good.clone();
    prop::collection::vec(edit, 0..4).prop_map(move |edits| {
        let mut damaged = good.clone();
        for (pointer, odd) in edits {
            if let Some(value) = damaged.pointer_mut(&pointer) {
                *value = odd;
            }
        }
        damaged
    })
}

/// `good`, with a few of its bytes replaced, and perhaps cut short.
pub fn damaged_bytes(good: &[u8]) -> impl Strategy<Value = Vec<u8>> + use<> {
    let good = good.to_vec();
    let edits = prop::collection::vec(any::<(Index, u8)>(), 1..4);
    (edits, prop::option::weighted(0.1, any::<Index>())).prop_map(move |(edits, end)| {
        let mut bytes = good.clone();
        for (here, byte) in edits {
            *here.get_mut(&mut bytes) = byte;
        }
        bytes.truncate(end.map_or(good.len(), |end| end.index(good.len())));
        bytes
    })
}

pub fn assert_printable(snapshot: Snapshot, goldens: Goldens) {
    let report = snapshot.judged_by(&criteria(goldens));
    for format in [
        Format::Markdown,
        Format::Brief,
        Format::Line,
        Format::Csv,
        Format::Junit,
        Format::Prometheus,
    ] {
        let text = format.render(&report);
        assert_eq!(
            text.chars()
                .find(|c| c.is_control() && !"\n\r\t".contains(*c)),
            None,
            "{format:?}"
        );
    }
    assert_eq!(
        json::read("again", &Format::Json.render(&report))
            .unwrap()
            .nodes
            .len(),
        report.nodes.len()
    );
}

/// A job with ranks and devices, and with something for the rules and the peers to say.
fn cabled_job() -> Snapshot {
    let ports = [
        ("mlx5_0", "a", "400"),
        ("mlx5_1", "a", "400"),
        ("mlx5_2", "b", DOWN),
    ];
    let cable = |job: Snapshot, node| job.ports(node, &ports).nics(node, &[("eth0", "1460")]);
    (0..2)
        .fold(job(2, 2), cable)
        .ranks(&[("env.NCCL_IB_GID_INDEX", "3")])
        .workers_by("env.NCCL_IB_HCA", |_, local| format!("mlx5_{local}"))
}

/// The facts of a node's host, devices, workloads and ranks.
fn facts_of(node: &mut Node) -> Vec<&mut Facts> {
    let mut all = vec![&mut node.facts];
    all.extend(
        Arc::make_mut(&mut node.devices)
            .iter_mut()
            .map(|device| &mut device.facts),
    );
    for workload in &mut node.workloads {
        all.push(&mut workload.facts);
        all.extend(
            workload
                .processes
                .iter_mut()
                .map(|process| &mut process.facts),
        );
    }
    all
}

fn with_odd_values(good: Snapshot) -> impl Strategy<Value = Snapshot> {
    let odd_value = (select(SPLINTERS), select(SPLINTERS));
    let change = (any::<[Index; 3]>(), odd_value);
    prop::collection::vec(change, 1..80).prop_map(move |changes| {
        let mut snapshot = good.clone();
        for ([node, part, key], (start, end)) in changes {
            let mut parts = facts_of(node.get_mut(&mut snapshot.nodes));
            let facts = part.get_mut(&mut parts);
            let keys: Vec<String> = facts.iter().map(|(key, _)| key.to_string()).collect();
            set(
                facts,
                &[(key.get(&keys).as_str(), &format!("{start}{end}"))],
            );
        }
        snapshot
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_node_set_is_refused_or_survives_folding(set in damaged("gpu-[08-11,20],r[1-2]n[3-4].lab,b")) {
        if let Ok(names) = nodeset::expand(&set) {
            let distinct = |names: Vec<String>| names.into_iter().collect::<std::collections::BTreeSet<_>>();
            prop_assert_eq!(distinct(nodeset::expand(&nodeset::fold(&names)).unwrap()), distinct(names));
        }
    }

    #[test]
    fn evidence(output in damaged(include_str!("../tests/fixtures/evidence-mega-3.txt"))) {
        let reading = Probe::new(&ReadPlan::default(), View::Host, "NONCE".into()).interpret(output.as_bytes(), None);
        let mut snapshot = fleet(2);
        snapshot.nodes[0].facts = reading.host;
        snapshot.nodes[0].workloads[0].facts = reading.groups.into_iter().flatten().next().unwrap_or_default().facts;
        assert_printable(snapshot, Goldens::default());
    }

    #[test]
    fn a_golden(text in damaged(include_str!("../tests/format-1/golden.toml"))) {
        match load(&[("g.toml", &text)]) {
            Ok(goldens) => assert_printable(fleet(2).of_type("a3-megagpu-8g"), goldens),
            Err(error) => prop_assert!(error.contains("g.toml"), "{error}"),
        }
    }

    #[test]
    fn qualified_versions(text in damaged(include_str!("../tests/lab/qualified_versions.json"))) {
        match load(&[("q.json", &text)]) {
            Ok(goldens) => assert_printable(fleet(2), goldens),
            Err(error) => prop_assert!(error.contains("q.json"), "{error}"),
        }
    }

    #[test]
    fn a_saved_report(text in damaged(&json::line(&cabled_job().judged()))) {
        match json::read("r.json", &text) {
            Ok(snapshot) => assert_printable(snapshot, Goldens::default()),
            Err(error) => prop_assert!(error.to_string().contains("r.json"), "{error}"),
        }
    }

    #[test]
    fn a_saved_inquiry(report in damaged_json(&serde_json::from_str(include_str!("../assets/demo/hang.json")).unwrap())) {
        if let Ok(snapshot) = json::read("r.json", &report.to_string()) {
            assert_printable(snapshot, Goldens::default());
        }
    }

    #[test]
    fn the_values_that_rules_parse(snapshot in with_odd_values(first_release())) {
        assert_printable(snapshot, Goldens::default());
    }

    #[test]
    fn the_values_of_ranks_and_devices(snapshot in with_odd_values(cabled_job())) {
        assert_printable(snapshot, Goldens::default());
    }
}
