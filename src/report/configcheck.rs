//! The tables of Cluster Health Scanner's `configcheck`, as a view of the same report.

use serde::ser::{Serialize, Serializer};

use super::format::Format;
use super::side::Side;
use super::{csv, escape, json, markdown};
use crate::model::catalog::{Kind, host, workload};
use crate::model::text::printable;
use crate::model::{Family, JudgedNode, Key, Report, Verdict};

const HEADER: [&str; 8] = [
    "Node Name",
    "Workload Container",
    "cosVersion",
    "cudaVersion",
    "gpuDriverVersion",
    "ncclConfigs",
    "ncclPluginVersion",
    "ncclVersion",
];
const NOT_READ: &str = "Error Fetching Dependency";

/// Each cell is a list of lines.
type Record = [Vec<String>; 8];

pub fn render(report: &Report, format: Format, is_diffing: bool) -> String {
    let nodes = report.nodes.iter().filter(|node| node.skipped.is_none());
    let records: Vec<Record> = nodes
        .flat_map(|node| records_of(node, is_diffing))
        .collect();
    match format {
        Format::Json => as_json(&records),
        Format::Csv => as_csv(&records),
        _ => as_markdown(&records),
    }
}

/// One for each workload, and one for a node that has none.
fn records_of(node: &JudgedNode, is_diffing: bool) -> Vec<Record> {
    let version = |key| vec![version(Side::of_host(node), key, is_diffing)];
    let record = |container: &str, settings| {
        [
            vec![node.name.clone()],
            vec![container.into()],
            version(host::OS_BUILD),
            version(host::DRIVER_CUDA),
            version(host::DRIVER_VERSION),
            settings,
            version(host::NCCL_PLUGIN_ABI),
            version(host::NCCL_VERSION),
        ]
    };
    if node.workloads.is_empty() {
        return vec![record("", vec![NOT_READ.into()])];
    }
    let records = node.workloads.iter().map(|workload| {
        let container = workload.container.as_ref().unwrap_or(&workload.name);
        record(
            container,
            settings(Side::of_workload(node, workload), is_diffing),
        )
    });
    records.collect()
}

/// Column by column, as pandas writes a table.
fn as_json(records: &[Record]) -> String {
    let column = |(index, name): (usize, &&str)| {
        let cells = records.iter().map(|record| record[index].join("\n"));
        let numbered = cells
            .enumerate()
            .map(|(number, cell)| (number.to_string(), cell));
        ((*name).to_owned(), InOrder(numbered.collect()))
    };
    json::pretty(&InOrder(HEADER.iter().enumerate().map(column).collect()))
}

fn joined(lines: &[String], escape: fn(&str) -> String, separator: &str) -> String {
    let escaped: Vec<String> = lines.iter().map(|line| escape(line)).collect();
    escaped.join(separator)
}

fn as_csv(records: &[Record]) -> String {
    let mut lines = vec![HEADER.map(String::from)];
    for record in records {
        lines.push(
            record
                .each_ref()
                .map(|cell| joined(cell, escape::spreadsheet, "\n")),
        );
    }
    csv::write(lines.into_iter().map(IntoIterator::into_iter))
}

fn as_markdown(records: &[Record]) -> String {
    let header = [""].into_iter().chain(HEADER).map(String::from).collect();
    let numbered = |(number, record): (usize, &Record)| {
        let cells = record
            .iter()
            .map(|cell| joined(cell, escape::markdown, "<br>"));
        [number.to_string()].into_iter().chain(cells).collect()
    };
    markdown::grid(header, records.iter().enumerate().map(numbered)) + "\n"
}

/// What the golden wants, where the fact fails it.
fn wanted_instead<'a>(side: Side<'a>, key: &Key) -> Option<&'a str> {
    let wanted = side.expected.get(key)?;
    let is_at_fault = side.verdicts.get(key) >= Some(&Verdict::Warning);
    (is_at_fault && side.facts.value(key) != Some(wanted)).then_some(wanted)
}

fn version(host: Side, key: &Key, is_diffing: bool) -> String {
    let named = |value: &str| {
        if host.row(key).kind == Kind::Abi && value.parse::<u32>().is_ok() {
            format!("ncclNetPlugin_v{value}")
        } else {
            printable(value).into_owned()
        }
    };
    let Some(value) = host.facts.value(key).map(named) else {
        return NOT_READ.into();
    };
    match wanted_instead(host, key) {
        Some(wanted) => format!("(Current) {value} -> (Golden) {}", named(wanted)),
        None if is_diffing && host.expected.contains_key(key) => format!("{value} (No Diff!)"),
        None => value,
    }
}

fn settings(side: Side, is_diffing: bool) -> Vec<String> {
    if !side.facts.get(workload::COLLECTED_ENV).is_known() {
        return vec![NOT_READ.into()];
    }
    let is_variable = |key: &&Key| key.name_in(Family::Variable).is_some();
    let asked: Vec<&Key> = side.expected.keys().filter(is_variable).collect();
    if !is_diffing || asked.is_empty() {
        return side
            .facts
            .family(Family::Variable)
            .filter(|(name, _)| name.starts_with("NCCL_"))
            .filter_map(|(name, fact)| Some(format!("{name}={}", printable(fact.value()?))))
            .collect();
    }
    let lines: Vec<String> = asked
        .into_iter()
        .filter_map(|key| difference(side, key))
        .collect();
    if lines.is_empty() {
        vec!["No Diff!".into()]
    } else {
        lines
    }
}

fn difference(side: Side, key: &Key) -> Option<String> {
    let name = key.name_in(Family::Variable)?;
    let fact = side.facts.get(key);
    if !fact.is_known() {
        return Some(format!("{name}: {NOT_READ} -> {}", side.expected.get(key)?));
    }
    let found = printable(fact.value().unwrap_or("None"));
    Some(format!("{name}: {found} -> {}", wanted_instead(side, key)?))
}

/// A JSON object whose keys keep their order.
struct InOrder<T>(Vec<(String, T)>);

impl<T: Serialize> Serialize for InOrder<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}
