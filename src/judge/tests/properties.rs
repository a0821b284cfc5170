use proptest::prelude::*;

use crate::model::{Fact, Scope, Snapshot, Status, catalog};
use crate::report::json;
use crate::testing::{ABSENT, UNKNOWN, fleet, recording, seeded};

const VALUES: &[&str] = &[
    "1",
    "7",
    "2.21.5",
    "550.90.07",
    "65536",
    "mlx5_0/1",
    "Simple",
    ABSENT,
    UNKNOWN,
];

/// Whether it is the workload's, the key, and the value.
fn change() -> impl Strategy<Value = (bool, &'static str, &'static str)> {
    let of = |scope: Scope| {
        catalog::fixed_rows(scope)
            .iter()
            .map(|(key, _)| key.as_str())
            .filter(|key| !key.starts_with("collected."))
            .map(move |key| (scope == Scope::Workload, key))
    };
    let keys: Vec<_> = of(Scope::Host)
        .chain(of(Scope::Workload))
        .chain(
            [
                "env.NCCL_PROTO",
                "env.NCCL_ALGOS",
                "env.RANK",
                "python.torch",
            ]
            .map(|key| (true, key)),
        )
        .collect();
    (prop::sample::select(keys), prop::sample::select(VALUES))
        .prop_map(|((is_inside, key), value)| (is_inside, key, value))
}

fn changed(fleet: Snapshot, node: usize, (is_inside, key, value): (bool, &str, &str)) -> Snapshot {
    if is_inside {
        fleet.rank(node, &[(key, value)])
    } else {
        fleet.host(node, &[(key, value)])
    }
}

fn with_changes(changes: &[(usize, (bool, &str, &str))]) -> Snapshot {
    changes.iter().fold(fleet(4), |fleet, (node, change)| {
        changed(fleet, *node, *change)
    })
}

/// Each fact of each node in turn, since a sample would miss the one that a rule only peeks at.
#[test]
fn losing_one_of_a_node_s_facts_never_turns_that_node_green() {
    let mut lab = recording();
    lab.jobs.clear();
    // Each on its own, so that no peer makes up for a rule.
    let alone = lab.nodes.iter().map(|node| Snapshot {
        nodes: vec![node.clone()],
        ..lab.clone()
    });
    let mut losses = 0;
    for snapshot in alone.filter(|snapshot| snapshot.clone().judged_with("").status != Status::Ok) {
        let node = &snapshot.nodes[0];
        for (side, facts) in std::iter::once(&node.facts)
            .chain(node.workloads.iter().map(|workload| &workload.facts))
            .enumerate()
        {
            for (key, _) in facts.iter() {
                let mut poorer = snapshot.clone();
                let node = &mut poorer.nodes[0];
                side.checked_sub(1)
                    .map_or(&mut node.facts, |index| &mut node.workloads[index].facts)
                    .set(key, Fact::unknown("lost"));
                assert_ne!(
                    poorer.judged_with("").status,
                    Status::Ok,
                    "{} without {key}",
                    snapshot.nodes[0].name
                );
                losses += 1;
            }
        }
    }
    assert!(losses > 300);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_order_of_nodes_changes_nothing(changes in prop::collection::vec((0..4usize, change()), 0..8), order in Just(vec![0, 1, 2, 3]).prop_shuffle()) {
        let fleet = with_changes(&changes);
        let shuffled = Snapshot { nodes: order.iter().map(|index: &usize| fleet.nodes[*index].clone()).collect(), ..fleet.clone() };
        prop_assert_eq!(json::line(&fleet.judged()), json::line(&shuffled.judged()));
    }

    #[test]
    fn equal_nodes_give_no_peer_finding(changes in prop::collection::vec(change(), 0..12)) {
        let equal = changes.iter().fold(fleet(3), |fleet, change| (0..3).fold(fleet, |fleet, node| changed(fleet, node, *change)));
        prop_assert!(equal.judged().findings.iter().all(|finding| !finding.checks.contains(&"peers")));
    }

    #[test]
    fn a_node_at_fault_stays_off_green_whichever_fact_it_loses(fault in change(), (is_inside, key, _) in change(), same: bool, size in 1..4u32) {
        let faulty = changed(fleet(size), 0, fault);
        let lost = if same { (fault.0, fault.1, UNKNOWN) } else { (is_inside, key, UNKNOWN) };
        if faulty.clone().judged().nodes[0].status != Status::Ok {
            prop_assert_ne!(changed(faulty, 0, lost).judged().nodes[0].status, Status::Ok);
        }
    }

    #[test]
    fn a_saved_report_gives_the_same_findings_again(changes in prop::collection::vec((0..4usize, change()), 0..8)) {
        let report = with_changes(&changes).judged();
        let again = json::read("saved", &json::line(&report)).unwrap().judged();
        prop_assert_eq!((&again.findings, &again.unchecked), (&report.findings, &report.unchecked));
        let saved = json::line(&again);
        prop_assert_eq!(json::line(&json::read("saved", &saved).unwrap().judged()), saved);
    }
}
