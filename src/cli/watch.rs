//! `--watch`: prints each of an audit's reports as one line of JSON.

use std::sync::Arc;

use super::exit::{CommandResult, INCOMPLETE};
use super::output::{self, Printed, note};
use super::settle::AuditError;
use crate::audit::Handle;
use crate::model::Report;
use crate::report::json;
use crate::signals::Signals;

/// Runs until a signal comes or stdout is closed. The exit code is that of the last report printed.
pub async fn watch(
    mut audit: Handle,
    save: impl Fn(&Report) -> CommandResult<()>,
) -> CommandResult {
    // The handlers stay until the audit has cleaned up after itself.
    let mut signals = Signals::listen()?;
    let printed = print_reports(&mut audit, &mut signals, save).await;
    if let Some(message) = audit.finish().await.fatal {
        return Err(Box::new(AuditError::Fatal(message)));
    }
    // A watch that is stopped before its first report has checked nothing.
    Ok(printed?.map_or(INCOMPLETE, |report| report.exit_code))
}

/// Returns the last report that was printed.
async fn print_reports(
    audit: &mut Handle,
    signals: &mut Signals,
    save: impl Fn(&Report) -> CommandResult<()>,
) -> CommandResult<Option<Arc<Report>>> {
    let mut last: Option<Arc<Report>> = None;
    let mut has_given_notice = false;
    loop {
        tokio::select! {
            changed = audit.updates.changed() => if changed.is_err() { return Ok(last) },
            () = signals.next() => return Ok(last),
        }
        let update = audit.updates.borrow_and_update().clone();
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
        save(&report)?;
        if output::print(&json::line(&report))? == Printed::ToNobody {
            return Ok(last);
        }
        last = Some(report);
    }
}
