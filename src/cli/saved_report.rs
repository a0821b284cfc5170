//! `--from` and `--baseline`: a JSON report on disk, as a snapshot.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::exit::CommandResult;
use crate::judge::Criteria;
use crate::model::{Selection, Snapshot, Unchecked};
use crate::report::json;
use crate::{fleet, golden, input};

/// Format 1 stores this note as text like any other, so a report that was itself made by `--from`
/// has nothing but these words to mark it.
const OTHER_GOLDENS: &str = "the saved report was judged against";

#[derive(Debug, thiserror::Error)]
#[error(
    "{} lists no node; {}",
    path.display(),
    gap.as_deref().unwrap_or("save it again with --json, or check the script that edited it")
)]
struct NoNodes {
    path: PathBuf,
    /// What the report itself says of that.
    gap: Option<String>,
}

pub fn read(path: &Path) -> CommandResult<Snapshot> {
    let text = input::read_unpacked_text(path, json::MAX_BYTES)?;
    let mut snapshot = json::read(&path.display().to_string(), &text)?;
    fleet::regroup_pods(&mut snapshot);
    Ok(snapshot)
}

/// One job can be judged without a node, as when it is pending. A fleet cannot.
pub fn read_to_judge(path: &Path, selection: &Selection) -> CommandResult<Snapshot> {
    let snapshot = read(path)?;
    let is_of_one_job = snapshot.focus.is_some() || selection.job.is_some();
    if snapshot.nodes.is_empty() && !is_of_one_job {
        let (path, gap) = (path.into(), snapshot.gaps.into_iter().next());
        return Err(Box::new(NoNodes { path, gap }));
    }
    Ok(snapshot)
}

/// A report holds what was read, not the goldens that judged it. If those were the user's own and
/// none is given now, the findings will differ, so the snapshot gets a note that says why.
pub fn note_other_goldens(snapshot: &mut Snapshot, criteria: &Criteria) {
    snapshot
        .unchecked
        .retain(|unchecked| !unchecked.reason.starts_with(OTHER_GOLDENS));
    let has_own_goldens = criteria.goldens.own_files().next().is_some();
    if has_own_goldens || criteria.skip_diff {
        return;
    }
    let files: BTreeSet<&str> = snapshot
        .goldens
        .iter()
        .map(|used| used.source.as_str())
        .filter(|source| *source != golden::SHIPPED)
        .collect();
    if !files.is_empty() {
        let files = Vec::from_iter(files).join(", ");
        let note = format!("{OTHER_GOLDENS} {files}; pass --golden to use that again");
        snapshot.unchecked.push(Unchecked::in_discovery(note));
    }
}
