//! Completeness, statuses and the exit code.

use std::collections::BTreeMap;

use super::Criteria;
use super::ledger::{Ledger, Marks};
use crate::model::{Facts, Report, Severity, Status, Unchecked, Verdict};

const CHECK: &str = "facts";

/// No node passes without its driver or its TPU chips being known, and one of them being there.
pub fn require_accelerator(ledger: &mut Ledger) {
    for host in ledger.hosts() {
        let facts = ledger.facts(host);
        let has = |key| facts.value(key).is_some();
        if facts.get("driver.version").is_absent()
            && !["tpu.chips", "gpu.count", "gpu.on_bus"]
                .into_iter()
                .any(has)
        {
            ledger
                .marks
                .incomplete
                .push((host.node, "no GPU or TPU was found on it".into()));
        } else if !has("tpu.chips") && !facts.get("driver.version").is_known() {
            ledger
                .marks
                .cells
                .push((host, "driver.version".into(), Verdict::Missing));
        }
        if let Some(reason) = &ledger.node(host).workloads_unknown {
            ledger.marks.incomplete.push((host.node, reason.clone()));
        }
    }
}

pub fn conclude(report: &mut Report, marks: Marks, criteria: &Criteria) {
    for (subject, key, cell) in marks.cells {
        let node = &mut report.nodes[subject.node];
        let verdicts = match subject.workload {
            Some(index) => &mut node.workloads[index].verdicts,
            None => &mut node.verdicts,
        };
        verdicts
            .entry(key.into())
            .and_modify(|worst| *worst = cell.max(*worst))
            .or_insert(cell);
    }
    for (subject, expected) in marks.expected {
        let node = &mut report.nodes[subject.node];
        *subject.workload.map_or(&mut node.expected, |index| {
            &mut node.workloads[index].expected
        }) = expected;
    }
    for (subject, command) in marks.proofs {
        if let Some(index) = subject.workload {
            report.nodes[subject.node].workloads[index].verify = Some(command);
        }
    }
    for node in &mut report.nodes {
        node.incomplete = missing_facts(node);
    }
    for (index, reason) in marks.incomplete {
        if !report.nodes[index].incomplete.contains(&reason) {
            report.nodes[index].incomplete.push(reason);
        }
    }

    let mut unread: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for (index, node) in report.nodes.iter_mut().enumerate() {
        node.status = match node.skipped {
            Some(_) => Status::Skipped,
            None => status(
                criteria,
                marks.at_fault.contains(&index),
                node.is_complete(),
            ),
        };
        for reason in node.incomplete.iter().chain(&node.skipped) {
            unread
                .entry(reason.clone())
                .or_default()
                .push(node.name.clone());
        }
    }
    let first = unread.into_iter().map(|(reason, nodes)| Unchecked {
        check: CHECK.into(),
        reason,
        nodes,
    });
    report.unchecked.splice(0..0, first);
    for ((check, reason), nodes) in marks.unchecked {
        let nodes = nodes
            .into_iter()
            .map(|index| report.nodes[index].name.clone())
            .collect();
        report.unchecked.push(Unchecked {
            check: check.into(),
            reason,
            nodes,
        });
    }

    let incomplete = report
        .nodes
        .iter()
        .filter(|node| !node.incomplete.is_empty())
        .count();
    let all_skipped =
        !report.nodes.is_empty() && report.nodes.iter().all(|node| node.skipped.is_some());
    if all_skipped {
        report
            .gaps
            .push("every node was skipped, so nothing was read".into());
        report.gaps.dedup();
    }
    let worst = report.findings.iter().map(|finding| finding.severity).max();
    report.status = status(
        criteria,
        worst > Some(Severity::Info),
        incomplete == 0 && report.gaps.is_empty(),
    );
    report.exit_code = match criteria.fail_on {
        Some(threshold) if worst >= Some(threshold) => 1,
        Some(_) if incomplete > criteria.max_unknown || !report.gaps.is_empty() => 3,
        _ => 0,
    };
}

fn status(criteria: &Criteria, is_at_fault: bool, is_complete: bool) -> Status {
    match (criteria.skip_diff, is_at_fault, is_complete) {
        (true, ..) => Status::Unjudged,
        (_, true, _) => Status::Drift,
        (_, _, false) => Status::Unknown,
        _ => Status::Ok,
    }
}

/// One line for each reason why a needed fact is unknown.
fn missing_facts(node: &crate::model::JudgedNode) -> Vec<String> {
    const NAMED: usize = 3;
    let sides: Vec<(&Facts, &crate::model::Verdicts)> =
        std::iter::once((&node.facts, &node.verdicts))
            .chain(
                node.workloads
                    .iter()
                    .map(|workload| (&workload.facts, &workload.verdicts)),
            )
            .collect();
    let mut by_reason: Vec<(&str, Vec<&str>)> = Vec::new();
    for (facts, verdicts) in sides {
        for key in verdicts
            .iter()
            .filter(|(key, cell)| **cell >= Verdict::Missing && !facts.get(key).is_known())
            .map(|(key, _)| key.as_str())
        {
            let reason = facts.get(key).origin();
            match by_reason.iter_mut().find(|(known, _)| *known == reason) {
                Some((_, keys)) => keys.push(key),
                None => by_reason.push((reason, vec![key])),
            }
        }
    }
    by_reason.sort_by_key(|(_, keys)| !keys.contains(&"driver.version"));
    let describe = |(reason, keys): (&str, Vec<&str>)| match keys.len() {
        // Without its driver the node was not read at all, and naming facts would only hide the reason.
        _ if keys.contains(&"driver.version") && reason != Facts::NOT_COLLECTED => {
            reason.to_owned()
        }
        0..=NAMED => format!("{}: {reason}", keys.join(", ")),
        count => format!(
            "{} and {} more: {reason}",
            keys[..NAMED - 1].join(", "),
            count + 1 - NAMED
        ),
    };
    by_reason.into_iter().map(describe).collect()
}
