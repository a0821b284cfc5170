//! ```text
//!    JOB              STATE     UP      RANKS NOTE
//!  ✗ research/llama   running   4/4     32    rank 11: NCCL is 2.21.5; golden and…
//! ─ research/llama  Job, 4 nodes, drift ───────────────────────────────────────
//!    ranks    32 seen: 0-31
//!    JAX      k8s: coordinator llama-0.llama:55527, 4 processes
//! ```

use super::sheet::Sheet;
use super::{causes, findings, grid, list, look};
use crate::model::catalog::workload::IMAGE;
use crate::model::text::{count, printable};
use crate::model::{Bootstrap, Finding, JobState, JudgedJob, Member, Owner, Severity, Status};
use crate::report::phrases::{by_state, ranks_seen};
use crate::tui::board::Board;
use crate::tui::drawn::Clickable;
use crate::tui::paint::{self, DIM, PLAIN, SELECTED, Sign};
use crate::tui::state::State;
use crate::tui::text::{self, Spans, span};

const MOST_WAITING: usize = 20;
const MOST_PATHS: usize = 8;
const STATE_WIDTH: usize = 10;
const RANKS_WIDTH: usize = 6;

pub fn write(sheet: &mut Sheet, state: &State, board: &Board) {
    let listed = &state.lists.jobs;
    if listed.is_empty() {
        return list::explain_empty(
            sheet,
            state,
            "No job asks for an accelerator.",
            "Jobs appear here as they are submitted. ? says what may not be listed.",
        );
    }
    let job_at = |index: usize| &board.report.jobs[listed[index]];
    let states = by_state(&board.report.job_counts);
    let shown = list::heading(
        sheet,
        state,
        ["Jobs", &states],
        listed.len(),
        sheet.height() / 3,
    );
    let widest = |header: &str, text: fn(&JudgedJob) -> String| {
        let widths = shown.clone().map(|index| text::width(&text(job_at(index))));
        widths.fold(header.len(), usize::max)
    };
    let name_width = widest("JOB", name).min(sheet.width / 3) + 1;
    let has_users = shown.clone().any(|index| job_at(index).user.is_some());
    let user_width = if has_users {
        widest("USER", user).min(sheet.width / 8) + 1
    } else {
        0
    };
    let up_width = widest("UP", members_up) + 2;
    let headers = [
        text::cell("   JOB", name_width + 3, DIM),
        text::cell("USER", user_width, DIM),
        text::cell("STATE", STATE_WIDTH, DIM),
        text::cell("UP", up_width, DIM),
        text::cell("RANKS", RANKS_WIDTH, DIM),
        vec![span("NOTE", DIM)],
    ];
    sheet.push(headers.concat());

    let selected = state.cursor().index;
    for index in shown {
        let job = job_at(index);
        let finding = board.worst_finding(job);
        let style = if index == selected { SELECTED } else { PLAIN };
        let spans: [Spans; 7] = [
            vec![
                span(" ", PLAIN),
                sign(job, finding).span(),
                span(" ", PLAIN),
            ],
            text::cell(&text::name(&name(job), name_width - 1), name_width, style),
            text::cell(
                &text::name(&user(job), user_width.saturating_sub(1)),
                user_width,
                PLAIN,
            ),
            text::cell(job.state.name(), STATE_WIDTH, paint::of_job(job.state)),
            text::cell(&members_up(job), up_width, PLAIN),
            text::cell(&ranks_seen(job), RANKS_WIDTH, PLAIN),
            vec![span(note(board, job, finding), PLAIN)],
        ];
        sheet.push_clickable(
            text::exactly(spans.concat(), sheet.width),
            Clickable::Row(index),
        );
    }
    sheet.preview(|pane| detail(pane, state, board, job_at(selected)));
}

/// A Kubernetes job's id has its name in it.
fn name(job: &JudgedJob) -> String {
    match job.namespace {
        Some(_) => job.id.to_string(),
        None => format!("{} ({})", job.name, job.id),
    }
}

fn user(job: &JudgedJob) -> String {
    job.user.as_deref().unwrap_or("-").into()
}

fn members_up(job: &JudgedJob) -> String {
    let running = job.counts.get(&JobState::Running).unwrap_or(&0);
    format!("{running}/{}", job.members.len().max(job.size))
}

