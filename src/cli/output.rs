//! Stdout, the progress bar, and waiting for an audit that a signal may cut short.

use std::io::{ErrorKind, Write};
use std::sync::Arc;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use crate::audit::{Handle, Update};
use crate::model::Report;
use crate::signals::Signals;

/// Returns whether anyone still reads: a closed pipe is not an error.
pub fn print(text: &str) -> Result<bool, String> {
    let mut stdout = std::io::stdout().lock();
    match stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush())
    {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(format!(
            "cannot write to stdout: {error}; make room where it goes"
        )),
    }
}

/// The one report of an audit, or after ctrl-c what it has so far. The bar draws only on a terminal.
pub async fn settle(mut audit: Handle, show_progress: bool) -> Result<Arc<Report>, String> {
    let mut signals = Signals::listen()?;
    let bar = if show_progress {
        ProgressBar::new(0)
    } else {
        ProgressBar::hidden()
    };
    bar.set_style(
        ProgressStyle::with_template("{msg} [{bar:30}] {pos}/{len} {elapsed}")
            .unwrap_or_else(|_| ProgressStyle::default_bar())
            .progress_chars("=> "),
    );
    let mut announced = None;
    loop {
        tokio::select! {
            changed = audit.updates.changed() => if changed.is_err() { break },
            () = tokio::time::sleep(Duration::from_secs(1)) => {}
            () = signals.next() => break,
        }
        let Update {
            progress: (done, wanted),
            is_listing,
            notice,
            ..
        } = audit.updates.borrow_and_update().clone();
        if let Some(notice) = notice.filter(|_| announced.is_none()) {
            bar.suspend(|| super::note(&notice));
            announced = Some(notice);
        }
        bar.set_message(if is_listing {
            "listing the cluster"
        } else {
            "reading nodes"
        });
        bar.set_length(wanted as u64);
        bar.set_position(done as u64);
    }
    bar.finish_and_clear();
    let last = audit.finish().await;
    last.fatal.map_or_else(
        || {
            last.report
                .ok_or_else(|| "the audit ended without a report; this is a bug in goldiff, so please report it".into())
        },
        Err,
    )
}
