//! `goldiff configcheck`: Cluster Health Scanner's command line over the same audit.

use clap::{ArgAction, Args, ValueEnum};

use super::exit::CommandResult;
use super::flags::{FleetFlags, GoldenPaths, JudgingFlags, ReachFlags};
use super::settle::settle;
use super::setup::Setup;
use super::source_choice::SourceChoice;
use super::values::FailOn;
use super::{logging, output};
use crate::audit::Cadence;
use crate::audit::inquiry::InquirySettings;
use crate::report::{self, Format};

#[derive(Debug, Args)]
pub struct ConfigcheckFlags {
    /// In any letter case
    machine_type: String,
    /// gke or slurm [default: whichever is present]
    #[arg(short, long, ignore_case = true, hide_possible_values = true)]
    orchestrator: Option<SourceChoice>,
    /// Only these nodes; may repeat
    #[arg(short, long, value_name = "SET")]
    nodes: Vec<String>,
    /// Show bare values
    #[arg(long = "skip_diff", visible_alias = "nodiff", alias = "skip-diff")]
    skip_diff: bool,
    /// Accepted; nodes are always read in parallel
    #[arg(long = "run_async", visible_alias = "async")]
    run_async: bool,
    /// That container, where a pod has it, instead of those that hold GPUs
    #[arg(
        long = "workload_container",
        alias = "workload-container",
        value_name = "NAME"
    )]
    workload_container: Option<String>,
    /// The form of the table
    #[arg(
        long = "output_format",
        alias = "output-format",
        default_value = "markdown",
        ignore_case = true
    )]
    output_format: TableFormat,
    /// Like the original, it exits 0 on drift unless this is given
    #[arg(
        long,
        value_name = "SEVERITY",
        default_value = "never",
        ignore_case = true
    )]
    fail_on: FailOn,
    /// Log to stderr
    #[arg(short, long, action = ArgAction::Count)]
    verbose: u8,
    #[command(flatten)]
    goldens: GoldenPaths,
    #[command(flatten)]
    reach: ReachFlags,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum TableFormat {
    Markdown,
    Json,
    Csv,
}

pub async fn run(flags: ConfigcheckFlags) -> CommandResult {
    logging::to_stderr(flags.verbose);
    // The original takes the container's name on Slurm too, and ignores it there.
    let workload_container = match flags.orchestrator {
        Some(SourceChoice::Slurm) => None,
        _ => flags.workload_container,
    };
    let setup = Setup {
        inquiry: &InquirySettings::default(),
        machine_type: Some(flags.machine_type),
        fleet: &FleetFlags {
            nodes: flags.nodes,
            orchestrator: Vec::from_iter(flags.orchestrator),
            workload_container,
            ..FleetFlags::default()
        },
        reach: &flags.reach,
        judging: &JudgingFlags::with(flags.goldens, flags.skip_diff, flags.fail_on),
        question: None,
        cadence: Cadence::Once,
    };
    let report = settle(setup.start()?, flags.verbose == 0).await?;
    let format = match flags.output_format {
        TableFormat::Markdown => Format::Markdown,
        TableFormat::Json => Format::Json,
        TableFormat::Csv => Format::Csv,
    };
    let table = report::configcheck::render(&report, format, !flags.skip_diff);
    output::print(&table)?;
    Ok(report.exit_code)
}
