//! Whether a job's ranks can find each other.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::exam::Exam;
use super::fault::{Fault, Outcome};
use super::rule::{Check, Rule};
use super::slices;
use crate::judge::blame::Blame;
use crate::judge::case::Case;
use crate::judge::subject::{Subject, by_workload};
use crate::judge::{lone_runs, places};
use crate::model::Severity::Error;
use crate::model::address::{is_loopback, may_be_the_same};
use crate::model::catalog::env::{
    COORDINATORS, JAX_COORDINATOR_ADDRESS, JAX_COORDINATOR_PORT, JAX_NUM_PROCESSES, JAX_PROCESS_ID,
    LOCAL_RANK, MASTER_PORT, RANK, TPU_WORKER_ID, WORLD_SIZE,
};
use crate::model::catalog::workload::{COLLECTED_ENV, JOB_NODES};
use crate::model::{JobId, Key, Scope, catalog};

const SHARED: [&Key; 4] = [
    MASTER_PORT,
    WORLD_SIZE,
    JAX_NUM_PROCESSES,
    JAX_COORDINATOR_PORT,
];
/// Each variable that numbers ranks, with the one that says how many there are. `TPU_WORKER_ID` has
/// none, since it numbers the hosts of one slice.
const IDS: [(&Key, Option<&Key>); 3] = [
    (RANK, Some(WORLD_SIZE)),
    (JAX_PROCESS_ID, Some(JAX_NUM_PROCESSES)),
    (TPU_WORKER_ID, None),
];

pub const RULES: &[Rule] = &[Rule {
    id: "rank-conflict",
    fires: "Ranks disagree on the coordinator or the world size, or two have the same id",
    why: "The rendezvous waits for a rank that never comes, until it times out.",
    blame: Blame::BROKEN_JOB,
    check: Check::Group {
        scope: Scope::Job,
        groups: worlds,
        check: conflict,
    },
}];

/// The sets of ranks that should meet in one rendezvous.
fn worlds(case: &Case) -> Vec<Vec<Subject>> {
    let mut of_jobs: BTreeMap<_, BTreeMap<_, Vec<Subject>>> = BTreeMap::new();
    let mut worlds = Vec::new();
    for set in case.rank_sets() {
        let workload = set.workload;
        let first = set.first();
        let spans_nodes = case.fact(first, JOB_NODES).number() > Some(1);
        // On a plain host, the ranks of one job may have been started from several sessions.
        let may_span_workloads =
            spans_nodes || (first.is_process() && workload.container.is_none());
        match workload.job.as_ref().and_then(|id| case.job(id)) {
            Some(job) if may_span_workloads => {
                let part = workload.part_of_job();
                let own_node = if spans_nodes { None } else { Some(first.node) };
                let slices = of_jobs
                    .entry((&job.id, &workload.attempt, part, own_node))
                    .or_default();
                slices
                    .entry(&workload.slice)
                    .or_default()
                    .extend(&set.ranks);
            }
            _ => worlds.push(set.ranks.clone()),
        }
    }
    let joined = of_jobs
        .into_values()
        .flat_map(|parts| slices::worlds(case, parts.into_values().collect()));
    for world in joined {
        if is_sweep(case, &world) {
            worlds.extend(by_workload(&world).map(<[Subject]>::to_vec));
        } else {
            worlds.push(world);
        }
    }
    let several = worlds.into_iter().filter(|world| world.len() > 1);
    several
        .flat_map(|world| runs_side_by_side(case, world))
        .collect()
}

/// Whether these ranks count from zero, or are not numbered at all.
fn may_be_a_whole_run(case: &Case, ranks: &[Subject]) -> bool {
    IDS.iter().all(|(key, _)| {
        let ids: Vec<&str> = ranks
            .iter()
            .filter_map(|rank| case.facts(*rank).value(key))
            .collect();
        ids.is_empty() || ids.contains(&"0")
    })
}

/// A sweep runs a whole program in each pod: each counts from zero, and none names a coordinator
/// that another names.
fn is_sweep(case: &Case, world: &[Subject]) -> bool {
    let has_id = |rank: &Subject| {
        IDS.iter()
            .any(|(key, _)| case.facts(*rank).value(key).is_some())
    };
    if !world.iter().any(has_id) || !by_workload(world).all(|own| may_be_a_whole_run(case, own)) {
        return false;
    }
    let coordinators = |ranks: &[Subject]| {
        let all = ranks.iter().map(|rank| case.facts(*rank));
        let named = all.flat_map(|facts| COORDINATORS.map(|key| facts.value(key)));
        named.flatten().collect()
    };
    lone_runs::meet_apart(by_workload(world).map(coordinators))
}

