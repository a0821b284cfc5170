//! The flags of an audit, in the groups that subcommands share.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, Args, ColorChoice};
use jiff::SignedDuration;

use super::source_choice::SourceChoice;
use super::values::{FailOn, age, deadline, namespace, seconds};
use crate::judge::CheckGlob;
use crate::model::Scope;
use crate::model::condition::Condition;
use crate::reach::Via;
use crate::report::Format;
use crate::report::file::OutFile;

#[derive(Debug, Args)]
pub struct AuditFlags {
    #[command(flatten)]
    pub output: OutputFlags,
    #[command(flatten)]
    pub fleet: FleetFlags,
    #[command(flatten)]
    pub reach: ReachFlags,
    #[command(flatten)]
    pub judging: JudgingFlags,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Output")]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub struct OutputFlags {
    /// Print Markdown and exit. The default when stdout is not a terminal
    #[arg(long)]
    pub once: bool,
    /// Print JSON and exit
    #[arg(long)]
    pub json: bool,
    /// Print in this format and exit
    #[arg(short, long, value_name = "FORMAT", ignore_case = true)]
    pub output_format: Option<Format>,
    /// Markdown with every finding in full, and no bound on its size
    #[arg(long)]
    pub all: bool,
    /// Keep running: after every sweep and change, print a line of --json or any -o events, and
    /// write --out again
    #[arg(long, conflicts_with_all = ["once", "from", "demo"])]
    pub watch: bool,
    /// Also write the report there, in the format of its extension (.md, .json, .csv, .xml,
    /// .prom); may repeat
    #[arg(long, value_name = "FILE", value_parser = |path: &str| OutFile::new(path.into()))]
    pub out: Vec<OutFile>,
    /// Do not store this run for --since and `goldiff history`
    #[arg(long, env = "GOLDIFF_NO_HISTORY", value_parser = clap::builder::BoolishValueParser::new())]
    pub no_history: bool,
    /// Colours on the screen
    #[arg(
        long,
        value_name = "WHEN",
        default_value = "auto",
        env = "GOLDIFF_COLOR"
    )]
    pub color: ColorChoice,
    /// Log to stderr, or to a file under the screen; twice for more
    #[arg(short, long, action = ArgAction::Count)]
    pub verbose: u8,
}

#[derive(Debug, Default, Args)]
#[command(next_help_heading = "Which nodes")]
pub struct FleetFlags {
    /// Only these: a,b or gpu-[0-15,20] or @FILE; may repeat
    #[arg(short = 'w', long, value_name = "SET")]
    pub nodes: Vec<String>,
    /// Only nodes where it holds: KEY=VALUE, !=, <, <=, >, >= (as versions) or ~REGEX; may repeat
    #[arg(long = "where", value_name = "TEST", value_parser = Condition::parse)]
    pub conditions: Vec<Condition>,
    /// Read and judge only hosts, or only workloads
    #[arg(long, ignore_case = true)]
    pub scope: Option<Scope>,
    /// The type of nodes that no scheduler gives one, as under --orchestrator local or hosts
    #[arg(
        long = "machine-type",
        value_name = "NAME",
        value_parser = clap::builder::NonEmptyStringValueParser::new(),
        conflicts_with_all = ["from", "demo"]
    )]
    pub given_type: Option<String>,
    /// Only this job's nodes and workloads: its id, or its name where that is unique
    #[arg(long)]
    pub job: Option<String>,
    /// Where nodes are listed; several as k8s,slurm [default: auto]
    #[arg(
        long,
        value_name = "SOURCE",
        value_delimiter = ',',
        ignore_case = true,
        env = "GOLDIFF_ORCHESTRATOR"
    )]
    pub orchestrator: Vec<SourceChoice>,
    /// Only this namespace's workloads [default: every one that you may read]
    #[arg(short, long, value_parser = namespace)]
    pub namespace: Option<String>,
    /// As in kubectl
    #[arg(long)]
    pub context: Option<String>,
    /// As in kubectl
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// A label selector for nodes
    #[arg(short = 'l', long)]
    pub selector: Option<String>,
    /// That container, where a pod has it, instead of those that hold accelerators
    #[arg(long, value_name = "NAME")]
    pub workload_container: Option<String>,
    /// Only this Slurm partition
    #[arg(long, value_name = "NAME")]
    pub partition: Option<String>,
    /// A Cloud TPU's name, or `grpc://HOST[:PORT],...`
    #[arg(long, value_name = "NAME")]
    pub tpu: Option<String>,
    /// Judge a saved JSON report instead of a cluster
    #[arg(
        long,
        value_name = "FILE",
        conflicts_with_all = ["namespace", "selector", "partition", "tpu"]
    )]
    pub from: Option<PathBuf>,
    /// Judge the embedded recording instead of a cluster
    #[arg(long, conflicts_with_all = ["from", "namespace", "selector", "partition", "tpu"])]
    pub demo: bool,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "How to reach them")]
