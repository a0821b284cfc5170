//! Serves saved snapshots through the same handle as a live audit.

use std::time::Duration;

use tokio::sync::{mpsc, watch};
use tokio::time::Instant;

use super::{Cadence, Command, Handle, Judge, Update};
use crate::model::Snapshot;

const TICK: Duration = Duration::from_millis(500);

/// Shows `snapshot`, and after its delay the one in `later`.
pub fn replay(
    mut snapshot: Snapshot,
    mut later: Option<(Duration, Snapshot)>,
    mut judge: Judge,
    cadence: Cadence,
) -> Handle {
    let (commands, mut inbox) = mpsc::unbounded_channel();
    let first = if cadence == Cadence::Live {
        snapshot.clone()
    } else {
        std::mem::take(&mut snapshot)
    };
    let (publish, updates) = watch::channel(Update {
        report: Some(judge.judge(first)),
        ..Update::default()
    });
    let task = tokio::spawn(async move {
        if cadence != Cadence::Live {
            return;
        }
        let (started, mut is_paused) = (Instant::now(), false);
        loop {
            let mut has_changed = false;
            match tokio::time::timeout(TICK, inbox.recv()).await {
                Ok(None | Some(Command::Stop)) => return,
                Ok(Some(Command::Pause(pause))) => (is_paused, has_changed) = (pause, true),
                Ok(Some(Command::SshWords(_, answer))) => {
                    drop(answer.send(Err(
                        "this is a recording: there is no node to log in to".into(),
                    )));
                }
                _ => {}
            }
            if let Some((_, next)) =
                later.take_if(|(delay, _)| !is_paused && started.elapsed() >= *delay)
            {
                (snapshot, has_changed) = (next, true);
            }
            if judge.reload_if_saved() || has_changed {
                let report = Some(judge.judge(snapshot.clone()));
                publish.send_replace(Update {
                    report,
                    is_paused,
                    golden_error: judge.error.clone(),
                    ..Update::default()
                });
            }
        }
    });
    Handle {
        updates,
        commands,
        task,
    }
}