fn sign(job: &JudgedJob, worst: Option<&Finding>) -> Sign {
    let is_running = job.state == JobState::Running;
    match (job.status, worst.map(|finding| finding.severity)) {
        (Status::Drift, Some(Severity::Warning)) => paint::WARNING,
        (Status::Drift, _) => paint::ERROR,
        (_, Some(Severity::Info)) if job.unschedulable.is_some() => paint::WARNING,
        (_, Some(Severity::Info)) if !is_running => paint::INFO,
        (Status::Unknown, _) => paint::UNKNOWN,
        (Status::Ok, _) if is_running => paint::OK,
        _ => paint::NOT_APPLICABLE,
    }
}

/// The most urgent cause that hits the job, with its node or its rank where it has only one.
fn note(board: &Board, job: &JudgedJob, worst: Option<&Finding>) -> String {
    let Some(cause) = board.causes_of(job).next() else {
        let words = worst
            .map(|finding| &finding.message)
            .or(job.reason.as_ref());
        return words.cloned().unwrap_or_default();
    };
    match (&cause.nodes[..], &cause.ranks[..]) {
        (_, [rank]) if cause.owner == Owner::Job && !cause.summary.starts_with("rank ") => {
            format!("rank {rank}: {}", cause.summary)
        }
        ([node], _) => format!("{node}: {}", cause.summary),
        _ => cause.summary.clone(),
    }
}

pub fn detail(sheet: &mut Sheet, state: &State, board: &Board, job: &JudgedJob) {
    let mut about = vec![job.kind.clone(), count(job.size, "node")];
    about.extend(job.user.as_ref().map(|user| format!("user {user}")));
    about.push(job.status.name().into());
    sheet.section(&name(job), &about.join(", "));
    look::write(sheet, state, board, job);
    sheet.field(
        "state",
        &printable(&state_in_full(job)),
        paint::of_job(job.state),
    );
    if let Some(numbers) = board.rank_sets.get(&job.id)
        && !numbers.is_empty()
    {
        let numbers = text::name(numbers, sheet.width.saturating_sub(26));
        sheet.field(
            "ranks",
            &format!("{} seen: {numbers}", job.ranks.len()),
            PLAIN,
        );
    }
    if let Some(bootstrap) = job.bootstrap.as_ref().filter(|it| it.jax) {
        sheet.field("JAX", &start_up(bootstrap), PLAIN);
    }
    for path in board
        .paths
        .get(&job.id)
        .into_iter()
        .flatten()
        .take(MOST_PATHS)
    {
        sheet.field("path", &printable(path), PLAIN);
    }
    if let Some(table) = board.ranks.get(&job.id) {
        grid::write(
            sheet,
            table.grid(&board.report, state.narrowing.is_unfolded),
        );
    }
    // The finding on a job that cannot be scheduled speaks for all of its members.
    if job.unschedulable.is_none() {
        let waiting = job
            .members
            .iter()
            .filter(|member| member.state != JobState::Running);
        for member in waiting.take(MOST_WAITING) {
            sheet.field(member.state.name(), &printable(&why_waiting(member)), PLAIN);
        }
    }
    for cause in board.causes_of(job) {
        causes::detail(sheet, board, cause);
    }
    let all = &board.report.findings;
    let is_its_info = |index: &usize| {
        all[*index].severity == Severity::Info
            && all[*index].jobs.iter().any(|id| id == job.id.as_str())
    };
    let info: Vec<usize> = (0..all.len()).filter(is_its_info).collect();
    if !info.is_empty() {
        sheet.section("Info", "");
    }
    for index in info {
        findings::placed_advice(sheet, board, index);
    }
}

/// `starting (3 running, 1 starting): ImagePullBackOff`
fn state_in_full(job: &JudgedJob) -> String {
    let mut words = job.state.name().to_owned();
    if !job.counts.is_empty() {
        words = format!("{words} ({})", by_state(&job.counts));
    }
    match &job.reason {
        Some(reason) if job.unschedulable.is_none() => format!("{words}: {reason}"),
        _ => words,
    }
}

fn start_up(bootstrap: &Bootstrap) -> String {
    let mut parts = vec![match &bootstrap.coordinator {
        Some(address) => format!("coordinator {}", printable(address)),
        None => "no coordinator".into(),
    }];
    parts.extend(
        bootstrap
            .process_count
            .map(|count| format!("{count} processes")),
    );
    format!("{}: {}", bootstrap.method.name(), parts.join(", "))
}

fn why_waiting(member: &Member) -> String {
    let node = member.node.as_deref().unwrap_or("no node");
    let reason = member.reason.as_deref().unwrap_or_default();
    let line = format!("{} on {node}: {reason}", member.name);
    match member.facts.value(IMAGE) {
        Some(image) => format!("{line}; image {image}"),
        None => line,
    }
}
