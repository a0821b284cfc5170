//! Which findings are one cause, whom it blames, and which comes first.

use std::sync::Arc;

use crate::golden::Goldens;
use crate::judge::Criteria;
use crate::model::{
    Cause, CauseKind, Fact, Finding, Orchestrator, Owner, Report, Selection, Snapshot,
};
use crate::testing::{ABSENT, criteria, first_release, fleet, job};

const OLD_IMAGE: &[(&str, &str)] = &[
    ("os.build", "18613.75.102"),
    ("driver.version", "550.90.07"),
    ("driver.library", "550.90.07"),
];

/// The kind and the nodes of each cause, with the rules or facts of its findings.
fn told(report: &Report) -> Vec<String> {
    let tell = |cause: &Cause| {
        let subjects: Vec<&str> = report.findings_of(cause).map(Finding::subject).collect();
        format!(
            "{} {}: {}",
            cause.kind.name(),
            cause.nodes.join(","),
            subjects.join(" ")
        )
    };
    report.causes.iter().map(tell).collect()
}

fn of_lab(job: &str) -> Snapshot {
    let mut lab = first_release();
    let selection = Selection {
        job: Some(job.into()),
        ..Selection::default()
    };
    selection.apply(&mut lab).unwrap();
    lab
}

fn against_shipped(snapshot: Snapshot) -> Report {
    snapshot.judged_by(&criteria(Goldens::default()))
}

#[test]
fn the_lab_s_job_has_four_causes_with_the_host_s_nccl_first_and_what_all_share_last() {
    let report = against_shipped(of_lab("research/llama"));
    assert_eq!(
        told(&report)[..3],
        [
            "broken mega-3: nccl.version nccl.plugin_abi nccl.version nccl-plugin-abi nccl.plugin_abi",
            "broken mega-3: env.NCCL_PROTO env.NCCL_ALGO env.NCCL_NVLS_ENABLE",
            "differs mega-2: os.build driver.version",
        ]
    );
    let [host, setting, _, shared] = &report.causes[..] else {
        panic!("{:?}", told(&report));
    };
    assert!(host.summary.starts_with("the host has no NCCL, so rank"));
    assert!(
        host.summary
            .ends_with("the image's 2.21.5; the other ranks have 2.26.2")
    );
    assert_eq!(
        (host.owner, host.command.as_deref()),
        (Owner::Node, Some("kubectl cordon mega-3"))
    );
    // The golden's wish for NCCL_ALGO would make a new difference, so the cause does not repeat it.
    assert!(!setting.action.contains("NCCL_ALGO") && setting.command.is_none());
    assert_eq!(
        (shared.kind, shared.findings.len()),
        (CauseKind::Shared, 17)
    );
    assert_eq!(
        (shared.id.as_str(), &shared.command),
        ("shared/a3-megagpu-8g", &None)
    );
}

#[test]
fn a_sick_node_comes_first_with_all_that_its_gpus_show() {
    let sick = [
        ("nvidia_smi.status", "hangs: no answer in 5 s"),
        ("gpu.count", "7"),
    ];
    let report = against_shipped(of_lab("research/llama").host(1, &sick));
    let first = &report.causes[0];
    assert_eq!(
        (first.kind, &first.nodes[..]),
        (CauseKind::Sick, &["mega-1".to_owned()][..])
    );
    assert_eq!(first.findings.len(), 2);
}

#[test]
fn a_rule_breaks_a_tie_and_without_one_nobody_is_drained() {
    let report = against_shipped(of_lab("research/gemma"));
    assert_eq!(
        told(&report)[0],
        "broken tpu-1: jax-libtpu-mismatch python.libtpu"
    );

    let tie = fleet(2).host(1, OLD_IMAGE).judged();
    assert_eq!(told(&tie), ["differs n0,n1: os.build driver.version"]);
    assert_eq!(tie.causes[0].command, None);
}

