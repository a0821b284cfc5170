use std::collections::BTreeSet;

use proptest::prelude::*;

use crate::golden::Goldens;
use crate::judge::Criteria;
use crate::model::catalog::{self, Kind};
use crate::model::{Fact, Scope, Severity, Snapshot, Status, Verdict};
use crate::report::json;
use crate::testing::{ABSENT, UNKNOWN, criteria, first_release, fleet, job, seeded};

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
    let mut lab = first_release();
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

/// Each fact of the catalogue whose values have a form, and whether it is the workload's.
fn facts_with_a_form() -> Vec<(bool, &'static str)> {
    let of = |scope: Scope| {
        catalog::named_rows(scope)
            .filter(|(_, row)| !matches!(row.kind, Kind::Text | Kind::TextInAnyCase | Kind::List))
            .map(move |(key, _)| (scope == Scope::Workload, key.as_str()))
    };
    of(Scope::Host).chain(of(Scope::Workload)).collect()
}

/// No kind with a form takes any of these.
const NONSENSE: &str = "(N/A|-1|\\[[A-Za-z ]{1,12}\\]|[a-e]{1,6}[0-9.,]{0,4})?";

/// One healthy node of a larger job, on which as many rules apply as can at once.
fn node_under_every_rule() -> Snapshot {
    let mut fleet = job(1, 2)
        .ports(0, &[("mlx5_0", "a", "400")])
        .hosts(&[
            ("fabric_manager.version", "570.124.06"),
            ("tpu.chips", "4"),
            ("tpu.state", "READY"),
            ("tpu.health", "HEALTHY"),
            ("tpu.oom_runtime", "2020-01-01T00:00:00Z"),
            ("tpu.oom_hbm", "2020-01-01T00:00:00Z"),
        ])
        .ranks(&[
            ("job.nodes", "2"),
            ("limit.memlock", "65536"),
            ("cap.ipc_lock", "true"),
        ])
        // A numbered rank must know all that must match, which is compared as text and never parsed.
        .each_worker(|process| process.rank = None);
    fleet.jobs.clear();
    fleet
}

#[test]
fn the_rules_consult_most_facts_with_a_form() {
    node_under_every_rule().judged().assert_silent();
    let is_consulted = |(is_inside, key): &(bool, &str)| {
        let without = changed(node_under_every_rule(), 0, (*is_inside, key, UNKNOWN));
        !without.judged().nodes[0].is_complete()
    };
    assert!(facts_with_a_form().into_iter().filter(is_consulted).count() >= 20);
}

