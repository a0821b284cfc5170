//! ```text
//!    JOB              STATE     UP   NOTE
//!  ✗ research/llama   running   4/4  NCCL is 2.21.5; golden and 3 other ranks…
//! ─ research/llama  Job on 4 nodes ────────────────────────────────────────────
//!    start    k8s: coordinator llama-0.llama:55527, 4 processes
//!    RANKS   NODES       NCCL    PLUGIN  NCCL_PROTO
//!  ✗ 1       mega-3     ✗2.21.5 ✗v10    ✗Simple
//!  ✓ 0,2-3   mega-[0-2]  2.26.2  v8      Simple,LL128
//! ```

use std::collections::{BTreeMap, HashMap};

use super::{Sheet, findings, nothing_here, position, window};
use crate::model::catalog::{self, Compare};
use crate::model::text::count;
use crate::model::{Cell, Job, JobState, Node, Scope, Workload, nodeset};
use crate::report::columns::{Entry, Mark, Side};
use crate::tui::board::Board;
use crate::tui::paint::{self, DIM, PLAIN, SELECTED, Sign};
use crate::tui::state::{Clickable, State, Tab};
use crate::tui::text::{self, span};

const USUAL_FACTS: &[&str] =
    &["nccl.version", "nccl.plugin_abi", "python.torch", "python.jax", "python.libtpu", "cuda.runtime", "image"];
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
    let states = board
        .report
        .job_counts
        .iter()
        .map(|(state, count)| format!("{count} {}", state.name()))
        .collect::<Vec<_>>()
        .join(", ");
    sheet.push(text::rule("Jobs", &states, &position(cursor, listed.len(), room), sheet.width));
    let at = |index: usize| {
        (
            &board.report.jobs[board.jobs[listed[index]].0],
            board.jobs[listed[index]].1.map(|finding| &board.report.findings[finding]),
        )
    };
    let name = |job: &Job| if job.namespace.is_some() { job.id.clone() } else { format!("{} {}", job.id, job.name) };
    let shown = window(cursor, listed.len(), room);
    let name_width =
        shown.clone().map(|index| text::width(&name(at(index).0))).fold(3, usize::max).min(sheet.width / 3) + 1;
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
                .all(|node| node.complete)
        {
            paint::OK
        } else {
            paint::NOT_APPLICABLE
        };
        let up = format!("{}/{}", job.counts.get(&JobState::Running).unwrap_or(&0), job.members.len().max(job.size));
        let note = finding.map(|finding| &finding.message).or(job.reason.as_ref()).map_or("", String::as_str);
        let spans = [
            vec![
                span(" ", PLAIN),
                finding.map_or(unflagged, |finding| paint::of_severity(finding.severity)).span(),
                span(" ", PLAIN),
            ],
            text::cell(
                &text::name(&name(job), name_width - 1),
                name_width,
                if index == cursor.index { SELECTED } else { PLAIN },
            ),
            text::cell(job.state.name(), 10, paint::of_job(job.state)),
            text::cell(&up, 8, PLAIN),
            vec![span(note, PLAIN)],
        ];
        sheet.push_clickable(text::exactly(spans.concat(), sheet.width), Clickable::Row(index));
    }
    let mut pane = Sheet::new(sheet.width);
    detail(&mut pane, board, at(cursor.index).0, state.narrowing.is_unfolded);
    sheet.attach(pane, height);
}

pub fn detail(sheet: &mut Sheet, board: &Board, job: &Job, is_unfolded: bool) {
    sheet.section(&job.id, &format!("{}, {}", job.kind, count(job.size, "node")));
    let counts =
        job.counts.iter().map(|(state, count)| format!("{count} {}", state.name())).collect::<Vec<_>>().join(", ");
    let reason = job
        .reason
        .as_ref()
        .filter(|_| job.unschedulable.is_none())
        .map(|reason| format!(": {}", crate::model::text::printable(reason)))
        .unwrap_or_default();
    sheet.field(
        "state",
        &format!("{}{}{reason}", job.state.name(), if counts.is_empty() { counts } else { format!(" ({counts})") }),
        paint::of_job(job.state),
    );
    if let Some(bootstrap) = &job.bootstrap {
        let processes = bootstrap.process_count.map(|count| format!(", {count} processes")).unwrap_or_default();
        let coordinator =
            bootstrap.coordinator.as_ref().map_or("no coordinator".into(), |address| format!("coordinator {address}"));
        let line = format!(
            "{}: {coordinator}{processes}{}",
            bootstrap.method.name(),
            if bootstrap.jax { "" } else { " (if it ran JAX)" }
        );
        sheet.field("JAX", &line, if bootstrap.jax { PLAIN } else { DIM });
    }
    let of_job = board.report.nodes.iter().flat_map(|node| node.workloads.iter().map(move |workload| (node, workload)));
    let ranks: Vec<(&Node, &Workload)> =
        of_job.filter(|(_, workload)| workload.job.as_ref() == Some(&job.id)).collect();
    if !ranks.is_empty() {
        rank_table(sheet, &ranks, is_unfolded);
    }
    for member in job
        .members
        .iter()
        .filter(|member| member.state != JobState::Running && job.unschedulable.is_none())
        .take(MOST_WAITING)
    {
        let image = member.facts.value("image").map(|image| format!("; image {image}")).unwrap_or_default();
        let line = format!(
            "{} on {}: {}{image}",
            member.name,
            member.node.as_deref().unwrap_or("no node"),
            member.reason.as_deref().unwrap_or_default()
        );
        sheet.field(member.state.name(), &crate::model::text::printable(&line), PLAIN);
    }
    let mut own = board.report.findings.iter().filter(|finding| finding.jobs.contains(&job.id)).peekable();
    if own.peek().is_some() {
        sheet.section("Findings that hit it", "");
    }
    own.for_each(|finding| findings::advice(sheet, finding));
}

