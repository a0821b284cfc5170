//! The screen, driven by its keys and read as text. `tests/offline/terminal.rs` drives the real binary.

mod health;
mod triage;
mod why;

use std::sync::Arc;

use crossterm::event::{
    Event as Input, KeyCode, KeyEvent, KeyModifiers, MouseButton, MouseEvent, MouseEventKind,
};
use jiff::SignedDuration;
use proptest::prelude::*;
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::style::Color;

use super::*;
use crate::fleet::ChangeLog;
use crate::judge::Criteria;
use crate::model::{Fact, Process, Role, Snapshot};
use crate::report::fixtures::{job_on, node_with, port, rank};
use crate::testing::{criteria, fleet, load, recording, seeded};

struct Screen {
    state: State,
    terminal: Terminal<TestBackend>,
    changes: ChangeLog,
    copied: Option<String>,
    switched: Option<Viewpoint>,
    has_quit: bool,
}

/// The recording, with one time and one set of names whenever it was made.
fn lab() -> Snapshot {
    let mut lab =
        crate::report::json::read("", include_str!("../../tests/format-1/report.json")).unwrap();
    lab.nodes
        .iter_mut()
        .for_each(|node| node.read_at = node.read_at.and(Some(lab.taken_at)));
    lab
}

impl Screen {
    fn new(width: u16, height: u16) -> Self {
        let state = State::new(
            Options {
                has_color: true,
                ..Options::default()
            },
            true,
            lab().taken_at,
        );
        Self {
            state,
            terminal: Terminal::new(TestBackend::new(width, height)).unwrap(),
            changes: ChangeLog::default(),
            copied: None,
            switched: None,
            has_quit: false,
        }
    }

    fn of_lab(width: u16, height: u16) -> Self {
        let mut screen = Self::new(width, height);
        screen.show(lab());
        screen
    }

    fn show(&mut self, snapshot: Snapshot) {
        let mut report = snapshot.judged_by(&criteria(
            load(&[(
                "golden.toml",
                include_str!("../../tests/format-1/golden.toml"),
            )])
            .unwrap(),
        ));
        report
            .goldens
            .iter_mut()
            .filter(|used| used.source != "shipped")
            .for_each(|used| used.source = "golden.toml".into());
        self.show_report(report);
    }

    fn show_report(&mut self, report: Report) {
        let board = Board::new(self.changes.record(report, self.state.now));
        self.send(Event::Audit(Update::default(), Some(Arc::new(board))));
    }

    fn of(snapshot: Snapshot) -> Self {
        let mut screen = Self::new(100, 40);
        screen.show(snapshot);
        screen
    }

    fn send(&mut self, event: Event) {
        match update(&mut self.state, event) {
            Some(Effect::Copy(text)) => self.copied = Some(text),
            Some(Effect::Switch(viewpoint)) => self.switched = Some(viewpoint),
            Some(Effect::Quit) => self.has_quit = true,
            _ => {}
        }
        if std::mem::take(&mut self.state.needs_drawing) {
            let mut drawn = None;
            self.terminal
                .draw(|frame| drawn = Some(views::draw(frame, &self.state)))
                .unwrap();
            update(&mut self.state, Event::Drawn(drawn.unwrap()));
        }
    }

    /// Keys as the help page names them, with spaces between.
    fn press(&mut self, names: &str) -> String {
        for name in names.split_whitespace() {
            let (name, modifiers) = name
                .strip_prefix("ctrl-")
                .map_or((name, KeyModifiers::NONE), |rest| {
                    (rest, KeyModifiers::CONTROL)
                });
            let code = keys::NAMED
                .iter()
                .find(|(known, _)| *known == name)
                .map_or_else(
                    || KeyCode::Char(name.chars().next().unwrap()),
                    |(_, code)| *code,
                );
            self.send(Event::Input(Input::Key(KeyEvent::new(code, modifiers))));
        }
        let buffer = self.terminal.backend().buffer();
        let rows = buffer.content.chunks(usize::from(buffer.area.width).max(1));
        rows.map(|row| {
            row.iter()
                .map(ratatui::buffer::Cell::symbol)
                .collect::<String>()
                .trim_end()
                .to_owned()
        })
        .collect::<Vec<_>>()
        .join("\n")
    }

    fn mouse(&mut self, kind: MouseEventKind, column: u16, row: u16) {
        self.send(Event::Input(Input::Mouse(MouseEvent {
            kind,
            column,
            row,
            modifiers: KeyModifiers::NONE,
        })));
    }

