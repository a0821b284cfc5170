//! The interfaces of a rank's network namespace, as its facts state them.

use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;

use super::Rank;
use crate::model::Fact;
use crate::model::catalog::workload::{
    NET_ADDRESSES, NET_GATEWAYS, NET_IDLE_BRIDGES, NET_INTERFACES, NET_LINKS_DOWN,
};

/// Stands for the interface of an address that the kernel's tables tie to none.
pub const UNPLACED: &str = "?";

/// How the names start of the bridges that container and virtual machine tools keep behind NAT.
const BEHIND_NAT: &[&str] = &["docker", "virbr", "lxcbr", "lxdbr", "podman", "cni-podman"];
/// The same for the host's end of a link into one container or virtual machine.
const TO_A_GUEST: &[&str] = &["veth", "vnet", "cali", "lxc"];

/// One address of one interface.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address<'a> {
    pub interface: &'a str,
    /// Where only its subnet is known, the host's part is zero. `0.0.0.0/32` is any IPv4 address.
    pub net: IpNet,
}

impl<'a> Address<'a> {
    fn parse(item: &'a str) -> Option<Self> {
        let (interface, net) = item.rsplit_once('=')?;
        let net = net.parse().ok()?;
        Some(Self { interface, net })
    }

    /// As an item of the fact `net.addresses`.
    pub fn item(self) -> String {
        format!("{}={}", self.interface, self.net)
    }

    pub fn exact(self) -> Option<IpAddr> {
        let ip = self.net.addr();
        let is_point_to_point = self.net.prefix_len() + 1 >= self.net.max_prefix_len();
        let is_exact = is_point_to_point || ip != self.net.network();
        (is_exact && !ip.is_unspecified()).then_some(ip)
    }

    /// None for an address that shares its link with no other, as on Google's machines.
    pub fn subnet(self) -> Option<IpNet> {
        let is_alone = self.net.prefix_len() == self.net.max_prefix_len();
        (!is_alone && !self.is_link_local()).then(|| self.net.trunc())
    }

    pub fn is_ipv4(self) -> bool {
        self.net.addr().is_ipv4()
    }

    pub fn is_loopback(self) -> bool {
        self.net.addr().is_loopback()
    }

    pub fn is_link_local(self) -> bool {
        matches!(self.net.addr(), IpAddr::V6(ip) if ip.is_unicast_link_local())
    }

    /// Docker calls each further network's bridge `br-` and twelve digits. Sites use `br-` for uplinks too.
    pub fn is_behind_nat(self) -> bool {
        let id = self.interface.strip_prefix("br-").unwrap_or_default();
        let is_docker_s = id.len() == 12 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_docker_s || self.is_named(BEHIND_NAT)
    }

    pub fn leads_to_a_guest(self) -> bool {
        self.is_link_local() && self.is_named(TO_A_GUEST)
    }

    fn is_named(self, starts: &[&str]) -> bool {
        starts.iter().any(|start| self.interface.starts_with(start))
    }
}

/// `eth0 (10.0.0.5)`
impl fmt::Display for Address<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.exact() {
            Some(ip) => write!(out, "{} ({ip})", self.interface),
            None => out.write_str(self.interface),
        }
    }
}

pub struct Interfaces<'a> {
    /// In the order of `getifaddrs`: IPv4 and then IPv6, each by the interface's index.
    pub addresses: Vec<Address<'a>>,
    pub unplaced: Vec<IpAddr>,
    names: &'a Fact,
    down: &'a Fact,
    idle_bridges: &'a Fact,
    gateways: &'a Fact,
}

impl<'a> Interfaces<'a> {
    /// None where the addresses were not read, or do not parse.
    pub fn of(rank: impl Rank<'a>) -> Option<Self> {
        let listed = rank.fact(NET_ADDRESSES);
        listed.value()?;
        let all: Vec<Address> = listed.items().map(Address::parse).collect::<Option<_>>()?;
        let (unplaced, addresses): (Vec<Address>, _) =
            all.into_iter().partition(|it| it.interface == UNPLACED);
        Some(Self {
            addresses,
            unplaced: unplaced.iter().map(|it| it.net.addr()).collect(),
            names: rank.fact(NET_INTERFACES),
            down: rank.fact(NET_LINKS_DOWN),
            idle_bridges: rank.fact(NET_IDLE_BRIDGES),
            gateways: rank.fact(NET_GATEWAYS),
        })
    }

    /// Those without an address too, if a variable of the rank names an interface.
    pub fn names(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.names.items()
    }

    pub fn is_down(&self, interface: &str) -> bool {
        self.down.items().any(|name| name == interface)
    }

    /// As the kernel's flag `IFF_RUNNING`, which a bridge gets with its first active port.
    pub fn is_running(&self, interface: &str) -> bool {
        !self.is_down(interface) && !self.idle_bridges.items().any(|name| name == interface)
    }

    pub fn has_gateway(&self, interface: &str) -> bool {
        self.gateways.items().any(|name| name == interface)
    }

    pub fn own_ips(&self) -> impl Iterator<Item = IpAddr> {
        let exact = self.addresses.iter().filter_map(|it| it.exact());
        exact.chain(self.unplaced.iter().copied())
    }

    /// The address that is this one, or else whose subnet holds it.
    pub fn holding(&self, ip: IpAddr) -> Option<Address<'a>> {
        let mut addresses = self.addresses.iter().copied();
        let exact = addresses.clone().find(|it| it.exact() == Some(ip));
        exact.or_else(|| addresses.find(|it| it.net.contains(&ip)))
    }

    /// Whether an interface that `is_wanted` may have one of the unplaced addresses.
    pub fn may_hide_an_address(&self, is_wanted: impl Fn(&str) -> bool) -> bool {
        let has_ipv4 = |name: &str| {
            let mut addresses = self.addresses.iter();
            addresses.any(|it| it.interface == name && it.is_ipv4())
        };
        let may_have_it = |name| is_wanted(name) && !has_ipv4(name) && !self.is_down(name);
        let is_open = |ip: &IpAddr| self.holding(*ip).is_none();
        self.unplaced.iter().any(is_open)
            && (self.names.value().is_none() || self.names().any(may_have_it))
    }

    /// The interfaces by which another node might be reached, the one with a gateway first.
    pub fn outward(&self) -> Vec<Address<'a>> {
        let is_inward = |it: &Address| {
            it.is_loopback()
                || it.is_link_local()
                || it.is_behind_nat()
                || self.is_down(it.interface)
        };
        let mut outward: Vec<Address> = Vec::new();
        for address in self.addresses.iter().filter(|it| !is_inward(it)) {
            if outward.iter().all(|it| it.interface != address.interface) {
                outward.push(*address);
            }
        }
        outward.sort_by_key(|it| !self.has_gateway(it.interface));
        outward
    }
}
