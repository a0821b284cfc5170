//! Each process's TCP sockets, from its descriptors and the kernel's table.

use std::collections::{BTreeSet, HashMap};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use crate::model::Connection;
use crate::probe::evidence::Evidence;
use crate::probe::part::Part;

const ESTABLISHED: &str = "01";
const LISTENING: &str = "0A";

#[derive(Default)]
pub struct Sockets<'a> {
    inodes: HashMap<u32, BTreeSet<&'a str>>,
    connections: HashMap<&'a str, Connection>,
    listeners: HashMap<&'a str, SocketAddr>,
}

impl<'a> Sockets<'a> {
    /// `purpose` is the script's word for why it read them.
    pub fn parse(group: Evidence<'a>, purpose: &str) -> Self {
        let lines = |part| group.about(part, purpose).map_or(&[][..], |it| &it.lines);
        let mut sockets = Self::default();
        let mut holder = None;
        for line in lines(Part::Descriptors) {
            let Some(inode) = line.strip_prefix("socket:[") else {
                holder = line.split('/').nth(2).and_then(|pid| pid.parse().ok());
                continue;
            };
            if let Some(pid) = holder {
                sockets.inodes.entry(pid).or_default().insert(inode);
            }
        }
        for line in lines(Part::Connections) {
            let fields: Vec<&str> = line.split_whitespace().collect();
            let [_, local, remote, state, _, _, _, _, _, inode, ..] = fields[..] else {
                continue;
            };
            let (Some(local), Some(remote)) = (address(local), address(remote)) else {
                continue;
            };
            if state == ESTABLISHED {
                sockets
                    .connections
                    .insert(inode, Connection { local, remote });
            } else if state == LISTENING {
                sockets.listeners.insert(inode, local);
            }
        }
        sockets
    }

    /// A fork inherits its parent's sockets, and they are not its own.
    fn own(&self, pid: u32, ancestors: &[u32]) -> impl Iterator<Item = &'a str> {
        let is_inherited = |inode: &str| {
            ancestors
                .iter()
                .filter_map(|pid| self.inodes.get(pid))
                .any(|held| held.contains(inode))
        };
        self.inodes
            .get(&pid)
            .into_iter()
            .flatten()
            .copied()
            .filter(move |inode| !is_inherited(inode))
    }

    pub fn connections(&self, pid: u32, ancestors: &[u32]) -> Vec<Connection> {
        self.own(pid, ancestors)
            .filter_map(|inode| self.connections.get(inode))
            .copied()
            .collect()
    }

    pub fn ports(&self, pid: u32, ancestors: &[u32]) -> Vec<u16> {
        self.own(pid, ancestors)
            .filter_map(|inode| Some(self.listeners.get(inode)?.port()))
            .collect()
    }

    /// Where it listens, on sockets of its own or inherited ones.
    pub fn listeners(&self, pid: u32) -> impl Iterator<Item = SocketAddr> {
        let inodes = self.own(pid, &[]);
        inodes.filter_map(|inode| self.listeners.get(inode).copied())
    }
}

/// The kernel prints an address as 32-bit words in the node's byte order, which is little-endian on
/// x86 and Arm.
pub fn address(text: &str) -> Option<SocketAddr> {
    let (host, port) = text.split_once(':')?;
    let host = if host.len() == 8 {
        IpAddr::V4(Ipv4Addr::from(
            u32::from_str_radix(host, 16).ok()?.swap_bytes(),
        ))
    } else {
        let mut octets = u128::from_str_radix(host, 16).ok()?.to_be_bytes();
        octets.chunks_mut(4).for_each(<[u8]>::reverse);
        Ipv6Addr::from(octets).to_canonical()
    };
    Some(SocketAddr::new(host, u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use super::address;

    #[test]
    fn one_address_reads_alike_from_both_of_the_kernel_s_tables() {
        let read = |text| address(text).unwrap().to_string();
        assert_eq!(read("15004D0A:7348"), "10.77.0.21:29512");
        assert_eq!(
            read("0000000000000000FFFF000015004D0A:7348"),
            "10.77.0.21:29512"
        );
        assert_eq!(read("00000000000000000000000001000000:0016"), "[::1]:22");
    }
}
