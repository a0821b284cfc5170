//! Takes each event into the state. Nothing else changes the state, and drawing only reads it.

use std::sync::Arc;

use crossterm::event::{
    Event as Input, KeyCode, KeyEvent, KeyEventKind, KeyModifiers, MouseButton, MouseEvent,
    MouseEventKind,
};
use jiff::{SignedDuration, Timestamp};

use super::actions::{act, go};
use super::board::Board;
use super::drawn::{Clickable, Drawn};
use super::effect::Effect;
use super::keys::{self, Action};
use super::offers::Offers;
use super::place::About;
use super::state::State;
use super::viewpoint::{USAGE, Viewpoint};
use super::views;
use crate::audit::inquiry::Tail;
use crate::audit::{Command, Update};
use crate::report::news;

const MESSAGE_SHOWN_FOR: SignedDuration = SignedDuration::from_secs(6);
const WHEEL_ROWS: usize = 3;

pub enum Event {
    Input(Input),
    Audit(Update, Option<Arc<Board>>),
    Drawn(Drawn),
    Tick(Timestamp),
    Said(String),
    /// What a page of a log has asked for.
    Log(About, Tail),
    /// Another audit has taken over.
    Switched(Viewpoint),
    /// The words of a shell that was asked for.
    Shell(Vec<String>),
}

pub fn update(state: &mut State, event: Event) -> Option<Effect> {
    state.needs_drawing |= match &event {
        Event::Drawn(_) | Event::Tick(_) => false,
        Event::Input(Input::Mouse(mouse)) => mouse.kind != MouseEventKind::Moved,
        _ => true,
    };
    match event {
        Event::Input(Input::Key(key)) if key.kind != KeyEventKind::Release => {
            return on_key(state, key);
        }
        Event::Input(Input::Mouse(mouse)) => return on_mouse(state, mouse),
        // Outside the filter, pasted text would be taken for keys.
        Event::Input(Input::Paste(text)) if state.is_typing => {
            state.edit_filter(|filter| filter.extend(text.chars().filter(|c| !c.is_control())));
        }
        Event::Input(Input::Paste(text)) if let Some(prompt) = &mut state.prompt => {
            prompt.extend(text.chars().filter(|c| !c.is_control()));
        }
        Event::Input(_) => {}
        Event::Audit(update, _) if update.fatal.is_some() => return Some(Effect::Quit),
        Event::Audit(update, board) => on_audit(state, update, board),
        Event::Drawn(drawn) => return on_drawn(state, drawn),
        Event::Tick(now) => on_tick(state, now),
        Event::Switched(viewpoint) => {
            *state = State::new(state.options, state.has_unicode, state.now);
            state.viewpoint = viewpoint;
        }
        Event::Log(about, tail) => {
            if state.about() == Some(about) {
                state.log = Some(tail);
            }
        }
        Event::Said(message) => state.say(message),
        Event::Shell(words) => return Some(Effect::Shell(words)),
    }
    None
}

fn on_audit(state: &mut State, update: Update, board: Option<Arc<Board>>) {
    // Every later update repeats the notice, and it is said once.
    if state.audit.notice != update.notice
        && let Some(notice) = &update.notice
    {
        state.say(notice);
    }
    state.audit = update;
    state.board = board;
    state.relist();
    if state.options.opens_on_the_job
        && let Some(job) = state.report().and_then(|it| it.jobs.first())
    {
        state.open(About::Job(job.id.clone()));
        state.options.opens_on_the_job = false;
    }
}

/// Keeps the scrolling that the frame settled on, and has the nodes that show read first.
fn on_drawn(state: &mut State, mut drawn: Drawn) -> Option<Effect> {
    match state.pages.last_mut() {
        Some(page) => page.scroll = drawn.first_shown,
        None => state.cursor_mut().offset = drawn.first_shown,
    }
    let fleet = drawn.fleet.take();
    state.drawn = drawn;
    let fleet = fleet?;
    state.column = state.column.min(fleet.headers.len());
    let earlier = std::mem::replace(&mut state.drawn_fleet, fleet);
    let nodes = &state.drawn_fleet.nodes;
    (earlier.nodes != *nodes).then(|| Effect::Audit(Command::Prefer(nodes.clone())))
}

/// Draws again only if the time shows somewhere.
fn on_tick(state: &mut State, now: Timestamp) {
    let freshness = views::freshness(state);
    let before = std::mem::replace(&mut state.now, now);
    let mut changes = state
        .report()
        .into_iter()
        .flat_map(|report| &report.changes);
    if changes.any(|change| news::is_recent(change, before) && !news::is_recent(change, now)) {
        state.relist();
        state.needs_drawing = true;
    }
    let expired = state
        .message
        .take_if(|(_, at)| now.duration_since(*at) > MESSAGE_SHOWN_FOR);
    state.needs_drawing |= expired.is_some() || freshness != views::freshness(state);
}

