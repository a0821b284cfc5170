//! A job's ranks as a table, with equal ranks in one row.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use super::rank::{
    Rank, RankStatus, ShownFact, as_one_rank, in_catalogue_order, keys_with_findings, ranks_of,
};
use crate::model::catalog::{self, Shown};
use crate::model::{JudgedWorkload, Report, Scope, nodeset};
use crate::report::cell::Cell;
use crate::tui::grid::{Grid, GridRow};

const LABELS: &[&str] = &["RANKS", "NODES"];
/// No terminal has room for more, and a job may have a finding on a variable of its own in each rank.
const MOST_COLUMNS: usize = 64;

/// The facts that have findings, and then those with a column in the fleet's tables.
fn facts_of_job<'a>(ranks: &'a [Rank]) -> Vec<ShownFact<'a>> {
    let telling = keys_with_findings(ranks);
    let mut usual = Vec::new();
    for (key, row) in catalog::named_rows(Scope::Workload) {
        let Some(column) = row.column else { continue };
        let is_usual = row.covers.is_none() && !matches!(column.shown, Shown::OnlyWhenOdd);
        if is_usual
            && !telling.contains(key)
            && ranks.iter().any(|rank| rank.facts.value(key).is_some())
        {
            usual.push((column.order, *key));
        }
    }
    usual.sort();
    let mut shown = in_catalogue_order(telling);
    shown.extend(usual.into_iter().map(|(_, key)| ShownFact::new(key, false)));
    shown
}

/// A rank's number, and its node's index in the report.
type Seat = (Option<u32>, usize);

/// Ranks that look the same.
struct EqualRanks {
    status: RankStatus,
    is_launcher: bool,
    cells: Arc<[Cell]>,
    seats: Vec<Seat>,
}

impl EqualRanks {
    fn row(&self, seats: &[Seat], report: &Report) -> GridRow {
        let numbers = match nodeset::ranges(seats.iter().filter_map(|(number, _)| *number)) {
            _ if self.is_launcher => "launcher".into(),
            numbers if numbers.is_empty() => "-".into(),
            numbers => numbers,
        };
        let nodes = nodeset::fold(seats.iter().map(|(_, node)| &report.nodes[*node].name));
        GridRow {
            sign: self.status.sign(),
            labels: vec![numbers, nodes],
            cells: self.cells.clone(),
        }
    }
}

/// The ranks of one job, those that are worst off first.
pub struct RankTable {
    groups: Vec<EqualRanks>,
    folded: Grid,
    /// Made when it is first asked for.
    unfolded: OnceLock<Grid>,
}

impl RankTable {
    /// `workloads` are the job's, each with the index of its node.
    pub fn new(report: &Report, workloads: &[(usize, &JudgedWorkload)]) -> Self {
        let mut ranks = Vec::new();
        let mut seats: Vec<Seat> = Vec::new();
        for (index, workload) in workloads {
            let node = &report.nodes[*index];
            let mut own = ranks_of(node, workload);
            if own.is_empty() {
                own.push(as_one_rank(node, workload));
            }
            seats.extend(own.iter().map(|rank| (rank.number, *index)));
            ranks.append(&mut own);
        }
        let shown = facts_of_job(&ranks);
        let mut by_look: HashMap<(RankStatus, bool, Vec<Cell>), Vec<Seat>> = HashMap::new();
        for (rank, seat) in ranks.iter().zip(seats) {
            let with_cells = shown.iter().take(MOST_COLUMNS);
            let cells = with_cells.map(|fact| rank.cell(fact)).collect();
            by_look
                .entry((rank.status(), rank.is_launcher, cells))
                .or_default()
                .push(seat);
        }
        let mut groups = Vec::new();
        for ((status, is_launcher, cells), mut seats) in by_look {
            seats.sort_unstable();
            groups.push(EqualRanks {
                status,
                is_launcher,
                cells: cells.into(),
                seats,
            });
        }
        groups.sort_by(|a, b| {
            let place = |group: &EqualRanks| (Reverse(group.status), group.seats[0]);
            let by_text = || {
                a.cells
                    .iter()
                    .map(|cell| &cell.text)
                    .cmp(b.cells.iter().map(|cell| &cell.text))
            };
            place(a).cmp(&place(b)).then_with(by_text)
        });
        let rows = groups
            .iter()
            .map(|group| group.row(&group.seats, report))
            .collect();
        let folded = Grid::new(LABELS, shown.iter().map(ShownFact::column).collect(), rows);
        Self {
            groups,
            folded,
            unfolded: OnceLock::new(),
        }
    }

    pub fn grid(&self, report: &Report, is_unfolded: bool) -> &Grid {
        if !is_unfolded {
            return &self.folded;
        }
        self.unfolded.get_or_init(|| {
            let mut rows = Vec::new();
            for group in &self.groups {
                rows.extend(group.seats.iter().map(|seat| group.row(&[*seat], report)));
            }
            Grid::new(LABELS, self.folded.facts.clone(), rows)
        })
    }
}
