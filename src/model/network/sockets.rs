//! The interfaces on which NCCL opens its sockets: `ncclFindInterfaces` in `src/misc/socket.cc`, and
//! `bootstrapNetInit` in `src/bootstrap.cc`.

use std::net::{IpAddr, SocketAddr};

use super::Rank;
use super::interfaces::{Address, Interfaces};
use crate::model::Key;
use crate::model::catalog::env::{NCCL_COMM_ID, NCCL_SOCKET_FAMILY, NCCL_SOCKET_IFNAME};
use crate::model::environment::selects;

/// From this release on, NCCL leaves out interfaces without a link, and tries `virbr` last.
const MINDS_LINKS_FROM: u64 = 28;
const MOST_INTERFACES: usize = 16;

/// What a library would bind, and the variable that made it so.
#[derive(Debug, PartialEq, Eq)]
pub struct Choice<'a> {
    /// One address for each interface. Ranks find each other on the first.
    pub addresses: Vec<Address<'a>>,
    pub by: Option<&'static Key>,
}

/// Where the ranks find each other. None where that cannot be told.
pub fn bootstrap<'a>(rank: impl Rank<'a>, interfaces: &Interfaces<'a>) -> Option<Choice<'a>> {
    if rank.setting(NCCL_COMM_ID).is_none() {
        return transport(rank, interfaces);
    }
    let addresses = beside_the_root(rank, interfaces)?;
    if addresses.is_empty() && interfaces.may_hide_an_address(|_| true) {
        return None;
    }
    let by = Some(NCCL_COMM_ID);
    Some(Choice { addresses, by })
}

/// The interfaces that carry data over TCP. The RDMA transport connects its ports over the first.
pub fn transport<'a>(rank: impl Rank<'a>, interfaces: &Interfaces<'a>) -> Option<Choice<'a>> {
    let matching = |filter| matching(rank, interfaces, filter);
    if let Some(filter) = rank.setting(NCCL_SOCKET_IFNAME).filter(|it| it.len() > 1) {
        let addresses = matching(filter);
        let lacks_ipv4 = !addresses.iter().any(|it| it.is_ipv4());
        if lacks_ipv4 && interfaces.may_hide_an_address(|name| selects(filter, name)) {
            return None;
        }
        let by = Some(NCCL_SOCKET_IFNAME);
        return Some(Choice { addresses, by });
    }

    let mut addresses = matching("ib");
    if addresses.is_empty() && rank.setting(NCCL_COMM_ID).is_some() {
        addresses = beside_the_root(rank, interfaces)?;
    }
    let (usual, last_resorts): (_, &[&str]) = if rank.has_nccl_from(MINDS_LINKS_FROM) {
        ("^docker,lo,virbr", &["docker", "lo", "virbr"])
    } else {
        ("^docker,lo", &["docker", "lo"])
    };
    if addresses.is_empty() {
        addresses = matching(usual);
        let lacks_ipv4 = !addresses.iter().any(|it| it.is_ipv4());
        if lacks_ipv4 && interfaces.may_hide_an_address(|name| selects(usual, name)) {
            return None;
        }
    }
    for filter in last_resorts {
        if addresses.is_empty() {
            addresses = matching(filter);
        }
    }
    let by = None;
    Some(Choice { addresses, by })
}

fn matching<'a>(
    rank: impl Rank<'a>,
    interfaces: &Interfaces<'a>,
    filter: &str,
) -> Vec<Address<'a>> {
    let family = rank.setting(NCCL_SOCKET_FAMILY);
    let minds_links = rank.has_nccl_from(MINDS_LINKS_FROM);
    let mut found: Vec<Address> = Vec::new();
    for address in &interfaces.addresses {
        let other_family = if address.is_ipv4() {
            "AF_INET6"
        } else {
            "AF_INET"
        };
        let is_left_out = family == Some(other_family)
            || (address.is_loopback() && !address.is_ipv4())
            || (minds_links && !interfaces.is_running(address.interface))
            || found.iter().any(|it| it.interface == address.interface);
        if !is_left_out && selects(filter, address.interface) {
            found.push(*address);
        }
    }
    found.truncate(MOST_INTERFACES);
    found
}

/// The first interface in the subnet of the root's address. None where only the rank's resolver
/// knows that address, or an interface's own is not known.
fn beside_the_root<'a>(
    rank: impl Rank<'a>,
    interfaces: &Interfaces<'a>,
) -> Option<Vec<Address<'a>>> {
    let root: IpAddr = rank.setting(NCCL_COMM_ID)?.parse::<SocketAddr>().ok()?.ip();
    let mut addresses = interfaces.addresses.iter().copied();
    let found = addresses.clone().find(|it| it.net.contains(&root));
    if found.is_none() && addresses.any(|it| it.net.addr().is_unspecified()) {
        return None;
    }
    Some(Vec::from_iter(found))
}
