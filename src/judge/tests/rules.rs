//! The rules that no field case covers, and the limits of those that one does.

use crate::judge::rules;
use crate::testing::{ABSENT, first_release, fleet};

#[test]
fn every_rule_of_the_interface_exists() {
    let promised = "driver-missing driver-library-mismatch nvidia-smi-failed fabric-manager-mismatch gpu-count rdma-port-down \
        rdma-gid-invalid cuda-too-new cuda-compat-stale nccl-plugin-abi nccl-plugin-missing nccl-shadowed nccl-duplicate-wheels \
        nccl-peermem nccl-env-typo nccl-profile-mismatch sidecar-mismatch library-replaced memlock-low shm-small jax-libtpu-mismatch \
        jax-owner jax-not-indexed jax-headless-service jax-rbac job-unschedulable job-preempted tpu-unhealthy tpu-oom rank-conflict";
    for id in promised.split_whitespace() {
        assert!(rules::all().any(|rule| rule.id == id), "{id}");
    }
}

#[test]
fn a_missing_driver_hides_its_symptoms() {
    let gone = [
        "driver.version",
        "driver.flavor",
        "driver.cuda",
        "gpu.model",
        "gpu.vbios",
        "gpu.firmware",
        "nvidia_smi.status",
    ]
    .map(|key| (key, ABSENT));
    let report = fleet(3)
        .host(2, &gone)
        .judged_with("host.driver.version = { min = 570 }");
    assert_eq!(report.alarms(), ["error driver-missing n2"]);
    assert_eq!(report.findings[0].checks, ["golden", "driver-missing"]);
}

#[test]
fn a_lost_gpu_is_found_by_type_scheduler_or_bus_and_blames_only_its_node() {
    let seven = [("gpu.count", "7"), ("gpu.on_bus", "7")];
    assert_eq!(
        fleet(2).host(0, &seven).judged().alarms(),
        ["error gpu-count n0"]
    );
    assert_eq!(
        fleet(1)
            .hosts(&[("gpu.count", "7"), ("gpu.advertised", ABSENT)])
            .judged()
            .alarms(),
        ["error gpu-count n0"]
    );
    assert_eq!(
        fleet(1)
            .of_type("a3-megagpu-8g")
            .hosts(&seven)
            .hosts(&[("gpu.advertised", "7")])
            .judged_with("")
            .alarms(),
        ["error gpu-count n0"]
    );
    fleet(1)
        .hosts(&[("gpu.advertised", "32")])
        .judged()
        .assert_silent();
}

#[test]
fn in_an_old_report_a_port_is_down_only_where_peers_or_siblings_have_it_up() {
    let cabled = [
        ("rdma.ports_active", "1"),
        ("rdma.ports_up", "ib0/1"),
        ("rdma.ports_down", "eth0/1"),
    ];
    let fleet = || {
        fleet(2)
            .hosts(&cabled)
            .ranks(&[("limit.memlock", "unlimited")])
    };
    fleet().saved().judged().assert_silent();
    let unplugged = [
        ("rdma.ports_active", "0"),
        ("rdma.ports_up", ABSENT),
        ("rdma.ports_down", "eth0/1,ib0/1"),
    ];
    let report = fleet().host(1, &unplugged).saved().judged();
    assert_eq!(
        (report.alarms(), report.findings[0].message.as_str()),
        (
            vec!["error rdma-port-down n1".into()],
            "RDMA port ib0/1 is down"
        )
    );
    let one_short = [
        ("rdma.ports_active", "3"),
        ("rdma.ports_up", "ib0/1,ib1/1,ib2/1"),
        ("rdma.ports_down", "ib3/1"),
        ("rdma.ports_down_among_siblings", "ib3/1"),
    ];
    assert_eq!(
        fleet().hosts(&one_short).saved().judged().alarms(),
        ["error rdma-port-down n0,n1"]
    );
}

#[test]
fn a_gid_index_must_be_filled_on_each_port_that_the_job_may_use() {
    let with = |index, devices| {
        fleet(1)
            .hosts(&[("rdma.gids", "mlx5_0/1=0+1+2+3,mlx5_1/1=0+1")])
            .ranks(&[
                ("env.NCCL_IB_GID_INDEX", index),
                ("env.NCCL_IB_HCA", devices),
            ])
            .judged()
    };
    assert_eq!(with("3", "mlx5").alarms(), ["error rdma-gid-invalid n0"]);
    assert_eq!(with("0x3", "mlx5").alarms(), ["error rdma-gid-invalid n0"]);
    assert_eq!(
        with("three", "mlx5").nodes[0].incomplete,
        ["env.NCCL_IB_GID_INDEX: \"three\" is not a number"]
    );
    for (index, devices) in [
        ("1", ABSENT),
        ("-1", ABSENT),
        ("0x1", ABSENT),
        ("", ABSENT),
        ("3", "=mlx5_0:1"),
        ("3", "^mlx5_1"),
        ("40", ABSENT),
    ] {
        with(index, devices).assert_silent();
    }
}

