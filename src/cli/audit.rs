//! `goldiff [MACHINE_TYPE]`: the screen, one report, or a stream of them.

use std::cell::RefCell;
use std::io::IsTerminal;

use clap::ColorChoice;

use super::exit::{CommandResult, SUCCESS};
use super::flags::{AuditFlags, OutputFlags, TwoFormats};
use super::recorder::Recorder;
use super::settle::settle;
use super::setup::Setup;
use super::watch::{Stream, watch};
use super::{get, logging, output, viewpoint};
use crate::audit::inquiry::InquirySettings;
use crate::audit::{Cadence, Handle};
use crate::report::file::OutFile;
use crate::report::{Format, phrases};
use crate::{input, tui};

#[derive(Debug, thiserror::Error)]
enum FormatError {
    #[error(transparent)]
    TwoFormats(#[from] TwoFormats),
    #[error(
        "--watch prints one JSON report a line; add --json, -o events or --out FILE, or drop --watch for the live screen"
    )]
    WatchWithoutJson,
    #[error("-o events tells what changes from one report to the next; add --watch")]
    EventsWithoutWatch,
    #[error(
        "--where with -o nodes or names judges nothing, so there is no report for --out; run them apart"
    )]
    NoReportToSave,
    #[error(
        "--where with -o nodes or names lists its nodes and judges nothing; for those of them at fault, pass that list to a second run with -w"
    )]
    NothingToJudge,
}

#[derive(Clone, Copy)]
enum Mode {
    Screen,
    Once(Format),
    Watch(Stream),
}

pub async fn run(
    machine_type: Option<String>,
    mut flags: AuditFlags,
    mut inquiry: InquirySettings,
) -> CommandResult {
    if flags.output.all {
        flags.output.out.iter_mut().for_each(OutFile::in_full);
    }
    let mode = mode(&flags.output)?;
    inquiry.sample = flags.reach.sample;
    inquiry.py_spy = inquiry.py_spy.or_else(|| input::find_program("py-spy"));
    let setup = Setup {
        machine_type,
        inquiry: &inquiry,
        fleet: &flags.fleet,
        reach: &flags.reach,
        judging: &flags.judging,
        question: None,
        cadence: match mode {
            Mode::Screen => Cadence::Live,
            Mode::Once(_) => Cadence::Once,
            Mode::Watch(_) => Cadence::Milestones,
        },
    };
    let recorder = RefCell::new(Recorder::default());
    let start = |setup: &Setup| {
        let audit = setup.start()?;
        if setup.has_history() && !flags.output.no_history {
            let may_print = setup.cadence != Cadence::Live;
            recorder.borrow_mut().follow(&audit, may_print);
        }
        Ok(audit)
    };
    let ended = match mode {
        Mode::Screen => show_screen(&setup, &flags.output, &start).await,
        Mode::Once(format @ (Format::Nodes | Format::Names))
            if !flags.fleet.conditions.is_empty() =>
        {
            if !flags.output.out.is_empty() {
                return Err(Box::new(FormatError::NoReportToSave));
            }
            let judging = &flags.judging;
            if judging.has_baseline() || !judging.only.is_empty() || !judging.except.is_empty() {
                return Err(Box::new(FormatError::NothingToJudge));
            }
            get::list_matches(&setup, &flags.output, format).await
        }
        Mode::Once(format) => {
            logging::to_stderr(flags.output.verbose);
            report_once(start(&setup)?, &flags.output, format).await
        }
        Mode::Watch(stream) => {
            logging::to_stderr(flags.output.verbose);
            watch(start(&setup)?, stream, flags.output.out.as_slice().into()).await
        }
    };
    recorder.into_inner().finish().await;
    ended
}

pub fn has_screen(flags: &AuditFlags) -> bool {
    matches!(mode(&flags.output), Ok(Mode::Screen))
}

fn mode(flags: &OutputFlags) -> Result<Mode, FormatError> {
    let has_files = !flags.out.is_empty();
    match flags.chosen_format()? {
        Some(Format::Json) if flags.watch => Ok(Mode::Watch(Stream::Reports)),
        Some(Format::Events) if flags.watch => Ok(Mode::Watch(Stream::Events)),
        None | Some(Format::Prometheus) if flags.watch && has_files => {
            Ok(Mode::Watch(Stream::Nothing))
        }
        _ if flags.watch => Err(FormatError::WatchWithoutJson),
        Some(Format::Events) => Err(FormatError::EventsWithoutWatch),
        format if flags.all => Ok(Mode::Once(format.unwrap_or(Format::Markdown).in_full())),
        Some(format) => Ok(Mode::Once(format)),
        None if flags.once || !can_draw() => Ok(Mode::Once(Format::Markdown)),
        None => Ok(Mode::Screen),
    }
}

fn can_draw() -> bool {
    let is_dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
    std::io::stdout().is_terminal() && !is_dumb
}

async fn report_once(audit: Handle, flags: &OutputFlags, format: Format) -> CommandResult {
    let report = settle(audit, flags.verbose == 0).await?;
    // Both are tried before either failure counts, so that one cannot cost the other's report.
    // The files come first, since the reader of stdout may stall.
    let saved = output::save(&report, &flags.out);
    let printed = output::print_parts(format.parts(&report));
    saved?;
    printed?;
    if matches!(format, Format::Nodes | Format::Names) {
        // A bare list has no room to say that it may be too short.
        if let Some(reason) = phrases::why_incomplete(&report) {
            output::note(&format!("not all was read: {reason}"));
        }
    }
    Ok(report.exit_code)
}

async fn show_screen(
    setup: &Setup<'_>,
    flags: &OutputFlags,
    start: &dyn Fn(&Setup) -> CommandResult<Handle>,
) -> CommandResult {
    let log = logging::to_file(flags.verbose)?;
    let options = tui::Options {
        has_color: has_color(flags.color),
        is_replay: setup.is_replay(),
        opens_on_the_job: setup.inquiry.is_wanted,
        has_py_spy: setup.inquiry.py_spy.is_some(),
        has_baseline: setup.judging.has_baseline(),
    };
    let switch = |viewpoint: &tui::Viewpoint| {
        let fleet = viewpoint::flags_for(viewpoint, setup.fleet)?;
        let elsewhere = Setup {
            machine_type: None,
            fleet: &fleet,
            inquiry: &InquirySettings {
                sample: setup.inquiry.sample,
                py_spy: setup.inquiry.py_spy.clone(),
                ..InquirySettings::default()
            },
            ..*setup
        };
        start(&elsewhere).map_err(|error| error.to_string())
    };
    let last_report = tui::run(start(setup)?, viewpoint::of(setup.fleet), &switch, options).await;
    if let Some(log) = log {
        output::note(&format!("the log is in {}", log.display()));
    }
    if let Some(report) = last_report? {
        output::save(&report, &flags.out)?;
    }
    Ok(SUCCESS)
}

fn has_color(choice: ColorChoice) -> bool {
    match choice {
        ColorChoice::Always => true,
        ColorChoice::Never => false,
        ColorChoice::Auto => std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
    }
}
