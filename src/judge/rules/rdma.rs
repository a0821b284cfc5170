//! RDMA ports and GIDs.

use std::collections::{BTreeMap, BTreeSet};

use super::{Check, Exam, Fault, Rule, only_if};
use crate::judge::ledger::Subject;
use crate::model::Severity::{Error, Warning};
use crate::model::Version;

/// The probe reads this many entries of each GID table.
const GIDS_READ: u64 = 16;

pub const RULES: &[Rule] = &[
    Rule {
        id: "rdma-port-down",
        fires: "A port is down here, and up on at least half of the peers or on most ports of the same board",
        why: "NCCL goes on with fewer NICs on this rank, so the whole job slows down or hangs.",
        check: Check::Hosts(ports_down),
    },
    Rule {
        id: "rdma-gid-invalid",
        fires: "`NCCL_IB_GID_INDEX` points at an empty entry of an active RoCE port that the job may use",
        why: "NCCL cannot connect its queue pairs, and fails in ibv_modify_qp.",
        check: Check::Workload(gid_invalid),
    },
    Rule {
        id: "nccl-peermem",
        fires: "NCCL is 2.22.3 or older, `nvidia_peermem` is loaded, and there is no `nv_mem` in sysfs",
        why: "This NCCL looks only for nv_mem, so unless DMA-BUF serves it turns GPUDirect RDMA off and all-reduce slows many times over.",
        check: Check::Workload(peermem),
    },
];

fn ports_down(exam: &mut Exam, hosts: &[Subject]) {
    let mut up_on: BTreeMap<&str, usize> = BTreeMap::new();
    for port in hosts
        .iter()
        .flat_map(|host| exam.ledger.fact(*host, "rdma.ports_up").items())
    {
        *up_on.entry(port).or_default() += 1;
    }
    let peers = hosts
        .iter()
        .filter(|host| exam.ledger.fact(**host, "rdma.ports_up").is_known())
        .count()
        .saturating_sub(1);
    for host in hosts {
        port_down(exam.of(*host), |port| {
            up_on.get(port).is_some_and(|up| 2 * up >= peers)
        });
    }
}

fn port_down(exam: &mut Exam, is_up_on_peers: impl Fn(&str) -> bool) -> Option<()> {
    exam.need("rdma.ports_active")?.value()?;
    exam.need("rdma.ports_up");
    let down = exam.need("rdma.ports_down")?;
    down.value()?;
    let among_siblings: BTreeSet<&str> = exam
        .need("rdma.ports_down_among_siblings")?
        .items()
        .collect();
    let ports: Vec<&str> = down
        .items()
        .filter(|port| among_siblings.contains(port) || is_up_on_peers(port))
        .collect();
    let message = match ports[..] {
        [] => return None,
        [port] => format!("RDMA port {port} is down"),
        _ => format!("RDMA ports {} are down", ports.join(", ")),
    };
    let fault = Fault::new(
        Error,
        message,
        "Drain the node, and have the cable, the transceiver and the switch port checked.",
    );
    let fault = fault
        .on("rdma.ports_active")
        .found(ports.join(","))
        .expected("ACTIVE");
    exam.report(fault.explains(&["rdma.ports_active"]).absorbing_golden())
}

fn gid_invalid(exam: &mut Exam) -> Option<()> {
    // A negative index asks NCCL to choose.
    let index = exam.peek("env.NCCL_IB_GID_INDEX").number()?;
    only_if(exam.peek("env.NCCL_IB_DISABLE").value() != Some("1"))?;
    let tables = exam.need_host("rdma.gids")?;
    if index >= GIDS_READ && tables.value().is_some() {
        return exam.not_checked(format!(
            "NCCL_IB_GID_INDEX={index} is past the {GIDS_READ} entries that are read"
        ));
    }
    let selection = exam.peek("env.NCCL_IB_HCA").value().unwrap_or_default();
    let in_use = tables
        .items()
        .filter_map(|table| table.split_once('='))
        .filter(|(port, _)| is_selected(selection, port));
    let lacking: Vec<(&str, &str)> = in_use
        .filter(|(_, filled)| !filled.split('+').any(|entry| entry.parse() == Ok(index)))
        .collect();
    let (port, filled) = lacking.first()?;
    let ports = lacking
        .iter()
        .map(|(port, _)| *port)
        .collect::<Vec<_>>()
        .join(", ");
    let fix = format!(
        "Unset NCCL_IB_GID_INDEX, so that NCCL chooses, or pick a filled entry: {port} has {}.",
        filled.replace('+', ", ")
    );
    let fault = Fault::new(
        Error,
        format!("NCCL_IB_GID_INDEX={index} is an empty entry on {ports}"),
        fix,
    );
    let verify = crate::judge::verify::run(
        exam.ledger,
        exam.subject().host(),
        &format!("grep . /sys/class/infiniband/*/ports/*/gids/{index}"),
    );
    exam.report(fault.on("env.NCCL_IB_GID_INDEX").verify(verify))
}

/// `NCCL_IB_HCA`: prefixes with an optional `:port`; `^` excludes, and `=` asks for whole names.
fn is_selected(selection: &str, port: &str) -> bool {
    let (device, number) = port.split_once('/').unwrap_or((port, ""));
    let (excludes, selection) = selection
        .strip_prefix('^')
        .map_or((false, selection), |rest| (true, rest));
    let (exact, selection) = selection
        .strip_prefix('=')
        .map_or((false, selection), |rest| (true, rest));
    let names = |entry: &str| {
        let mut parts = entry.split(':');
        let name = parts.next().unwrap_or_default();
        (if exact {
            device == name
        } else {
            device.starts_with(name)
        }) && parts.next().is_none_or(|wanted| wanted == number)
    };
    selection.is_empty() || selection.split(',').any(names) != excludes
}

fn peermem(exam: &mut Exam) -> Option<()> {
    let nccl = exam.peek("nccl.version");
    only_if(
        nccl.version()? <= Version::of(&[2, 22, 3])
            && exam.peek("env.NCCL_IB_DISABLE").value() != Some("1"),
    )?;
    exam.need_host("module.nvidia_peermem")?.value()?;
    only_if(
        exam.need_host("rdma.ports_active")?.number()? > 0
            && exam.need_host("rdma.nv_mem")?.is_absent(),
    )?;
    let message = format!(
        "NCCL {} cannot detect nvidia_peermem here, and may run without GPUDirect RDMA",
        nccl.value()?
    );
    let fault = Fault::new(
        Warning,
        message,
        "Upgrade to NCCL 2.23 or later, or look for \"GPU Direct RDMA (DMABUF) enabled\" under NCCL_DEBUG=INFO.",
    );
    let verify = crate::judge::verify::run(
        exam.ledger,
        exam.subject().host(),
        "ls /sys/module/nvidia_peermem /sys/kernel/mm/memory_peers",
    );
    exam.report(fault.on("nccl.version").expected(">=2.23").verify(verify))
}
