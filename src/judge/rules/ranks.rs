//! Whether a job's ranks can find each other.

use std::collections::BTreeMap;

use super::{Check, Exam, Fault, Rule};
use crate::judge::ledger::Subject;
use crate::model::Job;
use crate::model::Severity::Error;

const COORDINATORS: &[&str] = &["env.MASTER_ADDR", "env.JAX_COORDINATOR_ADDRESS"];
const SHARED: &[&str] = &[
    "env.MASTER_PORT",
    "env.WORLD_SIZE",
    "env.JAX_NUM_PROCESSES",
    "env.JAX_COORDINATOR_PORT",
];
const UNIQUE: &[&str] = &["env.RANK", "env.JAX_PROCESS_ID", "env.TPU_WORKER_ID"];

pub const RULES: &[Rule] = &[Rule {
    id: "rank-conflict",
    fires: "Ranks disagree on the coordinator or the world size, or two have the same id",
    why: "The rendezvous waits for a rank that never comes, until it times out.",
    check: Check::Job(conflict),
}];

#[expect(clippy::unnecessary_wraps, reason = "the signature of every job rule")]
fn conflict(exam: &mut Exam, _: &Job, ranks: &[Subject]) -> Option<()> {
    let mut worlds: BTreeMap<_, Vec<Subject>> = BTreeMap::new();
    for rank in ranks
        .iter()
        .filter(|rank| exam.ledger.fact(**rank, "job.nodes").number() > Some(1))
    {
        if let Some(workload) = exam.ledger.workload(*rank) {
            let part = workload.communicator.as_ref().or(workload.role.as_ref());
            worlds
                .entry((&workload.attempt, part, &workload.slice))
                .or_default()
                .push(*rank);
        }
    }
    for world in worlds.values() {
        if are_separate_runs(exam, world) {
            continue;
        }
        for key in COORDINATORS.iter().chain(SHARED) {
            disagreement(exam, world, key);
        }
        for key in UNIQUE {
            duplicates(exam, world, key);
        }
    }
    Some(())
}

/// Ranks by the value that their process was seen to have.
fn by_value<'a>(
    exam: &mut Exam<'_, 'a>,
    world: &[Subject],
    key: &str,
) -> BTreeMap<&'a str, Vec<Subject>> {
    let mut sides: BTreeMap<_, Vec<Subject>> = BTreeMap::new();
    let is_used = world
        .iter()
        .any(|rank| exam.ledger.fact(*rank, key).value().is_some());
    for rank in world.iter().filter(|_| is_used) {
        if let Some(value) = exam
            .of(*rank)
            .need(key)
            .filter(|fact| !fact.is_predicted())
            .and_then(|fact| fact.value())
        {
            sides.entry(value).or_default().push(*rank);
        }
    }
    sides
}

fn is_loopback(address: &str) -> bool {
    ["localhost", "127.", "0.0.0.0", "[::", "::1"]
        .iter()
        .any(|start| address.starts_with(start))
}

/// A sweep runs a whole program in each pod: each is rank 0, and none names a coordinator that another names.
fn are_separate_runs(exam: &Exam, world: &[Subject]) -> bool {
    let values = |key: &'static str| {
        world
            .iter()
            .filter_map(move |rank| exam.ledger.fact(*rank, key).value())
    };
    let mut coordinators: Vec<&str> = COORDINATORS
        .iter()
        .flat_map(|key| values(key))
        .filter(|address| !is_loopback(address))
        .collect();
    coordinators.sort_unstable();
    let share_one = coordinators.windows(2).any(|pair| pair[0] == pair[1]);
    let mut ids = UNIQUE.iter().flat_map(|key| values(key)).peekable();
    !share_one && ids.peek().is_some() && ids.all(|id| id == "0")
}

fn disagreement(exam: &mut Exam, world: &[Subject], key: &str) {
    let mut sides = by_value(exam, world, key);
    // The coordinator may call itself localhost.
    sides.retain(|value, ranks| {
        !is_loopback(value)
            || ranks.iter().any(|rank| {
                exam.ledger
                    .workload(*rank)
                    .is_some_and(|workload| workload.rank != Some(0))
            })
    });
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
    let name = &key["env.".len()..];
    for (value, ranks) in sides.iter().filter(|(value, _)| Some(**value) != majority) {
        let others = majority.map_or("the ranks disagree".into(), |majority| {
            format!("the other ranks have {majority}")
        });
        for rank in ranks {
            let fault = Fault::new(
                Error,
                format!("{name} is {value}; {others}"),
                format!("Give every rank the same {name}, and restart the job."),
            );
            let fault = majority.into_iter().fold(fault.on(key), Fault::expected);
            exam.of(*rank).report(fault);
        }
    }
}

fn duplicates(exam: &mut Exam, world: &[Subject], key: &str) {
    let name = &key["env.".len()..];
    for (id, ranks) in by_value(exam, world, key)
        .iter()
        .filter(|(_, ranks)| ranks.len() > 1)
    {
        for rank in ranks {
            let fault = Fault::new(
                Error,
                format!("{} ranks have {name}={id}", ranks.len()),
                format!("Give each rank its own {name}, such as its completion index."),
            );
            exam.of(*rank).report(fault.on(key));
        }
    }
}
