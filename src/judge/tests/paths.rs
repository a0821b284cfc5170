//! The rules on a rank's way to the other nodes, each beside the states in which it must be silent.

use crate::model::{Report, Snapshot};
use crate::testing::{ABSENT, job};

type Changes<'a> = &'a [(&'a str, &'a str)];

/// Three nodes with `eth0` in one subnet, and these interfaces before it. `N` is the node's number.
fn with_interfaces(first: &str) -> Snapshot {
    let mut fleet = job(3, 2).ranks(&[
        ("env.NCCL_SOCKET_IFNAME", ABSENT),
        ("nccl.plugin_abis", ABSENT),
        ("nccl.plugin_abi", ABSENT),
        ("net.gateways", "eth0"),
        ("net.interfaces", "eth0,eth1,lo"),
    ]);
    for node in 0..3 {
        let addresses =
            format!("lo=127.0.0.1/8,{first},eth0=10.0.0.1N/24").replace('N', &node.to_string());
        fleet = fleet.rank(node, &[("net.addresses", &addresses)]);
    }
    fleet
}

fn plain() -> Snapshot {
    with_interfaces("")
}

#[track_caller]
fn assert_only(report: &Report, alarm: &str, words: &str) {
    assert_eq!(report.alarms(), [alarm]);
    let message = &report.causes[0].summary;
    assert!(message.contains(words), "{message}");
}

#[test]
fn a_choice_that_is_empty_is_an_error_for_any_distributed_job_and_none_for_a_lone_process() {
    for (key, value, words) in [
        ("env.NCCL_SOCKET_IFNAME", "bond0", "matches no interface"),
        (
            "env.NCCL_SOCKET_IFNAME",
            "eth1",
            "eth1, which has no address",
        ),
        ("env.GLOO_SOCKET_IFNAME", "eth", "is not there, so Gloo"),
        ("env.NCCL_SOCKET_FAMILY", "AF_INET6", "leaves no interface"),
        ("env.NCCL_COMM_ID", "10.9.0.1:1", "subnet of NCCL_COMM_ID"),
    ] {
        let fleet = || plain().ranks(&[(key, value)]);
        assert_only(&fleet().judged(), "error socket-interface n0,n1,n2", words);
        let on_one_node = fleet().ranks(&[("job.nodes", "1")]);
        assert_eq!(on_one_node.clone().judged().alarms().len(), 1);
        on_one_node
            .ranks(&[("env.WORLD_SIZE", ABSENT)])
            .judged()
            .assert_silent();
    }
}

#[test]
fn an_interface_that_other_nodes_cannot_reach_is_named_with_the_reason() {
    let name = |value| [("env.NCCL_SOCKET_IFNAME", value)];
    let cases: [(&str, Changes, &str, &str); 7] = [
        ("", &name("^eth1"), "error", "lo, which is loopback"),
        (
            "usb0=169.254.3.1/24",
            &[],
            "error",
            "usb0 (169.254.3.1), an address that other nodes",
        ),
        ("docker0=172.17.0.1/16", &name("^lo"), "error", "docker0"),
        (
            "br-0123456789ab=172.1N.0.1/16",
            &[],
            "warning",
            "this node's containers",
        ),
        (
            "ib0=10.1.0.1N/24",
            &[("net.links_down", "ib0")],
            "error",
            "ib0, whose link is down",
        ),
        (
            "eth1=fe80::/64",
            &name("eth1"),
            "warning",
            "only a link-local address",
        ),
        (
            "",
            &[("env.GLOO_SOCKET_IFNAME", "lo")],
            "warning",
            "makes Gloo meet on lo",
        ),
    ];
    for (first, changes, severity, words) in cases {
        let fleet = with_interfaces(first).ranks(changes);
        assert_only(
            &fleet.clone().judged(),
            &format!("{severity} socket-interface n0,n1,n2"),
            words,
        );
        fleet.ranks(&[("job.nodes", "1")]).judged().assert_silent();
    }
}

