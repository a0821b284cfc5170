//! The whole command line. Help, completions and the man page are made from it.

use clap::Parser;

use super::configcheck::ConfigcheckFlags;
use super::flags::AuditFlags;
use super::get::GetFlags;
use super::golden::GoldenCommand;
use super::history::HistoryFlags;
use super::reference::ReferencePage;
use super::tpu::TpuCommand;
use super::why::WhyFlags;

const AFTER_HELP: &str = "\
Exit codes:
  0  Nothing reached --fail-on, and every node was read
  1  A finding reached --fail-on
  2  It could not run
  3  No such finding, but nodes are incomplete

Examples:
  goldiff --demo                          A recorded cluster; needs nothing
  goldiff a3-megagpu-8g --golden goldens/ The live screen for one machine type
  goldiff --job research/llama --once     Markdown about one job, for a ticket
  goldiff why research/llama              Which rank a hung job waits for
  goldiff --job ml/train -o brief         The same in a few lines, as a tenant may run it
  goldiff --orchestrator slurm --via srun A Slurm cluster, without a login
  goldiff get driver.version              Which nodes have which driver
  goldiff --only gpu-xid -o nodes         The nodes with that finding, for clush or scontrol
  goldiff --once --since 24h              Also what has changed since yesterday
  goldiff --json --fail-on error          A gate for CI";

/// Finds the GPU or TPU node whose driver, NCCL or settings differ from the golden config or from
/// its peers.
#[derive(Debug, Parser)]
#[command(
    name = "goldiff",
    version,
    after_help = AFTER_HELP,
    args_conflicts_with_subcommands = true,
    max_term_width = 110
)]
pub struct Arguments {
    /// Only this type, in any letter case [default: every node with an accelerator]
    pub machine_type: Option<String>,
    #[command(flatten)]
    pub audit: AuditFlags,
    #[command(subcommand)]
    pub subcommand: Option<Subcommand>,
}

#[derive(Debug, clap::Subcommand)]
pub enum Subcommand {
    /// Name the rank that a hung job waits for, or the first cause of a dead one
    Why(Box<WhyFlags>),
    /// Ask the fleet for facts, and fold equal answers; nothing is judged
    Get(Box<GetFlags>),
    /// List the stored runs of this cluster, which --since compares with
    History(HistoryFlags),
    /// Cluster Health Scanner's command, with its own flags and tables
    Configcheck(Box<ConfigcheckFlags>),
    /// List, show, check or capture golden configs
    #[command(subcommand)]
    Golden(GoldenCommand),
    /// Ask about Cloud TPUs, wait for them, or switch their runtime
    #[command(subcommand)]
    Tpu(TpuCommand),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man,
    /// Print a reference page, a JSON Schema, the probe or a Kubernetes role
    Reference { page: ReferencePage },
}
