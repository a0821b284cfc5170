//! The ranks that a job states and no node runs.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::Duration;

use super::accusation::{Accusation, Trouble, is_or_are, numbered};
use crate::judge::case::{Case, RankSet};
use crate::model::catalog::{env, workload};
use crate::model::{Job, JobId, JobState, Key, Node, Process, Progress, Severity};

/// `initialization_timeout` of `jax.distributed.initialize()`.
const LONGEST_START: Duration = Duration::from_mins(5);
/// A variable may state any size, and no job has had more ranks than this.
const LARGEST_WORLD: u32 = 1 << 20;

pub struct Missing<'a> {
    pub ranks: Vec<u32>,
    size: u32,
    /// Where they should be, as far as that can be told.
    nodes: Vec<&'a str>,
    /// Why they may be missing in a healthy job.
    doubt: Option<&'static str>,
    pub were_all_nodes_read: bool,
}

/// A rank that still runs.
struct Present<'a> {
    node: &'a Node,
    process: &'a Process,
}

/// The size of the world in which a process has its number, with the variable that numbers it.
fn world_of(process: &Process) -> Option<(&'static Key, u32)> {
    let (id, size) = env::NUMBERINGS
        .into_iter()
        .find(|(id, _)| process.facts.value(id).is_some())?;
    // A batch script has these variables too, and is one process whatever they say.
    if id == env::SLURM_PROCID && process.facts.value(env::SLURM_STEP_ID).is_none() {
        return None;
    }
    let size = u32::try_from(process.facts.get(size).number()?).ok()?;
    let is_its_own = process.facts.get(id).number()? == u64::from(process.rank?);
    (is_its_own && size <= LARGEST_WORLD).then_some((id, size))
}

pub fn find<'a>(case: &Case<'a>, job: &'a Job) -> Option<Missing<'a>> {
    // Each component of a heterogeneous Slurm job is listed apart, and holds only some of the ranks.
    if job.alias.as_ref().is_some_and(|it| it.contains('+')) {
        return None;
    }
    let watched = job.inquiry.iter().flat_map(|inquiry| &inquiry.ranks);
    let ended: HashSet<_> = watched
        .filter(|it| it.has_ended)
        .map(|it| (&it.node, it.pid))
        .collect();
    let sets: Vec<&RankSet> = case.rank_sets_of_job(&job.id).collect();
    let mut present = Vec::new();
    for set in &sets {
        let node = case.node(set.first());
        let workers = set.workload.workers();
        let alive = workers.filter(|it| !ended.contains(&(&node.name, it.pid)));
        present.extend(alive.map(|process| Present { node, process }));
    }
    // One rank that is numbered otherwise could be any of those that seem to be missing.
    let worlds: BTreeSet<_> = present.iter().map(|it| world_of(it.process)).collect();
    let [Some((numbering, size))] = Vec::from_iter(worlds)[..] else {
        return None;
    };
    // Two ranks with one number are a conflict, which has a rule of its own.
    if present.len() >= size as usize {
        return None;
    }
    let seen: HashSet<u32> = present.iter().filter_map(|it| it.process.rank).collect();
    let nodes = short_nodes(case, job, &sets, &present, size);
    let meets_others = |it: &Present| it.process.facts.value(env::MASTER_ADDR).is_some();
    let are_tasks = [env::SLURM_PROCID, env::OMPI_COMM_WORLD_RANK].contains(&numbering);
    let were_all_nodes_read = were_all_read(case, job, &sets);
    let doubt = if !were_all_nodes_read {
        Some("not all of the job's nodes were read")
    } else if !has_started(job, &present) {
        Some("the job may still be starting")
    } else if size > 2 && seen.iter().eq([&0]) {
        Some("rank 0 may be the last to finish")
    } else if are_tasks && !present.iter().all(meets_others) {
        Some("tasks that do not meet may end at different times")
    } else if nodes.is_empty() && !matches!(job.id, JobId::Processes(_)) {
        Some("a rank that uses no accelerator is not seen")
    } else {
        None
    };
    Some(Missing {
        ranks: (0..size).filter(|rank| !seen.contains(rank)).collect(),
        size,
        nodes,
        doubt,
        were_all_nodes_read,
    })
}

