//! A host's devices of one kind as a table, with equal devices in one row.

use std::cmp::Reverse;

use jiff::Timestamp;

use super::grid::{Grid, GridColumn, GridRow};
use super::{gauges, paint};
use crate::model::catalog::device;
use crate::model::text::printable;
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

/// One column, with a cell for each device.
struct Column {
    head: GridColumn,
    cells: Vec<Cell>,
}

type Judged<'a> = (&'a Device, &'a Verdicts);

/// Those with a verdict come first.
fn columns(node: &JudgedNode, judged: &[Judged], now: Timestamp) -> Vec<Column> {
    let has_verdict = |key: &Key| {
        judged
            .iter()
            .any(|(_, verdicts)| verdicts.contains_key(key))
    };
    let mut columns = Vec::new();
    for gauge in gauges::ALL {
        let cell = |(device, verdicts): &Judged| {
            let verdict = gauge.key.and_then(|key| verdicts.get(key).copied());
            match (gauge.read)(node, device, now) {
                Some(text) => Cell::new(
                    printable(&text),
                    verdict.map_or(CellState::Known, CellState::of),
                ),
                None => Cell::not_applicable(),
            }
        };
        let cells: Vec<Cell> = judged.iter().map(cell).collect();
        if cells.iter().any(|it| it.state != CellState::NotApplicable) {
            let head = GridColumn::new(gauge.header, gauge.key.is_some_and(has_verdict));
            columns.push(Column { head, cells });
        }
    }
    for (key, row) in device::ROWS {
        let has_value = judged
            .iter()
            .any(|(device, _)| device.facts.value(key).is_some());
        if gauges::ALL.iter().any(|it| it.key == Some(key)) || !(has_value || has_verdict(key)) {
            continue;
        }
        let cell = |(device, verdicts): &Judged| {
            let verdict = verdicts.get(*key).copied();
            if verdict.is_none() && !device.facts.lists(key) {
                return Cell::not_applicable();
            }
            Cell::of(device.facts.get(key), row.kind, verdict, node.reading)
        };
        let own_name = key.rsplit('.').next().unwrap_or_default();
        columns.push(Column {
            head: GridColumn::new(own_name.replace('_', " ").to_uppercase(), has_verdict(key)),
            cells: judged.iter().map(cell).collect(),
        });
    }
    columns.sort_by_key(|column| !column.head.is_telling);
    columns
}

/// Those that are worst off come first.
pub fn grid(node: &JudgedNode, kind: DeviceKind, is_unfolded: bool, now: Timestamp) -> Grid {
    let mut judged: Vec<Judged> = Vec::new();
    for (index, device) in node.devices.iter().enumerate() {
        if device.kind == kind {
            judged.push((
                device,
                node.device_verdicts.get(index).unwrap_or(&NO_VERDICTS),
            ));
        }
    }
    let columns = columns(node, &judged, now);

    let mut groups: Vec<EqualDevices> = Vec::new();
    for (place, (device, verdicts)) in judged.iter().enumerate() {
        let cells: Vec<Cell> = columns.iter().map(|it| it.cells[place].clone()).collect();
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
    if let Some(place) = columns
        .iter()
        .position(|it| it.head.header == gauges::HELD_BY)
    {
        for group in &mut groups {
            let ranks = gauges::holding_ranks(node, &group.devices);
            if !ranks.is_empty() {
                group.cells[place] = Cell::new(printable(&ranks), CellState::Known);
            }
        }
    }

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
        columns.into_iter().map(|column| column.head).collect(),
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
