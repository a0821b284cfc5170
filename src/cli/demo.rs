//! The embedded recording. `tests/lab/record-demo` makes it, and `record-hang` its hung job.

use std::time::Duration;

use super::exit::CommandResult;
use crate::model::Snapshot;
use crate::report::json;

pub const GOLDEN: (&str, &str) = ("demo.toml", include_str!("../../assets/demo/golden.toml"));
/// The user has this long to take in the first screen.
pub const CHANGE_AFTER: Duration = Duration::from_secs(6);

/// The cluster, and the same after one node has changed.
pub fn snapshots() -> CommandResult<(Snapshot, Snapshot)> {
    let mut first = json::read("the demo", include_str!("../../assets/demo/report.json"))?;
    first.cluster.demo = true;
    let mut hang = json::read("the demo", include_str!("../../assets/demo/hang.json"))?;
    for node in &mut hang.nodes {
        node.read_at = Some(first.taken_at);
    }
    first.nodes.extend(hang.nodes);
    first.jobs.extend(hang.jobs);
    let change = json::read("the demo", include_str!("../../assets/demo/change.json"))?;
    let mut later = first.clone();
    later.taken_at = change.taken_at;
    later
        .nodes
        .retain(|node| change.nodes.iter().all(|changed| changed.name != node.name));
    later.nodes.extend(change.nodes);
    Ok((first, later))
}
