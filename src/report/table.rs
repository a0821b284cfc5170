//! The fleet as one table a machine type, worst nodes first. Markdown and the TUI draw the same one.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::cell::{Cell, CellState};
use super::columns::{self, FactColumn};
use super::side::{Side, sides};
use crate::model::catalog::host;
use crate::model::text::{count, printable};
use crate::model::{CauseKind, Finding, JudgedNode, Report, Scope, Severity, Status, Verdict};

pub struct TypeTable {
    pub machine_type: String,
    pub golden: Option<String>,
    pub columns: Vec<FactColumn>,
    /// What the golden asks in each column.
    pub expected: Vec<String>,
    pub rows: Vec<EqualNodes>,
    /// In how many facts all of its nodes depart from the golden alike. Its rows leave those out.
    shared: usize,
}

/// Nodes that look the same share one row.
pub struct EqualNodes {
    /// Indexes into the report's nodes.
    pub nodes: Vec<usize>,
    pub look: Look,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Look {
    pub status: Status,
    /// The worst verdict that a node which drifts is to blame for.
    pub worst: Option<Verdict>,
    pub is_cordoned: bool,
    pub is_reading: bool,
    /// What the node runs.
    pub workload: Option<String>,
    pub cells: Vec<Cell>,
    /// Why nothing was read, in place of the cells.
    pub note: Option<String>,
}

pub fn tables(report: &Report) -> Vec<TypeTable> {
    let mut by_type: BTreeMap<String, Vec<usize>> = BTreeMap::new();
    for (index, node) in report.nodes.iter().enumerate() {
        let machine_type = node.type_name().to_lowercase();
        by_type.entry(machine_type).or_default().push(index);
    }
    let job_names: HashMap<&str, &str> = report
        .jobs
        .iter()
        .map(|job| (job.id.as_str(), job.name.as_str()))
        .collect();
    let mut shared: HashMap<String, BTreeSet<&str>> = HashMap::new();
    for cause in report
        .causes
        .iter()
        .filter(|it| it.kind == CauseKind::Shared)
    {
        for finding in report.findings_of(cause) {
            let machine_type = finding.machine_type.as_deref().unwrap_or_default();
            shared
                .entry(machine_type.to_lowercase())
                .or_default()
                .insert(finding.subject());
        }
    }
    let of_type = |(name, indexes): (String, Vec<usize>)| TypeTable {
        shared: shared.get(&name).map_or(0, BTreeSet::len),
        ..table(report, &indexes, &job_names)
    };
    by_type.into_iter().map(of_type).collect()
}

fn table(report: &Report, indexes: &[usize], job_names: &HashMap<&str, &str>) -> TypeTable {
    let nodes: Vec<&JudgedNode> = indexes.iter().map(|index| &report.nodes[*index]).collect();
    let columns = columns::choose(&nodes);
    let mut folded: HashMap<Look, Vec<usize>> = HashMap::new();
    let hangs = report.findings.iter().filter(|it| it.is_about_progress);
    let hangs: Vec<&Finding> = hangs.filter(|it| it.severity > Severity::Info).collect();
    for (index, node) in indexes.iter().zip(&nodes) {
        let mut look = look(node, &columns, job_names);
        // A stuck rank has no fact at fault to carry its verdict.
        if hangs.iter().any(|it| it.is_on(&node.name)) {
            look.worst = Some(Verdict::Error);
        }
        folded.entry(look).or_default().push(*index);
    }
    let mut rows: Vec<EqualNodes> = folded
        .into_iter()
        .map(|(look, nodes)| EqualNodes { nodes, look })
        .collect();
    rows.sort_by_key(|EqualNodes { nodes, look }| {
        let faults = look.cells.iter().filter(|cell| cell.state.is_at_fault());
        (look.status, Reverse((look.worst, faults.count())), nodes[0])
    });
    let machine_type = nodes[0].type_name();
    TypeTable {
        machine_type: printable(machine_type).into_owned(),
        golden: report.golden_of(machine_type).map(Into::into),
        expected: columns
            .iter()
            .map(|column| column.expected(&nodes))
            .collect(),
        columns,
        rows,
        shared: 0,
    }
}

fn look(node: &JudgedNode, columns: &[FactColumn], job_names: &HashMap<&str, &str>) -> Look {
    let cells: Vec<Cell> = columns.iter().map(|column| column.cell(node)).collect();
    let drifts = node.status == Status::Drift;
    let all = sides(node, Scope::Host).chain(sides(node, Scope::Workload));
    let verdicts = all.flat_map(Side::shown_verdicts);
    Look {
        status: node.status,
        worst: verdicts
            .map(|(_, verdict)| *verdict)
            .chain(node.health.as_ref().and_then(|health| health.verdict))
            .max()
            .filter(|_| drifts),
        is_cordoned: node.is_cordoned(),
        is_reading: node.reading,
        workload: what_runs(node, job_names),
        note: note(node, &cells),
        cells,
    }
}

fn what_runs(node: &JudgedNode, job_names: &HashMap<&str, &str>) -> Option<String> {
    let first = node.workloads.first()?;
    if node.workloads.len() > 1 {
        let noun = if first.container.is_some() {
            "pod"
        } else {
            "job"
        };
        return Some(count(node.workloads.len(), noun));
    }
    let job_name = first
        .job
        .as_deref()
        .and_then(|id| job_names.get(id).copied());
    let name = printable(job_name.unwrap_or(&first.name));
    if first.has_only_launchers() {
        Some(format!("{name} (no rank)"))
    } else {
        Some(name.into_owned())
    }
}

/// Why a node has nothing to show. A fault, or a value from an earlier read, is worth more.
fn note(node: &JudgedNode, cells: &[Cell]) -> Option<String> {
    let is_telling = |cell: &Cell| cell.state == CellState::Stale || cell.state.is_at_fault();
    if node.reading || cells.iter().any(is_telling) {
        return None;
    }
    let has_no_accelerator = node.status == Status::Unknown
        && node.facts.get(host::DRIVER_VERSION).is_absent()
        && node.facts.value(host::TPU_CHIPS).is_none();
    if node.has_answered() && !has_no_accelerator {
        return None;
    }
    Some(printable(node.trouble()?).into_owned())
}

impl TypeTable {
    pub fn what_all_share(&self) -> Option<String> {
        (self.shared > 0)
            .then(|| format!("all depart from it in {}", count(self.shared, "setting")))
    }

    pub fn node_count(&self) -> usize {
        self.rows.iter().map(|row| row.nodes.len()).sum()
    }

    pub fn has_workloads(&self) -> bool {
        self.rows.iter().any(|row| row.look.workload.is_some())
    }
}
