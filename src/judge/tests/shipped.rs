//! A node that is set up as its vendor's guide says passes its shipped golden, under each supported profile.

use crate::model::Snapshot;
use crate::testing::{ABSENT, fleet};

const TCPXO: &str = "CROSS_NIC=0 MIN_NCHANNELS=4 P2P_NET_CHUNKSIZE=524288 P2P_PCI_CHUNKSIZE=524288 P2P_NVL_CHUNKSIZE=1048576 \
    BUFFSIZE=8388608 NET_GDR_LEVEL=PIX FASTRAK_NUM_FLOWS=2 FASTRAK_USE_SNAP=1 FASTRAK_USE_LLCM=1 FASTRAK_ENABLE_CONTROL_CHANNEL=0 \
    FASTRAK_ENABLE_HOTPATH_LOGGING=0 FASTRAK_CTRL_DEV=eth0 SOCKET_IFNAME=eth0 FASTRAK_IFNAME=eth1,eth2,eth3,eth4,eth5,eth6,eth7,eth8 \
    TUNER_PLUGIN=libnccl-tuner.so FASTRAK_PLUGIN_ACCEPT_TIMEOUT_MS=600000 FASTRAK_LLCM_DEVICE_DIRECTORY=/dev/aperture_devices";
const TCPX: &str = "PROTO=Simple CROSS_NIC=0 NET_GDR_LEVEL=PIX P2P_PXN_LEVEL=0 DYNAMIC_CHUNK_SIZE=524288 P2P_NET_CHUNKSIZE=524288 \
    P2P_PCI_CHUNKSIZE=524288 P2P_NVL_CHUNKSIZE=1048576 BUFFSIZE=4194304 NSOCKS_PERTHREAD=4 SOCKET_NTHREADS=1 \
    GPUDIRECTTCPX_PROGRAM_FLOW_STEERING_WAIT_MICROS=500000 SOCKET_IFNAME=eth0 GPUDIRECTTCPX_SOCKET_IFNAME=eth1,eth2,eth3,eth4 \
    GPUDIRECTTCPX_TX_BINDINGS=eth1:8-21,112-125 GPUDIRECTTCPX_RX_BINDINGS=eth1:22-35,126-139";
const GIB: &str = "NET=gIB CROSS_NIC=0 NET_GDR_LEVEL=PIX P2P_NET_CHUNKSIZE=131072 NVLS_CHUNKSIZE=524288 IB_ADAPTIVE_ROUTING=1 \
    IB_QPS_PER_CONNECTION=4 IB_TC=52 IB_FIFO_TC=84";

/// Two nodes of a job with just these `NCCL_` settings.
fn set_up(machine_type: &str, model: &str, gpus: &str, settings: &str) -> Snapshot {
    let unset = [
        "env.NCCL_PROTO",
        "env.NCCL_CROSS_NIC",
        "env.NCCL_BUFFSIZE",
        "env.NCCL_SOCKET_IFNAME",
    ]
    .map(|key| (key, ABSENT));
    let hardware = [
        ("gpu.model", model),
        ("gpu.count", gpus),
        ("gpu.on_bus", gpus),
        ("gpu.advertised", gpus),
    ];
    let fleet = fleet(2)
        .of_type(machine_type)
        .hosts(&hardware)
        .ranks(&unset)
        .ranks(&[("limit.memlock", "unlimited"), ("cuda.runtime", "12.8.90")]);
    settings
        .split_whitespace()
        .filter_map(|setting| setting.split_once('='))
        .fold(fleet, |fleet, (name, value)| {
            fleet.ranks(&[(&format!("env.NCCL_{name}"), value)])
        })
}

fn with_nics(fleet: Snapshot, count: &str, mtus: &str) -> Snapshot {
    fleet.hosts(&[
        ("nic.count", count),
        ("nic.visible", count),
        ("nic.mtu", mtus),
    ])
}

#[test]
fn a3_mega_passes_under_each_profile_and_fails_without_one() {
    let mega = |profile: &str| {
        with_nics(
            set_up(
                "a3-megagpu-8g",
                "NVIDIA H100 80GB HBM3",
                "8",
                &format!("{TCPXO} {profile}"),
            ),
            "9",
            "1460,8244",
        )
        .ranks(&[("sidecar.stack", "tcpxo"), ("sidecar.version", "v1.0.21")])
    };
    for profile in [
        "PROTO=Simple,LL128 NVLSTREE_MAX_CHUNKSIZE=131072",
        "PROTO=Simple,LL128 NVLSTREE_MAX_CHUNKSIZE=131072 NVLS_ENABLE=1",
        "PROTO=Simple ALGO=Ring,Tree NVLS_ENABLE=0",
        "PROTO=Simple,LL128 ALGO=Ring,Tree NVLS_ENABLE=0 DYNAMIC_CHUNK_SIZE=524288",
    ] {
        mega(profile).judged().assert_silent();
    }
    assert_eq!(
        mega("PROTO=Simple,LL128").judged().alarms(),
        ["error env.NCCL_NVLSTREE_MAX_CHUNKSIZE n0,n1"]
    );
    let simple = || mega("PROTO=Simple ALGO=Ring,Tree NVLS_ENABLE=0");
    assert_eq!(
        with_nics(simple(), "9", "1460").judged().alarms(),
        ["warning nic.mtu n0,n1"]
    );
    // On GKE the pod takes the GPU NICs, so the host sees only its own.
    simple()
        .hosts(&[("nic.visible", "1"), ("nic.mtu", "1460")])
        .judged()
        .assert_silent();
}

