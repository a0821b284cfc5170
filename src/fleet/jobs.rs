//! The jobs that only processes show, and the sizes and ranks that processes add to any job.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::found::Found;
use super::rendezvous::{self, Rendezvous};
use crate::model::catalog::{env, workload};
use crate::model::{Fact, Facts, Job, JobId, JobState, Member, Node, Workload, nodeset};

/// A workload that the probe found by itself.
struct OnHost<'a> {
    node: &'a str,
    workload: &'a mut Workload,
    /// None for one that is only remembered, on a node that has stopped answering.
    found: Option<&'a Found>,
}

/// Each node comes with what its latest answer found on the host, in the order of its workloads.
pub fn complete<'a>(nodes: impl Iterator<Item = (&'a mut Node, &'a [Found])>, jobs: &mut Vec<Job>) {
    let mut on_hosts = Vec::new();
    let mut pod_ranks = HashMap::new();
    for (node, found) in nodes {
        let mut found = found.iter();
        for workload in &mut node.workloads {
            if workload.container.is_none() {
                on_hosts.push(OnHost {
                    node: &node.name,
                    workload,
                    found: found.next(),
                });
            } else if let (Some(namespace), Some(_)) = (&workload.namespace, workload.pid) {
                pod_ranks
                    .entry((namespace.as_str(), workload.name.as_str()))
                    .or_insert(workload.rank);
            }
        }
    }
    for job in jobs.iter_mut() {
        let namespace = job.namespace.as_deref().unwrap_or_default();
        for member in &mut job.members {
            member.rank = pod_ranks
                .get(&(namespace, member.name.as_str()))
                .copied()
                .unwrap_or(member.rank);
        }
    }
    join_by_rendezvous(&mut on_hosts);

    let mut by_job: BTreeMap<Option<JobId>, Vec<OnHost>> = BTreeMap::new();
    for entry in on_hosts {
        by_job
            .entry(entry.workload.job.clone())
            .or_default()
            .push(entry);
    }
    let listed: HashMap<JobId, usize> = jobs
        .iter()
        .enumerate()
        .map(|(index, job)| (job.id.clone(), index))
        .collect();
    let mut steps = StepSizes::default();
    for (id, mut members) in by_job {
        let size = if id.is_some() {
            size_of_job(&members, &mut steps)
        } else {
            1
        };
        for member in &mut members {
            // A Slurm job may hold many nodes for steps that each use one.
            let nodes = steps
                .nodes(&member.workload.facts)
                .unwrap_or(size)
                .max(stated_nodes(member).unwrap_or(1));
            member.workload.declare(
                workload::JOB_NODES,
                &Fact::present(nodes.to_string(), "the job's processes"),
            );
        }
        let Some(id) = id else { continue };
        match listed.get(&id) {
            Some(index) => number_slurm_members(&mut jobs[*index], &members),
            None => jobs.push(job_of_processes(id, size, &members)),
        }
    }
}

fn join_by_rendezvous(on_hosts: &mut [OnHost]) {
    let mut unplaced: Vec<(&mut Workload, (&str, &Rendezvous))> = Vec::new();
    for entry in on_hosts {
        if let Some(found) = entry.found
            && found.slurm_job.is_none()
        {
            unplaced.push((entry.workload, (entry.node, &found.rendezvous)));
        }
    }
    let clues: Vec<(&str, &Rendezvous)> = unplaced.iter().map(|(_, clues)| *clues).collect();
    for ((workload, _), job) in unplaced.into_iter().zip(rendezvous::jobs(&clues)) {
        workload.job = job;
    }
}

fn size_of_job(members: &[OnHost], steps: &mut StepSizes) -> usize {
    let seen_on: BTreeSet<&str> = members.iter().map(|member| member.node).collect();
    let stated = members.iter().filter_map(|member| {
        steps
            .nodes(&member.workload.facts)
            .or_else(|| stated_nodes(member))
    });
    stated.max().unwrap_or(1).max(seen_on.len())
}

/// How many nodes the job has, by one workload's world size or its launcher's options.
fn stated_nodes(member: &OnHost) -> Option<usize> {
    let facts = &member.workload.facts;
    let Some(world) = rendezvous::world_size(facts) else {
        return member.found?.rendezvous.launcher.as_ref()?.nodes;
    };
    world
        .div_ceil(facts.get(workload::DEVICES_HELD).number()?.max(1))
        .try_into()
        .ok()
}

/// Every rank of a Slurm step names all of its nodes, so each set is counted once.
#[derive(Default)]
struct StepSizes(HashMap<String, Option<usize>>);

impl StepSizes {
    fn nodes(&mut self, facts: &Facts) -> Option<usize> {
        let set = facts.value(env::SLURM_STEP_NODELIST)?;
        *self
            .0
            .entry(set.into())
            .or_insert_with(|| nodeset::expand(set).ok().map(|names| names.len()))
    }
}

/// The members of a Slurm job are its nodes.
fn number_slurm_members(job: &mut Job, members: &[OnHost]) {
    let rank_on: HashMap<&str, u32> = members
        .iter()
        .filter_map(|member| Some((member.node, member.workload.rank?)))
        .collect();
    for member in &mut job.members {
        member.rank = rank_on.get(member.name.as_str()).copied().or(member.rank);
    }
}

fn job_of_processes(id: JobId, size: usize, members: &[OnHost]) -> Job {
    let member = |entry: &OnHost| Member {
        name: entry.workload.name.clone(),
        node: Some(entry.node.into()),
        rank: entry.workload.rank,
        state: if entry.workload.has_only_launchers() {
            JobState::Starting
        } else {
            JobState::Running
        },
        ..Member::default()
    };
    let first_rank = members
        .iter()
        .find_map(|entry| entry.workload.workers().next());
    let first = first_rank.or_else(|| {
        members
            .iter()
            .find_map(|entry| entry.workload.processes.first())
    });
    let name = first.map_or_else(|| id.to_string(), |process| process.name.clone());
    let members: Vec<Member> = members.iter().map(member).collect();
    let mut counts = BTreeMap::new();
    for member in &members {
        *counts.entry(member.state).or_default() += 1;
    }
    Job {
        name,
        kind: if id.slurm_number().is_some() {
            "Slurm"
        } else {
            "Processes"
        }
        .into(),
        id,
        state: if counts.contains_key(&JobState::Running) {
            JobState::Running
        } else {
            JobState::Starting
        },
        counts,
        size,
        members,
        ..Job::default()
    }
}
