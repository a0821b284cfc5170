//! Waits for an audit's only report, under a progress bar.

use std::sync::Arc;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use super::exit::{CommandResult, INCOMPLETE};
use super::output::note;
use crate::audit::{Handle, Update};
use crate::model::Report;
use crate::signals::Signals;

/// The bar's clock is drawn this often while nothing else happens.
const TICK: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub enum AuditError {
    /// The audit's own words: the cause, then the remedy.
    #[error("{0}")]
    Fatal(String),
    #[error(
        "the audit ended without a report; if no thread could be started, raise `ulimit -u`, and otherwise please report this bug"
    )]
    NoReport,
}

/// The audit's report, or after a signal what it has so far. The bar draws only on a terminal.
pub async fn settle(mut audit: Handle, shows_progress: bool) -> CommandResult<Arc<Report>> {
    let mut signals = Signals::listen()?;
    let bar = progress_bar(shows_progress);
    let mut last_notice = None;
    loop {
        tokio::select! {
            changed = audit.updates.changed() => if changed.is_err() { break },
            () = tokio::time::sleep(TICK) => {}
            () = signals.next() => break,
        }
        let update = audit.updates.borrow_and_update().clone();
        if last_notice != update.notice
            && let Some(notice) = &update.notice
        {
            bar.suspend(|| note(notice));
            last_notice.clone_from(&update.notice);
        }
        show_progress(&bar, &update);
    }
    bar.finish_and_clear();
    let last = audit.finish().await;
    // New handlers know nothing of a signal that came while the audit was ending.
    Signals::listen()?.exit_on_next(INCOMPLETE);
    if let Some(message) = last.fatal {
        return Err(Box::new(AuditError::Fatal(message)));
    }
    Ok(last.report.ok_or(AuditError::NoReport)?)
}

fn progress_bar(is_shown: bool) -> ProgressBar {
    if !is_shown {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("{msg} [{bar:30}] {pos}/{len} {elapsed}")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(0).with_style(style.progress_chars("=> "))
}

fn show_progress(bar: &ProgressBar, update: &Update) {
    let (done, wanted) = update.progress;
    bar.set_message(if update.is_listing {
        "listing the cluster"
    } else if update.is_inquiring {
        "watching the job"
    } else {
        "reading nodes"
    });
    bar.set_length(wanted as u64);
    bar.set_position(done as u64);
}
