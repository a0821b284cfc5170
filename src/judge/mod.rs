//! Pure: a snapshot and goldens in, a report with every verdict out. No front end judges.
//!
//! Each witness (`rules`, `golden`, `peers`, `baseline`) reads one [`Case`] and writes into one
//! [`Ledger`]. Then `findings`, `verdicts` and `status` sum the ledger up.

mod baseline;
mod blame;
mod bootstrap;
mod case;
mod causes;
mod claims;
mod conditions;
mod coverage;
mod criteria;
mod doubts;
mod explanations;
mod findings;
mod golden;
mod health;
mod ids;
mod installer;
mod ledger;
mod lone_runs;
mod narrowing;
mod nvidia_smi;
mod peers;
mod places;
pub mod progress;
pub mod rules;
mod sentences;
mod status;
mod subject;
#[cfg(test)]
mod tests;
mod unfit_goldens;
mod value;
mod verdicts;
mod verify;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use case::{Case, GoldensByType};
use causes::Causes;
pub use criteria::Criteria;
pub use findings::check_ids;
use jiff::Timestamp;
use ledger::Ledger;
pub use narrowing::{CheckGlob, Narrowing};

use crate::model::inquiry::Look;
use crate::model::{
    GoldenUse, Job, JobId, JobState, JudgedNode, Node, Report, Snapshot, Unchecked, nodeset,
};

pub fn judge(mut snapshot: Snapshot, criteria: &Criteria, now: Timestamp) -> Report {
    snapshot
        .jobs
        .sort_by(|a, b| nodeset::natural_order(&a.id, &b.id));
    let mut nodes = std::mem::take(&mut snapshot.nodes);
    nodes.sort_by(|a, b| nodeset::natural_order(&a.name, &b.name));
    let mut nodes: Vec<JudgedNode> = nodes.into_iter().map(JudgedNode::new).collect();
    let read: Vec<Arc<Node>> = nodes.iter().map(|node| node.read.clone()).collect();

    let goldens = goldens_in_use(&read, criteria);
    let case = Case::new(&snapshot, &read, &goldens, &criteria.narrowing, now);
    let bootstraps = bootstrap::work_out(&case);
    let diagnoses = progress::diagnose(&case);
    let mut ledger = Ledger::new(&case);
    coverage::require_the_basics(&case, &mut ledger);
    if !criteria.skip_diff {
        // Rules come first, because they explain facts that the others would report again.
        let explanations = rules::apply(&case, &bootstraps, &diagnoses, &mut ledger);
        let standing = golden::apply(&case, &explanations, criteria.require_golden, &mut ledger);
        doubts::note(&case, &criteria.goldens, &goldens, &mut ledger);
        let groups = peers::apply(&case, &explanations, &standing, &mut ledger);
        if let Some(baseline) = &criteria.baseline {
            baseline::apply(&case, baseline, &mut ledger);
        }
        verdicts::attach_expectations(&case, &standing, &mut nodes);
        verdicts::attach_peers(groups, &mut nodes);
        // A node is not called well by rules that did not run.
        if criteria.narrowing.judges_whole_hosts() {
            health::attach(&case, &ledger, &mut nodes);
        }
    }
    let (findings, hits) = findings::collect(&case, &ledger);
    let Causes {
        listed: causes,
        background,
    } = causes::collect(&case, &findings, &hits);
    verdicts::attach(&case, &ledger, &mut nodes);
    verdicts::set_apart(&background, &mut nodes);
    status::settle_nodes(&ledger, criteria, &mut nodes);

    let mut unchecked = status::unread(&nodes);
    let of_discovery = |entry: &&Unchecked| entry.check == Unchecked::DISCOVERY;
    unchecked.extend(snapshot.unchecked.iter().filter(of_discovery).cloned());
    unchecked.extend(ledger.unchecked());

    let inquiries = snapshot.jobs.iter().filter_map(|job| job.inquiry.as_ref());
    unchecked.extend(inquiries.flat_map(|it| status::omissions(it)));
    let mut looks: HashMap<JobId, Look> = diagnoses
        .into_iter()
        .filter_map(|(id, diagnosis)| Some((id.clone(), diagnosis.look?)))
        .collect();

    let narrowed_to = coverage::narrowing_in_words(&case);
    let mut report = Report {
        generated_at: snapshot.taken_at,
        narrowed_to,
        fail_on: criteria.fail_on,
        goldens: golden_uses(&goldens),
        job_counts: job_counts(&snapshot.jobs),
        jobs: status::settle_jobs(snapshot.jobs, bootstraps, &nodes, &findings, criteria),
        topics: snapshot.topics,
        cluster: snapshot.cluster,
        focus: snapshot.focus,
        gaps: snapshot.gaps,
        degraded: snapshot.degraded,
        unchecked,
        nodes,
        findings,
        causes,
        ..Report::default()
    };
    for job in &mut report.jobs {
        job.look = looks.remove(&job.id);
    }
    status::doubt_unanswered_inquiries(&mut report);
    unfit_goldens::leave_incomplete(&mut report, criteria);
    status::settle_run(&mut report, criteria);
    report
}

fn goldens_in_use(nodes: &[Arc<Node>], criteria: &Criteria) -> GoldensByType {
    let mut goldens = GoldensByType::new();
    if criteria.skip_diff {
        return goldens;
    }
    for node in nodes {
        if !goldens.contains_key(&node.machine_type) {
            let golden = criteria.goldens.for_type(node.machine_type.as_deref());
            goldens.insert(node.machine_type.clone(), golden);
        }
    }
    goldens
}

fn golden_uses(goldens: &GoldensByType) -> Vec<GoldenUse> {
    let uses = goldens.iter().filter_map(|(machine_type, golden)| {
        let golden = golden.as_ref().filter(|golden| golden.checks_anything())?;
        Some(GoldenUse {
            machine_type: machine_type.as_deref().unwrap_or("unknown type").into(),
            source: golden.origin().into(),
        })
    });
    uses.collect()
}

fn job_counts(jobs: &[Job]) -> BTreeMap<JobState, usize> {
    let mut counts = BTreeMap::new();
    for job in jobs {
        *counts.entry(job.state).or_default() += 1;
    }
    counts
}
