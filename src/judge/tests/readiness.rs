//! The driver, the fabric manager and the network of a host, on each layout and route.

use crate::model::{Fact, Facts, Severity, Snapshot};
use crate::testing::{ABSENT, DOWN, UNKNOWN, criteria, fleet, job};

const DRIVER: &str = "570.124.06";
const STALE: &str = "570.86.15";

fn with_switches() -> Snapshot {
    fleet(2).hosts(&[("nvswitch.count", "4"), ("fabric_manager.version", DRIVER)])
}

fn unknown_everywhere(mut fleet: Snapshot, key: &str, reason: &str) -> Snapshot {
    for node in &mut fleet.nodes {
        node.facts.set(key, Fact::unknown(reason));
    }
    fleet
}

#[test]
fn a_fabric_manager_must_run_where_there_are_switches() {
    let running = || with_switches().hosts(&[("fabric_manager.running", "true")]);
    let stopped = || running().host(1, &[("fabric_manager.running", "false")]);
    running().judged().assert_silent();
    assert_eq!(
        stopped().judged().alarms(),
        ["error fabric-manager-down n1"]
    );
    let missing = stopped().host(1, &[("fabric_manager.version", ABSENT)]);
    assert_eq!(missing.judged().alarms(), ["error fabric-manager-down n1"]);
    let stale = stopped().host(1, &[("fabric_manager.version", STALE)]);
    assert_eq!(
        stale.judged().alarms(),
        ["error fabric-manager-mismatch n1"]
    );

    let in_a_container = running().hosts(&[("fabric_manager.version", ABSENT)]);
    in_a_container.judged().assert_silent();
    let under_a_hypervisor = stopped().hosts(&[("nvswitch.count", ABSENT)]);
    under_a_hypervisor.judged().assert_silent();
}

#[test]
fn a_fabric_manager_that_cannot_be_seen_is_listed_as_not_checked() {
    let hidden = with_switches().hosts(&[
        ("fabric_manager.running", UNKNOWN),
        ("fabric_manager.version", ABSENT),
    ]);
    for report in [hidden.judged(), with_switches().judged()] {
        report.assert_silent();
        assert_eq!(report.not_checked_by("fabric-manager-down").len(), 1);
    }
    let old_report = with_switches().hosts(&[("fabric_manager.version", ABSENT)]);
    assert_eq!(
        old_report.judged().alarms(),
        ["error fabric-manager-down n0,n1"]
    );
}

#[test]
fn hgx_b200_needs_a_fabric_manager_only_where_it_is_shown_its_bridges() {
    let with = |bridges| {
        let facts = [
            ("gpu.model", "NVIDIA B200"),
            ("nvswitch.bridges", bridges),
            ("fabric_manager.running", "false"),
        ];
        fleet(1).hosts(&facts).judged()
    };
    assert_eq!(with("4").alarms(), ["error fabric-manager-down n0"]);
    with(ABSENT).assert_silent();
    with(UNKNOWN).assert_silent();
    assert_eq!(with(UNKNOWN).not_checked_by("fabric-manager-down").len(), 1);
}

#[test]
fn a_stale_fabric_manager_matters_only_on_a_board_with_switches() {
    let with = |model, gpus| {
        let facts = [
            ("gpu.model", model),
            ("gpu.on_bus", gpus),
            ("fabric_manager.version", STALE),
        ];
        fleet(1).hosts(&facts).judged()
    };
    for model in ["NVIDIA B200", "NVIDIA A100-SXM4-80GB", "NVIDIA H200"] {
        assert_eq!(
            with(model, "8").alarms(),
            ["error fabric-manager-mismatch n0"]
        );
        with(model, "4").assert_silent();
    }
    for model in ["NVIDIA A10G", "NVIDIA H200 NVL", "NVIDIA GB200"] {
        with(model, "8").assert_silent();
    }
}

#[test]
fn a_manager_s_version_that_a_route_or_layout_hides_is_not_needed() {
    let with = |reason: &str| {
        unknown_everywhere(with_switches(), "fabric_manager.version", reason).judged()
    };
    for reason in [
        Facts::HIDDEN_FROM_CONTAINERS,
        "/run/nvidia/driver/usr/bin/nv-fabricmanager did not state its version",
        &format!(
            "/rootfs/usr/bin/nv-fabricmanager {}",
            Facts::IN_ANOTHER_ROOT
        ),
    ] {
        with(reason).assert_silent();
        assert_eq!(
            with(reason).not_checked_by("fabric-manager-mismatch").len(),
            1
        );
    }
    assert_eq!(with("reading libraries hung").exit_code, 3);
}

