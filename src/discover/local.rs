//! This machine. It is only ever chosen by name.

use futures::future::BoxFuture;
use tokio::sync::watch;

use super::hosts;
use super::options::Options;
use super::source::{Presence, Source, SourceError};
use crate::input;
use crate::model::{Inventory, Orchestrator};

pub struct Local;

impl Source for Local {
    fn orchestrator(&self) -> Orchestrator {
        Orchestrator::Local
    }

    fn presence(&self, _: &Options) -> Presence {
        Presence::OnlyByName
    }

    fn run<'a>(
        &self,
        _: &'a Options,
        inventory: &'a watch::Sender<Inventory>,
    ) -> BoxFuture<'a, Result<(), SourceError>> {
        // A pod has a host name of its own, and Slurm's name for a node need not be the host's.
        let name = input::variable("GOLDIFF_NODE_NAME").unwrap_or_else(|| {
            rustix::system::uname()
                .nodename()
                .to_string_lossy()
                .into_owned()
        });
        inventory.send_replace(hosts::of_names(
            &name.clone(),
            &Orchestrator::Local,
            &[name],
        ));
        Box::pin(async { Ok(()) })
    }
}
