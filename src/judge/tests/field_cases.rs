//! Kinds of failure from public reports, each with a healthy twin that must stay silent.

use crate::model::{Severity, Status};
use crate::testing::{ABSENT, UNKNOWN, fleet};

const MISMATCH: &str = "exit 18: Failed to initialize NVML: Driver/library version mismatch";
const WITH_RDMA: &[(&str, &str)] = &[("rdma.ports_active", "8")];

/// illinois-scicomp/machine-shop-maintenance#70
#[test]
fn an_unattended_upgrade_is_one_finding() {
    let upgraded = [
        ("driver.library", "575.57.08"),
        ("nvidia_smi.status", MISMATCH),
    ];
    let report = fleet(3)
        .host(1, &upgraded)
        .rank(
            1,
            &[
                ("nvidia_smi.status", MISMATCH),
                ("cuda.driver_library", "575.57.08"),
            ],
        )
        .judged();
    assert_eq!(report.alarms(), ["error driver-library-mismatch n1"]);
    fleet(3).judged().assert_silent();
}

/// NVIDIA/gpu-operator#544
#[test]
fn cuda_error_802_is_a_fabric_manager_of_another_version() {
    let healthy = || fleet(2).hosts(&[("fabric_manager.version", "570.124.06")]);
    assert_eq!(
        healthy()
            .host(0, &[("fabric_manager.version", "570.124.04")])
            .judged()
            .alarms(),
        ["error fabric-manager-mismatch n0"]
    );
    healthy().judged().assert_silent();
}

/// NVIDIA/nccl#1267
#[test]
fn one_rank_with_another_nccl_is_named() {
    let healthy = || fleet(4).ranks(&[("nccl.version", "2.19.3")]);
    assert_eq!(
        healthy()
            .rank(2, &[("nccl.version", "2.20.5"), ("nccl.cuda", "12.4")])
            .judged()
            .alarms(),
        ["error nccl.version n2"]
    );
    healthy().judged().assert_silent();
}

/// AI-Hypercomputer/xpk#1014
#[test]
fn a_host_mount_that_shadows_the_image_s_nccl_is_info_with_both_paths() {
    let report = fleet(2)
        .ranks(&[("nccl.shadowed", "2.21.5 at /image/libnccl.so.2")])
        .judged();
    let finding = report.about("nccl-shadowed");
    assert_eq!(finding.severity, Severity::Info);
    assert!(
        finding
            .message
            .contains("/usr/local/nvidia/lib64/libnccl.so")
            && finding.message.contains("/image/libnccl.so.2")
    );
    report.assert_silent();
    assert!(fleet(2).judged().findings.is_empty());
}

/// verl-project/verl#6621. That the mapped file gives the version is tested on real processes, in the lab.
#[test]
fn among_three_versions_in_one_container_the_mapped_one_is_judged() {
    let three = |mapped| {
        fleet(1).ranks(&[
            ("nccl.version", mapped),
            ("python.nvidia-nccl-cu12", "2.30.4"),
            ("env.NCCL_VERSION", "2.28.3"),
        ])
    };
    let golden = "workload.nccl.version = '2.28.9'";
    three("2.28.9").judged_with(golden).assert_silent();
    assert_eq!(
        three("2.30.4").judged_with(golden).alarms(),
        ["error nccl.version n0"]
    );
}

/// NVIDIA/nccl#1676
#[test]
fn an_old_nccl_cannot_see_nvidia_peermem() {
    let with = |nccl, nv_mem| {
        fleet(1)
            .hosts(WITH_RDMA)
            .hosts(&[
                ("module.nvidia_peermem", "570.124.06"),
                ("driver.flavor", "proprietary"),
                ("rdma.nv_mem", nv_mem),
            ])
            .ranks(&[("nccl.version", nccl)])
            .judged()
    };
    assert_eq!(with("2.22.3", ABSENT).alarms(), ["warning nccl-peermem n0"]);
    with("2.23.4", ABSENT).assert_silent();
    with("2.22.3", "1.0").assert_silent();
}

/// NVIDIA/nccl#513
#[test]
fn a_plugin_with_only_older_abis_is_skipped_after_an_upgrade() {
    let with = |abis| {
        fleet(2)
            .ranks(&[
                ("nccl.version", "2.8.4"),
                ("nccl.accepted_abis", "4"),
                ("nccl.plugin_abis", abis),
            ])
            .judged()
    };
    assert_eq!(with("2,3").alarms(), ["error nccl-plugin-abi n0,n1"]);
    with("2,3,4").assert_silent();
}

/// NVIDIA/nccl#959
#[test]
fn an_efa_job_without_a_plugin_runs_on_sockets() {
    let without_plugin = |size| {
        fleet(size).ranks(&[
            ("nccl.plugin_abi", ABSENT),
            ("nccl.plugin_abis", ABSENT),
            ("limit.memlock", "unlimited"),
        ])
    };
    assert_eq!(
        without_plugin(2)
            .hosts(&[("efa.devices", "4")])
            .judged()
            .alarms(),
        ["warning nccl-plugin-missing n0,n1"]
    );
    without_plugin(2).hosts(WITH_RDMA).judged().assert_silent();
    without_plugin(1)
        .hosts(&[("efa.devices", "4")])
        .judged()
        .assert_silent();
}

