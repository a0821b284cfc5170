//! The job's own number for each rank.

use super::roles::Rank;
use crate::model::catalog::env;
use crate::model::{Connection, Facts, Key, Start};

/// Numbers the ranks that one launcher started, in the order that it started them. Each comes with
/// its facts, in which a number that it only inherited becomes a prediction.
pub fn number(siblings: &mut [(&Rank, Facts)]) -> Vec<Option<u32>> {
    let inherited: Vec<&Key> = env::RANKS
        .iter()
        .copied()
        .filter(|key| is_inherited(key, siblings))
        .collect();
    let count = siblings.len();
    let is_only_node = meet_on_their_own_node(siblings);
    let mut numbers = Vec::new();
    for (position, (rank, facts)) in siblings.iter_mut().enumerate() {
        let mut own = env::RANKS.iter().filter(|key| !inherited.contains(key));
        let stated = own.find_map(|key| number_in(facts, key));
        numbers.push(stated.or_else(|| worked_out(rank, facts, position, count, is_only_node)));
        // The first stands for its launcher, so that two nodes with one number still conflict.
        if position > 0 {
            for key in &inherited {
                facts.set(*key, facts.get(key).clone().predicted_if(true));
            }
        }
    }
    numbers
}

fn number_in(facts: &Facts, key: &Key) -> Option<u32> {
    facts.value(key)?.parse().ok()
}

/// srun and Kubernetes' operators number the process that they start. If that spawns the ranks,
/// they all inherit its number, which is none of theirs.
fn is_inherited(key: &Key, siblings: &[(&Rank, Facts)]) -> bool {
    let [(first, _), _, ..] = siblings else {
        return false;
    };
    let Some(launcher) = first.launcher else {
        return false;
    };
    let Some(value) = launcher.facts.value(key) else {
        return false;
    };
    let is_rank_itself = siblings
        .iter()
        .any(|(rank, _)| rank.launched_its_siblings());
    // A launcher that hands out LOCAL_RANK hands out RANK too, so there an equal one is a fault.
    let is_handed_out = key == env::RANK
        && !is_rank_itself
        && siblings
            .iter()
            .all(|(rank, _)| rank.process.facts.value(env::LOCAL_RANK).is_some());
    !is_handed_out
        && siblings
            .iter()
            .all(|(_, facts)| facts.value(key) == Some(value))
}

/// Whether they are connected to each other, and to no other node. Such a node is the job's first.
fn meet_on_their_own_node(siblings: &[(&Rank, Facts)]) -> bool {
    let connections = || {
        siblings
            .iter()
            .flat_map(|(rank, _)| &rank.process.connections)
    };
    let stays_on_node = |connection: &Connection| {
        connection.remote.ip().is_loopback() || connection.remote.ip() == connection.local.ip()
    };
    siblings.len() > 1 && connections().next().is_some() && connections().all(stays_on_node)
}

/// torchrun, Lightning and the users of `mp.spawn` all number a node's ranks in a row, after those
/// of the nodes before it.
fn worked_out(
    rank: &Rank,
    facts: &Facts,
    position: usize,
    count: usize,
    is_only_node: bool,
) -> Option<u32> {
    let launcher = rank.launcher?;
    let local_rank = number_in(facts, env::LOCAL_RANK);
    let node_rank = if let Some(options) = &launcher.launcher {
        // While one worker is missing, the others' positions are not their places.
        if options.workers.is_some_and(|workers| workers != count) {
            return None;
        }
        options.node_rank?
    } else if local_rank.is_some()
        || rank.process.start != Start::Program
        || rank.launched_its_siblings()
    {
        let stated = number_in(facts, env::NODE_RANK).or(number_in(facts, env::GROUP_RANK));
        stated.or(is_only_node.then_some(0))?
    } else {
        return None;
    };
    let local_rank = local_rank.or(position.try_into().ok())?;
    node_rank
        .checked_mul(count.try_into().ok()?)?
        .checked_add(local_rank)
}
