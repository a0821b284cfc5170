//! Who is there. A source is a stream of inventories, already reduced to our own types.

pub mod cloud_tpu;
mod detect;
mod hosts;
mod kubernetes;
mod local;
mod slurm;

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub use detect::open;
use futures::future::BoxFuture;
use tokio::sync::watch;

use crate::model::Inventory;

/// Set by the Kubernetes source, and used by the routes that go through the API server.
pub type SharedClient = Arc<OnceLock<kube::Client>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Orchestrator {
    /// The first that is present: Kubernetes, Slurm, Cloud TPU, then plain --nodes
    Auto,
    #[value(alias = "k8s", alias = "gke")]
    Kubernetes,
    Slurm,
    /// Cloud TPU
    Tpu,
    /// Just --nodes, over SSH
    Hosts,
    /// This machine
    Local,
}

#[derive(Clone, Default)]
pub struct Options {
    pub orchestrators: Vec<Orchestrator>,
    /// The source that `--via` implies.
    pub implied: Option<Orchestrator>,
    pub nodes: Vec<String>,
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub namespace: Option<String>,
    pub selector: Option<String>,
    pub workload_container: Option<String>,
    pub partition: Option<String>,
    pub tpu: Option<String>,
    pub project: Option<String>,
    pub zone: Option<String>,
    /// Types that a golden or the user names, to tell them from a Slurm node's other features.
    pub known_types: Vec<String>,
    /// The deadline of one request.
    pub timeout: Duration,
    /// How often a source without watches looks again. None lists once.
    pub refresh: Option<Duration>,
    /// Whether an auth plugin may use the terminal.
    pub may_prompt: bool,
    /// Whether IAP may be used, for which a source may have to ask more.
    pub wants_tunnels: bool,
    pub client: SharedClient,
}

/// Whether a source is there, and how that was told.
enum Presence {
    /// A flag that belongs to it was given.
    Asked(String),
    Found(String),
    Missing(String),
}

trait Source: Sync {
    fn orchestrator(&self) -> Orchestrator;

    /// As reports spell it.
    fn name(&self) -> &'static str;

    /// Quick, and without the network.
    fn presence(&self, options: &Options) -> Presence;

    /// Sends the inventory whenever it changes. An error is the cause and the remedy of never having had one.
    fn run<'a>(
        &self,
        options: &'a Options,
        inventory: &'a watch::Sender<Inventory>,
    ) -> BoxFuture<'a, Result<(), String>>;
}

/// Drives a source that has no watch. After one good listing, a failure keeps it and says that it is old.
async fn poll<F: Future<Output = Result<Inventory, String>>>(
    options: &Options,
    inventory: &watch::Sender<Inventory>,
    list: impl Fn() -> F,
) -> Result<(), String> {
    const POLLING: (Duration, Duration) = (Duration::from_secs(5), Duration::from_mins(1));
    let mut latest = list().await?;
    inventory.send_replace(latest.clone());
    while let Some(refresh) = options.refresh {
        tokio::time::sleep(
            refresh
                .clamp(POLLING.0, POLLING.1)
                .mul_f64(0.9 + fastrand::f64() / 5.0),
        )
        .await;
        let next = match list().await {
            Ok(fresh) => {
                latest = fresh;
                latest.clone()
            }
            Err(error) => Inventory {
                gaps: vec!["the list of nodes is old".into()],
                degraded: vec![error],
                ..latest.clone()
            },
        };
        inventory.send_if_modified(|current| std::mem::replace(current, next.clone()) != next);
    }
    Ok(())
}

/// A pause that doubles with each failure, with jitter so that many clients do not return at once.
fn back_off(failures: u32) -> Duration {
    Duration::from_millis(200 << failures.min(4)).mul_f64(0.5 + fastrand::f64() / 2.0)
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name)
        .ok()
        .filter(|value| !value.trim().is_empty())
}

/// The deepest cause of an error, which is the one that tells.
fn root_cause(error: &dyn std::error::Error) -> String {
    let deepest = std::iter::successors(Some(error), |error| error.source())
        .last()
        .unwrap_or(error)
        .to_string();
    deepest
        .split(" (os error")
        .next()
        .unwrap_or_default()
        .into()
}
