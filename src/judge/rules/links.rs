//! NVLinks and PCIe links that are worse than those in the same slot on the peers.

use std::collections::HashMap;

use super::exam::Exam;
use super::fault::{Fault, Outcome, Stop, applies_if};
use super::gpus::gpus_where;
use super::groups::peers_and_lone_hosts;
use super::rule::{Check, Rule};
use crate::judge::blame::Blame;
use crate::model::Severity::{Info, Warning};
use crate::model::catalog::device::{GPU_MIG, GPU_MODEL, GPU_NVLINKS, PCIE_WIDTH};
use crate::model::catalog::host;
use crate::model::kernel_log::Remedy;
use crate::model::vitals::{COUNTERS, PCIE_ERRORS, PCIE_GENERATION, USE};
use crate::model::{Device, DeviceKind, Node, Scope, Topic};

pub const RULES: &[Rule] = &[
    Rule {
        id: "nvlink-down",
        fires: "A GPU has fewer active NVLinks than the same GPU on at least half of the peers, or than another on its NVSwitch board (info, if only its own list of links says so)",
        why: "Collectives run at the speed of the weakest GPU, or fail.",
        blame: Blame::SICK_GPU,
        check: Check::Group {
            scope: Scope::Host,
            groups: peers_and_lone_hosts,
            check: nvlinks,
        },
    },
    Rule {
        id: "pcie-degraded",
        fires: "The PCIe link of an accelerator or an RDMA NIC is narrower, or in use and slower, than in the same slot on at least half of the peers; or its uncorrected errors rise",
        why: "Each transfer between that device and the host or the network is slowed, and with it the whole job.",
        blame: Blame::SICK_HARDWARE,
        check: Check::Group {
            scope: Scope::Host,
            groups: peers_and_lone_hosts,
            check: pcie,
        },
    },
];

/// A GPU may slow its link down unless it works for most of the time.
const BUSY_PERCENT: i64 = 50;

/// For each slot, the best that at least half of the hosts reach. A slot that one host has alone has none.
fn usual<'e>(
    hosts: &[Exam<'e>],
    measure: fn(&Node, &Device) -> Option<i64>,
) -> HashMap<&'e str, i64> {
    let mut by_slot: HashMap<&str, Vec<i64>> = HashMap::new();
    for node in hosts.iter().map(Exam::node) {
        for device in node.devices.iter() {
            if let Some(value) = measure(node, device) {
                by_slot.entry(&device.id).or_default().push(value);
            }
        }
    }
    by_slot.retain(|_, values| values.len() > 1);
    let upper_median = |(slot, mut values): (&'e str, Vec<i64>)| {
        values.sort_unstable();
        (slot, values[values.len() / 2])
    };
    by_slot.into_iter().map(upper_median).collect()
}

/// Its active links and all that it lists. MIG turns links off, on the GPUs at their far ends too.
fn nvlinks_of(node: &Node, gpu: &Device) -> Option<(i64, i64)> {
    let (active, all) = gpu.facts.value(GPU_NVLINKS)?.split_once('/')?;
    let mut modes = node.devices.iter().map(|it| it.facts.value(GPU_MIG));
    if modes.any(|mode| mode == Some("Enabled")) {
        return None;
    }
    active.parse().ok().zip(all.parse().ok())
}

fn active_nvlinks(node: &Node, gpu: &Device) -> Option<i64> {
    nvlinks_of(node, gpu).map(|(active, _)| active)
}

#[expect(clippy::unnecessary_wraps, reason = "the signature of every rule")]
fn nvlinks(hosts: &[Exam]) -> Outcome {
    let usual = usual(hosts, active_nvlinks);
    Ok(hosts
        .iter()
        .filter_map(|host| nvlinks_on(host, &usual))
        .collect())
}

fn nvlinks_on(host: &Exam, usual: &HashMap<&str, i64>) -> Option<Fault> {
    let node = host.node();
    // Without switches, cards are bridged in pairs, and some may not be.
    let has_switches = host.glance(host::NVSWITCH_COUNT).number() > Some(0);
    if has_switches {
        host.go_on(host.evidence(host::GPU_NVLINKS));
    }
    let of_best = node
        .devices
        .iter()
        .filter_map(|gpu| active_nvlinks(node, gpu))
        .max();
    let wanted = |gpu: &Device| {
        usual
            .get(&*gpu.id)
            .copied()
            .max(of_best.filter(|_| has_switches))
    };
    let has_too_few =
        |gpu: &Device| active_nvlinks(node, gpu).is_some_and(|it| Some(it) < wanted(gpu));
    let lists_more = |gpu: &Device| {
        nvlinks_of(node, gpu).is_some_and(|(active, all)| 0 < active && active < all)
    };
    let (severity, gpus) = match gpus_where(host, has_too_few) {
        Some(gpus) => (Warning, gpus),
        None => (Info, gpus_where(host, lists_more)?),
    };
    let (active, all) = nvlinks_of(node, gpus.first())?;
    let all = wanted(gpus.first())
        .filter(|_| severity > Info)
        .unwrap_or(all);
    let fix = if severity > Info {
        "Drain the node, and reset the GPUs or reboot. If a link stays down, have the board checked."
    } else {
        "Nothing, if the model or its bridges use no more."
    };
    let message = format!("{} only {active} of {all} NVLinks active", gpus.have());
    let fault = Fault::new(severity, message, fix)
        .sign(format!("{active}/{all} NVLinks"))
        .remedy(Remedy::ResetGpu);
    Some(
        fault
            .at(host.subject)
            .on(host::GPU_NVLINKS)
            .on_devices(gpus.indexes(), GPU_NVLINKS),
    )
}

