//! Names for the nodes, ranks, processes and devices that a sentence blames.

use std::collections::BTreeMap;

use super::case::Case;
use super::subject::Subject;
use crate::model::{Process, Workload, nodeset, text};

/// A sentence names this many processes or devices, and counts the rest.
const NAMED: usize = 4;
const LONGEST_NODE_SET: usize = 40;

/// The pid that a user would look for: in the container if there is one, else on the host.
pub fn pid(workload: &Workload, process: &Process) -> u32 {
    match workload.container {
        Some(_) => process.pid,
        None => process.host_pid.unwrap_or(process.pid),
    }
}

/// The names of these subjects' nodes. `subjects` is in order.
pub fn node_names(case: &Case, subjects: &[Subject]) -> Vec<String> {
    let by_node = subjects.chunk_by(|a, b| a.node == b.node);
    by_node
        .map(|on_one| case.node(on_one[0]).name.clone())
        .collect()
}

/// `n[0-3]`, with the ranks or devices meant where that would not tell.
pub fn describe(case: &Case, subjects: &[Subject]) -> String {
    let names = node_names(case, subjects);
    let mut nodes = nodeset::fold(&names);
    if nodes.len() > LONGEST_NODE_SET {
        nodes = text::count(names.len(), "node");
    }
    let parts = devices(case, subjects)
        .or_else(|| pids_in_place_of_ranks(case, subjects))
        .or_else(|| ranks_of_split_workloads(case, subjects));
    match parts {
        Some(parts) => format!("{nodes} ({parts})"),
        None => nodes,
    }
}

/// `mlx5_3/1`, or `mlx5_3/1 of n1, mlx5_4/1 of n2` where the nodes' devices are not the same.
pub fn devices(case: &Case, subjects: &[Subject]) -> Option<String> {
    let mut by_node: BTreeMap<usize, Vec<&str>> = BTreeMap::new();
    for subject in subjects {
        if let Some(device) = case.device(*subject) {
            by_node.entry(subject.node).or_default().push(&device.id);
        }
    }
    let first = by_node.values().next()?;
    if by_node.values().all(|ids| ids == first) {
        return Some(list(first.iter().map(|id| (*id).to_owned())));
    }
    let named = by_node.iter().flat_map(|(node, ids)| {
        let node = &case.nodes[*node].name;
        ids.iter().map(move |id| format!("{id} of {node}"))
    });
    Some(list(named))
}

/// `pid 12, pid 13`, with each one's node where they are on several. None where no subject is a
/// process.
pub fn pids(case: &Case, subjects: &[Subject]) -> Option<String> {
    pids_among(case, subjects.iter().copied(), subjects)
}

/// The pids of those that have no rank number, where only some of their workload's ranks are meant.
pub fn pids_in_place_of_ranks(case: &Case, subjects: &[Subject]) -> Option<String> {
    let is_unnumbered = |rank: &Subject| case.process(*rank).is_some_and(|it| it.rank.is_none());
    let unnumbered = of_split_workloads(case, subjects).filter(is_unnumbered);
    pids_among(case, unnumbered, subjects)
}

fn pids_among(
    case: &Case,
    ranks: impl Iterator<Item = Subject>,
    all: &[Subject],
) -> Option<String> {
    let is_one_node = all.iter().all(|subject| subject.node == all[0].node);
    let names = ranks.filter_map(|subject| {
        let pid = pid(case.workload(subject)?, case.process(subject)?);
        if is_one_node {
            Some(format!("pid {pid}"))
        } else {
            Some(format!("pid {pid} on {}", case.node(subject).name))
        }
    });
    Some(list(names)).filter(|list| !list.is_empty())
}

fn ranks_of_split_workloads(case: &Case, subjects: &[Subject]) -> Option<String> {
    of_split_workloads(case, subjects).next()?;
    let ranks: Vec<u32> = subjects
        .iter()
        .filter_map(|rank| case.rank_number(*rank))
        .collect();
    let ranges = nodeset::ranges(&ranks);
    Some(match ranks.len() {
        1 => format!("rank {ranges}"),
        _ if ranges.len() <= LONGEST_NODE_SET => format!("ranks {ranges}"),
        count => text::count(count, "rank"),
    })
}

/// The subjects whose workload has other ranks that are not among them.
fn of_split_workloads(case: &Case, subjects: &[Subject]) -> impl Iterator<Item = Subject> {
    let is_split = |ranks: &&[Subject]| {
        let set = case.rank_set_of(ranks[0]);
        set.is_some_and(|set| ranks.len() < set.ranks.len())
    };
    let by_workload = subjects.chunk_by(|a, b| a.whole() == b.whole());
    by_workload.filter(is_split).flatten().copied()
}

fn list(mut names: impl Iterator<Item = String>) -> String {
    let first = names.by_ref().take(NAMED).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    }
}
