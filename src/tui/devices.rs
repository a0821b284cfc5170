//! A host's devices of one kind as a table, with equal devices in one row.

use std::cmp::Reverse;

use super::grid::{Grid, GridColumn, GridRow};
use super::paint;
use crate::model::catalog::{Row, device};
use crate::model::{Device, DeviceKind, JudgedNode, Key, Verdict, Verdicts, nodeset};
use crate::report::cell::{Cell, CellState};
use crate::report::phrases::device_set;

static NO_VERDICTS: Verdicts = Verdicts::new();

/// What a heading calls devices of this kind.
pub fn title(kind: DeviceKind) -> &'static str {
    match kind {
        DeviceKind::Gpu => "GPUs",
        DeviceKind::Tpu => "TPU chips",
        DeviceKind::Nic => "Network interfaces",
        DeviceKind::RdmaPort => "RDMA ports",
    }
}

struct EqualDevices<'a> {
    worst: Option<Verdict>,
    cells: Vec<Cell>,
    devices: Vec<&'a Device>,
}

/// Those that are worst off come first.
pub fn grid(node: &JudgedNode, kind: DeviceKind, is_unfolded: bool) -> Grid {
    let mut judged: Vec<(&Device, &Verdicts)> = Vec::new();
    for (index, device) in node.devices.iter().enumerate() {
        if device.kind == kind {
            judged.push((
                device,
                node.device_verdicts.get(index).unwrap_or(&NO_VERDICTS),
            ));
        }
    }
    let has_verdict = |key: &Key| {
        judged
            .iter()
            .any(|(_, verdicts)| verdicts.contains_key(key))
    };
    let has_value = |key: &Key| {
        judged
            .iter()
            .any(|(device, _)| device.facts.value(key).is_some())
    };
    let mut shown: Vec<&(&Key, Row)> = device::ROWS
        .iter()
        .filter(|(key, _)| has_verdict(key) || has_value(key))
        .collect();
    shown.sort_by_key(|(key, _)| !has_verdict(key));

    let mut groups: Vec<EqualDevices> = Vec::new();
    for (device, verdicts) in &judged {
        let cell = |(key, row): &&(&Key, Row)| {
            let verdict = verdicts.get(*key).copied();
            if verdict.is_none() && !device.facts.lists(key) {
                return Cell::not_applicable();
            }
            Cell::of(device.facts.get(key), row.kind, verdict, node.reading)
        };
        let cells: Vec<Cell> = shown.iter().map(cell).collect();
        let worst = verdicts.values().max().copied();
        match groups
            .iter_mut()
            .find(|group| group.worst == worst && group.cells == cells)
        {
            Some(group) if !is_unfolded => group.devices.push(device),
            _ => groups.push(EqualDevices {
                worst,
                cells,
                devices: vec![device],
            }),
        }
    }
    groups.sort_by_key(|group| Reverse(group.worst));

    let column = |(key, _): &&(&Key, Row)| {
        let own_name = key.rsplit('.').next().unwrap_or_default();
        GridColumn::new(own_name.replace('_', " ").to_uppercase(), has_verdict(key))
    };
    let row = |group: EqualDevices| GridRow {
        // A device without a verdict gets no tick: a port that is down by design has none either.
        sign: group
            .worst
            .map_or(paint::BLANK, |worst| paint::of_cell(CellState::of(worst))),
        labels: vec![label(&group.devices)],
        cells: group.cells.into(),
    };
    Grid::new(
        &["DEVICES"],
        shown.iter().map(column).collect(),
        groups.into_iter().map(row).collect(),
    )
}

/// GPUs go by their numbers, and one that stands alone by its bus address too.
fn label(devices: &[&Device]) -> String {
    let numbers: Option<Vec<u32>> = devices.iter().map(|device| device.index).collect();
    match (numbers, devices) {
        (Some(numbers), [only]) => format!("{} {}", numbers[0], only.id),
        (Some(numbers), _) => nodeset::ranges(numbers),
        (None, _) => device_set(devices.iter().map(|device| device.id.as_str())),
    }
}