    /// The screen's words, without the line breaks that wrapping put between them.
    fn words_after(&mut self, keys: &str) -> String {
        self.press(keys)
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
            .replace("/ ", "/")
    }
}

#[track_caller]
fn assert_shows(screen: &str, parts: &[&str]) {
    for part in parts {
        assert!(screen.contains(part), "no {part:?} in\n{screen}");
    }
}

#[test]
fn which_rank_of_this_job_differs_and_how() {
    let screen = Screen::of_lab(80, 24).words_after("3");
    assert_shows(
        &screen,
        &[
            "state running",
            "mega-3 ✗2.21.5 ✗v10 ✗Simple",
            "mega-[0-2] 2.26.2 v8 Simple,LL128",
        ],
    );
}

#[test]
fn what_did_the_process_load_from_where_what_did_it_shadow_and_what_proves_it() {
    let screen = Screen::of_lab(80, 24).words_after("j enter");
    assert_shows(
        &screen,
        &[
            "2.26.2 (host: 2.26.2) from /usr/local/nvidia/lib64/libnccl.so.2.26.2",
            "shadows 2.21.5 at /usr/local/lib/python3.11/site-packages",
            "proof kubectl exec -n research",
        ],
    );
}

#[test]
fn does_this_node_agree_with_itself() {
    let screen = Screen::of_lab(80, 24).words_after("tab enter tab");
    assert_shows(
        &screen,
        &[
            "driver libraries 570.133.20 do not match the loaded module 570.124.06",
            "why Running jobs go on",
            "do For the node's owner: Drain the node and reboot it",
            "mlx5_5/1 is down",
        ],
    );
}

#[test]
fn what_should_i_drain_and_whose_jobs_does_that_hit() {
    let mut screen = Screen::of_lab(80, 24);
    screen.press("2 j c");
    assert_eq!(screen.copied.as_deref(), Some("mega-3"));
    assert_shows(
        &screen.press("c"),
        &["Draining these nodes hits research/llama"],
    );
    assert_eq!(screen.copied.as_deref(), Some("kubectl cordon mega-3"));
}

#[test]
fn why_is_this_job_pending_and_can_it_ever_fit() {
    assert_shows(
        &Screen::of_lab(80, 24).words_after("3 G"),
        &[
            "can never fit: it asks for 16 GPUs; the largest node has 8",
            "Insufficient nvidia.com/gpu",
        ],
    );
}

#[test]
fn each_view_looks_as_it_did_at_both_sizes() {
    let views = [
        ("fleet", ""),
        ("causes", "2"),
        ("jobs", "3"),
        ("changes", "4"),
        ("node", "enter"),
        ("facts", "enter tab tab"),
        ("diff", "space j space d"),
        ("golden_diff", "d"),
        ("help", "?"),
        ("copy", "c"),
    ];
    for ((name, keys), (width, height)) in views
        .into_iter()
        .flat_map(|view| [(view, (80, 24)), (view, (200, 50))])
    {
        let mut screen = Screen::of_lab(width, height);
        if name == "changes" {
            screen.show(lab().host(1, &[("kernel.release", "6.6.1")]));
        }
        insta::with_settings!({ snapshot_path => "../../tests/screens", prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!(format!("{name}_{width}x{height}"), screen.press(keys));
        });
    }
}

#[test]
fn a_fact_that_differs_is_never_hidden_while_one_that_agrees_is_shown() {
    for width in 40..140 {
        let screen = Screen::of_lab(width, 50).press("");
        let header = screen.lines().find(|line| line.contains("NODES")).unwrap();
        let shows = |name: &&str| header.split("  ").any(|title| title.trim() == *name);
        let differing = [
            "OS",
            "DRIVER",
            "NCCL",
            "PLUGIN",
            "ENV",
            "HOST NCCL",
            "HOST PLUGIN",
        ];
        assert!(
            differing.iter().all(shows)
                || (!["WORKLOAD", "GPUS", "CUDA", "KERNEL"].iter().any(shows)
                    && screen.contains("more ›")),
            "{screen}"
        );
    }
    assert_shows(
        &Screen::of_lab(50, 24).press("l l l l l l l"),
        &["HOST PLUGIN", "‹"],
    );
}

