//! `goldiff [MACHINE_TYPE]`: the screen, one report, or a stream of them.

use std::io::IsTerminal;

use clap::ColorChoice;

use super::exit::{CommandResult, SUCCESS};
use super::flags::{AuditFlags, OutputFlags};
use super::settle::settle;
use super::setup::Setup;
use super::watch::watch;
use super::{logging, output, viewpoint};
use crate::audit::Cadence;
use crate::audit::inquiry::InquirySettings;
use crate::report::Format;
use crate::report::file::OutFile;
use crate::{input, tui};

#[derive(Debug, thiserror::Error)]
enum FormatError {
    #[error(
        "--json and --output-format ask for different formats; keep one, and add --out FILE for \
         the other"
    )]
    TwoFormats,
    #[error(
        "--watch prints one JSON report a line; add --json, or drop --watch for the live screen"
    )]
    WatchWithoutJson,
}

#[derive(Clone, Copy)]
enum Mode {
    Screen,
    Once(Format),
    Watch,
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
        cadence: match mode {
            Mode::Screen => Cadence::Live,
            Mode::Once(_) => Cadence::Once,
            Mode::Watch => Cadence::Milestones,
        },
    };
    match mode {
        Mode::Screen => show_screen(&setup, &flags.output).await,
        Mode::Once(format) => report_once(&setup, &flags.output, format).await,
        Mode::Watch => {
            logging::to_stderr(flags.output.verbose);
            watch(setup.start()?, flags.output.out.as_slice().into()).await
        }
    }
}

pub fn has_screen(flags: &AuditFlags) -> bool {
    matches!(mode(&flags.output), Ok(Mode::Screen))
}

fn mode(flags: &OutputFlags) -> Result<Mode, FormatError> {
    let format = match flags.output_format {
        None | Some(Format::Json) if flags.json => Some(Format::Json),
        Some(_) if flags.json => return Err(FormatError::TwoFormats),
        chosen => chosen,
    };
    match format {
        Some(Format::Json) if flags.watch => Ok(Mode::Watch),
        _ if flags.watch => Err(FormatError::WatchWithoutJson),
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

async fn report_once(setup: &Setup<'_>, flags: &OutputFlags, format: Format) -> CommandResult {
    logging::to_stderr(flags.verbose);
    let report = settle(setup.start()?, flags.verbose == 0).await?;
    // Both are tried before either failure counts, so that one cannot cost the other's report.
    // The files come first, since the reader of stdout may stall.
    let saved = output::save(&report, &flags.out);
    let printed = output::print_parts(format.parts(&report));
    saved?;
    printed?;
    Ok(report.exit_code)
}

async fn show_screen(setup: &Setup<'_>, flags: &OutputFlags) -> CommandResult {
    let log = logging::to_file(flags.verbose)?;
    let options = tui::Options {
        has_color: has_color(flags.color),
        is_replay: setup.fleet.demo || setup.fleet.from.is_some() || setup.has_only_files(),
        opens_on_the_job: setup.inquiry.is_wanted,
        has_py_spy: setup.inquiry.py_spy.is_some(),
        has_baseline: setup.judging.baseline.is_some(),
    };
    let start = |viewpoint: &tui::Viewpoint| {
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
        elsewhere.start().map_err(|error| error.to_string())
    };
    let last_report = tui::run(setup.start()?, viewpoint::of(setup.fleet), &start, options).await;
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