#[test]
fn an_older_libcuda_is_stale_and_a_newer_one_is_legitimate() {
    assert_eq!(
        fleet(2)
            .rank(0, &[("cuda.driver_library", "550.54.15")])
            .judged()
            .alarms(),
        ["error cuda-compat-stale n0"]
    );
    fleet(2)
        .ranks(&[("cuda.driver_library", "580.65.06")])
        .judged()
        .assert_silent();
}

#[test]
fn two_nccl_wheels_in_one_environment_overwrite_each_other() {
    let wheels = [
        ("python.nvidia-nccl-cu12", "2.26.2"),
        ("python.nvidia-nccl-cu11", "2.21.5"),
    ];
    assert_eq!(
        fleet(1).ranks(&wheels).judged().alarms(),
        ["warning nccl-duplicate-wheels n0"]
    );
    assert_eq!(
        fleet(1)
            .ranks(&[("python.nvidia-nccl-cu12", "2.21.5,2.26.2")])
            .judged()
            .alarms(),
        ["warning nccl-duplicate-wheels n0"]
    );
}

#[test]
fn a_replaced_library_is_a_warning() {
    assert_eq!(
        fleet(2)
            .rank(1, &[("libraries.replaced", "/lib/libnccl.so.2")])
            .judged()
            .alarms(),
        ["warning library-replaced n1"]
    );
}

#[test]
fn a_typo_is_one_finding_and_not_also_a_difference_between_ranks() {
    assert_eq!(
        fleet(3)
            .rank(1, &[("env.NCCL_IB_TIMEOUTT", "22")])
            .judged()
            .alarms(),
        ["warning nccl-env-typo n1"]
    );
}

#[test]
fn a_sidecar_must_pair_with_the_installer() {
    let with = |stack, sidecar| {
        fleet(1)
            .hosts(&[
                ("installer.stack", "tcpxo"),
                ("installer.version", "v1.0.8-1"),
            ])
            .ranks(&[("sidecar.stack", stack), ("sidecar.version", sidecar)])
            .judged()
    };
    assert_eq!(
        with("tcpxo", "v1.0.21")
            .about("sidecar-mismatch")
            .expected
            .as_deref(),
        Some("v1.0.14")
    );
    assert_eq!(
        with("tcpx", "v2.0.12").alarms(),
        ["error sidecar-mismatch n0"]
    );
    with("tcpxo", "v1.0.14").assert_silent();
}

#[test]
fn a_version_newer_than_a_table_is_not_covered_and_no_alarm() {
    let cases: [(&str, &[(&str, &str)]); 5] = [
        ("cuda-too-new", &[("cuda.runtime", "14.0.1")]),
        (
            "nccl-plugin-abi",
            &[("nccl.version", "2.40.1"), ("nccl.accepted_abis", ABSENT)],
        ),
        (
            "nccl-env-typo",
            &[("nccl.version", "2.40.1"), ("env.NCCL_IB_TIMEOUTS", "1")],
        ),
        (
            "jax-libtpu-mismatch",
            &[("python.jax", "0.99.0"), ("python.libtpu", "0.0.1")],
        ),
        (
            "sidecar-mismatch",
            &[("sidecar.stack", "tcpxo"), ("sidecar.version", "v1.0.99")],
        ),
    ];
    for (rule, facts) in cases {
        let report = fleet(2)
            .hosts(&[
                ("installer.stack", "tcpxo"),
                ("installer.version", "v1.0.15"),
            ])
            .ranks(facts)
            .judged();
        report.assert_silent();
        assert!(
            report.unchecked.iter().any(
                |unchecked| unchecked.check == rule && unchecked.reason.contains("not covered")
            ),
            "{rule}"
        );
    }
}

#[test]
fn a_tpu_is_unhealthy_in_bad_health_under_maintenance_and_in_a_final_state() {
    let with = |state, health| {
        fleet(1)
            .hosts(&[
                ("tpu.state", state),
                ("tpu.health", health),
                ("tpu.oom_runtime", ABSENT),
                ("tpu.oom_hbm", ABSENT),
            ])
            .judged()
    };
    assert_eq!(
        with("READY", "TIMEOUT").alarms(),
        ["error tpu-unhealthy n0"]
    );
    assert_eq!(
        with("READY", "UNHEALTHY_MAINTENANCE").alarms(),
        ["warning tpu-unhealthy n0"]
    );
    assert_eq!(
        with("PREEMPTED", "HEALTHY").alarms(),
        ["error tpu-unhealthy n0"]
    );
    with("A_NEW_STATE", "A_NEW_HEALTH").assert_silent();
}

#[test]
fn running_out_of_memory_counts_for_90_seconds_and_each_kind_can_be_ignored_alone() {
    let ago = |seconds| (fleet(1).taken_at - jiff::SignedDuration::from_secs(seconds)).to_string();
    let with = |runtime: i64, hbm: i64| {
        fleet(1).hosts(&[
            ("tpu.state", "READY"),
            ("tpu.health", "HEALTHY"),
            ("tpu.oom_runtime", &ago(runtime)),
            ("tpu.oom_hbm", &ago(hbm)),
        ])
    };
    let ignore = "[[ignore]]\ncheck = 'tpu-oom'\nfact = 'tpu.oom_hbm'\nreason = 'we search for the batch size'";
    with(91, 91).judged().assert_silent();
    with(91, 89).judged_with(ignore).assert_silent();
    assert_eq!(
        with(89, 89).judged_with(ignore).alarms(),
        ["error tpu-oom n0"]
    );
}

