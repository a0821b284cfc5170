//! Which facts become the columns of a machine type's table.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::cell::{Cell, CellState};
use super::side::{Side, sides};
use crate::model::catalog::{self, Compare, Row, SPARE, Shown};
use crate::model::{Fact, Family, JudgedNode, Key, Scope, Verdict};

const SCOPES: [Scope; 2] = [Scope::Host, Scope::Workload];

#[derive(Clone, Debug)]
pub struct FactColumn {
    pub scope: Scope,
    pub key: Key,
    pub header: String,
    /// The worst verdict in it. Such a column is never hidden while one without is shown.
    pub worst: Option<Verdict>,
    row: Row,
}

/// Whether a verdict earns its fact a column. An info on a fact that differs by nature does not.
pub fn earns_column(verdict: Verdict, row: &Row) -> bool {
    match verdict {
        Verdict::Warning | Verdict::Error => true,
        Verdict::Info => row.compare != Compare::Never,
        Verdict::Missing => false,
    }
}

/// The catalogue's header, or else one made from the key.
pub fn header(key: &Key, row: &Row) -> String {
    match (row.column, Family::of(key)) {
        (Some(column), _) => column.header.into(),
        (None, Some((Family::Variable, name))) => name.into(),
        (None, Some((Family::Distribution, name))) => name.to_uppercase(),
        (None, Some((family, _))) if family.has_paths() => key.to_string(),
        (None, _) => key.trim_end_matches(".version").to_uppercase(),
    }
}

/// In the order that they stand in.
pub fn choose(nodes: &[&JudgedNode]) -> Vec<FactColumn> {
    let mut chosen: BTreeMap<(Scope, &Key), Option<Verdict>> = BTreeMap::new();
    let is_unread = nodes
        .iter()
        .all(|node| node.read_at.is_none() && !node.has_answered());
    for scope in SCOPES {
        for (key, row) in catalog::named_rows(scope) {
            let has_value = || any_has_value(nodes, scope, key);
            let is_shown = match row.column.map(|column| column.shown) {
                None | Some(Shown::OnlyWhenOdd) => false,
                Some(Shown::AsHealth) => {
                    let of_nodes = nodes.iter().filter_map(|node| node.health.as_ref());
                    if let Some(worst) = of_nodes.map(|health| health.verdict).max() {
                        chosen.insert((scope, key), worst);
                    }
                    continue;
                }
                Some(Shown::WithValue) => has_value(),
                Some(Shown::FromTheStart) => is_unread || has_value(),
                Some(Shown::InPlaceOf(scope, better)) => {
                    !any_has_value(nodes, scope, better) && has_value()
                }
            };
            if is_shown {
                chosen.insert((scope, key), None);
            }
        }
        let all = nodes.iter().flat_map(|node| sides(node, scope));
        let verdicts: BTreeSet<(&Key, &Verdict)> = all.flat_map(Side::shown_verdicts).collect();
        for (key, verdict) in verdicts {
            let row = catalog::row(scope, key);
            if earns_column(*verdict, &row) {
                let worst = chosen
                    .entry((scope, row.shown_under.unwrap_or(key)))
                    .or_default();
                *worst = Some(*verdict).max(*worst);
            }
        }
    }
    let mut columns: Vec<FactColumn> = chosen
        .into_iter()
        .map(|((scope, key), worst)| FactColumn::new(scope, key, worst))
        .collect();
    columns.sort_by_key(|column| column.row.column.map_or(u8::MAX, |column| column.order));
    columns
}

fn health_cell(node: &JudgedNode) -> Cell {
    match &node.health {
        Some(health) => {
            let state = health.verdict.map_or(CellState::Known, CellState::of);
            Cell::new(health.words.clone(), state)
        }
        None => Cell::unknown(node.reading),
    }
}

/// A value from an earlier read counts, so that a column stays while its nodes do not answer.
fn any_has_value(nodes: &[&JudgedNode], scope: Scope, key: &Key) -> bool {
    let mut all = nodes.iter().flat_map(|node| sides(node, scope));
    all.any(|side| {
        matches!(
            side.facts.get(key),
            Fact::Present { .. } | Fact::Unknown { last: Some(_), .. }
        )
    })
}

/// The indexes of the columns, the most telling first.
pub fn by_priority(columns: &[FactColumn]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..columns.len()).collect();
    order.sort_by_key(|index| {
        let FactColumn { worst, row, .. } = &columns[*index];
        (
            Reverse(*worst),
            row.column.map_or(SPARE, |column| column.priority),
        )
    });
    order
}

impl FactColumn {
    fn new(scope: Scope, key: &Key, worst: Option<Verdict>) -> Self {
        let row = catalog::row(scope, key);
        Self {
            scope,
            key: key.clone(),
            header: header(key, &row),
            worst,
            row,
        }
    }

    /// Whether it stands for a whole family of facts, and so has no value of its own.
    pub fn is_of_a_family(&self) -> bool {
        self.row.covers.is_some()
    }

    /// Whether a value of this fact would stand in this column.
    pub fn shows(&self, scope: Scope, key: &Key) -> bool {
        let covers_it = self
            .row
            .covers
            .is_some_and(|family| key.name_in(family).is_some());
        self.scope == scope && (self.key == *key || covers_it)
    }

    /// With several workloads, the cell shows those that are worst off.
    pub fn cell(&self, node: &JudgedNode) -> Cell {
        if matches!(self.row.column.map(|it| it.shown), Some(Shown::AsHealth)) {
            return health_cell(node);
        }
        let mut cells: Vec<Cell> = sides(node, self.scope)
            .map(|side| side.cell_by_row(&self.key, &self.row))
            .collect();
        if cells.len() < 2 {
            return cells.pop().unwrap_or_else(Cell::not_applicable);
        }
        let worst = cells
            .iter()
            .map(|cell| cell.state)
            .max()
            .unwrap_or_default();
        let texts: BTreeSet<&str> = cells
            .iter()
            .filter(|cell| cell.state == worst)
            .map(|cell| cell.text.as_str())
            .collect();
        Cell::new(Vec::from_iter(texts).join(","), worst)
    }

    /// What the golden asks of the first node that it asks anything of.
    pub fn expected(&self, nodes: &[&JudgedNode]) -> String {
        let mut all = nodes.iter().flat_map(|node| sides(node, self.scope));
        let wanted = all.find_map(|side| {
            let Some(family) = self.row.covers else {
                return side.wanted(&self.key);
            };
            let members = side.expected.keys().filter_map(|key| key.name_in(family));
            match members.count() {
                0 => None,
                count => Some(format!("{count} set")),
            }
        });
        wanted.unwrap_or_default()
    }
}
