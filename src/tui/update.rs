//! The one place where the state changes.

use std::sync::Arc;

use crossterm::event::{
    Event as Input, KeyCode, KeyEvent, KeyEventKind, KeyModifiers, MouseButton, MouseEvent,
    MouseEventKind,
};
use jiff::{SignedDuration, Timestamp};

use super::board::Board;
use super::keys::{self, Action};
use super::lists::{MARKED_FOR, NODES};
use super::state::{Clickable, State, Tab, Topic};
use super::{copy, views};
use crate::audit::{Command, Update};
use crate::model::Report;

const MESSAGE_SHOWN_FOR: SignedDuration = SignedDuration::from_secs(6);
const LONGEST_FILTER: usize = 200;
const WHEEL_ROWS: usize = 3;

pub enum Event {
    Input(Input),
    Audit(Update, Option<Arc<Board>>),
    Tick(Timestamp),
    Said(String),
    /// The words of a shell that was asked for.
    Shell(Vec<String>),
}

pub enum Effect {
    Quit,
    Audit(Command),
    Copy(String),
    Save(Arc<Report>),
    FindSsh(String),
    Shell(Vec<String>),
}

pub fn update(state: &mut State, event: Event) -> Option<Effect> {
    let is_noise = matches!(
        &event,
        Event::Tick(_)
            | Event::Input(Input::Mouse(MouseEvent {
                kind: MouseEventKind::Moved,
                ..
            }))
    );
    state.needs_drawing |= !is_noise;
    match event {
        Event::Input(Input::Key(key)) if key.kind != KeyEventKind::Release => {
            return on_key(state, key);
        }
        Event::Input(Input::Mouse(mouse)) => return on_mouse(state, mouse),
        // Outside the filter, pasted text would be taken for keys.
        Event::Input(Input::Paste(text)) if state.is_typing => {
            edit_filter(state, |filter| {
                filter.extend(text.chars().filter(|c| !c.is_control()))
            });
        }
        Event::Input(_) => {}
        Event::Audit(update, _) if update.fatal.is_some() => return Some(Effect::Quit),
        Event::Audit(update, board) => {
            if let Some(notice) = update
                .notice
                .as_ref()
                .filter(|_| state.audit.notice.is_none())
            {
                state.say(notice);
            }
            (state.audit, state.board) = (update, board);
            state.relist();
        }
        Event::Tick(now) => on_tick(state, now),
        Event::Said(message) => state.say(message),
        Event::Shell(words) => return Some(Effect::Shell(words)),
    }
    None
}

/// Draws again only if the time shows somewhere.
fn on_tick(state: &mut State, now: Timestamp) {
    let (before, freshness) = (state.now, views::freshness(state));
    state.now = now;
    let is_unmarked_now = |at: Timestamp| {
        before.duration_since(at) < MARKED_FOR && now.duration_since(at) >= MARKED_FOR
    };
    if state
        .board
        .iter()
        .flat_map(|board| &board.changes)
        .any(|change| is_unmarked_now(change.at))
    {
        state.relist();
        state.needs_drawing = true;
    }
    state.needs_drawing |= state
        .message
        .take_if(|(_, at)| now.duration_since(*at) > MESSAGE_SHOWN_FOR)
        .is_some()
        || freshness != views::freshness(state);
}

fn on_key(state: &mut State, key: KeyEvent) -> Option<Effect> {
    // Lets a test see the terminal restored after a panic. Release builds do not have it.
    assert!(
        !(cfg!(debug_assertions)
            && key.code == KeyCode::F(12)
            && std::env::var_os("GOLDIFF_PANIC_ON_F12").is_some()),
        "asked to panic"
    );
    let action = keys::action(key);
    state.message = None;
    if state.is_typing && action != Some(Action::Quit) {
        match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
            (KeyCode::Char('u' | 'w'), true) | (KeyCode::Esc, _) => {
                edit_filter(state, String::clear)
            }
            (KeyCode::Backspace, _) | (KeyCode::Char('h'), true) => {
                edit_filter(state, |filter| {
                    filter.truncate(filter.char_indices().last().map_or(0, |(last, _)| last))
                });
            }
            (KeyCode::Char(c), false) => edit_filter(state, |filter| filter.push(c)),
            (KeyCode::Up | KeyCode::Down, _) => return act(state, action?),
            _ => {}
        }
        state.is_typing = !matches!(key.code, KeyCode::Enter | KeyCode::Esc);
        return None;
    }
    if let Some(mut choices) = state.copying.take() {
        let count = choices.items.len();
        match action {
            Some(Action::Copy | Action::Down | Action::NextSection) => {
                choices.chosen = (choices.chosen + 1) % count
            }
            Some(Action::Up) => choices.chosen = (choices.chosen + count - 1) % count,
            Some(Action::Open | Action::Back | Action::BackOrQuit) | None => return None,
            Some(other) => return act(state, other),
        }
        let text = choices.items[choices.chosen].1.clone();
        state.copying = Some(choices);
        return Some(Effect::Copy(text));
    }
    act(state, action?)
}

