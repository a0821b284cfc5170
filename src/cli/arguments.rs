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
Examples:
  goldiff --demo                       A recorded cluster; needs nothing
  goldiff                              The live screen, for the cluster that you are pointed at
  goldiff why research/llama           Which rank a hung job waits for, or died first
  goldiff --job 4711 --once            Markdown for a ticket; -o brief is for a chat
  goldiff --once --since 24h           Also what has changed since yesterday
  goldiff get driver.version           Which nodes have which driver
  goldiff --only gpu-xid -o nodes      The nodes with that finding, for clush or scontrol
  goldiff --json --golden goldens/     A gate for CI

Exit codes: 0 all is well, 1 a finding reached --fail-on, 2 it could not run, 3 nodes are incomplete";

const AFTER_HELP_OF_WHY: &str = "\
Examples:
  goldiff why research/llama           The job's page, or Markdown into a pipe
  goldiff why 4711 --stacks -o brief   A Slurm job, with Python stacks, in a few lines
  goldiff why --log slurm-4711.out     A saved log, with no cluster
  goldiff why --dumps traces/          Saved Flight Recorder dumps, with no cluster
  goldiff why finetune --demo          A recorded hang";

const AFTER_HELP_OF_GET: &str = "\
Examples:
  goldiff get driver.version kernel.release
  goldiff get env.NCCL_ALGO --job research/llama
  goldiff get package.rdma-core file./etc/nccl.conf mount./mnt/data --json
  goldiff get service.slurmd sysfs.module/nvidia/version cmdline.iommu

`goldiff reference facts` lists the facts.";

/// Finds the GPU or TPU node or rank that is sick, stuck or unlike its peers, and says what to do.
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
    #[command(after_help = AFTER_HELP_OF_WHY)]
    Why(Box<WhyFlags>),
    /// Ask the fleet for facts, and fold equal answers; nothing is judged
    #[command(after_help = AFTER_HELP_OF_GET)]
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