#[test]
fn a_rank_that_is_not_the_first_of_its_workload_is_judged_for_itself() {
    plain().judged().assert_silent();
    let report = plain()
        .worker(3, &[("env.NCCL_SOCKET_IFNAME", "lo")])
        .judged();
    assert_eq!(report.about("socket-interface").ranks, [3]);
}

#[test]
fn interfaces_that_may_well_work_are_silent() {
    for first in [
        "docker0=172.17.0.1/16",
        "br-ex=10.1.0.1N/24",
        "ib0=fe80::/64",
        "rail0=10.N.0.1/31",
        "cni0=10.244.N.1/24",
        "?=10.96.0.1/32",
    ] {
        with_interfaces(first).judged().assert_silent();
    }
    let libvirt = || with_interfaces("virbr0=192.168.122.1/24");
    assert_eq!(libvirt().judged().alarms().len(), 1);
    libvirt()
        .ranks(&[("nccl.version", "2.28.9")])
        .judged()
        .assert_silent();

    let unplaced = with_interfaces("?=10.1.0.1N/32").ranks(&[("env.NCCL_SOCKET_IFNAME", "eth1")]);
    let report = unplaced.judged();
    report.assert_silent();
    assert_eq!(report.not_checked_by("socket-interface").len(), 1);
}

#[test]
fn a_node_that_the_same_setting_leads_into_a_subnet_of_its_own_is_to_blame() {
    let odd = || {
        plain().rank(
            1,
            &[("net.addresses", "eth0=10.0.0.11/24,ib0=192.168.9.1/24")],
        )
    };
    assert_only(
        &odd().judged(),
        "warning socket-interface n1",
        "the other nodes use 10.0.0.0/24",
    );
    odd()
        .rank(1, &[("net.gateways", "eth0,ib0")])
        .judged()
        .assert_silent();
    let named = odd().ranks(&[
        ("env.NCCL_SOCKET_IFNAME", "eth0"),
        ("net.interfaces", "eth0,ib0"),
    ]);
    named
        .rank(1, &[("env.NCCL_SOCKET_IFNAME", "ib0")])
        .judged()
        .assert_silent();
}

#[test]
fn a_further_bridge_matters_only_where_the_data_goes_over_tcp() {
    let mut fleet = plain();
    for node in 0..3 {
        let addresses =
            format!("eth0=10.0.0.1{node}/24,br-0123456789ab=172.18.0.1/16,veth1=fe80::/64");
        fleet = fleet.rank(node, &[("net.addresses", &addresses)]);
    }
    assert_only(
        &fleet.clone().judged(),
        "warning socket-interface n0,n1,n2",
        "send data over br-",
    );
    with_ports(fleet.clone()).judged().assert_silent();
    for node in 0..3 {
        let addresses = format!("eth0=10.0.0.1{node}/24,nodelocaldns=169.254.20.10/32");
        fleet = fleet.rank(node, &[("net.addresses", &addresses)]);
    }
    fleet.judged().assert_silent();
}

#[test]
fn a_loopback_host_name_counts_where_a_rank_of_a_job_on_several_nodes_listens_there() {
    let with = |host_name, listeners, runs_gloo| {
        plain().ranks(&[
            ("net.hostname_addresses", host_name),
            ("net.listeners", listeners),
            ("gloo.running", runs_gloo),
        ])
    };
    for fleet in [
        with("127.0.1.1", "10.0.0.10,127.0.1.1", ABSENT),
        with("127.0.0.1", "127.0.0.1", ABSENT),
        with(ABSENT, "127.0.0.1", "true"),
    ] {
        assert_only(
            &fleet.clone().judged(),
            "warning hostname-loopback n0,n1,n2",
            "its host name",
        );
        fleet
            .clone()
            .ranks(&[("job.nodes", "1")])
            .judged()
            .assert_silent();
        fleet
            .ranks(&[("env.GLOO_SOCKET_IFNAME", "eth0")])
            .judged()
            .assert_silent();
    }
    for fleet in [
        with("127.0.1.1", ABSENT, ABSENT),
        with("127.0.0.1", "10.0.0.10,127.0.0.1", ABSENT),
        with(ABSENT, "10.0.0.10", "true"),
    ] {
        fleet.judged().assert_silent();
    }
}