fn is_in_service(device: &Device) -> bool {
    device.kind != DeviceKind::RdmaPort || device.is_active_port()
}

fn width(_: &Node, device: &Device) -> Option<i64> {
    let lanes = device
        .facts
        .value(PCIE_WIDTH)
        .filter(|_| is_in_service(device))?;
    lanes.parse().ok()
}

fn width_while_idle(node: &Node, device: &Device) -> Option<i64> {
    let is_idle = node.vitals.now(&device.id, USE)? <= BUSY_PERCENT;
    width(node, device).filter(|_| is_idle)
}

/// The host's accelerators show no width in most virtual machines, and to some routes.
fn is_any_link_shown(host: &Exam) -> Result<(), Stop> {
    let node = host.node();
    applies_if(host.case.topics.contains(Topic::Health))?;
    applies_if(
        node.devices
            .iter()
            .any(|it| matches!(it.kind, DeviceKind::Gpu | DeviceKind::Tpu)),
    )?;
    if node.devices.iter().any(|it| width(node, it).is_some()) {
        return Ok(());
    }
    Err(Stop::NotCovered(
        "the node or the route shows no PCIe link".into(),
    ))
}

fn generation_in_use(node: &Node, device: &Device) -> Option<i64> {
    let is_in_use =
        device.is_active_port() || node.vitals.now(&device.id, USE) > Some(BUSY_PERCENT);
    node.vitals
        .now(&device.id, PCIE_GENERATION)
        .filter(|_| is_in_use)
}

#[expect(clippy::unnecessary_wraps, reason = "the signature of every rule")]
fn pcie(hosts: &[Exam]) -> Outcome {
    let (widths, generations) = (usual(hosts, width), usual(hosts, generation_in_use));
    let nodes = hosts.iter().map(Exam::node);
    let widest_idle = nodes
        .flat_map(|node| {
            node.devices
                .iter()
                .filter_map(|it| width_while_idle(node, it))
        })
        .max();
    let mut faults = Vec::new();
    for host in hosts {
        host.go_on(is_any_link_shown(host));
        let node = host.node();
        for (index, device) in node.devices.iter().enumerate() {
            let below = |own: Option<i64>, usual: &HashMap<&str, i64>| {
                own.zip(usual.get(&*device.id).copied())
                    .filter(|(own, usual)| own < usual)
            };
            let mut shown_by = COUNTERS;
            let (severity, what) = if let Some((own, usual)) = below(width(node, device), &widths) {
                shown_by = PCIE_WIDTH;
                let what = format!("is x{own}, and x{usual} on its peers");
                // An idle GPU may narrow its link, unless other idle ones show that theirs do not.
                if widest_idle.is_some() && width_while_idle(node, device) == widest_idle {
                    (
                        Info,
                        format!("{what}; it is idle, and may widen under load"),
                    )
                } else {
                    (Warning, what)
                }
            } else if let Some((own, usual)) = below(generation_in_use(node, device), &generations)
            {
                (
                    Warning,
                    format!("runs at generation {own}, and at {usual} on its peers"),
                )
            } else if node.vitals.rise(&device.id, PCIE_ERRORS) > Some(0) {
                (
                    Warning,
                    "has had uncorrected errors since the last read".into(),
                )
            } else if !widths.contains_key(&*device.id)
                && let Some((own, widest)) = narrower_than_its_like(node, device)
            {
                shown_by = PCIE_WIDTH;
                (
                    Info,
                    format!(
                        "is x{own}, and x{widest} on others of the node; no peer shows what its slot has"
                    ),
                )
            } else {
                continue;
            };
            let message = format!("the PCIe link of {} {what}", device.name());
            let fix = "Drain the node and power-cycle it. If the link is no better, have the card reseated.";
            let fault = Fault::new(severity, message, fix)
                .at(host.subject)
                .sign("PCIe link")
                .on_devices([index].into_iter(), shown_by)
                .of_an_accelerator_if(device.kind != DeviceKind::RdmaPort);
            faults.push(fault.verify(host.command("sudo lspci -vv | grep -E '^[0-9a-f]|LnkSta:'")));
        }
    }
    Ok(faults)
}

fn narrower_than_its_like(node: &Node, device: &Device) -> Option<(i64, i64)> {
    let own = width(node, device)?;
    let is_alike = |other: &&Device| {
        other.is_sibling_of(device) && other.facts.value(GPU_MODEL) == device.facts.value(GPU_MODEL)
    };
    let widest = node
        .devices
        .iter()
        .filter(is_alike)
        .filter_map(|it| width(node, it))
        .max()?;
    (own < widest).then_some((own, widest))
}
