//! The fleet as one table a machine type, worst nodes first. Markdown and the TUI draw the same one.

use std::collections::{BTreeMap, HashMap};

use super::columns::{self, Column, Entry};
use crate::model::{JudgedNode, Report, Status, Verdict, text};

pub struct Table {
    pub machine_type: String,
    pub golden: Option<String>,
    pub columns: Vec<Column>,
    /// What the golden asks in each column.
    pub expected: Vec<String>,
    /// Nodes that look the same share one row.
    pub rows: Vec<Row>,
}

pub struct Row {
    /// Indexes into the report's nodes.
    pub nodes: Vec<usize>,
    pub look: Look,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Look {
    pub status: Status,
    pub worst: Option<Verdict>,
    pub is_reading: bool,
    pub workload: String,
    pub cells: Vec<Entry>,
    /// Why nothing was read, in place of the cells.
    pub note: Option<String>,
}

pub fn tables(report: &Report) -> Vec<Table> {
    let mut by_type: BTreeMap<String, Vec<usize>> = BTreeMap::new();
    for (index, node) in report.nodes.iter().enumerate() {
        by_type
            .entry(node.type_name().to_lowercase())
            .or_default()
            .push(index);
    }
    let names: HashMap<&str, &str> = report
        .jobs
        .iter()
        .map(|job| (job.id.as_str(), job.name.as_str()))
        .collect();
    by_type
        .into_values()
        .map(|indexes| table(report, &indexes, &names))
        .collect()
}

fn table(report: &Report, indexes: &[usize], job_names: &HashMap<&str, &str>) -> Table {
    let nodes: Vec<&JudgedNode> = indexes.iter().map(|index| &report.nodes[*index]).collect();
    let columns = columns::choose(&nodes);
    let mut folded: HashMap<Look, Vec<usize>> = HashMap::new();
    for (index, node) in indexes.iter().zip(&nodes) {
        folded
            .entry(look(node, &columns, job_names))
            .or_default()
            .push(*index);
    }
    let mut rows: Vec<Row> = folded
        .into_iter()
        .map(|(look, nodes)| Row { nodes, look })
        .collect();
    let faults = |row: &Row| {
        row.look
            .cells
            .iter()
            .filter(|cell| cell.mark >= columns::Mark::Warning)
            .count()
    };
    rows.sort_by_key(|row| {
        (
            row.look.status,
            std::cmp::Reverse((row.look.worst, faults(row))),
            row.nodes[0],
        )
    });
    let machine_type = nodes[0].type_name();
    Table {
        machine_type: text::printable(machine_type).into_owned(),
        golden: report.golden_of(machine_type).map(Into::into),
        expected: columns
            .iter()
            .map(|column| column.expected(&nodes))
            .collect(),
        columns,
        rows,
    }
}

fn look(node: &JudgedNode, columns: &[Column], job_names: &HashMap<&str, &str>) -> Look {
    let cells: Vec<Entry> = columns.iter().map(|column| column.entry(node)).collect();
    let shows_something = cells.iter().any(|cell| {
        matches!(
            cell.mark,
            columns::Mark::Stale | columns::Mark::Warning | columns::Mark::Error
        )
    });

    let is_empty = node.facts.get("driver.version").is_absent()
        && node.status == Status::Unknown
        && node.facts.value("tpu.chips").is_none();
    let workload = match &node.workloads[..] {
        [] => "-".into(),
        [only] => only
            .job
            .as_deref()
            .and_then(|id| job_names.get(id).copied())
            .unwrap_or(&only.name)
            .into(),
        several => text::count(
            several.len(),
            if several[0].container.is_some() {
                "pod"
            } else {
                "job"
            },
        ),
    };
    Look {
        status: node.status,
        worst: node.worst().filter(|_| node.status == Status::Drift),
        is_reading: node.reading,
        workload: text::printable(&workload).into_owned(),
        cells,
        note: node
            .trouble()
            .filter(|_| (!node.has_answered() || is_empty) && !shows_something && !node.reading)
            .map(|reason| text::printable(reason).into_owned()),
    }
}

impl Table {
    pub fn node_count(&self) -> usize {
        self.rows.iter().map(|row| row.nodes.len()).sum()
    }
}
