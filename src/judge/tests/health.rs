//! The fabric, lost GPUs, memory, held devices and known bad releases.

use crate::model::compatibility::bad_releases;
use crate::model::{DeviceKind, Report, Severity, Snapshot};
use crate::testing::{ABSENT, fleet, job};

const ADDRESSES: [&str; 4] = [
    "0000:04:00.0",
    "0000:05:00.0",
    "0000:06:00.0",
    "0000:07:00.0",
];

fn gpus(fleet: Snapshot, node: usize, key: &str, values: &[&str]) -> Snapshot {
    let values: Vec<(&str, &str)> = ADDRESSES.into_iter().zip(values.iter().copied()).collect();
    fleet.devices(node, DeviceKind::Gpu, key, &values)
}

fn hgx() -> Snapshot {
    job(2, 1).hosts(&[
        ("nvswitch.count", "4"),
        ("fabric_manager.version", "570.124.06"),
        ("fabric_manager.running", "true"),
    ])
}

#[test]
fn a_gpu_that_has_not_joined_the_fabric_is_named_unless_the_manager_explains_it() {
    let with = |state| gpus(hgx(), 1, "gpu.fabric", &["Completed", state]);
    with("Completed").judged().assert_silent();
    for state in ["In Progress", "failed: Insufficient Resources"] {
        let report = with(state).judged();
        assert_eq!(report.alarms(), ["error fabric-unhealthy n1"]);
        assert!(report.causes[0].summary.contains("0000:05:00.0"));
    }
    let stopped = [("fabric_manager.running", "false")];
    assert_eq!(
        with("In Progress").host(1, &stopped).judged().alarms(),
        ["error fabric-manager-down n1"]
    );
    with("Completed").host(1, &stopped).judged().assert_silent();

    let mut asleep = with("In Progress").hosts(&[("gpu.persistence", "Disabled")]);
    asleep.nodes[1].workloads.clear();
    asleep.judged().assert_silent();
}

#[test]
fn an_error_in_the_fabric_manager_s_log_is_an_alarm_unless_it_was_not_fatal() {
    let with = |error| hgx().host(0, &[("fabric_manager.error", error)]).judged();
    assert_eq!(
        with("detected NVSwitch fatal error 20034").alarms(),
        ["warning fabric-unhealthy n0"]
    );
    with("detected NVSwitch non-fatal error 12028").assert_silent();
    with(ABSENT).assert_silent();
}

#[test]
fn imex_is_needed_by_a_job_across_one_nvlink_domain() {
    let rack = |nodes| {
        job(nodes, 1).hosts(&[
            ("gpu.nvlink_domain", "ab12"),
            ("imex.running", "true"),
            ("imex.channels", "channel0"),
        ])
    };
    let stopped = || rack(3).host(1, &[("imex.running", "false")]);
    rack(3).judged().assert_silent();
    assert_eq!(
        stopped().judged().alarms(),
        ["error fabric-manager-down n1"]
    );
    assert_eq!(
        rack(3)
            .rank(2, &[("imex.channels", ABSENT)])
            .judged()
            .alarms(),
        ["error fabric-manager-down n2"]
    );
    let no_channel = [("imex.channels", ABSENT)];
    let nowhere = rack(3).hosts(&no_channel).ranks(&no_channel).judged();
    assert!(nowhere.causes[0].action.contains("channel0"));
    stopped()
        .ranks(&[("env.NCCL_MNNVL_ENABLE", "0")])
        .judged()
        .assert_silent();
    stopped()
        .ranks(&[("job.nodes", "1")])
        .judged()
        .assert_silent();
    stopped()
        .hosts(&[("gpu.nvlink_domain", ABSENT)])
        .judged()
        .assert_silent();

    let mut idle = stopped();
    idle.nodes
        .iter_mut()
        .for_each(|node| node.workloads.clear());
    assert_eq!(
        idle.clone().judged().alarms(),
        ["warning fabric-manager-down n1"]
    );
    idle.hosts(&[("imex.running", "false")])
        .judged()
        .assert_silent();
}

#[test]
fn a_gpu_that_peers_have_is_named_by_its_address_even_between_two_nodes() {
    let counts = |count| {
        [
            ("gpu.count", count),
            ("gpu.on_bus", count),
            ("gpu.advertised", ABSENT),
        ]
    };
    let whole = gpus(fleet(2).host(0, &counts("4")), 0, "gpu.model", &["H100"; 4]);
    let lost = || {
        gpus(
            whole.clone().host(1, &counts("3")),
            1,
            "gpu.model",
            &["H100"; 3],
        )
    };
    let report = lost().judged();
    assert_eq!(report.alarms(), ["error gpu-count n1"]);
    assert_eq!(
        report.causes[0].summary,
        "it has 3 GPUs, and its peers have 4: 0000:07:00.0 is missing"
    );

    let on_the_bus = fleet(1).hosts(&[("gpu.count", "7"), ("gpu.not_in_driver", "0000:0b:00.0")]);
    assert!(
        on_the_bus.judged().causes[0]
            .summary
            .ends_with("0000:0b:00.0 is missing")
    );
}

#[test]
fn failed_gpu_memory_is_named_with_its_gpu() {
    let with = |key, values: [&str; 2]| gpus(fleet(1), 0, key, &values).judged();
    assert_eq!(
        with("gpu.ecc_errors", ["0", "2"]).alarms(),
        ["error gpu-memory n0"]
    );
    assert_eq!(
        with("gpu.remapping", ["ok", "failed"]).alarms(),
        ["error gpu-memory n0"]
    );
    assert_eq!(
        with("gpu.remapping", ["ok", "pending"]).alarms(),
        ["warning gpu-memory n0"]
    );
    with("gpu.ecc_errors", ["0", "0"]).assert_silent();
    with("gpu.remapping", ["ok", "ok"]).assert_silent();
}

