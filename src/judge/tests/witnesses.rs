//! Goldens, peers and the baseline; completeness and exit codes.

use std::sync::Arc;

use crate::golden::Goldens;
use crate::judge::Criteria;
use crate::model::{Fact, Severity, Snapshot, Status};
use crate::testing::{ABSENT, UNKNOWN, criteria, fleet, load};

const OLD_NCCL: &[(&str, &str)] = &[("nccl.version", "2.25.1")];

#[test]
fn golden_and_peers_merge_into_one_finding_whose_id_does_not_depend_on_the_nodes() {
    let judged = |node| {
        fleet(4)
            .rank(node, OLD_NCCL)
            .judged_with("workload.nccl.version = '2.26.2'")
    };
    let (first, second) = (judged(1), judged(3));
    assert_eq!(
        (first.findings.len(), &first.findings[0].checks),
        (1, &vec!["golden", "peers"])
    );
    assert_eq!(first.findings[0].id, second.findings[0].id);
}

#[test]
fn the_only_node_that_matches_golden_is_not_an_outlier() {
    let report = fleet(3)
        .rank(0, OLD_NCCL)
        .rank(1, OLD_NCCL)
        .judged_with("workload.nccl.version = '2.26.2'");
    assert_eq!(
        (report.alarms(), report.nodes[2].status),
        (vec!["error nccl.version n0,n1".into()], Status::Ok)
    );
}

#[test]
fn a_golden_never_excuses_ranks_that_disagree() {
    let report = fleet(3)
        .rank(0, OLD_NCCL)
        .judged_with("workload.nccl.version = { min = '2.20', severity = 'info' }");
    assert_eq!(report.alarms(), ["error nccl.version n0"]);
}

#[test]
fn in_a_tie_every_side_is_at_fault() {
    assert_eq!(
        fleet(2).rank(0, OLD_NCCL).judged().alarms(),
        ["error nccl.version n0,n1"]
    );
}

#[test]
fn hosts_that_differ_are_a_warning_and_info_where_the_golden_allows_both() {
    let odd = || fleet(3).host(0, &[("os.build", "2")]);
    assert_eq!(odd().judged().alarms(), ["warning os.build n0"]);
    let allowed = odd().judged_with("host.os.build = { present = true }");
    assert_eq!(allowed.about("os.build").severity, Severity::Info);
    allowed.assert_silent();
}

#[test]
fn a_shipped_floor_does_not_excuse_one_node_on_another_driver() {
    let old = [
        ("driver.version", "550.90.07"),
        ("driver.library", "550.90.07"),
    ];
    let mut snapshot = fleet(3).of_type("a3-megagpu-8g").host(1, &old);
    snapshot
        .nodes
        .iter_mut()
        .for_each(|node| node.workloads.clear());
    assert_eq!(snapshot.judged().alarms(), ["warning driver.version n1"]);
}

#[test]
fn ignored_canaries_do_not_outvote_the_rest() {
    let new = [("os.build", "2")];
    let ignore = "[[ignore]]\nfact = 'os.build'\nnodes = 'n[1-2]'\nreason = 'canaries'";
    let report = fleet(3).host(1, &new).host(2, &new).judged_with(ignore);
    report.assert_silent();
    assert_eq!(report.about("os.build").nodes, ["n1", "n2"]);
}

#[test]
fn one_setting_spelt_in_two_ways_is_no_difference() {
    fleet(3)
        .rank(
            0,
            &[
                ("env.NCCL_IB_DISABLE", "0"),
                ("env.NCCL_PROTO", "ll128,Simple"),
            ],
        )
        .judged()
        .assert_silent();
    let beside_an_odd_one = fleet(3)
        .rank(0, &[("env.NCCL_PROTO", "ll128,Simple")])
        .rank(2, &[("env.NCCL_PROTO", "LL")]);
    assert_eq!(
        beside_an_odd_one.judged().alarms(),
        ["error env.NCCL_PROTO n2"]
    );
    let lower = fleet(2).hosts(&[("gpu.vbios", "96.00.cf.00.01")]);
    lower
        .judged_with("host.gpu.vbios = '96.00.CF.00.01'")
        .assert_silent();
}

#[test]
fn what_looks_checked_and_is_not_is_listed() {
    let lists = |report: crate::model::Report, text: &str| {
        assert!(
            report
                .unchecked
                .iter()
                .any(|unchecked| unchecked.reason.contains(text)),
            "{:?}",
            report.unchecked
        );
    };
    lists(
        fleet(2).judged_with("env.NCCL_P2P_DISABEL = { absent = true }"),
        "did you mean NCCL_P2P_DISABLE?",
    );
    lists(
        fleet(2).judged_with("host.kernel.release = { min = '5.15.0-1060' }"),
        "only the leading numbers",
    );
    let misspelt = crate::testing::load(&[("g.toml", "machine_type = 'test8g'")]).unwrap();
    lists(
        fleet(2).judged_by(&crate::testing::criteria(misspelt)),
        "did you mean test-8g?",
    );

    let mut waiting = fleet(3);
    let predicted = crate::model::Fact::present("2.21.5", "a test").predicted_if(true);
    waiting.nodes[1].workloads[0]
        .facts
        .set("nccl.version", predicted);
    lists(
        waiting.judged(),
        "nccl.version differs, and was not compared",
    );
}

