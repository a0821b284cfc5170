//! The network's parsers, on the kernel's own formats.

use std::fmt::Write;
use std::net::Ipv4Addr;

use super::{read, whole_host};
use crate::model::Facts;
use crate::probe::View;

/// Each route is an interface, a subnet and whether it has a gateway.
fn addresses(routes: &[(&str, &str, bool)], own: &[&str]) -> Facts {
    let hex = |ip: Ipv4Addr| format!("{:08X}", ip.to_bits().swap_bytes());
    let mut tables = String::from(
        "@ routes \n1\tlo        :     1      V3\n2\teth0      :     1      V3\n3\teth1      :     1      V3\n",
    );
    for (interface, to, has_gateway) in routes {
        let to: ipnet::Ipv4Net = to.parse().unwrap();
        let (to, gateway, mask) = (hex(to.addr()), u8::from(*has_gateway), hex(to.netmask()));
        writeln!(
            tables,
            "{interface}\t{to}\t0000000{gateway}\t0001\t0\t0\t0\t{mask}\t0\t0\t0"
        )
        .unwrap();
    }
    tables.push_str("@ local-addresses \n  |-- 127.0.0.0\n     /8 host LOCAL\n");
    for ip in own {
        writeln!(
            tables,
            "--\n   /24 link UNICAST\n  |-- {ip}\n     /32 host LOCAL"
        )
        .unwrap();
    }
    let process = "@ processes 1\n/proc/7/status:Name:\tpython\n@ workload \n@ maps 7\n";
    let evidence = format!("{process}{tables}@ workload-end \n@ workloads \n@ end \n");
    read(View::Host, &evidence).groups[0][0].facts.clone()
}

#[test]
fn an_address_is_tied_to_its_interface_by_the_routes_or_else_left_unplaced() {
    let default = ("eth0", "0.0.0.0/0", true);
    for (routes, own, expected) in [
        (
            vec![
                default,
                ("eth1", "10.0.0.0/24", false),
                ("eth0", "10.1.0.0/16", false),
            ],
            vec!["10.0.0.5", "10.1.0.5", "127.0.0.1"],
            "lo=127.0.0.1/8,eth0=10.1.0.5/16,eth1=10.0.0.5/24",
        ),
        // A pod under Calico.
        (
            vec![default, ("eth0", "169.254.1.1/32", false)],
            vec!["10.4.0.9"],
            "eth0=10.4.0.9/32",
        ),
        // One of Google's machines with two NICs.
        (
            vec![default, ("eth1", "192.168.1.0/24", true)],
            vec!["10.128.0.5", "192.168.1.5"],
            "eth0=10.128.0.5/32,eth1=192.168.1.5/32",
        ),
        // The same with a DNS cache on a dummy interface.
        (
            vec![default],
            vec!["10.128.0.5", "169.254.20.10"],
            "eth0=0.0.0.0/32,?=10.128.0.5/32,?=169.254.20.10/32",
        ),
        (
            vec![
                ("eth0", "10.0.0.0/24", false),
                ("eth1", "10.0.0.0/24", false),
            ],
            vec!["10.0.0.5", "10.0.0.6"],
            "eth0=10.0.0.0/24,eth1=10.0.0.0/24,?=10.0.0.5/32,?=10.0.0.6/32",
        ),
    ] {
        assert_eq!(
            addresses(&routes, &own).value("net.addresses"),
            Some(expected)
        );
    }
    assert!(!addresses(&[], &[]).lists("net.addresses"));
}

#[test]
fn acs_counts_only_between_a_gpu_and_its_nearest_active_nic_and_takes_root() {
    const SWITCH: &str = "/sys/devices/pci0000:00/0000:00:01.0/0000:01:00.0";
    let acs = |controls: [&str; 3]| {
        let mut evidence = format!(
            "@ places-on-bus \n/sys/class/infiniband/mlx5_0 {SWITCH}/0000:02:01.0/0000:04:00.0\ngpu {SWITCH}/0000:02:00.0/0000:03:00.0\n"
        );
        for (port, control) in ["/0000:02:00.0", "/0000:02:01.0", ""]
            .into_iter()
            .zip(controls)
        {
            writeln!(evidence, "@ switch-port {SWITCH}{port}").unwrap();
            if !control.is_empty() {
                writeln!(evidence, "000100 14810001 00000000 00000000 00000000\n*\n000140 00000000 00000000 0001000d {control}005f\n*\n001000").unwrap();
            }
        }
        let files = "/sys/class/infiniband/mlx5_0/ports/1/state:4: ACTIVE";
        whole_host("", "", files, &evidence)
            .host
            .get("pcie.acs")
            .clone()
    };
    assert_eq!(acs(["001d", "0001", "0000"]).value(), Some("0000:02:00.0"));
    assert!(acs(["0000", "0001", "001d"]).is_absent());
    assert!(acs(["005d", "005d", "0000"]).is_absent());
    assert!(acs(["", "", ""]).origin().contains("--sudo"));
}
