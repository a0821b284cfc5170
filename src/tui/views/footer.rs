//! ```text
//!  enter open  / filter  space mark  d diff  c copy  ^r re-read  ? help  q quit
//! ```

use ratatui::text::Line;

use crate::tui::keys::{self, Action};
use crate::tui::paint::{ACCENT, BOLD, DIM, SELECTED};
use crate::tui::place::{About, Tab};
use crate::tui::state::State;
use crate::tui::text::{self, span};
use crate::tui::viewpoint::USAGE;

/// The keys of each view, most useful first.
fn actions(state: &State) -> &'static [Action] {
    use Action::{
        AllColumns, Back, Bottom, ContainerShell, Copy, Diff, FaultsOnly, Filter, Log, Mark,
        NextSection, Open, PageDown, Pause, Reread, Right, Save, Shell, Sort, Stacks, Switch,
        Unfold, Waive, Why,
    };
    match (state.pages.last().map(|page| &page.about), state.tab) {
        (Some(About::Node(_)), _) => &[
            Back,
            NextSection,
            Filter,
            Diff,
            Copy,
            Shell,
            ContainerShell,
            FaultsOnly,
            Unfold,
        ],
        (Some(About::Cause(_) | About::Finding(_)), _) => &[Back, Open, Copy, Waive, Diff, Shell],
        (Some(About::Job(_)), _) => &[
            Back,
            Why,
            Stacks,
            Log,
            NextSection,
            Unfold,
            Copy,
            Shell,
            Open,
        ],
        (Some(About::Log(..)), _) => &[Back, Log, Right, Bottom, Filter, FaultsOnly, Shell],
        (Some(About::Diff(..)), _) => &[Back, NextSection, Filter, FaultsOnly],
        (Some(About::Help), _) => &[Back, PageDown],
        (None, Tab::Fleet) => &[
            Open,
            Filter,
            Mark,
            Diff,
            Copy,
            Reread,
            Switch,
            Shell,
            NextSection,
            FaultsOnly,
            Unfold,
            AllColumns,
            Sort,
            Pause,
            Save,
        ],
        (None, Tab::Causes) => &[
            Open, Copy, Waive, Unfold, Filter, FaultsOnly, Diff, Shell, Save,
        ],
        (None, Tab::Jobs) => &[Open, Why, Log, Filter, Unfold, Copy, Shell, FaultsOnly],
        (None, Tab::Changes) => &[Open, Filter, Pause, Reread],
    }
}

pub fn line(state: &State, width: usize) -> Line<'static> {
    let typing = |sign, typed: &str, hint: &str| {
        let hint = span(format!("   {hint}"), DIM);
        let spans = vec![
            span(sign, ACCENT),
            span(typed, BOLD),
            span(" ", SELECTED),
            hint,
        ];
        Line::from(text::exactly(spans, width))
    };
    if let Some(typed) = &state.prompt {
        return typing(" :", typed, USAGE);
    }
    if state.is_typing {
        let hint = "node, job, value or fact=value; ! inverts; enter keeps, esc clears";
        return typing(" /", state.filter(), hint);
    }
    if let Some((message, _)) = &state.message {
        return text::cell(&format!(" {message}"), width, ACCENT).into();
    }
    let hint = |action: &Action| {
        let binding = keys::bindings().find(|binding| binding.action == *action)?;
        Some([
            span(
                format!(" {}", binding.keys[0].replace("ctrl-", "^")),
                ACCENT,
            ),
            span(format!(" {} ", binding.hint), DIM),
        ])
    };
    let always: &[Action] = if state.pages.is_empty() {
        &[Action::Help, Action::BackOrQuit]
    } else {
        &[Action::Help]
    };
    let always: Vec<_> = always.iter().filter_map(hint).flatten().collect();
    let mut used: usize = always.iter().map(ratatui::text::Span::width).sum();
    let fitting = actions(state)
        .iter()
        .filter_map(hint)
        .take_while(|[key, word]| {
            used += key.width() + word.width();
            used <= width
        });
    fitting.flatten().chain(always).collect()
}
