//! ```text
//! ─ Differ (3) ────────────────────────────────────────────────────────────────
//!    FACT             mega-2         mega-0
//!    os.build        ✗18613.75.102   18613.164.38
//! ─ Same (31) ─────────────────────────────────────────────────────────────────
//! ```

use std::cmp::Reverse;

use super::sheet::Sheet;
use super::value;
use crate::model::catalog::{self, Compare};
use crate::model::{JudgedNode, JudgedWorkload, Key, Scope};
use crate::report::cell::{Cell, CellState};
use crate::report::side::{Side, listed_keys};
use crate::tui::board::Board;
use crate::tui::filter::Filter;
use crate::tui::paint::{DIM, PLAIN};
use crate::tui::state::State;
use crate::tui::text;

const WIDEST_VALUE: usize = 60;

/// The section that a fact goes under.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Likeness {
    Differs,
    DiffersByNature,
    Same,
    /// It is unknown, or there is nothing to hold it against.
    NotCompared,
}

impl Likeness {
    const ALL: [Self; 4] = [
        Self::Differs,
        Self::DiffersByNature,
        Self::Same,
        Self::NotCompared,
    ];

    fn title(self) -> &'static str {
        match self {
            Self::Differs => "Differ",
            Self::DiffersByNature => "Differ by nature",
            Self::Same => "Same",
            Self::NotCompared => "Not compared",
        }
    }
}

struct DiffRow {
    name: String,
    cells: Vec<Cell>,
    likeness: Likeness,
}

impl DiffRow {
    fn new(scope: Scope, key: &Key, cells: Vec<Cell>, likeness: Likeness) -> Self {
        let is_ambiguous =
            scope == Scope::Host && catalog::fixed_row(Scope::Workload, key).is_some();
        let name = if is_ambiguous {
            format!("{key} (host)")
        } else {
            key.to_string()
        };
        Self {
            name,
            cells,
            likeness,
        }
    }

    fn differs(&self) -> bool {
        matches!(self.likeness, Likeness::Differs | Likeness::DiffersByNature)
    }

    /// The node's own value is held against the last other one, and the others against the node's.
    fn contrast(&self, column: usize) -> &str {
        if !self.differs() {
            return "";
        }
        let other = match column {
            0 => self.cells[1..].iter().rfind(|cell| !cell.text.is_empty()),
            _ => self.cells.first(),
        };
        other.map_or("", |cell| &cell.text)
    }
}

/// `right` is another node. Without one, the golden and the peers' majority stand there.
pub fn write(sheet: &mut Sheet, state: &State, board: &Board, left: &str, right: Option<&str>) {
    let report = &board.report;
    let workload_of = |node| state.shown_workload(node).map(|(_, workload)| workload);
    let (headers, mut rows) = match (report.node(left), right.map(|name| report.node(name))) {
        (Some(node), None) => (
            vec![left, "golden", "most peers"],
            against_golden_and_peers(node, workload_of(node)),
        ),
        (Some(node), Some(Some(other))) => (
            vec![left, &other.name],
            side_by_side(node, workload_of(node), other),
        ),
        _ => return sheet.explain("A node of this diff is no longer listed.", "esc goes back."),
    };
    let filter = Filter::parse(state.filter());
    rows.retain(|row| {
        let has_something = row.differs() || row.cells[0].state > CellState::Absent;
        let values = row.cells.iter().map(|cell| cell.text.as_str());
        has_something && filter.admits(values.chain([row.name.as_str()]))
    });
    rows.sort_by_key(|row| {
        let states = row.cells.iter().map(|cell| cell.state);
        Reverse(states.filter(|state| state.is_at_fault()).max())
    });

    let widest_name = rows.iter().map(|row| row.name.len()).fold(6, usize::max);
    let name_width = widest_name.min(sheet.width * 3 / 8) + 4;
    let value_width = (sheet.width.saturating_sub(name_width) / headers.len()).min(WIDEST_VALUE);
    for likeness in Likeness::ALL {
        let section: Vec<&DiffRow> = rows.iter().filter(|row| row.likeness == likeness).collect();
        let is_first = likeness == Likeness::Differs;
        if !is_first && (section.is_empty() || state.narrowing.faults_only) {
            continue;
        }
        let note = if is_first {
            headers.join(" │ ")
        } else {
            String::new()
        };
        sheet.section(&format!("{} ({})", likeness.title(), section.len()), &note);
        let mut spans = text::cell("   FACT", name_width, DIM);
        for header in &headers {
            let header = text::name(header, value_width.saturating_sub(2));
            spans.extend(text::cell(&format!(" {header}"), value_width, DIM));
        }
        sheet.push(spans);
        for row in section {
            let name = format!("   {}", text::name(&row.name, name_width - 4));
            let mut spans = text::cell(&name, name_width, if is_first { PLAIN } else { DIM });
            for (column, cell) in row.cells.iter().enumerate() {
                spans.extend(value::signed(cell, row.contrast(column), value_width));
            }
            sheet.push(spans);
        }
    }
}

