//! A rank's way to other nodes in a few words, as the facts `path.*`.

use std::collections::BTreeMap;

use super::data::{self, Transport};
use super::gloo::{self, Gloo};
use super::interfaces::{Address, Interfaces};
use super::{Rank, gids, gpudirect, sockets};
use crate::model::catalog::device::RDMA_LINK_LAYER;
use crate::model::catalog::env::GLOO_SOCKET_IFNAME;
use crate::model::catalog::host::{EFA_DEVICES, RDMA_PORTS_ACTIVE};
use crate::model::catalog::workload::{
    COLLECTED_ENV, GLOO_RUNNING, NCCL_VERSION, PATH_BOOTSTRAP, PATH_DATA, PATH_GLOO, RCCL_VERSION,
};
use crate::model::text::count;
use crate::model::{Device, Fact, Facts, Key, Node, Plugin, roll_up};

const WORKED_OUT: &str = "its settings, as the library would apply them";
const NONE: &str = "none";

/// Each is a prediction. One that cannot be told is left out.
pub fn facts(rank: &Facts, node: &Node) -> Vec<(&'static Key, Fact)> {
    let Some(interfaces) = Interfaces::of(rank) else {
        return Vec::new();
    };
    if !rank.get(COLLECTED_ENV).is_known() {
        return Vec::new();
    }
    let mut words = Vec::new();
    if rank
        .value(NCCL_VERSION)
        .or(rank.value(RCCL_VERSION))
        .is_some()
    {
        words.push((PATH_DATA, data_in_words(rank, node, &interfaces)));
        let bootstrap = sockets::bootstrap(rank, &interfaces);
        let first = bootstrap.map(|it| names(it.addresses.iter().take(1)));
        words.push((PATH_BOOTSTRAP, first));
    }
    if rank
        .value(GLOO_RUNNING)
        .or(rank.setting(GLOO_SOCKET_IFNAME))
        .is_some()
    {
        words.push((PATH_GLOO, gloo_in_words(rank, &interfaces)));
    }
    let fact = |words: String| Fact::present(words, WORKED_OUT).predicted_if(true);
    let told = words.into_iter();
    told.filter_map(|(key, words)| Some((key, fact(words?))))
        .collect()
}

/// `data: 8 RoCE ports, GID 3 (RoCE v2, IPv4), GPUDirect; bootstrap: eth0`
pub fn summary(rank: &Facts) -> Option<String> {
    let parts = [
        ("data", PATH_DATA),
        ("bootstrap", PATH_BOOTSTRAP),
        ("Gloo", PATH_GLOO),
    ];
    let told = |(name, key)| Some(format!("{name}: {}", rank.value(key)?));
    let parts: Vec<String> = parts.into_iter().filter_map(told).collect();
    (!parts.is_empty()).then(|| parts.join("; "))
}

fn names<'a>(addresses: impl Iterator<Item = &'a Address<'a>>) -> String {
    let names: Vec<&str> = addresses.map(|it| it.interface).collect();
    if names.is_empty() {
        NONE.into()
    } else {
        names.join(", ")
    }
}

fn data_in_words(rank: &Facts, node: &Node, interfaces: &Interfaces) -> Option<String> {
    Some(match data::transport(rank, node) {
        Transport::Rdma { ports, plugin } => rdma_in_words(rank, node, &ports, plugin),
        Transport::Plugin(Plugin::Other) => "a net plugin".into(),
        Transport::Plugin(plugin) => match node.facts.value(EFA_DEVICES) {
            Some(devices) => format!("{devices} EFA devices, {} plugin", plugin.name()),
            None => format!("{} plugin", plugin.name()),
        },
        _ if !node.facts.get(RDMA_PORTS_ACTIVE).is_known() => return None,
        _ if data::has_ports_of_its_own(rank, node) => return None,
        Transport::Missing(name) => format!("{NONE}, since the network {name} cannot start"),
        Transport::Sockets => match sockets::transport(rank, interfaces) {
            Some(choice) if choice.addresses.is_empty() => NONE.into(),
            Some(choice) => format!("TCP on {}", names(choice.addresses.iter())),
            None => "TCP".into(),
        },
    })
}

fn rdma_in_words(rank: &Facts, node: &Node, ports: &[&Device], plugin: Option<Plugin>) -> String {
    let mut by_kind: BTreeMap<&str, usize> = BTreeMap::new();
    for port in ports {
        let kind = match port.facts.value(RDMA_LINK_LAYER) {
            Some("Ethernet") => "RoCE port",
            Some("InfiniBand") => "InfiniBand port",
            _ => "RDMA port",
        };
        *by_kind.entry(kind).or_default() += 1;
    }
    let counted = by_kind
        .into_iter()
        .map(|(kind, number)| count(number, kind));
    let mut words: Vec<String> = counted.collect();

    let tables = ports.iter().filter_map(|port| gids::table(rank, &port.id));
    let in_effect = tables.map(|table| match gids::in_effect(rank, &table) {
        Some(gid) => format!("GID {} ({})", gid.index, gid.kind()),
        None => "an empty GID".into(),
    });
    words.extend(roll_up::distinct(in_effect).map(|gids| gids.replace("),", "), ")));
    words.extend(plugin.map(|plugin| format!("{} plugin", plugin.name())));
    match gpudirect::is_in_use(rank, &node.facts) {
        Some(true) => words.push("GPUDirect".into()),
        Some(false) => words.push("no GPUDirect".into()),
        None => {}
    }
    words.join(", ")
}

fn gloo_in_words<'a>(rank: &'a Facts, interfaces: &Interfaces<'a>) -> Option<String> {
    match gloo::choice(rank, interfaces)? {
        Gloo::Named(addresses) => Some(names(addresses.iter())),
        Gloo::Lacks(_) => Some(NONE.into()),
        Gloo::OfHostName(ip) => Some(interfaces.holding(ip)?.interface.into()),
    }
}