/// The job's nodes that have fewer ranks than the fullest, if that accounts for all that are missing.
fn short_nodes<'a>(
    case: &Case<'a>,
    job: &'a Job,
    sets: &[&RankSet],
    present: &[Present<'a>],
    size: u32,
) -> Vec<&'a str> {
    let members = job.members.iter().filter_map(|it| it.node.as_deref());
    let with_workload = sets.iter().map(|it| case.node(it.first()).name.as_str());
    let named = case.nodes.iter().filter(|_| are_its_hosts_named(case, job));
    let members = members.chain(named.map(|it| it.name.as_str()));
    let mut counts: BTreeMap<&str, usize> =
        members.chain(with_workload).map(|it| (it, 0)).collect();
    for rank in present {
        *counts.entry(&rank.node.name).or_default() += 1;
    }
    let size = size as usize;
    let nodes = counts.len().max(job.size);
    let fullest = counts.values().copied().max().unwrap_or(0);
    // An allocation may hold more nodes than its step uses, and then an empty one means nothing.
    if !size.is_multiple_of(nodes) || fullest > size / nodes {
        return Vec::new();
    }
    counts.retain(|_, count| *count < size / nodes);
    counts.into_keys().collect()
}

fn were_all_read(case: &Case, job: &Job, sets: &[&RankSet]) -> bool {
    let is_whole = |node: &Node| node.has_answered() && node.workloads_unknown.is_none();
    let was_read = |set: &&RankSet| set.workload.facts.get(workload::COLLECTED_ENV).is_known();
    let nodes: BTreeSet<&str> = job
        .members
        .iter()
        .filter_map(|it| it.node.as_deref())
        .collect();
    let are_members_read = nodes
        .iter()
        .all(|name| case.node_named(name).is_some_and(is_whole))
        && sets.iter().all(was_read);
    if !matches!(job.id, JobId::Processes(_)) || nodes.len() >= job.size {
        return are_members_read;
    }
    are_its_hosts_named(case, job) && case.nodes.iter().all(|it| is_whole(it))
}

/// Nothing lists the nodes of a job on plain hosts, unless the user has named just so many as it has.
fn are_its_hosts_named(case: &Case, job: &Job) -> bool {
    let is_its_or_idle =
        |node: &Node| node.workloads.is_empty() || node.jobs().any(|it| *it == job.id);
    matches!(job.id, JobId::Processes(_))
        && case.nodes.len() == job.size
        && case.nodes.iter().all(|it| is_its_or_idle(it))
}

/// Gloo starts its threads once all ranks have met, and a program starts its loaders after that.
fn has_started(job: &Job, present: &[Present]) -> bool {
    let is_under_way = |it: &Present| {
        it.process.loaders > 0
            || it.process.facts.value(workload::GLOO_RUNNING).is_some()
            || it.node.age_of(it.process) >= Some(LONGEST_START)
    };
    !matches!(job.state, JobState::Starting | JobState::Stopping)
        && present.iter().all(is_under_way)
}

impl<'a> Missing<'a> {
    /// Leaves out the ranks that ended because of others. `node_of` tells where a rank ran.
    pub fn keep(
        &mut self,
        is_kept: impl Fn(u32) -> bool,
        node_of: impl Fn(u32) -> Option<&'a str>,
    ) {
        let before = self.ranks.len();
        self.ranks.retain(|rank| is_kept(*rank));
        let known: Option<Vec<&str>> = self.ranks.iter().map(|rank| node_of(*rank)).collect();
        match known {
            Some(nodes) => self.nodes = nodes,
            None if self.ranks.len() < before && self.nodes.len() > 1 => self.nodes.clear(),
            None => {}
        }
    }

    /// `progress` is what `why` has found. There it counts, unless the job does its work without them.
    pub fn accusation(&self, progress: Option<Progress>) -> Option<Accusation> {
        if self.ranks.is_empty() {
            return None;
        }
        let ranks = format!(
            "{} of {} {}",
            numbered(&self.ranks),
            self.size,
            is_or_are(self.ranks.len())
        );
        let message = match self.doubt {
            Some(doubt) => format!("{ranks} not seen, though {doubt}"),
            None => format!("{ranks} not running"),
        };
        let (severity, fix) = match (progress, self.doubt) {
            (None, Some(_)) | (Some(Progress::Moving), _) => (
                Severity::Info,
                "If the job stops moving, `goldiff why JOB` says why.",
            ),
            (None, None) => (
                Severity::Warning,
                "`goldiff why JOB` reads the logs for the reason. Then restart the job.",
            ),
            (Some(_), _) => (
                Severity::Error,
                "Read the log of the node that should run it, and restart the job.",
            ),
        };
        let accusation = Accusation::new(Trouble::Missing, message, fix);
        Some(Accusation {
            severity,
            ..accusation.against_numbers(&self.ranks, self.nodes.clone())
        })
    }
}
