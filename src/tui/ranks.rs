//! A job's ranks as a table, with equal ranks in one row, and a workload's processes as another.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, OnceLock};

use super::grid::{Grid, GridColumn, GridRow};
use super::paint::{self, Sign};
use crate::model::catalog::{self, Compare, Row, Shown};
use crate::model::{
    Facts, JudgedNode, JudgedWorkload, Key, Process, Report, Role, Scope, Status, Verdict,
    Verdicts, nodeset,
};
use crate::report::cell::{Cell, CellState};
use crate::report::columns::{earns_column, header};
use crate::report::side::verdict_under;

const LABELS: &[&str] = &["RANKS", "NODES"];
/// No terminal has room for more, and a job may have a finding on a variable of its own in each rank.
const MOST_COLUMNS: usize = 64;

/// A rank's process, or a whole workload where it lists none.
struct Rank<'a> {
    node: &'a JudgedNode,
    number: Option<u32>,
    facts: &'a Facts,
    verdicts: Verdicts,
    /// It stands for a workload in which only a launcher runs.
    is_launcher: bool,
    /// It has faults for which it is not to blame, and which `verdicts` leaves out.
    shares_faults: bool,
}

/// How a rank stands, best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum RankStatus {
    Ok,
    Shared,
    Unjudged,
    Reading,
    Unknown,
    Warning,
    Error,
}

impl RankStatus {
    fn sign(self) -> Sign {
        match self {
            Self::Ok => paint::OK,
            Self::Unjudged => paint::NOT_APPLICABLE,
            Self::Reading => paint::READING,
            Self::Unknown => paint::UNKNOWN,
            Self::Shared => paint::SHARED,
            Self::Warning => paint::WARNING,
            Self::Error => paint::ERROR,
        }
    }
}

/// A fact that has a column.
struct ShownFact<'a> {
    key: &'a Key,
    row: Row,
    is_telling: bool,
}

impl<'a> ShownFact<'a> {
    fn new(key: &'a Key, is_telling: bool) -> Self {
        Self {
            key,
            row: catalog::row(Scope::Workload, key),
            is_telling,
        }
    }

    fn column(&self) -> GridColumn {
        GridColumn::new(header(self.key, &self.row), self.is_telling)
    }
}

impl Rank<'_> {
    fn cell(&self, shown: &ShownFact) -> Cell {
        let verdict = verdict_under(&self.verdicts, Scope::Workload, shown.key);
        // A value that differs by nature, such as RANK, would give every rank a row of its own.
        if verdict.is_none() && shown.row.compare == Compare::Never {
            return Cell::default();
        }
        Cell::of(
            self.facts.get(shown.key),
            shown.row.kind,
            verdict,
            self.node.reading,
        )
    }

    /// Having no verdict is a pass only for a rank that was judged, and read in full.
    fn status(&self) -> RankStatus {
        match self.verdicts.values().max() {
            Some(Verdict::Error) => RankStatus::Error,
            Some(Verdict::Warning) => RankStatus::Warning,
            _ if self.node.reading => RankStatus::Reading,
            _ if matches!(self.node.status, Status::Unjudged | Status::Skipped) => {
                RankStatus::Unjudged
            }
            Some(Verdict::Missing) => RankStatus::Unknown,
            _ if self.is_launcher || !self.node.is_complete() => RankStatus::Unknown,
            _ if self.shares_faults => RankStatus::Shared,
            _ => RankStatus::Ok,
        }
    }
}

/// One for each of the workload's workers, in their order.
fn ranks_of<'a>(node: &'a JudgedNode, workload: &'a JudgedWorkload) -> Vec<Rank<'a>> {
    // A verdict that singles out no process is on all of them.
    let mut on_all = workload.verdicts.clone();
    on_all.retain(|key, _| {
        !workload
            .process_verdicts
            .iter()
            .any(|own| own.contains_key(key))
    });
    let mut ranks = Vec::new();
    for (index, process) in workload.processes.iter().enumerate() {
        if process.role == Role::Rank {
            let mut verdicts = workload
                .process_verdicts
                .get(index)
                .cloned()
                .unwrap_or_default();
            verdicts.extend(on_all.clone());
            verdicts.retain(|key, _| !workload.background.contains(key));
            ranks.push(Rank {
                node,
                number: process.rank,
                facts: &process.facts,
                verdicts,
                is_launcher: false,
                shares_faults: !workload.background.is_empty(),
            });
        }
    }
    ranks
}

