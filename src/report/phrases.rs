//! The words that Markdown and the screen share.

use std::collections::BTreeMap;

use crate::model::{Finding, JobState, JudgedJob, Report, Status, nodeset};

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