#[test]
fn a_library_is_the_host_s_fault_only_where_that_host_differs() {
    let old = [("nccl.version", "2.25.1")];
    let from_host = fleet(3).host(1, &old).rank(1, &old).judged();
    assert_eq!(told(&from_host), ["broken n1: nccl.version nccl.version"]);
    assert_eq!(from_host.causes[0].owner, Owner::Node);

    let apart = fleet(4).host(2, &old).rank(1, &old).judged();
    assert_eq!(
        told(&apart),
        ["broken n1: nccl.version", "differs n2: nccl.version"]
    );
    assert_eq!(
        (apart.causes[0].owner, &apart.causes[0].command),
        (Owner::Job, &None)
    );
}

#[test]
fn a_search_path_is_the_cause_of_the_library_that_it_finds() {
    let changes = [
        ("env.LD_LIBRARY_PATH", "/opt/old"),
        ("nccl.version", "2.25.1"),
    ];
    let report = job(3, 2).worker(3, &changes).judged();
    assert_eq!(
        report.causes[0].summary,
        "LD_LIBRARY_PATH is /opt/old, so rank 3 loaded NCCL 2.25.1; the other ranks have 2.26.2"
    );
    assert_eq!(
        (report.causes.len(), &report.causes[0].ranks[..]),
        (1, &[3][..])
    );
}

#[test]
fn differences_of_other_nodes_or_units_stay_apart() {
    let report = fleet(5)
        .host(1, &[("os.build", "1")])
        .host(2, &[("kernel.release", "1"), ("gpu.vbios", "1")])
        .judged();
    assert_eq!(report.causes.len(), 3, "{:?}", told(&report));
}

#[test]
fn what_all_peers_share_swallows_no_rule_s_fault() {
    let report = fleet(3)
        .host(
            1,
            &[("nvswitch.count", "4"), ("fabric_manager.version", "1.0")],
        )
        .judged_with("host.driver.version = '999'");
    let kinds: Vec<CauseKind> = report.causes.iter().map(|it| it.kind).collect();
    assert_eq!(
        (kinds[0], kinds.last()),
        (CauseKind::Broken, Some(&CauseKind::Shared))
    );
    assert_eq!(report.causes.last().unwrap().findings.len(), 1);
}

#[test]
fn a_change_on_every_node_comes_before_a_difference_and_drains_nothing() {
    let before = fleet(3)
        .hosts(&[("module.nvidia_peermem", "570.124.06")])
        .host(2, &[("gpu.vbios", "1")]);
    let now = before.clone().hosts(&[("module.nvidia_peermem", ABSENT)]);
    let report = now.judged_by(&Criteria {
        baseline: Some(Arc::new(before)),
        ..criteria(Goldens::default())
    });
    assert_eq!(
        told(&report),
        [
            "changed n0,n1,n2: module.nvidia_peermem",
            "differs n2: gpu.vbios"
        ]
    );
    assert_eq!(report.causes[0].command, None);
}

#[test]
fn within_a_kind_a_running_job_comes_first_and_then_fewer_nodes() {
    let mut fleet = fleet(7)
        .host(0, &[("gpu.vbios", "1")])
        .host(1, &[("os.build", "1")])
        .host(2, &[("os.build", "1")])
        .host(3, &[("rdma.firmware", "1")]);
    fleet.nodes[0].workloads.clear();
    let report = fleet.judged();
    let nodes: Vec<String> = report.causes.iter().map(|it| it.nodes.join(",")).collect();
    assert_eq!(nodes, ["n3", "n1,n2", "n0"]);
}

#[test]
fn the_line_fits_the_scheduler_and_leaves_out_a_node_that_is_out_of_service() {
    let command = |mut fleet: Snapshot, orchestrator: Orchestrator| {
        fleet.nodes[1].orchestrator = orchestrator;
        fleet.judged().causes.remove(0).command
    };
    let odd = || fleet(3).host(1, OLD_IMAGE);
    assert_eq!(
        command(odd(), Orchestrator::Slurm).unwrap(),
        "scontrol update NodeName=n1 State=DRAIN Reason='goldiff: os.build'"
    );
    assert_eq!(command(odd(), Orchestrator::Hosts), None);
    let cordoned = odd().host(1, &[("node.cordoned", "true")]);
    assert_eq!(command(cordoned, Orchestrator::Kubernetes), None);
}

