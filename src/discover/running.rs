//! One source, run as a task of its own.

use tokio::sync::watch;
use tokio::task::JoinSet;

use super::options::Options;
use super::source::Source;
use crate::model::{Inventory, Orchestrator};

/// Dropping this stops the source.
pub struct RunningSource {
    pub orchestrator: Orchestrator,
    pub inventory: watch::Receiver<Inventory>,
    _task: JoinSet<()>,
}

impl RunningSource {
    pub fn start(source: &'static dyn Source, options: &Options) -> Self {
        let (sender, inventory) = watch::channel(Inventory::default());
        let mut task = JoinSet::new();
        task.spawn(run(source, options.clone(), sender));
        Self {
            orchestrator: source.orchestrator(),
            inventory,
            _task: task,
        }
    }
}

async fn run(source: &'static dyn Source, options: Options, inventory: watch::Sender<Inventory>) {
    let orchestrator = source.orchestrator();
    tracing::info!(source = orchestrator.name(), "listing nodes and jobs");
    if let Err(error) = source.run(&options, &inventory).await {
        let error = error.to_string();
        tracing::info!(source = orchestrator.name(), error, "the source gave up");
        inventory.send_replace(Inventory::failed(error));
    }
    // The sender is kept open, so that a closed channel always means a panic.
    inventory.closed().await;
}