/// One node may hold several runs, each with a port and a rank 0 of its own.
fn runs_side_by_side(case: &Case, world: Vec<Subject>) -> Vec<Vec<Subject>> {
    let port = |rank: &Subject| {
        let facts = case.facts(*rank);
        (
            facts.value(MASTER_PORT),
            facts.value(JAX_COORDINATOR_ADDRESS),
        )
    };
    let has_several_ports = |own: &[Subject]| {
        let mut processes = own.iter().filter(|rank| rank.is_process());
        processes.any(|rank| port(rank) != port(&own[0]))
    };
    if !world
        .chunk_by(|a, b| a.node == b.node)
        .any(has_several_ports)
    {
        return vec![world];
    }
    let mut runs: BTreeMap<_, Vec<Subject>> = BTreeMap::new();
    for rank in &world {
        runs.entry(port(rank)).or_default().push(*rank);
    }
    if runs.values().all(|run| may_be_a_whole_run(case, run)) {
        runs.into_values().collect()
    } else {
        vec![world]
    }
}

#[expect(clippy::unnecessary_wraps, reason = "the signature of every rule")]
fn conflict(world: &[Exam]) -> Outcome {
    let mut faults = Vec::new();
    for key in COORDINATORS.into_iter().chain(SHARED) {
        faults.extend(disagreement(world, key));
    }
    for (key, size) in IDS {
        if key == TPU_WORKER_ID {
            for slice in by_slice(world) {
                faults.extend(duplicates(&slice, key, size));
            }
        } else {
            faults.extend(duplicates(world, key, size));
        }
    }
    faults.extend(duplicates_under_titles(world));
    Ok(faults)
}

fn by_slice<'e>(world: &[Exam<'e>]) -> Vec<Vec<Exam<'e>>> {
    let mut slices: BTreeMap<_, Vec<Exam>> = BTreeMap::new();
    for rank in world {
        let slice = rank.case.workload(rank.subject).map(|it| &it.slice);
        slices.entry(slice).or_default().push(*rank);
    }
    slices.into_values().collect()
}

/// Each rank that was seen to have the variable, with its value. A prediction does not count, since
/// a launcher sets these very variables.
fn observed<'e>(world: &[Exam<'e>], key: &'e Key) -> Vec<(Subject, &'e str)> {
    let is_used = world
        .iter()
        .any(|rank| rank.case.facts(rank.subject).value(key).is_some());
    if !is_used {
        return Vec::new();
    }
    let values = world.iter().filter_map(|rank| {
        let fact = rank.go_on(rank.need(key))?.fact;
        if fact.is_predicted() {
            return None;
        }
        Some((rank.subject, fact.value()?))
    });
    values.collect()
}

fn by_value<'e>(values: &[(Subject, &'e str)]) -> BTreeMap<&'e str, Vec<Subject>> {
    let mut sides: BTreeMap<_, Vec<Subject>> = BTreeMap::new();
    for (rank, value) in values {
        sides.entry(*value).or_default().push(*rank);
    }
    sides
}

/// Each address takes the side of the most used one that it may be a spelling of.
fn with_spellings_joined(sides: BTreeMap<&str, Vec<Subject>>) -> BTreeMap<&str, Vec<Subject>> {
    let mut sides = Vec::from_iter(sides);
    sides.sort_by_key(|(_, ranks)| Reverse(ranks.len()));
    let mut joined: Vec<(&str, Vec<Subject>)> = Vec::new();
    for (address, ranks) in sides {
        let mut larger = joined.iter_mut();
        match larger.find(|(usual, _)| may_be_the_same(usual, address)) {
            Some((_, side)) => side.extend(ranks),
            None => joined.push((address, ranks)),
        }
    }
    joined.into_iter().collect()
}

