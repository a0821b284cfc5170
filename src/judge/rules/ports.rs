//! RDMA ports that are down.

use std::collections::HashSet;

use super::exam::Exam;
use super::fault::{Fault, HEALTHY, Outcome, Stop, applies_if};
use super::groups::peers_and_lone_hosts;
use super::rdma::{has_collectives, ports, wants_rdma};
use super::rule::{Check, Rule};
use super::spares::{Census, fit_evenly};
use crate::judge::blame::Blame;
use crate::judge::case::Case;
use crate::judge::subject::Subject;
use crate::model::Severity::{Error, Info, Warning};
use crate::model::catalog::device;
use crate::model::catalog::env::{NCCL_IB_HCA, NCCL_NET};
use crate::model::catalog::host::{GPU_ON_BUS, RDMA_PORTS_ACTIVE, RDMA_PORTS_DOWN, RDMA_PORTS_UP};
use crate::model::catalog::workload::{NCCL_PLUGIN_ABI, RDMA_ADAPTERS};
use crate::model::environment::selects;
use crate::model::network::Rank;
use crate::model::{Device, DeviceKind, Node, Scope};

pub const RULES: &[Rule] = &[
    Rule {
        id: "rdma-port-down",
        fires: "A port is down here and up on at least half of the nodes, or its GPUs are left a NIC short (info, if it is down on every node and no job wants it)",
        why: "NCCL goes on with fewer NICs on this rank, so the whole job slows down or hangs.",
        blame: Blame::SICK_NODE,
        check: Check::Group {
            scope: Scope::Host,
            groups: peers_and_lone_hosts,
            check: ports_down,
        },
    },
    Rule {
        id: "rdma-unavailable",
        fires: "A job on several nodes has NCCL or RCCL, and none of the RDMA ports for the GPUs is active, on the node or on its peers; or `NCCL_NET` asks for RDMA on a node that has none",
        why: "The job runs over plain TCP sockets, at a fraction of the network's speed.",
        blame: Blame::BROKEN_NODE,
        check: Check::Group {
            scope: Scope::Host,
            groups: ranks_beside_a_dead_fabric,
            check: unavailable,
        },
    },
];

#[expect(clippy::unnecessary_wraps, reason = "the signature of every rule")]
fn ports_down(hosts: &[Exam]) -> Outcome {
    let census = Census::of(hosts);
    let of_each = hosts
        .iter()
        .filter_map(|host| host.go_on(ports_down_on(host, &census)));
    let mut faults: Vec<Fault> = of_each.flatten().collect();
    if faults.iter().all(|fault| fault.severity == Info) {
        faults.extend(cabled_spares(hosts, &census));
    }
    Ok(faults)
}

/// Where no port that is down matters, a host that has one of them up is no worse than its peers.
fn cabled_spares(hosts: &[Exam], census: &Census) -> Vec<Fault> {
    let active = |host: &Exam| host.glance(RDMA_PORTS_ACTIVE).number();
    let counts: HashSet<u64> = hosts.iter().filter_map(active).collect();
    let of_host = |host: &Exam| {
        let up = ports(host.node()).filter(|port| port.is_active_port());
        let spares = up.filter(|port| census.is_mostly_down(port));
        let names: Vec<&str> = spares.map(|port| port.id.as_str()).collect();
        let without_them = active(host)?.checked_sub(names.len() as u64)?;
        if names.is_empty() || !counts.contains(&without_them) {
            return None;
        }
        let message = format!(
            "RDMA port {} is up here, and a spare that is down on most peers",
            names.join(", ")
        );
        let fix = "Nothing, unless NCCL should leave it alone: then set NCCL_IB_HCA.";
        let fault = Fault::new(Info, message, fix).at(host.subject);
        Some(fault.on(RDMA_PORTS_ACTIVE).explains(&[RDMA_PORTS_ACTIVE]))
    };
    hosts.iter().filter_map(of_host).collect()
}

fn ports_down_on(host: &Exam, census: &Census) -> Outcome {
    applies_if(host.need(RDMA_PORTS_ACTIVE)?.is_present())?;
    host.go_on(host.need(RDMA_PORTS_UP));
    let node = host.node();
    let listed = host.need(RDMA_PORTS_DOWN)?;
    let is_a_port = |id| ports(node).any(|port| port.id == id);
    if !listed.fact.items().all(is_a_port) {
        return Err(listed.does_not_parse("a list of its ports"));
    }

    let mut down: Vec<(usize, &str)> = Vec::new();
    let mut worst = Info;
    for (index, port) in node.devices.iter().enumerate() {
        if port.kind == DeviceKind::RdmaPort
            && !port.is_active_port()
            && let Some(severity) = census.weigh(host, port)?
        {
            down.push((index, &port.id));
            worst = worst.max(severity);
        }
    }
    let (indexes, names): (Vec<usize>, Vec<&str>) = down.into_iter().unzip();
    let message = match names[..] {
        [] => return HEALTHY,
        [port] => format!("RDMA port {port} is down"),
        _ => format!("RDMA ports {} are down", names.join(", ")),
    };
    let fault = if worst == Info {
        let fix = "If it is no spare, have its switch checked.";
        Fault::new(Info, format!("{message}, as on every peer"), fix)
    } else {
        let has_link = |index: &usize| {
            let state = node.devices[*index].facts.value(device::RDMA_STATE);
            matches!(state, Some("INIT" | "ARMED"))
        };
        let fix = if indexes.iter().all(has_link) {
            "Drain the node, and have the subnet manager checked: the link is up, and waits for it."
        } else {
            "Drain the node, and have the cable, the transceiver and the switch port checked."
        };
        Fault::new(worst, message, fix)
            .sign("port down")
            .explains(&[RDMA_PORTS_ACTIVE])
            .absorbing_golden()
    };
    let fault = fault
        .at(host.subject)
        .on(RDMA_PORTS_ACTIVE)
        .on_devices(indexes.into_iter(), device::RDMA_STATE)
        .found(names.join(","))
        .expected(Device::ACTIVE);
    Ok(vec![fault])
}

