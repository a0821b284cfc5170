//! `goldiff get FACT...`, and `--where` with `-o nodes`: questions to the fleet, in which nothing is judged.

use std::sync::Arc;

use clap::Args;

use super::exit::{CommandResult, INCOMPLETE, SUCCESS};
use super::flags::{FleetFlags, GoldenPaths, JudgingFlags, OutputFlags, ReachFlags};
use super::settle::settle;
use super::setup::Setup;
use super::values::FailOn;
use super::{logging, output};
use crate::audit::Cadence;
use crate::audit::inquiry::InquirySettings;
use crate::model::Report;
use crate::model::asked::AskedFact;
use crate::model::text::count;
use crate::report::answers::Answers;
use crate::report::file::OutFile;
use crate::report::{Format, node_list};

/// A fleet that is down has a reason for each node.
const MOST_DOUBTS: usize = 10;

#[derive(Debug, Args)]
pub struct GetFlags {
    /// Such as driver.version, `env.NCCL_ALGO`, package.NAME, file.PATH, mount.PATH, service.NAME,
    /// sysfs.PATH or cmdline.NAME
    #[arg(value_name = "FACT", required = true, value_parser = AskedFact::parse)]
    facts: Vec<AskedFact>,
    /// How many nodes may fail to tell, without exit code 3
    #[arg(
        long,
        value_name = "N",
        default_value = "0",
        env = "GOLDIFF_MAX_UNKNOWN"
    )]
    max_unknown: usize,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    fleet: FleetFlags,
    #[command(flatten)]
    reach: ReachFlags,
}

#[derive(Debug, thiserror::Error)]
enum GetError {
    #[error(
        "get judges nothing, and prints only a table, markdown, json, csv, nodes or names; choose one of those"
    )]
    NoSuchFormat,
    #[error("get asks once; drop --watch, and repeat it with watch(1)")]
    Watch,
}

pub async fn run(flags: GetFlags) -> CommandResult {
    let GetFlags {
        mut facts,
        max_unknown,
        output,
        fleet,
        reach,
    } = flags;
    if output.watch {
        return Err(Box::new(GetError::Watch));
    }
    let format = output.chosen_format()?;
    let mut formats = format
        .into_iter()
        .chain(output.out.iter().map(OutFile::format));
    if formats.any(|it| {
        !matches!(
            it,
            Format::Markdown | Format::Json | Format::Csv | Format::Nodes | Format::Names
        )
    }) {
        return Err(Box::new(GetError::NoSuchFormat));
    }
    if let Some(scope) = fleet.scope {
        for fact in &mut facts {
            fact.prefer(scope);
        }
    }

    let report = ask(None, &facts, &fleet, &reach, output.verbose).await?;
    let answers = Answers::of(&report, &facts);
    let is_whole = report.gaps.is_empty() && answers.incomplete_nodes() <= max_unknown;
    let exit_code = if is_whole { SUCCESS } else { INCOMPLETE };
    let render = |format| match format {
        Some(Format::Json) => answers.json(exit_code),
        Some(Format::Csv) => answers.csv(),
        Some(Format::Markdown) => answers.markdown(),
        Some(format) => names(&report, format),
        None => answers.table(),
    };
    let files = output.out.iter();
    let saved: Vec<_> = files
        .map(|file| file.write_parts([render(Some(file.format()))].into_iter()))
        .collect();
    output::print(&render(format))?;
    note_doubts(&answers.doubts().collect::<Vec<_>>());
    saved.into_iter().collect::<Result<(), _>>()?;
    Ok(exit_code)
}

/// Prints the nodes on which `--where` holds. That there are none is an answer too.
pub async fn list_matches(
    setup: &Setup<'_>,
    output: &OutputFlags,
    format: Format,
) -> CommandResult {
    let machine_type = setup.machine_type.clone();
    let report = ask(machine_type, &[], setup.fleet, setup.reach, output.verbose).await?;
    output::print(&names(&report, format))?;
    note_doubts(&report.gaps);
    Ok(if report.gaps.is_empty() {
        SUCCESS
    } else {
        INCOMPLETE
    })
}

async fn ask(
    machine_type: Option<String>,
    facts: &[AskedFact],
    fleet: &FleetFlags,
    reach: &ReachFlags,
    verbosity: u8,
) -> CommandResult<Arc<Report>> {
    logging::to_stderr(verbosity);
    let setup = Setup {
        machine_type,
        fleet,
        reach,
        judging: &JudgingFlags::with(GoldenPaths::default(), true, FailOn::Never),
        inquiry: &InquirySettings::default(),
        question: Some(facts),
        cadence: Cadence::Once,
    };
    settle(setup.start()?, verbosity == 0).await
}

fn names(report: &Report, format: Format) -> String {
    let names: Vec<&str> = report.nodes.iter().map(|it| it.name.as_str()).collect();
    match format {
        Format::Names => node_list::one_a_line(&names),
        _ => node_list::folded(&names),
    }
}

fn note_doubts(doubts: &[String]) {
    let (told, rest) = doubts.split_at(doubts.len().min(MOST_DOUBTS));
    for doubt in told {
        output::note(doubt);
    }
    if !rest.is_empty() {
        output::note(&format!(
            "and {}; --json lists them all",
            count(rest.len(), "more reason")
        ));
    }
}
