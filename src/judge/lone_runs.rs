//! Which workloads of a job on several nodes are whole programs by themselves, as in a sweep or in
//! batch inference. What a vendor asks of NCCL between nodes does not concern those.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use crate::model::address::is_loopback;
use crate::model::catalog::env::{self, COORDINATORS, Numbering};
use crate::model::catalog::workload::{COLLECTED_ENV, DEVICES_HELD, JOB_NODES, SIDECAR_STACK};
use crate::model::{Fact, Facts, Family, Job, JobId, Key, Node, Workload};

/// Slurm's is not among them, since it numbers tasks whether or not they meet.
const NUMBERINGS: [Numbering; 3] = [env::BY_TORCH, env::BY_OPEN_MPI, env::BY_JAX];
/// How the names of NCCL's settings start that matter only between nodes.
#[rustfmt::skip]
const BETWEEN_NODES: &[&str] = &[
    "NCCL_SOCKET_", "NCCL_IB_", "NCCL_NET", "NCCL_CROSS_NIC", "NCCL_COMM_ID", "NCCL_FASTRAK_", "NCCL_GPUDIRECT",
];

/// Why a workload is taken to run alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoneRun {
    /// Its ranks' numbers show it.
    Shown,
    /// Nothing shows that it meets other pods, though its code may still do so.
    Presumed,
}

/// The position of a node, and of a workload on it.
type Place = (usize, usize);
pub type LoneRuns = HashMap<Place, LoneRun>;

pub fn find(nodes: &[Arc<Node>], jobs: &HashMap<&JobId, &Job>) -> LoneRuns {
    let mut by_job: HashMap<&JobId, Vec<(Place, &Workload)>> = HashMap::new();
    for (position, node) in nodes.iter().enumerate() {
        for (index, workload) in node.workloads.iter().enumerate() {
            if let Some(job) = &workload.job
                && workload.facts.get(JOB_NODES).number() > Some(1)
            {
                let members = by_job.entry(job).or_default();
                members.push(((position, index), workload));
            }
        }
    }

    let mut lone_runs = LoneRuns::new();
    for (id, members) in by_job {
        let all = members.iter().map(|(_, workload)| *workload);
        let running: Vec<&Workload> = all.filter(|workload| workload.pid.is_some()).collect();
        if running.is_empty() {
            continue;
        }
        let is_plain_job = jobs.get(id).is_none_or(|job| is_plain(job));
        // What holds for all that run is taken to hold for those that have yet to start.
        let of_job = if is_sweep(&running) || running.iter().all(|it| holds_its_whole_world(it)) {
            Some(LoneRun::Shown)
        } else if is_plain_job && running.iter().all(|it| shows_no_peers(it)) {
            Some(LoneRun::Presumed)
        } else {
            None
        };
        if let Some(lone_run) = of_job {
            lone_runs.extend(members.iter().map(|(place, _)| (*place, lone_run)));
        }
    }
    lone_runs
}

/// The distinct values that its ranks were seen to have. A report of the first release has only
/// the first rank's.
fn observed<'a>(workload: &'a Workload, key: &Key) -> BTreeSet<&'a str> {
    let of_ranks = workload.workers().map(|rank| &rank.facts);
    let all: Vec<&Facts> = if workload.processes.is_empty() {
        vec![&workload.facts]
    } else {
        of_ranks.collect()
    };
    let facts = all.into_iter().map(|facts| facts.get(key));
    facts
        .filter(|fact| !fact.is_predicted())
        .filter_map(|fact| fact.value())
        .collect()
}

/// Whether each world whose size it states has all of its ranks here.
fn holds_its_whole_world(workload: &Workload) -> bool {
    let worlds = NUMBERINGS.iter().filter_map(|(rank, size)| {
        let size = workload.facts.get(*size).number()?;
        let ranks = observed(workload, rank);
        Some(ranks.contains("0") && ranks.len() as u64 == size)
    });
    worlds.reduce(|a, b| a && b).unwrap_or(false)
}

/// In a sweep each workload counts from zero, and none names a coordinator that another names.
fn is_sweep<'a>(workloads: &[&'a Workload]) -> bool {
    if !workloads.iter().all(|it| may_be_a_whole_run(it)) {
        return false;
    }
    let coordinators = |workload: &&'a Workload| -> BTreeSet<&'a str> {
        let named = COORDINATORS.iter().flat_map(|key| observed(workload, key));
        named.collect()
    };
    if let [only] = workloads {
        // The first workload of any job counts from zero, so one alone must show more.
        return only.processes.is_empty() && coordinators(only).into_iter().any(is_loopback);
    }
    meet_apart(workloads.iter().map(coordinators))
}

/// Whether no two workloads name one coordinator. On loopback each has its own.
pub fn meet_apart<'a>(coordinators: impl Iterator<Item = BTreeSet<&'a str>>) -> bool {
    let mut named = BTreeSet::new();
    let mut addresses = coordinators.flatten().filter(|it| !is_loopback(it));
    addresses.all(|address| named.insert(address))
}

/// Whether it counts from zero, towards a world that its own accelerators can hold.
fn may_be_a_whole_run(workload: &Workload) -> bool {
    let held = workload.facts.get(DEVICES_HELD).number();
    let is_too_large = |size: &Key| {
        let size = workload.facts.get(size).number();
        size.zip(held).is_some_and(|(size, held)| size > held)
    };
    let counts_from_zero = |rank: &Key| observed(workload, rank).contains("0");
    NUMBERINGS.iter().any(|(rank, _)| counts_from_zero(rank))
        && !NUMBERINGS.iter().any(|(_, size)| is_too_large(size))
}

/// An operator's job is distributed by its very kind. A subdomain gives pods names to find each
/// other by, and JAX finds its peers without any variable.
fn is_plain(job: &Job) -> bool {
    let mut launches = job.launch.iter();
    job.kind == "Job" && !launches.any(|launch| launch.subdomain.is_some() || launch.names_jax)
}

/// A running container with no rank, no coordinator, no setting for a network and no datapath sidecar.
fn shows_no_peers(workload: &Workload) -> bool {
    let facts = &workload.facts;
    let environment = facts.get(COLLECTED_ENV);
    if workload.container.is_none() || !environment.is_known() || environment.is_predicted() {
        return false;
    }
    let others = [env::NODE_RANK, env::WORLD_SIZE, SIDECAR_STACK];
    let mut signs = env::RANKS.iter().chain(&COORDINATORS).chain(&others);
    let chooses_a_network = |(name, fact): (&str, &Fact)| {
        // Images exclude interfaces such as `docker0`, whatever runs in them.
        let is_a_choice = fact.value().is_some_and(|value| !value.starts_with('^'));
        is_a_choice && BETWEEN_NODES.iter().any(|start| name.starts_with(start))
    };
    !signs.any(|key| facts.value(*key).is_some())
        && !facts.family(Family::Variable).any(chooses_a_network)
}
