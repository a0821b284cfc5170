//! The rows of each tab, after the filter, the folding and the sort.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;

use super::board::Board;
use super::filter::Filter;
use super::place::About;
use crate::model::{
    Cause, Change, Changed, FactChange, Finding, JobState, JudgedJob, Report, Severity, Status,
    nodeset,
};
use crate::report::news;
use crate::report::table::TypeTable;

#[derive(Clone, Default, PartialEq)]
pub struct Narrowing {
    pub filter: String,
    pub faults_only: bool,
    pub is_unfolded: bool,
    pub sort: Option<Sort>,
}

#[derive(Clone, PartialEq)]
pub struct Sort {
    /// The header of a fact's column. None sorts by the nodes' names.
    pub header: Option<String>,
    pub is_reversed: bool,
}

/// The old value of each column that has just changed, by the column's index.
type OldValues = BTreeMap<usize, String>;

pub struct FleetRow {
    pub table: usize,
    /// In that table.
    pub row: usize,
    /// Indexes into the report's nodes.
    pub nodes: Vec<usize>,
    pub label: String,
    pub was: OldValues,
}

/// A cause or a finding, by its index in the report.
#[derive(Clone, Copy)]
pub enum Entry {
    Cause(usize),
    Finding(usize),
}

impl Entry {
    pub fn about(self, report: &Report) -> Option<About> {
        Some(match self {
            Self::Cause(index) => About::Cause(report.causes.get(index)?.id.clone()),
            Self::Finding(index) => About::Finding(report.findings.get(index)?.id.clone()),
        })
    }
}

#[derive(Default)]
pub struct Lists {
    pub fleet: Vec<FleetRow>,
    /// The rows of the Causes view.
    pub entries: Vec<Entry>,
    /// Indexes into the report's causes, its findings, its jobs and its changes.
    pub causes: Vec<usize>,
    pub findings: Vec<usize>,
    pub jobs: Vec<usize>,
    pub changes: Vec<usize>,
}

impl Lists {
    pub fn of(board: &Board, narrowing: &Narrowing, now: Timestamp) -> Self {
        let report = &board.report;
        let mut sieve = Sieve {
            board,
            narrowing,
            filter: Filter::parse(&narrowing.filter),
            recent: recent_by_node(report, now),
        };
        let findings: Vec<usize> = (0..report.findings.len())
            .filter(|index| sieve.admits_finding(&report.findings[*index]))
            .collect();
        let causes: Vec<usize> = (0..report.causes.len())
            .filter(|index| sieve.admits_cause(&report.causes[*index]))
            .collect();
        let jobs = board
            .jobs
            .iter()
            .filter(|index| sieve.admits_job(&report.jobs[**index]));
        let changes =
            (0..report.changes.len()).filter(|index| sieve.admits_change(&report.changes[*index]));
        Self {
            entries: entries(report, &causes, &findings, narrowing.is_unfolded),
            causes,
            findings,
            jobs: jobs.copied().collect(),
            changes: changes.collect(),
            fleet: (0..board.tables.len())
                .flat_map(|table| sieve.rows_of(table))
                .collect(),
        }
    }
}

/// The causes, each with its findings if they are unfolded, and then the findings that are only info.
fn entries(report: &Report, causes: &[usize], findings: &[usize], is_unfolded: bool) -> Vec<Entry> {
    let mut entries = Vec::new();
    for index in causes {
        entries.push(Entry::Cause(*index));
        if is_unfolded {
            entries.extend(
                report.causes[*index]
                    .findings
                    .iter()
                    .copied()
                    .map(Entry::Finding),
            );
        }
    }
    let is_info = |index: &usize| report.findings[*index].severity == Severity::Info;
    entries.extend(findings.iter().copied().filter(is_info).map(Entry::Finding));
    entries
}

/// Newest first.
fn recent_by_node(report: &Report, now: Timestamp) -> HashMap<&str, Vec<&FactChange>> {
    let mut recent: HashMap<&str, Vec<&FactChange>> = HashMap::new();
    for change in report
        .changes
        .iter()
        .take_while(|change| news::is_recent(change, now))
    {
        if let Changed::Fact(fact) = &change.what {
            for node in &change.nodes {
                recent.entry(node).or_default().push(fact);
            }
        }
    }
    recent
}

struct Sieve<'a> {
    board: &'a Board,
    narrowing: &'a Narrowing,
    filter: Filter,
    recent: HashMap<&'a str, Vec<&'a FactChange>>,
}