#[test]
fn nvidia_smi_that_was_not_run_is_listed_as_not_checked() {
    let report = fleet(3).host(1, &[("nvidia_smi.status", ABSENT)]).judged();
    report.assert_silent();
    assert_eq!(
        report.not_checked_by("nvidia-smi-failed"),
        ["nvidia-smi was not run on the host: a test"]
    );
    assert!(
        fleet(3)
            .judged()
            .not_checked_by("nvidia-smi-failed")
            .is_empty()
    );
}

#[test]
fn a_container_s_driver_library_can_show_a_mismatch_and_cannot_rule_one_out() {
    let with = |library| {
        let mut fleet = fleet(1);
        let in_container = Fact::present(library, "/a/test").predicted_if(true);
        fleet.nodes[0].facts.set("driver.library", in_container);
        fleet.judged()
    };
    with(DRIVER).assert_silent();
    assert_eq!(
        with(DRIVER).not_checked_by("driver-library-mismatch").len(),
        1
    );
    assert_eq!(with(STALE).alarms(), ["error driver-library-mismatch n0"]);
}

#[test]
fn an_idle_gpu_that_states_no_firmware_is_ok_unless_a_golden_asks_for_it() {
    let with = |reason: &str| {
        let mut fleet = fleet(3);
        fleet.nodes[1]
            .facts
            .set("gpu.firmware", Fact::unknown(reason));
        fleet
    };
    let report = with(Facts::UNINITIALISED).judged();
    report.assert_silent();
    assert!(report.not_checked_by("peers")[0].contains("persistence mode"));
    let asked = with(Facts::UNINITIALISED).judged_with("host.gpu.firmware = '570.124.06'");
    assert_eq!(asked.exit_code, 3);
    assert_eq!(with("the driver does not answer").judged().exit_code, 3);
}

#[test]
fn gpus_that_kubernetes_will_not_hand_out_are_one_finding() {
    let with = |facts: &[(&str, &str)]| fleet(2).host(1, facts).judged();
    with(&[("gpu.allocatable", "8")]).assert_silent();
    for healthy in ["7", "0"] {
        let report = with(&[("gpu.allocatable", healthy)]);
        assert_eq!(report.alarms(), ["error gpu-unallocatable n1"]);
    }
    let without_plugin = with(&[("gpu.allocatable", "0"), ("gpu.advertised", ABSENT)]);
    assert_eq!(without_plugin.alarms(), ["warning gpu-unallocatable n1"]);
    let lost = with(&[("gpu.allocatable", "7"), ("gpu.count", "7")]);
    assert_eq!(lost.alarms(), ["error gpu-count n1"]);
}

#[test]
fn the_number_of_nics_follows_the_pods_on_aws_alone() {
    let before = |machine_type| fleet(3).of_type(machine_type).hosts(&[("nic.count", "2")]);
    let after = |machine_type| before(machine_type).host(0, &[("nic.count", "3")]);
    after("g5.12xlarge").judged().assert_silent();
    let by_dmi = after("gpu").hosts(&[("machine.model", "g6e.48xlarge")]);
    by_dmi.judged().assert_silent();
    assert_eq!(after("gpu").judged().alarms(), ["warning nic.count n0"]);

    let mut with_baseline = criteria(crate::golden::Goldens::default());
    with_baseline.baseline = Some(before("g5.12xlarge").into());
    after("g5.12xlarge")
        .judged_by(&with_baseline)
        .assert_silent();
}

#[test]
fn firmware_that_only_a_cloud_can_change_is_info_there() {
    for key in ["gpu.vbios", "rdma.firmware"] {
        let mixed = || fleet(3).hosts(&[(key, "2")]).host(0, &[(key, "1")]);
        let rented = mixed().of_type("g2-standard-96").judged();
        rented.assert_silent();
        assert_eq!(rented.about(key).severity, Severity::Info);
        assert_eq!(mixed().judged().alarms(), [format!("warning {key} n0")]);
    }
}

#[test]
fn fewer_nics_explain_a_shorter_list_of_mtus_and_no_other_value() {
    let with = |mtus| {
        fleet(3)
            .hosts(&[("nic.visible", "9"), ("nic.mtu", "1460,8244")])
            .host(1, &[("nic.visible", "8"), ("nic.mtu", mtus)])
            .judged()
    };
    with("1460").assert_silent();
    assert_eq!(with("1460,1500").alarms(), ["warning nic.mtu n1"]);
}

