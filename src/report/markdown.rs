//! A report fit to paste into a ticket: verdict, findings, one table a machine type, and what was not checked.

use std::collections::BTreeMap;

use super::cell::{Cell, CellState};
use super::columns;
use super::escape::{code, fence, markdown as plain};
use super::phrases;
use super::table::{self, EqualNodes, TypeTable};
use crate::model::{Finding, Group, JobState, JudgedJob, Report, Severity, Status, nodeset, text};

const MAX_COLUMNS: usize = 8;
const MOST_VALUES: usize = 5;
/// Every row of a table is padded to its widest cell.
const LONGEST_CELL: usize = 200;
/// A rule's sentence may quote a value of any length.
const LONGEST_SENTENCE: usize = 4 * text::LONGEST_VALUE;

fn sentence(text: &str) -> String {
    plain(&text::abridged(text, LONGEST_SENTENCE))
}

fn value(text: &str) -> String {
    plain(&text::abridged(text, text::LONGEST_VALUE))
}

fn in_cell(text: &str) -> String {
    plain(&text::abridged(text, LONGEST_CELL))
}

pub fn render(report: &Report) -> String {
    let mut parts = vec![format!("# goldiff: {}", headline(report))];
    if report.cluster.demo {
        parts.push(
            "This is a demo: a recording of a test cluster with planted faults, not your fleet."
                .into(),
        );
    }
    parts.push(circumstances(report));
    if !report.findings.is_empty() {
        parts.push("## Findings".into());
    }
    for (number, found) in (1..).zip(&report.findings) {
        parts.push(finding(number, found));
    }
    for table in table::tables(report) {
        parts.push(machine_type(report, &table));
    }
    if !report.jobs.is_empty() {
        parts.push(format!("## Jobs\n\n{}", jobs(report)));
    }
    let unchecked = not_checked(report);
    if !unchecked.is_empty() {
        parts.push(format!("## Not checked\n\n{}", unchecked.join("\n")));
    }
    parts.join("\n\n") + "\n"
}

pub fn grid(header: Vec<String>, rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = comfy_table::Table::new();
    table
        .load_style(comfy_table::presets::ASCII_MARKDOWN)
        .set_header(header)
        .add_rows(rows);
    table.to_string()
}

fn headline(report: &Report) -> String {
    let count = |severity: Severity| {
        let findings = report
            .findings
            .iter()
            .filter(|finding| finding.severity == severity);
        text::count(findings.count(), severity.name())
    };
    let verdict = match report.status {
        Status::Drift => format!(
            "drift ({}, {})",
            count(Severity::Error),
            count(Severity::Warning)
        ),
        Status::Unknown => "unknown (the audit is incomplete)".into(),
        other => other.name().into(),
    };
    match phrases::lack_of_peers(report) {
        Some(caveat) => format!("{verdict}, {caveat}"),
        None => verdict,
    }
}

fn circumstances(report: &Report) -> String {
    let cluster = &report.cluster;
    let mut sources = cluster.orchestrator.clone();
    if !cluster.also_found.is_empty() {
        sources = format!("{sources}; also found: {}", cluster.also_found.join(", "));
    }
    [
        format!("- Time: {}", report.generated_at.strftime("%F %T UTC")),
        format!(
            "- Cluster: {}",
            plain(&format!("{} ({sources})", cluster.name))
        ),
        format!("- Goldens: {}", plain(&goldens(report))),
        format!("- Coverage: {}", coverage(report)),
        format!("- Run again: {}", code(&report.command)),
    ]
    .join("\n")
}

fn goldens(report: &Report) -> String {
    if report.goldens.is_empty() {
        return "none".into();
    }
    let mut by_source: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for used in &report.goldens {
        by_source
            .entry(&used.source)
            .or_default()
            .push(&used.machine_type);
    }
    let uses = by_source
        .into_iter()
        .map(|(source, types)| format!("{source} for {}", types.join(", ")));
    uses.collect::<Vec<_>>().join("; ")
}

fn coverage(report: &Report) -> String {
    let answered = report.nodes.iter().filter(|node| node.has_answered());
    let read = format!(
        "{} of {} read",
        answered.count(),
        text::count(report.nodes.len(), "node")
    );
    let statuses: Vec<String> = phrases::tally(report)
        .into_iter()
        .map(|(status, count)| format!("{count} {}", status.name()))
        .collect();
    if statuses.is_empty() {
        read
    } else {
        format!("{read}; {}", statuses.join(", "))
    }
}

fn not_checked(report: &Report) -> Vec<String> {
    let gaps = report.gaps.iter().chain(&report.degraded);
    let mut lines: Vec<String> = gaps.map(|gap| format!("- {}", plain(gap))).collect();
    for unchecked in &report.unchecked {
        let mut check = plain(&unchecked.check);
        if !unchecked.nodes.is_empty() {
            check = format!("{check} on {}", plain(&nodeset::fold(&unchecked.nodes)));
        }
        lines.push(format!("- {check}: {}", sentence(&unchecked.reason)));
    }
    lines
}

