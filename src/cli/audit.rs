//! `goldiff [MACHINE_TYPE]`: the screen, one report, or a stream of them.

use std::io::IsTerminal;
use std::sync::Arc;

use clap::ColorChoice;

use super::arguments::{Audit, Output};
use super::{Outcome, logging, note, output, setup};
use crate::audit::{Cadence, Handle};
use crate::model::Report;
use crate::report::{Format, json};
use crate::signals::Signals;
use crate::tui;

pub async fn run(machine_type: Option<String>, flags: Audit) -> Outcome {
    let Audit {
        output: wishes,
        fleet,
        reach,
        judging,
    } = &flags;
    let format = format(wishes)?;
    let cadence = match format {
        None => Cadence::Live,
        Some(_) if wishes.watch => Cadence::Milestones,
        Some(_) => Cadence::Once,
    };
    let log = logging::start(wishes.verbose, cadence == Cadence::Live)?;
    let audit = setup::start(machine_type, fleet, reach, judging, cadence)?;
    let save = |report: &Report| {
        wishes
            .out
            .iter()
            .map(|file| file.write(report).map_err(|error| error.to_string()))
            .fold(Ok(()), Result::and)
    };
    match format {
        Some(_) if wishes.watch => watch(audit, save).await,
        Some(format) => {
            let report = output::settle(audit, wishes.verbose == 0).await?;
            // Stdout first: a file that cannot be written must not cost the report.
            let printed = output::print(&format.render(&report));
            save(&report).and(printed).map(|_| report.exit_code)
        }
        None => {
            let has_color = wishes.color == ColorChoice::Always
                || (wishes.color == ColorChoice::Auto
                    && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()));
            let last = tui::run(
                audit,
                tui::Options {
                    has_color,
                    is_replay: fleet.demo || fleet.from.is_some(),
                },
            )
            .await;
            if let Some(log) = log {
                note(&format!("the log is in {}", log.display()));
            }
            last?.map_or(Ok(()), |report| save(&report)).map(|()| 0)
        }
    }
}

pub fn has_screen(flags: &Audit) -> bool {
    format(&flags.output) == Ok(None)
}

/// None is the screen.
fn format(wishes: &Output) -> Result<Option<Format>, String> {
    let format = match (wishes.json, wishes.output_format) {
        (true, Some(other)) if other != Format::Json => {
            return Err(
                "--json and --output-format ask for different formats; keep one, and add --out FILE for the other"
                    .into(),
            );
        }
        (true, _) => Some(Format::Json),
        (false, chosen) => chosen,
    };
    if wishes.watch && format != Some(Format::Json) {
        return Err("--watch prints one JSON report a line; add --json, or drop --watch for the live screen".into());
    }
    let has_screen = std::io::stdout().is_terminal()
        && std::env::var_os("TERM").is_none_or(|term| term != "dumb");
    Ok(format.or((wishes.once || !has_screen).then_some(Format::Markdown)))
}

async fn watch(mut audit: Handle, save: impl Fn(&Report) -> Result<(), String>) -> Outcome {
    let mut signals = Signals::listen()?;
    let (mut printed, mut has_announced): (Option<Arc<Report>>, _) = (None, false);
    let outcome = loop {
        tokio::select! {
            changed = audit.updates.changed() => if changed.is_err() { break Ok(()) },
            () = signals.next() => break Ok(()),
        }
        let update = audit.updates.borrow_and_update().clone();
        if let Some(notice) = update
            .notice
            .filter(|_| !std::mem::replace(&mut has_announced, true))
        {
            note(&notice);
        }
        let Some(report) = update.report.filter(|report| {
            printed
                .as_ref()
                .is_none_or(|earlier| !Arc::ptr_eq(earlier, report))
        }) else {
            continue;
        };
        match save(&report).and_then(|()| output::print(&json::line(&report))) {
            Ok(true) => printed = Some(report),
            other => break other.map(drop),
        }
    };
    let fatal = audit.finish().await.fatal;
    // Stopped before its first report, it has checked nothing.
    fatal
        .map_or(outcome, Err)
        .map(|()| printed.map_or(3, |report| report.exit_code))
}
