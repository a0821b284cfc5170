//! Whether the other nodes of a job can reach the address that one of its ranks would give them.
//! Routers are not seen, so addresses in different subnets are taken to reach each other.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::IpAddr;

use ipnet::IpNet;

use crate::model::Severity;
use crate::model::network::interfaces::{Address, Interfaces};

/// One rank's choice, with the value of the variable that made it.
pub struct Bound<'a, 'i> {
    pub node: usize,
    pub interfaces: &'i Interfaces<'a>,
    pub address: Address<'a>,
    pub setting: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Loopback,
    NoLink,
    /// Another node would connect to itself.
    OnOtherNodesToo,
    WithinTheNode,
    LinkLocal,
    OnlyIpv6,
    /// With the same setting, nodes outside this address's subnet choose `usual`, a subnet that this
    /// node is in too.
    Island {
        usual: IpNet,
    },
}

impl Obstacle {
    /// It follows the interface's name in a sentence.
    pub fn in_words(self) -> String {
        match self {
            Self::Loopback => "which is loopback".into(),
            Self::NoLink => "whose link is down".into(),
            Self::OnOtherNodesToo => "an address that other nodes of the job have too".into(),
            Self::WithinTheNode => "which leads only to this node's containers or guests".into(),
            Self::LinkLocal => "which has only a link-local address".into(),
            Self::OnlyIpv6 => "an IPv6 address, and other nodes of the job have none".into(),
            Self::Island { usual } => {
                format!(
                    "in a subnet that has no gateway and not all of the nodes; the other nodes use {usual}"
                )
            }
        }
    }

    /// A site can route a bridge, and link-local addresses work between equal interfaces on one link.
    pub fn severity(self) -> Severity {
        match self {
            Self::Loopback | Self::NoLink | Self::OnOtherNodesToo | Self::OnlyIpv6 => {
                Severity::Error
            }
            Self::WithinTheNode | Self::LinkLocal | Self::Island { .. } => Severity::Warning,
        }
    }
}

/// What the ranks of one job have and choose, by node.
#[derive(Default)]
pub struct Neighbours<'a> {
    owners: BTreeMap<IpAddr, BTreeSet<usize>>,
    choosers: HashMap<(IpNet, Option<&'a str>), BTreeSet<usize>>,
    some_are_routable: bool,
    some_lack_ipv6: bool,
}

impl<'a> Neighbours<'a> {
    pub fn add(&mut self, bound: &Bound<'a, '_>) {
        let addresses = bound.interfaces.addresses.iter().map(|it| it.net.addr());
        for ip in addresses.chain(bound.interfaces.unplaced.iter().copied()) {
            self.owners.entry(ip).or_default().insert(bound.node);
        }
        if let Some(subnet) = bound.address.subnet() {
            let choosers = self.choosers.entry((subnet, bound.setting)).or_default();
            choosers.insert(bound.node);
        }
        let is_routable_ipv6 =
            |it: &Address| !(it.is_ipv4() || it.is_loopback() || it.is_link_local());
        self.some_lack_ipv6 |= !bound.interfaces.addresses.iter().any(is_routable_ipv6);
        self.some_are_routable |= !bound.address.is_link_local();
    }

    pub fn obstacle(&self, bound: &Bound<'a, '_>) -> Option<Obstacle> {
        let address = bound.address;
        let has_others = |nodes: &BTreeSet<usize>| nodes.iter().any(|node| *node != bound.node);
        let owners = address.exact().and_then(|ip| self.owners.get(&ip));
        if address.is_loopback() {
            Some(Obstacle::Loopback)
        } else if owners.is_some_and(has_others) {
            Some(Obstacle::OnOtherNodesToo)
        } else if address.is_behind_nat() || address.leads_to_a_guest() {
            Some(Obstacle::WithinTheNode)
        } else if bound.interfaces.is_down(address.interface) {
            Some(Obstacle::NoLink)
        } else if address.is_link_local() {
            // Clusters whose IPoIB has no addresses do start this way, when NCCL picks it on every node.
            (bound.setting.is_some() || self.some_are_routable).then_some(Obstacle::LinkLocal)
        } else if !address.is_ipv4() && self.some_lack_ipv6 {
            Some(Obstacle::OnlyIpv6)
        } else {
            self.island(bound)
        }
    }

    fn island(&self, bound: &Bound<'a, '_>) -> Option<Obstacle> {
        let subnet = bound.address.subnet()?;
        if bound.interfaces.has_gateway(bound.address.interface) {
            return None;
        }
        let is_usual = |own: &IpNet| {
            let choosers = self.choosers.get(&(*own, bound.setting));
            choosers.is_some_and(|nodes| !nodes.is_subset(&self.nodes_in(subnet)))
        };
        let own_subnets = bound
            .interfaces
            .addresses
            .iter()
            .filter_map(|it| it.subnet());
        let usual = own_subnets.filter(|own| *own != subnet).find(is_usual)?;
        Some(Obstacle::Island { usual })
    }

    fn nodes_in(&self, subnet: IpNet) -> BTreeSet<usize> {
        let within = self.owners.range(subnet.network()..=subnet.broadcast());
        within.flat_map(|(_, nodes)| nodes).copied().collect()
    }
}
