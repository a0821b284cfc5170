//! The rows of each view, after the filter, the folding and the sort.

use std::collections::{BTreeMap, HashMap};

use jiff::{SignedDuration, Timestamp};

use super::board::Board;
use super::changes::What;
use super::filter::Filter;
use crate::model::{JobState, Scope, Severity, Status, nodeset};
use crate::report::columns::column_key;

/// How long a changed cell shows its old value.
pub const MARKED_FOR: SignedDuration = SignedDuration::from_secs(30);

#[derive(Clone, Default, PartialEq)]
pub struct Narrowing {
    pub filter: String,
    pub faults_only: bool,
    pub is_unfolded: bool,
    /// A column's header, and whether it is reversed.
    pub sort: Option<(String, bool)>,
}

pub const NODES: &str = "NODES";

pub struct FleetRow {
    pub table: usize,
    /// In that table.
    pub row: usize,
    /// Indexes into the report's nodes.
    pub nodes: Vec<usize>,
    pub label: String,
    /// The old value of each column that has just changed.
    pub was: BTreeMap<usize, String>,
}

#[derive(Default)]
pub struct Lists {
    pub fleet: Vec<FleetRow>,
    /// Indexes into the report's findings, the board's jobs and its changes.
    pub findings: Vec<usize>,
    pub jobs: Vec<usize>,
    pub changes: Vec<usize>,
}

impl Lists {
    pub fn of(board: &Board, narrowing: &Narrowing, now: Timestamp) -> Self {
        let (report, mut filter) = (&board.report, Filter::parse(&narrowing.filter));
        let findings = report.findings.iter().enumerate().filter(|(_, finding)| {
            let texts = [&finding.message, &finding.id]
                .into_iter()
                .chain(&finding.nodes)
                .chain(&finding.jobs)
                .map(String::as_str);
            (!narrowing.faults_only || finding.severity > Severity::Info)
                && filter.admits(texts.chain([finding.severity.name()]))
        });
        let jobs = board
            .jobs
            .iter()
            .enumerate()
            .filter(|(_, (index, finding))| {
                let job = &report.jobs[*index];
                let texts = [job.id.as_str(), &job.name, &job.kind].into_iter().chain(
                    job.members
                        .iter()
                        .filter_map(|member| member.node.as_deref()),
                );
                (!narrowing.faults_only
                    || finding.is_some()
                    || !matches!(job.state, JobState::Running | JobState::Finished))
                    && filter.admits(texts.chain([job.state.name()]))
            });
        let changes = board.changes.iter().enumerate().filter(|(_, change)| {
            filter.is_empty()
                || filter.admits(
                    change
                        .nodes
                        .iter()
                        .chain([&change.what.describe()])
                        .map(String::as_str),
                )
        });
        let (findings, jobs, changes) = (
            findings.map(|(index, _)| index).collect(),
            jobs.map(|(index, _)| index).collect(),
            changes.map(|(index, _)| index).collect(),
        );
        Self {
            fleet: fleet(board, narrowing, &mut filter, now),
            findings,
            jobs,
            changes,
        }
    }
}

fn fleet(
    board: &Board,
    narrowing: &Narrowing,
    filter: &mut Filter,
    now: Timestamp,
) -> Vec<FleetRow> {
    let mut recent: HashMap<&str, Vec<(Scope, &str, &str)>> = HashMap::new();
    for change in board
        .changes
        .iter()
        .take_while(|change| now.duration_since(change.at) < MARKED_FOR)
    {
        if let What::Fact {
            scope, key, old, ..
        } = &change.what
        {
            change
                .nodes
                .iter()
                .for_each(|node| recent.entry(node).or_default().push((*scope, key, old)));
        }
    }
    let name = |index: &usize| &board.report.nodes[*index].name;
    let mut all = Vec::new();
    for (table_index, table) in board.tables.iter().enumerate() {
        let mut rows = Vec::new();
        let wanted = table.rows.iter().enumerate().filter(|(_, row)| {
            !narrowing.faults_only || matches!(row.look.status, Status::Drift | Status::Unknown)
        });
        for (row_index, row) in wanted {
            let mut by_change: BTreeMap<BTreeMap<usize, String>, Vec<usize>> = BTreeMap::new();
            for index in row
                .nodes
                .iter()
                .filter(|index| filter.admits_node(&board.report.nodes[**index]))
            {
                let column_of = |(scope, key, old): &(Scope, &str, &str)| {
                    Some((
                        table.columns.iter().position(|column| {
                            column.scope == *scope && column.key == column_key(key)
                        })?,
                        (*old).to_owned(),
                    ))
                };
                let was = recent
                    .get(name(index).as_str())
                    .into_iter()
                    .flatten()
                    .rev()
                    .filter(|(_, key, _)| *key != "nccl.plugin_abis")
                    .filter_map(column_of)
                    .collect();
                by_change.entry(was).or_default().push(*index);
            }
            for (was, nodes) in by_change {
                rows.extend(
                    nodes
                        .chunks(if narrowing.is_unfolded {
                            1
                        } else {
                            nodes.len()
                        })
                        .map(|nodes| {
                            let label = match nodes {
                                [only] => name(only).clone(),
                                _ if nodes.len() == row.nodes.len() => {
                                    board.labels[table_index][row_index].clone()
                                }
                                _ => nodeset::fold(nodes.iter().map(name)),
                            };
                            FleetRow {
                                table: table_index,
                                row: row_index,
                                nodes: nodes.to_vec(),
                                label,
                                was: was.clone(),
                            }
                        }),
                );
            }
        }
        if let Some((header, is_reversed)) = &narrowing.sort {
            let column = table
                .columns
                .iter()
                .position(|column| column.header == *header);
            let text = |row: &FleetRow| {
                column.map_or("", |column| {
                    table.rows[row.row].look.cells[column].text.as_str()
                })
            };
            rows.sort_by(|a, b| {
                let order =
                    nodeset::natural_order(text(a), text(b)).then(a.nodes[0].cmp(&b.nodes[0]));
                if *is_reversed { order.reverse() } else { order }
            });
        }
        all.extend(rows);
    }
    all
}