#[test]
fn a_loopback_coordinator_is_a_fault_only_away_from_rank_0() {
    let report = plain().ranks(&[("env.MASTER_ADDR", "localhost")]).judged();
    assert_eq!(report.about("hostname-loopback").nodes, ["n1", "n2"]);
    let mut lost_rank_0 = job(1, 4).ranks(&[("env.MASTER_ADDR", "localhost"), ("job.nodes", "2")]);
    lost_rank_0.nodes[0].workloads[0].processes.remove(0);
    assert!(
        lost_rank_0
            .judged()
            .findings
            .iter()
            .all(|it| it.subject() != "hostname-loopback")
    );
}

fn with_ports(fleet: Snapshot) -> Snapshot {
    let ports = [("mlx5_0", "A", "400"), ("mlx5_1", "A", "400")];
    let fleet = (0..3).fold(fleet, |fleet, node| fleet.ports(node, &ports));
    fleet
        .hosts(&[
            ("rdma.verbs_devices", "uverbs0=mlx5_0,uverbs1=mlx5_1"),
            ("rdma.verbs_library", "/usr/lib/libibverbs.so.1"),
        ])
        .ranks(&[
            ("rdma.verbs_devices", "uverbs0,uverbs1"),
            ("rdma.adapters", "mlx5_0,mlx5_1"),
        ])
}

#[test]
fn a_rank_that_cannot_open_its_node_s_ports_is_told_what_it_lacks() {
    let no_devices = ("rdma.verbs_devices", ABSENT);
    let cases: [(Changes, Changes, &str); 4] = [
        (&[], &[no_devices], "none of the host's verbs devices"),
        (&[], &[("rdma.verbs_library", ABSENT)], "no libibverbs"),
        (
            &[no_devices, ("module.mlx5_ib", "loaded")],
            &[no_devices],
            "the host has active RDMA ports",
        ),
        (
            &[],
            &[
                ("rdma.verbs_devices", "uverbs0"),
                ("env.NCCL_IB_HCA", "mlx5_1"),
            ],
            "belong to none",
        ),
    ];
    for (host, rank, words) in cases {
        let fleet = with_ports(plain()).hosts(host).ranks(rank);
        assert_only(
            &fleet.clone().judged(),
            "warning rdma-devices-missing n0,n1,n2",
            words,
        );
        fleet
            .clone()
            .ranks(&[("job.nodes", "1")])
            .judged()
            .assert_silent();
        let on_purpose = fleet.ranks(&[("env.NCCL_IB_DISABLE", "1")]).judged();
        assert_eq!(
            on_purpose.alarms(),
            ["warning nccl-slow-transport n0,n1,n2"]
        );
    }
    with_ports(plain()).judged().assert_silent();
    with_ports(plain())
        .hosts(&[no_devices])
        .ranks(&[no_devices])
        .judged()
        .assert_silent();
    with_ports(plain())
        .ranks(&[("rdma.verbs_devices", "uverbs0")])
        .judged()
        .assert_silent();
}

#[test]
fn a_pod_without_its_efa_devices_is_named() {
    let efa = plain()
        .hosts(&[
            ("efa.devices", "32"),
            ("rdma.verbs_devices", "uverbs0=rdmap0s0"),
        ])
        .ranks(&[
            ("nccl.plugin", "aws-ofi-nccl"),
            ("nccl.plugin_abi", "8"),
            ("nccl.plugin_abis", "8"),
        ]);
    let with = |devices| {
        efa.clone()
            .ranks(&[("rdma.verbs_devices", devices)])
            .judged()
    };
    assert_only(
        &with(ABSENT),
        "warning rdma-devices-missing n0,n1,n2",
        "instead of EFA",
    );
    with("uverbs0").assert_silent();
}

