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
    /// Only this node is in its subnet, and the same setting leads the others to this interface's.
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
            Self::Island { usual } => {
                format!(
                    "in a subnet without a gateway or another node; the other nodes use {usual}"
                )
            }
        }
    }

    /// A site can route a bridge, and link-local addresses work between equal interfaces on one link.
    pub fn severity(self) -> Severity {
        match self {
            Self::Loopback | Self::NoLink | Self::OnOtherNodesToo => Severity::Error,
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
        } else {
            let subnet = address.subnet()?;
            let mut within = self.owners.range(subnet.network()..=subnet.broadcast());
            if bound.interfaces.has_gateway(address.interface)
                || within.any(|(_, it)| has_others(it))
            {
                return None;
            }
            let is_usual = |own: &IpNet| {
                self.choosers
                    .get(&(*own, bound.setting))
                    .is_some_and(has_others)
            };
            let mut own_subnets = bound
                .interfaces
                .addresses
                .iter()
                .filter_map(|it| it.subnet());
            own_subnets
                .find(is_usual)
                .map(|usual| Obstacle::Island { usual })
        }
    }
}
