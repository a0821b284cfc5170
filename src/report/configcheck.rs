//! The tables of Cluster Health Scanner's `configcheck`, as a view of the same report.

use serde::ser::{Serialize, Serializer};

use super::columns::{Side, sides};
use super::{Format, escape};
use crate::model::text::printable;
use crate::model::{Report, Scope, Verdict};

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

/// A cell is its lines.
type Row = [Vec<String>; 8];

pub fn render(report: &Report, format: Format, is_diffing: bool) -> String {
    let mut rows: Vec<Row> = Vec::new();
    for node in report.nodes.iter().filter(|node| node.skipped.is_none()) {
        let host = Side::of_host(node);
        let version = |key| vec![version(host, key, is_diffing)];
        let names = node.workloads.iter().map(|workload| {
            workload
                .container
                .clone()
                .unwrap_or_else(|| workload.name.clone())
        });
        let mut workloads: Vec<(String, Vec<String>)> = names
            .zip(sides(node, Scope::Workload).map(|side| settings(side, is_diffing)))
            .collect();
        if workloads.is_empty() {
            workloads.push((String::new(), vec![NOT_READ.into()]));
        }
        rows.extend(workloads.into_iter().map(|(container, settings)| {
            let name = vec![node.name.clone()];
            [
                name,
                vec![container],
                version("os.build"),
                version("driver.cuda"),
                version("driver.version"),
                settings,
                version("nccl.plugin_abi"),
                version("nccl.version"),
            ]
        }));
    }
    let joined = |cell: &[String], escape: fn(&str) -> String, separator| {
        cell.iter()
            .map(|line| escape(line))
            .collect::<Vec<_>>()
            .join(separator)
    };
    match format {
        Format::Json => {
            let column = |index: usize| {
                InOrder(
                    rows.iter()
                        .enumerate()
                        .map(|(number, row)| (number.to_string(), row[index].join("\n")))
                        .collect(),
                )
            };
            super::json::pretty(&InOrder(
                HEADER
                    .iter()
                    .enumerate()
                    .map(|(index, name)| ((*name).to_owned(), column(index)))
                    .collect(),
            ))
        }
        Format::Csv => {
            let rows = rows.iter().map(|row| {
                row.each_ref()
                    .map(|cell| joined(cell, escape::spreadsheet, "\n"))
            });
            super::csv::write(
                std::iter::once(HEADER.map(String::from))
                    .chain(rows)
                    .map(IntoIterator::into_iter),
            )
        }
        Format::Markdown | Format::Junit => {
            let header = std::iter::once("")
                .chain(HEADER)
                .map(String::from)
                .collect();
            let numbered = |(number, row): (usize, &Row)| {
                std::iter::once(number.to_string())
                    .chain(
                        row.iter()
                            .map(|cell| joined(cell, escape::markdown, "<br>")),
                    )
                    .collect()
            };
            super::markdown::grid(header, rows.iter().enumerate().map(numbered)) + "\n"
        }
    }
}

/// What the golden wants, where the fact fails it.
fn wanted_instead<'a>(side: Side<'a>, key: &str) -> Option<&'a str> {
    let wanted = side.expected.get(key)?;
    (side.verdicts.get(key) >= Some(&Verdict::Warning) && side.facts.value(key) != Some(wanted))
        .then_some(wanted)
}

fn version(host: Side, key: &str, is_diffing: bool) -> String {
    let named = |value: &str| {
        if key == "nccl.plugin_abi" && value.parse::<u32>().is_ok() {
            format!("ncclNetPlugin_v{value}")
        } else {
            printable(value).into_owned()
        }
    };
    match (host.facts.value(key), wanted_instead(host, key)) {
        (None, _) => NOT_READ.into(),
        (Some(value), Some(wanted)) => {
            format!("(Current) {} -> (Golden) {}", named(value), named(wanted))
        }
        (Some(value), None) if is_diffing && host.expected.contains_key(key) => {
            format!("{} (No Diff!)", named(value))
        }
        (Some(value), None) => named(value),
    }
}

fn settings(workload: Side, is_diffing: bool) -> Vec<String> {
    let asked: Vec<&str> = workload
        .expected
        .keys()
        .filter_map(|key| key.strip_prefix("env."))
        .collect();
    if !workload.facts.get("collected.env").is_known() {
        return vec![NOT_READ.into()];
    }
    if !is_diffing || asked.is_empty() {
        return workload
            .facts
            .family(crate::model::Family::Variable)
            .filter(|(name, _)| name.starts_with("NCCL_"))
            .filter_map(|(name, fact)| Some(format!("{name}={}", printable(fact.value()?))))
            .collect();
    }
    let difference = |name: &&str| {
        let key = format!("env.{name}");
        let fact = workload.facts.get(&key);
        let wanted = if fact.is_known() {
            wanted_instead(workload, &key)?
        } else {
            workload.expected.get(key.as_str())?
        };
        Some(format!(
            "{name}: {} -> {wanted}",
            printable(
                fact.value()
                    .unwrap_or(if fact.is_known() { "None" } else { NOT_READ })
            )
        ))
    };
    let lines: Vec<String> = asked.iter().filter_map(difference).collect();
    if lines.is_empty() {
        vec!["No Diff!".into()]
    } else {
        lines
    }
}

/// A JSON object whose keys keep their order.
struct InOrder<T>(Vec<(String, T)>);

impl<T: Serialize> Serialize for InOrder<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}
