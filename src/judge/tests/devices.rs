//! Each port, interface and GPU, judged as itself.

use crate::model::{DeviceKind, Snapshot, Verdict};
use crate::testing::{DOWN, UNKNOWN, job};

type Port = (&'static str, &'static str, &'static str);

/// Three ports for the job, and a slower one for storage.
const PORTS: [Port; 4] = [
    ("mlx5_0", "fast", "400"),
    ("mlx5_1", "fast", "400"),
    ("mlx5_2", "fast", "400"),
    ("mlx5_3", "storage", "100"),
];
const NICS: [(&str, &str); 3] = [("eth0", "1460"), ("eth1", "8244"), ("eth2", "8244")];

fn cabled(nodes: u32) -> Snapshot {
    let cable = |fleet: Snapshot, node| fleet.ports(node, &PORTS).nics(node, &NICS);
    (0..nodes as usize).fold(job(nodes, 1), cable)
}

fn with_rate(index: usize, rate: &'static str) -> [Port; 4] {
    let mut ports = PORTS;
    ports[index].2 = rate;
    ports
}

fn messages(fleet: Snapshot) -> Vec<String> {
    let findings = fleet.judged().findings.into_iter();
    findings
        .map(|it| format!("{}: {}", it.nodes.join(","), it.message))
        .collect()
}

#[test]
fn one_slow_port_beside_an_equally_slow_storage_port_is_named() {
    cabled(3).judged().assert_silent();
    let slow = || cabled(3).ports(1, &with_rate(2, "100"));
    assert_eq!(
        messages(slow()),
        ["n1: rdma.rate is 100 on mlx5_2/1; 2 peers have 400"]
    );
    assert_eq!(messages(slow().saved()), messages(slow()));

    let report = slow().judged();
    assert_eq!(report.findings[0].id, "host/test-8g/rdma.rate");
    assert_eq!(report.findings[0].jobs, ["research/llama"]);
    let node = &report.nodes[1];
    assert_eq!(node.verdicts["rdma.rate"], Verdict::Warning);
    let marked = node
        .devices
        .iter()
        .zip(&node.device_verdicts)
        .filter(|(_, it)| !it.is_empty());
    assert_eq!(
        marked.map(|(device, _)| &device.id).collect::<Vec<_>>(),
        ["mlx5_2/1"]
    );
}

#[test]
fn a_port_that_also_changes_the_host_s_string_is_still_one_finding() {
    let slow = || cabled(3).ports(1, &with_rate(0, "200"));
    assert_eq!(
        messages(slow()),
        ["n1: rdma.rate is 200 on mlx5_0/1; 2 peers have 400"]
    );
    let report = slow().judged_with("host.rdma.rate = '100,400'");
    assert_eq!(report.alarms(), ["error rdma.rate n1"]);
    assert_eq!(
        report.findings[0].message,
        "rdma.rate is 100,200,400; golden wants 100,400; 2 peers have 400; it differs on mlx5_0/1"
    );
}

#[test]
fn between_two_nodes_the_slower_port_is_blamed_and_any_other_difference_is_a_tie() {
    assert_eq!(
        messages(cabled(2).ports(0, &with_rate(1, "100"))),
        ["n0: rdma.rate is 100 on mlx5_1/1; 1 peer has 400"]
    );
    assert_eq!(
        messages(cabled(2).port(0, 1, &[("rdma.firmware", "28.1")])),
        [
            "n0,n1: rdma.firmware is 28.1 on n0 (mlx5_1/1), 28.39.1002 on n1 (mlx5_1/1); no side is the majority"
        ]
    );
}

#[test]
fn one_nic_at_the_management_nic_s_mtu_is_named() {
    let small = [("eth0", "1460"), ("eth1", "8244"), ("eth2", "1460")];
    let found = ["n2: nic.mtu is 1460 on eth2; 2 peers have 8244"];
    assert_eq!(messages(cabled(3).nics(2, &small)), found);
    let with_one_in_a_pod = [small[0], small[2]];
    assert_eq!(messages(cabled(3).nics(2, &with_one_in_a_pod)), found);
}

#[test]
fn nics_that_were_handed_to_a_pod_are_no_difference() {
    for nodes in [2, 3] {
        let report = cabled(nodes).nics(1, &NICS[..1]).judged();
        report.assert_silent();
        assert!(report.not_checked_by("peers").is_empty());
    }
    cabled(3)
        .nics(0, &NICS[..1])
        .nics(1, &NICS[..1])
        .judged()
        .assert_silent();
}

#[test]
fn other_names_for_the_same_devices_are_silent_and_hide_no_fault() {
    let renamed = [("ens3", "1460"), ("ens4", "8244"), ("ens5", "8244")];
    let shuffled = [("eth0", "8244"), ("eth1", "1460"), ("eth2", "8244")];
    let mut storage_first = PORTS;
    storage_first[0] = ("mlx5_0", "storage", "100");
    storage_first[3] = ("mlx5_3", "fast", "400");
    for nodes in [2, 3] {
        for nics in [&renamed[..], &renamed[..2], &shuffled, &shuffled[..2]] {
            cabled(nodes).nics(1, nics).judged().assert_silent();
        }
        cabled(nodes)
            .ports(1, &storage_first)
            .judged()
            .assert_silent();
    }

    let small = [("ens3", "1460"), ("ens4", "1460"), ("ens5", "8244")];
    assert_eq!(
        messages(cabled(3).nics(1, &small)),
        ["n1: nic.mtu is 1460 on ens4; 2 peers have 8244"]
    );
    storage_first[3].2 = "100";
    assert_eq!(
        messages(cabled(3).ports(1, &storage_first)),
        ["n1: rdma.rate is 100 on mlx5_3/1; 2 peers have 400"]
    );
}

#[test]
fn a_port_that_is_down_is_one_finding_and_hides_no_slow_one() {
    let down = || cabled(3).ports(1, &with_rate(3, DOWN));
    for fleet in [down(), down().saved()] {
        assert_eq!(messages(fleet), ["n1: RDMA port mlx5_3/1 is down"]);
    }
    let report = down().port(1, 0, &[("rdma.rate", "100")]).judged();
    assert_eq!(
        report.alarms(),
        ["error rdma-port-down n1", "warning rdma.rate n1"]
    );
    assert_eq!(
        report.nodes[1].device_verdicts.last().unwrap()["rdma.state"],
        Verdict::Error
    );
}

#[test]
fn on_a_lone_node_a_port_is_down_only_among_active_siblings() {
    let lone = |gpus, index| {
        let node = cabled(1).hosts(&[("gpu.on_bus", gpus)]);
        node.ports(0, &with_rate(index, DOWN)).judged()
    };
    assert_eq!(lone("3", 1).alarms(), ["error rdma-port-down n0"]);
    lone("3", 3).assert_silent();

    // Two ports serve eight GPUs evenly, so the third may be a spare.
    let doubtful = lone("8", 1);
    assert!(doubtful.alarms().is_empty());
    assert!(doubtful.not_checked_by("rdma-port-down")[0].contains("taken for a spare"));
}

#[test]
fn an_empty_gid_entry_blames_only_the_rank_that_uses_its_port() {
    let job = |gids| {
        job(1, 3)
            .ports(0, &PORTS)
            .port(0, 1, &[("rdma.gid_indexes", gids)])
            .ranks(&[("env.NCCL_IB_GID_INDEX", "3")])
            .workers_by("env.NCCL_IB_HCA", |_, local| format!("mlx5_{local}"))
            .judged()
    };
    job("0,1,2,3").assert_silent();
    assert_eq!(job("0,1").about("rdma-gid-invalid").ranks, [1]);
    assert_eq!(job("none").exit_code, 3);
}

#[test]
fn one_gpu_is_named_and_a_whole_node_s_gpus_are_not() {
    let with = |odd: [&'static str; 2]| {
        let gpus = |fleet: Snapshot, node| {
            let vbios = if node == 2 { odd } else { ["96.00", "96.00"] };
            let ids = [format!("000{node}:07"), format!("000{node}:08")];
            fleet.devices(
                node,
                DeviceKind::Gpu,
                "gpu.vbios",
                &[(&ids[0], vbios[0]), (&ids[1], vbios[1])],
            )
        };
        messages((0..3).fold(job(3, 1), gpus))
    };
    assert!(with(["96.00", "96.00"]).is_empty());
    assert_eq!(
        with(["96.00", "95.00"]),
        ["n2: gpu.vbios is 95.00 on 0002:08; 2 peers have 96.00"]
    );
    assert_eq!(
        with(["95.00", "95.00"]),
        ["n2: gpu.vbios is 95.00; 2 peers have 96.00"]
    );
}

#[test]
fn a_host_fact_that_its_devices_do_not_add_up_to_is_compared_as_it_stands() {
    let edited = |nodes| cabled(nodes).host(1, &[("rdma.rate", "200")]);
    assert_eq!(
        messages(edited(3)),
        ["n1: rdma.rate is 200; 2 peers have 100,400"]
    );
    assert_eq!(edited(2).judged().alarms(), ["warning rdma.rate n0,n1"]);
    assert_eq!(
        edited(4).ports(3, &with_rate(0, "100")).judged().alarms(),
        ["warning rdma.rate n1,n3"]
    );
}

#[test]
fn without_devices_an_mtu_that_hides_behind_the_number_of_nics_is_listed_as_not_checked() {
    let report = job(3, 1)
        .hosts(&[("nic.visible", "9"), ("nic.mtu", "1460,8244")])
        .host(1, &[("nic.visible", "1"), ("nic.mtu", "1460")])
        .judged();
    report.assert_silent();
    assert_eq!(
        report.not_checked_by("peers"),
        ["nic.mtu differs, and was not compared: it follows nic.visible, which differs too"]
    );
}

#[test]
fn a_device_whose_fact_is_unknown_is_listed_as_not_compared() {
    let report = cabled(3).port(1, 0, &[("rdma.rate", UNKNOWN)]).judged();
    report.assert_silent();
    assert_eq!(
        report.not_checked_by("peers"),
        ["rdma.rate is unknown for some devices, which were not compared"]
    );
}