/// This lays out what the judge said. A fact that it did not compare is never called the same.
fn against_golden_and_peers(node: &JudgedNode, workload: Option<&JudgedWorkload>) -> Vec<DiffRow> {
    let inside = workload.map(|workload| Side::of_workload(node, workload));
    let mut rows = Vec::new();
    for side in [Side::of_host(node)].into_iter().chain(inside) {
        for key in listed_keys(side.scope, [side]) {
            let own = side.cell(key);
            let wanted = side.wanted(key);
            let tally = side.tally(key);
            let usual = tally.as_ref().and_then(|tally| side.usual(key, tally));
            let is_usual = tally
                .as_ref()
                .is_some_and(|tally| side.has_usual_value(key, tally));
            let likeness = match (&tally, &wanted) {
                _ if own.state.is_at_fault() => Likeness::Differs,
                _ if own.state.is_unread() => Likeness::NotCompared,
                (None, None) => Likeness::NotCompared,
                (Some(_), _) if usual.is_none() && !own.state.has_finding() => {
                    Likeness::DiffersByNature
                }
                (Some(_), _) if !is_usual => Likeness::Differs,
                // An ignored departure from the golden is only an info.
                (_, Some(_)) if own.state.has_finding() => Likeness::Differs,
                _ => Likeness::Same,
            };
            let usual = usual.or_else(|| tally.map(|_| "no majority".into()));
            let plain =
                |text: Option<String>| Cell::new(text.unwrap_or_default(), CellState::Known);
            rows.push(DiffRow::new(
                side.scope,
                key,
                vec![own, plain(wanted), plain(usual)],
                likeness,
            ));
        }
    }
    rows
}

/// The workload is held against the other node's of the same job, or else against its first.
fn side_by_side(
    node: &JudgedNode,
    workload: Option<&JudgedWorkload>,
    other: &JudgedNode,
) -> Vec<DiffRow> {
    let of_same_job =
        workload.and_then(|own| other.workloads.iter().find(|theirs| theirs.job == own.job));
    let counterpart = of_same_job.or(other.workloads.first());
    let hosts = [Some(Side::of_host(node)), Some(Side::of_host(other))];
    let workloads = [
        workload.map(|workload| Side::of_workload(node, workload)),
        counterpart.map(|workload| Side::of_workload(other, workload)),
    ];
    let mut rows = Vec::new();
    for (scope, sides) in [(Scope::Host, hosts), (Scope::Workload, workloads)] {
        for key in listed_keys(scope, sides.into_iter().flatten()) {
            let [left, right] =
                sides.map(|side| side.map_or_else(Cell::not_applicable, |side| side.cell(key)));
            let likeness = if left.state.is_unread() || right.state.is_unread() {
                Likeness::NotCompared
            } else if left.text == right.text {
                Likeness::Same
            } else if catalog::compare(scope, key) == Compare::Never {
                Likeness::DiffersByNature
            } else {
                Likeness::Differs
            };
            rows.push(DiffRow::new(scope, key, vec![left, right], likeness));
        }
    }
    rows
}