#[test]
fn a3_high_passes_with_either_algorithm() {
    for algorithm in ["ALGO=Ring", "ALGO=Ring,Tree"] {
        with_nics(
            set_up(
                "a3-highgpu-8g",
                "NVIDIA H100 80GB HBM3",
                "8",
                &format!("{TCPX} {algorithm}"),
            ),
            "5",
            "8244",
        )
        .ranks(&[("sidecar.stack", "tcpx"), ("sidecar.version", "v2.0.12")])
        .judged()
        .assert_silent();
    }
}

#[test]
fn settings_are_asked_only_of_jobs_on_several_nodes_that_load_nccl() {
    let bare = || set_up("a3-megagpu-8g", "NVIDIA H100 80GB HBM3", "8", "");
    assert!(bare().judged().alarms().len() > 15);
    bare().ranks(&[("job.nodes", "1")]).judged().assert_silent();
    bare()
        .ranks(&[("nccl.version", ABSENT)])
        .judged()
        .assert_silent();
}

#[test]
fn gib_types_pass_with_the_script_s_settings_and_with_none() {
    for (machine_type, model, gpus) in [
        ("a3-ultragpu-8g", "NVIDIA H200", "8"),
        ("a4-highgpu-8g-8lssd", "NVIDIA B200", "8"),
        ("a4x-highgpu-4g-nolssd", "NVIDIA GB200", "4"),
    ] {
        let node = |settings| {
            with_nics(
                set_up(machine_type, model, gpus, settings),
                "10",
                "1460,8896",
            )
            .hosts(&[("rdma.ports_active", gpus)])
        };
        node(GIB).judged().assert_silent();
        node("").judged().assert_silent();
        assert_eq!(
            node("NET=Socket").judged().alarms(),
            [
                "warning env.NCCL_NET n0,n1",
                "warning nccl-slow-transport n0,n1"
            ],
            "{machine_type}"
        );
    }
}

#[test]
fn a_newer_gib_raises_the_minimum_driver() {
    let a4 = |gib| {
        set_up("a4-highgpu-8g", "NVIDIA B200", "8", "")
            .hosts(&[
                ("rdma.ports_active", "8"),
                ("installer.stack", "gib"),
                ("installer.version", gib),
            ])
            .judged()
    };
    a4("v1.1.0").assert_silent();
    assert_eq!(
        a4("v1.1.2").about("driver.version").expected.as_deref(),
        Some(">=580.126.09")
    );
}

#[test]
fn aws_and_azure_types_pass_with_no_setting_at_all() {
    let (a100, h100, h200) = (
        "NVIDIA A100-SXM4-80GB",
        "NVIDIA H100 80GB HBM3",
        "NVIDIA H200",
    );
    for (machine_type, model) in [
        ("p4d.24xlarge", "NVIDIA A100-SXM4-40GB"),
        ("p4de.24xlarge", a100),
        ("p5.48xlarge", h100),
        ("p5e.48xlarge", h200),
        ("p5en.48xlarge", h200),
        ("p6-b200.48xlarge", "NVIDIA B200"),
    ] {
        let node = || {
            set_up(machine_type, model, "8", "")
                .hosts(&[("efa.devices", "4")])
                .ranks(&[("nccl.plugin_version", "1.16.3"), ("efa.version", "1.47.0")])
        };
        node().judged().assert_silent();
        assert_eq!(
            node()
                .ranks(&[("env.RDMAV_FORK_SAFE", "1")])
                .judged()
                .alarms(),
            ["warning env.RDMAV_FORK_SAFE n0,n1"]
        );
    }
    for (size, model, rate) in [
        ("ND96asr_v4", a100, "200"),
        ("ND96amsr_A100_v4", a100, "200"),
        ("nd96isr_h100_v5", h100, "400"),
        ("ND96isr_H200_v5", h200, "400"),
    ] {
        let node = |rate| {
            set_up(&format!("Standard_{size}"), model, "8", "")
                .hosts(&[("rdma.ports_active", "8"), ("rdma.rate", rate)])
                .judged()
        };
        node(rate).assert_silent();
        assert_eq!(node("100").alarms(), ["error rdma.rate n0,n1"]);
    }
}

#[test]
fn tpu_types_ask_for_their_chips() {
    let types = "ct4p-hightpu-4t:v4 ct5lp-hightpu-1t:v5e ct5lp-hightpu-4t:v5e ct5lp-hightpu-8t:v5e ct5p-hightpu-4t:v5p ct6e-standard-1t:v6e \
        ct6e-standard-4t:v6e ct6e-standard-8t:v6e tpu7x-standard-1t:7x tpu7x-standard-4t:7x";
    for (machine_type, model) in types
        .split_whitespace()
        .filter_map(|pair| pair.split_once(':'))
    {
        let node = |chips| {
            fleet(1)
                .of_type(machine_type)
                .hosts(&[("tpu.chips", chips), ("tpu.model", model)])
                .judged()
        };
        node(&machine_type[machine_type.len() - 2..machine_type.len() - 1]).assert_silent();
        assert_eq!(node("3").alarms(), ["error tpu.chips n0"]);
    }
}
