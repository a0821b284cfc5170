//! The embedded recording. `tests/lab/record-demo` makes it.

use std::time::Duration;

use crate::model::Snapshot;
use crate::report::json;

pub const GOLDEN: (&str, &str) = ("demo.toml", include_str!("../../assets/demo/golden.toml"));
/// Long enough to take in the first screen.
pub const CHANGE_AFTER: Duration = Duration::from_secs(6);

/// The cluster, and the same after one node has changed.
pub fn snapshots() -> Result<(Snapshot, Snapshot), String> {
    let mut first = json::read("the demo", include_str!("../../assets/demo/report.json"))
        .map_err(|error| error.to_string())?;
    let change = json::read("the demo", include_str!("../../assets/demo/change.json"))
        .map_err(|error| error.to_string())?;
    first.cluster.demo = true;
    let mut later = Snapshot {
        taken_at: change.taken_at,
        ..first.clone()
    };
    later
        .nodes
        .retain(|node| change.nodes.iter().all(|changed| changed.name != node.name));
    later.nodes.extend(change.nodes);
    Ok((first, later))
}
