//! The screen. Every input is an [`Event`]; `update` changes the [`State`] and asks for [`Effect`]s; `views` draw it.
//!
//! Only this file does I/O, and it never waits on the network.

mod actions;
mod board;
mod copy;
mod devices;
mod drawn;
mod effect;
mod filter;
mod gauges;
mod grid;
pub mod keys;
mod lists;
mod offers;
mod paint;
mod paths;
mod place;
mod ranks;
mod state;
mod switch;
mod terminal;
#[cfg(test)]
mod tests;
mod text;
mod update;
mod viewpoint;
mod views;
mod waiver;
mod why;

use std::sync::Arc;
use std::time::Duration;

use board::Board;
use crossterm::event::EventStream;
use effect::Effect;
use futures::StreamExt;
use jiff::Timestamp;
use place::About;
pub use state::Options;
use state::State;
use switch::{Audits, Starter};
use terminal::Screen;
use tokio::sync::{mpsc, oneshot, watch};
use update::{Event, update};
pub use viewpoint::Viewpoint;

use crate::audit::{Command, Handle, Update};
use crate::model::{JobId, Report};
use crate::report::file::{FileError, OutFile};
use crate::signals::{SignalError, Signals};

#[derive(Debug, thiserror::Error)]
pub enum ScreenError {
    #[error(transparent)]
    Signals(#[from] SignalError),
    #[error("cannot use the terminal: {0}; pass --once for a report instead")]
    Terminal(#[from] std::io::Error),
    /// The audit could not go on. These are its own words.
    #[error("{0}")]
    Audit(String),
}

/// Returns the last report that was shown. `audit` looks from `viewpoint`, and `start` from others.
pub async fn run(
    audit: Handle,
    viewpoint: Viewpoint,
    start: Starter<'_>,
    options: Options,
) -> Result<Option<Arc<Report>>, ScreenError> {
    let mut signals = Signals::listen()?;
    let mut audits = Audits::new(audit, start);
    let mut state = State::new(options, terminal::speaks_unicode(), Timestamp::now());
    state.viewpoint = viewpoint;
    let outcome = match Screen::open(options.has_color) {
        Ok(screen) => serve(screen, &mut audits, state, &mut signals).await,
        Err(error) => Err(error),
    };
    let last = audits.finish().await;
    outcome?;
    match last.fatal {
        Some(message) => Err(ScreenError::Audit(message)),
        None => Ok(last.report),
    }
}

async fn serve(
    mut screen: Screen,
    audits: &mut Audits<'_>,
    mut state: State,
    signals: &mut Signals,
) -> std::io::Result<()> {
    let (mut events, mut inbox) = mpsc::channel(1);
    let mut preparing = tokio::spawn(prepare(audits.shown.updates.clone(), events.clone()));
    let mut input = EventStream::new();
    let mut clock = tokio::time::interval(Duration::from_secs(1));
    'serving: loop {
        let event = if std::mem::take(&mut state.needs_drawing) {
            Event::Drawn(screen.draw(|frame| views::draw(frame, &state))?)
        } else {
            tokio::select! {
                biased;
                () = signals.next() => break,
                read = input.next() => match read {
                    Some(Ok(event)) => Event::Input(event),
                    _ => break,
                },
                Some(event) = inbox.recv() => event,
                switched = audits.switched() => switched.map_or_else(Event::Said, Event::Switched),
                _ = clock.tick() => Event::Tick(Timestamp::now()),
            }
        };
        if matches!(event, Event::Switched(_)) {
            // What the last audit has still to say goes with its channel.
            preparing.abort();
            (events, inbox) = mpsc::channel(1);
            preparing = tokio::spawn(prepare(audits.shown.updates.clone(), events.clone()));
        }
        // Freeing a large report takes longer than a frame, so its last holder is another thread.
        let outgoing = match event {
            Event::Audit(..) => state.board.clone(),
            _ => None,
        };
        let effect = update(&mut state, event);
        if let Some(board) = outgoing {
            tokio::task::spawn_blocking(move || drop(board));
        }
        match effect {
            None => {}
            Some(Effect::Quit) => break,
            Some(Effect::Audit(command)) => drop(audits.shown.commands.send(command)),
            Some(Effect::Switch(viewpoint)) => {
                if let Err(reason) = audits.begin(viewpoint) {
                    update(&mut state, Event::Said(reason));
                }
            }
            Some(Effect::Copy(text)) => screen.copy(&text)?,
            Some(Effect::Save(report)) => tell(&events, save(report)),
            Some(Effect::FindSsh(node)) => {
                tell(&events, find_ssh(audits.shown.commands.clone(), node));
            }
            Some(Effect::ReadLog(job, node)) => {
                tell(&events, read_log(audits.shown.commands.clone(), job, node));
            }
            Some(Effect::Shell(words)) => {
                // Stop reading the terminal, or the screen would take the shell's keys.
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

/// Sends the event that some slow work ends in, without waiting for it.
fn tell(events: &mpsc::Sender<Event>, event: impl Future<Output = Event> + Send + 'static) {
    let events = events.clone();
    tokio::spawn(async move { events.send(event.await).await.is_ok() });
}

/// Lays each report out away from the thread that answers keys.
async fn prepare(mut updates: watch::Receiver<Update>, events: mpsc::Sender<Event>) {
    let mut board: Option<Arc<Board>> = None;
    loop {
        let update = updates.borrow_and_update().clone();
        let is_laid_out = |report: &Arc<Report>| {
            board
                .as_ref()
                .is_some_and(|board| Arc::ptr_eq(&board.report, report))
        };
        if let Some(report) = update.report.clone()
            && !is_laid_out(&report)
        {
            board = tokio::task::spawn_blocking(|| Arc::new(Board::new(report)))
                .await
                .ok();
        }
        let sent = events.send(Event::Audit(update, board.clone())).await;
        if sent.is_err() || updates.changed().await.is_err() {
            return;
        }
    }
}

async fn find_ssh(commands: mpsc::UnboundedSender<Command>, node: String) -> Event {
    let (answer, words) = oneshot::channel();
    let _ = commands.send(Command::SshWords(node, answer));
    match words.await {
        Ok(Ok(words)) => Event::Shell(words),
        Ok(Err(failure)) => Event::Said(failure.in_full()),
        Err(_) => Event::Said("the node has gone".into()),
    }
}

async fn read_log(commands: mpsc::UnboundedSender<Command>, job: JobId, node: String) -> Event {
    let (answer, tail) = oneshot::channel();
    let _ = commands.send(Command::Tail(job.clone(), node.clone(), answer));
    Event::Log(About::Log(job, node), tail.await.unwrap_or_default())
}

async fn save(report: Arc<Report>) -> Event {
    let write_both = move || -> Result<String, FileError> {
        let stem = format!("goldiff-{}", Timestamp::now().strftime("%Y%m%d-%H%M%S"));
        for extension in ["md", "json"] {
            OutFile::new(format!("{stem}.{extension}").into())?.write(&report)?;
        }
        Ok(format!("saved {stem}.md and {stem}.json"))
    };
    Event::Said(match tokio::task::spawn_blocking(write_both).await {
        Ok(Ok(saved)) => saved,
        Ok(Err(error)) => error.to_string(),
        Err(error) => error.to_string(),
    })
}
