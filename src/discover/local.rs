//! This machine. It is only ever chosen by name.

use futures::future::BoxFuture;
use tokio::sync::watch;

use super::{Options, Orchestrator, Presence, Source, hosts};
use crate::model::Inventory;

pub struct Local;

impl Source for Local {
    fn orchestrator(&self) -> Orchestrator {
        Orchestrator::Local
    }

    fn name(&self) -> &'static str {
        "local"
    }

    fn presence(&self, _: &Options) -> Presence {
        Presence::Missing(String::new())
    }

    fn run<'a>(
        &self,
        _: &'a Options,
        inventory: &'a watch::Sender<Inventory>,
    ) -> BoxFuture<'a, Result<(), String>> {
        let name = rustix::system::uname()
            .nodename()
            .to_string_lossy()
            .into_owned();
        inventory.send_replace(hosts::of_names(
            &name.clone(),
            &crate::model::Orchestrator::Local,
            &[name],
        ));
        Box::pin(async { Ok(()) })
    }
}
