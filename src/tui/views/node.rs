//! ```text
//! ─ mega-3  a3-megagpu-8g, drift ──────────────────────────────────────────────
//!    runs     research/llama-1-wc5mv/trainer, research/llama, ranks 8-15, pid 16
//!    NCCL     2.21.5 (host: none) from /usr/local/lib/…/libnccl.so.2
//!    path     data: 8 RoCE ports, GID 3 (RoCE v2, IPv4), GPUDirect; bootstrap: eth0
//!    proof    kubectl exec …
//! ─ Findings ──────────────────────────────────────────────────────────────────
//! ─ Processes ─────────────────────────────────────────────────────────────────
//! ─ RDMA ports (8) ────────────────────────────────────────────────────────────
//! ─ Events (2) ────────────────────────────────────────────────────────────────
//! ─ Facts ─────────────────────────────────────────────────────────────────────
//! ```

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::causes;
use super::sheet::Sheet;
use super::{findings, grid, node_facts};
use crate::model::catalog;
use crate::model::network::path;
use crate::model::text::printable;
use crate::model::{DeviceKind, Finding, JudgedNode, JudgedWorkload, Scope, Severity};
use crate::report::cell::display;
use crate::report::phrases;
use crate::report::side::Side;
use crate::tui::board::Board;
use crate::tui::filter::Filter;
use crate::tui::grid::Grid;
use crate::tui::paint::{self, ACCENT, DIM, PLAIN, UNSURE};
use crate::tui::state::State;
use crate::tui::{devices, ranks, text};

pub fn write(sheet: &mut Sheet, state: &State, board: &Board, name: &str) {
    let Some(node) = board.report.node(name) else {
        return sheet.explain(&format!("{name} is no longer listed."), "esc goes back.");
    };
    sheet.section(name, &summary(state, node));
    let shown = state.shown_workload(node);
    let filter = Filter::parse(state.filter());
    if filter.is_empty() {
        not_read(sheet, node);
        if let Some((place, workload)) = shown {
            what_runs(sheet, node, workload, place);
            libraries(sheet, node, workload);
        }
        own_findings(sheet, board, name);
    }
    for workload in &node.workloads {
        let table = ranks::processes(node, workload);
        filtered_section(sheet, ["Processes", &workload.id()], table, &filter);
    }
    let now = if state.options.is_replay {
        board.report.generated_at
    } else {
        state.now
    };
    let mut counts: BTreeMap<DeviceKind, usize> = BTreeMap::new();
    for device in node.devices.iter() {
        *counts.entry(device.kind).or_default() += 1;
    }
    for (kind, count) in counts {
        // A folded row does not spell out each id, so a filter could not find one in it.
        let table = devices::grid(
            node,
            kind,
            state.narrowing.is_unfolded || !filter.is_empty(),
            now,
        );
        let title = format!("{} ({count})", devices::title(kind));
        filtered_section(sheet, [&title, ""], table, &filter);
    }
    events(sheet, node, &filter, now);
    node_facts::write(
        sheet,
        state,
        node,
        shown.map(|(_, workload)| workload),
        &filter,
    );
}

fn summary(state: &State, node: &JudgedNode) -> String {
    let mut parts = vec![node.type_name().to_owned()];
    parts.extend(node.pool.clone());
    parts.push(
        if node.reading {
            "still reading"
        } else {
            node.status.name()
        }
        .into(),
    );
    if !state.options.is_replay
        && let Some(read_at) = node.read_at
    {
        let age = text::age(state.now.duration_since(read_at).as_secs());
        parts.push(format!("read {age} ago"));
    }
    parts.join(", ")
}

fn not_read(sheet: &mut Sheet, node: &JudgedNode) {
    if node.reading {
        return;
    }
    let other_reasons = node
        .incomplete
        .iter()
        .filter(|reason| !node.has_error_for(reason));
    for reason in node.errors.iter().chain(other_reasons).chain(&node.skipped) {
        sheet.field("not read", &printable(reason), UNSURE);
    }
}

