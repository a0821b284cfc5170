//! One row a fact of a host or a workload, with its verdict and its worst finding. A device or a
//! rank has a row only where it has a verdict of its own.

use std::collections::HashMap;
use std::iter::once;

use super::escape::spreadsheet;
use super::side::Side;
use crate::model::{
    Fact, Finding, Group, JudgedNode, JudgedWorkload, Key, Report, Status, Verdict,
};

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

    fn with_finding(self, finding: &'a Finding, group: &'a Group) -> Self {
        Self {
            expected: self.expected.or(group.expected.as_deref()),
            checks: &finding.checks,
            message: &finding.message,
            ..self
        }
    }
}

/// A node and a workload, one of which is empty. A group does not say which of its nodes a
/// workload is on.
type Place<'a> = (&'a str, &'a str);

/// One node or workload that a finding's group names.
struct Mention<'a> {
    place: Place<'a>,
    finding: &'a Finding,
    group: &'a Group,
}

/// By fact key. Each list is sorted by place, and within a place the worst finding is first.
type Mentions<'a> = HashMap<&'a str, Vec<Mention<'a>>>;

struct Records<'r, 'a> {
    mentions: &'r Mentions<'a>,
    lines: Vec<[String; 14]>,
}

/// The text node by node, since that of a large fleet is many times the size of its report.
pub fn parts(report: &Report) -> impl Iterator<Item = String> {
    let mentions = mentions_by_fact(report);
    let of_nodes = report.nodes.iter().map(move |node| {
        let mut records = Records {
            mentions: &mentions,
            lines: Vec::new(),
        };
        records.add_node(node);
        records.lines
    });
    let lines = once(vec![HEADER.map(String::from)])
        .chain(of_nodes)
        .chain(once(without_a_node(report)));
    lines.map(|lines| write(lines.into_iter().map(IntoIterator::into_iter)))
}

/// The findings on whole jobs, and the gaps in the list of nodes.
fn without_a_node(report: &Report) -> Vec<[String; 14]> {
    let mut lines = Vec::new();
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
    lines
}

fn mentions_by_fact(report: &Report) -> Mentions<'_> {
    let mut mentions = Mentions::new();
    for finding in &report.findings {
        let key = finding.fact.as_deref().unwrap_or_default();
        for group in &finding.groups {
            let places: Vec<Place> = if group.workloads.is_empty() {
                group.nodes.iter().map(|node| (&**node, "")).collect()
            } else {
                group.workloads.iter().map(|id| ("", &**id)).collect()
            };
            let mention = |place| Mention {
                place,
                finding,
                group,
            };
            let of_key = mentions.entry(key).or_default();
            of_key.extend(places.into_iter().map(mention));
        }
    }
    for of_key in mentions.values_mut() {
        of_key.sort_by_key(|mention| mention.place);
    }
    mentions
}

/// The worst finding on a row's fact. Of its groups there, the one with the row's rank or its value.
fn own_mention<'m, 'a>(record: &Record, of_key: &'m [Mention<'a>]) -> Option<&'m Mention<'a>> {
    let place = match record.workload {
        "" => (record.node, ""),
        workload => ("", workload),
    };
    let from_here = &of_key[of_key.partition_point(|it| it.place < place)..];
    let worst = from_here.first().filter(|it| it.place == place)?;
    let value = record.fact.and_then(Fact::value);
    let with_value = from_here
        .iter()
        .take_while(|it| it.place == place && it.finding.id == worst.finding.id)
        .filter(|it| it.group.value.as_deref() == value);
    let has_rank = |mention: &&Mention| {
        let ranks = &mention.group.ranks;
        record
            .rank
            .is_some_and(|it| ranks.binary_search(&it).is_ok())
    };
    let best = with_value.clone().find(has_rank);
    best.or(with_value.clone().next()).or(Some(worst))
}

impl Records<'_, '_> {
    /// Adds a row, with the finding on `key` if the row has a verdict.
    fn add(&mut self, key: &Key, record: Record) {
        let of_key = record.verdict.and_then(|_| self.mentions.get(key.as_str()));
        let record = match of_key.and_then(|of_key| own_mention(&record, of_key)) {
            Some(mention) => record.with_finding(mention.finding, mention.group),
            None => record,
        };
        self.lines.push(record.cells());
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
