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
use crate::reach::run::{Run, ShellSite};
use crate::reach::script::{Delivery, Script};
use crate::reach::shell::{self, Shell};

pub struct LocalRoute {
    resources: Arc<Resources>,
}

impl LocalRoute {
    pub fn new(resources: Arc<Resources>) -> Self {
        Self { resources }
    }
}

impl HostRoute for LocalRoute {
    fn run<'a>(&'a self, _: &'a Target, script: &'a dyn Script) -> BoxFuture<'a, Delivery> {
        Box::pin(async move {
            let settings = &self.resources.settings;
            let run = Run {
                settings,
                site: &ThisMachine(&self.resources.reaper),
                script,
                deadline: Instant::now() + settings.timeout,
                stays: false,
            };
            run.on_host(&mut None).await
        })
    }
}

struct ThisMachine<'a>(&'a Reaper);

impl ShellSite for ThisMachine<'_> {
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

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::reach::script::contains;
    use crate::reach::settings::RouteSettings;

    /// Runs these commands between a start line and an end line.
    struct Framed(&'static str);

    impl Script for Framed {
        fn functions(&self) -> &'static str {
            "say() { echo \"$@\"; }\n"
        }

        fn call(&self, nonce: &str) -> String {
            format!("say {nonce} start; {}; say {nonce} end", self.0)
        }

        fn has_started(&self, nonce: &str, output: &[u8]) -> bool {
            contains(output, &format!("{nonce} start"))
        }

        fn end_marker(&self, nonce: &str) -> String {
            format!("{nonce} end\n")
        }

        fn max_bytes(&self) -> usize {
            1 << 20
        }
    }

    async fn run(commands: &'static str, time: Duration, kept: &mut Option<Shell>) -> Delivery {
        let reaper = Reaper::start().unwrap();
        let settings = RouteSettings {
            timeout: time,
            ..RouteSettings::default()
        };
        let run = Run {
            settings: &settings,
            site: &ThisMachine(&reaper),
            script: &Framed(commands),
            deadline: Instant::now() + time,
            stays: true,
        };
        run.on_host(kept).await
    }

    const AMPLE: Duration = Duration::from_mins(1);

    #[tokio::test]
    async fn a_whole_run_leaves_its_shell_for_the_next() {
        let mut kept = None;
        let output = run("echo hello", AMPLE, &mut kept).await.unwrap();
        let expected = format!("{0} start\nhello\n{0} end\n", output.nonce);
        assert_eq!(output.bytes, expected.as_bytes());
        assert_eq!(output.cut_short, None);
        assert!(kept.is_some());
    }

    #[tokio::test]
    async fn a_shell_that_exits_0_before_the_end_marker_is_cut_short_and_not_kept() {
        let mut kept = None;
        let output = run("echo part; exit 0", AMPLE, &mut kept).await.unwrap();
        assert!(output.bytes.ends_with(b"part\n"));
        assert_eq!(output.cut_short.unwrap().kind, FailureKind::Lost);
        assert!(kept.is_none());
    }

    #[tokio::test]
    async fn what_arrived_before_the_deadline_is_kept() {
        let time = Duration::from_secs(2);
        let output = run("echo part; sleep 60", time, &mut None).await.unwrap();
        assert!(output.bytes.ends_with(b"part\n"));
        assert_eq!(output.cut_short.unwrap().what, "local: no answer in 2 s");
    }
}