impl Sieve<'_> {
    fn admits_finding(&self, finding: &Finding) -> bool {
        if self.narrowing.faults_only && finding.severity == Severity::Info {
            return false;
        }
        let texts = [&finding.message, &finding.id, finding.severity.name()];
        let nodes = finding.nodes.iter().map(String::as_str);
        let jobs = finding.jobs.iter().map(String::as_str);
        self.filter
            .admits(texts.into_iter().chain(nodes).chain(jobs))
    }

    fn admits_cause(&self, cause: &Cause) -> bool {
        let texts = [
            cause.summary.as_str(),
            cause.kind.name(),
            cause.severity.name(),
        ];
        let findings = cause
            .findings
            .iter()
            .map(|index| &self.board.report.findings[*index]);
        let of_findings = findings.flat_map(|it| [it.message.as_str(), &it.id]);
        let names = cause.nodes.iter().chain(&cause.jobs).map(String::as_str);
        self.filter
            .admits(texts.into_iter().chain(of_findings).chain(names))
    }

    fn admits_job(&self, job: &JudgedJob) -> bool {
        let needs_attention = match job.state {
            JobState::Running => matches!(job.status, Status::Drift | Status::Unknown),
            JobState::Finished => job.status == Status::Drift,
            _ => true,
        };
        if self.narrowing.faults_only && !needs_attention {
            return false;
        }
        let texts = [
            job.id.as_str(),
            &job.name,
            job.user.as_deref().unwrap_or_default(),
            &job.kind,
            job.state.name(),
            job.status.name(),
        ];
        let nodes = job
            .members
            .iter()
            .filter_map(|member| member.node.as_deref());
        self.filter.admits(texts.into_iter().chain(nodes))
    }

    fn admits_change(&self, change: &Change) -> bool {
        if self.filter.is_empty() {
            return true;
        }
        let words = news::describe(change);
        self.filter
            .admits(change.nodes.iter().chain([&words]).map(String::as_str))
    }

    fn old_values(&self, table: &TypeTable, node: &str) -> OldValues {
        let mut old_values = OldValues::new();
        for change in self.recent.get(node).into_iter().flatten() {
            let column = news::scope(change).and_then(|scope| {
                table
                    .columns
                    .iter()
                    .position(|column| column.shows(scope, &change.key))
            });
            // The cell of a family holds no value that an old one could stand beside.
            if let Some(column) = column.filter(|at| !table.columns[*at].is_of_a_family()) {
                old_values
                    .entry(column)
                    .or_insert_with(|| news::old_value(change));
            }
        }
        old_values
    }

    fn rows_of(&mut self, table_index: usize) -> Vec<FleetRow> {
        let board = self.board;
        let table = &board.tables[table_index];
        let mut rows = Vec::new();
        for (row_index, equal) in table.rows.iter().enumerate() {
            if self.narrowing.faults_only
                && !matches!(equal.look.status, Status::Drift | Status::Unknown)
            {
                continue;
            }
            // Nodes that look the same now stand apart for as long as they show different old values.
            let mut by_change: BTreeMap<OldValues, Vec<usize>> = BTreeMap::new();
            for index in &equal.nodes {
                let node = &board.report.nodes[*index];
                if self.filter.admits_node(node) {
                    by_change
                        .entry(self.old_values(table, &node.name))
                        .or_default()
                        .push(*index);
                }
            }
            for (was, nodes) in by_change {
                let nodes_in_a_row = if self.narrowing.is_unfolded {
                    1
                } else {
                    nodes.len()
                };
                for nodes in nodes.chunks(nodes_in_a_row) {
                    let name = |index: &usize| &board.report.nodes[*index].name;
                    let label = match nodes {
                        [only] => name(only).clone(),
                        _ if nodes.len() == equal.nodes.len() => {
                            board.labels[table_index][row_index].clone()
                        }
                        _ => nodeset::fold(nodes.iter().map(name)),
                    };
                    rows.push(FleetRow {
                        table: table_index,
                        row: row_index,
                        nodes: nodes.to_vec(),
                        label,
                        was: was.clone(),
                    });
                }
            }
        }
        if let Some(sort) = &self.narrowing.sort {
            sort_rows(&mut rows, table, sort);
        }
        rows
    }
}

fn sort_rows(rows: &mut [FleetRow], table: &TypeTable, sort: &Sort) {
    let column = table
        .columns
        .iter()
        .position(|column| Some(&column.header) == sort.header.as_ref());
    let text = |row: &FleetRow| match column {
        Some(column) => table.rows[row.row].look.cells[column].text.as_str(),
        None => "",
    };
    rows.sort_by(|a, b| nodeset::natural_order(text(a), text(b)).then(a.nodes[0].cmp(&b.nodes[0])));
    if sort.is_reversed {
        rows.reverse();
    }
}
