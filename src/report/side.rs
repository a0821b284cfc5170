//! A host's or a workload's facts with what the judge made of them, so that tables treat the two alike.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::cell::{Cell, CellState, display, display_or_none};
use crate::model::catalog::{self, Compare, Row};
use crate::model::spelling::meaning;
use crate::model::{
    Expected, Facts, Family, JudgedNode, JudgedWorkload, Key, PeerGroup, Scope, Status, Tally,
    Usual, Verdict, Verdicts, text,
};

#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub scope: Scope,
    pub facts: &'a Facts,
    pub verdicts: &'a Verdicts,
    /// The facts whose verdicts it leaves out. Only a table of many nodes has any.
    background: Option<&'a BTreeSet<Key>>,
    pub expected: &'a Expected,
    peers: &'a [Arc<PeerGroup>],
    node: &'a JudgedNode,
}

/// A node's host, or each of its workloads, as a table of many nodes shows them: without the faults
/// that they are not to blame for.
pub fn sides(node: &JudgedNode, scope: Scope) -> impl Iterator<Item = Side<'_>> {
    let (host, workloads) = match scope {
        Scope::Host => (Some(Side::of_host(node).without(&node.background)), &[][..]),
        Scope::Workload => (None, &node.workloads[..]),
        Scope::Job => (None, &[][..]),
    };
    let workloads = workloads
        .iter()
        .map(|workload| Side::of_workload(node, workload).without(&workload.background));
    host.into_iter().chain(workloads)
}

/// The keys that any of these sides lists or has a verdict on, in the catalogue's order.
pub fn listed_keys<'a>(scope: Scope, sides: impl IntoIterator<Item = Side<'a>>) -> Vec<&'a Key> {
    let mut distinct = BTreeSet::new();
    for side in sides {
        distinct.extend(side.facts.iter().map(|(key, _)| key));
        distinct.extend(side.verdicts.keys());
    }
    let mut keys = Vec::from_iter(distinct);
    keys.retain(|key| catalog::row(scope, key).covers.is_none());
    keys.sort_by_key(|key| catalog::position(scope, key));
    keys
}

/// The worst verdict on a fact, or on a named one that shows under it.
pub fn verdict_under(verdicts: &Verdicts, scope: Scope, key: &Key) -> Option<Verdict> {
    if verdicts.is_empty() {
        return None;
    }
    let shown_under = catalog::named_rows(scope)
        .filter(|(_, row)| row.shown_under == Some(key))
        .map(|(other, _)| *other);
    shown_under
        .chain([key])
        .filter_map(|key| verdicts.get(key).copied())
        .max()
}

impl<'a> Side<'a> {
    pub fn of_host(node: &'a JudgedNode) -> Self {
        Self {
            scope: Scope::Host,
            facts: &node.facts,
            verdicts: &node.verdicts,
            background: None,
            expected: &node.expected,
            peers: &node.peers,
            node,
        }
    }

    pub fn of_workload(node: &'a JudgedNode, workload: &'a JudgedWorkload) -> Self {
        Self {
            scope: Scope::Workload,
            facts: &workload.facts,
            verdicts: &workload.verdicts,
            background: None,
            expected: &workload.expected,
            peers: &workload.peers,
            node,
        }
    }

    fn without(self, background: &'a BTreeSet<Key>) -> Self {
        Self {
            background: Some(background).filter(|keys| !keys.is_empty()),
            ..self
        }
    }

    pub fn shown_verdicts(self) -> impl Iterator<Item = (&'a Key, &'a Verdict)> {
        let is_shown = move |key: &Key| self.background.is_none_or(|keys| !keys.contains(key));
        self.verdicts.iter().filter(move |(key, _)| is_shown(key))
    }

    pub fn row(&self, key: &Key) -> Row {
        catalog::row(self.scope, key)
    }

    fn is_judged(&self) -> bool {
        !matches!(self.node.status, Status::Unjudged | Status::Skipped)
    }

    pub fn cell(&self, key: &Key) -> Cell {
        self.cell_by_row(key, &self.row(key))
    }

