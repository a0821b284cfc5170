//! What the loop does about nodes that come and go while it reads.

use std::time::Duration;

use super::fake_reader::{Conduct, HEALTHY};
use super::rig::{RigSettings, inventory, pass};
use crate::model::{Inventory, Listing};

const SLOW: Conduct = Conduct {
    takes: Duration::from_secs(5),
    ..HEALTHY
};

#[tokio::test(start_paused = true)]
async fn a_node_that_leaves_during_its_read_is_forgotten_after_that_read_and_no_other_is() {
    let audit = RigSettings::watching(1000).start();
    audit.make("a", SLOW);
    audit.make("b", SLOW);
    audit.list("a b");
    pass(1.0).await;
    audit.list("a");
    pass(1.0).await;
    audit.reader.notes().forgotten.clear();
    pass(10.0).await;
    assert_eq!(audit.reader.notes().forgotten, ["b"]);
}

#[tokio::test(start_paused = true)]
async fn a_watch_prints_nothing_before_its_first_sweep_has_ended_whatever_changes() {
    let audit = RigSettings::watching(1000).start();
    audit.make("a", SLOW);
    for nodes in ["a b", "a b@moved", "a b@moved c"] {
        audit.list(nodes);
        pass(1.0).await;
    }
    assert!(audit.reports().is_empty());
    pass(10.0).await;
    assert_eq!(audit.reports().len(), 1);
    assert_eq!(audit.latest(), "a: 6.1, b: 6.1, c: 6.1");
}

#[tokio::test(start_paused = true)]
async fn a_watch_s_first_report_waits_for_a_node_that_was_listed_last() {
    let audit = RigSettings::watching(1000).start();
    audit.tell(Inventory {
        listing: Listing::Readable,
        ..inventory("a")
    });
    pass(1.0).await;
    audit.list("a b");
    pass(1.0).await;
    assert_eq!(audit.reports().len(), 1);
    assert_eq!(audit.latest(), "a: 6.1, b: 6.1");
}

#[tokio::test(start_paused = true)]
async fn a_sweep_begins_with_nodes_from_all_over_the_fleet() {
    let mut audit = RigSettings::once().start();
    audit.list("a1 a2 a3 a4 a5 a6 b1 b2");
    audit.end().await;
    let order = audit.order();
    assert!(order.starts_with("a1 b2 "), "{order}");
}
