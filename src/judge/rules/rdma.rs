//! RDMA ports and GIDs.

use std::collections::HashMap;

use super::exam::Exam;
use super::fault::{Fault, HEALTHY, Outcome, Stop, applies_if};
use super::rule::{Check, Rule};
use crate::judge::case::Case;
use crate::judge::subject::Subject;
use crate::model::Severity::{Error, Warning};
use crate::model::catalog::env::{NCCL_IB_DISABLE, NCCL_IB_GID_INDEX, NCCL_IB_HCA};
use crate::model::catalog::host::{
    RDMA_GIDS, RDMA_NV_MEM, RDMA_PORTS_ACTIVE, RDMA_PORTS_DOWN, RDMA_PORTS_DOWN_AMONG_SIBLINGS,
    RDMA_PORTS_UP,
};
use crate::model::catalog::workload::NCCL_VERSION;
use crate::model::catalog::{device, kernel};
use crate::model::{Device, DeviceKind, Node, Scope, Version};

/// The probe reads this many entries of each GID table.
const GIDS_READ: i64 = 16;

pub const RULES: &[Rule] = &[
    Rule {
        id: "rdma-port-down",
        fires: "A port is down here, and up on at least half of the peers or on most ports of the same board",
        why: "NCCL goes on with fewer NICs on this rank, so the whole job slows down or hangs.",
        check: Check::Group {
            scope: Scope::Host,
            groups: peers_and_lone_hosts,
            check: ports_down,
        },
    },
    Rule {
        id: "rdma-gid-invalid",
        fires: "`NCCL_IB_GID_INDEX` points at an empty entry of an active RoCE port that the job may use",
        why: "NCCL cannot connect its queue pairs, and fails in ibv_modify_qp.",
        check: Check::Rank(gid_invalid),
    },
    Rule {
        id: "nccl-peermem",
        fires: "NCCL is 2.22.3 or older, `nvidia_peermem` is loaded, and there is no `nv_mem` in sysfs",
        why: "This NCCL looks only for nv_mem, so unless DMA-BUF serves it turns GPUDirect RDMA off and all-reduce slows many times over.",
        check: Check::Rank(peermem),
    },
];

fn ports(node: &Node) -> impl Iterator<Item = &Device> + Clone {
    node.devices_of(DeviceKind::RdmaPort)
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
    let mut up_on: HashMap<&str, usize> = HashMap::new();
    let all_ports = hosts.iter().flat_map(|host| ports(host.node()));
    for port in all_ports.filter(|port| port.is_active_port()) {
        *up_on.entry(&port.id).or_default() += 1;
    }
    let read = hosts
        .iter()
        .filter(|host| host.glance(RDMA_PORTS_UP).is_known());
    let peers = read.count().saturating_sub(1);
    let is_up_on_peers = |port: &Device| {
        up_on
            .get(port.id.as_str())
            .is_some_and(|up| 2 * up >= peers)
    };
    let of_each = hosts
        .iter()
        .filter_map(|host| host.go_on(ports_down_on(host, is_up_on_peers)));
    Ok(of_each.flatten().collect())
}

fn ports_down_on(host: &Exam, is_up_on_peers: impl Fn(&Device) -> bool) -> Outcome {
    applies_if(host.need(RDMA_PORTS_ACTIVE)?.is_present())?;
    host.go_on(host.need(RDMA_PORTS_UP));
    let node = host.node();
    let listed = host.need(RDMA_PORTS_DOWN)?;
    if !listed
        .fact
        .items()
        .all(|id| ports(node).any(|port| port.id == id))
    {
        return Err(listed.does_not_parse("a list of its ports"));
    }

    let mut down: Vec<(usize, &str)> = Vec::new();
    for (index, port) in node.devices.iter().enumerate() {
        let is_down = port.kind == DeviceKind::RdmaPort && !port.is_active_port();
        if is_down && (is_up_on_peers(port) || stands_out_among_siblings(host, port)?) {
            down.push((index, &port.id));
        }
    }
    let (indexes, names): (Vec<usize>, Vec<&str>) = down.into_iter().unzip();
    let message = match names[..] {
        [] => return HEALTHY,
        [port] => format!("RDMA port {port} is down"),
        _ => format!("RDMA ports {} are down", names.join(", ")),
    };
    let fix = "Drain the node, and have the cable, the transceiver and the switch port checked.";
    let fault = Fault::new(Error, message, fix)
        .at(host.subject)
        .on(RDMA_PORTS_ACTIVE)
        .on_devices(indexes.into_iter(), device::RDMA_STATE)
        .found(names.join(","))
        .expected(Device::ACTIVE)
        .explains(&[RDMA_PORTS_ACTIVE])
        .absorbing_golden();
    Ok(vec![fault])
}

/// Whether most ports of the same board are active.
fn stands_out_among_siblings(host: &Exam, port: &Device) -> Result<bool, Stop> {
    let states = |key| port.facts.value(key).is_some();
    // An old report has lost each port's board, but the host's fact still tells.
    if !states(device::RDMA_BOARD) && !states(device::RDMA_FIRMWARE) {
        let mut listed = host.need(RDMA_PORTS_DOWN_AMONG_SIBLINGS)?.fact.items();
        return Ok(listed.any(|id| id == port.id));
    }
    let siblings = ports(host.node()).filter(|other| other.is_sibling_of(port));
    let active = siblings.clone().filter(|other| other.is_active_port());
    Ok(2 * active.count() > siblings.count())
}