    /// For a caller that shows one fact of many nodes, and so looks its row up once.
    pub fn cell_by_row(&self, key: &Key, row: &Row) -> Cell {
        if let Some(family) = row.covers {
            return self.cell_of_family(key, family);
        }
        let verdict = if self.background.is_some() {
            let shown = self.shown_verdicts().map(|(key, it)| (key.clone(), *it));
            verdict_under(&shown.collect(), self.scope, key)
        } else {
            verdict_under(self.verdicts, self.scope, key)
        };
        let fact = self.facts.get(key);
        let mut cell = Cell::of(fact, row.kind, verdict, self.node.reading);
        let missing = row
            .missing
            .map_or(0, |key| self.facts.get(key).items().count());
        if let Some(working) = fact
            .number()
            .filter(|_| missing > 0 && cell.state.is_at_fault())
        {
            cell.text = format!("{working}/{} up", working.saturating_add(missing as u64));
        }
        cell
    }

    /// One cell for all members of a family. `coverage` lists those that were looked for.
    fn cell_of_family(&self, coverage: &Key, family: Family) -> Cell {
        let mut differing = Vec::new();
        let mut is_incomplete = !self.facts.get(coverage).is_known();
        for (key, verdict) in self.shown_verdicts() {
            match key.name_in(family) {
                Some(_) if *verdict == Verdict::Missing => is_incomplete = true,
                Some(name) => differing.push((name, *verdict)),
                None => {}
            }
        }
        if let Some((name, worst)) = differing
            .iter()
            .min_by_key(|(_, verdict)| Reverse(*verdict))
        {
            let text = match differing.len() - 1 {
                0 => text::printable(name).into_owned(),
                more => format!("{} +{more}", text::printable(name)),
            };
            return Cell::new(text, CellState::of(*worst));
        }
        if is_incomplete {
            return Cell::unknown(self.node.reading);
        }
        let is_predicted = self.facts.get(coverage).is_predicted();
        if self.is_judged() && !is_predicted {
            let mut background = self.background.into_iter().flatten();
            let shares_faults = background.any(|key| key.name_in(family).is_some());
            return Cell::new(
                if shares_faults { "as peers" } else { "ok" },
                CellState::Known,
            );
        }
        let present = self
            .facts
            .family(family)
            .filter(|(_, fact)| fact.value().is_some());
        let prefix = if is_predicted { "~" } else { "" };
        Cell::new(format!("{prefix}{} set", present.count()), CellState::Known)
    }

    /// What the golden asks of a fact.
    pub fn wanted(&self, key: &Key) -> Option<String> {
        let wanted = self.expected.get(key)?;
        Some(display(self.row(key).kind, wanted))
    }

    /// What the judge counted among the peers, this side included. None where it compared nothing.
    pub fn tally(&self, key: &Key) -> Option<Tally> {
        let compare = self.row(key).compare;
        if !self.is_judged() || compare == Compare::Never {
            return None;
        }
        // Hosts can agree on a joined value while one device behind it is at fault.
        let mut of_devices = self.node.device_verdicts.iter();
        if self.scope == Scope::Host && of_devices.any(|verdicts| verdicts.contains_key(key)) {
            return None;
        }
        let group = self
            .peers
            .iter()
            .find(|group| group.compares.contains(&compare))?;
        let fact = self.facts.get(key);
        let tally = match group.tallies.get(key) {
            Some(tally) => tally.clone(),
            // A group keeps no tally of a fact on which all its members agree.
            None if fact.is_known() => Tally {
                usual: fact
                    .value()
                    .map_or(Usual::Absent, |value| Usual::Value(value.into())),
                agreeing: group.size,
                compared: group.size,
            },
            None => return None,
        };
        let others = tally.compared.saturating_sub(usize::from(fact.is_known()));
        (others > 0).then_some(tally)
    }

    /// Whether this side's value means what the usual one does.
    pub fn has_usual_value(&self, key: &Key, tally: &Tally) -> bool {
        let own = meaning(key, self.facts.value(key));
        match &tally.usual {
            Usual::Value(usual) => own == meaning(key, Some(usual)),
            Usual::Absent => own.is_none(),
            Usual::Divided => false,
        }
    }

    /// The usual value among the peers, as a cell would show it. None where they are divided.
    pub fn usual(&self, key: &Key, tally: &Tally) -> Option<String> {
        let value = match &tally.usual {
            Usual::Value(value) => Some(value.as_str()),
            Usual::Absent => None,
            Usual::Divided => return None,
        };
        Some(display_or_none(self.row(key).kind, value))
    }
}
