//! Serves saved snapshots through the same handle as a live audit.

use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, timeout};

use super::goldens::Judge;
use super::handle::{Command, Handle, Update};
use super::settings::Cadence;
use crate::model::{Failure, FailureKind, Snapshot};

/// How often the screen's replay looks at the clock and the goldens' files.
const TICK: Duration = Duration::from_millis(500);

/// Shows `snapshot`. On the screen, the snapshot in `later` replaces it after its delay.
pub fn replay(
    snapshot: Snapshot,
    later: Option<(Duration, Snapshot)>,
    mut judge: Judge,
    cadence: Cadence,
) -> Handle {
    let (commands, inbox) = mpsc::unbounded_channel();
    // Only the screen judges the snapshot again, and a copy of a large one is costly.
    let kept = (cadence == Cadence::Live).then(|| snapshot.clone());
    let (publisher, updates) = watch::channel(Update {
        report: Some(judge.judge(snapshot)),
        ..Update::default()
    });
    let task = tokio::spawn(async move {
        if let Some(snapshot) = kept {
            follow(snapshot, later, judge, inbox, publisher).await;
        }
    });
    Handle {
        updates,
        commands,
        task,
    }
}

async fn follow(
    mut snapshot: Snapshot,
    mut later: Option<(Duration, Snapshot)>,
    mut judge: Judge,
    mut inbox: mpsc::UnboundedReceiver<Command>,
    publisher: watch::Sender<Update>,
) {
    let started = Instant::now();
    let mut is_paused = false;
    loop {
        let mut has_changed = false;
        match timeout(TICK, inbox.recv()).await {
            Ok(None | Some(Command::Stop)) => return,
            Ok(Some(Command::Pause(pause))) => {
                is_paused = pause;
                has_changed = true;
            }
            Ok(Some(Command::SshWords(_, reply))) => {
                let what = "this is a recording: there is no node to log in to";
                let _ = reply.send(Err(Failure::new(FailureKind::Other, what)));
            }
            Ok(Some(
                Command::Reread | Command::Prefer(_) | Command::Inquire { .. } | Command::Tail(..),
            ))
            | Err(_) => {}
        }
        if !is_paused
            && let Some((_, next)) = later.take_if(|(delay, _)| started.elapsed() >= *delay)
        {
            snapshot = next;
            has_changed = true;
        }
        if judge.reload_if_saved() || has_changed {
            publisher.send_replace(Update {
                report: Some(judge.judge(snapshot.clone())),
                is_paused,
                golden_error: judge.error.as_ref().map(ToString::to_string),
                ..Update::default()
            });
        }
    }
}