#[test]
fn a_network_that_nccl_net_demands_must_be_there() {
    let with = |name| {
        plain()
            .ranks(&[("env.NCCL_NET", name), ("rdma.adapters", ABSENT)])
            .judged()
    };
    assert_only(
        &with("IB"),
        "error rdma-unavailable n0,n1,n2",
        "no RDMA port",
    );
    assert_only(
        &with("gIB"),
        "error nccl-plugin-missing n0,n1,n2",
        "needs a net plugin",
    );
    with("Socket").assert_silent();
    with_ports(plain())
        .ranks(&[("env.NCCL_NET", "IB")])
        .judged()
        .assert_silent();
}

#[test]
fn a_list_of_adapters_is_held_against_those_that_the_container_is_shown() {
    let with = |list, shown| {
        with_ports(plain())
            .ranks(&[("env.NCCL_IB_HCA", list), ("rdma.adapters", shown)])
            .judged()
    };
    assert_eq!(
        with("mlx4", "mlx5_0").alarms(),
        ["warning nccl-slow-transport n0,n1,n2"]
    );
    with("mlx5_0", "mlx5_0").assert_silent();
    with("vf0", "vf0").assert_silent();
}

/// RoCE in which each node's port has this address. `N` is the node's number, and `P` the port's.
fn with_roce(address: &str, prefix: u8) -> Snapshot {
    let mut fleet = with_ports(plain());
    for node in 0..3 {
        let ips = [0, 1].map(|port| {
            address
                .replace('N', &node.to_string())
                .replace('P', &port.to_string())
        });
        let table = |port: usize| {
            format!(
                "mlx5_{port}/1=0 v1 fe80::+1 v2 fe80::+2 v1 {0}+3 v2 {0}",
                ips[port]
            )
        };
        let addresses = format!(
            "eth0=10.0.0.1{node}/24,rdma0={}/{prefix},rdma1={}/{prefix}",
            ips[0], ips[1]
        );
        let tables = format!("{},{}", table(0), table(1));
        fleet = fleet.rank(
            node,
            &[("rdma.gid_tables", &tables), ("net.addresses", &addresses)],
        );
    }
    fleet
}

#[test]
fn a_gid_that_cannot_pass_a_router_is_a_fault_only_between_subnets() {
    let unroutable = [
        ("env.NCCL_IB_GID_INDEX", "1"),
        ("env.NCCL_IB_GID_INDEX", "2"),
        ("env.NCCL_IB_ADDR_RANGE", "10.9.0.0/16"),
        ("nccl.version", "2.20.5"),
    ];
    for change in unroutable {
        let report = with_roce("10.1P.N.5", 24).ranks(&[change]).judged();
        assert_only(
            &report,
            "error rdma-gid-unroutable n0,n1,n2",
            "cannot pass a router",
        );
        assert!(report.causes[0].action.contains("NCCL_IB_GID_INDEX=3"));
        with_roce("10.1P.N.5", 16)
            .ranks(&[change])
            .judged()
            .assert_silent();
    }
    with_roce("10.1P.N.5", 24).judged().assert_silent();
}

#[test]
fn one_index_that_means_another_gid_on_one_node_blames_that_node() {
    let with = |entries: &str, addresses: &str| {
        let fleet = with_roce("10.1P.0.1N", 24).ranks(&[
            ("env.NCCL_IB_HCA", "mlx5_0"),
            ("env.NCCL_IB_GID_INDEX", "3"),
        ]);
        let addresses = format!("eth0=10.0.0.11/24,rdma0=10.10.0.11/24{addresses}");
        fleet
            .rank(
                1,
                &[
                    ("rdma.gid_tables", &format!("mlx5_0/1={entries}")),
                    ("net.addresses", &addresses),
                ],
            )
            .judged()
    };
    let shifted = with("3 v1 10.10.0.11+4 v2 10.10.0.11", "");
    assert_only(
        &shifted,
        "error rdma-gid-unroutable n1",
        "is RoCE v1, IPv4, and the other nodes use RoCE v2",
    );
    let aside = with("3 v2 10.7.0.1+4 v2 10.10.0.11", ",rdma0=10.7.0.1/24");
    assert_only(
        &aside,
        "error rdma-gid-unroutable n1",
        "10.7.0.0/24, which no other node is in",
    );
    for report in [shifted, aside] {
        assert!(report.causes[0].action.contains("NCCL_IB_GID_INDEX=4"));
    }
    with("3 v2 10.10.0.11+4 v2 10.7.0.1", ",rdma0=10.7.0.1/24").assert_silent();
}

