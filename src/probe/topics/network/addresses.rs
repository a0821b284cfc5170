//! The addresses of a network namespace, from `/proc/PID/net`.
//!
//! No file there pairs an IPv4 address with its interface, so the routes have to. An address that
//! they do not place is listed as such.

use std::collections::{BTreeSet, HashMap};
use std::net::{Ipv4Addr, Ipv6Addr};

use ipnet::{IpNet, Ipv4Net};

use crate::model::catalog::workload::{
    NET_ADDRESSES, NET_GATEWAYS, NET_IDLE_BRIDGES, NET_LINKS_DOWN,
};
use crate::model::network::gids::LINK_LOCAL;
use crate::model::network::interfaces::{Address, UNPLACED};
use crate::model::{Fact, Facts, roll_up};
use crate::probe::evidence::Evidence;
use crate::probe::part::Part;

const SOURCE: &str = "/proc/PID/net";
const LOOPBACK: &str = "lo";
/// A node with IPVS has an address for every Service.
const MOST_UNPLACED: usize = 16;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Route<'a> {
    to: Ipv4Net,
    interface: &'a str,
    has_gateway: bool,
}

#[derive(Default)]
struct Tables<'a> {
    routes: BTreeSet<Route<'a>>,
    ipv6: Vec<Address<'a>>,
    indexes: HashMap<&'a str, u32>,
}

impl<'a> Tables<'a> {
    /// Takes a line of `route`, `if_inet6` or `igmp`.
    fn take(&mut self, line: &'a str) -> Option<()> {
        let hex = |text| u32::from_str_radix(text, 16).ok();
        // The kernel prints an IPv4 address in the node's byte order, little-endian on x86 and Arm.
        let ipv4 = |text| Some(Ipv4Addr::from(hex(text)?.swap_bytes()));
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [interface, to, gateway, _, _, _, _, mask, _, _, _] if interface != "*" => {
                self.routes.insert(Route {
                    to: Ipv4Net::with_netmask(ipv4(to)?, ipv4(mask)?).ok()?,
                    interface,
                    has_gateway: hex(gateway)? != 0,
                });
            }
            [address, index, length, _, _, interface] if address.len() == 32 => {
                let mut ip = Ipv6Addr::from(u128::from_str_radix(address, 16).ok()?);
                if ip.is_unicast_link_local() {
                    ip = LINK_LOCAL;
                }
                let net = IpNet::new(ip.into(), hex(length)?.try_into().ok()?).ok()?;
                self.indexes.insert(interface, hex(index)?);
                self.ipv6.push(Address { interface, net });
            }
            [index, interface, ..] => {
                self.indexes
                    .insert(interface.trim_end_matches(':'), index.parse().ok()?);
            }
            _ => {}
        }
        Some(())
    }

    /// The narrowest routes that lead to this address, those of its own link first.
    fn routes_to(&self, ip: Ipv4Addr) -> Vec<&Route<'a>> {
        let holds = |route: &&Route| route.to.prefix_len() > 0 && route.to.contains(&ip);
        let closeness = |route: &Route| (!route.has_gateway, route.to.prefix_len());
        let mut routes: Vec<&Route> = self.routes.iter().filter(holds).collect();
        let closest = routes.iter().map(|route| closeness(route)).max();
        routes.retain(|route| Some(closeness(route)) == closest);
        routes
    }

    fn place(&self, own: &BTreeSet<Ipv4Addr>) -> Vec<Address<'a>> {
        let address = |interface, ip: Ipv4Addr, length| Address {
            interface,
            net: IpNet::new_assert(ip.into(), length),
        };
        let has = |placed: &[Address], name| placed.iter().any(|it| it.interface == name);
        let mut placed = Vec::new();
        let mut off_link = Vec::new();
        for ip in own.iter().copied() {
            match self.routes_to(ip)[..] {
                _ if ip.is_loopback() => placed.push(address(LOOPBACK, ip, 8)),
                [only] if !only.has_gateway => {
                    placed.push(address(only.interface, ip, only.to.prefix_len()));
                }
                // Each of several interfaces in one subnet has one of its addresses.
                ref several @ [first, ..] if !first.has_gateway => {
                    let length = first.to.prefix_len();
                    let each = several.iter();
                    placed.extend(each.map(|it| address(it.interface, it.to.network(), length)));
                    placed.push(address(UNPLACED, ip, 32));
                }
                _ => off_link.push(ip),
            }
        }

        // Google's machines and many pods have an address without a subnet, and only a gateway beside it.
        let mut left = Vec::new();
        for ip in off_link {
            match self.routes_to(ip)[..] {
                [only] if !has(&placed, only.interface) => {
                    placed.push(address(only.interface, ip, 32));
                }
                _ => left.push(ip),
            }
        }
        let defaults = self.routes.iter().filter(|it| it.to.prefix_len() == 0);
        let bare: Vec<&Route> = defaults.filter(|it| !has(&placed, it.interface)).collect();
        if let ([only], [ip]) = (&bare[..], &left[..]) {
            placed.push(address(only.interface, *ip, 32));
        } else if !left.is_empty() {
            placed.extend(
                bare.iter()
                    .map(|it| address(it.interface, Ipv4Addr::UNSPECIFIED, 32)),
            );
            let unplaced = left.into_iter().take(MOST_UNPLACED);
            placed.extend(unplaced.map(|ip| address(UNPLACED, ip, 32)));
        }
        placed
    }
}

/// In `fib_trie`, each address has a line, and under it a line for each of its routes.
fn own_ipv4(lines: &[&str]) -> BTreeSet<Ipv4Addr> {
    let mut own = BTreeSet::new();
    let mut leaf = None;
    for line in lines.iter().map(|line| line.trim()) {
        if line == "/32 host LOCAL" {
            own.extend(leaf);
        } else if !line.starts_with('/') {
            leaf = line
                .strip_prefix("|-- ")
                .and_then(|ip| ip.parse::<Ipv4Addr>().ok());
        }
    }
    own
}

pub fn read(group: Evidence, facts: &mut Facts) {
    let own = own_ipv4(group.lines(Part::LocalAddresses));
    // A sandbox such as gVisor has none of these files.
    if own.is_empty() {
        return;
    }
    let mut tables = Tables::default();
    for line in group.lines(Part::Routes) {
        tables.take(line);
    }
    let mut addresses = tables.place(&own);
    addresses.extend(&tables.ipv6);
    addresses.retain(|it| !it.interface.contains(','));
    addresses.sort_by_key(|it| {
        let index = tables.indexes.get(it.interface).copied();
        let is_last = (
            it.is_link_local(),
            it.interface == LOOPBACK && !it.is_loopback(),
        );
        (
            !it.is_ipv4(),
            index.unwrap_or(u32::MAX),
            it.interface,
            is_last,
        )
    });
    addresses.dedup();
    let items: Vec<String> = addresses.into_iter().map(Address::item).collect();
    facts.set(NET_ADDRESSES, Fact::present(items.join(","), SOURCE));

    let routed = tables
        .routes
        .iter()
        .filter(|it| it.has_gateway || it.to.prefix_len() == 0);
    let gateways = roll_up::distinct(routed.map(|it| it.interface));
    facts.set(NET_GATEWAYS, Fact::found(gateways, SOURCE));
    for (key, kind) in [(NET_LINKS_DOWN, "link "), (NET_IDLE_BRIDGES, "bridge ")] {
        let names = group
            .lines(Part::LinksDown)
            .iter()
            .filter_map(|it| it.strip_prefix(kind));
        facts.set(
            key,
            Fact::found(roll_up::distinct(names), "/sys/class/net/*/operstate"),
        );
    }
}