fn disagreement<'e>(world: &[Exam<'e>], key: &'e Key) -> Vec<Fault> {
    let case = world[0].case;
    let mut sides = by_value(&observed(world, key));
    // The coordinator's own workload may call it localhost.
    let is_beside_rank_0 =
        |rank: &Subject| case.workload(*rank).is_some_and(|it| it.rank == Some(0));
    sides.retain(|value, ranks| !is_loopback(value) || !ranks.iter().all(is_beside_rank_0));
    if COORDINATORS.contains(&key) {
        sides = with_spellings_joined(sides);
    }

    let most = sides.values().map(Vec::len).max().unwrap_or(0);
    let largest: Vec<&str> = sides
        .iter()
        .filter(|(_, ranks)| ranks.len() == most)
        .map(|(value, _)| *value)
        .collect();
    let majority = if let [only] = largest[..] {
        Some(only)
    } else {
        None
    };

    let name = catalog::label(Scope::Workload, key);
    let fix = format!("Give every rank the same {name}, and restart the job.");
    let mut faults = Vec::new();
    for (value, ranks) in sides.iter().filter(|(value, _)| Some(**value) != majority) {
        let fault = match majority {
            Some(usual) => {
                let message = format!("{name} is {value}; the other ranks have {usual}");
                Fault::new(Error, message, &fix).expected(usual)
            }
            None => Fault::new(
                Error,
                format!("{name} is {value}; the ranks disagree"),
                &fix,
            ),
        };
        faults.extend(ranks.iter().map(|rank| fault.clone().on(key).at(*rank)));
    }
    faults
}

fn duplicates<'e>(world: &[Exam<'e>], key: &'e Key, size: Option<&Key>) -> Vec<Fault> {
    let case = world[0].case;
    let mut ids = observed(world, key);
    if size.is_none_or(|size| numbers_nodes(&world[0], &ids, size)) {
        ids.dedup_by(|a, b| a.0.whole() == b.0.whole() && a.1 == b.1);
    }
    let name = catalog::label(Scope::Workload, key);
    let fix = format!("Give each rank its own {name}, such as its completion index.");
    let mut faults = Vec::new();
    for (id, ranks) in by_value(&ids).iter().filter(|(_, ranks)| ranks.len() > 1) {
        let mut message = format!("{} ranks have {name}={id}", ranks.len());
        if let Some(pids) = places::pids(case, ranks) {
            message = format!("{message}: {pids}");
        }
        let fault = Fault::new(Error, message, &fix).on(key);
        faults.extend(ranks.iter().map(|rank| fault.clone().at(*rank)));
    }
    faults
}

/// Titled ranks show no `RANK`, and are numbered by their launchers' options. On plain hosts those
/// launchers have named one rendezvous, so equal numbers there are no sweep.
fn duplicates_under_titles(world: &[Exam]) -> Vec<Fault> {
    let mut by_number: BTreeMap<u32, Vec<Subject>> = BTreeMap::new();
    for rank in world {
        let is_on_plain_host = matches!(rank.case.job_of(rank.subject), Some(JobId::Processes(_)));
        let is_titled = rank.glance(COLLECTED_ENV).is_predicted();
        if let Some(number) = rank
            .case
            .process(rank.subject)
            .and_then(|process| process.rank)
            && is_on_plain_host
            && is_titled
        {
            by_number.entry(number).or_default().push(rank.subject);
        }
    }
    let mut faults = Vec::new();
    for (number, ranks) in by_number.iter().filter(|(_, ranks)| ranks.len() > 1) {
        let message = format!("{} ranks have the number {number}", ranks.len());
        let fault = Fault::new(
            Error,
            message,
            "Give each node's launcher its own node rank.",
        )
        .on(RANK);
        faults.extend(ranks.iter().map(|rank| fault.clone().at(*rank)));
    }
    faults
}

/// An operator may number the pods, and a program that spawns its own workers then passes its pod's
/// number on to each of them. They are told their real ranks in code.
fn numbers_nodes(first: &Exam, ids: &[(Subject, &str)], size: &Key) -> bool {
    let workloads: Vec<_> = ids.chunk_by(|a, b| a.0.whole() == b.0.whole()).collect();
    let nodes = first
        .glance(JOB_NODES)
        .number()
        .unwrap_or(1)
        .max(workloads.len() as u64);
    let share_a_node_s_number = |own: &&[(Subject, &str)]| {
        let id = own[0].1;
        own.iter().all(|(_, other)| *other == id) && id.parse::<u64>().is_ok_and(|id| id < nodes)
    };
    let with_several_ranks = workloads.iter().filter(|own| own.len() > 1).count();
    let size = first.glance(size).number();
    // A launcher that gives each worker a local rank means to give each a rank too.
    let is_placed = first.glance(LOCAL_RANK).value().is_some();
    let workload = first.case.workload(first.subject);
    let has_launcher =
        workload.is_some_and(|workload| workload.processes.len() > workload.workers().count());
    let were_spawned = has_launcher && with_several_ranks > 1;
    let may_count_nodes = size == Some(nodes) || (!is_placed && (size.is_none() || were_spawned));
    may_count_nodes && workloads.iter().all(share_a_node_s_number)
}
