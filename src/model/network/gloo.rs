//! The addresses that Gloo binds under PyTorch: `gloo/transport/tcp/device.cc`, and PyTorch's
//! `ProcessGroupGloo::createDefaultDevice`.

use std::net::{IpAddr, Ipv4Addr};

use super::Rank;
use super::interfaces::{Address, Interfaces};
use crate::model::catalog::env::GLOO_SOCKET_IFNAME;
use crate::model::catalog::workload::{NET_HOSTNAME_ADDRESSES, NET_LISTENERS};

#[derive(Debug, PartialEq, Eq)]
pub enum Gloo<'a> {
    /// The first address of each interface that `GLOO_SOCKET_IFNAME` names.
    Named(Vec<Address<'a>>),
    /// It names this interface, which has no address, so Gloo does not start.
    Lacks(&'a str),
    /// Without that variable, an address of the host name.
    OfHostName(IpAddr),
}

/// None where that cannot be told, as where only a name server knows the host name.
pub fn choice<'a>(rank: impl Rank<'a>, interfaces: &Interfaces<'a>) -> Option<Gloo<'a>> {
    let Some(names) = rank.setting(GLOO_SOCKET_IFNAME).filter(|it| it.len() > 1) else {
        return of_host_name(rank, interfaces).map(Gloo::OfHostName);
    };
    let mut bound = Vec::new();
    for name in names.split_terminator(',') {
        let mut addresses = interfaces.addresses.iter().copied();
        let first = addresses.find(|it| it.interface == name);
        let lacks_ipv4 = !first.is_some_and(Address::is_ipv4);
        // The kernel's tables do not show a label such as `eth0:1`.
        if name.contains(':') || (lacks_ipv4 && interfaces.may_hide_an_address(|it| it == name)) {
            return None;
        }
        match first {
            Some(address) => bound.push(address),
            None => return Some(Gloo::Lacks(name)),
        }
    }
    Some(Gloo::Named(bound))
}

/// Gloo takes the first address that it can bind, and PyTorch falls back to loopback. The resolver
/// may sort several addresses, so one on which the rank listens comes first.
fn of_host_name<'a>(rank: impl Rank<'a>, interfaces: &Interfaces<'a>) -> Option<IpAddr> {
    let ips = |key| rank.fact(key).items().filter_map(|it| it.parse().ok());
    rank.fact(NET_HOSTNAME_ADDRESSES).value()?;
    let is_own = |ip: &IpAddr| ip.is_loopback() || interfaces.own_ips().any(|own| own == *ip);
    let mut own: Vec<IpAddr> = ips(NET_HOSTNAME_ADDRESSES).filter(is_own).collect();
    own.sort_by_key(|ip| !ips(NET_LISTENERS).any(|listener| listener == *ip));
    Some(own.first().copied().unwrap_or(Ipv4Addr::LOCALHOST.into()))
}