fn edit_filter(state: &mut State, edit: impl FnOnce(&mut String)) {
    let filter = state.filter();
    edit(filter);
    filter.truncate(filter.floor_char_boundary(LONGEST_FILTER));
    state.relist();
}

fn on_mouse(state: &mut State, mouse: MouseEvent) -> Option<Effect> {
    match mouse.kind {
        MouseEventKind::ScrollUp => go(state, |at| at.saturating_sub(WHEEL_ROWS)),
        MouseEventKind::ScrollDown => go(state, |at| at + WHEEL_ROWS),
        MouseEventKind::ScrollLeft => return act(state, Action::Left),
        MouseEventKind::ScrollRight => return act(state, Action::Right),
        MouseEventKind::Down(MouseButton::Left) if state.copying.take().is_none() => {
            let (_, target) = *state
                .clickable
                .iter()
                .find(|(area, _)| area.contains((mouse.column, mouse.row).into()))?;
            match target {
                Clickable::Tab(tab) => return act(state, Action::Show(tab)),
                Clickable::Row(index) if index == state.cursor().index => {
                    return act(state, Action::Open);
                }
                Clickable::Row(index) => state.select(index),
                Clickable::Finding(index) => {
                    state.open(Topic::Finding(
                        state.board.as_ref()?.report.findings.get(index)?.id.clone(),
                    ));
                }
            }
        }
        _ => {}
    }
    None
}

/// Scrolls the open page, or else moves the selection.
fn go(state: &mut State, to: impl FnOnce(usize) -> usize) {
    if let Some(page) = state.pages.last_mut() {
        page.scroll = to(page.scroll);
    } else {
        let index = to(state.cursor().index);
        state.select(index);
    }
}

fn act(state: &mut State, action: Action) -> Option<Effect> {
    let page = state.page_height.max(1);
    match action {
        Action::Up => go(state, |at| at.saturating_sub(1)),
        Action::Down => go(state, |at| at + 1),
        Action::PageUp => go(state, |at| at.saturating_sub(page)),
        Action::PageDown => go(state, |at| at + page),
        Action::Top => go(state, |_| 0),
        Action::Bottom => go(state, |_| usize::MAX / 2),
        Action::Left | Action::Right => sideways(state, action == Action::Right),
        Action::NextSection => next_section(state),
        Action::Open => match state.pages.last().map(|page| &page.topic) {
            None => state.open(state.topic()?),
            Some(Topic::Finding(_) | Topic::Job(_)) => {
                state.open(Topic::Node(state.node()?.name.clone()))
            }
            Some(_) => {}
        },
        Action::Back => back(state),
        Action::BackOrQuit => return state.pages.pop().is_none().then_some(Effect::Quit),
        Action::Quit => return Some(Effect::Quit),
        Action::Show(tab) => (state.tab, state.pages) = (tab, Vec::new()),
        Action::Help => {
            if state
                .pages
                .pop_if(|page| page.topic == Topic::Help)
                .is_none()
            {
                state.open(Topic::Help);
            }
        }
        Action::Filter => state.is_typing = true,
        Action::FaultsOnly | Action::Unfold | Action::Sort => narrow(state, action),
        Action::AllColumns => {
            (state.shows_all_columns, state.column) = (!state.shows_all_columns, 0)
        }
        Action::Mark => mark(state),
        Action::Diff => diff(state),
        Action::Reread if state.options.is_replay => {
            state.say("this is a recording: there is nothing to read again")
        }
        Action::Reread => return Some(Effect::Audit(Command::Reread)),
        Action::Pause => {
            state.audit.is_paused ^= true;
            return Some(Effect::Audit(Command::Pause(state.audit.is_paused)));
        }
        Action::Copy => {
            state.copying = copy::choices(state);
            return Some(Effect::Copy(state.copying.as_ref()?.items[0].1.clone()));
        }
        Action::Save => return Some(Effect::Save(state.board.as_ref()?.report.clone())),
        Action::Shell | Action::ContainerShell => {
            let wants_container =
                action == Action::ContainerShell || matches!(state.topic(), Some(Topic::Job(_)));
            return shell(state, wants_container)
                .map_err(|why| state.say(why))
                .ok();
        }
    }
    None
}

