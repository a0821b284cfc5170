//! A workload's processes as a table.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::rank::{ShownFact, as_one_rank, in_catalogue_order, keys_with_findings, ranks_of};
use crate::model::{JudgedNode, JudgedWorkload, Process, Role};
use crate::report::cell::CellState;
use crate::tui::grid::{Grid, GridRow};
use crate::tui::paint;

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