#[test]
fn every_finding_of_the_recording_says_what_to_do_and_how_to_see_it() {
    let report = first_release().judged();
    assert!(report.findings.len() > 15);
    for finding in &report.findings {
        assert!(
            !finding.fix.is_empty()
                && (finding.verify.starts_with("ssh ") || finding.verify.starts_with("kubectl ")),
            "{finding:?}"
        );
    }
    assert_eq!(
        report.about("rdma-port-down").jobs,
        ["serving/embedder", "serving/notebook"]
    );
}

#[test]
fn a_joined_value_in_an_old_report_switches_no_rule_off() {
    let with = |devices| {
        fleet(1)
            .hosts(&[(
                "rdma.gids",
                "mlx5_0/1=0+1+2+3,mlx5_1/1=0+1,mlx5_2/1=0+1+2+3",
            )])
            .ranks(&[("env.NCCL_IB_GID_INDEX", "3"), ("env.NCCL_IB_HCA", devices)])
            .judged()
    };
    assert_eq!(
        with("mlx5_0 | mlx5_1").alarms(),
        ["error rdma-gid-invalid n0"]
    );
    with("mlx5_0 | mlx5_2").assert_silent();

    let limited = |limits| {
        fleet(1)
            .hosts(&[("rdma.ports_active", "8")])
            .ranks(&[("limit.memlock", limits)])
            .judged()
    };
    assert_eq!(
        limited("65536 | unlimited").alarms(),
        ["warning memlock-low n0"]
    );
    limited("8589934592 | unlimited").assert_silent();
}

#[test]
fn a_finding_on_several_nodes_gives_each_its_own_value() {
    let shadowing = || fleet(2).ranks(&[("nccl.shadowed", "2.21.5 at /old")]);
    let message =
        |fleet: crate::model::Snapshot| fleet.judged().about("nccl-shadowed").message.clone();
    assert_eq!(
        message(
            shadowing()
                .rank(0, &[("nccl.version", "2.32.3")])
                .rank(1, &[("nccl.version", "2.32.7")])
        ),
        "on n0: NCCL 2.32.3 from /a/test shadows 2.21.5 at /old; \
         on n1: NCCL 2.32.7 from /a/test shadows 2.21.5 at /old"
    );
    assert_eq!(
        message(shadowing().ranks(&[("nccl.version", "2.32.3")])),
        "NCCL 2.32.3 from /a/test shadows 2.21.5 at /old"
    );
}

#[test]
fn two_typos_in_one_rank_are_both_named() {
    let typos = [("env.NCCL_IB_TIMEOUTT", "22"), ("env.NCCL_IB_DISABEL", "1")];
    let report = fleet(1).ranks(&typos).judged();
    let finding = report.about("nccl-env-typo");
    assert_eq!(
        finding.message,
        "NCCL does not read NCCL_IB_DISABEL; did you mean NCCL_IB_DISABLE? \
         NCCL does not read NCCL_IB_TIMEOUTT; did you mean NCCL_IB_TIMEOUT?"
    );
    assert_eq!(finding.groups.len(), 2);
    assert!(finding.fix.contains("NCCL_IB_DISABEL") && finding.fix.contains("NCCL_IB_TIMEOUTT"));
}

#[test]
fn the_names_in_nccl_s_own_bytes_decide_what_is_a_typo_in_any_release() {
    let with = |nccl, known| {
        let facts = [
            ("nccl.version", nccl),
            ("nccl.known_variables", known),
            ("env.NCCL_IB_TIMEOUTS", "1"),
        ];
        fleet(1).ranks(&facts).judged()
    };
    for nccl in ["2.26.2", "2.99.1"] {
        for known in ["NCCL_PROTO", ""] {
            assert_eq!(with(nccl, known).alarms(), ["warning nccl-env-typo n0"]);
        }
        let report = with(nccl, "NCCL_IB_TIMEOUTS,NCCL_PROTO");
        report.assert_silent();
        assert!(report.not_checked_by("nccl-env-typo").is_empty());
    }
    for unread in [ABSENT, crate::testing::UNKNOWN] {
        assert_eq!(
            with("2.26.2", unread).alarms(),
            ["warning nccl-env-typo n0"]
        );
        with("2.99.1", unread).assert_silent();
    }
}

#[test]
fn an_amd_module_without_a_version_is_healthy() {
    for version in ["loaded", "6.10.5", "rocm-build"] {
        let amd = [
            ("gpu.vendor", "amd"),
            ("driver.version", version),
            ("driver.library", ABSENT),
        ];
        fleet(2).hosts(&amd).judged().assert_silent();
    }
}