/// NVIDIA/nccl#554
#[test]
fn nccl_built_for_a_newer_major_cuda_fails_to_start() {
    let on = |driver, libcuda| {
        let fleet = fleet(1).hosts(&[("driver.version", driver), ("driver.library", driver)]);
        fleet
            .ranks(&[
                ("nccl.cuda", "11.3"),
                ("cuda.runtime", ABSENT),
                ("cuda.driver_library", libcuda),
            ])
            .judged()
    };
    assert_eq!(
        on("418.87.01", "418.87.01").alarms(),
        ["error cuda-too-new n0"]
    );
    on("450.80.02", "450.80.02").assert_silent();
    on("418.87.01", "465.19.01").assert_silent();
}

/// NVIDIA/nccl-tests#188
#[test]
fn one_rank_that_disables_infiniband_chooses_another_transport() {
    assert_eq!(
        fleet(3)
            .rank(1, &[("env.NCCL_IB_DISABLE", "1")])
            .judged()
            .alarms(),
        ["error env.NCCL_IB_DISABLE n1"]
    );
    fleet(3)
        .ranks(&[("env.NCCL_IB_DISABLE", "1")])
        .judged()
        .assert_silent();
}

/// NVIDIA/aicr#422
#[test]
fn a_setting_that_differs_from_the_plugin_s_profile_aborts_the_job() {
    let with = |profile| fleet(2).ranks(&[("nccl.profile", profile)]).judged();
    assert_eq!(
        with("NCCL_PROTO=Simple").alarms(),
        ["error nccl-profile-mismatch n0,n1"]
    );
    with("NCCL_DEBUG=INFO NCCL_PROTO=Simple,LL128 NCCL_SOCKET_IFNAME=enp0s12").assert_silent();
}

/// ai4d-iasc/trixie#81
#[test]
fn the_job_s_own_memlock_limit_counts() {
    let limited = || fleet(2).ranks(&[("limit.memlock", "65536")]);
    assert_eq!(
        limited().hosts(WITH_RDMA).judged().alarms(),
        ["warning memlock-low n0,n1"]
    );
    limited().judged().assert_silent();
    limited()
        .hosts(WITH_RDMA)
        .ranks(&[("cap.ipc_lock", "true")])
        .judged()
        .assert_silent();
    limited()
        .hosts(WITH_RDMA)
        .ranks(&[("limit.memlock", "unlimited")])
        .judged()
        .assert_silent();
}

/// NVIDIA/nccl#342
#[test]
fn the_default_dev_shm_is_too_small_for_several_gpus() {
    let holding = |gpus| {
        fleet(1)
            .ranks(&[("shm.size", "67108864"), ("devices.held", gpus)])
            .judged()
    };
    assert_eq!(holding("2").alarms(), ["warning shm-small n0"]);
    holding("1").assert_silent();
}

/// NVIDIA/nvidia-container-toolkit#1227
#[test]
fn a_container_that_lost_its_gpus_is_blamed_and_not_its_host() {
    let report = fleet(2)
        .rank(
            1,
            &[(
                "nvidia_smi.status",
                "exit 255: Failed to initialize NVML: Unknown Error",
            )],
        )
        .judged();
    assert_eq!(report.alarms(), ["error nvidia-smi-failed n1"]);
    assert_eq!(report.about("nvidia-smi-failed").scope.name(), "workload");
}

/// Kaggle/docker-python#1499
#[test]
fn torch_xla_needs_the_libtpu_that_it_pins() {
    let with = |libtpu| {
        fleet(1)
            .ranks(&[
                ("python.torch-xla", "2.8.0"),
                ("python.jax", "0.7.2"),
                ("python.libtpu", libtpu),
            ])
            .judged()
    };
    assert_eq!(with("0.0.23").alarms(), ["warning jax-libtpu-mismatch n0"]);
    with("0.0.17").assert_silent();
}

/// NVIDIA/aicr#1179
#[test]
fn a_node_without_gpu_data_is_unknown_and_never_ok() {
    let nothing = [
        "driver.version",
        "driver.library",
        "gpu.count",
        "gpu.on_bus",
        "gpu.advertised",
        "nvidia_smi.status",
    ]
    .map(|key| (key, ABSENT));
    let mut cpu = fleet(1).hosts(&nothing);
    cpu.nodes[0].workloads.clear();
    let report = cpu.judged();
    assert_eq!(
        (report.nodes[0].status, report.exit_code),
        (Status::Unknown, 3)
    );
}

/// NVIDIA/NVSentinel#1576
#[test]
fn a_hung_driver_is_one_finding_and_the_other_facts_are_still_judged() {
    let hung = [
        ("nvidia_smi.status", "hangs: no answer in 5 s"),
        ("gpu.model", UNKNOWN),
        ("os.build", "1"),
    ];
    let report = fleet(3).host(0, &hung).rank(0, &hung[..1]).judged();
    assert_eq!(
        report.alarms(),
        ["error nvidia-smi-failed n0", "warning os.build n0"]
    );
}
