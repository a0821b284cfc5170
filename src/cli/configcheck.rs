//! `goldiff configcheck`: Cluster Health Scanner's command line over the same audit.

use clap::{ArgAction, Args, ValueEnum};

use super::arguments::{FailOn, Fleet, GoldenPaths, Judging, Reach};
use super::source_choice::SourceChoice;
use super::{Outcome, logging, output, setup};
use crate::audit::Cadence;
use crate::report::{self, Format};

#[derive(Debug, Args)]
pub struct Options {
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
    reach: Reach,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum TableFormat {
    Markdown,
    Json,
    Csv,
}

pub async fn run(options: Options) -> Outcome {
    logging::start(options.verbose, false)?;
    let Options {
        machine_type,
        orchestrator,
        nodes,
        skip_diff,
        workload_container,
        goldens,
        fail_on,
        ..
    } = options;
    // The original takes the container's name on Slurm too, and ignores it there.
    let workload_container =
        workload_container.filter(|_| orchestrator != Some(SourceChoice::Slurm));
    let fleet = Fleet {
        nodes,
        orchestrator: orchestrator.into_iter().collect(),
        workload_container,
        ..Fleet::default()
    };
    let judging = Judging {
        goldens,
        skip_diff,
        baseline: None,
        fail_on,
        max_unknown: 0,
        require_golden: false,
    };
    let audit = setup::start(
        Some(machine_type),
        &fleet,
        &options.reach,
        &judging,
        Cadence::Once,
    )?;
    let report = output::settle(audit, options.verbose == 0).await?;
    let format = match options.output_format {
        TableFormat::Markdown => Format::Markdown,
        TableFormat::Json => Format::Json,
        TableFormat::Csv => Format::Csv,
    };
    output::print(&report::configcheck::render(&report, format, !skip_diff))
        .map(|_| report.exit_code)
}
