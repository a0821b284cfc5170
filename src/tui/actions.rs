//! What each action does to the state.

use super::effect::Effect;
use super::keys::Action;
use super::lists::Sort;
use super::offers::Offers;
use super::place::{About, Tab};
use super::state::State;
use super::{copy, waiver, why};
use crate::audit::Command;
use crate::model::{Orchestrator, Workload};

/// Past the end of any page, with room to add to it.
const BOTTOM: usize = usize::MAX / 2;

pub fn act(state: &mut State, action: Action) -> Option<Effect> {
    let page = state.drawn.page_height.max(1);
    match action {
        Action::Up => go(state, |at| at.saturating_sub(1)),
        Action::Down => go(state, |at| at + 1),
        Action::PageUp => go(state, |at| at.saturating_sub(page)),
        Action::PageDown => go(state, |at| at + page),
        Action::Top => go(state, |_| 0),
        Action::Bottom => go(state, |_| BOTTOM),
        Action::Left | Action::Right if matches!(state.about(), Some(About::Log(..))) => {
            return why::next_log(state, action == Action::Right);
        }
        Action::Left => go_sideways(state, |at| at.saturating_sub(1)),
        Action::Right => go_sideways(state, |at| at + 1),
        Action::NextSection => next_section(state),
        Action::Open => state.open(to_open(state)?),
        Action::Back => back(state),
        Action::BackOrQuit => return state.pages.pop().is_none().then_some(Effect::Quit),
        Action::Quit => return Some(Effect::Quit),
        Action::Show(tab) => {
            state.tab = tab;
            state.pages.clear();
        }
        Action::Help => {
            let closed = state.pages.pop_if(|page| page.about == About::Help);
            if closed.is_none() {
                state.open(About::Help);
            }
        }
        Action::Filter => {
            state.edit_filter(String::clear);
            state.is_typing = true;
        }
        Action::Switch if state.options.is_replay => {
            state.say("this is a recording: there is no other cluster in it");
        }
        Action::Switch => state.prompt = Some(String::new()),
        Action::FaultsOnly => {
            state.narrowing.faults_only ^= true;
            state.relist();
        }
        Action::Unfold => {
            state.narrowing.is_unfolded ^= true;
            state.relist();
        }
        Action::Sort => sort(state),
        Action::AllColumns => {
            state.shows_all_columns ^= true;
            state.column = 0;
        }
        Action::Mark => mark(state),
        Action::Diff => diff(state),
        Action::Reread if state.options.is_replay => {
            state.say("this is a recording: there is nothing to read again");
        }
        Action::Reread => return Some(Effect::Audit(Command::Reread)),
        Action::Pause => {
            state.audit.is_paused ^= true;
            return Some(Effect::Audit(Command::Pause(state.audit.is_paused)));
        }
        Action::Copy => return offer(state, copy::offers(state)),
        Action::Waive => return offer(state, waiver::offers(state)),
        Action::Why => return why::sample(state, false),
        Action::Stacks => return why::sample(state, true),
        Action::Log => return why::open_log(state),
        Action::Save => return Some(Effect::Save(state.board.as_ref()?.report.clone())),
        Action::Shell | Action::ContainerShell if state.options.is_replay => {
            state.say("this is a recording: there is no node to log in to");
        }
        Action::Shell | Action::ContainerShell => {
            let is_on_job = matches!(state.about(), Some(About::Job(_)));
            let effect = shell(state, action == Action::ContainerShell || is_on_job);
            if effect.is_none() {
                state.say("select a node first");
            }
            return effect;
        }
    }
    None
}

fn offer(state: &mut State, offers: Option<Offers>) -> Option<Effect> {
    if offers.is_none() {
        state.say("there is nothing here to copy");
    }
    state.copying = offers;
    Some(Effect::Copy(state.copying.as_ref()?.chosen_text()))
}

/// Scrolls the open page, or else moves the selection.
pub fn go(state: &mut State, to: impl FnOnce(usize) -> usize) {
    match state.pages.last_mut() {
        Some(page) => page.scroll = to(page.scroll),
        None => state.select(to(state.cursor().index)),
    }
}