#[test]
fn draining_hits_the_jobs_that_the_report_leaves_out_even_after_it_is_saved() {
    for snapshot in [
        of_lab("serving/embedder"),
        of_lab("serving/embedder").saved(),
    ] {
        let report = against_shipped(snapshot);
        assert_eq!(
            report.causes[0].jobs,
            ["serving/embedder", "serving/notebook"]
        );
    }
}

#[test]
fn an_old_image_against_a_captured_golden_is_one_cause_with_or_without_peers() {
    let lab = of_lab("research/llama");
    let golden = crate::golden::capture::capture(
        &lab.nodes[0],
        &std::collections::BTreeSet::new(),
        lab.taken_at,
    );
    let criteria = criteria(crate::testing::load(&[("g.toml", &golden)]).unwrap());
    let mut alone = lab.clone();
    alone.nodes.retain(|node| node.name == "mega-2");
    for report in [lab.judged_by(&criteria), alone.judged_by(&criteria)] {
        let mut told = told(&report);
        told.retain(|line| line.contains("mega-2"));
        assert_eq!(told[0], "differs mega-2: os.build driver.version");
        assert!(told.len() == 2 && told[1].starts_with("shared"), "{told:?}");
    }
}

#[test]
fn the_only_node_with_the_golden_s_image_is_not_blamed_for_its_driver() {
    let mostly_old = fleet(4)
        .host(0, OLD_IMAGE)
        .host(1, OLD_IMAGE)
        .host(2, OLD_IMAGE);
    let report = mostly_old.judged_with("host.os.build = '18613.164.38'");
    assert_eq!(told(&report), ["differs n0,n1,n2: os.build driver.version"]);
}

#[test]
fn a_fault_on_a_part_of_one_side_decides_no_tie() {
    let stale = [("nvswitch.count", "4"), ("fabric_manager.version", "1.0")];
    let split = fleet(4).host(0, OLD_IMAGE).host(1, OLD_IMAGE);
    let told = told(&split.host(3, &stale).judged());
    assert!(
        told[0].starts_with("broken n3: fabric-manager-mismatch"),
        "{told:?}"
    );
    assert!(
        told.contains(&"differs n0,n1,n2,n3: os.build driver.version".into()),
        "{told:?}"
    );
}

#[test]
fn neither_a_repaired_node_nor_a_whole_sick_fleet_is_offered_for_draining() {
    let repaired = fleet(3).judged_by(&Criteria {
        baseline: Some(Arc::new(fleet(3).host(1, OLD_IMAGE))),
        ..criteria(Goldens::default())
    });
    let hung = [("nvidia_smi.status", "hangs: no answer in 5 s")];
    for report in [repaired, fleet(3).hosts(&hung).judged()] {
        assert_eq!(report.causes[0].command, None);
    }
}

#[test]
fn a_fault_is_shared_only_where_no_peer_is_seen_to_be_better() {
    let is_shared = |of_the_last| {
        let most = fleet(3).hosts(&[("gpu.advertised", "7")]);
        let fleet = most.host(2, &[("gpu.advertised", of_the_last)]);
        let report = fleet.judged_with("host.gpu.advertised = 8");
        let has_golden = |it: &&Cause| {
            report
                .findings_of(it)
                .any(|it| it.checks.contains(&"golden"))
        };
        report.causes.iter().find(has_golden).unwrap().kind == CauseKind::Shared
    };
    assert_eq!((is_shared("7"), is_shared("8")), (true, false));
}

#[test]
fn what_the_ranks_that_were_read_share_stays_shared_while_others_are_unread() {
    let mut lab = of_lab("research/llama");
    for node in &mut lab.nodes[..2] {
        let facts = &mut node.workloads[0].facts;
        for (key, _) in facts
            .clone()
            .iter()
            .filter(|(key, _)| key.as_str() != "job.nodes")
        {
            facts.set(key, Fact::unknown("no answer"));
        }
    }
    let report = against_shipped(lab);
    let shared = report.causes.last().unwrap();
    assert_eq!((shared.kind, shared.nodes.len()), (CauseKind::Shared, 2));
    assert!(shared.findings.len() > 10, "{:?}", told(&report));
}
