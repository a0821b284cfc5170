//! Slurm, through one `sinfo` and one `squeue` for the whole cluster.

mod command;
mod config;
mod error;
mod gres;
mod layout;
mod listing;
mod nodes;
mod occupancy;
pub mod output;
mod partitions;
mod queue;
#[cfg(test)]
mod tests;

use std::path::Path;

use futures::future::BoxFuture;
use tokio::sync::watch;

use self::command::call;
use self::config::Config;
use self::error::Error;
use self::layout::Layout;
use self::listing::Printed;
use self::partitions::Partitions;
use super::options::Options;
use super::poll::poll;
use super::source::{Presence, Source, SourceError};
use crate::input::{find_program, variable};
use crate::model::{Inventory, Orchestrator};

pub struct Slurm;

impl Source for Slurm {
    fn orchestrator(&self) -> Orchestrator {
        Orchestrator::Slurm
    }

    fn presence(&self, options: &Options) -> Presence {
        // A client without any configuration is only a package that happens to be installed.
        let is_configured = ["SLURM_CONF", "SLURM_CONF_SERVER"]
            .into_iter()
            .any(|name| variable(name).is_some())
            || [
                "/etc/slurm/slurm.conf",
                "/etc/slurm-llnl/slurm.conf",
                "/run/slurm/conf/slurm.conf",
            ]
            .into_iter()
            .any(|path| Path::new(path).exists());
        // A site's own build knows where its configuration is.
        let is_own_build = |path: &Path| !path.starts_with("/usr/bin") && !path.starts_with("/bin");
        if options.partition.is_some() {
            Presence::Asked("--partition".into())
        } else if find_program("sinfo").is_some_and(|path| is_configured || is_own_build(&path)) {
            Presence::Found("sinfo is installed".into())
        } else {
            Presence::Missing("no Slurm".into())
        }
    }

    fn run<'a>(
        &self,
        options: &'a Options,
        inventory: &'a watch::Sender<Inventory>,
    ) -> BoxFuture<'a, Result<(), SourceError>> {
        Box::pin(async move {
            let config = Config::read(options).await;
            Ok(poll(options, inventory, || list(options, &config)).await?)
        })
    }
}

async fn list(options: &Options, config: &Config) -> Result<Inventory, Error> {
    let layout = Layout::random();
    let node_format = layout.format(nodes::FIELDS);
    let job_format = layout.format(queue::FIELDS);
    let every_node = ["-h", "-a", "-N", "-O", &node_format];
    let every_job = ["-h", "-a", "-t", "all", "-O", &job_format];
    let (sinfo, squeue, partitions) = tokio::join!(
        call(options, "sinfo", &every_node),
        call(options, "squeue", &every_job),
        call(options, "scontrol", partitions::ARGUMENTS)
    );
    let sinfo = sinfo?;
    // Without their settings, a node's partitions are tried in the order in which sinfo has them.
    let partitions = partitions.unwrap_or_default();
    let printed = Printed {
        sinfo: layout.rows(&sinfo),
        squeue: squeue.as_ref().map(|output| layout.rows(output)),
        partitions: Partitions::parse(&partitions),
    };
    let uid = rustix::process::getuid().as_raw();
    listing::inventory(&printed, config, options, uid)
}