/// Ranks by facts: those that differ first, and equal ranks in one row.
fn rank_table(sheet: &mut Sheet, ranks: &[(&Node, &Workload)], is_unfolded: bool) {
    let mut judged: BTreeMap<&str, Cell> = BTreeMap::new();
    for (key, cell) in ranks.iter().flat_map(|(_, workload)| &workload.verdicts) {
        if *cell >= Cell::Warning && key != "nccl.plugin_abis"
            || *cell == Cell::Info && catalog::compare(Scope::Workload, key) != Compare::Never
        {
            judged.insert(key, *cell);
        }
    }
    let mut keys: Vec<&str> = judged.keys().copied().collect();
    keys.sort_by_key(|key| catalog::position(Scope::Workload, key));
    keys.extend(USUAL_FACTS.iter().filter(|key| {
        !judged.contains_key(**key) && ranks.iter().any(|(_, workload)| workload.facts.value(key).is_some())
    }));

    let mut rows: HashMap<(Option<Cell>, Vec<Entry>, usize), Vec<_>> = HashMap::new();
    for (index, (node, workload)) in ranks.iter().copied().enumerate() {
        let entries = keys.iter().map(|key| Side::of_workload(workload).entry(key, node.reading)).collect();
        rows.entry((workload.worst().filter(|cell| *cell > Cell::Info), entries, if is_unfolded { index } else { 0 }))
            .or_default()
            .push((node, workload));
    }
    let mut rows: Vec<_> = rows.into_iter().collect();
    rows.sort_by_key(|((worst, ..), members)| (std::cmp::Reverse(*worst), members[0].1.rank, &members[0].0.name));
    let label = |members: &[(&Node, &Workload)]| {
        let numbers = nodeset::fold(members.iter().filter_map(|(_, workload)| Some(workload.rank?.to_string())));
        [
            if numbers.is_empty() { "-".into() } else { numbers.trim_matches(['[', ']']).to_owned() },
            nodeset::fold(members.iter().map(|(node, _)| &node.name)),
        ]
    };
    let labels: Vec<[String; 2]> = rows.iter().map(|(_, members)| label(members)).collect();
    let label_widths =
        [0, 1].map(|side| labels.iter().map(|label| label[side].len()).fold(5, usize::max).min(sheet.width / 5) + 1);
    let header = |key: &str| catalog::label(Scope::Workload, key).replace("net plugin ABI", "PLUGIN").to_uppercase();
    let mut widths: Vec<usize> = (keys.iter().enumerate())
        .map(|(column, key)| {
            rows.iter()
                .map(|((_, entries, _), _)| text::width(&entries[column].text))
                .fold(header(key).len(), usize::max)
                .min(32)
                + 2
        })
        .collect();
    while widths.len() > judged.len() && 3 + label_widths.iter().chain(&widths).sum::<usize>() > sheet.width {
        widths.pop();
    }

    let mut names =
        [text::cell("   RANKS", label_widths[0] + 3, DIM), text::cell("NODES", label_widths[1], DIM)].concat();
    names.extend(
        keys.iter().zip(&widths).flat_map(|(key, width)| text::cell(&format!(" {}", header(key)), *width, DIM)),
    );
    sheet.push(text::exactly(names, sheet.width));
    for (((worst, entries, _), _), label) in rows.iter().zip(&labels) {
        let mut spans = vec![span(" ", PLAIN), sign_of(*worst).span(), span(" ", PLAIN)];
        spans.extend(
            label
                .iter()
                .zip(label_widths)
                .flat_map(|(text, width)| text::cell(&text::name(text, width - 1), width, PLAIN)),
        );
        for (column, (entry, width)) in entries.iter().zip(&widths).enumerate() {
            let usual = rows
                .iter()
                .map(|((_, entries, _), _)| &entries[column])
                .find(|other| other.mark == Mark::Fine && entry.mark != Mark::Fine);
            let sign = paint::of_mark(entry.mark);
            spans.push(sign.span());
            spans.extend(text::contrasted(&entry.text, usual.map_or("", |other| &other.text), width - 2, sign.style));
            spans.push(span(" ", PLAIN));
        }
        sheet.push(text::exactly(spans, sheet.width));
    }
}

fn sign_of(worst: Option<Cell>) -> Sign {
    match worst {
        Some(Cell::Error) => paint::ERROR,
        Some(Cell::Warning) => paint::WARNING,
        Some(Cell::Missing) => paint::UNKNOWN,
        Some(Cell::Info) | None => paint::OK,
    }
}