#[test]
fn the_filter_takes_nodes_jobs_facts_and_values_and_inverts() {
    for (typed, rows) in [
        ("2 . 2 1 . 5", "mega-3"),
        ("g e m m a", "tpu-1 tpu-0"),
        ("m e g a - [ 1 - 2 ]", "mega-2 mega-1"),
        ("I F N A M E S", "ultra-0"),
        ("! m e g a space ! t p u -", "ultra-0"),
    ] {
        let mut screen = Screen::of_lab(80, 24);
        screen.press(&format!("/ {typed} enter"));
        assert_eq!(
            screen
                .state
                .lists
                .fleet
                .iter()
                .map(|row| row.label.as_str())
                .collect::<Vec<_>>()
                .join(" "),
            rows,
            "{typed}"
        );
        assert_shows(&screen.press("esc"), &["mega-[0-1]"]);
    }
    assert_shows(
        &Screen::of_lab(80, 24).press("/ z z z"),
        &["Nothing here matches /zzz", "esc clears"],
    );
}

#[test]
fn rows_unfold_sort_and_narrow_to_faults() {
    let labels = |keys: &str| {
        let mut screen = Screen::of_lab(120, 40);
        screen.press(keys);
        screen
            .state
            .lists
            .fleet
            .iter()
            .filter(|row| row.table == 0)
            .map(|row| row.label.clone())
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(labels("f O"), "mega-0 mega-1 mega-2 mega-3 mega-4");
    assert_eq!(labels("l l O"), "mega-2 mega-[0-1] mega-3 mega-4");
    assert_eq!(labels("ctrl-z"), "mega-3 mega-2 mega-4");
}

#[test]
fn a_change_shows_its_old_value_for_a_while_and_the_selection_stays_on_its_node() {
    let mut screen = Screen::of_lab(120, 40);
    screen.press("j");
    screen.show(lab().host(
        1,
        &[
            ("os.build", "1.1"),
            ("driver.version", "535.1"),
            ("driver.library", "535.1"),
            ("gpu.count", "7"),
        ],
    ));
    assert_shows(&screen.press(""), &["570.124.06→535.1"]);
    assert_eq!(
        (
            screen.state.cursor().index,
            screen.state.node().unwrap().name.as_str()
        ),
        (2, "mega-2")
    );
    screen.send(Event::Tick(
        screen.state.now + SignedDuration::from_secs(31),
    ));
    assert!(!screen.press("").contains('→'));
    assert_shows(&screen.press("4"), &["mega-1  driver 570.124.06 → 535.1"]);
}

#[test]
fn a_failed_re_read_keeps_the_old_value_with_its_age_and_counts_as_unknown() {
    let mut screen = Screen::of_lab(120, 40);
    let mut later = lab();
    let node = &mut later.nodes[0];
    for (key, before) in node.facts.clone().iter() {
        let mut lost = Fact::unknown("ssh: no answer");
        lost.remember(before, later.taken_at);
        node.facts.set(key, lost);
    }
    screen.send(Event::Tick(later.taken_at + SignedDuration::from_secs(120)));
    screen.show(later);
    assert_shows(
        &screen.words_after(""),
        &[
            "1 ok 5 drift 2 unknown",
            "? mega-0 llama ?18613.164.38 ?570.124.06",
            "2m old",
        ],
    );
}

#[test]
fn an_idle_screen_is_not_drawn_again() {
    let mut screen = Screen::of_lab(80, 24);
    update(
        &mut screen.state,
        Event::Tick(lab().taken_at + SignedDuration::from_secs(1)),
    );
    assert!(!screen.state.needs_drawing);
}

#[test]
fn waits_and_what_is_degraded_are_said() {
    let mut screen = Screen::new(80, 24);
    assert_shows(&screen.press("j"), &["Listing the cluster", "q quits"]);
    screen.show(Snapshot {
        degraded: vec!["watch down (pods)".into()],
        ..lab()
    });
    assert_shows(&screen.press("3"), &["! watch down (pods)"]);
}

#[test]
fn the_mouse_switches_views_selects_and_opens() {
    let mut screen = Screen::of_lab(80, 40);
    let click = MouseEventKind::Down(MouseButton::Left);
    let row = screen
        .press("")
        .lines()
        .position(|line| line.starts_with(" ✗ tpu-1 gemma"))
        .unwrap()
        .try_into()
        .unwrap();
    screen.mouse(click, 5, row);
    screen.mouse(click, 5, row);
    assert_shows(&screen.press(""), &["─ tpu-1  ct5p-hightpu-4t"]);
    screen.mouse(click, 12, 1);
    assert_shows(&screen.press(""), &["most urgent first"]);
}

#[test]
fn q_goes_back_and_quits_from_the_top_and_r_does_nothing() {
    let mut screen = Screen::of_lab(80, 24);
    assert_eq!(screen.press(""), screen.press("r enter ? q q"));
    assert!(!screen.has_quit);
    screen.press("q");
    assert!(screen.has_quit);
}

#[test]
fn without_unicode_or_colour_every_state_still_has_its_glyph() {
    let mut screen = Screen::new(80, 24);
    screen.state.has_unicode = false;
    screen.state.options.has_color = false;
    screen.show(lab().host(2, &[("os.build", "日本")]));
    assert_shows(
        &screen.press(""),
        &["x mega-3", "? mega-4", "+ mega-[0-1]", "x????"],
    );
    assert!(
        ["", "enter", "2 c", "3", "?"]
            .iter()
            .all(|keys| screen.press(keys).is_ascii())
    );
    assert!(
        screen
            .terminal
            .backend()
            .buffer()
            .content
            .iter()
            .all(|cell| cell.fg == Color::Reset)
    );
}

fn odd_fleet() -> Snapshot {
    let hostile = "\x1b]52;c;x\x07\n日本語'$(x)".repeat(9);
    let mut odd = fleet(40).host(1, &[("os.build", &hostile)]).rank(
        2,
        &[("env.NCCL_PROTO", &hostile), ("nccl.version", &hostile)],
    );
    odd.nodes[1].name.clone_from(&hostile);
    odd.nodes[2].workloads[0].name.clone_from(&hostile);
    odd.jobs[0].name.clone_from(&hostile);
    odd.cluster.name = hostile;
    odd
}

fn odd_parts() -> Snapshot {
    let hostile = "\x1b[2J\n日本語";
    let mut process = rank(1, &[("env.NCCL_PROTO", hostile)]);
    process.name = hostile.into();
    let mut device = port(1, Some(hostile));
    device.id = hostile.into();
    let odd = node_with(
        0,
        vec![rank(0, &[]), process],
        vec![port(0, Some("400")), device],
    );
    job_on(vec![odd, node_with(1, vec![launcher()], vec![])])
}

fn launcher() -> Process {
    Process {
        pid: 7,
        name: "torchrun".into(),
        role: Role::Launcher,
        ..Process::default()
    }
}

/// A job with `ranks_a_node` ranks and four ports on each node. The `odd` rank has another NCCL.
fn job(nodes: u32, ranks_a_node: u32, odd: Option<u32>) -> Snapshot {
    let process = |number| {
        let version = if odd == Some(number) {
            "2.21.5"
        } else {
            "2.26.2"
        };
        rank(number, &[("nccl.version", version)])
    };
    let node = |number: u32| {
        let first = number * ranks_a_node;
        let processes = (first..first + ranks_a_node)
            .map(process)
            .chain([launcher()]);
        let ports = (0..4).map(|number| port(number, Some("400")));
        node_with(number, processes.collect(), ports.collect())
    };
    job_on((0..nodes).map(node).collect())
}

#[test]
fn a_job_on_a_broken_node_has_no_tick() {
    let screen = Screen::of_lab(120, 40).words_after("3");
    assert_shows(&screen, &["✗ serving/embedder running 1/1 - ultra-0:"]);
}

#[test]
fn nothing_that_was_not_judged_is_drawn_as_agreement() {
    let unjudged = lab().judged_by(&Criteria {
        skip_diff: true,
        ..Criteria::default()
    });
    for keys in ["", "2", "3", "3 enter", "enter", "enter G", "d", "ctrl-z"] {
        let mut screen = Screen::new(200, 100);
        screen.show_report(unjudged.clone());
        let shown = screen.press(keys);
        // `ok` is also the value of a fact, which is read and not judged.
        let lines = shown
            .lines()
            .filter(|line| !line.contains("nvidia_smi.status"));
        for word in lines.flat_map(str::split_whitespace) {
            assert!(
                !["✓", "ok", "agree", "agrees", "Same"].contains(&word),
                "{keys}: {word} in\n{shown}"
            );
        }
    }
}

#[test]
fn equal_ranks_share_a_row_and_the_odd_one_stands_alone() {
    let healthy = Screen::of(job(2, 3, None)).words_after("3");
    assert_shows(&healthy, &["ranks 6 seen: 0-5", "✓ 0-5 n[0-1] 2.26.2"]);
    let mut screen = Screen::of(job(2, 3, Some(4)));
    assert_shows(
        &screen.words_after("3"),
        &["✗ 4 n1 ✗2.21.5", "✓ 0-3,5 n[0-1] 2.26.2"],
    );
    assert_shows(
        &screen.words_after("f"),
        &["✓ 3 n1 2.26.2", "✓ 5 n1 2.26.2"],
    );
}

#[test]
fn the_last_of_many_unfolded_ranks_can_be_scrolled_to() {
    let mut screen = Screen::of(job(50, 8, None));
    assert_shows(&screen.words_after("3 f enter G"), &["✓ 399 n49 2.26.2"]);
}

#[test]
fn a_workload_with_only_a_launcher_is_not_drawn_as_a_healthy_worker() {
    let mut snapshot = job(3, 2, None);
    snapshot.nodes[2].workloads[0].processes = vec![launcher()];
    let mut screen = Screen::of(snapshot);
    assert_shows(&screen.words_after(""), &["n2 train (no rank)"]);
    let jobs = screen.words_after("3");
    assert_shows(&jobs, &["launcher n2", "0-3 n[0-1]"]);
    assert!(!jobs.contains("✓ launcher"), "{jobs}");
    assert_shows(
        &screen.words_after("1 / n 2 enter enter"),
        &["only its launcher runs"],
    );
}

#[test]
fn a_node_s_page_lists_its_processes_with_the_values_on_which_they_differ() {
    assert_shows(
        &Screen::of(job(2, 3, Some(4))).words_after("enter"),
        &[
            "ranks 3-5",
            "ROLE RANK PID LOADERS NAME NCCL ✓ rank 3 103 2 python 2.26.2 ✗ rank 4 104 2 python ✗2.21.5",
            "launcher - 7 - torchrun",
        ],
    );
}

fn job_with_a_slow_port() -> Snapshot {
    let mut snapshot = job(3, 1, None);
    let ports = (0..4).map(|number| port(number, Some(if number == 2 { "100" } else { "400" })));
    snapshot.nodes[1] = node_with(1, vec![rank(1, &[]), launcher()], ports.collect());
    snapshot
}

#[test]
fn a_node_s_page_folds_equal_devices_and_marks_the_odd_one() {
    assert_shows(
        &Screen::of(job_with_a_slow_port()).words_after("enter"),
        &[
            "RDMA ports (4)",
            "! mlx5_2/1 !100 ACTIVE",
            "mlx5_[0-1,3]/1 400 ACTIVE",
        ],
    );
}

#[test]
fn a_host_is_not_said_to_agree_on_a_fact_in_which_one_of_its_devices_is_at_fault() {
    let node = |number, middle| {
        let ports = vec![
            port(0, Some("400")),
            port(1, Some(middle)),
            port(2, Some("100")),
        ];
        node_with(number, vec![rank(number, &[])], ports)
    };
    let mut screen = Screen::of(job_on(vec![node(0, "400"), node(1, "100"), node(2, "400")]));
    let shown = screen.words_after("enter / r a t e enter");
    assert_shows(&shown, &["rdma.rate !100,400"]);
    assert!(!shown.contains("agree"), "{shown}");
}

#[test]
fn a_change_names_its_rank_or_its_device() {
    let mut screen = Screen::of(job(3, 1, None));
    screen.show(job_with_a_slow_port());
    assert_shows(&screen.press("4"), &["n1  mlx5_2/1: rdma.rate 400 → 100"]);
    let mut screen = Screen::of(job(2, 3, None));
    screen.show(job(2, 3, Some(4)));
    assert_shows(&screen.press("4"), &["n1  rank 4: NCCL 2.26.2 → 2.21.5"]);
}

#[test]
fn the_filter_finds_a_device_s_id_and_a_value_that_only_a_later_rank_has() {
    let mut snapshot = job(2, 3, None);
    snapshot.nodes[0].devices = [port(9, Some("400"))].into();
    let report = snapshot.judged();
    for (query, found) in [("mlx5_9", "n0"), ("env.RANK=5", "n1")] {
        let mut filter = filter::Filter::parse(query);
        let nodes = report.nodes.iter().filter(|node| filter.admits_node(node));
        assert_eq!(nodes.map(|node| &node.name).collect::<Vec<_>>(), [found]);
    }
}

#[derive(Clone, Debug)]
enum Step {
    Key(&'static str),
    Resize(u16, u16),
    Click(u16, u16),
    Report(usize),
}

fn step() -> impl Strategy<Value = Step> {
    let names: Vec<&str> = keys::bindings()
        .flat_map(|binding| binding.keys)
        .copied()
        .chain(["!", "日", "[", "backspace"])
        .collect();
    prop_oneof![
        12 => prop::sample::select(names).prop_map(Step::Key),
        2 => (0..130u16, 0..45u16).prop_map(|(width, height)| Step::Resize(width, height)),
        1 => (0..100u16, 0..30u16).prop_map(|(column, row)| Step::Click(column, row)),
        1 => (0..5usize).prop_map(Step::Report),
    ]
}

proptest! {
    #![proptest_config(proptest::test_runner::Config { cases: 96, ..seeded() })]

    #[test]
    fn no_keys_sizes_or_events_make_it_panic_or_let_a_control_character_out(steps in prop::collection::vec(step(), 1..50)) {
        let mut screen = Screen::new(80, 24);
        screen.show(odd_fleet());
        for step in steps {
            match step {
                Step::Key(name) => drop(screen.press(name)),
                Step::Click(column, row) => screen.mouse(MouseEventKind::Down(MouseButton::Left), column, row),
                Step::Report(which) => screen.show([lab, recording, odd_fleet, odd_parts, Snapshot::default][which]()),
                Step::Resize(width, height) => {
                    screen.terminal.backend_mut().resize(width, height);
                    screen.send(Event::Input(Input::Resize(width, height)));
                }
            }
            let shown = screen.press("") + screen.copied.as_deref().unwrap_or_default();
            prop_assert!(!shown.contains(|c: char| c != '\n' && c.is_control()));
        }
    }
}

#[test]
fn the_header_says_when_a_node_was_not_compared_with_peers() {
    let header = |size| {
        let mut screen = Screen::new(80, 24);
        screen.show(fleet(size));
        screen.press("").lines().next().unwrap().to_owned()
    };
    assert_shows(&header(1), &["1 ok  not compared with peers"]);
    assert!(!header(2).contains("not compared"));
}

#[test]
fn a_diff_never_calls_one_peer_s_value_the_majority() {
    let diff = |size| {
        let mut screen = Screen::of(fleet(size).rank(1, &[("env.NCCL_ALGO", "Ring")]));
        screen.words_after("/ n 0 enter d / A L G O enter")
    };
    assert!(!diff(3).contains("Ring"), "{}", diff(3));
    assert!(!diff(2).contains("Ring"), "{}", diff(2));
    let mut odd = Screen::of(fleet(3).rank(1, &[("env.NCCL_ALGO", "Ring")]));
    assert_shows(&odd.words_after("d"), &["env.NCCL_ALGO ✗Ring none"]);
}

#[test]
fn a_diff_calls_another_spelling_the_same() {
    let mut screen = Screen::of(fleet(3).rank(2, &[("env.NCCL_PROTO", "ll128,simple")]));
    let shown = screen.words_after("/ n 2 enter d / P R O T O enter");
    assert_shows(&shown, &["Differ (0)", "Same (1)"]);
}

#[test]
fn c_copies_the_check_of_the_finding_that_is_shown_and_for_the_selected_node() {
    let old = [
        ("driver.version", "550.90.07"),
        ("driver.library", "550.90.07"),
    ];
    let check = |keys: &str| {
        let report = fleet(3).host(2, &old).rank(2, &[("env.NCCL_ALGO", "Tree")]);
        let report = report.judged_with("env.NCCL_ALGO = 'Ring'");
        let mut screen = Screen::new(100, 40);
        screen.show_report(report);
        screen.press(keys);
        let offers = screen.state.copying.unwrap().items;
        offers
            .into_iter()
            .find(|(name, _)| *name == "check")
            .unwrap()
            .1
    };
    assert_shows(&check("/ 5 5 0 . 9 0 enter c"), &["ssh n2 'cat /a/test'"]);
    assert_shows(
        &check("/ T r e e enter c"),
        &["kubectl exec -n research llama-2"],
    );
}

#[test]
fn a_large_job_s_table_is_folded_and_made_once_for_a_report() {
    let screen = Screen::of(job(200, 8, Some(7)));
    let board = screen.state.board.as_ref().unwrap();
    let table = board.ranks.values().next().unwrap();
    assert_eq!(table.grid(&board.report, false).rows.len(), 2);
    // The unfolded rows are made once for a report, and not at each key.
    let unfolded = || std::ptr::from_ref(table.grid(&board.report, true));
    assert_eq!(unfolded(), unfolded());
}
