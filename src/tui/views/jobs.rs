//! ```text
//!    JOB              STATE     UP   NOTE
//!  ✗ research/llama   running   4/4  NCCL is 2.21.5; golden and 3 other ranks…
//! ─ research/llama  Job on 4 nodes ────────────────────────────────────────────
//!    start    k8s: coordinator llama-0.llama:55527, 4 processes
//! ```

use super::{Sheet, findings, nothing_here, position, window};
use crate::model::text::count;
use crate::model::{JobState, JudgedJob, JudgedNode, JudgedWorkload};
use crate::report::by_state;
use crate::tui::board::Board;
use crate::tui::paint::{self, DIM, PLAIN, SELECTED};
use crate::tui::state::{Clickable, State, Tab};
use crate::tui::text::{self, span};

const MOST_WAITING: usize = 20;

pub fn write(sheet: &mut Sheet, state: &mut State, board: &Board, height: usize) {
    let listed = &state.lists.jobs;
    if listed.is_empty() {
        return nothing_here(
            sheet,
            state,
            (
                "No job asks for an accelerator.",
                "Jobs appear here as they are submitted. ? says what may not be listed.",
            ),
        );
    }
    let (cursor, room) = (&mut state.cursors[Tab::Jobs as usize], (height / 3).max(1));
    let states = by_state(&board.report.job_counts);
    sheet.push(text::rule(
        "Jobs",
        &states,
        &position(cursor, listed.len(), room),
        sheet.width,
    ));
    let at = |index: usize| {
        (
            &board.report.jobs[board.jobs[listed[index]].0],
            board.jobs[listed[index]]
                .1
                .map(|finding| &board.report.findings[finding]),
        )
    };
    let name = |job: &JudgedJob| {
        if job.namespace.is_some() {
            job.id.to_string()
        } else {
            format!("{} {}", job.id, job.name)
        }
    };
    let shown = window(cursor, listed.len(), room);
    let name_width = shown
        .clone()
        .map(|index| text::width(&name(at(index).0)))
        .fold(3, usize::max)
        .min(sheet.width / 3)
        + 1;
    sheet.push(
        [
            text::cell("   JOB", name_width + 3, DIM),
            text::cell("STATE", 10, DIM),
            text::cell("UP", 8, DIM),
            vec![span("NOTE", DIM)],
        ]
        .concat(),
    );
    for index in shown {
        let (job, finding) = at(index);
        let unflagged = if job.state == JobState::Running
            && job
                .members
                .iter()
                .filter_map(|member| board.report.node(member.node.as_ref()?))
                .all(|node| node.is_complete())
        {
            paint::OK
        } else {
            paint::NOT_APPLICABLE
        };
        let up = format!(
            "{}/{}",
            job.counts.get(&JobState::Running).unwrap_or(&0),
            job.members.len().max(job.size)
        );
        let note = finding
            .map(|finding| &finding.message)
            .or(job.reason.as_ref())
            .map_or("", String::as_str);
        let spans = [
            vec![
                span(" ", PLAIN),
                finding
                    .map_or(unflagged, |finding| paint::of_severity(finding.severity))
                    .span(),
                span(" ", PLAIN),
            ],
            text::cell(
                &text::name(&name(job), name_width - 1),
                name_width,
                if index == cursor.index {
                    SELECTED
                } else {
                    PLAIN
                },
            ),
            text::cell(job.state.name(), 10, paint::of_job(job.state)),
            text::cell(&up, 8, PLAIN),
            vec![span(note, PLAIN)],
        ];
        sheet.push_clickable(
            text::exactly(spans.concat(), sheet.width),
            Clickable::Row(index),
        );
    }
    let mut pane = Sheet::new(sheet.width);
    detail(
        &mut pane,
        board,
        at(cursor.index).0,
        state.narrowing.is_unfolded,
    );
    sheet.attach(pane, height);
}

pub fn detail(sheet: &mut Sheet, board: &Board, job: &JudgedJob, is_unfolded: bool) {
    sheet.section(
        &job.id,
        &format!("{}, {}", job.kind, count(job.size, "node")),
    );
    let counts = by_state(&job.counts);
    let reason = job
        .reason
        .as_ref()
        .filter(|_| job.unschedulable.is_none())
        .map(|reason| format!(": {}", crate::model::text::printable(reason)))
        .unwrap_or_default();
    sheet.field(
        "state",
        &format!(
            "{}{}{reason}",
            job.state.name(),
            if counts.is_empty() {
                counts
            } else {
                format!(" ({counts})")
            }
        ),
        paint::of_job(job.state),
    );
    if let Some(bootstrap) = &job.bootstrap {
        let processes = bootstrap
            .process_count
            .map(|count| format!(", {count} processes"))
            .unwrap_or_default();
        let coordinator = bootstrap
            .coordinator
            .as_ref()
            .map_or("no coordinator".into(), |address| {
                format!("coordinator {address}")
            });
        let line = format!(
            "{}: {coordinator}{processes}{}",
            bootstrap.method.name(),
            if bootstrap.jax {
                ""
            } else {
                " (if it ran JAX)"
            }
        );
        sheet.field("JAX", &line, if bootstrap.jax { PLAIN } else { DIM });
    }
    let of_job = board
        .report
        .nodes
        .iter()
        .flat_map(|node| node.workloads.iter().map(move |workload| (node, workload)));
    let ranks: Vec<(&JudgedNode, &JudgedWorkload)> = of_job
        .filter(|(_, workload)| workload.job.as_ref() == Some(&job.id))
        .collect();
    if !ranks.is_empty() {
        super::ranks::write(sheet, &ranks, is_unfolded);
    }
    for member in job
        .members
        .iter()
        .filter(|member| member.state != JobState::Running && job.unschedulable.is_none())
        .take(MOST_WAITING)
    {
        let image = member
            .facts
            .value("image")
            .map(|image| format!("; image {image}"))
            .unwrap_or_default();
        let line = format!(
            "{} on {}: {}{image}",
            member.name,
            member.node.as_deref().unwrap_or("no node"),
            member.reason.as_deref().unwrap_or_default()
        );
        sheet.field(
            member.state.name(),
            &crate::model::text::printable(&line),
            PLAIN,
        );
    }
    let mut own = board
        .report
        .findings
        .iter()
        .filter(|finding| finding.jobs.iter().any(|id| id == job.id.as_str()))
        .peekable();
    if own.peek().is_some() {
        sheet.section("Findings that hit it", "");
    }
    own.for_each(|finding| findings::advice(sheet, finding));
}
