//! Keeps the history within its age and its size.

use std::fs;
use std::path::Path;
use std::time::Duration;

use super::run::{EXTENSION, StoredRun, entries};

/// How the name of a file starts while it is written.
pub const UNFINISHED: &str = ".unfinished-";
const LONGEST_WRITE: Duration = Duration::from_hours(1);
const LONGEST_KEPT: Duration = Duration::from_hours(30 * 24);
pub const MOST_RUNS: usize = 500;
pub const MOST_BYTES: u64 = 256 << 20;

/// A run's age counts from when it was last confirmed, so a fleet that never changes keeps its one run.
pub fn remove_expired(root: &Path) {
    // A link may lead to a folder that is not ours.
    let folders = entries(root).filter(|folder| !folder.is_symlink());
    for path in folders.flat_map(|folder| entries(&folder)) {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let limit = match name {
            _ if name.starts_with(UNFINISHED) => LONGEST_WRITE,
            _ if name.ends_with(EXTENSION) => LONGEST_KEPT,
            _ => continue,
        };
        let modified = path.metadata().and_then(|it| it.modified());
        if modified.is_ok_and(|at| at.elapsed().is_ok_and(|age| age > limit)) {
            let _ = fs::remove_file(&path);
        }
    }
}

/// `runs` has the newest first. Removing the oldest would let a busy hour push out all of last week, so
/// the run goes whose neighbours are closest in time, for its age.
pub fn thin_out(mut runs: Vec<StoredRun>) {
    let bytes = |runs: &[StoredRun]| runs.iter().map(|run| run.bytes).sum::<u64>();
    while runs.len() > 1 && (runs.len() > MOST_RUNS || bytes(&runs) > MOST_BYTES) {
        let between = |newer: usize, older: usize| {
            let time = runs[newer]
                .summary
                .at
                .duration_since(runs[older].summary.at);
            time.as_secs_f64()
        };
        let hole = |index: &usize| between(index - 1, index + 1) / between(0, *index).max(1.0);
        let inner = (1..runs.len() - 1).min_by(|a, b| hole(a).total_cmp(&hole(b)));
        let spare = runs.remove(inner.unwrap_or(1));
        let _ = fs::remove_file(spare.path);
    }
}