fn on_key(state: &mut State, key: KeyEvent) -> Option<Effect> {
    // Lets a test see the terminal restored after a panic. Release builds do not have it.
    if cfg!(debug_assertions) && key.code == KeyCode::F(12) {
        assert!(
            std::env::var_os("GOLDIFF_PANIC_ON_F12").is_none(),
            "asked to panic"
        );
    }
    let action = keys::action(key);
    state.message = None;
    state.has_been_warned &= action == Some(Action::Stacks);
    if action != Some(Action::Quit)
        && let Some(typed) = state.prompt.take()
    {
        return on_key_at_the_prompt(state, typed, key);
    }
    if state.is_typing && action != Some(Action::Quit) {
        return on_typed_key(state, key);
    }
    match state.copying.take() {
        Some(offers) => on_key_while_copying(state, offers, action?),
        None => act(state, action?),
    }
}

fn on_key_at_the_prompt(state: &mut State, mut typed: String, key: KeyEvent) -> Option<Effect> {
    match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
        (KeyCode::Esc, _) => return None,
        (KeyCode::Enter, _) if matches!(typed.trim(), "q" | "quit") => return Some(Effect::Quit),
        (KeyCode::Enter, _) => {
            let Some(next) = state.viewpoint.after(&typed) else {
                state.say(format!("type {USAGE}"));
                return None;
            };
            state.say(format!("switching to {}…", typed.trim()));
            return Some(Effect::Switch(next));
        }
        (KeyCode::Char('u' | 'w'), true) => typed.clear(),
        (KeyCode::Backspace, _) | (KeyCode::Char('h'), true) => drop(typed.pop()),
        (KeyCode::Char(c), false) => typed.push(c),
        _ => {}
    }
    state.prompt = Some(typed);
    None
}

fn on_typed_key(state: &mut State, key: KeyEvent) -> Option<Effect> {
    match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
        (KeyCode::Char('u' | 'w'), true) | (KeyCode::Esc, _) => state.edit_filter(String::clear),
        (KeyCode::Backspace, _) | (KeyCode::Char('h'), true) => state.edit_filter(|filter| {
            filter.pop();
        }),
        (KeyCode::Char(c), false) => state.edit_filter(|filter| filter.push(c)),
        (KeyCode::Up, _) => return act(state, Action::Up),
        (KeyCode::Down, _) => return act(state, Action::Down),
        _ => {}
    }
    state.is_typing = !matches!(key.code, KeyCode::Enter | KeyCode::Esc);
    None
}

/// Any key that does not choose another offer closes the list of them.
fn on_key_while_copying(state: &mut State, mut offers: Offers, action: Action) -> Option<Effect> {
    let count = offers.items.len();
    offers.chosen = match action {
        Action::Copy | Action::Waive | Action::Down | Action::NextSection => {
            (offers.chosen + 1) % count
        }
        Action::Up => (offers.chosen + count - 1) % count,
        Action::Open | Action::Back | Action::BackOrQuit => return None,
        other => return act(state, other),
    };
    let text = offers.chosen_text();
    state.copying = Some(offers);
    Some(Effect::Copy(text))
}

fn on_mouse(state: &mut State, mouse: MouseEvent) -> Option<Effect> {
    match mouse.kind {
        MouseEventKind::ScrollUp => go(state, |at| at.saturating_sub(WHEEL_ROWS)),
        MouseEventKind::ScrollDown => go(state, |at| at + WHEEL_ROWS),
        MouseEventKind::ScrollLeft => return act(state, Action::Left),
        MouseEventKind::ScrollRight => return act(state, Action::Right),
        MouseEventKind::Down(MouseButton::Left) if state.copying.is_some() => state.copying = None,
        MouseEventKind::Down(MouseButton::Left) => return on_click(state, mouse),
        _ => {}
    }
    None
}

fn on_click(state: &mut State, mouse: MouseEvent) -> Option<Effect> {
    let position = (mouse.column, mouse.row).into();
    let (_, target) = *state
        .drawn
        .clickable
        .iter()
        .find(|(area, _)| area.contains(position))?;
    match target {
        Clickable::Tab(tab) => return act(state, Action::Show(tab)),
        Clickable::Row(index) if index == state.cursor().index => return act(state, Action::Open),
        Clickable::Row(index) => state.select(index),
        Clickable::Entry(entry) => state.open(entry.about(state.report()?)?),
    }
    None
}