/// A number as NCCL reads it, with `strtoll` in base 0. None where that would leave a part unread.
fn nccl_number(text: &str) -> Option<i64> {
    let text = text.trim();
    let (sign, digits) = match text.strip_prefix('-') {
        Some(digits) => (-1, digits),
        None => (1, text.strip_prefix('+').unwrap_or(text)),
    };
    let (radix, digits) = match digits.strip_prefix("0x").or(digits.strip_prefix("0X")) {
        Some(digits) => (16, digits),
        None if digits.starts_with('0') => (8, digits),
        None => (10, digits),
    };
    if !digits.chars().all(|digit| digit.is_digit(radix)) {
        return None;
    }
    Some(sign * i64::from_str_radix(digits, radix).ok()?)
}

/// Each active RoCE port, with the filled entries of its GID table.
fn gid_tables<'e>(host: &Exam<'e>) -> Result<Vec<(&'e str, Vec<i64>)>, Stop> {
    let joined = host.need(RDMA_GIDS)?;
    let of_ports = ports(host.node()).filter_map(|port| {
        Some((
            port.id.as_str(),
            port.facts.value(device::RDMA_GID_INDEXES)?,
        ))
    });
    let mut tables: Option<Vec<(&str, &str)>> = Some(of_ports.collect());
    // A saved report may hold tables of ports that it does not list.
    if tables.as_ref().map(Vec::len) != Some(joined.fact.items().count()) {
        tables = joined
            .fact
            .items()
            .map(|table| table.split_once('='))
            .collect();
    }
    let parse = |(port, filled): (&'e str, &str)| {
        let entries = filled.split([',', '+']).map(|entry| entry.parse().ok());
        Some((port, entries.collect::<Option<_>>()?))
    };
    let parsed = tables.and_then(|tables| tables.into_iter().map(parse).collect());
    parsed.ok_or_else(|| joined.does_not_parse("a list of GID tables"))
}

fn gid_invalid(exam: &Exam) -> Outcome {
    let setting = exam.optional(NCCL_IB_GID_INDEX);
    // NCCL takes an empty value for none, and a negative index as leave to choose.
    applies_if(!setting.text()?.is_empty() && !exam.has_set(NCCL_IB_DISABLE))?;
    let index = setting.parsed("a number", nccl_number)?;
    applies_if(index >= 0)?;
    let mut tables = gid_tables(&exam.host())?;
    applies_if(!tables.is_empty())?;
    if index >= GIDS_READ {
        return Err(Stop::NotCovered(format!(
            "NCCL_IB_GID_INDEX={index} is past the {GIDS_READ} entries that are read"
        )));
    }
    let selection = exam.optional(NCCL_IB_HCA).fact.value().unwrap_or_default();
    tables.retain(|(port, filled)| is_selected(selection, port) && !filled.contains(&index));
    let Some((port, filled)) = tables.first() else {
        return HEALTHY;
    };
    let lacking: Vec<&str> = tables.iter().map(|(port, _)| *port).collect();
    let message = format!(
        "NCCL_IB_GID_INDEX={index} is an empty entry on {}",
        lacking.join(", ")
    );
    let filled: Vec<String> = filled.iter().map(i64::to_string).collect();
    let fix = format!(
        "Unset NCCL_IB_GID_INDEX, so that NCCL chooses, or pick a filled entry: {port} has {}.",
        filled.join(", ")
    );
    let script = format!("grep . /sys/class/infiniband/*/ports/*/gids/{index}");
    let fault = Fault::new(Error, message, fix)
        .on(NCCL_IB_GID_INDEX)
        .verify(exam.host().command(&script));
    Ok(vec![fault])
}

/// `NCCL_IB_HCA` lists prefixes, each with an optional `:port`. A leading `^` excludes them, and a
/// leading `=` asks for whole names.
fn is_selected(selection: &str, port: &str) -> bool {
    let (device, number) = port.split_once('/').unwrap_or((port, ""));
    let excludes = selection.starts_with('^');
    let selection = selection.strip_prefix('^').unwrap_or(selection);
    let is_exact = selection.starts_with('=');
    let selection = selection.strip_prefix('=').unwrap_or(selection);
    let names_the_port = |entry: &str| {
        let mut parts = entry.split(':');
        let name = parts.next().unwrap_or_default();
        let names_the_device = device == name || (!is_exact && device.starts_with(name));
        names_the_device && parts.next().is_none_or(|wanted| wanted == number)
    };
    selection.is_empty() || selection.split(',').any(names_the_port) != excludes
}

fn peermem(exam: &Exam) -> Outcome {
    let nccl = exam.optional(NCCL_VERSION);
    applies_if(nccl.version()? <= Version::of(&[2, 22, 3]) && !exam.has_set(NCCL_IB_DISABLE))?;
    let host = exam.host();
    applies_if(host.need(kernel::NVIDIA_PEERMEM)?.is_present())?;
    applies_if(host.need(RDMA_PORTS_ACTIVE)?.number()? > 0)?;
    if host.need(RDMA_NV_MEM)?.is_present() {
        return HEALTHY;
    }
    let message = format!(
        "NCCL {} cannot detect nvidia_peermem here, and may run without GPUDirect RDMA",
        nccl.text()?
    );
    let fix = "Upgrade to NCCL 2.23 or later, or look for \"GPU Direct RDMA (DMABUF) enabled\" under NCCL_DEBUG=INFO.";
    let fault = Fault::new(Warning, message, fix)
        .on(NCCL_VERSION)
        .expected(">=2.23")
        .verify(host.command("ls /sys/module/nvidia_peermem /sys/kernel/mm/memory_peers"));
    Ok(vec![fault])
}
