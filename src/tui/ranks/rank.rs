//! One rank's sign and cells, and the facts that earn a column among ranks.

use std::collections::BTreeSet;

use crate::model::catalog::{self, Compare, Row};
use crate::model::{
    Facts, JudgedNode, JudgedWorkload, Key, Role, Scope, Status, Verdict, Verdicts,
};
use crate::report::cell::Cell;
use crate::report::columns::{earns_column, header};
use crate::report::side::verdict_under;
use crate::tui::grid::GridColumn;
use crate::tui::paint::{self, Sign};

/// A rank's process, or a whole workload where it lists none.
pub struct Rank<'a> {
    node: &'a JudgedNode,
    pub number: Option<u32>,
    pub facts: &'a Facts,
    verdicts: Verdicts,
    /// It stands for a workload in which only a launcher runs.
    pub is_launcher: bool,
    /// It has faults for which it is not to blame, and which `verdicts` leaves out.
    shares_faults: bool,
}

/// How a rank stands, best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RankStatus {
    Ok,
    Shared,
    Unjudged,
    Reading,
    Unknown,
    Warning,
    Error,
}

impl RankStatus {
    pub fn sign(self) -> Sign {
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
pub struct ShownFact<'a> {
    key: &'a Key,
    row: Row,
    is_telling: bool,
}

impl<'a> ShownFact<'a> {
    pub fn new(key: &'a Key, is_telling: bool) -> Self {
        Self {
            key,
            row: catalog::row(Scope::Workload, key),
            is_telling,
        }
    }

    pub fn column(&self) -> GridColumn {
        GridColumn::new(header(self.key, &self.row), self.is_telling)
    }
}

impl Rank<'_> {
    pub fn cell(&self, shown: &ShownFact) -> Cell {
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
    pub fn status(&self) -> RankStatus {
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
pub fn ranks_of<'a>(node: &'a JudgedNode, workload: &'a JudgedWorkload) -> Vec<Rank<'a>> {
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

pub fn as_one_rank<'a>(node: &'a JudgedNode, workload: &'a JudgedWorkload) -> Rank<'a> {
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
pub fn keys_with_findings<'a>(ranks: &'a [Rank]) -> BTreeSet<&'a Key> {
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

pub fn in_catalogue_order(keys: BTreeSet<&Key>) -> Vec<ShownFact<'_>> {
    let mut shown: Vec<ShownFact> = keys
        .into_iter()
        .map(|key| ShownFact::new(key, true))
        .collect();
    shown.sort_by_key(|shown| catalog::position(Scope::Workload, shown.key));
    shown
}
