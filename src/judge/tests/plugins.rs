//! Ways in which a job ends up on sockets beside a fast network.

use crate::model::{Fact, Severity, Snapshot, Status};
use crate::testing::{ABSENT, fleet, job};

const OFI: &str = "/opt/amazon/ofi-nccl/lib/libnccl-net-ofi.so";
const HPCX: &str = "/opt/hpcx/nccl_rdma_sharp_plugin/lib/libnccl-net.so.0.0.0";
const EFA: &[(&str, &str)] = &[("efa.devices", "4")];

/// Two nodes with ranks 0 to 3, of which `is_unloaded` picks those that have only found the plugin.
fn with_plugin(path: &str, is_unloaded: fn(u32) -> bool) -> Snapshot {
    job(2, 2).each_worker(|process| {
        let is_predicted = is_unloaded(process.rank.unwrap());
        for key in ["nccl.plugin_abi", "nccl.plugin_abis"] {
            let fact = Fact::present("8", path).predicted_if(is_predicted);
            process.facts.set(key, fact);
        }
    })
}

fn on_efa() -> Snapshot {
    with_plugin(OFI, |_| false).hosts(EFA)
}

fn on_infiniband() -> Snapshot {
    job(2, 2).hosts(&[("rdma.ports_active", "8")])
}

#[test]
fn a_plugin_that_no_rank_has_loaded_is_unknown_where_the_network_needs_it() {
    let unloaded = || with_plugin(OFI, |_| true);
    let report = unloaded().hosts(EFA).judged();
    assert_eq!((report.alarms().len(), report.exit_code), (0, 3));
    assert!(report.nodes[0].incomplete[0].contains("libnccl-net-ofi.so is not loaded"));
    let on_mega = with_plugin("/usr/local/nvidia/lib64/libnccl-net.so", |_| true)
        .of_type("a3-megagpu-8g")
        .judged_with("");
    assert_eq!(on_mega.exit_code, 3);
    on_efa().judged().assert_silent();

    let optional = unloaded().judged();
    optional.assert_silent();
    assert_eq!(optional.not_checked_by("nccl-plugin-not-loaded").len(), 1);
    let on_one_node = unloaded().hosts(EFA).ranks(&[("job.nodes", "1")]);
    on_one_node.judged().assert_silent();
    let waiver = "[[ignore]]\ncheck = 'nccl-plugin-not-loaded'\nreason = 'it uses Gloo'";
    unloaded().hosts(EFA).judged_with(waiver).assert_silent();
}

#[test]
fn the_one_rank_that_has_not_loaded_its_plugin_is_blamed_on_any_network() {
    for network in [EFA, &[]] {
        let report = with_plugin(OFI, |rank| rank == 3).hosts(network).judged();
        assert_eq!(report.alarms(), ["warning nccl-plugin-not-loaded n1"]);
        assert_eq!(report.findings[0].ranks, [3]);
    }
}

#[test]
fn a_plugin_under_a_name_that_the_probe_does_not_look_for_is_not_checked() {
    let report = with_plugin("/opt/ofi/libmine.so", |_| true)
        .hosts(EFA)
        .judged();
    report.assert_silent();
    assert_eq!(report.not_checked_by("nccl-plugin-not-loaded").len(), 1);
}

#[test]
fn a_pod_without_a_process_beside_running_ranks_is_unknown() {
    let mut fleet = fleet(3);
    let idle = &mut fleet.nodes[2].workloads[0];
    idle.pid = None;
    let nccl = idle.facts.get("nccl.version").clone().predicted_if(true);
    idle.facts.set("nccl.version", nccl);
    let statuses: Vec<Status> = fleet.judged().nodes.iter().map(|it| it.status).collect();
    assert_eq!(statuses, [Status::Ok, Status::Ok, Status::Unknown]);
}

#[test]
fn only_aws_s_plugin_serves_efa() {
    let named = |name| on_efa().ranks(&[("nccl.plugin", name)]).judged();
    for name in ["hpcx", "gib", "other"] {
        assert_eq!(named(name).alarms(), ["warning nccl-plugin-missing n0,n1"]);
    }
    named("aws-ofi-nccl").assert_silent();
    named("aws-ofi-nccl,hpcx").assert_silent();
    let rightly = on_infiniband().ranks(&[("nccl.plugin", "hpcx")]);
    rightly.judged().assert_silent();
}