fn back(state: &mut State) {
    if !state.filter().is_empty() {
        edit_filter(state, String::clear);
    } else if state.pages.pop().is_none() && std::mem::take(&mut state.marked).is_empty() {
        (
            state.narrowing.faults_only,
            state.narrowing.sort,
            state.column,
        ) = (false, None, 0);
        state.relist();
    }
}

fn sideways(state: &mut State, forwards: bool) {
    let step = |at: usize, count: usize| {
        if forwards {
            (at + 1).min(count.saturating_sub(1))
        } else {
            at.min(count).saturating_sub(1)
        }
    };
    let workloads = state.node().map_or(0, |node| node.workloads.len());
    match state.pages.last_mut() {
        Some(page) => page.workload = step(page.workload, workloads),
        None => state.column = step(state.column, state.headers.len()),
    }
}

fn next_section(state: &mut State) {
    if let Some(page) = state.pages.last_mut() {
        page.scroll = page
            .sections
            .iter()
            .copied()
            .find(|start| *start > page.scroll)
            .unwrap_or(0);
    } else if state.tab == Tab::Fleet {
        let table = state
            .lists
            .fleet
            .get(state.cursors[Tab::Fleet as usize].index)
            .map(|row| row.table);
        state.select(
            state
                .lists
                .fleet
                .iter()
                .position(|row| Some(row.table) > table)
                .unwrap_or(0),
        );
    }
}

fn narrow(state: &mut State, action: Action) {
    match action {
        Action::FaultsOnly => state.narrowing.faults_only ^= true,
        Action::Unfold => state.narrowing.is_unfolded ^= true,
        _ => {
            let header = state
                .headers
                .get(state.column)
                .map_or(NODES, String::as_str)
                .to_owned();
            state.narrowing.sort = match state.narrowing.sort.take() {
                Some((current, is_reversed)) if current == header => {
                    (!is_reversed).then_some((header, true))
                }
                _ => Some((header, false)),
            };
        }
    }
    state.relist();
}

fn mark(state: &mut State) {
    let Some(name) = state.node().map(|node| node.name.clone()) else {
        return;
    };
    match state.marked.iter().position(|marked| *marked == name) {
        Some(index) => drop(state.marked.remove(index)),
        None => state.marked.push(name),
    }
}

fn diff(state: &mut State) {
    let selected = state.node().map(|node| node.name.clone());
    let topic = match (&state.marked[..], selected) {
        ([.., first, second], _) => Topic::Diff(first.clone(), Some(second.clone())),
        ([marked], Some(selected)) if *marked != selected => {
            Topic::Diff(marked.clone(), Some(selected))
        }
        (_, Some(selected)) => Topic::Diff(selected, None),
        (_, None) => return state.say("select a node first, or mark two with space"),
    };
    state.open(topic);
}

fn shell(state: &State, wants_container: bool) -> Result<Effect, &'static str> {
    if state.options.is_replay {
        return Err("this is a recording: there is no node to log in to");
    }
    let (node, board) = state
        .node()
        .zip(state.board.as_ref())
        .ok_or("select a node first")?;
    let container = state.workload().and_then(|workload| {
        Some((
            workload.namespace.as_deref()?,
            workload.name.as_str(),
            workload.container.as_deref()?,
        ))
    });
    Ok(match container.filter(|_| wants_container) {
        Some((namespace, pod, container)) => {
            let best_shell = "command -v bash >/dev/null && exec bash || exec sh";
            Effect::Shell(board.report.cluster.kubectl(&[
                "exec", "-it", "-n", namespace, pod, "-c", container, "--", "sh", "-c", best_shell,
            ]))
        }
        None if node.orchestrator == crate::model::Orchestrator::Local => {
            Effect::Shell(vec![std::env::var("SHELL").unwrap_or_else(|_| "sh".into())])
        }
        None => Effect::FindSsh(node.name.clone()),
    })
}