/// A job on nodes with eight GPUs. Each text is one node's ports, where `+` is active and `-` down.
fn cabled(nodes: &[&str]) -> Snapshot {
    let mut fleet = job(nodes.len().try_into().unwrap(), 1);
    for (node, states) in nodes.iter().enumerate() {
        let names: Vec<String> = (0..states.len()).map(|n| format!("mlx5_{n}")).collect();
        let rates = states
            .chars()
            .map(|it| if it == '+' { "400" } else { DOWN });
        let ports: Vec<_> = names
            .iter()
            .zip(rates)
            .map(|(name, rate)| (name.as_str(), "fast", rate))
            .collect();
        fleet = fleet.ports(node, &ports);
    }
    fleet
}

fn idle(mut fleet: Snapshot) -> Snapshot {
    fleet.jobs.clear();
    for node in &mut fleet.nodes {
        node.workloads.clear();
    }
    fleet
}

#[test]
fn a_port_beside_enough_for_the_gpus_is_a_spare() {
    for ports in ["++++++++-", "++++-"] {
        for nodes in [1, 3] {
            let report = cabled(&vec![ports; nodes]).judged();
            report.assert_silent();
            assert!(report.findings.is_empty());
        }
    }
    assert_eq!(
        cabled(&["+++++++-"]).judged().alarms(),
        ["error rdma-port-down n0"]
    );
}

#[test]
fn a_rail_that_is_down_everywhere_is_an_alarm_only_under_a_job_that_wants_it() {
    let short = || cabled(&["+++++++-"; 2]);
    assert_eq!(short().judged().alarms(), ["error rdma-port-down n0,n1"]);
    for unwanted in [
        idle(short()),
        short().ranks(&[("env.NCCL_IB_HCA", "^mlx5_7")]),
    ] {
        let report = unwanted.judged();
        report.assert_silent();
        assert_eq!(report.about("rdma-port-down").severity, Severity::Info);
    }
}

#[test]
fn most_nodes_are_blamed_for_a_port_that_they_need_and_not_for_a_spare() {
    let one_spare_is_cabled = cabled(&["+++++++++", "++++++++-", "++++++++-"]).judged();
    one_spare_is_cabled.assert_silent();
    assert_eq!(one_spare_is_cabled.about("rdma-port-down").nodes, ["n0"]);
    cabled(&["+++++", "++++-", "++++-"])
        .judged()
        .assert_silent();
    for sick in ["+++++++-", "++++----", "--------"] {
        let report = cabled(&["++++++++", sick, sick]).judged();
        assert_eq!(report.alarms(), ["error rdma-port-down n1,n2"]);
    }
}

#[test]
fn a_job_across_nodes_needs_an_active_port_where_there_are_ports() {
    let dead = || cabled(&["--------"; 2]);
    for report in [dead().judged(), dead().saved().judged()] {
        assert_eq!(report.alarms(), ["warning rdma-unavailable n0,n1"]);
    }
    cabled(&["++++++++"; 2]).judged().assert_silent();
    cabled(&[""; 2]).judged().assert_silent();
    idle(dead()).judged().assert_silent();
    dead().ranks(&[("job.nodes", "1")]).judged().assert_silent();
    let on_purpose = dead().ranks(&[("env.NCCL_IB_DISABLE", "1")]).judged();
    assert!(!on_purpose.alarms().concat().contains("rdma-unavailable"));
}

#[test]
fn a_port_that_a_job_names_is_no_spare_unless_the_job_has_enough_without_it() {
    let naming = |ports: &str, count: usize| {
        let names: Vec<String> = (0..count).map(|n| format!("mlx5_{n}")).collect();
        let setting = [("env.NCCL_IB_HCA", &*names.join(","))];
        cabled(&[ports; 2]).ranks(&setting).judged()
    };
    for ports in ["+++++++-++", "++++----", "+-------"] {
        assert_eq!(naming(ports, 8).alarms(), ["error rdma-port-down n0,n1"]);
    }
    naming("++++++++-", 9).assert_silent();
    naming("++++----", 4).assert_silent();
}

#[test]
fn a_lone_node_needs_every_port_of_a_board_that_fits_its_gpus() {
    let one_down = format!("{}-", "+".repeat(31));
    let report = cabled(&[&one_down]).judged();
    assert_eq!(report.alarms(), ["error rdma-port-down n0"]);
}

