//! Plain hosts: just the names that `--nodes` gives.

use std::sync::Arc;

use futures::future::BoxFuture;
use tokio::sync::watch;

use super::{Options, Orchestrator, Presence, Source};
use crate::model::{Cluster, Inventory, Listing, Node, Target};

pub struct Hosts;

impl Source for Hosts {
    fn orchestrator(&self) -> Orchestrator {
        Orchestrator::Hosts
    }

    fn name(&self) -> &'static str {
        "hosts"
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
    ) -> BoxFuture<'a, Result<(), String>> {
        Box::pin(async move {
            if options.nodes.is_empty() {
                return Err(
                    "--orchestrator hosts has no hosts to read; name them, as in --nodes 'gpu-[0-15]' or --nodes @FILE"
                        .into(),
                );
            }
            inventory.send_replace(of_names(
                "hosts",
                &crate::model::Orchestrator::Hosts,
                &options.nodes,
            ));
            Ok(())
        })
    }
}

pub fn of_names(
    cluster: &str,
    orchestrator: &crate::model::Orchestrator,
    names: &[String],
) -> Inventory {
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
