//! Every key, once. Input, the help page and the bar at the bottom all read this table.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::place::Tab;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Up,
    Down,
    Left,
    Right,
    Top,
    Bottom,
    PageUp,
    PageDown,
    Open,
    Back,
    Show(Tab),
    NextSection,
    Filter,
    FaultsOnly,
    Unfold,
    AllColumns,
    Sort,
    Mark,
    Diff,
    Reread,
    Pause,
    Copy,
    Waive,
    Switch,
    Save,
    Why,
    Stacks,
    Log,
    Shell,
    ContainerShell,
    Help,
    BackOrQuit,
    Quit,
}

pub struct Binding {
    pub action: Action,
    /// As [`name`] spells them.
    pub keys: &'static [&'static str],
    /// In the bar at the bottom.
    pub hint: &'static str,
    pub help: &'static str,
}

const fn bind(
    action: Action,
    keys: &'static [&'static str],
    hint: &'static str,
    help: &'static str,
) -> Binding {
    Binding {
        action,
        keys,
        hint,
        help,
    }
}

/// Plain `r` drains a node in k9s, so it stays unbound.
#[rustfmt::skip]
pub const GROUPS: &[(&str, &[Binding])] = &[
    ("Go", &[
        bind(Action::Open, &["enter"], "open", "open the selected node, cause, finding or job"),
        bind(Action::Back, &["esc"], "back", "back, or clear filter and marks"),
        bind(Action::Show(Tab::Fleet), &["1"], "fleet", "the Fleet view"),
        bind(Action::Show(Tab::Causes), &["2"], "causes", "the Causes view"),
        bind(Action::Show(Tab::Jobs), &["3"], "jobs", "the Jobs view"),
        bind(Action::Show(Tab::Changes), &["4"], "changes", "what changed, and when"),
        bind(Action::NextSection, &["tab"], "next", "next machine type, or section"),
        bind(Action::Switch, &[":"], "switch", "switch context, namespace or source"),
        bind(Action::Help, &["?"], "help", "this page"),
        bind(Action::BackOrQuit, &["q"], "quit", "back, and quit from the top"),
        bind(Action::Quit, &["ctrl-c"], "quit", "quit"),
    ]),
    ("Move", &[
        bind(Action::Up, &["k", "up"], "up", "up (or the wheel)"),
        bind(Action::Down, &["j", "down"], "down", "down (or click a row)"),
        bind(Action::Left, &["h", "left"], "left", "previous column or workload"),
        bind(Action::Right, &["l", "right"], "right", "next column or workload"),
        bind(Action::Top, &["g", "home"], "top", "to the top"),
        bind(Action::Bottom, &["G", "end"], "bottom", "to the bottom"),
        bind(Action::PageUp, &["ctrl-b", "pgup"], "page up", "a page up"),
        bind(Action::PageDown, &["ctrl-f", "pgdn"], "page down", "a page down"),
    ]),
    ("Narrow", &[
        bind(Action::Filter, &["/"], "filter", "filter by node, job, device, value or fact=value; ! inverts"),
        bind(Action::FaultsOnly, &["ctrl-z"], "faults", "faults only"),
        bind(Action::Unfold, &["f"], "unfold", "unfold causes, and equal nodes, ranks and devices"),
        bind(Action::AllColumns, &["ctrl-w"], "wide", "all columns"),
        bind(Action::Sort, &["O"], "sort", "sort by this column; again to reverse"),
        bind(Action::Mark, &["space"], "mark", "mark a node for a diff"),
        bind(Action::Diff, &["d"], "diff", "diff two marked nodes, or this one against golden and peers"),
    ]),
    ("Ask about a job", &[
        bind(Action::Why, &["w"], "why", "sample its ranks now: which one do the others wait for?"),
        bind(Action::Stacks, &["t"], "stacks", "read Python stacks; it first says what that sends"),
        bind(Action::Log, &["L"], "log", "the end of the blamed rank's log; h and l for other nodes"),
    ]),
    ("Act", &[
        bind(Action::Reread, &["ctrl-r"], "re-read", "read every node again now"),
        bind(Action::Pause, &["p"], "pause", "pause or resume reading"),
        bind(Action::Copy, &["c"], "copy", "copy the nodes; again for a cordon line, the check, the fix"),
        bind(Action::Waive, &["i"], "ignore", "copy an [[ignore]] for this cause or finding"),
        bind(Action::Save, &["ctrl-s"], "save", "save the report here, as Markdown and JSON"),
        bind(Action::Shell, &["s"], "shell", "a shell on the node (in Jobs: in the container)"),
        bind(Action::ContainerShell, &["S"], "exec", "a shell in the container"),
    ]),
];

pub fn bindings() -> impl Iterator<Item = &'static Binding> {
    GROUPS.iter().flat_map(|(_, bindings)| *bindings)
}

pub fn action(key: KeyEvent) -> Option<Action> {
    let name = name(key)?;
    bindings()
        .find(|binding| binding.keys.contains(&name.as_str()))
        .map(|binding| binding.action)
}

pub const NAMED: &[(&str, KeyCode)] = &[
    ("enter", KeyCode::Enter),
    ("esc", KeyCode::Esc),
    ("tab", KeyCode::Tab),
    ("space", KeyCode::Char(' ')),
    ("up", KeyCode::Up),
    ("down", KeyCode::Down),
    ("left", KeyCode::Left),
    ("right", KeyCode::Right),
    ("home", KeyCode::Home),
    ("end", KeyCode::End),
    ("pgup", KeyCode::PageUp),
    ("pgdn", KeyCode::PageDown),
    ("backspace", KeyCode::Backspace),
];

fn name(key: KeyEvent) -> Option<String> {
    let named = NAMED
        .iter()
        .find(|(_, code)| *code == key.code)
        .map(|(name, _)| (*name).to_owned());
    let name = named.or_else(|| Some(key.code.as_char()?.to_string()))?;
    Some(if key.modifiers.contains(KeyModifiers::CONTROL) {
        format!("ctrl-{name}")
    } else {
        name
    })
}