fn as_one_rank<'a>(node: &'a JudgedNode, workload: &'a JudgedWorkload) -> Rank<'a> {
    let is_launcher = workload.has_only_launchers();
    let mut verdicts = workload.verdicts.clone();
    verdicts.retain(|key, _| !workload.background.contains(key));
    Rank {
        node,
        // A launcher's place in the job is not a rank.
        number: if is_launcher { None } else { workload.rank },
        facts: &workload.facts,
        verdicts,
        is_launcher,
        shares_faults: !workload.background.is_empty(),
    }
}

/// The facts on which any of these ranks has a finding.
fn keys_with_findings<'a>(ranks: &'a [Rank]) -> BTreeSet<&'a Key> {
    let verdicts: BTreeSet<(&Key, &Verdict)> =
        ranks.iter().flat_map(|rank| &rank.verdicts).collect();
    let mut keys = BTreeSet::new();
    for (key, verdict) in verdicts {
        let row = catalog::row(Scope::Workload, key);
        if earns_column(*verdict, &row) {
            // Each variable has a column of its own here, and so is not shown under its family's.
            let under = row
                .shown_under
                .filter(|under| catalog::row(Scope::Workload, under).covers.is_none());
            keys.insert(under.unwrap_or(key));
        }
    }
    keys
}

fn in_catalogue_order(keys: BTreeSet<&Key>) -> Vec<ShownFact<'_>> {
    let mut shown: Vec<ShownFact> = keys
        .into_iter()
        .map(|key| ShownFact::new(key, true))
        .collect();
    shown.sort_by_key(|shown| catalog::position(Scope::Workload, shown.key));
    shown
}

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

/// A row for each process, and a column for each fact on which the workload's ranks differ.
pub fn processes(node: &JudgedNode, workload: &JudgedWorkload) -> Grid {
    let ranks = ranks_of(node, workload);
    let mut keys = keys_with_findings(&ranks);
    if let Some((first, others)) = ranks.split_first() {
        let differing = others
            .iter()
            .flat_map(|other| other.facts.differing_keys(first.facts));
        keys.extend(differing);
    }
    let mut shown = in_catalogue_order(keys);
    shown.retain(|fact| {
        let looks: BTreeSet<(CellState, String)> = ranks
            .iter()
            .map(|rank| rank.cell(fact))
            .map(|cell| (cell.state, cell.text))
            .collect();
        looks.len() > 1
    });

    let mut rows = Vec::new();
    for (process, rank) in workload.workers().zip(&ranks) {
        let cells = shown.iter().map(|fact| rank.cell(fact)).collect();
        rows.push(GridRow {
            sign: rank.status().sign(),
            labels: labels_of(process),
            cells,
        });
    }
    let launchers = workload
        .processes
        .iter()
        .filter(|process| process.role == Role::Launcher);
    for launcher in launchers {
        let sign = if ranks.is_empty() {
            as_one_rank(node, workload).status().sign()
        } else {
            paint::BLANK
        };
        rows.push(GridRow {
            sign,
            labels: labels_of(launcher),
            cells: Arc::default(),
        });
    }
    let columns = shown.iter().map(ShownFact::column).collect();
    Grid::new(&["ROLE", "RANK", "PID", "LOADERS", "NAME"], columns, rows)
}

fn labels_of(process: &Process) -> Vec<String> {
    let (role, loaders) = match process.role {
        Role::Rank => ("rank", process.loaders.to_string()),
        Role::Launcher => ("launcher", "-".into()),
    };
    let number = process
        .rank
        .map_or_else(|| "-".into(), |number| number.to_string());
    vec![
        role.into(),
        number,
        process.pid.to_string(),
        loaders,
        process.name.clone(),
    ]
}