#[test]
fn a_kill_for_lack_of_memory_counts_in_a_live_cgroup_and_for_a_day_after_a_restart() {
    let with = |key, value: &str| {
        job(2, 1)
            .rank(1, &[(key, value), ("memory.limit", "134217728")])
            .judged()
    };
    let report = with("memory.oom_kills", "1");
    assert_eq!(report.alarms(), ["warning oom-kill n1"]);
    assert!(report.causes[0].summary.ends_with("128 MiB"));
    with("memory.oom_kills", "0").assert_silent();
    let hours_ago =
        |hours| (fleet(1).taken_at - jiff::SignedDuration::from_hours(hours)).to_string();
    assert_eq!(
        with("memory.oom_restart", &hours_ago(1)).alarms(),
        ["warning oom-kill n1"]
    );
    with("memory.oom_restart", &hours_ago(25)).assert_silent();
}

fn severity_of_release(report: &Report) -> Option<Severity> {
    let mut findings = report.findings.iter();
    findings
        .find(|it| it.subject() == "known-bad-release")
        .map(|it| it.severity)
}

#[test]
fn a_bad_release_is_a_warning_only_where_it_is_named_and_its_condition_holds() {
    type Changes<'a> = &'a [(&'a str, &'a str)];
    use Severity::{Info, Warning};
    let efa = |installer| [("efa.devices", "32"), ("efa.version", installer)];
    let plugin = |version| {
        [
            ("nccl.plugin", "aws-ofi-nccl"),
            ("nccl.plugin_version", version),
        ]
    };
    let old_installer = ("efa.version", "1.28.0");
    let rack = [("gpu.model", "NVIDIA GB200")];
    let cases: [(Changes, Changes, Option<Severity>); 15] = [
        (&[], &[], None),
        (
            &[],
            &[("python.jax", "0.4.32"), ("env.MEGASCALE_NUM_SLICES", "2")],
            Some(Warning),
        ),
        (&[], &[("python.jax", "0.4.32")], Some(Info)),
        (
            &[],
            &[("python.jax", "0.4.33"), ("env.MEGASCALE_NUM_SLICES", "2")],
            None,
        ),
        (&efa("1.35.0"), &plugin("1.12.0"), Some(Warning)),
        (&efa("1.34.0"), &plugin("1.12.0"), Some(Info)),
        (&efa("1.35.0"), &plugin("1.21.0"), None),
        (
            &[],
            &[("nccl.plugin", "gib"), ("nccl.plugin_version", "1.11.0")],
            None,
        ),
        (&efa("1.35.0"), &[old_installer], Some(Warning)),
        (
            &efa("1.35.0"),
            &[old_installer, ("env.FI_EFA_SET_CUDA_SYNC_MEMOPS", "0")],
            None,
        ),
        (
            &efa("1.35.0"),
            &[old_installer, ("nccl.version", "2.18.5")],
            None,
        ),
        (&rack, &[("env.WORLD_SIZE", "96")], Some(Info)),
        (
            &rack,
            &[("env.WORLD_SIZE", "96"), ("env.NCCL_MNNVL_ENABLE", "0")],
            None,
        ),
        (&rack, &[("limit.stack", "unlimited")], Some(Info)),
        (
            &rack,
            &[("limit.stack", "unlimited"), ("nccl.version", "2.28.3")],
            None,
        ),
    ];
    for (host, rank, expected) in cases {
        let report = job(2, 1).hosts(host).ranks(rank).judged();
        assert_eq!(severity_of_release(&report), expected, "{host:?} {rank:?}");
    }
}

#[test]
fn every_row_of_the_table_of_bad_releases_parses_and_has_a_source() {
    let table = include_str!("../../model/data/known-bad-releases.tsv");
    let rows = table.lines().filter(|line| !line.starts_with('#'));
    assert_eq!(bad_releases().len(), rows.count());
    let rules = include_str!("../rules/releases.rs");
    for release in bad_releases() {
        assert!(release.source.starts_with("https://"));
        assert!(
            rules.contains(&format!("\"{}\" =>", release.condition)),
            "{}",
            release.condition
        );
    }
}

#[test]
fn the_documented_workaround_silences_the_shipped_golden_s_test_of_the_efa_installer() {
    let with = |value| {
        let changes = [
            ("efa.version", "1.28.0"),
            ("env.FI_EFA_SET_CUDA_SYNC_MEMOPS", value),
        ];
        let report = job(2, 1).of_type("p5.48xlarge").ranks(&changes).judged();
        report
            .alarms()
            .iter()
            .any(|alarm| alarm.contains("efa.version"))
    };
    assert_eq!([with(ABSENT), with("1"), with("0")], [true, true, false]);
}

#[test]
fn where_most_nodes_have_lost_a_gpu_the_whole_one_is_not_to_blame() {
    let with = |counts: [usize; 3]| {
        let mut fleet = fleet(3);
        for (node, count) in counts.into_iter().enumerate() {
            let number = count.to_string();
            let facts = [
                ("gpu.count", &*number),
                ("gpu.on_bus", &number),
                ("gpu.advertised", ABSENT),
            ];
            fleet = gpus(
                fleet.host(node, &facts),
                node,
                "gpu.model",
                &vec!["H100"; count],
            );
        }
        fleet.judged().alarms()
    };
    assert_eq!(with([3, 3, 4]), ["error gpu-count n0,n1"]);
    assert_eq!(with([2, 2, 4]), ["warning gpu.count n2"]);
}
