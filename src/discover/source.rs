//! What every source of nodes and jobs can do.

use futures::future::BoxFuture;
use tokio::sync::watch;

use super::options::Options;
use crate::model::{Inventory, Orchestrator};

/// A source's own error type, boxed so that all sources fit in one list.
pub type SourceError = Box<dyn std::error::Error + Send + Sync>;

/// Whether a source is there, and how that was told.
pub enum Presence {
    /// This flag, which belongs to the source, was given.
    Asked(String),
    Found(String),
    Missing(String),
    /// The source is always there, and so is used only when the user names it.
    OnlyByName,
}

pub trait Source: Sync {
    fn orchestrator(&self) -> Orchestrator;

    /// This must be quick, and must not use the network.
    fn presence(&self, options: &Options) -> Presence;

    /// Sends the inventory whenever it changes. An error means that the source has given up.
    fn run<'a>(
        &self,
        options: &'a Options,
        inventory: &'a watch::Sender<Inventory>,
    ) -> BoxFuture<'a, Result<(), SourceError>>;
}