#[test]
fn acs_is_a_fault_unless_gpudirect_is_off_or_there_is_no_rdma() {
    let acs = [("pcie.acs", "0000:30:00.0,0000:30:01.0")];
    let fleet = with_ports(plain()).host(2, &acs);
    assert_only(
        &fleet.clone().judged(),
        "warning pcie-acs n2",
        "2 PCIe switch ports",
    );
    fleet
        .ranks(&[("env.NCCL_NET_GDR_LEVEL", "0")])
        .judged()
        .assert_silent();
    plain().hosts(&acs).judged().assert_silent();
    let unread = with_ports(plain()).judged();
    assert_eq!(unread.not_checked_by("pcie-acs").len(), 1);
}

#[test]
fn an_index_that_differs_is_no_fault_where_it_leads_to_the_same_kind_of_gid() {
    let with = |index| {
        let fleet = with_roce("10.1P.0.1N", 24).ranks(&[
            ("env.NCCL_IB_HCA", "mlx5_0"),
            ("env.NCCL_IB_GID_INDEX", "3"),
        ]);
        let tables = "mlx5_0/1=4 v1 10.10.0.11+5 v2 10.10.0.11";
        fleet
            .rank(
                1,
                &[
                    ("rdma.gid_tables", tables),
                    ("env.NCCL_IB_GID_INDEX", index),
                ],
            )
            .port(1, 0, &[("rdma.gid_indexes", "4,5")])
            .judged()
    };
    with("5").assert_silent();
    assert_eq!(with("4").causes.len(), 1);
}

#[test]
fn a_port_in_a_subnet_of_its_own_beside_a_flat_fabric_is_named() {
    let odd = |gateways| {
        let tables = "mlx5_0/1=3 v2 10.10.0.11,mlx5_1/1=3 v2 10.7.0.1";
        with_roce("10.1P.0.1N", 24).rank(
            1,
            &[
                ("rdma.gid_tables", tables),
                (
                    "net.addresses",
                    "eth0=10.0.0.11/24,rdma0=10.10.0.11/24,rdma1=10.7.0.1/24",
                ),
                ("net.gateways", gateways),
            ],
        )
    };
    assert_only(
        &odd("eth0").judged(),
        "error rdma-gid-unroutable n1",
        "mlx5_1/1 is in 10.7.0.0/24",
    );
    odd("eth0,rdma1").judged().assert_silent();
}

#[test]
fn ranks_on_nodes_with_and_without_rdma_must_all_be_put_on_tcp() {
    let mut mixed = plain().ports(2, &[("mlx5_0", "A", "400")]);
    mixed.nodes[2].machine_type = Some("other-8g".into());
    assert_only(
        &mixed.clone().judged(),
        "error nccl-transport-mismatch n2",
        "would use RDMA",
    );
    mixed
        .ranks(&[("env.NCCL_IB_DISABLE", "1")])
        .judged()
        .assert_silent();
}

#[test]
fn a_value_that_a_rule_rejects_does_not_win_the_vote() {
    for (key, bad, good) in [
        ("env.NCCL_IB_DISABLE", "1", ABSENT),
        ("env.NCCL_SOCKET_IFNAME", "lo", "eth0"),
    ] {
        let report = with_ports(plain())
            .ranks(&[(key, bad)])
            .rank(2, &[(key, good)])
            .judged();
        let alarms = report.alarms();
        assert!(alarms.iter().all(|it| it.ends_with(" n0,n1")), "{alarms:?}");
        assert_eq!(report.causes.len(), 1);
    }
}

