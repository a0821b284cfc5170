//! Which slices of a job meet in one rendezvous. The Jobs of a `JobSet` may be separate runs, or
//! parts of one.

use std::collections::{BTreeMap, BTreeSet};

use crate::judge::case::Case;
use crate::judge::subject::Subject;
use crate::model::Key;
use crate::model::address::is_loopback;
use crate::model::catalog::env::{
    JAX_COORDINATOR_ADDRESS, JAX_NUM_PROCESSES, JAX_PROCESS_ID, MASTER_ADDR, RANK, WORLD_SIZE,
};

/// Joins the slices whose ranks should meet. No slice is empty.
pub fn worlds(case: &Case, slices: Vec<Vec<Subject>>) -> Vec<Vec<Subject>> {
    let slice_count = slices.len();
    if slice_count == 1 {
        return slices;
    }
    let has_one_pod_a_job = has_one_pod_a_job(case, slices[0][0]);
    let mut worlds = Vec::new();
    let mut by_coordinator: BTreeMap<&str, Vec<Subject>> = BTreeMap::new();
    for slice in slices {
        match coordinator(case, &slice) {
            Some(address) => by_coordinator.entry(address).or_default().extend(slice),
            None => worlds.push(slice),
        }
    }
    worlds.extend(by_coordinator.into_values());
    let spreads_over_slices = worlds.len() < slice_count || has_one_pod_a_job;
    if spreads_over_slices {
        worlds = with_strays_at_home(case, worlds);
    }
    for world in &mut worlds {
        world.sort();
    }
    worlds
}

fn has_one_pod_a_job(case: &Case, rank: Subject) -> bool {
    let job = case.job_of(rank).and_then(|id| case.job(id));
    let launch = job.and_then(|job| job.launch.as_ref());
    launch.is_some_and(|launch| launch.job_set.is_some() && launch.parallelism == 1)
}

fn stated<'a>(case: &Case<'a>, rank: Subject, keys: [&Key; 2]) -> Option<&'a str> {
    keys.into_iter().find_map(|key| case.facts(rank).value(key))
}

fn coordinator<'a>(case: &Case<'a>, ranks: &[Subject]) -> Option<&'a str> {
    ranks
        .iter()
        .filter_map(|rank| stated(case, *rank, [MASTER_ADDR, JAX_COORDINATOR_ADDRESS]))
        .find(|address| !is_loopback(address))
}

fn ids<'a>(case: &Case<'a>, ranks: &[Subject]) -> BTreeSet<&'a str> {
    ranks
        .iter()
        .filter_map(|rank| stated(case, *rank, [RANK, JAX_PROCESS_ID]))
        .collect()
}

/// Ranks without a rank 0 are no whole run. If only one world has a rank 0, and that world is short
/// of ranks, they were meant for it.
fn with_strays_at_home(case: &Case, worlds: Vec<Vec<Subject>>) -> Vec<Vec<Subject>> {
    let mut homes = worlds.iter().filter(|world| ids(case, world).contains("0"));
    let (Some(home), None) = (homes.next(), homes.next()) else {
        return worlds;
    };
    let size = stated(case, home[0], [WORLD_SIZE, JAX_NUM_PROCESSES]);
    let size = size.and_then(|size| size.parse::<usize>().ok());
    if size.is_some_and(|size| ids(case, home).len() >= size) {
        return worlds;
    }
    let (mut worlds, numbered): (Vec<_>, Vec<_>) = worlds
        .into_iter()
        .partition(|world| ids(case, world).is_empty());
    worlds.push(numbered.concat());
    worlds
}
