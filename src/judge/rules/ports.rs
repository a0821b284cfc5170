//! RDMA ports that are down, and which of them are only spares.

use std::collections::HashMap;

use super::exam::Exam;
use super::fault::{Fault, HEALTHY, Outcome, Stop, applies_if};
use super::rdma::{is_selected, ports, wants_rdma};
use super::rule::{Check, Rule};
use crate::judge::case::Case;
use crate::judge::subject::Subject;
use crate::model::Severity::{Error, Info, Warning};
use crate::model::catalog::device;
use crate::model::catalog::env::NCCL_IB_HCA;
use crate::model::catalog::host::{
    GPU_ON_BUS, RDMA_PORTS_ACTIVE, RDMA_PORTS_DOWN, RDMA_PORTS_DOWN_AMONG_SIBLINGS, RDMA_PORTS_UP,
};
use crate::model::catalog::workload::{JOB_NODES, NCCL_VERSION, RCCL_VERSION};
use crate::model::{Device, DeviceKind, Facts, Scope, Severity};

pub const RULES: &[Rule] = &[
    Rule {
        id: "rdma-port-down",
        fires: "A port is down here and up on at least half of the nodes, or its GPUs are left a NIC short (info, if it is down on every node and no job wants it)",
        why: "NCCL goes on with fewer NICs on this rank, so the whole job slows down or hangs.",
        check: Check::Group {
            scope: Scope::Host,
            groups: peers_and_lone_hosts,
            check: ports_down,
        },
    },
    Rule {
        id: "rdma-unavailable",
        fires: "A job on several nodes has NCCL or RCCL, and no RDMA port of the node or of its peers is active",
        why: "The job runs over plain TCP sockets, at a fraction of the network's speed.",
        check: Check::Group {
            scope: Scope::Host,
            groups: ranks_where_no_port_is_active,
            check: unavailable,
        },
    },
];

/// On how many hosts of a group the port of one name is up, and on how many it is down.
#[derive(Clone, Copy, Default)]
struct Census {
    up: usize,
    down: usize,
}

/// A host of unknown type has no peers, but its ports still have siblings.
fn peers_and_lone_hosts(case: &Case) -> Vec<Vec<Subject>> {
    let untyped = case
        .hosts()
        .filter(|host| case.node(*host).machine_type.is_none());
    let mut groups = case.host_groups();
    groups.extend(untyped.map(|host| vec![host]));
    groups
}

#[expect(clippy::unnecessary_wraps, reason = "the signature of every rule")]
fn ports_down(hosts: &[Exam]) -> Outcome {
    let mut by_name: HashMap<&str, Census> = HashMap::new();
    for port in hosts.iter().flat_map(|host| ports(host.node())) {
        let census = by_name.entry(&port.id).or_default();
        if port.is_active_port() {
            census.up += 1;
        } else {
            census.down += 1;
        }
    }
    let of_each = hosts
        .iter()
        .filter_map(|host| host.go_on(ports_down_on(host, &by_name)));
    Ok(of_each.flatten().collect())
}