#[test]
fn a_single_roce_port_counts_once_nccl_net_demands_it() {
    let with = |changes: Changes| {
        let port = [("mlx5_0", "A", "400")];
        let fleet = (0..3).fold(with_ports(plain()), |fleet, node| fleet.ports(node, &port));
        fleet.ranks(changes).judged()
    };
    let demand = ("env.NCCL_NET", "IB");
    for (change, rule) in [
        (("env.NCCL_IB_DISABLE", "1"), "nccl-slow-transport"),
        (("env.NCCL_IB_HCA", "mlx5_9"), "nccl-slow-transport"),
        (("rdma.verbs_devices", ABSENT), "rdma-devices-missing"),
    ] {
        with(&[change]).assert_silent();
        assert_only(
            &with(&[change, demand]),
            &format!("error {rule} n0,n1,n2"),
            "NCCL_NET=IB",
        );
    }
    with(&[demand]).assert_silent();
    let on_tcp = with(&[("env.NCCL_IB_DISABLE", "1")]);
    assert!(
        on_tcp
            .about("nccl-slow-transport")
            .message
            .contains("one RoCE port")
    );
}

#[test]
fn a_rank_with_fewer_verbs_devices_than_the_others_is_named() {
    let short = || with_ports(plain()).rank(2, &[("rdma.verbs_devices", "uverbs0")]);
    assert_only(
        &short().judged(),
        "warning rdma-devices-missing n2",
        "1 of its 2",
    );
    short()
        .ranks(&[("env.NCCL_IB_HCA", "mlx5_0")])
        .judged()
        .assert_silent();
}

#[test]
fn gloo_s_fall_to_loopback_is_seen_beside_nccl_s_own_listener() {
    let with = |host_name| {
        let rank = [
            ("net.hostname_addresses", host_name),
            ("net.listeners", "10.0.0.11,127.0.0.1"),
            ("gloo.running", "true"),
        ];
        plain().rank(1, &rank).judged()
    };
    assert_only(
        &with("10.9.9.9"),
        "warning hostname-loopback n1",
        "no address of its own",
    );
    with("10.0.0.11").assert_silent();
    let by_a_name_server = with(ABSENT);
    by_a_name_server.assert_silent();
    assert_eq!(by_a_name_server.about("hostname-loopback").nodes, ["n1"]);
}

#[test]
fn the_interface_of_nccl_comm_id_is_judged_too() {
    let with = |root| {
        let settings = [
            ("env.NCCL_COMM_ID", root),
            ("env.NCCL_SOCKET_IFNAME", "eth0"),
        ];
        plain().ranks(&settings).judged()
    };
    assert_only(
        &with("127.0.0.1:1234"),
        "error socket-interface n0,n1,n2",
        "meet on lo",
    );
    with("10.0.0.10:1234").assert_silent();
}

#[test]
fn nodes_that_meet_where_the_others_cannot_are_named_however_many_they_are() {
    let with_ib = |fleet: Snapshot, node: usize, address: &str| {
        let addresses = format!("eth0=10.0.0.1{node}/24,ib0={address}");
        fleet.rank(node, &[("net.addresses", &addresses)])
    };
    let two = with_ib(with_ib(plain(), 0, "10.1.0.10/24"), 1, "10.1.0.11/24");
    assert_only(
        &two.clone().judged(),
        "warning socket-interface n0,n1",
        "not all of the nodes",
    );
    let on_ipv6 = with_ib(two.clone(), 2, "fd00::3/64");
    assert_only(
        &on_ipv6.judged(),
        "error socket-interface n2",
        "an IPv6 address",
    );
    with_ib(two, 2, "10.1.0.12/24").judged().assert_silent();
}

#[test]
fn a_rail_with_a_link_for_each_node_is_silent_beside_a_flat_one() {
    let mut fleet = with_ports(plain());
    for node in 0..3 {
        let tables = format!("mlx5_0/1=3 v2 10.1.{node}.1,mlx5_1/1=3 v2 10.2.0.1{node}");
        let addresses =
            format!("eth0=10.0.0.1{node}/24,rdma0=10.1.{node}.1/31,rdma1=10.2.0.1{node}/24");
        fleet = fleet.rank(
            node,
            &[("rdma.gid_tables", &tables), ("net.addresses", &addresses)],
        );
    }
    fleet.judged().assert_silent();
}
