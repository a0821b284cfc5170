//! The folders of the stored runs. Nothing is locked: each run is written aside, and then renamed.

use std::collections::HashSet;
use std::fs::{DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::bounds;
use super::run::{self, EXTENSION, StoredRun, Summary, entries};
use crate::model::{Cluster, Report};

/// With its extension, a file's name may have 255 bytes.
const LONGEST_FOLDER_NAME: usize = 200;

#[derive(Clone, Debug)]
pub struct History {
    root: PathBuf,
}

#[derive(Debug, thiserror::Error)]
#[error("this run is not in the history: cannot write in {}: {cause}; set XDG_STATE_HOME, or pass --no-history", folder.display())]
pub struct NotStored {
    folder: PathBuf,
    cause: io::Error,
}

#[derive(Debug, Default)]
pub struct Runs {
    /// The newest first.
    pub readable: Vec<StoredRun>,
    /// Why each of the others was passed over.
    pub notes: Vec<String>,
}

pub(super) fn passed_over(path: &Path, cause: &io::Error) -> String {
    format!(
        "the stored run {} was passed over: {cause}; it is safe to delete",
        path.display()
    )
}

fn runs_in(folders: impl Iterator<Item = PathBuf>) -> Runs {
    let mut runs = Runs::default();
    let files = folders.flat_map(|folder| entries(&folder));
    for path in files.filter(|path| path.to_string_lossy().ends_with(EXTENSION)) {
        match StoredRun::open(&path) {
            Ok(run) => runs.readable.push(run),
            // Another goldiff has just removed it.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => runs.notes.push(passed_over(&path, &error)),
        }
    }
    runs.readable
        .sort_by_key(|run| std::cmp::Reverse(run.summary.at));
    runs
}

impl History {
    pub fn at(root: PathBuf) -> Self {
        Self { root }
    }

    fn folder_of(&self, cluster: &Cluster) -> PathBuf {
        let server = cluster.server.rsplit("//").next().unwrap_or_default();
        let parts = [cluster.orchestrator.as_str(), &cluster.name, server];
        let parts: Vec<&str> = parts.into_iter().filter(|it| !it.is_empty()).collect();
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let mut name = parts.join("_").replace(|c| !is_plain(c), "-");
        name.truncate(LONGEST_FOLDER_NAME);
        self.root.join(name)
    }

    pub fn runs_of(&self, cluster: &Cluster) -> Runs {
        runs_in([self.folder_of(cluster)].into_iter())
    }

    pub fn runs_of_all_clusters(&self) -> Runs {
        runs_in(entries(&self.root))
    }

    /// Stores the report, unless no node answered or the last run on these nodes found the same.
    pub fn store(&self, report: &Report) -> Result<(), NotStored> {
        let answered: HashSet<&str> = report.answered().map(|node| node.name.as_str()).collect();
        if answered.is_empty() {
            return Ok(());
        }
        let folder = self.folder_of(&report.cluster);
        let summary = Summary::of(report);
        let runs = self.runs_of(&report.cluster).readable;
        let last = runs.iter().find(|run| run.summary.may_hold_any(&answered));
        let written = match last.filter(|it| it.summary.digest == summary.digest && it.is_intact())
        {
            Some(same) => File::open(&same.path).and_then(|it| it.set_modified(SystemTime::now())),
            None => write(&folder, &summary, report),
        };
        // Old runs go even after a failure, since they may be what fills the disk.
        bounds::remove_expired(&self.root);
        bounds::thin_out(self.runs_of(&report.cluster).readable);
        written.map_err(|cause| NotStored { folder, cause })
    }
}

fn write(folder: &Path, summary: &Summary, report: &Report) -> io::Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    let file = tempfile::Builder::new()
        .prefix(bounds::UNFINISHED)
        .tempfile_in(folder)?;
    run::write(file.as_file(), summary, report)?;
    let name = format!("{}{EXTENSION}", summary.at.strftime("%Y%m%dT%H%M%S%.6fZ"));
    file.persist(folder.join(name))?;
    Ok(())
}
