//! Plain hosts: just the names that `--nodes` gives.

use std::sync::Arc;

use futures::future::BoxFuture;
use tokio::sync::watch;

use super::options::Options;
use super::source::{Presence, Source, SourceError};
use crate::model::{Cluster, Inventory, Listing, Node, Orchestrator, Target};

pub struct Hosts;

#[derive(Debug, thiserror::Error)]
#[error(
    "--orchestrator hosts has no hosts to read; name them, as in --nodes 'gpu-[0-15]' or --nodes @FILE"
)]
struct NoHosts;

impl Source for Hosts {
    fn orchestrator(&self) -> Orchestrator {
        Orchestrator::Hosts
    }

    fn presence(&self, options: &Options) -> Presence {
        if options.nodes.is_empty() {
            Presence::Missing("no --nodes".into())
        } else {
            Presence::Found("--nodes".into())
        }
    }

    fn run<'a>(
        &self,
        options: &'a Options,
        inventory: &'a watch::Sender<Inventory>,
    ) -> BoxFuture<'a, Result<(), SourceError>> {
        Box::pin(async move {
            if options.nodes.is_empty() {
                return Err(NoHosts.into());
            }
            inventory.send_replace(of_names("hosts", &Orchestrator::Hosts, &options.nodes));
            Ok(())
        })
    }
}

pub fn of_names(cluster: &str, orchestrator: &Orchestrator, names: &[String]) -> Inventory {
    let target = |name: &String| Target {
        node: Node {
            name: name.clone(),
            orchestrator: orchestrator.clone(),
            ..Node::default()
        },
        ..Target::default()
    };
    Inventory {
        cluster: Cluster {
            name: cluster.into(),
            ..Cluster::default()
        },
        listing: Listing::Done,
        targets: names.iter().map(target).map(Arc::new).collect(),
        ..Inventory::default()
    }
}
