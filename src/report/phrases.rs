//! The words that Markdown and the screen share.

use std::collections::BTreeMap;

use crate::model::{Finding, Group, JobState, JudgedJob, JudgedNode, Report, Status, nodeset};

/// The statuses that any node has, best first, with how many have each.
pub fn tally(report: &Report) -> Vec<(Status, usize)> {
    let order = [
        Status::Ok,
        Status::Drift,
        Status::Unknown,
        Status::Unjudged,
        Status::Skipped,
    ];
    order
        .into_iter()
        .map(|status| (status, report.count(status)))
        .filter(|(_, count)| *count > 0)
        .collect()
}

/// `3 running, 1 failed`
pub fn by_state(counts: &BTreeMap<JobState, usize>) -> String {
    counts
        .iter()
        .map(|(state, count)| format!("{count} {}", state.name()))
        .collect::<Vec<_>>()
        .join(", ")
}

/// `rank 1`, or `ranks 0-3`.
pub fn ranks(numbers: &[u32]) -> Option<String> {
    match numbers {
        [] => None,
        [only] => Some(format!("rank {only}")),
        _ => Some(format!("ranks {}", nodeset::ranges(numbers))),
    }
}

/// How many of a job's ranks were seen, for a table's cell.
pub fn ranks_seen(job: &JudgedJob) -> String {
    match job.ranks.len() {
        0 => "-".into(),
        count => count.to_string(),
    }
}

/// Devices' ids as one set, such as `eth[1-8]` or `mlx5_[0-4,6]/1`.
pub fn device_set<'a>(ids: impl IntoIterator<Item = &'a str>) -> String {
    let mut by_port: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for id in ids {
        let (name, port) = id.split_at(id.rfind('/').unwrap_or(id.len()));
        by_port.entry(port).or_default().push(name);
    }
    let sets = by_port
        .into_iter()
        .map(|(port, names)| nodeset::fold(names) + port);
    sets.collect::<Vec<_>>().join(",")
}

/// The first line of a finding's fix, and the manifest that may follow it.
pub fn step_and_manifest(finding: &Finding) -> (&str, Option<&str>) {
    match finding.fix.split_once('\n') {
        Some((step, manifest)) => (step, Some(manifest)),
        None => (&finding.fix, None),
    }
}

/// `n[4-5], ranks 8-11`, or `n2 in pool a` for hosts.
pub fn group_place(group: &Group) -> String {
    let nodes = nodeset::fold(&group.nodes);
    match (ranks(&group.ranks), &group.pool) {
        (Some(ranks), _) => format!("{nodes}, {ranks}"),
        (None, Some(pool)) => format!("{nodes} in pool {pool}"),
        (None, None) => nodes,
    }
}

/// What a title adds where no node was held against another, as when one is asked for by name.
pub fn lack_of_peers(report: &Report) -> Option<&'static str> {
    let judged = report
        .nodes
        .iter()
        .filter(|node| !matches!(node.status, Status::Unjudged | Status::Skipped));
    let has_peers = |node: &JudgedNode| {
        !node.peers.is_empty() || node.workloads.iter().any(|it| !it.peers.is_empty())
    };
    // The ranks of a lone node are each other's peers, which says nothing of the node.
    let lacks_peers = match judged.clone().count() {
        0 => false,
        1 => true,
        _ => !judged.clone().any(has_peers),
    };
    lacks_peers.then_some("not compared with peers")
}
