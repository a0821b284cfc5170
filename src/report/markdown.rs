//! A report fit to paste into a ticket: verdict, findings, one table a machine type, and what was not checked.

use std::collections::BTreeMap;

use super::columns::{self, Mark};
use super::escape::{code, fence, markdown as plain};
use super::table::{self, Table};
use crate::model::{Finding, Report, Severity, Status, nodeset, text};

const MAX_COLUMNS: usize = 8;

pub fn render(report: &Report) -> String {
    let mut parts = vec![verdict(report)];
    if !report.findings.is_empty() {
        parts.push("## Findings".into());
        parts.extend(
            report
                .findings
                .iter()
                .enumerate()
                .map(|(index, found)| finding(index + 1, found)),
        );
    }
    parts.extend(
        table::tables(report)
            .iter()
            .map(|table| machine_type(report, table)),
    );
    parts.extend(jobs(report));
    let gaps = report
        .gaps
        .iter()
        .chain(&report.degraded)
        .map(|text| format!("- {}", plain(text)));
    let unchecked = report.unchecked.iter().map(|unchecked| {
        let nodes = if unchecked.nodes.is_empty() {
            String::new()
        } else {
            format!(" on {}", plain(&nodeset::fold(&unchecked.nodes)))
        };
        format!(
            "- {}{nodes}: {}",
            plain(&unchecked.check),
            plain(&unchecked.reason)
        )
    });
    let lines: Vec<String> = gaps.chain(unchecked).collect();
    if !lines.is_empty() {
        parts.push(format!("## Not checked\n\n{}", lines.join("\n")));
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

fn verdict(report: &Report) -> String {
    let of = |severity| {
        report
            .findings
            .iter()
            .filter(|finding| finding.severity == severity)
            .count()
    };
    let headline = match report.status {
        Status::Drift => format!(
            "drift ({}, {})",
            text::count(of(Severity::Error), "error"),
            text::count(of(Severity::Warning), "warning")
        ),
        Status::Unknown => "unknown (the audit is incomplete)".into(),
        other => other.name().into(),
    };
    let tally = super::tally(report)
        .into_iter()
        .map(|(status, count)| format!("{count} {}", status.name()))
        .collect::<Vec<_>>()
        .join(", ");
    let read = report
        .nodes
        .iter()
        .filter(|node| node.has_answered())
        .count();
    let mut by_source: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for used in &report.goldens {
        by_source
            .entry(&used.source)
            .or_default()
            .push(&used.machine_type);
    }
    let goldens: Vec<String> = by_source
        .into_iter()
        .map(|(source, types)| format!("{source} for {}", types.join(", ")))
        .collect();
    let cluster = &report.cluster;
    let others = if cluster.also_found.is_empty() {
        String::new()
    } else {
        format!("; also found: {}", cluster.also_found.join(", "))
    };
    let lines = [
        format!("- Time: {}", report.generated_at.strftime("%F %T UTC")),
        format!(
            "- Cluster: {}",
            plain(&format!(
                "{} ({}{others})",
                cluster.name, cluster.orchestrator
            ))
        ),
        format!(
            "- Goldens: {}",
            if goldens.is_empty() {
                "none".into()
            } else {
                plain(&goldens.join("; "))
            }
        ),
        format!(
            "- Coverage: {read} of {} read{}",
            text::count(report.nodes.len(), "node"),
            if tally.is_empty() {
                tally
            } else {
                format!("; {tally}")
            }
        ),
        format!("- Run again: {}", code(&report.command)),
    ];
    let demo = if cluster.demo {
        "This is a demo: a recording of a test cluster with planted faults, not your fleet.\n\n"
    } else {
        ""
    };
    format!("# goldiff: {headline}\n\n{demo}{}", lines.join("\n"))
}

fn finding(number: usize, finding: &Finding) -> String {
    let job = finding
        .job
        .iter()
        .cloned()
        .chain(super::ranks(finding))
        .collect::<Vec<_>>()
        .join(" ");
    let place = [nodeset::fold(&finding.nodes), job]
        .into_iter()
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join(", ");
    let found = finding
        .groups
        .iter()
        .take(5)
        .map(|group| group.value.as_deref().unwrap_or("absent"))
        .collect::<Vec<_>>()
        .join(", ");
    let checks = finding
        .fact
        .iter()
        .map(String::as_str)
        .chain(finding.checks.iter().copied())
        .collect::<Vec<_>>()
        .join(", ");
    let (step, manifest) = finding.fix.split_once('\n').unwrap_or((&finding.fix, ""));
    let details = [
        (!found.is_empty()).then(|| {
            format!(
                "Found: {}{}",
                plain(&found),
                finding
                    .expected
                    .as_ref()
                    .map(|expected| format!("; expected: {}", plain(expected)))
                    .unwrap_or_default()
            )
        }),
        finding
            .why
            .as_ref()
            .map(|why| format!("Why: {}", plain(why))),
        (finding.job.is_none() && !finding.jobs.is_empty())
            .then(|| format!("Jobs hit: {}", plain(&finding.jobs.join(", ")))),
        Some(format!("Verify: {}", code(&finding.verify))),
        Some(format!("Next step: {}", plain(step))),
    ];
    let indent = " ".repeat(number.to_string().len() + 2);
    let mut lines = vec![format!(
        "{number}. **{}** {}: {} ({})",
        finding.severity.name(),
        plain(&place),
        plain(&finding.message),
        plain(&checks)
    )];
    lines.extend(
        details
            .into_iter()
            .flatten()
            .map(|detail| format!("{indent}- {detail}")),
    );
    if !manifest.is_empty() {
        let fence = fence(manifest, 3);
        let block = [format!("{fence}yaml")]
            .into_iter()
            .chain(
                manifest
                    .lines()
                    .map(|line| text::printable(line).into_owned()),
            )
            .chain([fence]);
        lines.extend(block.map(|line| format!("{indent}  {line}")));
    }
    lines.join("\n")
}

fn machine_type(report: &Report, table: &Table) -> String {
    let order = columns::by_priority(&table.columns);
    let differing = table
        .columns
        .iter()
        .filter(|column| column.worst.is_some())
        .count();
    // Beside the nodes and their status. The workload gives way to facts that differ, and the last column takes any overflow.
    let room = MAX_COLUMNS - 2;
    let has_workload = differing < room && table.rows.iter().any(|row| row.look.workload != "-");
    let (shown, rest) = order.split_at(
        order
            .len()
            .min(room - usize::from(has_workload || differing > room)),
    );
    let (mut shown, rest): (Vec<usize>, Vec<usize>) = (
        shown.to_vec(),
        rest.iter()
            .copied()
            .filter(|index| table.columns[*index].worst.is_some())
            .collect(),
    );
    shown.sort_unstable();

    let line = |nodes: String,
                status: String,
                workload: String,
                cell: &dyn Fn(usize) -> String,
                others: String|
     -> Vec<String> {
        let facts = shown.iter().map(|index| cell(*index));
        [nodes, status]
            .into_iter()
            .chain(has_workload.then_some(workload))
            .chain(facts)
            .chain((!rest.is_empty()).then_some(others))
            .collect()
    };
    let name = |index: usize| table.columns[index].header.replace("H.", "HOST ");
    let header = line(
        "NODES".into(),
        "STATUS".into(),
        "WORKLOAD".into(),
        &|index| plain(&name(index)),
        "ALSO DIFFERS".into(),
    );
    let golden = table
        .golden
        .as_ref()
        .filter(|_| shown.iter().any(|index| !table.expected[*index].is_empty()));
    let golden = golden.map(|_| {
        line(
            "golden".into(),
            String::new(),
            String::new(),
            &|index| plain(&table.expected[index]),
            String::new(),
        )
    });
    let rows = table.rows.iter().map(|row| {
        let cells = &row.look.cells;
        let cell = |index: usize| match cells[index].mark {
            Mark::Warning | Mark::Error => format!("**{}**", plain(&cells[index].text)),
            Mark::Stale | Mark::Reading => "unknown".into(),
            _ => plain(&cells[index].text),
        };
        let others = rest
            .iter()
            .filter(|index| {
                matches!(
                    cells[**index].mark,
                    Mark::Info | Mark::Warning | Mark::Error
                )
            })
            .map(|index| format!("{} {}", plain(&name(*index)), cell(*index)));
        let nodes = nodeset::fold(row.nodes.iter().map(|index| &report.nodes[*index].name));
        line(
            plain(&nodes),
            row.look.status.name().into(),
            plain(&row.look.workload),
            &cell,
            others.collect::<Vec<_>>().join(", "),
        )
    });
    format!(
        "## {} ({})\n\n{}",
        plain(&table.machine_type),
        text::count(table.node_count(), "node"),
        grid(header, golden.into_iter().chain(rows))
    )
}

fn jobs(report: &Report) -> Option<String> {
    let rows = report.jobs.iter().map(|job| {
        let counts = super::by_state(&job.counts);
        let coordinator = job
            .bootstrap
            .as_ref()
            .filter(|bootstrap| bootstrap.jax)
            .and_then(|bootstrap| bootstrap.coordinator.as_ref());
        // The scheduler's whole message is in the job's finding.
        let reason = job.reason.as_ref().map(|reason| {
            if job.unschedulable.is_some() {
                "unschedulable".into()
            } else {
                reason.clone()
            }
        });
        let note = reason
            .or(coordinator.map(|address| format!("JAX coordinator {address}")))
            .unwrap_or_default();
        [
            job.id.as_str(),
            &job.name,
            &job.kind,
            job.state.name(),
            &counts,
            &note,
        ]
        .map(plain)
        .to_vec()
    });
    let header = ["JOB", "NAME", "KIND", "STATE", "MEMBERS", "NOTE"]
        .map(String::from)
        .to_vec();
    (!report.jobs.is_empty()).then(|| format!("## Jobs\n\n{}", grid(header, rows)))
}
