//! The GID by which a RoCE port sends: `ncclIbGetGidIndex` in NCCL's `src/transport/net_ib`.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};

use ipnet::IpNet;

use super::Rank;
use crate::model::catalog::env::{
    NCCL_IB_ADDR_FAMILY, NCCL_IB_ADDR_RANGE, NCCL_IB_GID_INDEX, NCCL_IB_ROCE_VERSION_NUM,
};
use crate::model::catalog::workload::RDMA_GID_TABLES;

/// Before this release, NCCL takes entry 0 unless it is told otherwise.
pub const SEARCHES_FROM: u64 = 21;
/// Stands for any link-local GID, so that nodes which are alike have the same text.
pub const LINK_LOCAL: Ipv6Addr = Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 0);

/// One filled entry of a port's table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gid {
    pub index: i64,
    /// RoCE v1 is plain Ethernet frames, and v2 is UDP. Zero where the kernel did not say.
    pub version: i64,
    pub address: IpAddr,
}

impl Gid {
    fn parse(entry: &str) -> Option<Self> {
        let mut words = entry.split(' ');
        Some(Self {
            index: words.next()?.parse().ok()?,
            version: words.next()?.strip_prefix('v')?.parse().ok()?,
            address: words.next()?.parse().ok()?,
        })
    }

    pub fn is_link_local(self) -> bool {
        self.address == LINK_LOCAL
    }

    /// Whether its packets cannot pass a router.
    pub fn stays_on_its_link(self) -> bool {
        self.version == 1 || self.is_link_local()
    }

    /// `RoCE v2, IPv4`. Two ports can talk only if they agree on this.
    pub fn kind(self) -> String {
        let family = match self.address {
            _ if self.is_link_local() => "link-local",
            IpAddr::V4(_) => "IPv4",
            IpAddr::V6(_) => "IPv6",
        };
        match self.version {
            0 => family.into(),
            version => format!("RoCE v{version}, {family}"),
        }
    }
}

/// As an entry of the fact `rdma.gid_tables`.
impl fmt::Display for Gid {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} v{} {}", self.index, self.version, self.address)
    }
}

/// The filled entries of one port. None where the rank's own view of them was not read.
pub fn table<'a>(rank: impl Rank<'a>, port: &str) -> Option<Vec<Gid>> {
    let mut tables = rank.fact(RDMA_GID_TABLES).items();
    let entries = tables.find_map(|table| table.strip_prefix(port)?.strip_prefix('='))?;
    entries.split('+').map(Gid::parse).collect()
}

/// The index that a variable fixes. A negative one leaves NCCL to choose.
pub fn fixed_index<'a>(rank: impl Rank<'a>) -> Option<i64> {
    rank.number(NCCL_IB_GID_INDEX).filter(|index| *index >= 0)
}

/// None where the entry in effect is empty.
pub fn in_effect<'a>(rank: impl Rank<'a>, table: &[Gid]) -> Option<Gid> {
    let at = |index| table.iter().copied().find(|gid| gid.index == index);
    if let Some(index) = fixed_index(rank) {
        return at(index);
    }
    if !rank.has_nccl_from(SEARCHES_FROM) {
        return at(0);
    }
    let wants_ipv4 = rank.setting(NCCL_IB_ADDR_FAMILY) != Some("AF_INET6");
    let wanted_version = rank.number(NCCL_IB_ROCE_VERSION_NUM).unwrap_or(2);
    let range = rank.setting(NCCL_IB_ADDR_RANGE);
    let range = range.and_then(|range| range.parse::<IpNet>().ok());
    let range = range.filter(|range| range.addr().is_ipv4() == wants_ipv4);
    let is_wanted = |gid: &&Gid| {
        gid.address.is_ipv4() == wants_ipv4 && range.is_none_or(|it| it.contains(&gid.address))
    };

    let mut best = at(0);
    for candidate in table.iter().filter(is_wanted) {
        // An empty entry is all zeros, which NCCL takes for IPv6.
        let has_other_family = best.is_some_and(|it| it.address.is_ipv4()) != wants_ipv4;
        let can_be_bettered =
            best.is_none_or(|it| it.is_link_local() || it.version != wanted_version);
        let is_ideal = candidate.version == wanted_version && !candidate.is_link_local();
        if has_other_family || (can_be_bettered && is_ideal) {
            best = Some(*candidate);
        }
    }
    best
}
