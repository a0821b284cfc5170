//! A hung job on the screen.

use crossterm::event::{Event as Input, KeyCode};

use super::{Screen, assert_shows};
use crate::audit::Command;
use crate::audit::inquiry::Tail;
use crate::model::Snapshot;
use crate::model::job_log::{JobLog, LogLine};
use crate::tui::effect::Effect;
use crate::tui::update::{Event, update};

fn hung() -> Snapshot {
    crate::report::json::read("", include_str!("../../../assets/demo/hang.json")).unwrap()
}

fn on_the_job_s_page(snapshot: Snapshot) -> Screen {
    let mut screen = Screen::new(80, 24);
    screen.state.options.opens_on_the_job = true;
    screen.state.options.has_py_spy = true;
    screen.show(snapshot);
    screen
}

fn effect_of(screen: &mut Screen, key: char) -> Option<Effect> {
    let key = Input::Key(KeyCode::Char(key).into());
    update(&mut screen.state, Event::Input(key))
}

#[test]
fn why_opens_on_the_answer_and_a_map_of_the_ranks() {
    let page = on_the_job_s_page(hung()).press("");
    assert_shows(
        &page,
        &[
            "stalled: nothing moved in",
            "hpc-1: rank 3 is waiting for a data loader",
            "▪▪ ▪✗",
            "reduce (train_faulty.py:33)",
        ],
    );
}

#[test]
fn the_map_of_sixteen_thousand_ranks_is_one_line() {
    let mut snapshot = hung();
    let inquiry = std::sync::Arc::make_mut(snapshot.jobs[0].inquiry.as_mut().unwrap());
    for number in 4..16_000 {
        let mut rank = inquiry.ranks[0].clone();
        (rank.rank, rank.node) = (Some(number), format!("n{}", number / 8));
        inquiry.ranks.push(rank);
    }
    let page = on_the_job_s_page(snapshot).press("");
    assert_shows(&page, &["   ✗▪▪▪▪▪▪▪▪▪▪▪▪▪▪▪▪▪▪▪▪", "0-2,4-15999"]);
}

#[test]
fn stacks_are_read_only_at_the_second_t_after_the_first_has_said_what_that_sends() {
    let mut screen = on_the_job_s_page(hung());
    assert_shows(&screen.press("t"), &["sends py-spy", "hpc-[0-1]"]);
    effect_of(&mut screen, 'j');
    assert!(effect_of(&mut screen, 't').is_none());
    assert!(matches!(
        effect_of(&mut screen, 't'),
        Some(Effect::Audit(Command::Inquire {
            wants_stacks: true,
            ..
        }))
    ));
}

#[test]
fn the_log_is_the_blamed_node_s_and_its_known_lines_are_marked() {
    let mut screen = on_the_job_s_page(hung());
    assert!(
        matches!(effect_of(&mut screen, 'L'), Some(Effect::ReadLog(_, node)) if node == "hpc-1")
    );
    let lines = [
        "step 4 \x1b[2J",
        "[rank3]: KeyError: 'x'",
        "Connection closed by peer",
    ];
    let log = JobLog {
        name: "job.out".into(),
        lines: lines
            .map(|text| LogLine {
                at: None,
                text: text.into(),
            })
            .into(),
        ..JobLog::default()
    };
    let tail = Tail {
        logs: vec![log],
        omissions: Vec::new(),
    };
    screen.send(Event::Log(screen.state.about().unwrap(), tail));
    assert_shows(
        &screen.press(""),
        &[
            r"   step 4 \u{1b}[2J",
            " ✗ [rank3]: KeyError",
            " ! Connection closed",
        ],
    );
    assert!(
        matches!(effect_of(&mut screen, 'l'), Some(Effect::ReadLog(_, node)) if node == "hpc-0")
    );
}
