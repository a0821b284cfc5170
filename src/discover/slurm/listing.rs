//! Makes one inventory of what Slurm's commands printed.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::config::Config;
use super::error::Error;
use super::nodes::{self, SlurmNode};
use super::occupancy::{self, Viewer};
use super::partitions::Partitions;
use super::queue::Queue;
use crate::discover::options::Options;
use crate::model::{Cluster, Inventory, Listing, SlurmAccess, Unchecked, nodeset};

pub struct Printed<'a> {
    pub sinfo: Vec<Vec<&'a str>>,
    pub squeue: Result<Vec<Vec<&'a str>>, &'a Error>,
    pub partitions: Partitions<'a>,
}

/// `uid` is that of the user who runs goldiff.
pub fn inventory(
    printed: &Printed,
    config: &Config,
    options: &Options,
    uid: u32,
) -> Result<Inventory, Error> {
    let all = nodes::parse(&printed.sinfo, config, &options.known_types);
    let nodes = with_gpus(all, options.partition.as_deref())?;
    let queue = Queue::parse(printed.squeue.as_deref().unwrap_or_default(), &nodes);
    let viewer = Viewer {
        uid,
        sees_every_job: uid == 0 || !config.hides_jobs,
    };
    let mut inventory = Inventory {
        cluster: Cluster {
            name: config.cluster_name.clone(),
            ..Cluster::default()
        },
        listing: Listing::Done,
        jobs: queue.jobs(&nodes, options.partition.as_deref()),
        ..Inventory::default()
    };
    let mut with_hidden_jobs = Vec::new();
    for node in &nodes {
        let access = SlurmAccess {
            partitions: printed.partitions.in_order(&node.partitions),
            ..occupancy::of(node, &queue.running_on(&node.name), &viewer)
        };
        if access.has_hidden_jobs {
            with_hidden_jobs.push(&node.name);
        }
        inventory.targets.push(Arc::new(node.target(access)));
    }

    let mut omissions = Vec::new();
    if let Err(error) = printed.squeue {
        let unlisted = format!("jobs were not listed: {error}");
        if options.job.is_some() {
            inventory.gaps.push(unlisted.clone());
        }
        omissions.push(unlisted);
    } else if !viewer.sees_every_job && !with_hidden_jobs.is_empty() {
        let set = nodeset::fold(with_hidden_jobs);
        omissions.push(format!(
            "jobs on {set} were not listed: Slurm shows you only your own (PrivateData=jobs)"
        ));
    }
    if nodes.iter().any(|node| node.gpus == 0) {
        omissions.push("Slurm has no GPU GRES for these nodes, so it does not say how many GPUs each should have".into());
    }
    inventory.unchecked = omissions.into_iter().map(Unchecked::in_discovery).collect();
    Ok(inventory)
}

/// The nodes in `partitions` that have GPUs, or that may have them where no GRES tells.
fn with_gpus(mut nodes: Vec<SlurmNode>, partitions: Option<&str>) -> Result<Vec<SlurmNode>, Error> {
    let is_wanted = |node: &SlurmNode| partitions.is_none_or(|wanted| node.is_in(wanted));
    let site_has_gres = nodes.iter().any(|node| node.gpus > 0);
    let wanted_has_gres = nodes.iter().any(|node| node.gpus > 0 && is_wanted(node));
    if wanted_has_gres {
        nodes.retain(|node| node.gpus > 0);
    } else if site_has_gres {
        nodes.retain(|node| node.gpus > 0 || node.is_of_an_accelerator_type);
    }
    let Some(wanted) = partitions else {
        return Ok(nodes);
    };
    if !nodes.iter().any(is_wanted) {
        let known: BTreeSet<&String> = nodes.iter().flat_map(|node| &node.partitions).collect();
        return Err(Error::NoSuchPartition {
            wanted: wanted.into(),
            with_gpus: known.into_iter().cloned().collect(),
        });
    }
    nodes.retain(is_wanted);
    for node in &mut nodes {
        node.keep_partitions(wanted);
    }
    Ok(nodes)
}