#[test]
fn what_follows_from_another_driver_is_no_second_finding() {
    let old = [
        ("driver.version", "550.90.07"),
        ("driver.library", "550.90.07"),
        ("driver.cuda", "12.4"),
        ("gpu.firmware", "550.90.07"),
    ];
    assert_eq!(
        fleet(3)
            .host(1, &old)
            .rank(1, &[("cuda.driver_library", "550.90.07")])
            .judged()
            .alarms(),
        ["warning driver.version n1"]
    );
}

#[test]
fn pools_roles_and_attempts_are_not_peers() {
    let odd = || {
        fleet(3)
            .host(0, &[("os.build", "2")])
            .rank(1, OLD_NCCL)
            .rank(2, &[("env.NCCL_PROTO", "LL")])
    };
    let mut apart = odd();
    apart.nodes[0].pool = Some("new".into());
    apart.nodes[1].workloads[0].role = Some("evaluator".into());
    apart.nodes[2].workloads[0].attempt = Some("1".into());
    assert_eq!(odd().judged().alarms().len(), 3);
    let report = apart.judged();
    report.assert_silent();
    assert!(
        report
            .unchecked
            .iter()
            .any(|unchecked| unchecked.check == "peers" && unchecked.nodes == ["n0"])
    );
}

#[test]
fn a_master_must_still_match_its_workers() {
    let mut job = fleet(3)
        .rank(0, OLD_NCCL)
        .rank(0, &[("env.NCCL_IB_TIMEOUT", "9")]);
    for (node, role) in job.nodes.iter_mut().zip(["master", "worker", "worker"]) {
        (node.workloads[0].role, node.workloads[0].communicator) =
            (Some(role.into()), Some("ranks".into()));
    }
    assert_eq!(job.judged().alarms(), ["error nccl.version n0"]);
}

#[test]
fn what_differs_by_nature_is_not_compared() {
    let own = |fleet: Snapshot, rank: usize| {
        let (path, size) = (
            format!("--xla_dump_to=/tmp/{rank}"),
            (8_589_934_592 + rank * 4096).to_string(),
        );
        fleet.rank(
            rank,
            &[
                ("env.XLA_FLAGS", &path),
                ("shm.size", &size),
                ("env.CUDA_VISIBLE_DEVICES", &rank.to_string()),
            ],
        )
    };
    (0..3)
        .fold(fleet(3), own)
        .host(0, &[("node.cordoned", "true")])
        .rank(0, &[("env.NCCL_DEBUG", "INFO")])
        .judged()
        .assert_silent();
}

#[test]
fn workers_of_one_workload_that_disagree_are_an_error() {
    assert_eq!(
        fleet(1)
            .ranks(&[("env.NCCL_ALGO", "(absent) | Tree")])
            .judged()
            .alarms(),
        ["error env.NCCL_ALGO n0"]
    );
}

#[test]
fn a_prediction_is_never_compared_with_an_observation() {
    let mut starting = fleet(3);
    starting.nodes[0].workloads[0].facts.set(
        "nccl.version",
        Fact::present("2.21.5", "/x").predicted_if(true),
    );
    starting.judged().assert_silent();
}

#[test]
fn a_fact_that_a_golden_a_rule_or_a_peer_needs_makes_a_node_incomplete() {
    let by_golden = fleet(1).hosts(&[("os.build", UNKNOWN)]);
    by_golden.clone().judged().assert_silent();
    let by_condition = by_golden
        .clone()
        .judged_with("[[when]]\nif.os.build = '1'\nhost.gpu.count = 8");
    let by_rule = fleet(1).ranks(&[("libraries.replaced", UNKNOWN)]).judged();
    let by_peer = fleet(2).host(0, &[("os.build", UNKNOWN)]).judged();
    for report in [
        by_golden.judged_with("host.os.build = '1'"),
        by_condition,
        by_rule,
        by_peer,
    ] {
        assert_eq!(
            (
                report.nodes[0].status,
                report.nodes[0].is_complete(),
                report.exit_code
            ),
            (Status::Unknown, false, 3)
        );
    }
}