#[test]
fn ports_for_management_do_not_hide_a_dead_fabric() {
    let names: Vec<String> = (0..10).map(|n| format!("mlx5_{n}")).collect();
    let with = |rate| {
        let fabric = names[..8].iter().map(|name| (name.as_str(), "fast", rate));
        let management = names[8..].iter().map(|name| (name.as_str(), "slow", "25"));
        let ports: Vec<_> = fabric.chain(management).collect();
        job(2, 1).ports(0, &ports).ports(1, &ports)
    };
    with("400").judged().assert_silent();
    let dead = with(DOWN).judged();
    assert_eq!(dead.alarms(), ["warning rdma-unavailable n0,n1"]);
    let on_purpose = with(DOWN).ranks(&[("env.NCCL_IB_HCA", "mlx5_8,mlx5_9")]);
    on_purpose.judged().assert_silent();
}

#[test]
fn one_ethernet_port_is_no_fast_network_for_nccl_or_rccl() {
    let with = |ports, facts: &[(&str, &str)]| {
        let switched_off = cabled(&[ports; 2]).ranks(&[("env.NCCL_IB_DISABLE", "2")]);
        switched_off.ranks(facts).judged()
    };
    with("+", &[]).assert_silent();
    let rccl = [("nccl.version", ABSENT), ("rccl.version", "2.22.3")];
    for report in [with("++", &[]), with("++", &rccl)] {
        assert_eq!(report.alarms(), ["warning nccl-slow-transport n0,n1"]);
    }
    let proprietary = cabled(&["+"; 2]).hosts(&[("driver.flavor", "proprietary")]);
    proprietary.judged().assert_silent();
}

#[test]
fn a_list_of_adapters_that_selects_no_active_port_puts_the_job_on_tcp() {
    let with = |list, is_in_a_container: bool| {
        let mut job = cabled(&["++++++++"; 2]).ranks(&[("env.NCCL_IB_HCA", list)]);
        for node in &mut job.nodes {
            node.workloads[0].container = is_in_a_container.then(|| "main".into());
        }
        job.judged()
    };
    for list in ["ibp", "^mlx5", "=mlx5"] {
        let slow = ["warning nccl-slow-transport n0,n1"];
        assert_eq!(with(list, false).alarms(), slow, "{list}");
        let not_checked = with(list, true).not_checked_by("nccl-slow-transport").len();
        assert_eq!(not_checked, 1);
    }
    for list in ["mlx5", "^ibp", "=mlx5_1:1"] {
        with(list, false).assert_silent();
    }
}

#[test]
fn the_proprietary_driver_has_gpudirect_only_through_a_peer_memory_module() {
    let with = |facts: &[(&str, &str)]| {
        let proprietary = cabled(&["++++++++"; 2]).hosts(&[("driver.flavor", "proprietary")]);
        proprietary.hosts(facts).judged()
    };
    assert_eq!(with(&[]).alarms(), ["warning gpudirect-unavailable n0,n1"]);
    with(&[("module.nvidia_peermem", DRIVER)]).assert_silent();
    with(&[("rdma.nv_mem", "1.3")]).assert_silent();
    with(&[("driver.flavor", "open")]).assert_silent();
}

#[test]
fn an_old_nccl_needs_no_nv_mem_beside_dma_buf_efa_or_a_name_that_it_knows() {
    let with = |nccl, facts: &[(&str, &str)]| {
        let proprietary = [
            ("driver.flavor", "proprietary"),
            ("module.nvidia_peermem", DRIVER),
        ];
        let fleet = cabled(&["++++++++"]).hosts(&proprietary).hosts(facts);
        fleet.ranks(&[("nccl.version", nccl)]).judged()
    };
    let open = ("driver.flavor", "open");
    let client = ("rdma.peer_memory", "nvidia-peermem");
    with("2.21.5", &[open, ("kernel.release", "5.15.0-1060")]).assert_silent();
    with("2.21.5", &[("efa.devices", "32")]).assert_silent();
    with("2.21.5", &[client]).assert_silent();
    with("2.22.3", &[("rdma.peer_memory", "nv_mem_nc")]).assert_silent();
    for unseen in [
        with("2.21.5", &[]),
        with("2.22.3", &[client]),
        with("2.21.5", &[open, ("kernel.release", "5.4.0")]),
    ] {
        assert_eq!(unseen.alarms(), ["warning nccl-peermem n0"]);
    }
}
