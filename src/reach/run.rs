//! One run of a script in one place, under its deadline.

use std::time::Duration;

use futures::future::BoxFuture;
use tokio::time::{Instant, timeout_at};

use super::route::Route;
use super::script::{Delivery, Output, Script, new_nonce};
use super::settings::RouteSettings;
use super::shell::Shell;
use crate::model::{Failure, FailureKind};

/// Somewhere that a shell can be started now.
pub trait ShellSite: Sync {
    fn route(&self) -> Route;

    fn start_shell(&self, sudo: bool) -> BoxFuture<'_, Result<Shell, Failure>>;
}

/// Each method uses the shell in `kept` if there is one, and leaves a shell there only if that
/// shell can serve again.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub settings: &'a RouteSettings,
    pub site: &'a dyn ShellSite,
    pub script: &'a dyn Script,
    pub deadline: Instant,
    /// Whether the shell is to wait for another run.
    pub stays: bool,
}

impl Run<'_> {
    /// Where sudo is refused, what an ordinary user may read is still worth having.
    pub async fn on_host(self, kept: &mut Option<Shell>) -> Delivery {
        let sudo = self.settings.sudo;
        let refusal = match self.attempt(sudo, kept).await {
            Err(failure) if sudo && failure.kind == FailureKind::Sudo => failure,
            delivery => return delivery,
        };
        tracing::debug!("trying again without sudo");
        // This shell is not kept, so that the next read asks for sudo again.
        let once = Self {
            stays: false,
            ..self
        };
        let mut output = once.attempt(false, &mut None).await?;
        output.without_root = Some(refusal);
        Ok(output)
    }

    /// An API server that sheds load is asked again. A kept shell that has ended with its
    /// connection is replaced.
    pub async fn in_container(self, kept: &mut Option<Shell>) -> Delivery {
        loop {
            let was_kept = kept.is_some();
            let failure = match self.attempt(false, kept).await {
                Ok(output) => return Ok(output),
                Err(failure) => failure,
            };
            let pause = Duration::from_millis(fastrand::u64(300..1000));
            let has_time = Instant::now() + 2 * pause < self.deadline;
            match failure.kind {
                FailureKind::Lost if was_kept => {
                    tracing::debug!("the kept shell has ended; starting another");
                }
                FailureKind::Busy if has_time => {
                    tracing::debug!(?pause, "the server is busy; trying again");
                    tokio::time::sleep(pause).await;
                }
                _ => return Err(failure),
            }
        }
    }

    async fn attempt(self, sudo: bool, kept: &mut Option<Shell>) -> Delivery {
        let route = self.site.route();
        let started = Instant::now();
        tracing::debug!(
            %route,
            sudo,
            shell = if kept.is_some() { "kept" } else { "new" },
            deadline_in = ?self.deadline.saturating_duration_since(started),
            "running the script"
        );
        let nonce = new_nonce();
        let mut bytes = Vec::new();
        let run = self.send_and_receive(sudo, kept, &nonce, &mut bytes);
        let failure = match timeout_at(self.deadline, run).await {
            Ok(ended) => ended.err(),
            Err(_) => Some(route.silence(self.settings.timeout)),
        };
        tracing::debug!(
            %route,
            took = ?started.elapsed(),
            bytes = bytes.len(),
            failure = failure.as_ref().map(|failure| failure.what.as_str()),
            "the run has ended"
        );
        match failure {
            Some(failure) if !self.script.has_started(&nonce, &bytes) => Err(failure),
            cut_short => Ok(Output {
                nonce,
                bytes,
                cut_short,
                without_root: None,
            }),
        }
    }

    async fn send_and_receive(
        self,
        sudo: bool,
        kept: &mut Option<Shell>,
        nonce: &str,
        bytes: &mut Vec<u8>,
    ) -> Result<(), Failure> {
        let mut shell = match kept.take() {
            Some(shell) => shell,
            None => self.site.start_shell(sudo).await?,
        };
        shell.run(self.script, nonce, self.stays, bytes).await?;
        if self.stays {
            *kept = Some(shell);
        }
        Ok(())
    }
}