/// The ports that a job would use, if none of them is active: all of the node's, or else a board
/// that serves the GPUs evenly, beside fewer ports for storage or management.
fn dead_fabric(node: &Node) -> Option<Vec<&Device>> {
    let active = node.facts.get(RDMA_PORTS_ACTIVE).number()?;
    if active == 0 {
        return Some(ports(node).collect());
    }
    let gpus = node.facts.get(GPU_ON_BUS).number()?;
    if active >= gpus || ports(node).all(Device::is_active_port) {
        return None;
    }
    let board_of = |port: &Device| -> Vec<&Device> {
        let siblings = ports(node).filter(|other| other.is_sibling_of(port));
        siblings.collect()
    };
    let largest = ports(node).map(board_of).max_by_key(Vec::len)?;
    let size = largest.len() as u64;
    let is_dead = !largest.iter().any(|port| port.is_active_port());
    (is_dead && size > active && fit_evenly(size, gpus)).then_some(largest)
}

/// The ranks of each such host, and of each without ports. Where a peer has an active port, `rdma-port-down` names the fault.
fn ranks_beside_a_dead_fabric(case: &Case) -> Vec<Vec<Subject>> {
    let is_dead = |host: &Subject| dead_fabric(case.node(*host)).is_some();
    let has_ports = |host: &Subject| case.facts(*host).get(RDMA_PORTS_ACTIVE).number().is_some();
    let ranks_on = |host: Subject| {
        let sets = case.rank_sets_on(host).iter();
        sets.flat_map(|set| set.ranks.iter().copied()).collect()
    };
    let mut groups = peers_and_lone_hosts(case);
    groups.retain(|hosts| hosts.iter().all(|host| !has_ports(host) || is_dead(host)));
    let dead = groups.into_iter().flatten().filter(is_dead);
    let without_ports = case
        .hosts()
        .filter(|host| case.facts(*host).get(RDMA_PORTS_ACTIVE).is_absent());
    dead.chain(without_ports).map(ranks_on).collect()
}

fn unavailable(ranks: &[Exam]) -> Outcome {
    let node = ranks.first().ok_or(Stop::DoesNotApply)?.node();
    let Some(dead) = dead_fabric(node) else {
        return demanded_without_ports(ranks);
    };
    let has_other_ports = ports(node).any(Device::is_active_port);
    let needs_them = |rank: &&Exam| {
        let selection = rank.glance(NCCL_IB_HCA).value().unwrap_or_default();
        let chooses_them = dead.iter().any(|port| selects(selection, &port.id));
        has_collectives(*rank)
            && rank.spans_nodes()
            && wants_rdma(rank)
            && (chooses_them || !has_other_ports)
    };
    let rank = ranks.iter().find(needs_them).ok_or(Stop::DoesNotApply)?;
    let which = if has_other_ports {
        format!("its {} RDMA ports for the GPUs", dead.len())
    } else {
        "its RDMA ports".into()
    };
    let message = format!("none of {which} is active, under a job on several nodes");
    let fix = "Have the subnet manager and the switches checked. If this cluster is meant to use sockets, set NCCL_IB_DISABLE=1.";
    let mut fault = Fault::new(Warning, message, fix)
        .at(rank.subject.host())
        .on(RDMA_PORTS_ACTIVE);
    if !has_other_ports {
        fault = fault.expected(">=1");
    }
    Ok(vec![fault.absorbing_golden()])
}

fn demanded_without_ports(ranks: &[Exam]) -> Outcome {
    let demands_rdma = |rank: &&Exam| {
        let has_gib = rank.is_set_to(NCCL_NET, "gIB") && rank.setting(NCCL_PLUGIN_ABI).is_some();
        (rank.is_set_to(NCCL_NET, "IB") || has_gib)
            && has_collectives(*rank)
            && rank.spans_nodes()
            && rank.glance(RDMA_ADAPTERS).is_absent()
    };
    let rank = ranks.iter().find(demands_rdma).ok_or(Stop::DoesNotApply)?;
    let network = rank.setting(NCCL_NET).unwrap_or_default();
    let message = format!(
        "it has no RDMA port, and a job on several nodes has NCCL_NET={network}, which cannot start without one"
    );
    let fix =
        "Load the NICs' RDMA driver, such as mlx5_ib. If the node has no such NIC, unset NCCL_NET.";
    let fault = Fault::new(Error, message, fix).at(rank.subject.host());
    Ok(vec![
        fault
            .on(RDMA_PORTS_ACTIVE)
            .expected(">=1")
            .absorbing_golden(),
    ])
}
