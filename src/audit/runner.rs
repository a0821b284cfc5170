//! One run of the probe in one place, under its deadline.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::Settings;
use crate::fleet::Attempt;
use crate::model::Reading;
use crate::probe::{self, Probe};
use crate::reach::{Failure, FailureKind, Place, Script, Shell};

pub fn script(probe: &Probe, deadline: Duration) -> Script {
    Script {
        functions: &probe::FUNCTIONS,
        call: probe.call(deadline),
        end_marker: probe.end_marker(),
        max_bytes: probe::MAX_BYTES,
    }
}

pub struct Run<'a> {
    pub settings: &'a Settings,
    pub place: Place<'a>,
    pub probe: &'a Probe<'a>,
    pub deadline: Instant,
    /// Whether its shell is to wait for another run.
    pub stays: bool,
}

impl Run<'_> {
    /// Where sudo is refused, what an ordinary user may read is still worth having.
    pub async fn on_host(&self, kept: &mut Option<Shell>) -> Attempt {
        match self.attempt(self.settings.sudo, kept).await {
            Err(refusal) if refusal.kind == FailureKind::Sudo && self.settings.sudo => {
                // That shell is not kept, so that the next read asks for sudo again.
                let reading = Run {
                    stays: false,
                    ..*self
                }
                .attempt(false, &mut None)
                .await?;
                Ok(Reading {
                    without_root: Some(refusal.in_full()),
                    ..reading
                })
            }
            attempt => attempt,
        }
    }

    /// An API server that sheds load is asked again. A kept shell may have ended with its connection.
    pub async fn in_pod(&self, kept: &mut Option<Shell>) -> Attempt {
        loop {
            let (was_kept, pause) = (
                kept.is_some(),
                Duration::from_millis(fastrand::u64(300..1000)),
            );
            match self.attempt(false, kept).await {
                Err(failure) if was_kept && failure.kind == FailureKind::Lost => {}
                Err(failure)
                    if failure.kind == FailureKind::Busy
                        && Instant::now() + 2 * pause < self.deadline =>
                {
                    tokio::time::sleep(pause).await;
                }
                attempt => return attempt,
            }
        }
    }

    /// A reading of whatever arrived in time, or the failure if the probe never started.
    /// It uses the shell in `kept`, and leaves one there only if that can serve again.
    async fn attempt(&self, sudo: bool, kept: &mut Option<Shell>) -> Attempt {
        let Self {
            settings,
            place,
            probe,
            deadline,
            stays,
        } = *self;
        let (script, mut output) = (script(probe, settings.timeout), Vec::new());
        let run = async {
            let mut shell = match kept.take() {
                Some(shell) => shell,
                None => place.start_shell(sudo).await?,
            };
            shell.run(&script, stays, &mut output).await?;
            *kept = stays.then_some(shell);
            Ok(())
        };
        match timeout_at(deadline, run)
            .await
            .unwrap_or_else(|_| Err(Failure::silence(place.route(), settings.timeout)))
        {
            Err(failure) if !probe.started(&output) => Err(failure),
            outcome => Ok(probe.interpret(
                &output,
                outcome.err().map(|failure| failure.what).as_deref(),
            )),
        }
    }
}