/// Chooses another workload on the open page, or else another column.
fn go_sideways(state: &mut State, to: impl FnOnce(usize) -> usize) {
    let last_workload = state
        .node()
        .map_or(0, |node| node.workloads.len().saturating_sub(1));
    match state.pages.last_mut() {
        Some(page) => page.workload = to(page.workload.min(last_workload)).min(last_workload),
        None => state.column = to(state.column).min(state.drawn_fleet.headers.len()),
    }
}

/// A row opens to its own page, and the page of a cause, a finding or a job to that of its node.
fn to_open(state: &State) -> Option<About> {
    match state.pages.last().map(|page| &page.about) {
        None => state.about(),
        Some(About::Cause(_) | About::Finding(_) | About::Job(_)) => {
            Some(About::Node(state.node()?.name.clone()))
        }
        Some(_) => None,
    }
}

/// Undoes one thing at a time.
fn back(state: &mut State) {
    if !state.filter().is_empty() {
        state.edit_filter(String::clear);
    } else if !state.pages.is_empty() {
        state.pages.pop();
    } else if !state.marked.is_empty() {
        state.marked.clear();
    } else {
        state.narrowing.faults_only = false;
        state.narrowing.sort = None;
        state.column = 0;
        state.relist();
    }
}

fn next_section(state: &mut State) {
    if let Some(page) = state.pages.last_mut() {
        let next = state
            .drawn
            .sections
            .iter()
            .find(|start| **start > page.scroll);
        page.scroll = next.copied().unwrap_or(0);
    } else if state.tab == Tab::Fleet {
        let rows = &state.lists.fleet;
        let table = rows.get(state.cursor().index).map_or(0, |row| row.table);
        let first_of_next = rows.iter().position(|row| row.table > table);
        state.select(first_of_next.unwrap_or(0));
    }
}

/// Sorts by the cursor's column, then in reverse, then not at all.
fn sort(state: &mut State) {
    let fact_column = state.column.checked_sub(1);
    let header = fact_column
        .and_then(|index| state.drawn_fleet.headers.get(index))
        .cloned();
    state.narrowing.sort = match state.narrowing.sort.take() {
        Some(sort) if sort.header == header && sort.is_reversed => None,
        Some(sort) if sort.header == header => Some(Sort {
            header,
            is_reversed: true,
        }),
        _ => Some(Sort {
            header,
            is_reversed: false,
        }),
    };
    state.relist();
}

fn mark(state: &mut State) {
    let Some(name) = state.node().map(|node| node.name.clone()) else {
        return;
    };
    if state.marked.contains(&name) {
        state.marked.retain(|marked| *marked != name);
    } else {
        state.marked.push(name);
    }
}

fn diff(state: &mut State) {
    let selected = state.node().map(|node| node.name.clone());
    let about = match (&state.marked[..], selected) {
        ([.., first, second], _) => About::Diff(first.clone(), Some(second.clone())),
        ([marked], Some(selected)) if *marked != selected => {
            About::Diff(marked.clone(), Some(selected))
        }
        (_, Some(selected)) => About::Diff(selected, None),
        (_, None) => return state.say("select a node first, or mark two with space"),
    };
    state.open(about);
}

/// None where no node is selected. A workload that is in no pod gets a shell on its node.
fn shell(state: &State, wants_container: bool) -> Option<Effect> {
    let node = state.node()?;
    if wants_container
        && let Some(words) = state.workload().and_then(|workload| exec_words(workload))
    {
        return Some(Effect::Shell(state.report()?.cluster.kubectl(&words)));
    }
    if node.orchestrator == Orchestrator::Local {
        let own_shell = std::env::var("SHELL").unwrap_or_else(|_| "sh".into());
        return Some(Effect::Shell(vec![own_shell]));
    }
    Some(Effect::FindSsh(node.name.clone()))
}

/// What kubectl takes to open a shell in a workload's container.
fn exec_words(workload: &Workload) -> Option<Vec<&str>> {
    const BEST_SHELL: &str = "command -v bash >/dev/null && exec bash || exec sh";
    let namespace = workload.namespace.as_deref()?;
    let container = workload.container.as_deref()?;
    let pod = &workload.name;
    Some(vec![
        "exec", "-it", "-n", namespace, pod, "-c", container, "--", "sh", "-c", BEST_SHELL,
    ])
}
