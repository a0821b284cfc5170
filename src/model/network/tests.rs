//! Each table follows the source of the releases that it names. The lab holds the choice of an
//! interface against three of NVIDIA's own libraries, and Gloo's against PyTorch.

use super::interfaces::Interfaces;
use super::{gids, path, sockets};
use crate::model::{Facts, Node};
use crate::testing::{ABSENT, DOWN, fleet, set};

const RELEASES: [&str; 4] = ["2.18.3", "2.21.5", "2.26.2", "2.28.9"];

/// `settings` are variables, as in a shell.
fn rank(nccl: &str, settings: &str, others: &[(&str, &str)]) -> Facts {
    let mut facts = Facts::default();
    set(
        &mut facts,
        &[
            ("nccl.version", nccl),
            ("collected.env", "NCCL_*,GLOO_*,FI_*"),
        ],
    );
    for (name, value) in settings.split(' ').filter_map(|it| it.split_once('=')) {
        set(&mut facts, &[(&format!("env.{name}"), value)]);
    }
    set(&mut facts, others);
    facts
}

#[test]
fn nccl_s_interface_is_chosen_as_each_release_does() {
    const LO: &str = "lo=127.0.0.1/8";
    const TWO: &str = "eth0=10.0.0.5/24,eth10=10.1.0.5/24,eth1=10.2.0.5/24,eth1=fd00::5/64";
    let same = |name| [name; 4];
    for (addresses, down, settings, expected) in [
        (
            "docker0=172.17.0.1/16,eth0=10.0.0.5/24",
            ABSENT,
            "",
            same("eth0"),
        ),
        ("eth0=10.0.0.5/24,ib0=10.1.0.5/24", ABSENT, "", same("ib0")),
        ("eth0=10.0.0.5/24,ib0=fe80::/64", ABSENT, "", same("ib0")),
        ("docker0=172.17.0.1/16", ABSENT, "", same("docker0")),
        (
            "virbr0=192.168.122.1/24,eth0=10.0.0.5/24",
            ABSENT,
            "",
            ["virbr0", "virbr0", "virbr0", "eth0"],
        ),
        (
            "virbr0=192.168.122.1/24",
            ABSENT,
            "",
            ["virbr0", "virbr0", "virbr0", "lo"],
        ),
        (TWO, "eth0", "", ["eth0", "eth0", "eth0", "eth10"]),
        (
            TWO,
            "eth0",
            "NCCL_SOCKET_IFNAME=eth0",
            ["eth0", "eth0", "eth0", "none"],
        ),
        (TWO, ABSENT, "NCCL_SOCKET_IFNAME=eth1,eth0", same("eth0")),
        (TWO, ABSENT, "NCCL_SOCKET_IFNAME=eth1", same("eth10")),
        (TWO, ABSENT, "NCCL_SOCKET_IFNAME==eth1", same("eth1")),
        (TWO, ABSENT, "NCCL_SOCKET_IFNAME=^eth0", same("lo")),
        (
            TWO,
            ABSENT,
            "NCCL_SOCKET_IFNAME=^=lo,eth0,eth1",
            same("eth10"),
        ),
        (TWO, ABSENT, "NCCL_SOCKET_IFNAME=bond0,", same("none")),
        (TWO, ABSENT, "NCCL_SOCKET_IFNAME=eth1:7", same("eth10")),
        (TWO, ABSENT, "NCCL_SOCKET_IFNAME=\"eth0\"", same("none")),
        (TWO, ABSENT, "NCCL_SOCKET_IFNAME=x", same("eth0")),
        (TWO, ABSENT, "NCCL_SOCKET_FAMILY=AF_INET6", same("eth1")),
        (
            TWO,
            ABSENT,
            "NCCL_COMM_ID=10.2.0.1:1 NCCL_SOCKET_IFNAME=eth0",
            same("eth1"),
        ),
        (TWO, ABSENT, "NCCL_COMM_ID=10.9.0.1:1", same("none")),
        (TWO, ABSENT, "NCCL_COMM_ID=head:1", same("unknown")),
        (
            "?=10.0.0.5/32",
            ABSENT,
            "NCCL_SOCKET_IFNAME=eth0",
            same("unknown"),
        ),
    ] {
        let addresses = format!("{LO},{addresses}");
        let chosen = RELEASES.map(|release| {
            let rank = rank(
                release,
                settings,
                &[("net.addresses", &addresses), ("net.links_down", down)],
            );
            let choice = sockets::bootstrap(&rank, &Interfaces::of(&rank).unwrap());
            let first = choice.map(|it| it.addresses.first().map_or("none", |it| it.interface));
            first.unwrap_or("unknown").to_owned()
        });
        assert_eq!(chosen, expected, "{addresses} {settings}");
    }
}

