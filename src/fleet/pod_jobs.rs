//! Makes the ranks of each run of pods each other's peers, and no one else's.

use std::collections::HashMap;

use super::pod_runs::{self, PodRun, Position};
use crate::model::catalog::workload::JOB_NODES;
use crate::model::{Cohesion, Fact, Job, JobId, JobState, LaunchOptions, Node, Snapshot, nodeset};

/// Does for a saved report what a live audit does, as far as its facts allow.
pub fn regroup_pods(snapshot: &mut Snapshot) {
    regroup(&mut snapshot.nodes, &mut snapshot.jobs, |_| None);
}

pub fn regroup(
    nodes: &mut [Node],
    jobs: &mut Vec<Job>,
    launcher_at: impl Fn(Position) -> Option<LaunchOptions>,
) {
    let runs = pod_runs::find(nodes, jobs, launcher_at);
    if runs.is_empty() {
        return;
    }
    for run in &runs {
        set_apart(run, nodes);
    }
    let unproven = || runs.iter().filter(|run| run.cohesion == Cohesion::Unproven);
    let mut sizes: HashMap<&JobId, usize> = HashMap::new();
    for run in unproven() {
        for id in &run.jobs {
            let size = sizes.entry(id).or_default();
            *size = run.nodes.max(*size);
        }
    }
    for job in jobs.iter_mut() {
        job.size = job.size.max(sizes.get(&job.id).copied().unwrap_or(0));
    }
    join_jobs(&new_ids(unproven()), nodes, jobs);
}

/// Workloads are peers only within one attempt of a job.
fn set_apart(run: &PodRun, nodes: &mut [Node]) {
    let size = Fact::present(run.nodes.to_string(), "the job's processes");
    for (node, index) in &run.positions {
        let workload = &mut nodes[*node].workloads[*index];
        workload.attempt = Some(run.name.clone());
        // A saved report may know of more nodes than it holds. For shared pods it may count them all.
        let is_news = workload.facts.get(JOB_NODES).number() < size.number();
        if is_news || run.cohesion == Cohesion::Shared {
            workload.declare(JOB_NODES, &size);
        }
    }
}

/// The jobs of one run take the id of the first of them, so that `--job` can name it before any pod is read.
fn new_ids<'a>(runs: impl Iterator<Item = &'a PodRun>) -> HashMap<JobId, JobId> {
    let mut new_ids: HashMap<JobId, JobId> = HashMap::new();
    for run in runs.filter(|run| run.jobs.len() > 1) {
        let current = run
            .jobs
            .iter()
            .map(|id| new_ids.get(id).unwrap_or(id).clone());
        let mut ids: Vec<JobId> = current.collect();
        ids.sort_by(|a, b| nodeset::natural_order(a, b));
        ids.dedup();
        let first = ids.remove(0);
        for joined in new_ids.values_mut().filter(|joined| ids.contains(joined)) {
            joined.clone_from(&first);
        }
        new_ids.extend(ids.into_iter().map(|id| (id, first.clone())));
    }
    new_ids
}

fn join_jobs(new_ids: &HashMap<JobId, JobId>, nodes: &mut [Node], jobs: &mut Vec<Job>) {
    for workload in nodes.iter_mut().flat_map(|node| &mut node.workloads) {
        if let Some(id) = workload.job.as_ref().and_then(|id| new_ids.get(id)) {
            workload.job = Some(id.clone());
        }
    }
    let mut parts: HashMap<&JobId, Vec<Job>> = HashMap::new();
    for part in jobs.extract_if(.., |job| new_ids.contains_key(&job.id)) {
        parts.entry(&new_ids[&part.id]).or_default().push(part);
    }
    for job in jobs {
        if let Some(parts) = parts.remove(&job.id) {
            for part in parts {
                absorb(job, part);
            }
            job.members
                .sort_by(|a, b| nodeset::natural_order(&a.name, &b.name));
        }
    }
}

fn absorb(job: &mut Job, part: Job) {
    if job.state == JobState::Running {
        job.state = part.state;
        job.reason = part.reason;
    }
    for (state, count) in part.counts {
        *job.counts.entry(state).or_default() += count;
    }
    job.size = job.size.max(part.size);
    job.restarting |= part.restarting;
    job.unschedulable = job.unschedulable.take().or(part.unschedulable);
    job.members.extend(part.members);
}
