//! The status of each node, of each job and of the run, and the exit code.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::bootstrap::Bootstraps;
use super::criteria::Criteria;
use super::ledger::Ledger;
use crate::model::check::FACTS;
use crate::model::{
    Finding, Inquiry, Job, JobId, JobState, JudgedJob, JudgedNode, Member, Progress, Report,
    Severity, Status, Unchecked,
};

fn status(criteria: &Criteria, is_at_fault: bool, is_complete: bool) -> Status {
    if criteria.skip_diff {
        Status::Unjudged
    } else if is_at_fault {
        Status::Drift
    } else if is_complete {
        Status::Ok
    } else {
        Status::Unknown
    }
}

pub fn settle_nodes(ledger: &Ledger, criteria: &Criteria, nodes: &mut [JudgedNode]) {
    let alarms = ledger.hits().filter(|hit| hit.severity > Severity::Info);
    let at_fault: HashSet<usize> = alarms.filter_map(|hit| Some(hit.subject?.node)).collect();
    for (index, node) in nodes.iter_mut().enumerate() {
        node.status = match node.skipped {
            Some(_) => Status::Skipped,
            None => status(criteria, at_fault.contains(&index), node.is_complete()),
        };
    }
}

/// The nodes that are incomplete or were skipped, by reason.
pub fn unread(nodes: &[JudgedNode]) -> Vec<Unchecked> {
    let mut by_reason: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for node in nodes {
        for reason in node.incomplete.iter().chain(&node.skipped) {
            by_reason.entry(reason).or_default().push(node.name.clone());
        }
    }
    let entries = by_reason.into_iter().map(|(reason, nodes)| Unchecked {
        check: FACTS.into(),
        reason: reason.into(),
        nodes,
    });
    entries.collect()
}

pub fn omissions(inquiry: &Inquiry) -> impl Iterator<Item = Unchecked> {
    inquiry.omissions.iter().map(|reason| Unchecked {
        check: "why".into(),
        reason: reason.clone(),
        nodes: Vec::new(),
    })
}

/// `why` passes only a job that it has seen move or that has finished, and dumps in which no rank waits.
pub fn doubt_unanswered_inquiries(report: &mut Report) {
    for job in &mut report.jobs {
        let (Some(inquiry), Some(look)) = (&job.read.inquiry, &job.look) else {
            continue;
        };
        let is_unsampled = inquiry.ranks.iter().any(|it| it.samples().is_none());
        let is_answered = match look.progress {
            Progress::Moving => !is_unsampled,
            Progress::Stalled => true,
            Progress::Unknown => {
                let has_only_files = job.read.members.is_empty();
                job.read.state == JobState::Finished
                    || (has_only_files && inquiry.dumps.show_that_none_waits())
            }
        };
        if is_answered || job.status != Status::Ok {
            continue;
        }
        job.status = Status::Unknown;
        let reason = match look.progress {
            Progress::Moving => "not every rank could be sampled".into(),
            _ if !inquiry.dumps.by_rank.is_empty() && inquiry.ranks.is_empty() => {
                "no dump shows a rank to be waiting, but some are absent or empty".into()
            }
            _ => format!("{}, and no log names a cause", look.summary),
        };
        let gap = format!("{}: {reason}", job.read.id);
        // A saved report holds this gap already.
        if !report.gaps.contains(&gap) {
            report.gaps.push(gap);
        }
    }
}

/// What the nodes show of one job.
#[derive(Default)]
struct Sighting {
    ranks: BTreeSet<u32>,
    is_on_incomplete_node: bool,
}

pub fn settle_jobs(
    jobs: Vec<Job>,
    mut bootstraps: Bootstraps,
    nodes: &[JudgedNode],
    findings: &[Finding],
    criteria: &Criteria,
) -> Vec<JudgedJob> {
    let mut sightings: HashMap<&JobId, Sighting> = HashMap::new();
    for node in nodes {
        for workload in &node.read.workloads {
            if let Some(id) = &workload.job {
                let sighting = sightings.entry(id).or_default();
                sighting.ranks.extend(workload.ranks());
                sighting.is_on_incomplete_node |= !node.is_complete();
            }
        }
    }
    let complete_nodes: HashSet<&str> = nodes
        .iter()
        .filter(|node| node.is_complete())
        .map(|node| node.name.as_str())
        .collect();
    let is_unread = |member: &Member| {
        let node = member.node.as_deref();
        member.state == JobState::Running && node.is_none_or(|node| !complete_nodes.contains(node))
    };
    let worst_findings = worst_findings(findings);

    let settle = |job: Job| {
        let sighting = sightings.remove(&job.id).unwrap_or_default();
        let worst_finding = worst_findings.get(job.id.as_str()).copied();
        let is_hit = worst_finding.is_some_and(|index| findings[index].severity > Severity::Info);
        let is_complete = !sighting.is_on_incomplete_node && !job.members.iter().any(is_unread);
        JudgedJob {
            status: status(criteria, is_hit, is_complete),
            worst_finding,
            ranks: sighting.ranks.into_iter().collect(),
            bootstrap: bootstraps.remove(&job.id),
            look: None,
            read: job,
        }
    };
    jobs.into_iter().map(settle).collect()
}

/// For each job, the place of the first finding that hits it. `findings` has the worst first.
fn worst_findings(findings: &[Finding]) -> HashMap<&str, usize> {
    let mut worst = HashMap::new();
    for (index, finding) in findings.iter().enumerate() {
        // Info on a node, such as a shadowed library, is no reason to look at a job.
        if finding.severity > Severity::Info || finding.nodes.is_empty() {
            for job in &finding.jobs {
                worst.entry(job.as_str()).or_insert(index);
            }
        }
    }
    worst
}

pub fn settle_run(report: &mut Report, criteria: &Criteria) {
    let nodes = &report.nodes;
    if !nodes.is_empty() && nodes.iter().all(|node| node.skipped.is_some()) {
        let gap = "every node was skipped, so nothing was read";
        report.gaps.push(gap.into());
        report.gaps.dedup();
    }
    let incomplete = nodes
        .iter()
        .filter(|node| !node.incomplete.is_empty())
        .count();
    let has_gaps = !report.gaps.is_empty();
    let worst = report.findings.iter().map(|finding| finding.severity).max();
    let is_at_fault = worst > Some(Severity::Info);
    report.status = status(criteria, is_at_fault, incomplete == 0 && !has_gaps);
    report.exit_code = match criteria.fail_on {
        Some(threshold) if worst >= Some(threshold) => 1,
        Some(_) if incomplete > criteria.max_unknown || has_gaps => 3,
        _ => 0,
    };
}
