//! `--watch`: prints each of an audit's reports, or what is new in it, as lines of JSON.
//!
//! Every write runs on a thread of its own. So a reader that stalls holds up neither `--out` nor a
//! signal, and gets the newest report when it reads on.

use std::cell::Cell;
use std::pin::pin;
use std::sync::Arc;

use tokio::sync::watch::{Receiver, Sender, channel};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::exit::{CommandResult, INCOMPLETE};
use super::output::{self, Printed, note};
use super::settle::AuditError;
use crate::audit::{Command, Handle, Update};
use crate::model::Report;
use crate::report::events::Events;
use crate::report::file::OutFile;
use crate::report::json;
use crate::signals::{Signals, TIME_TO_END_A_WRITE};

type Newest = Option<Arc<Report>>;

/// What goes to stdout.
#[derive(Clone, Copy)]
pub enum Stream {
    Reports,
    Events,
    /// Only the files of `--out` are wanted.
    Nothing,
}

/// Runs until a signal comes or stdout is closed. The exit code is that of the last report printed.
pub async fn watch(audit: Handle, stream: Stream, files: Arc<[OutFile]>) -> CommandResult {
    // The handlers stay until the audit has cleaned up after itself.
    let mut signals = Signals::listen()?;
    // A watch that is stopped before its first report has checked nothing.
    let exit_code = Cell::new(INCOMPLETE);
    let written = write_reports(&audit, &mut signals, stream, files, &exit_code).await;
    if let Some(message) = audit.finish().await.fatal {
        return Err(Box::new(AuditError::Fatal(message)));
    }
    written?;
    Ok(exit_code.get())
}

async fn write_reports(
    audit: &Handle,
    signals: &mut Signals,
    stream: Stream,
    files: Arc<[OutFile]>,
    exit_code: &Cell<u8>,
) -> CommandResult<()> {
    let stop_audit = || drop(audit.commands.send(Command::Stop));
    let (saved, to_print) = channel(None);
    let saving = save_reports(audit.updates.clone(), files, saved);
    let printing = async {
        let printed = print_reports(to_print, stream, exit_code).await;
        stop_audit();
        printed
    };
    let mut both = pin!(futures::future::try_join(saving, printing));
    tokio::select! {
        ended = &mut both => return ended.map(drop),
        () = signals.next() => stop_audit(),
    }
    match timeout(TIME_TO_END_A_WRITE, both).await {
        Ok(ended) => ended.map(drop),
        Err(_) => Ok(()),
    }
}

/// Passes each report on once it is in the files. Ends with the audit.
async fn save_reports(
    mut updates: Receiver<Update>,
    files: Arc<[OutFile]>,
    saved: Sender<Newest>,
) -> CommandResult<()> {
    let mut last: Newest = None;
    let mut has_given_notice = false;
    while updates.changed().await.is_ok() {
        let update = updates.borrow_and_update().clone();
        if !has_given_notice && let Some(notice) = &update.notice {
            note(notice);
            has_given_notice = true;
        }
        let Some(report) = update.report else {
            continue;
        };
        if last.as_ref().is_some_and(|last| Arc::ptr_eq(last, &report)) {
            continue;
        }
        last = Some(report.clone());
        let files = files.clone();
        spawn_blocking(move || output::save(&report, &files)).await??;
        saved.send_replace(last.clone());
    }
    Ok(())
}

/// Ends after the last report, or when the reader has gone.
async fn print_reports(
    mut reports: Receiver<Newest>,
    stream: Stream,
    exit_code: &Cell<u8>,
) -> CommandResult<()> {
    let mut events = Events::default();
    while reports.changed().await.is_ok() {
        let Some(report) = reports.borrow_and_update().clone() else {
            continue;
        };
        let its_code = report.exit_code;
        let printing = match stream {
            Stream::Reports => spawn_blocking(move || output::print(&json::line(&report))),
            Stream::Events => {
                let lines = events.follow(&report);
                spawn_blocking(move || output::print(&lines))
            }
            Stream::Nothing => {
                exit_code.set(its_code);
                continue;
            }
        };
        let printed = printing.await??;
        if printed == Printed::ToNobody {
            break;
        }
        exit_code.set(its_code);
    }
    Ok(())
}
