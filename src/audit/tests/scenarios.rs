//! What the loop reads when, and what it reports.

use std::time::Duration;

use tokio::sync::oneshot;

use super::fake_reader::{Conduct, HEALTHY, SILENT};
use super::rig::{RigSettings, inventory, pass};
use crate::audit::{Cadence, Command};
use crate::model::{Inventory, Listing, Selection};

const SLOW: Conduct = Conduct {
    takes: Duration::from_secs(5),
    ..HEALTHY
};
const UPGRADED: Conduct = Conduct {
    kernel: Some("6.2"),
    ..HEALTHY
};
const REFUSES_AT_ONCE: Conduct = Conduct {
    takes: Duration::ZERO,
    kernel: None,
};

fn only(node: &str) -> Selection {
    Selection {
        nodes: Some([node.into()].into()),
        ..Selection::default()
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_that_reports_once_reads_each_node_once_and_ends_with_one_report() {
    let mut audit = RigSettings::once().start();
    audit.make("n2", SILENT);
    audit.list("n10 n2 n1");
    let last = audit.end().await;
    assert_eq!(audit.order(), "n1 n2 n10");
    assert_eq!(audit.reports().len(), 1);
    assert_eq!(audit.latest(), "n1: 6.1, n2: no answer, n10: 6.1");
    assert_eq!(last.progress, (3, 3));
    assert!(audit.reader.notes().is_closed);
}

#[tokio::test(start_paused = true)]
async fn nodes_are_read_while_the_listing_goes_on_but_the_report_waits_for_its_end() {
    let mut audit = RigSettings::once().start();
    audit.tell(Inventory {
        listing: Listing::Readable,
        ..inventory("a")
    });
    pass(5.0).await;
    assert_eq!(audit.order(), "a");
    assert!(audit.reports().is_empty());
    audit.list("a b");
    audit.end().await;
    assert_eq!(audit.latest(), "a: 6.1, b: 6.1");
}

#[tokio::test(start_paused = true)]
async fn no_more_nodes_are_read_at_once_than_the_reader_allows() {
    let setup = RigSettings {
        concurrency: 2,
        ..RigSettings::once()
    };
    let mut audit = setup.start();
    audit.list("a b c d e");
    audit.end().await;
    assert_eq!(audit.order(), "a b c d e");
    assert_eq!(audit.reader.notes().most_at_once, 2);
}

#[tokio::test(start_paused = true)]
async fn a_watch_reports_once_a_sweep_and_a_slow_sweep_reads_no_node_twice() {
    let setup = RigSettings {
        concurrency: 1,
        ..RigSettings::watching(0)
    };
    let audit = setup.start();
    for node in ["a", "b", "c", "d"] {
        let takes = Duration::from_millis(1500);
        audit.make(node, Conduct { takes, ..HEALTHY });
    }
    audit.list("a b c d");
    pass(17.0).await;
    assert_eq!(audit.order(), "a b c d a b c d a b c d");
    assert_eq!(audit.reports().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn the_screen_shows_each_node_as_it_answers() {
    let setup = RigSettings {
        cadence: Cadence::Live,
        ..RigSettings::watching(30)
    };
    let audit = setup.start();
    audit.make("b", SLOW);
    audit.list("a b");
    pass(1.0).await;
    assert_eq!(audit.latest(), "a: 6.1, b: unread");
    pass(5.0).await;
    assert_eq!(audit.latest(), "a: 6.1, b: 6.1");
}

#[tokio::test(start_paused = true)]
async fn a_node_that_was_dead_is_tried_again_but_no_sweep_waits_for_it() {
    let audit = RigSettings::watching(10).start();
    audit.make("b", REFUSES_AT_ONCE);
    audit.list("a b");
    pass(1.0).await;
    audit.make("b", SILENT);
    pass(34.0).await;
    assert_eq!(audit.reads_of("a").len(), 4);
    assert_eq!(audit.reads_of("b").len(), 2);
    assert_eq!(audit.reports().len(), 4);
}

#[tokio::test(start_paused = true)]
async fn while_a_silent_node_holds_up_a_sweep_the_others_keep_their_pace_and_news_is_printed() {
    let audit = RigSettings::watching(10).start();
    audit.list("a b");
    pass(1.0).await;
    audit.make("b", SILENT);
    pass(44.0).await;
    assert_eq!(audit.reads_of("a").len(), 5);
    assert_eq!(audit.reads_of("b").len(), 2);
    assert_eq!(audit.reports().len(), 1);
    audit.make("a", UPGRADED);
    pass(10.0).await;
    assert_eq!(audit.latest(), "a: 6.2, b: 6.1");
    pass(30.0).await;
    assert_eq!(audit.reports().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn news_from_just_before_a_sweep_was_held_up_is_printed_too() {
    let audit = RigSettings::watching(10).start();
    audit.list("a b");
    pass(1.0).await;
    audit.make("a", UPGRADED);
    audit.make("b", SILENT);
    pass(24.0).await;
    assert_eq!(audit.latest(), "a: 6.2, b: 6.1");
}

#[tokio::test(start_paused = true)]
async fn a_changed_node_is_read_and_reported_at_once_and_no_other_is_read() {
    let audit = RigSettings::watching(1000).start();
    audit.list("a b");
    pass(10.0).await;
    audit.make("b", UPGRADED);
    audit.list("a b@moved");
    pass(1.0).await;
    assert_eq!(audit.reads_of("a"), [0.0]);
    assert_eq!(audit.reads_of("b"), [0.0, 10.0]);
    assert_eq!(audit.latest(), "a: 6.1, b: 6.2");
}

#[tokio::test(start_paused = true)]
async fn a_node_that_changes_during_its_read_is_read_again_before_the_only_report() {
    let mut audit = RigSettings::once().start();
    audit.make("a", SLOW);
    audit.list("a");
    pass(1.0).await;
    audit.make("a", UPGRADED);
    audit.list("a@moved");
    audit.end().await;
    assert_eq!(audit.reads_of("a"), [0.0, 5.0]);
    assert_eq!(audit.latest(), "a: 6.2");
}

#[tokio::test(start_paused = true)]
async fn a_new_node_that_leaves_before_its_turn_is_forgotten_and_not_waited_for() {
    let setup = RigSettings {
        concurrency: 1,
        ..RigSettings::once()
    };
    let mut audit = setup.start();
    audit.make("a", SLOW);
    for nodes in ["a", "a b", "a"] {
        audit.list(nodes);
        pass(1.0).await;
    }
    audit.end().await;
    assert_eq!(audit.order(), "a");
    assert_eq!(audit.reader.notes().forgotten, ["b"]);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_read_during_a_pause_and_its_changes_are_read_after_it() {
    let audit = RigSettings::watching(10).start();
    audit.list("a");
    pass(1.0).await;
    audit.command(Command::Pause(true));
    pass(1.0).await;
    audit.list("a b");
    pass(98.0).await;
    assert_eq!(audit.order(), "a");
    audit.command(Command::Pause(false));
    pass(1.0).await;
    assert_eq!(audit.reads_of("a"), [0.0, 100.0]);
    assert_eq!(audit.reads_of("b"), [100.0]);
}

#[tokio::test(start_paused = true)]
async fn a_re_read_ends_a_pause_forgives_refusals_and_starts_with_the_nodes_on_screen() {
    let audit = RigSettings::watching(1000).start();
    audit.list("a b");
    pass(1.0).await;
    audit.command(Command::Pause(true));
    audit.command(Command::Prefer(vec!["b".into()]));
    audit.command(Command::Reread);
    pass(1.0).await;
    assert_eq!(audit.order(), "a b b a");
    assert_eq!(audit.reader.notes().times_forgiven, 1);
    assert!(!audit.handle.updates.borrow().is_paused);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_stopped_reports_what_it_has_and_says_what_it_lacks() {
    let mut audit = RigSettings::once().start();
    audit.make("b", SILENT);
    audit.list("a b");
    pass(1.0).await;
    audit.command(Command::Stop);
    audit.end().await;
    assert_eq!(audit.latest(), "a: 6.1, b: interrupted before it was read");
    assert!(audit.reader.notes().is_closed);
}

#[tokio::test(start_paused = true)]
async fn a_run_that_is_stopped_before_any_listing_reports_a_gap() {
    let mut audit = RigSettings::once().start();
    audit.command(Command::Stop);
    let report = audit.end().await.report.unwrap();
    assert_eq!(report.gaps, ["interrupted before the cluster was listed"]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_listing_ends_the_audit_with_its_message() {
    let mut audit = RigSettings::watching(30).start();
    audit.tell(Inventory::failed("cannot list nodes"));
    let last = audit.end().await;
    assert_eq!(last.fatal.as_deref(), Some("cannot list nodes"));
    assert!(last.report.is_none());
}

#[tokio::test(start_paused = true)]
async fn a_selection_that_matches_nothing_reads_nothing_and_ends_with_a_message() {
    let setup = RigSettings {
        selection: only("z"),
        ..RigSettings::watching(30)
    };
    let mut audit = setup.start();
    audit.list("a b");
    let fatal = audit.end().await.fatal.unwrap();
    assert!(fatal.contains("matches --nodes"), "{fatal}");
    assert_eq!(audit.order(), "");
}

#[tokio::test(start_paused = true)]
async fn a_selection_that_stops_matching_is_a_gap_and_is_read_when_it_returns() {
    let setup = RigSettings {
        selection: only("a"),
        ..RigSettings::watching(1000)
    };
    let audit = setup.start();
    for nodes in ["a b", "b"] {
        audit.list(nodes);
        pass(1.0).await;
    }
    let gaps = audit.reports().pop().unwrap().gaps.join("; ");
    assert!(gaps.contains("matches --nodes"), "{gaps}");
    audit.list("a b");
    pass(1.0).await;
    assert_eq!(audit.latest(), "a: 6.1");
}

#[tokio::test(start_paused = true)]
async fn under_refresh_0_nodes_that_only_refuse_are_tried_once_a_second() {
    let audit = RigSettings::watching(0).start();
    audit.make("a", REFUSES_AT_ONCE);
    audit.list("a");
    pass(3.5).await;
    assert_eq!(audit.reads_of("a"), [0.0, 1.0, 2.0, 3.0]);
}

#[tokio::test(start_paused = true)]
async fn under_refresh_0_a_fleet_that_has_emptied_is_reported_once_a_second() {
    let audit = RigSettings::watching(0).start();
    audit.list("a");
    pass(1.0).await;
    audit.list("");
    pass(1.5).await;
    let before = audit.reports().len();
    pass(10.0).await;
    assert_eq!(audit.reports().len() - before, 10);
}

#[tokio::test(start_paused = true)]
async fn the_words_for_ssh_are_given_only_for_a_listed_node() {
    let audit = RigSettings::watching(30).start();
    audit.list("a");
    pass(1.0).await;
    let ask = |node: &str| {
        let (reply, words) = oneshot::channel();
        audit.command(Command::SshWords(node.into(), reply));
        words
    };
    assert_eq!(ask("a").await.unwrap().unwrap(), ["ssh", "a"]);
    assert!(ask("z").await.is_err());
}