fn ports_down_on(host: &Exam, by_name: &HashMap<&str, Census>) -> Outcome {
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
            && let Some(severity) = weigh(host, port, by_name[port.id.as_str()])?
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
        let fix =
            "Drain the node, and have the cable, the transceiver and the switch port checked.";
        Fault::new(worst, message, fix)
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

/// How much it matters that this port is down. None for a spare.
fn weigh(host: &Exam, port: &Device, census: Census) -> Result<Option<Severity>, Stop> {
    if census.up >= census.down {
        return Ok(Some(Error));
    }
    let active = ports(host.node()).filter(|other| other.is_active_port());
    let active_siblings = if has_lost_its_board(port) {
        active.count()
    } else {
        active.filter(|other| other.is_sibling_of(port)).count()
    };
    if serve_the_gpus_evenly(host, active_siblings) {
        note_a_doubtful_spare(host, port, active_siblings);
        return Ok(None);
    }
    if census.up > 0 {
        // A whole board may be unused, beside others that serve the GPUs.
        let all_active = host.glance(RDMA_PORTS_UP).items().count();
        let is_unused_board = active_siblings == 0 && serve_the_gpus_evenly(host, all_active);
        return Ok(if is_unused_board { None } else { Some(Error) });
    }
    if !stands_out_among_siblings(host, port)? {
        return Ok(None);
    }
    let is_down_on_every_peer = census.down > 1;
    if is_down_on_every_peer && !is_wanted_by_a_job(host, port) {
        Ok(Some(Info))
    } else {
        Ok(Some(Error))
    }
}

/// A machine is built with a port for each GPU, or for each of its equal groups of GPUs.
fn serve_the_gpus_evenly(host: &Exam, active_ports: usize) -> bool {
    let active_ports = active_ports as u64;
    let gpus = host.glance(GPU_ON_BUS).number();
    gpus.is_some_and(|gpus| active_ports >= gpus || gpus.is_multiple_of(active_ports))
}

/// With fewer active ports than GPUs, a dead switch looks the same as ports that were never cabled.
fn note_a_doubtful_spare(host: &Exam, port: &Device, active_siblings: usize) {
    if host.glance(GPU_ON_BUS).number() > Some(active_siblings as u64) {
        let reason = format!(
            "RDMA port {} is down, and is taken for a spare; a golden's {RDMA_PORTS_ACTIVE} says how many must be up",
            port.id
        );
        host.go_on::<()>(Err(Stop::NotCovered(reason)));
    }
}

/// A report of the first release names each port, and says no more of it.
fn has_lost_its_board(port: &Device) -> bool {
    let states = |key| port.facts.value(key).is_some();
    !states(device::RDMA_BOARD) && !states(device::RDMA_FIRMWARE)
}

/// Whether most ports of the same board are active.
fn stands_out_among_siblings(host: &Exam, port: &Device) -> Result<bool, Stop> {
    if has_lost_its_board(port) {
        let mut listed = host.need(RDMA_PORTS_DOWN_AMONG_SIBLINGS)?.fact.items();
        return Ok(listed.any(|id| id == port.id));
    }
    let siblings = ports(host.node()).filter(|other| other.is_sibling_of(port));
    let active = siblings.clone().filter(|other| other.is_active_port());
    Ok(2 * active.count() > siblings.count())
}

fn is_wanted_by_a_job(host: &Exam, port: &Device) -> bool {
    let wants_the_port = |rank: &Facts| {
        let selection = rank.value(NCCL_IB_HCA).unwrap_or_default();
        has_collectives(rank)
            && rank.get(JOB_NODES).number() > Some(1)
            && is_selected(selection, &port.id)
    };
    let sets = host.case.rank_sets_on(host.subject);
    let mut ranks = sets.iter().flat_map(|set| &set.ranks);
    ranks.any(|rank| wants_the_port(host.case.facts(*rank)))
}

fn has_collectives(rank: &Facts) -> bool {
    rank.value(NCCL_VERSION).is_some() || rank.value(RCCL_VERSION).is_some()
}

/// The ranks of each such host. Where a peer has an active port, `rdma-port-down` names the fault.
fn ranks_where_no_port_is_active(case: &Case) -> Vec<Vec<Subject>> {
    let active_ports = |host: &Subject| case.facts(*host).get(RDMA_PORTS_ACTIVE).number();
    let ranks_on = |host: Subject| {
        let sets = case.rank_sets_on(host).iter();
        sets.flat_map(|set| set.ranks.iter().copied()).collect()
    };
    let mut groups = peers_and_lone_hosts(case);
    groups.retain(|hosts| hosts.iter().all(|host| active_ports(host) <= Some(0)));
    let hosts = groups.into_iter().flatten();
    hosts
        .filter(|host| active_ports(host) == Some(0))
        .map(ranks_on)
        .collect()
}

fn unavailable(ranks: &[Exam]) -> Outcome {
    let needs_rdma = |rank: &&Exam| {
        has_collectives(rank.case.facts(rank.subject)) && rank.spans_nodes() && wants_rdma(rank)
    };
    let rank = ranks.iter().find(needs_rdma).ok_or(Stop::DoesNotApply)?;
    let message = "none of its RDMA ports is active, under a job on several nodes";
    let fix = "Have the subnet manager and the switches checked. If this cluster is meant to use sockets, set NCCL_IB_DISABLE=1.";
    let fault = Fault::new(Warning, message, fix)
        .at(rank.subject.host())
        .on(RDMA_PORTS_ACTIVE)
        .expected(">=1")
        .absorbing_golden();
    Ok(vec![fault])
}
