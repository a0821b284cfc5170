//! `goldiff tpu`.

mod deadline;
mod set_runtime;
mod status;
mod wait;

use std::time::Duration;

use clap::Args;

use super::exit::CommandResult;
use super::values::{deadline, seconds};
use crate::discover::Options;
use crate::discover::cloud_tpu::Tpus;
use deadline::REQUEST_DEADLINE;
use set_runtime::{Restart, Switch};

#[derive(Debug, clap::Subcommand)]
pub enum TpuCommand {
    /// State, health, endpoints and symptoms, and whether each TPU is recoverable
    Status {
        #[command(flatten)]
        which: Which,
        /// Print JSON
        #[arg(long)]
        json: bool,
        /// The general form of --json
        #[arg(short, long, value_parser = ["table", "json"], default_value = "table")]
        output_format: String,
    },
    /// Wait until every TPU is ready, even one that is still queued. Exits 1 on time-out, or at once in a final state
    Wait {
        #[command(flatten)]
        which: Which,
        /// How long to wait
        #[arg(long, value_name = "SECONDS", default_value = "1200", value_parser = seconds)]
        timeout: Duration,
        /// How often to ask
        #[arg(
            long,
            alias = "refresh",
            value_name = "SECONDS",
            default_value = "30",
            value_parser = deadline
        )]
        interval: Duration,
    },
    /// Switch and restart the runtime on every worker. Only the older TPU Node architecture offers
    /// this; TPU VMs do not
    SetRuntime {
        #[arg(id = "runtime", value_name = "VERSION")]
        version: String,
        #[command(flatten)]
        which: Which,
        /// Whether a worker that has this version restarts too
        #[arg(long, default_value = "always")]
        restart: Restart,
        /// Do not ask first
        #[arg(short, long)]
        yes: bool,
    },
}

#[derive(Debug, Args)]
pub struct Which {
    /// A Cloud TPU's name, or `grpc://HOST[:PORT],...` [default: from the environment, else every
    /// TPU of the project]
    #[arg(long, value_name = "NAME")]
    tpu: Option<String>,
    /// The Google Cloud project
    #[arg(long, env = "GOLDIFF_PROJECT")]
    project: Option<String>,
    /// The Google Cloud zone
    #[arg(long, env = "GOLDIFF_ZONE")]
    zone: Option<String>,
}

impl Which {
    async fn find(self) -> CommandResult<Tpus> {
        let options = Options {
            tpu: self.tpu,
            project: self.project,
            zone: self.zone,
            timeout: REQUEST_DEADLINE,
            ..Options::default()
        };
        Ok(Tpus::find(&options).await?)
    }
}

pub async fn run(command: TpuCommand) -> CommandResult {
    match command {
        TpuCommand::Status {
            which,
            json,
            output_format,
        } => status::run(which.find().await?, json || output_format == "json").await,
        TpuCommand::Wait {
            which,
            timeout,
            interval,
        } => wait::run(which.find().await?, timeout, interval).await,
        TpuCommand::SetRuntime {
            version,
            which,
            restart,
            yes,
        } => {
            let switch = Switch::new(version, restart, yes)?;
            switch.run(which.find().await?).await
        }
    }
}
