//! The screen. Every input is an [`Event`]; `update` changes the [`State`] and asks for [`Effect`]s; `views` draw it.
//!
//! Only this file does I/O, and it never waits on the network.

mod board;
mod changes;
mod copy;
mod filter;
pub mod keys;
mod lists;
mod paint;
mod state;
mod terminal;
#[cfg(test)]
mod tests;
mod text;
mod update;
mod views;

use std::sync::Arc;
use std::time::Duration;

use board::Board;
use crossterm::event::EventStream;
use futures::{FutureExt, StreamExt};
use jiff::Timestamp;
use state::State;
use terminal::Screen;
use tokio::sync::{mpsc, oneshot, watch};
use update::{Effect, Event, update};

use crate::audit::{Command, Handle, Update};
use crate::model::Report;
use crate::report::file::OutFile;
use crate::signals::Signals;

#[derive(Clone, Copy, Default)]
pub struct Options {
    pub has_color: bool,
    /// A saved report, whose age does not grow.
    pub is_replay: bool,
}

/// Returns the last report that was shown.
pub async fn run(audit: Handle, options: Options) -> Result<Option<Arc<Report>>, String> {
    let mut signals = Signals::listen().map_err(|error| error.to_string())?;
    let outcome = match Screen::open(options.has_color) {
        Ok(screen) => serve(screen, &audit, options, &mut signals).await,
        Err(error) => Err(error),
    };
    let last = audit.finish().await;
    outcome.map_err(|error| {
        format!("cannot use the terminal: {error}; pass --once for a report instead")
    })?;
    last.fatal.map_or(Ok(last.report), Err)
}

async fn serve(
    mut screen: Screen,
    audit: &Handle,
    options: Options,
    signals: &mut Signals,
) -> std::io::Result<()> {
    let (events, mut inbox) = mpsc::channel(1);
    let preparing = tokio::spawn(prepare(audit.updates.clone(), events.clone()));
    let mut state = State::new(options, terminal::speaks_unicode(), Timestamp::now());
    let (mut input, mut clock) = (
        EventStream::new(),
        tokio::time::interval(Duration::from_secs(1)),
    );
    let mut on_screen = Vec::new();
    'serving: loop {
        if std::mem::take(&mut state.needs_drawing) {
            screen.draw(|frame| views::draw(frame, &mut state))?;
            if state.on_screen != on_screen {
                on_screen.clone_from(&state.on_screen);
                let _ = audit.commands.send(Command::Prefer(on_screen.clone()));
            }
        }
        let event = tokio::select! {
            biased;
            () = signals.next() => break,
            read = input.next() => match read {
                Some(Ok(event)) => Event::Input(event),
                _ => break,
            },
            Some(event) = inbox.recv() => event,
            _ = clock.tick() => Event::Tick(Timestamp::now()),
        };
        // Freeing a large report takes longer than a frame, so its last holder is another thread.
        let outgoing = state
            .board
            .clone()
            .filter(|_| matches!(event, Event::Audit(..)));
        let effect = update(&mut state, event);
        if let Some(board) = outgoing {
            tokio::task::spawn_blocking(move || drop(board));
        }
        match effect {
            None => {}
            Some(Effect::Quit) => break,
            Some(Effect::Audit(command)) => drop(audit.commands.send(command)),
            Some(Effect::Copy(text)) => screen.copy(&text)?,
            Some(Effect::Save(report)) => tell(
                &events,
                tokio::task::spawn_blocking(move || save(&report))
                    .map(|saved| Event::Said(saved.unwrap_or_default())),
            ),
            Some(Effect::FindSsh(node)) => {
                let (answer, words) = oneshot::channel();
                let _ = audit.commands.send(Command::SshWords(node, answer));
                tell(
                    &events,
                    words.map(|reply| match reply {
                        Ok(Ok(words)) => Event::Shell(words),
                        Ok(Err(failure)) => Event::Said(failure.in_full()),
                        Err(_) => Event::Said("the node has gone".into()),
                    }),
                );
            }
            Some(Effect::Shell(words)) => {
                // Its reader would take the shell's keys.
                drop(input);
                let ended = tokio::select! {
                    ended = screen.lend(&words) => ended?,
                    () = signals.next_from_outside() => break 'serving,
                };
                input = EventStream::new();
                update(&mut state, Event::Said(ended));
            }
        }
    }
    preparing.abort();
    Ok(())
}

fn tell(events: &mpsc::Sender<Event>, event: impl Future<Output = Event> + Send + 'static) {
    let events = events.clone();
    tokio::spawn(async move { events.send(event.await).await.is_ok() });
}

/// Lays each report out away from the thread that answers keys.
async fn prepare(mut updates: watch::Receiver<Update>, events: mpsc::Sender<Event>) {
    let mut board: Option<Arc<Board>> = None;
    loop {
        let update = updates.borrow_and_update().clone();
        if let Some(report) = update.report.clone().filter(|report| {
            board
                .as_ref()
                .is_none_or(|board| !Arc::ptr_eq(&board.report, report))
        }) {
            let earlier = board.take();
            board = tokio::task::spawn_blocking(move || {
                Arc::new(Board::new(report, earlier.as_deref(), Timestamp::now()))
            })
            .await
            .ok();
        }
        if events
            .send(Event::Audit(update, board.clone()))
            .await
            .is_err()
            || updates.changed().await.is_err()
        {
            return;
        }
    }
}

fn save(report: &Report) -> String {
    let stem = format!("goldiff-{}", Timestamp::now().strftime("%Y%m%d-%H%M%S"));
    let saved = ["md", "json"].into_iter().try_for_each(|extension| {
        OutFile::new(format!("{stem}.{extension}").into())?.write(report)
    });
    saved.map_or_else(
        |error| error.to_string(),
        |()| format!("saved {stem}.md and {stem}.json"),
    )
}