proptest! {
    #![proptest_config(seeded())]

    /// A rule consults a fact if losing that fact leaves the node incomplete.
    #[test]
    fn a_value_that_a_rule_cannot_parse_is_never_ok((is_inside, key) in prop::sample::select(facts_with_a_form()), nonsense in NONSENSE) {
        let with = |value| changed(node_under_every_rule(), 0, (is_inside, key, value)).judged().nodes.remove(0);
        if !with(UNKNOWN).is_complete() {
            let node = with(&nonsense);
            let verdicts = if is_inside { &node.workloads[0].verdicts } else { &node.verdicts };
            prop_assert_eq!(verdicts.get(key), Some(&Verdict::Missing));
            prop_assert_ne!(node.status, Status::Ok);
            let reason = format!("{key}: \"{nonsense}\" is not ");
            prop_assert!(node.incomplete.iter().any(|line| line.starts_with(&reason)), "{:?}", node.incomplete);
        }
    }

    #[test]
    fn a_value_that_a_golden_s_range_cannot_parse_is_never_ok((is_inside, key) in prop::sample::select(facts_with_a_form()), nonsense in NONSENSE, is_condition: bool) {
        let scope = if is_inside { "workload" } else { "host" };
        // In a condition, a key that both scopes have is the workload's.
        let is_shadowed = !is_inside && catalog::fixed_row(Scope::Workload, key).is_some();
        let golden = if is_condition && !is_shadowed {
            format!("[[when]]\nif.'{key}' = {{ min = 1 }}\n{scope}.'efa.version' = {{ absent = true }}")
        } else {
            format!("{scope}.'{key}' = {{ min = 1, severity = 'info' }}")
        };
        let report = changed(fleet(1), 0, (is_inside, key, &nonsense)).judged_with(&golden);
        prop_assert!(!report.nodes[0].is_complete());
    }

    #[test]
    fn a_size_that_peers_cannot_parse_is_never_ok(key in prop::sample::select(vec!["limit.memlock", "shm.size"]), nonsense in NONSENSE) {
        // Without NCCL no rule reads either size.
        let report = job(2, 2).ranks(&[("nccl.version", ABSENT), (key, &nonsense)]).judged();
        prop_assert_eq!(report.count(Status::Unknown), 2);
    }

    #[test]
    fn a_rank_s_fault_is_found_in_whichever_worker_it_is((_, key, value) in change().prop_filter("of a rank", |change| change.0), rank in 1..4u32) {
        // The rank's own number and its job's size are not one worker's to change alike.
        prop_assume!(!matches!(key, "env.RANK" | "job.nodes"));
        let judged = |rank| job(2, 2).worker(rank, &[(key, value)]).judged();
        let (in_first, in_other) = (judged(0), judged(rank));
        let ids = |report: &crate::model::Report| report.findings.iter().map(|finding| finding.id.clone()).collect::<Vec<_>>();
        prop_assert_eq!(ids(&in_first), ids(&in_other));
        prop_assert_eq!(in_first.exit_code, in_other.exit_code);
        prop_assert!(in_other.findings.iter().all(|finding| finding.ranks == [rank]));
    }

    #[test]
    fn the_order_of_nodes_changes_nothing(changes in prop::collection::vec((0..4usize, change()), 0..8), order in Just(vec![0, 1, 2, 3]).prop_shuffle()) {
        let fleet = with_changes(&changes);
        let shuffled = Snapshot { nodes: order.iter().map(|index: &usize| fleet.nodes[*index].clone()).collect(), ..fleet.clone() };
        prop_assert_eq!(json::line(&fleet.judged()), json::line(&shuffled.judged()));
    }

    #[test]
    fn each_error_and_warning_is_in_exactly_one_cause_whatever_the_order_of_nodes(
        changes in prop::collection::vec((0..4usize, change()), 0..16),
        before in prop::collection::vec((0..4usize, change()), 0..4),
        order in Just(vec![0, 1, 2, 3]).prop_shuffle(),
    ) {
        let criteria = Criteria { baseline: Some(with_changes(&before).into()), ..criteria(Goldens::default()) };
        let fleet = with_changes(&changes).of_type("a3-megagpu-8g");
        let shuffled = Snapshot { nodes: order.iter().map(|index: &usize| fleet.nodes[*index].clone()).collect(), ..fleet.clone() };
        let report = fleet.judged_by(&criteria);
        prop_assert_eq!(&report.causes, &shuffled.judged_by(&criteria).causes);

        let mut in_causes: Vec<usize> = report.causes.iter().flat_map(|cause| cause.findings.clone()).collect();
        in_causes.sort_unstable();
        let alarms = (0..report.findings.len()).filter(|index| report.findings[*index].severity > Severity::Info);
        prop_assert_eq!(in_causes, alarms.collect::<Vec<_>>());
        prop_assert!(report.causes.is_sorted_by_key(|cause| cause.kind));
        let ids: BTreeSet<&String> = report.causes.iter().map(|cause| &cause.id).collect();
        prop_assert_eq!(ids.len(), report.causes.len());
        for cause in &report.causes {
            prop_assert!(cause.nodes.iter().all(|node| report.findings_of(cause).any(|finding| finding.is_on(node))));
        }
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
        // Without a fact that only some routes read, its check does not run.
        let scope = if lost.0 { Scope::Workload } else { Scope::Host };
        if !catalog::row(scope, lost.1).is_optional && faulty.clone().judged().nodes[0].status != Status::Ok {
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
