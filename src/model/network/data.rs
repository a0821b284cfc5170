//! What carries a rank's data. NCCL takes the first that starts of its net plugin, its own RDMA
//! transport and TCP, unless `NCCL_NET` names one.

use super::Rank;
use crate::model::catalog::env::{
    FI_PROVIDER, NCCL_IB_DISABLE, NCCL_IB_HCA, NCCL_IBEXT_DISABLE, NCCL_NET, NCCL_NET_PLUGIN,
};
use crate::model::catalog::kernel::MLX5_IB;
use crate::model::catalog::workload::{
    NCCL_ACCEPTED_ABIS, NCCL_PLUGIN, NCCL_PLUGIN_ABIS, RDMA_ADAPTERS,
};
use crate::model::catalog::{host, workload};
use crate::model::environment::selects;
use crate::model::{Device, DeviceKind, Node, Plugin};

#[derive(Debug, PartialEq, Eq)]
pub enum Transport<'a> {
    /// A plugin that drives a network of its own, or one that goldiff does not know.
    Plugin(Plugin),
    Rdma {
        ports: Vec<&'a Device>,
        plugin: Option<Plugin>,
    },
    Sockets,
    /// `NCCL_NET` asks for this network, and it cannot start.
    Missing(&'a str),
}

/// Why a rank cannot open any RDMA port, although its node has them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lack {
    /// The host has verbs devices, and the rank has none of them.
    Devices,
    /// The NICs' driver is loaded, and the host itself has no verbs device.
    Module,
    Library,
}

pub fn transport<'a>(rank: impl Rank<'a>, node: &'a Node) -> Transport<'a> {
    if rank.is_set_to(NCCL_NET, "Socket") {
        return Transport::Sockets;
    }
    let asks_for_its_own = rank.is_set_to(NCCL_NET, "IB");
    let mut ports = usable_ports(rank, node);
    if lack(rank, node).is_some() {
        ports.clear();
    }
    let plugin = if asks_for_its_own {
        None
    } else {
        loadable_plugin(rank)
    };
    match plugin {
        Some(Plugin::Ofi) if !can_use_libfabric(rank, node) => {}
        Some(Plugin::HpcX) if rank.is_on(NCCL_IBEXT_DISABLE) => {}
        Some(Plugin::HpcX | Plugin::Gib) if ports.is_empty() => {}
        Some(Plugin::HpcX | Plugin::Gib) => return Transport::Rdma { ports, plugin },
        Some(other) => return Transport::Plugin(other),
        None => {}
    }
    let has_rdma = !ports.is_empty() && !rank.is_on(NCCL_IB_DISABLE);
    match rank.setting(NCCL_NET) {
        Some(name) if !(asks_for_its_own && has_rdma) => Transport::Missing(name),
        _ if has_rdma => Transport::Rdma {
            ports,
            plugin: None,
        },
        _ => Transport::Sockets,
    }
}

fn loadable_plugin<'a>(rank: impl Rank<'a>) -> Option<Plugin> {
    let accepted = rank.fact(NCCL_ACCEPTED_ABIS);
    let is_accepted = |abi| accepted.value().is_none() || accepted.items().any(|it| it == abi);
    let fits = rank.fact(NCCL_PLUGIN_ABIS).items().any(is_accepted);
    if !fits || rank.is_set_to(NCCL_NET_PLUGIN, "none") {
        return None;
    }
    let name = rank.fact(NCCL_PLUGIN).items().next();
    Some(name.map_or(Plugin::Other, Plugin::named))
}

/// AWS's builds of the plugin come in many images, and start only on EFA unless a provider is named.
/// Sites with another fabric, such as Slingshot, build their own and name it in `NCCL_NET`.
fn can_use_libfabric<'a>(rank: impl Rank<'a>, node: &Node) -> bool {
    let provider = rank.setting(FI_PROVIDER);
    if node.facts.value(host::EFA_DEVICES).is_none() {
        return provider.map_or(rank.setting(NCCL_NET).is_some(), leaves_out_efa);
    }
    !provider.is_some_and(leaves_out_efa) && lack(rank, node) != Some(Lack::Devices)
}

/// `FI_PROVIDER` lists the providers that libfabric may use, or after `^` those that it may not.
pub fn leaves_out_efa(filter: &str) -> bool {
    let excludes = filter.starts_with('^');
    let mut providers = filter.trim_start_matches('^').split([',', ';']);
    providers.any(|name| name.eq_ignore_ascii_case("efa")) == excludes
}

/// Whether its NICs were moved into its network namespace, so that the host no longer shows them.
pub fn has_ports_of_its_own<'a>(rank: impl Rank<'a>, node: &Node) -> bool {
    let adapters = rank.fact(RDMA_ADAPTERS);
    let mut of_host = node.devices_of(DeviceKind::RdmaPort);
    let is_shown = |port: &Device| adapters.items().any(|name| name == port.adapter());
    adapters.value().is_some() && !of_host.any(is_shown)
}

/// The active ports that the rank is shown. NCCL's own transport cannot drive EFA.
pub fn visible_ports<'a>(rank: impl Rank<'a>, node: &'a Node) -> Vec<&'a Device> {
    if node.facts.value(host::EFA_DEVICES).is_some() {
        return Vec::new();
    }
    let adapters = rank.fact(RDMA_ADAPTERS);
    let is_shown = |port: &&Device| {
        !adapters.is_known() || adapters.items().any(|name| name == port.adapter())
    };
    let ports = node.devices_of(DeviceKind::RdmaPort);
    let active = ports.filter(|port| port.is_active_port());
    active.filter(is_shown).collect()
}

/// Those of them that `NCCL_IB_HCA` selects, and whose verbs device the rank may have.
pub fn usable_ports<'a>(rank: impl Rank<'a>, node: &'a Node) -> Vec<&'a Device> {
    let selection = rank.setting(NCCL_IB_HCA).unwrap_or_default();
    let mut ports = visible_ports(rank, node);
    ports.retain(|port| selects(selection, &port.id) && may_open(rank, node, port));
    ports
}

fn may_open<'a>(rank: impl Rank<'a>, node: &Node, port: &Device) -> bool {
    let own = rank.fact(workload::RDMA_VERBS_DEVICES);
    let on_host = node.facts.get(host::RDMA_VERBS_DEVICES).items();
    let mut pairs = on_host.filter_map(|item| item.split_once('='));
    match pairs.find(|(_, adapter)| *adapter == port.adapter()) {
        Some((device, _)) if own.is_known() => own.items().any(|name| name == device),
        _ => true,
    }
}

/// What the host lacks as well counts only beside a loaded driver, which shows that RDMA is set up.
pub fn lack<'a>(rank: impl Rank<'a>, node: &Node) -> Option<Lack> {
    let on_host = |key| node.facts.value(key).is_some();
    let has_none = rank.fact(workload::RDMA_VERBS_DEVICES).is_absent();
    let lacks_library = rank.fact(workload::RDMA_VERBS_LIBRARY).is_absent();
    if has_none && on_host(host::RDMA_VERBS_DEVICES) {
        Some(Lack::Devices)
    } else if has_none && on_host(MLX5_IB) && node.facts.get(host::RDMA_VERBS_DEVICES).is_absent() {
        Some(Lack::Module)
    } else if lacks_library && (on_host(host::RDMA_VERBS_LIBRARY) || on_host(MLX5_IB)) {
        Some(Lack::Library)
    } else {
        None
    }
}
