//! A report fit to paste into a ticket: the verdict, the causes, and then what they rest on.

mod causes;
mod ranks;
mod room;
mod tables;
mod words;

use std::collections::BTreeMap;

use room::{LONGEST_TICKET, Section};
pub use tables::grid;
pub use words::TicketSize;

use super::{news, phrases, table};
use crate::model::check::FACTS;
use crate::model::{Finding, Report, Severity, Unchecked};

/// Each section's title, what it lists, and how many bytes of a full ticket it is sure of.
type Plan = (Option<&'static str>, &'static str, usize);
const CAUSES: Plan = (None, "cause", 24_000);
const RANKS: Plan = (None, "table of ranks", 4_000);
const CIRCUMSTANCES: Plan = (Some("This report"), "line", 4_000);
const INFO: Plan = (Some("Info"), "finding", 4_000);
const CHANGES: Plan = (Some("Since the baseline"), "change", 3_000);
const TABLES: Plan = (None, "machine type", 8_000);
const JOBS: Plan = (Some("Jobs"), "job", 4_000);
const NOT_CHECKED: Plan = (Some("Not checked"), "line", 5_000);

pub fn render(report: &Report, size: TicketSize) -> String {
    let limit = (size == TicketSize::Ticket).then_some(LONGEST_TICKET);
    let mut title = format!("# goldiff: {}", words::in_cell(&phrases::verdict(report)));
    if report.cluster.demo {
        title.push_str("\n\nThis is a demo: a recording of a test cluster with planted faults, not your fleet.");
    }
    let bullet = |line: String| format!("\n- {line}");
    let numbered = report.causes.iter().enumerate();
    let causes = numbered.map(|(at, cause)| causes::cause(report, at + 1, cause, size));
    let is_info = |finding: &&Finding| finding.severity == Severity::Info;
    let info: Vec<&Finding> = report.findings.iter().filter(is_info).collect();
    let info = info.into_iter().map(|it| causes::info(report, it, size));
    let types = table::tables(report);
    let types = types
        .iter()
        .map(|it| tables::machine_type(report, it, size));
    let jobs = tables::jobs(report, size).into_iter();
    let sections = [
        Section::new(CAUSES, causes, limit),
        Section::new(RANKS, ranks::tables(report).into_iter(), limit),
        Section::new(
            CIRCUMSTANCES,
            circumstances(report, size).into_iter().map(bullet),
            limit,
        ),
        Section::new(INFO, info, limit),
        Section::new(
            CHANGES,
            since_baseline(report, size).into_iter().map(bullet),
            limit,
        ),
        Section::new(TABLES, types, limit),
        Section::new(JOBS, jobs, limit).out_of(report.jobs.len()),
        Section::new(
            NOT_CHECKED,
            not_checked(report, size).into_iter().map(bullet),
            limit,
        ),
    ];
    room::fill(title, &sections, limit)
}

fn circumstances(report: &Report, size: TicketSize) -> [String; 5] {
    let cluster = &report.cluster;
    let mut sources = cluster.orchestrator.clone();
    if !cluster.also_found.is_empty() {
        sources = format!("{sources}; not read: {}", cluster.also_found.join(", "));
    }
    [
        format!("Time: {}", report.generated_at.strftime("%F %T UTC")),
        format!(
            "Cluster: {}",
            size.sentence(&format!("{} ({sources})", cluster.name))
        ),
        format!("Coverage: {}", phrases::coverage(report)),
        format!("Goldens: {}", size.sentence(&goldens(report))),
        format!("Run again: {}", size.command(&report.command)),
    ]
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

/// A compared fact that has changed is a finding, and is not said twice.
fn since_baseline(report: &Report, size: TicketSize) -> Vec<String> {
    let changes = report
        .changes
        .iter()
        .filter(|it| it.is_since_baseline && !news::is_of_compared_fact(it));
    let line = |change: &crate::model::Change| {
        let what = size.sentence(&news::describe(change));
        if change.nodes.is_empty() {
            what
        } else {
            format!("{}: {what}", size.nodes(&change.nodes))
        }
    };
    changes.map(|change| line(change)).collect()
}

fn not_checked(report: &Report, size: TicketSize) -> Vec<String> {
    let gaps = report.gaps.iter().chain(&report.degraded);
    let line = |unchecked: Unchecked| {
        let mut check = size.sentence(&unchecked.check);
        if !unchecked.nodes.is_empty() {
            check = format!("{check} on {}", size.nodes(&unchecked.nodes));
        }
        format!("{check}: {}", size.sentence(&unchecked.reason))
    };
    let gaps = gaps.map(|gap| size.sentence(gap));
    let unchecked = report.unchecked.iter().flat_map(|it| by_remedy(report, it));
    gaps.chain(unchecked.map(line)).collect()
}

/// Nodes that were not read for one reason may need different remedies, such as a login to each slice.
fn by_remedy(report: &Report, unchecked: &Unchecked) -> Vec<Unchecked> {
    if unchecked.check != FACTS || unchecked.nodes.is_empty() {
        return vec![unchecked.clone()];
    }
    let mut by_reason: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for node in unchecked.nodes.iter().filter_map(|name| report.node(name)) {
        let reason = phrases::with_remedies(node, &unchecked.reason);
        by_reason.entry(reason).or_default().push(node.name.clone());
    }
    let entry = |(reason, nodes)| Unchecked {
        check: FACTS.into(),
        reason,
        nodes,
    };
    by_reason.into_iter().map(entry).collect()
}