fn what_runs(sheet: &mut Sheet, node: &JudgedNode, workload: &JudgedWorkload, place: usize) {
    let mut parts = vec![workload.id()];
    parts.extend(workload.job.as_deref().map(String::from));
    if !workload.has_only_launchers() {
        parts.extend(phrases::ranks(&workload.ranks()));
    }
    parts.extend(workload.pid.map(|pid| format!("pid {pid}")));
    if node.workloads.len() > 1 {
        parts.push(format!(
            "workload {} of {}: h l",
            place + 1,
            node.workloads.len()
        ));
    }
    sheet.field("runs", &printable(&parts.join(", ")), PLAIN);
    if workload.has_only_launchers() {
        sheet.field(
            "no rank",
            "only its launcher runs, so its facts are predictions",
            UNSURE,
        );
    }
}

/// What the process loaded, from where, what that shadows, and the command that proves it.
fn libraries(sheet: &mut Sheet, node: &JudgedNode, workload: &JudgedWorkload) {
    for (key, row) in catalog::named_rows(Scope::Workload) {
        let fact = workload.facts.get(key);
        let (Some(name), Some(value)) = (row.library, fact.value()) else {
            continue;
        };
        let mut parts = vec![display(row.kind, value)];
        if node.facts.lists(key) {
            parts.push(format!("(host: {})", Side::of_host(node).cell(key).text));
        }
        parts.push(
            if fact.is_predicted() {
                "would load from"
            } else {
                "from"
            }
            .into(),
        );
        parts.push(printable(fact.origin()).into_owned());
        let state = Side::of_workload(node, workload).cell(key).state;
        sheet.field(name, &parts.join(" "), paint::of_cell(state).style);
        if let Some(shadowed) = row.shadows.map(|key| workload.facts.get(key)) {
            let otherwise = if shadowed.is_known() {
                "no other version"
            } else {
                "unknown"
            };
            sheet.field(
                "shadows",
                &printable(shadowed.value().unwrap_or(otherwise)),
                DIM,
            );
        }
    }
    if let Some(path) = path::summary(&workload.facts) {
        sheet.field("path", &printable(&path), PLAIN);
    }
    if let Some(command) = &workload.verify {
        sheet.field("proof", command, ACCENT);
    }
}

/// Each cause that names the node, with its findings there, and then the info.
fn own_findings(sheet: &mut Sheet, board: &Board, node: &str) {
    let own: Vec<&Finding> = board.findings_on(node).collect();
    if !own.is_empty() {
        sheet.section(&format!("Findings ({})", own.len()), "by cause");
    }
    let report = &board.report;
    for cause in &report.causes {
        let mut here = report
            .findings_of(cause)
            .filter(|it| it.is_on(node))
            .peekable();
        if here.peek().is_some() {
            causes::advice(sheet, report, cause);
        }
        for finding in here {
            if finding.message != cause.summary {
                sheet.field("finding", &printable(&finding.message), PLAIN);
            }
            findings::grounds(sheet, finding, finding.verify_on(node));
        }
    }
    for finding in own.into_iter().filter(|it| it.severity == Severity::Info) {
        findings::advice(sheet, finding, node);
    }
}

fn events(sheet: &mut Sheet, node: &JudgedNode, filter: &Filter, now: Timestamp) {
    let newest_first = node.vitals.events.iter().rev();
    let events: Vec<_> = newest_first
        .filter(|it| filter.admits([it.text.as_str()]))
        .collect();
    if !events.is_empty() {
        sheet.section(
            &format!("Events ({})", events.len()),
            "from the kernel's log",
        );
    }
    for event in events {
        let age = text::age(now.duration_since(event.at).as_secs());
        let line = match event.lines {
            1 => printable(&event.text).into_owned(),
            lines => format!("{} ({lines} lines)", printable(&event.text)),
        };
        sheet.field(&format!("{age} ago"), &line, PLAIN);
    }
}

/// The rows that the filter admits, or nothing where there is none.
fn filtered_section(sheet: &mut Sheet, [title, note]: [&str; 2], mut table: Grid, filter: &Filter) {
    table.rows.retain(|row| {
        let values = row.cells.iter().map(|cell| &cell.text);
        filter.admits(row.labels.iter().chain(values).map(String::as_str))
    });
    if !table.rows.is_empty() {
        sheet.section(title, note);
        grid::write(sheet, &table);
    }
}
