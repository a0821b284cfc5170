//! One table for each machine type, and one for the jobs.

use super::words::{TicketSize, in_cell};
use crate::model::{JobState, JudgedJob, Report, Status, text};
use crate::report::cell::{Cell, CellState};
use crate::report::table::{EqualNodes, TypeTable};
use crate::report::{columns, phrases};

const MAX_COLUMNS: usize = 8;
/// How many rows of one machine type a ticket has. The worst come first.
const ROWS_IN_A_TICKET: usize = 30;
/// More rows of jobs than this never fit a ticket.
const JOBS_IN_A_TICKET: usize = 1000;

pub fn grid(header: Vec<String>, rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = comfy_table::Table::new();
    table
        .load_style(comfy_table::presets::ASCII_MARKDOWN)
        .set_header(header)
        .add_rows(rows);
    table.to_string()
}

/// The columns of a table that fit, by their indexes.
struct Fitting {
    has_workload: bool,
    shown: Vec<usize>,
    /// Those that differ and have no room. They share the last column.
    overflow: Vec<usize>,
}

impl Fitting {
    fn of(table: &TypeTable) -> Self {
        // The nodes and their status take two columns.
        let mut room = MAX_COLUMNS - 2;
        let differing = table
            .columns
            .iter()
            .filter(|column| column.worst.is_some())
            .count();
        let has_workload = differing < room && table.has_workloads();
        if has_workload || differing > room {
            room -= 1;
        }
        let mut shown = columns::by_priority(&table.columns);
        let mut overflow = shown.split_off(room.min(shown.len()));
        overflow.retain(|index| table.columns[*index].worst.is_some());
        shown.sort_unstable();
        Self {
            has_workload,
            shown,
            overflow,
        }
    }

    fn line(
        &self,
        [nodes, status, workload, overflow]: [&str; 4],
        cell: impl Fn(usize) -> String,
    ) -> Vec<String> {
        let mut line = vec![nodes.into(), status.into()];
        if self.has_workload {
            line.push(workload.into());
        }
        line.extend(self.shown.iter().map(|index| cell(*index)));
        if !self.overflow.is_empty() {
            line.push(overflow.into());
        }
        line
    }
}

pub fn machine_type(report: &Report, table: &TypeTable, size: TicketSize) -> String {
    let fitting = Fitting::of(table);
    let name = |index: usize| in_cell(&table.columns[index].header);
    let header = fitting.line(["NODES", "STATUS", "WORKLOAD", "ALSO DIFFERS"], name);
    let mut lines = Vec::new();
    let asks_something = fitting
        .shown
        .iter()
        .any(|index| !table.expected[*index].is_empty());
    if table.golden.is_some() && asks_something {
        lines.push(fitting.line(["golden", "", "", ""], |index| {
            in_cell(&table.expected[index])
        }));
    }
    let shown = match size {
        TicketSize::Ticket => table.rows.len().min(ROWS_IN_A_TICKET),
        TicketSize::All => table.rows.len(),
    };
    for EqualNodes { nodes, look } in &table.rows[..shown] {
        let names: Vec<String> = nodes
            .iter()
            .map(|at| report.nodes[*at].name.clone())
            .collect();
        let cordoned = if look.is_cordoned { ", cordoned" } else { "" };
        let workload = in_cell(look.workload.as_deref().unwrap_or("-"));
        let overflow: Vec<String> = fitting
            .overflow
            .iter()
            .filter(|index| look.cells[**index].state.has_finding())
            .map(|index| format!("{} {}", name(*index), cell(&look.cells[*index])))
            .take(MAX_COLUMNS)
            .collect();
        let around = [
            &*size.nodes(&names),
            &format!("{}{cordoned}", look.status.name()),
            &workload,
            &overflow.join(", "),
        ];
        lines.push(fitting.line(around, |index| cell(&look.cells[index])));
    }
    let mut about = text::count(table.node_count(), "node");
    if let Some(shared) = table.what_all_share() {
        about = format!("{about}; golden: {shared}");
    }
    let left_out = match table.rows.len() - shown {
        0 => String::new(),
        rows => format!(
            "\n\nLeft out: {}. `--all` has everything.",
            text::count(rows, "row")
        ),
    };
    format!(
        "\n\n## {} ({about})\n\n{}{left_out}",
        in_cell(&table.machine_type),
        grid(header, lines)
    )
}

fn cell(cell: &Cell) -> String {
    match cell.state {
        CellState::Warning | CellState::Error => format!("**{}**", in_cell(&cell.text)),
        CellState::Stale | CellState::Reading => "unknown".into(),
        _ => in_cell(&cell.text),
    }
}

/// A line for each job, those at fault first. The first has the header before it.
pub fn jobs(report: &Report, size: TicketSize) -> Vec<String> {
    let header = [
        "JOB", "USER", "KIND", "STATE", "MEMBERS", "RANKS", "STATUS", "NOTE",
    ];
    let line = |job: &JudgedJob| {
        let named = if job.id.as_str().ends_with(&job.name) {
            job.id.to_string()
        } else {
            format!("{} ({})", job.name, job.id)
        };
        let cells = [
            named.as_str(),
            job.user.as_deref().unwrap_or("-"),
            &job.kind,
            job.state.name(),
            &phrases::by_state(&job.counts),
            &phrases::ranks_seen(job),
            job_status(job),
            &job_note(job).unwrap_or_default(),
        ];
        cells.map(in_cell).to_vec()
    };
    let mut jobs: Vec<&JudgedJob> = report.jobs.iter().collect();
    jobs.sort_by_key(|job| (job.status, job.state != JobState::Running));
    if size == TicketSize::Ticket {
        jobs.truncate(JOBS_IN_A_TICKET);
    }
    let table = grid(
        header.map(String::from).to_vec(),
        jobs.into_iter().map(line),
    );
    let mut lines = table.lines().map(|line| format!("\n{line}"));
    let header: String = lines.by_ref().take(2).collect();
    let first = lines.next().map(|first| header + &first);
    first.into_iter().chain(lines).collect()
}

/// A job that does not run had nothing to judge, so having no finding does not make it ok.
fn job_status(job: &JudgedJob) -> &'static str {
    if job.status == Status::Ok && job.state != JobState::Running {
        "-"
    } else {
        job.status.name()
    }
}

fn job_note(job: &JudgedJob) -> Option<String> {
    match &job.reason {
        // The scheduler's whole message is in the job's finding.
        Some(_) if job.unschedulable.is_some() => Some("unschedulable".into()),
        Some(reason) => Some(reason.clone()),
        None => {
            let bootstrap = job.bootstrap.as_ref().filter(|bootstrap| bootstrap.jax)?;
            Some(format!(
                "JAX coordinator {}",
                bootstrap.coordinator.as_ref()?
            ))
        }
    }
}
