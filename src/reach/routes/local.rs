//! The route to this machine.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::time::Instant;

use crate::model::{Failure, FailureKind, Target};
use crate::reach::host_route::HostRoute;
use crate::reach::reaper::{Reaper, Supervised};
use crate::reach::resources::Resources;
use crate::reach::route::Route;
use crate::reach::run::{Place, Run};
use crate::reach::script::{Outcome, Script};
use crate::reach::shell::{self, Shell};

pub struct Local {
    resources: Arc<Resources>,
}

impl Local {
    pub fn new(resources: Arc<Resources>) -> Self {
        Self { resources }
    }
}

impl HostRoute for Local {
    fn run<'a>(&'a self, _: &'a Target, script: &'a dyn Script) -> BoxFuture<'a, Outcome> {
        Box::pin(async move {
            let settings = &self.resources.settings;
            let run = Run {
                settings,
                place: &ThisMachine(&self.resources.reaper),
                script,
                deadline: Instant::now() + settings.timeout,
                stays: false,
            };
            run.on_host(&mut None).await
        })
    }
}

pub struct ThisMachine<'a>(pub &'a Reaper);

impl Place for ThisMachine<'_> {
    fn route(&self) -> Route {
        Route::Local
    }

    fn start_shell(&self, sudo: bool) -> BoxFuture<'_, Result<Shell, Failure>> {
        async move { spawn_shell(self.0, sudo) }.boxed()
    }
}

fn spawn_shell(reaper: &Reaper, sudo: bool) -> Result<Shell, Failure> {
    let words = shell::words(sudo);
    let program = words[0];
    let spawned = reaper.command(program).args(&words[1..]).spawn();
    let mut child = spawned.map_err(|error| {
        let kind = if sudo {
            FailureKind::Sudo
        } else {
            FailureKind::Other
        };
        Route::Local.failure(kind, format!("cannot start {program}: {error}"))
    })?;
    Shell::new(
        Route::Local,
        child.stdin.take(),
        child.stdout.take(),
        child.stderr.take(),
        Supervised(child),
    )
}