#[test]
fn the_gid_in_effect_is_chosen_as_each_release_does() {
    const USUAL: &str = "0 v1 fe80::+1 v2 fe80::+2 v1 10.1.0.5+3 v2 10.1.0.5";
    let more = format!("{USUAL}+4 v1 10.2.0.5+5 v2 10.2.0.5+6 v1 fd00::5+7 v2 fd00::5");
    let from_2_21 = |index| [Some(0), Some(index), Some(index), Some(index)];
    for (table, settings, expected) in [
        (USUAL, "", from_2_21(3)),
        (USUAL, "NCCL_IB_GID_INDEX=1", [Some(1); 4]),
        (USUAL, "NCCL_IB_GID_INDEX=5", [None; 4]),
        (USUAL, "NCCL_IB_ROCE_VERSION_NUM=1", from_2_21(2)),
        (USUAL, "NCCL_IB_ADDR_FAMILY=AF_INET6", from_2_21(0)),
        (USUAL, "NCCL_IB_ADDR_RANGE=10.9.0.0/16", from_2_21(0)),
        ("0 v1 fe80::+1 v2 fe80::", "", from_2_21(0)),
        ("0 v1 fe80::+1 v1 10.1.0.5", "", from_2_21(1)),
        (
            "4 v1 fe80::+5 v2 fe80::+6 v1 10.1.0.5+7 v2 10.1.0.5",
            "",
            [None, Some(7), Some(7), Some(7)],
        ),
        (&more, "", from_2_21(3)),
        (&more, "NCCL_IB_ADDR_RANGE=10.2.0.0/16", from_2_21(5)),
        (&more, "NCCL_IB_ADDR_FAMILY=AF_INET6", from_2_21(7)),
    ] {
        let tables = format!("mlx5_0/1={table}");
        let chosen = RELEASES.map(|release| {
            let rank = rank(release, settings, &[("rdma.gid_tables", &tables)]);
            let table = gids::table(&rank, "mlx5_0/1").unwrap();
            gids::in_effect(&rank, &table).map(|gid| gid.index)
        });
        assert_eq!(chosen, expected, "{table} {settings}");
    }
}

fn node(host: &[(&str, &str)]) -> Node {
    let ports = [
        ("mlx5_0", "A", "400"),
        ("mlx5_1", "A", "400"),
        ("mlx5_2", "A", DOWN),
    ];
    let usual = [
        ("rdma.verbs_devices", "uverbs0=mlx5_0,uverbs1=mlx5_1"),
        ("kernel.release", "6.1.0"),
    ];
    fleet(1)
        .ports(0, &ports)
        .hosts(&usual)
        .hosts(host)
        .nodes
        .remove(0)
}

fn summary(settings: &str, own: &[(&str, &str)], host: &[(&str, &str)]) -> String {
    let table = "0 v1 fe80::+3 v2 10.1.0.5";
    let usual = [
        (
            "net.addresses",
            "lo=127.0.0.1/8,eth0=10.0.0.5/24,eth1=10.1.0.5/24",
        ),
        ("rdma.verbs_devices", "uverbs0,uverbs1"),
        (
            "rdma.gid_tables",
            &format!("mlx5_0/1={table},mlx5_1/1={table}"),
        ),
    ];
    let rank = rank("2.26.2", settings, &[&usual, own].concat());
    path::summary(&Facts::from_iter(path::facts(&rank, &node(host)))).unwrap()
}