fn finding(number: usize, finding: &Finding) -> String {
    let mut checks = Vec::from_iter(finding.fact.as_deref());
    checks.extend(&finding.checks);
    let mut lines = vec![format!(
        "{number}. **{}** {}: {} ({})",
        finding.severity.name(),
        plain(&place(finding)),
        sentence(&finding.message),
        value(&checks.join(", "))
    )];
    let indent = " ".repeat(number.to_string().len() + 2);
    let (step, manifest) = phrases::step_and_manifest(finding);
    for detail in details(finding, step) {
        lines.push(format!("{indent}- {detail}"));
    }
    if let Some(manifest) = manifest {
        let fence = fence(manifest, 3);
        lines.push(format!("{indent}  {fence}yaml"));
        for line in manifest.lines() {
            lines.push(format!("{indent}  {}", text::printable(line)));
        }
        lines.push(format!("{indent}  {fence}"));
    }
    lines.join("\n")
}

/// `mega-3, research/llama rank 3`
fn place(finding: &Finding) -> String {
    let mut in_job = Vec::from_iter(finding.job.as_deref().map(String::from));
    in_job.extend(phrases::ranks(&finding.ranks));
    let mut parts = vec![nodeset::fold(&finding.nodes), in_job.join(" ")];
    parts.retain(|part| !part.is_empty());
    parts.join(", ")
}

/// One line where all groups should have the same, and else one for each group.
fn found_and_expected(finding: &Finding) -> Vec<String> {
    let line = |found: String, expected: Option<&str>| match expected {
        Some(expected) => format!("Found: {found}; expected: {}", value(expected)),
        None => format!("Found: {found}"),
    };
    let found = |group: &Group| value(group.value.as_deref().unwrap_or("absent"));
    let groups = finding.groups.iter().take(MOST_VALUES);
    if finding.expects_several() {
        let own_line = |group: &Group| {
            let found = format!(
                "{} on {}",
                found(group),
                plain(&phrases::group_place(group))
            );
            line(found, group.expected.as_deref())
        };
        return groups.map(own_line).collect();
    }
    let mut values: Vec<String> = Vec::new();
    for value in groups.map(found) {
        if !values.contains(&value) {
            values.push(value);
        }
    }
    let found = values.join(", ");
    if found.is_empty() {
        return Vec::new();
    }
    vec![line(found, finding.expected.as_deref())]
}

fn details(finding: &Finding, step: &str) -> Vec<String> {
    let mut details = found_and_expected(finding);
    if let Some(why) = &finding.why {
        details.push(format!("Why: {}", plain(why)));
    }
    if finding.job.is_none() && !finding.jobs.is_empty() {
        details.push(format!("Jobs hit: {}", plain(&finding.jobs.join(", "))));
    }
    let command = text::abridged(&finding.verify, LONGEST_SENTENCE);
    details.push(format!("Verify: {}", code(&command)));
    details.push(format!("Next step: {}", sentence(step)));
    details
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

fn machine_type(report: &Report, table: &TypeTable) -> String {
    let fitting = Fitting::of(table);
    let name = |index: usize| plain(&table.columns[index].long_header());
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
    for EqualNodes { nodes, look } in &table.rows {
        let names = nodeset::fold(nodes.iter().map(|index| &report.nodes[*index].name));
        let workload = plain(look.workload.as_deref().unwrap_or("-"));
        let overflow: Vec<String> = fitting
            .overflow
            .iter()
            .filter(|index| look.cells[**index].state.has_finding())
            .map(|index| format!("{} {}", name(*index), cell(&look.cells[*index])))
            .collect();
        let around = [
            &plain(&names),
            look.status.name(),
            &workload,
            &overflow.join(", "),
        ];
        lines.push(fitting.line(around, |index| cell(&look.cells[index])));
    }
    format!(
        "## {} ({})\n\n{}",
        plain(&table.machine_type),
        text::count(table.node_count(), "node"),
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

fn jobs(report: &Report) -> String {
    let header = [
        "JOB", "NAME", "KIND", "STATE", "MEMBERS", "RANKS", "STATUS", "NOTE",
    ];
    let line = |job: &JudgedJob| {
        let cells = [
            job.id.as_str(),
            &job.name,
            &job.kind,
            job.state.name(),
            &phrases::by_state(&job.counts),
            &phrases::ranks_seen(job),
            job_status(job),
            &job_note(job).unwrap_or_default(),
        ];
        cells.map(in_cell).to_vec()
    };
    grid(
        header.map(String::from).to_vec(),
        report.jobs.iter().map(line),
    )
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
