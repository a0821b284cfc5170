//! One row a fact, with its verdict and the findings that it is part of.

use std::collections::HashMap;

use super::escape::spreadsheet;
use crate::model::{Fact, Finding, Report, Verdict};

const HEADER: [&str; 14] = [
    "node",
    "machine_type",
    "status",
    "workload",
    "job",
    "rank",
    "fact",
    "state",
    "value",
    "expected",
    "verdict",
    "checks",
    "message",
    "source",
];

pub fn render(report: &Report) -> String {
    let mut about: HashMap<(&str, &str, &str), &Finding> = HashMap::new();
    for finding in report.findings.iter().rev() {
        let fact = finding.fact.as_deref().unwrap_or_default();
        for group in &finding.groups {
            let subjects = group.workloads.iter().map(|id| ("", id.as_str())).chain(
                group
                    .nodes
                    .iter()
                    .filter(|_| group.workloads.is_empty())
                    .map(|node| (node.as_str(), "")),
            );
            about.extend(subjects.map(|(node, workload)| ((node, workload, fact), finding)));
        }
    }
    let mut rows = vec![HEADER.map(String::from)];
    for node in &report.nodes {
        let host = (
            String::new(),
            None,
            &node.facts,
            &node.verdicts,
            &node.expected,
        );
        let workloads = node.workloads.iter().map(|workload| {
            (
                workload.id(),
                Some(workload),
                &workload.facts,
                &workload.verdicts,
                &workload.expected,
            )
        });
        for (id, workload, facts, verdicts, expected) in std::iter::once(host).chain(workloads) {
            let rank = workload
                .and_then(|workload| workload.rank)
                .map(|rank| rank.to_string())
                .unwrap_or_default();
            let unlisted = verdicts
                .keys()
                .filter(|key| !facts.lists(key))
                .map(|key| (key, facts.get(key)));
            for (key, fact) in facts.iter().chain(unlisted) {
                let verdict = verdicts.get(key);
                let finding = verdict.and_then(|_| {
                    about.get(&(
                        if workload.is_some() { "" } else { &node.name },
                        id.as_str(),
                        key,
                    ))
                });
                let state = match fact {
                    Fact::Present { .. } => "present",
                    Fact::Absent { .. } => "absent",
                    Fact::Unknown { .. } => "unknown",
                };
                let row = [
                    node.name.as_str(),
                    node.machine_type.as_deref().unwrap_or_default(),
                    node.status.name(),
                    &id,
                    workload
                        .and_then(|workload| workload.job.as_deref())
                        .unwrap_or_default(),
                    &rank,
                    key,
                    state,
                    fact.value().unwrap_or_default(),
                    expected
                        .get(key)
                        .or_else(|| finding?.expected.as_ref())
                        .map_or("", String::as_str),
                    verdict.copied().map_or("", Verdict::name),
                    &finding
                        .map(|finding| finding.checks.join(" "))
                        .unwrap_or_default(),
                    finding.map_or("", |finding| &finding.message),
                    fact.origin(),
                ];
                rows.push(row.map(String::from));
            }
        }
    }
    // These belong to no node.
    for finding in report
        .findings
        .iter()
        .filter(|finding| finding.nodes.is_empty())
    {
        let (job, checks) = (
            finding.job.as_deref().unwrap_or_default(),
            finding.checks.join(" "),
        );
        rows.push(
            [
                "",
                "",
                "",
                "",
                job,
                "",
                "",
                "",
                "",
                "",
                finding.severity.name(),
                &checks,
                &finding.message,
                "",
            ]
            .map(String::from),
        );
    }
    for gap in &report.gaps {
        rows.push(
            [
                "", "", "unknown", "", "", "", "", "", "", "", "", "", gap, "",
            ]
            .map(String::from),
        );
    }
    write(
        rows.iter()
            .map(|row| row.iter().map(|cell| spreadsheet(cell))),
    )
}

pub fn write(rows: impl Iterator<Item = impl Iterator<Item = String>>) -> String {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for row in rows {
        // Writing to memory cannot fail.
        let _ = writer.write_record(row);
    }
    writer
        .into_inner()
        .ok()
        .and_then(|bytes| String::from_utf8(bytes).ok())
        .unwrap_or_default()
}
