//! Makes the reports of a run, by criteria whose goldens follow their files.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

use jiff::Timestamp;

use crate::fleet::{Baseline, ChangeLog};
use crate::golden::{Loader, files_of};
use crate::judge::{Criteria, judge};
use crate::model::{Report, Snapshot};

type Stamps = Vec<(PathBuf, Option<(SystemTime, u64)>)>;

/// A baseline that depends on the cluster and its nodes, which are known only once they are listed.
pub trait Recall: Send + Sync {
    /// Notes in the snapshot what is amiss. Returns a baseline to take in place of the last, if any.
    fn baseline_for(&mut self, snapshot: &mut Snapshot) -> Option<Snapshot>;
}

pub struct Judge {
    pub criteria: Criteria,
    loader: Loader,
    /// The command that makes the report again.
    command: String,
    stamps: Stamps,
    /// None unless a screen shows changes.
    changes: Option<ChangeLog>,
    baseline: Option<Baseline>,
    /// Finds the baseline, where `--since` asks for one.
    pub recall: Option<Box<dyn Recall>>,
    /// The one namespace that the user asked about.
    pub namespace: Option<String>,
    /// Why the goldens on disk are not the ones in use.
    pub error: Option<String>,
}

impl Judge {
    pub fn new(criteria: Criteria, loader: Loader, command: String) -> Self {
        let mut judge = Self {
            criteria,
            loader,
            command,
            stamps: Vec::new(),
            changes: None,
            baseline: None,
            recall: None,
            namespace: None,
            error: None,
        };
        judge.stamps = judge.stamps();
        judge
    }

    /// From now on, each report says what has changed since the first.
    pub fn keep_changes(&mut self) {
        self.changes = Some(ChangeLog::default());
    }

    /// From now on, each report says what has changed since this one.
    pub fn hold_against(&mut self, baseline: Snapshot) {
        self.baseline = Some(Baseline::new(baseline));
    }

    pub fn judge(&mut self, mut snapshot: Snapshot) -> Arc<Report> {
        let recall = self.recall.as_mut();
        if let Some(baseline) = recall.and_then(|it| it.baseline_for(&mut snapshot)) {
            self.criteria.baseline = Some(Arc::new(baseline.clone()));
            self.hold_against(baseline);
        }
        let now = Timestamp::now();
        let mut report = judge(snapshot, &self.criteria, now);
        report.command.clone_from(&self.command);
        if self.namespace.is_some() {
            report.cluster.namespace.clone_from(&self.namespace);
        }
        if let Some(baseline) = &self.baseline {
            report.changes = baseline.changes_in(&report);
        }
        match &mut self.changes {
            Some(log) => log.record(report, now),
            None => Arc::new(report),
        }
    }

    pub fn follows_files(&self) -> bool {
        !self.loader.paths.is_empty()
    }

    /// Loads the goldens again if a file was saved. A broken edit keeps the last good ones.
    pub fn reload_if_saved(&mut self) -> bool {
        if self.stamps == self.stamps() {
            return false;
        }
        match self.loader.load() {
            Ok(goldens) => {
                self.criteria.goldens = goldens;
                self.error = None;
            }
            Err(error) => self.error = Some(error.to_string()),
        }
        self.stamps = self.stamps();
        true
    }

    /// Looking twice a second costs nothing, and unlike a watch it survives an editor that replaces the file.
    fn stamps(&self) -> Stamps {
        let named = self
            .loader
            .paths
            .iter()
            .flat_map(|path| files_of(path).unwrap_or_default());
        let files = named.chain(self.criteria.goldens.own_files().map(PathBuf::from));
        let stamp = |file: &PathBuf| {
            file.metadata()
                .ok()
                .filter(std::fs::Metadata::is_file)
                .and_then(|metadata| Some((metadata.modified().ok()?, metadata.len())))
        };
        files.map(|file| (file.clone(), stamp(&file))).collect()
    }
}
