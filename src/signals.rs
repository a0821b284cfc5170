//! The signals that ask goldiff to stop.

use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};

/// After a signal, a write that is under way has this long, so that a live reader gets whole lines.
pub const TIME_TO_END_A_WRITE: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
#[error("cannot listen for signals: {0}")]
pub struct SignalError(#[from] std::io::Error);

pub struct Signals {
    interrupt: Signal,
    terminate: Signal,
    hang_up: Signal,
}

impl Signals {
    pub fn listen() -> Result<Self, SignalError> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hang_up: signal(SignalKind::hangup())?,
        })
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
            _ = self.hang_up.recv() => {}
        }
    }

    /// Has the next signal end the process, for when nothing is left to clean up. A handler cannot
    /// be removed, so a write to a stalled reader would otherwise outlast every signal.
    pub fn exit_on_next(mut self, code: u8) {
        tokio::spawn(async move {
            self.next().await;
            tokio::time::sleep(TIME_TO_END_A_WRITE).await;
            std::process::exit(code.into());
        });
    }

    /// Waits for any of the signals but ctrl-c, which belongs to a shell for as long as that shell
    /// has the terminal.
    pub async fn next_from_outside(&mut self) {
        loop {
            tokio::select! {
                _ = self.interrupt.recv() => {}
                _ = self.terminate.recv() => return,
                _ = self.hang_up.recv() => return,
            }
        }
    }
}
