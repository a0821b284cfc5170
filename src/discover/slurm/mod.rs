//! Slurm, through one `sinfo` and one `squeue` for the whole cluster.

mod command;
mod error;
mod gres;
mod nodes;
mod queue;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use futures::future::BoxFuture;
use tokio::sync::watch;

use self::command::call;
use self::error::Error;
use self::queue::Queue;
use super::options::Options;
use super::poll::poll;
use super::source::{Presence, Source, SourceError};
use crate::input::{find_program, variable};
use crate::model::{Cluster, Inventory, Listing, Orchestrator, Unchecked};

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
            // A node's instance type and the cluster's name change only when it is configured anew,
            // so they are read once. Both have a fallback, so a failure here is no error.
            let (described, config) = tokio::join!(
                call(options, "scontrol", &["--oneliner", "show", "nodes"]),
                call(options, "scontrol", &["show", "config"])
            );
            let described = described.unwrap_or_default();
            let config = config.unwrap_or_default();
            let name = cluster_name(&config).unwrap_or("slurm");
            Ok(poll(options, inventory, || list(options, name, &described)).await?)
        })
    }
}

fn cluster_name(config: &str) -> Option<&str> {
    config.lines().find_map(|line| {
        let (_, name) = line.strip_prefix("ClusterName")?.split_once('=')?;
        Some(name.trim())
    })
}

/// `described` is the output of `scontrol show nodes`.
async fn list(options: &Options, cluster: &str, described: &str) -> Result<Inventory, Error> {
    let (sinfo, squeue) = tokio::join!(
        call(options, "sinfo", nodes::ARGUMENTS),
        call(options, "squeue", queue::ARGUMENTS)
    );
    let mut unchecked = Vec::new();
    let squeue = squeue.unwrap_or_else(|error| {
        unchecked.push(Unchecked::in_discovery(format!(
            "jobs were not listed: {error}"
        )));
        String::new()
    });
    let mut rows = nodes::parse(&sinfo?);
    if let Some(wanted) = &options.partition {
        if !rows.iter().any(|row| row.is_in(wanted)) {
            let known: BTreeSet<&String> = rows.iter().flat_map(|row| &row.partitions).collect();
            return Err(Error::NoSuchPartition {
                wanted: wanted.clone(),
                with_gpus: known.into_iter().cloned().collect(),
            });
        }
        rows.retain(|row| row.is_in(wanted));
    }
    let queue = Queue::parse(
        &squeue,
        &rows,
        options.partition.as_deref(),
        variable("USER").as_deref(),
    );
    let instance_types = nodes::instance_types(described);
    let targets = rows
        .iter()
        .map(|row| {
            Arc::new(row.target(
                instance_types.get(row.name.as_str()).copied(),
                &options.known_types,
                queue.on(&row.name),
            ))
        })
        .collect();
    let cluster = Cluster {
        name: cluster.into(),
        ..Cluster::default()
    };
    Ok(Inventory {
        cluster,
        listing: Listing::Done,
        targets,
        jobs: queue.jobs,
        unchecked,
        ..Inventory::default()
    })
}
