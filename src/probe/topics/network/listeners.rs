//! The addresses of a process's host name, whether it runs Gloo, and where it listens.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use crate::model::catalog::workload::{GLOO_RUNNING, NET_HOSTNAME_ADDRESSES, NET_LISTENERS};
use crate::model::{Fact, Facts, roll_up};
use crate::probe::evidence::Evidence;
use crate::probe::part::Part;
use crate::probe::topics::workloads::sockets::Sockets;

const PURPOSE: &str = "listeners";
/// Where the ports begin that Linux chooses for a program, by default.
const FIRST_CHOSEN_PORT: u16 = 32768;

pub fn read_host_name(group: Evidence, facts: &mut Facts) {
    let Some(section) = group.first(Part::HostName) else {
        return;
    };
    let address_of_name = |line: &&str| {
        let mut words = line.split('#').next()?.split_whitespace();
        let address: IpAddr = words.next()?.parse().ok()?;
        let is_named = words.any(|name| name.eq_ignore_ascii_case(section.argument));
        is_named.then(|| address.to_string())
    };
    let addresses: Vec<String> = section.lines.iter().filter_map(address_of_name).collect();
    let listed = (!addresses.is_empty()).then(|| addresses.join(","));
    facts.set(NET_HOSTNAME_ADDRESSES, Fact::found(listed, "/etc/hosts"));
}

pub struct Listeners<'a> {
    gloo_threads: &'a [&'a str],
    sockets: Option<Sockets<'a>>,
}

impl<'a> Listeners<'a> {
    pub fn of(group: Evidence<'a>) -> Self {
        let were_read = group.about(Part::Descriptors, PURPOSE).is_some();
        Self {
            gloo_threads: group.lines(Part::GlooThreads),
            sockets: were_read.then(|| Sockets::parse(group, PURPOSE)),
        }
    }

    pub fn read(&self, pid: u32, facts: &mut Facts) {
        let folder = format!("/proc/{pid}/");
        if self.gloo_threads.iter().any(|it| it.starts_with(&folder)) {
            facts.set(GLOO_RUNNING, Fact::present("true", "/proc/PID/task/*/comm"));
        }
        if let Some(sockets) = &self.sockets {
            let listeners = sockets.listeners(pid).filter(may_be_for_peers);
            let addresses = roll_up::distinct(listeners.map(|it| it.ip().to_string()));
            facts.set(NET_LISTENERS, Fact::found(addresses, "/proc/PID/net/tcp"));
        }
    }
}

/// Debuggers and NCCL's RAS listen on `localhost`, each at a port of its own choosing.
fn may_be_for_peers(listener: &SocketAddr) -> bool {
    let ip = listener.ip();
    let is_localhost = ip == Ipv4Addr::LOCALHOST || ip == Ipv6Addr::LOCALHOST;
    !ip.is_unspecified() && (!is_localhost || listener.port() >= FIRST_CHOSEN_PORT)
}