#[test]
fn the_data_takes_the_first_transport_that_can_start() {
    const BOTH: &str = "2 RoCE ports, GID 3 (RoCE v2, IPv4), GPUDirect";
    const ONE: &str = "1 RoCE port, GID 3 (RoCE v2, IPv4), GPUDirect";
    const TCP: &str = "TCP on eth0, eth1";
    let plugin = |name| vec![("nccl.plugin", name), ("nccl.plugin_abis", "8")];
    let efa = || vec![("efa.devices", "32")];
    for (settings, own, host, expected) in [
        ("", vec![], vec![], BOTH),
        ("NCCL_IB_HCA=^mlx5_0", vec![], vec![], ONE),
        ("NCCL_IB_HCA=mlx5_1:1,", vec![], vec![], ONE),
        ("NCCL_IB_HCA=mlx5_1:2", vec![], vec![], TCP),
        ("NCCL_IB_HCA=mlx5_2", vec![], vec![], TCP),
        ("NCCL_IB_DISABLE=1", vec![], vec![], TCP),
        (
            "NCCL_NET=socket NCCL_SOCKET_IFNAME=eth0",
            vec![],
            vec![],
            "TCP on eth0",
        ),
        (
            "NCCL_NET=IB NCCL_IB_HCA=none",
            vec![],
            vec![],
            "none, since the network IB cannot start",
        ),
        ("", vec![("rdma.verbs_devices", "uverbs1")], vec![], ONE),
        ("", vec![("rdma.verbs_devices", ABSENT)], vec![], TCP),
        ("", vec![("rdma.adapters", "mlx5_0")], vec![], ONE),
        (
            "",
            vec![],
            vec![("driver.flavor", "proprietary")],
            "2 RoCE ports, GID 3 (RoCE v2, IPv4), no GPUDirect",
        ),
        (
            "NCCL_IB_DISABLE=1",
            plugin("hpcx"),
            vec![],
            "2 RoCE ports, GID 3 (RoCE v2, IPv4), hpcx plugin, GPUDirect",
        ),
        ("", plugin("tcpxo"), vec![], "tcpxo plugin"),
        ("", plugin("aws-ofi-nccl"), vec![], BOTH),
        (
            "",
            plugin("aws-ofi-nccl"),
            efa(),
            "32 EFA devices, aws-ofi-nccl plugin",
        ),
        ("NCCL_NET_PLUGIN=none", plugin("aws-ofi-nccl"), efa(), TCP),
        ("FI_PROVIDER=tcp", plugin("aws-ofi-nccl"), efa(), TCP),
    ] {
        assert_eq!(
            summary(settings, &own, &host),
            format!("data: {expected}; bootstrap: eth0"),
            "{settings} {own:?}"
        );
    }
}

#[test]
fn gloo_takes_whole_names_or_else_the_address_of_the_host_name() {
    for (settings, host_name, expected) in [
        (
            "GLOO_SOCKET_IFNAME=eth1,eth0",
            "127.0.1.1",
            Some("eth1, eth0"),
        ),
        ("GLOO_SOCKET_IFNAME=eth", "10.0.0.5", Some("none")),
        ("GLOO_SOCKET_IFNAME=^lo", "10.0.0.5", Some("none")),
        ("", "10.1.0.5", Some("eth1")),
        ("", "127.0.1.1", Some("lo")),
        ("", "10.0.0.99", Some("lo")),
        ("", ABSENT, None),
    ] {
        let own = [
            ("gloo.running", "true"),
            ("net.hostname_addresses", host_name),
        ];
        let summary = summary(settings, &own, &[]);
        assert_eq!(
            summary.split_once("Gloo: ").map(|it| it.1),
            expected,
            "{settings} {host_name}"
        );
    }
}
