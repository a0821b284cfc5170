//! One row a fact of a host or a workload, with its verdict and its worst finding. A device or a
//! rank has a row only where it has a verdict of its own.

use std::collections::HashMap;

use super::escape::spreadsheet;
use super::side::Side;
use crate::model::{Fact, Finding, JudgedNode, JudgedWorkload, Key, Report, Status, Verdict};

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

/// The columns of [`HEADER`].
#[derive(Clone, Copy, Default)]
struct Record<'a> {
    node: &'a str,
    machine_type: &'a str,
    status: &'a str,
    workload: &'a str,
    job: &'a str,
    rank: Option<u32>,
    key: &'a str,
    fact: Option<&'a Fact>,
    expected: Option<&'a str>,
    verdict: Option<Verdict>,
    checks: &'a [&'static str],
    message: &'a str,
}

impl<'a> Record<'a> {
    fn cells(self) -> [String; 14] {
        let state = match self.fact {
            Some(Fact::Present { .. }) => "present",
            Some(Fact::Absent { .. }) => "absent",
            Some(Fact::Unknown { .. }) => "unknown",
            None => "",
        };
        let rank = self.rank.map(|rank| rank.to_string()).unwrap_or_default();
        [
            self.node,
            self.machine_type,
            self.status,
            self.workload,
            self.job,
            &rank,
            self.key,
            state,
            self.fact.and_then(Fact::value).unwrap_or_default(),
            self.expected.unwrap_or_default(),
            self.verdict.map_or("", Verdict::name),
            &self.checks.join(" "),
            self.message,
            self.fact.map_or("", Fact::origin),
        ]
        .map(spreadsheet)
    }

    fn with_finding(self, finding: &'a Finding) -> Self {
        Self {
            expected: self.expected.or(finding.expected.as_deref()),
            checks: &finding.checks,
            message: &finding.message,
            ..self
        }
    }
}

struct Records<'a> {
    /// The worst finding on each fact, by node, workload and key. A host has an empty workload.
    findings: HashMap<(&'a str, &'a str, &'a str), &'a Finding>,
    lines: Vec<[String; 14]>,
}

pub fn render(report: &Report) -> String {
    let mut records = Records {
        findings: findings_by_fact(report),
        lines: vec![HEADER.map(String::from)],
    };
    for node in &report.nodes {
        records.add_node(node);
    }
    let mut lines = records.lines;
    for finding in report
        .findings
        .iter()
        .filter(|finding| finding.nodes.is_empty())
    {
        let record = Record {
            job: finding.job.as_deref().unwrap_or_default(),
            verdict: Some(finding.severity.into()),
            checks: &finding.checks,
            message: &finding.message,
            ..Record::default()
        };
        lines.push(record.cells());
    }
    for gap in &report.gaps {
        let record = Record {
            status: Status::Unknown.name(),
            message: gap,
            ..Record::default()
        };
        lines.push(record.cells());
    }
    write(lines.into_iter().map(IntoIterator::into_iter))
}

/// A group does not say which of its nodes a workload is on, so a workload's key has no node.
fn findings_by_fact(report: &Report) -> HashMap<(&str, &str, &str), &Finding> {
    let mut findings = HashMap::new();
    for finding in &report.findings {
        let key = finding.fact.as_deref().unwrap_or_default();
        for group in &finding.groups {
            for workload in &group.workloads {
                findings
                    .entry(("", workload.as_str(), key))
                    .or_insert(finding);
            }
            if group.workloads.is_empty() {
                for node in &group.nodes {
                    findings.entry((node.as_str(), "", key)).or_insert(finding);
                }
            }
        }
    }
    findings
}

impl Records<'_> {
    /// Adds a row, with the finding on `key` if the row has a verdict.
    fn add(&mut self, key: &Key, record: Record) {
        let node = if record.workload.is_empty() {
            record.node
        } else {
            ""
        };
        let finding = self.findings.get(&(node, record.workload, key.as_str()));
        let cells = match (record.verdict, finding) {
            (Some(_), Some(finding)) => record.with_finding(finding).cells(),
            _ => record.cells(),
        };
        self.lines.push(cells);
    }

    fn add_node(&mut self, node: &JudgedNode) {
        let host = Record {
            node: &node.name,
            machine_type: node.machine_type.as_deref().unwrap_or_default(),
            status: node.status.name(),
            ..Record::default()
        };
        self.add_side(Side::of_host(node), host);
        self.add_devices(node, host);
        for workload in &node.workloads {
            let id = workload.id();
            let record = Record {
                workload: &id,
                job: workload.job.as_deref().unwrap_or_default(),
                rank: workload.rank,
                ..host
            };
            self.add_side(Side::of_workload(node, workload), record);
            self.add_ranks(workload, record);
        }
    }

    fn add_side(&mut self, side: Side, holder: Record) {
        let listed = side.facts.iter().map(|(key, _)| key);
        let unlisted = side.verdicts.keys().filter(|key| !side.facts.lists(key));
        for key in listed.chain(unlisted) {
            let record = Record {
                key,
                fact: Some(side.facts.get(key)),
                expected: side.expected.get(key).map(String::as_str),
                verdict: side.verdicts.get(key).copied(),
                ..holder
            };
            self.add(key, record);
        }
    }

    /// A device's fact is named as `rdma.rate[mlx5_0/1]`, so that no script takes it for the host's.
    fn add_devices(&mut self, node: &JudgedNode, host: Record) {
        for (device, verdicts) in node.devices.iter().zip(&node.device_verdicts) {
            for (key, verdict) in verdicts {
                let name = format!("{key}[{}]", device.id);
                let record = Record {
                    key: &name,
                    fact: Some(device.facts.get(key)),
                    verdict: Some(*verdict),
                    ..host
                };
                self.add(key, record);
            }
        }
    }

    /// A rank has a row only for a fact with a verdict whose value is not its workload's.
    fn add_ranks(&mut self, workload: &JudgedWorkload, holder: Record) {
        for (process, verdicts) in workload.processes.iter().zip(&workload.process_verdicts) {
            for (key, verdict) in verdicts {
                let own = process.facts.get(key);
                let shared = workload.facts.get(key);
                if own.is_known() == shared.is_known() && own.value() == shared.value() {
                    continue;
                }
                let record = Record {
                    rank: process.rank,
                    key,
                    fact: Some(own),
                    expected: workload.expected.get(key).map(String::as_str),
                    verdict: Some(*verdict),
                    ..holder
                };
                self.add(key, record);
            }
        }
    }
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
