//! Kubernetes: nodes, pods and jobs, listed once and then watched.
//!
//! `session` decides which feeds to follow, and starts a `watch` for each. `node`, `pod` and `owner`
//! trim the objects as they arrive, `store` holds them, and `targets` and `jobs` make the inventory.

mod allocatable;
mod api;
mod blind_spots;
mod client;
mod cohesion;
mod error;
mod feed;
mod job_state;
mod jobs;
mod kinds;
mod labels;
mod launch;
mod lineage;
mod login;
pub mod logs;
mod lookout;
mod message;
mod node;
mod owner;
mod owner_tree;
#[cfg(test)]
mod peer_tests;
mod plugin;
mod plugin_guard;
mod pod;
mod pod_state;
mod reference;
mod refusal;
mod resources;
mod reviews;
mod rights;
mod session;
mod store;
mod targets;
#[cfg(test)]
mod tests;
mod watch;

use futures::future::BoxFuture;

use super::options::Options;
use super::source::{Presence, Source, SourceError};
use crate::model::{Inventory, Orchestrator};

pub struct Kubernetes;

impl Source for Kubernetes {
    fn orchestrator(&self) -> Orchestrator {
        Orchestrator::Kubernetes
    }

    fn presence(&self, options: &Options) -> Presence {
        let flags = [
            ("--kubeconfig", options.kubeconfig.is_some()),
            ("--context", options.context.is_some()),
            ("--namespace", options.namespace.is_some()),
            ("--selector", options.selector.is_some()),
            ("--workload-container", options.workload_container.is_some()),
        ];
        if let Some((flag, _)) = flags.into_iter().find(|(_, is_given)| *is_given) {
            Presence::Asked(flag.into())
        } else if !client::kubeconfigs(options).is_empty() {
            Presence::Found("a kubeconfig".into())
        } else if client::has_service_account() {
            Presence::Found("a service account in the cluster".into())
        } else {
            Presence::Missing("no kubeconfig".into())
        }
    }

    fn run<'a>(
        &self,
        options: &'a Options,
        inventory: &'a tokio::sync::watch::Sender<Inventory>,
    ) -> BoxFuture<'a, Result<(), SourceError>> {
        Box::pin(async { Ok(session::run(options, inventory).await?) })
    }
}
