//! Pure: a snapshot and goldens in, a report with every verdict out. No front end judges.
//!
//! Each witness (`rules`, `golden`, `peers`, `baseline`) writes into one [`Ledger`]; `findings` and `status` sum it up.

mod baseline;
mod bootstrap;
mod doubts;
mod findings;
mod golden;
mod ledger;
mod peers;
pub mod rules;
mod status;
#[cfg(test)]
mod tests;
mod verify;

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use ledger::Ledger;

use crate::golden::{Golden, Goldens};
use crate::model::{GoldenUse, Report, Severity, Snapshot, Unchecked, nodeset};

/// What to judge by.
#[derive(Clone, Debug, Default)]
pub struct Criteria {
    pub goldens: Goldens,
    pub baseline: Option<Arc<Snapshot>>,
    pub skip_diff: bool,
    pub require_golden: bool,
    /// None never fails.
    pub fail_on: Option<Severity>,
    pub max_unknown: usize,
}

/// Every id that a finding's `checks` can hold.
pub fn check_ids() -> Vec<&'static str> {
    [golden::CHECK, peers::CHECK, baseline::CHECK]
        .into_iter()
        .chain(rules::all().map(|rule| rule.id))
        .collect()
}

pub fn judge(mut snapshot: Snapshot, criteria: &Criteria, now: Timestamp) -> Report {
    snapshot
        .nodes
        .sort_by(|a, b| nodeset::natural_order(&a.name, &b.name));
    snapshot
        .jobs
        .sort_by(|a, b| nodeset::natural_order(&a.id, &b.id));
    snapshot
        .unchecked
        .retain(|unchecked| unchecked.check == Unchecked::DISCOVERY);
    let bootstraps = bootstrap::work_out(&snapshot);

    let mut goldens: BTreeMap<Option<String>, Option<Golden>> = BTreeMap::new();
    for node in snapshot.nodes.iter().filter(|_| !criteria.skip_diff) {
        if !goldens.contains_key(&node.machine_type) {
            goldens.insert(
                node.machine_type.clone(),
                criteria.goldens.for_type(node.machine_type.as_deref()),
            );
        }
    }
    let mut ledger = Ledger::new(&snapshot, &goldens, now);
    ledger.bootstraps.clone_from(&bootstraps);
    status::require_accelerator(&mut ledger);
    if !criteria.skip_diff {
        // Rules come first: they explain facts that the others would report again.
        rules::apply(&mut ledger);
        golden::apply(&mut ledger, criteria.require_golden);
        doubts::note(&mut ledger, &criteria.goldens, goldens.values().flatten());
        peers::apply(&mut ledger);
        if let Some(baseline) = &criteria.baseline {
            baseline::apply(&mut ledger, baseline);
        }
    }
    let findings = findings::collect(&ledger);
    let running = ledger.workloads().into_iter().filter(|subject| {
        ledger
            .workload(*subject)
            .is_some_and(|workload| workload.pid.is_some())
    });
    ledger.marks.proofs = running
        .map(|subject| (subject, verify::loaded(&ledger, subject)))
        .collect();
    let marks = ledger.into_marks();

    let mut job_counts = BTreeMap::new();
    for job in &snapshot.jobs {
        *job_counts.entry(job.state).or_default() += 1;
    }
    let used = goldens.iter().filter_map(|(machine_type, golden)| {
        let machine_type = machine_type
            .clone()
            .unwrap_or_else(|| "unknown type".into());
        Some(GoldenUse {
            machine_type,
            source: golden.as_ref()?.origin().into(),
        })
    });
    let Snapshot {
        topics,
        taken_at,
        cluster,
        nodes,
        jobs,
        focus,
        gaps,
        degraded,
        unchecked,
        ..
    } = snapshot;
    let mut report = Report {
        topics,
        generated_at: taken_at,
        goldens: used.collect(),
        cluster,
        focus,
        gaps,
        degraded,
        unchecked,
        nodes: nodes
            .into_iter()
            .map(crate::model::JudgedNode::new)
            .collect(),
        jobs: jobs
            .into_iter()
            .map(|job| crate::model::JudgedJob {
                status: crate::model::Status::Unknown,
                worst_finding: None,
                ranks: Vec::new(),
                bootstrap: bootstraps.get(&job.id).cloned(),
                read: job,
            })
            .collect(),
        job_counts,
        findings,
        ..Report::default()
    };
    status::conclude(&mut report, marks, criteria);
    report
}