#[test]
fn an_old_report_names_the_plugin_by_its_path_or_leaves_it_unchecked() {
    let at = |path| with_plugin(path, |_| false);
    let wrong = ["warning nccl-plugin-missing n0,n1"];
    assert_eq!(at(HPCX).hosts(EFA).judged().alarms(), wrong);
    let on_a3_high = at(HPCX).of_type("a3-highgpu-8g").judged_with("");
    assert_eq!(on_a3_high.alarms(), wrong);

    let nameless = at("/usr/lib/libnccl-net.so").hosts(EFA).judged();
    nameless.assert_silent();
    assert_eq!(nameless.not_checked_by("nccl-plugin-missing").len(), 1);
}

#[test]
fn a_setting_that_asks_for_tcp_beside_a_fast_network_warns() {
    let slow = ["warning nccl-slow-transport n0,n1"];
    for setting in [
        ("env.NCCL_NET", "Socket"),
        ("env.NCCL_NET", "socket"),
        ("env.FI_PROVIDER", "tcp"),
        ("env.FI_PROVIDER", "^efa"),
        ("env.NCCL_NET_PLUGIN", "none"),
    ] {
        let report = on_efa().ranks(&[setting]).judged();
        assert_eq!(report.alarms(), slow, "{setting:?}");
        let on_one_node = on_efa().ranks(&[setting, ("job.nodes", "1")]);
        on_one_node.judged().assert_silent();
        job(2, 2).ranks(&[setting]).judged().assert_silent();
    }
    for setting in [("env.NCCL_NET", "Socket"), ("env.NCCL_IB_DISABLE", "1")] {
        assert_eq!(on_infiniband().ranks(&[setting]).judged().alarms(), slow);
    }
}

#[test]
fn a_setting_that_leaves_the_fast_network_alone_is_silent() {
    for setting in [
        ("env.NCCL_IB_DISABLE", "1"),
        ("env.NCCL_NET", "AWS Libfabric"),
        ("env.FI_PROVIDER", "efa,shm"),
        ("env.FI_PROVIDER", "^tcp"),
    ] {
        on_efa().ranks(&[setting]).judged().assert_silent();
    }
    for setting in [
        ("env.NCCL_IB_DISABLE", "0"),
        ("env.FI_PROVIDER", "tcp"),
        ("env.NCCL_NET_PLUGIN", "none"),
    ] {
        on_infiniband().ranks(&[setting]).judged().assert_silent();
    }
}

#[test]
fn hpc_x_s_plugin_keeps_infiniband_until_its_own_switch_is_set() {
    let disabled =
        || on_infiniband().ranks(&[("nccl.plugin", "hpcx"), ("env.NCCL_IB_DISABLE", "1")]);
    disabled().judged().assert_silent();
    let both = disabled().ranks(&[("env.NCCL_IBEXT_DISABLE", "1")]);
    assert_eq!(
        both.judged().alarms(),
        ["warning nccl-slow-transport n0,n1"]
    );
}

#[test]
fn a_pod_on_one_node_needs_no_plugin_that_its_nccl_accepts() {
    let too_new = |size| fleet(size).ranks(&[("nccl.plugin_abis", "99")]).judged();
    too_new(1).assert_silent();
    assert_eq!(too_new(2).alarms(), ["error nccl-plugin-abi n0,n1"]);
}

/// The pairs are those of xpk 367c838253be, and of NVIDIA/aicr bc05c6be7859.
#[test]
fn a_sidecar_that_lags_the_node_s_installer_is_info_and_one_ahead_of_it_warns() {
    let severity = |installer, sidecar| {
        let report = fleet(2)
            .hosts(&[
                ("installer.stack", "tcpxo"),
                ("installer.version", installer),
            ])
            .ranks(&[
                ("sidecar.stack", "tcpxo"),
                ("sidecar.version", sidecar),
                ("pod_installer.version", ABSENT),
            ])
            .judged();
        report.about("sidecar-mismatch").severity
    };
    assert_eq!(severity("v1.0.15", "v1.0.12"), Severity::Info);
    assert_eq!(severity("v1.0.15", "v1.0.20"), Severity::Info);
    assert_eq!(severity("v1.0.14", "v1.0.21"), Severity::Warning);
}