#[test]
fn the_gate_follows_its_flags() {
    let warned = || fleet(3).host(0, &[("os.build", "2")]);
    let unread = || fleet(2).host(0, &[("driver.version", UNKNOWN)]);
    let usual = || criteria(Goldens::default());
    let exit = |fleet: Snapshot, criteria: Criteria| fleet.judged_by(&criteria).exit_code;
    assert_eq!(exit(warned(), usual()), 1);
    assert_eq!(
        exit(
            warned(),
            Criteria {
                fail_on: Some(Severity::Error),
                ..usual()
            }
        ),
        0
    );
    assert_eq!(
        exit(
            unread(),
            Criteria {
                max_unknown: 1,
                ..usual()
            }
        ),
        0
    );
    assert_eq!(
        exit(
            unread(),
            Criteria {
                fail_on: None,
                ..usual()
            }
        ),
        0
    );
    assert_eq!(
        exit(
            fleet(2),
            Criteria {
                require_golden: true,
                ..usual()
            }
        ),
        3
    );
    assert_eq!(
        exit(
            Snapshot {
                gaps: vec!["a zone is unreachable".into()],
                ..fleet(2)
            },
            Criteria {
                max_unknown: 9,
                ..usual()
            }
        ),
        3
    );
    let unjudged = warned().judged_by(&Criteria {
        skip_diff: true,
        ..usual()
    });
    assert_eq!(
        (unjudged.status, unjudged.findings.len(), unjudged.exit_code),
        (Status::Unjudged, 0, 0)
    );
}

#[test]
fn a_skipped_node_is_not_incomplete_but_a_fleet_of_them_is_no_pass() {
    let asleep = |size| {
        let mut fleet = fleet(size).host(0, &[("driver.version", UNKNOWN)]);
        fleet.nodes[0].skipped = Some("powered down".into());
        fleet.judged()
    };
    assert_eq!(
        (
            asleep(2).nodes[0].status,
            asleep(2).exit_code,
            asleep(1).exit_code
        ),
        (Status::Skipped, 0, 3)
    );
}

#[test]
fn an_ignore_leaves_info_for_its_nodes_until_its_last_day() {
    let today = fleet(1).taken_at.to_zoned(jiff::tz::TimeZone::UTC).date();
    let judged = |until| {
        fleet(2).judged_with(&format!(
            "host.os.build = '1'\n[[ignore]]\nfact = 'os.build'\nnodes = 'n[0]'\nuntil = {until}\nreason = 'ticket 7'"
        ))
    };
    assert_eq!(judged(today).alarms(), ["error os.build n1"]);
    assert!(
        judged(today).findings[1]
            .message
            .ends_with("(ignored: ticket 7)")
    );
    assert_eq!(
        judged(today.yesterday().unwrap()).alarms(),
        ["error os.build n0,n1"]
    );
}

#[test]
fn later_layers_and_conditions_win_key_by_key() {
    let goldens = load(&[
        (
            "all.toml",
            "machine_type = '*'\nhost.os.id = 'ubuntu'\nhost.os.version = '1'",
        ),
        (
            "base.toml",
            "host.os.id = 'cos'\nhost.os.build = '1'\nenv.NCCL_CROSS_NIC = 1",
        ),
        (
            "own.toml",
            "machine_type = 'TEST-8g'\nextends = 'base.toml'\nhost.os.build = '18613.164.38'\n[[when]]\nif.job.nodes.min = 2\nenv.NCCL_CROSS_NIC = 0",
        ),
    ]);
    let criteria = criteria(goldens.unwrap());
    assert_eq!(
        fleet(2).judged_by(&criteria).alarms(),
        ["error os.version n0,n1"]
    );
    assert_eq!(
        fleet(1).judged_by(&criteria).alarms(),
        ["error env.NCCL_CROSS_NIC n0", "error os.version n0"]
    );
}

#[test]
fn a_baseline_shows_a_change_on_every_node_at_once() {
    let against = |now: Snapshot| {
        now.judged_by(&Criteria {
            baseline: Some(Arc::new(fleet(2))),
            ..criteria(Goldens::default())
        })
    };
    let mut renamed = fleet(2)
        .ranks(&[("env.NCCL_CROSS_NIC", ABSENT)])
        .hosts(&[("os.build", "2"), ("kernel.release", "9")]);
    renamed.nodes[0].workloads[0].name = "another-pod".into();
    assert_eq!(
        against(renamed).alarms(),
        ["warning env.NCCL_CROSS_NIC n0,n1", "warning os.build n0,n1"]
    );
    against(fleet(2)).assert_silent();
}

#[test]
fn a_captured_golden_passes_twins_and_fails_the_others() {
    let text = crate::golden::capture::capture(
        &fleet(2).nodes[0],
        &std::collections::BTreeSet::new(),
        fleet(1).taken_at,
    );
    let criteria = criteria(load(&[("captured.toml", &text)]).unwrap());
    fleet(3).judged_by(&criteria).assert_silent();
    assert_eq!(
        fleet(1)
            .ranks(OLD_NCCL)
            .hosts(&[("os.build", "2")])
            .judged_by(&criteria)
            .alarms(),
        ["error nccl.version n0", "error os.build n0"]
    );
    assert!(!text.contains("RANK") && !text.contains("node.ready") && !text.contains("NCCL_DEBUG"));
}