pub struct ReachFlags {
    /// The route to the nodes
    #[arg(
        long,
        value_name = "ROUTE",
        default_value = "auto",
        ignore_case = true,
        env = "GOLDIFF_VIA"
    )]
    pub via: Via,
    /// Log in as this user
    #[arg(long, value_name = "USER", env = "GOLDIFF_SSH_USER")]
    pub ssh_user: Option<String>,
    /// Use this file instead of your ssh config
    #[arg(long, value_name = "FILE", env = "GOLDIFF_SSH_CONFIG")]
    pub ssh_config: Option<PathBuf>,
    /// Read as root through `sudo -n`, which never prompts
    #[arg(long, env = "GOLDIFF_SUDO", value_parser = clap::builder::BoolishValueParser::new())]
    pub sudo: bool,
    /// Never exec into a driver, device-plugin or DCGM pod to see an idle node
    #[arg(
        long,
        env = "GOLDIFF_NO_SYSTEM_PODS",
        value_parser = clap::builder::BoolishValueParser::new()
    )]
    pub no_system_pods: bool,
    /// The Google Cloud project [default: each node's own]
    #[arg(long, env = "GOLDIFF_PROJECT")]
    pub project: Option<String>,
    /// The Google Cloud zone [default: each node's own]
    #[arg(long, env = "GOLDIFF_ZONE")]
    pub zone: Option<String>,
    /// The Slurm account of --via srun on idle nodes [default: as for srun]
    #[arg(long, value_name = "NAME", env = "GOLDIFF_ACCOUNT")]
    pub account: Option<String>,
    /// The Slurm QOS of --via srun on idle nodes [default: as for srun]
    #[arg(long, value_name = "NAME", env = "GOLDIFF_QOS")]
    pub qos: Option<String>,
    /// The image of --via debug-pod; it needs sh, sleep and chroot
    #[arg(
        long,
        value_name = "IMAGE",
        default_value = "busybox:1.36",
        env = "GOLDIFF_DEBUG_IMAGE"
    )]
    pub debug_image: String,
    /// Where --via debug-pod creates its objects [default: --namespace, or the context's]
    #[arg(
        long,
        value_name = "NAMESPACE",
        value_parser = namespace,
        env = "GOLDIFF_DEBUG_NAMESPACE"
    )]
    pub debug_namespace: Option<String>,
    /// A node's deadline
    #[arg(
        long,
        value_name = "SECONDS",
        default_value = "30",
        value_parser = deadline,
        env = "GOLDIFF_TIMEOUT"
    )]
    pub timeout: Duration,
    /// Nodes at once
    #[arg(
        long,
        value_name = "N",
        default_value = "64",
        value_parser = clap::value_parser!(u16).range(1..),
        env = "GOLDIFF_CONCURRENCY"
    )]
    pub concurrency: u16,
    /// How often the screen and --watch read every node again
    #[arg(
        long,
        value_name = "SECONDS",
        default_value = "30",
        value_parser = seconds,
        env = "GOLDIFF_REFRESH"
    )]
    pub refresh: Duration,
    /// Read twice, this far apart, and judge counters and activity by their rise [why: 2, and up to
    /// 12 while nothing moves]
    #[arg(long, value_name = "SECONDS", value_parser = deadline)]
    pub sample: Option<Duration>,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "How to judge")]
pub struct JudgingFlags {
    #[command(flatten)]
    pub goldens: GoldenPaths,
    /// Judge only these fact keys and rule ids, as driver.* or gpu-xid; may repeat
    #[arg(long, value_name = "GLOB", value_delimiter = ',', value_parser = CheckGlob::parse)]
    pub only: Vec<CheckGlob>,
    /// Judge all but these; may repeat
    #[arg(long, value_name = "GLOB", value_delimiter = ',', value_parser = CheckGlob::parse)]
    pub except: Vec<CheckGlob>,
    /// Show facts and judge nothing
    #[arg(long, conflicts_with_all = ["baseline", "since", "only", "except"])]
    pub skip_diff: bool,
    /// Also report what changed since that JSON report
    #[arg(long, value_name = "FILE")]
    pub baseline: Option<PathBuf>,
    /// Also report what changed since each node's newest stored reading of at least this age, as 24h
    #[arg(long, value_name = "AGE", value_parser = age, conflicts_with_all = ["baseline", "from", "demo"])]
    pub since: Option<SignedDuration>,
    /// The least severity that exits 1
    #[arg(
        long,
        value_name = "SEVERITY",
        default_value = "warning",
        ignore_case = true,
        env = "GOLDIFF_FAIL_ON"
    )]
    pub fail_on: FailOn,
    /// How many incomplete nodes may pass
    #[arg(
        long,
        value_name = "N",
        default_value = "0",
        env = "GOLDIFF_MAX_UNKNOWN"
    )]
    pub max_unknown: usize,
    /// A node whose type has no golden is incomplete
    #[arg(
        long,
        env = "GOLDIFF_REQUIRE_GOLDEN",
        value_parser = clap::builder::BoolishValueParser::new()
    )]
    pub require_golden: bool,
}

#[derive(Debug, Default, Args)]
pub struct GoldenPaths {
    /// A file, or a folder's *.toml; it replaces the shipped golden of each type that it names; may
    /// repeat
    #[arg(long, value_name = "PATH", env = "GOLDIFF_GOLDEN")]
    pub golden: Vec<PathBuf>,
    /// Whether they come from the command line, and not from a variable or the config file.
    #[arg(skip)]
    pub are_typed_in: bool,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "--json and --output-format ask for different formats; keep one, and add --out FILE for the other"
)]
pub struct TwoFormats;

impl OutputFlags {
    pub fn chosen_format(&self) -> Result<Option<Format>, TwoFormats> {
        match self.output_format {
            None | Some(Format::Json) if self.json => Ok(Some(Format::Json)),
            Some(_) if self.json => Err(TwoFormats),
            chosen => Ok(chosen),
        }
    }
}

impl JudgingFlags {
    pub fn has_baseline(&self) -> bool {
        self.baseline.is_some() || self.since.is_some()
    }

    /// For a subcommand that has only these of the flags.
    pub fn with(goldens: GoldenPaths, skip_diff: bool, fail_on: FailOn) -> Self {
        Self {
            goldens,
            skip_diff,
            only: Vec::new(),
            except: Vec::new(),
            baseline: None,
            since: None,
            fail_on,
            max_unknown: 0,
            require_golden: false,
        }
    }
}
