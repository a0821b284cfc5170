//! Stores a live audit's reports in the history, beside whatever shows them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch::Receiver;
use tokio::task::{JoinSet, spawn_blocking};

use super::output::note;
use super::state;
use crate::audit::{Handle, Update};
use crate::history::History;
use crate::model::Report;

/// A busy cluster changes with every sweep, so the screen and `--watch` store no more often than this.
const SHORTEST_PAUSE: Duration = Duration::from_mins(5);
/// A home on a mount that hangs must not keep goldiff from ending.
const TIME_TO_STORE: Duration = Duration::from_secs(10);

/// Each task ends with its audit, and returns a failure that it could not print.
#[derive(Default)]
pub struct Recorder(JoinSet<Option<String>>);

impl Recorder {
    /// `may_print` says that stderr is free, as it is not under the screen.
    pub fn follow(&mut self, audit: &Handle, may_print: bool) {
        let updates = audit.updates.clone();
        self.0.spawn(async move {
            match state::history() {
                Ok(history) => record(&history, updates, may_print).await,
                Err(error) => Some(format!(
                    "this run is not in the history: {error}, or pass --no-history"
                )),
            }
        });
    }

    /// Waits for the last reports to be stored. A failure costs only a note.
    pub async fn finish(self) {
        match tokio::time::timeout(TIME_TO_STORE, self.0.join_all()).await {
            Ok(failures) => failures.iter().flatten().take(1).for_each(|it| note(it)),
            Err(_) => note(
                "this run is not in the history: its folder does not answer; pass --no-history",
            ),
        }
    }
}

async fn record(
    history: &History,
    mut updates: Receiver<Update>,
    may_print: bool,
) -> Option<String> {
    let mut failure = None;
    let mut last: Option<(Arc<Report>, Instant)> = None;
    loop {
        let has_ended = updates.changed().await.is_err();
        let Update {
            report, is_listing, ..
        } = updates.borrow_and_update().clone();
        let is_due = |report: &Arc<Report>| {
            let is_settled = !is_listing && !report.nodes.iter().any(|node| node.reading);
            match &last {
                Some((stored, _)) if Arc::ptr_eq(stored, report) => false,
                Some((_, at)) => has_ended || (at.elapsed() >= SHORTEST_PAUSE && is_settled),
                None => has_ended || is_settled,
            }
        };
        if let Some(report) = report.filter(is_due) {
            last = Some((report.clone(), Instant::now()));
            let history = history.clone();
            let stored = spawn_blocking(move || history.store(&report)).await;
            if let (None, Ok(Err(error))) = (&failure, stored) {
                let words = failure.insert(error.to_string());
                if may_print {
                    note(words);
                }
            }
        }
        if has_ended {
            return failure.filter(|_| !may_print);
        }
    }
}
