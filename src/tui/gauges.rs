//! The columns that show how a device is doing now: its load, its links, who holds it, and its events.

use jiff::Timestamp;

use super::text;
use crate::model::catalog::{device, workload};
use crate::model::{Device, Key, Node, Process, counter_limits, kernel_log, nodeset, vitals};

pub struct Gauge {
    pub header: &'static str,
    /// The verdict that its cells take. A fact of this name needs no column beside it.
    pub key: Option<&'static Key>,
    pub read: fn(&Node, &Device, Timestamp) -> Option<String>,
}

pub const HELD_BY: &str = "HELD BY";

pub const ALL: &[Gauge] = &[
    Gauge {
        header: "USE",
        key: None,
        read: |node, it, _| Some(format!("{}%", node.vitals.now(&it.id, vitals::USE)?)),
    },
    Gauge {
        header: "POWER",
        key: None,
        read: |node, it, _| Some(format!("{} W", node.vitals.now(&it.id, vitals::POWER)?)),
    },
    Gauge {
        header: "TEMP",
        key: None,
        read: |node, it, _| {
            Some(format!(
                "{}°",
                node.vitals.now(&it.id, vitals::TEMPERATURE)?
            ))
        },
    },
    Gauge {
        header: "PCIE",
        key: Some(device::PCIE_WIDTH),
        read: |node, it, _| pcie_link(node, it),
    },
    Gauge {
        header: "NVLINK",
        key: Some(device::GPU_NVLINKS),
        read: |_, it, _| it.facts.value(device::GPU_NVLINKS).map(Into::into),
    },
    Gauge {
        header: "ECC",
        key: Some(device::GPU_ECC_ERRORS),
        read: |_, it, _| it.facts.value(device::GPU_ECC_ERRORS).map(Into::into),
    },
    Gauge {
        header: HELD_BY,
        key: None,
        read: |node, it, _| holding_jobs(node, it),
    },
    Gauge {
        header: "TROUBLE",
        key: Some(vitals::COUNTERS),
        read: |node, it, _| trouble(node, it),
    },
    Gauge {
        header: "EVENTS",
        key: Some(vitals::EVENTS),
        read: last_event,
    },
];

fn pcie_link(node: &Node, device: &Device) -> Option<String> {
    let lanes = device.facts.value(device::PCIE_WIDTH)?;
    Some(match node.vitals.now(&device.id, vitals::PCIE_GENERATION) {
        Some(generation) => format!("{generation} ×{lanes}"),
        None => format!("×{lanes}"),
    })
}

/// Each job that holds one of these devices, with the ranks that do.
fn holding<'n>(node: &'n Node, devices: &[&Device]) -> Vec<(&'n str, Vec<u32>)> {
    let holds_one = |rank: &&Process| {
        let mut used = rank.facts.get(workload::DEVICES_USED).items();
        used.any(|id| devices.iter().any(|it| it.id == id))
    };
    let mut jobs = Vec::new();
    for workload in &node.workloads {
        let ranks: Vec<&Process> = workload.workers().filter(holds_one).collect();
        if !ranks.is_empty() {
            let job = workload.job.as_deref().and_then(|id| id.rsplit('/').next());
            let numbers = ranks.iter().filter_map(|it| it.rank).collect();
            jobs.push((job.unwrap_or(&workload.name), numbers));
        }
    }
    jobs
}

/// Without their ranks, so that the devices of one job can share a row.
fn holding_jobs(node: &Node, device: &Device) -> Option<String> {
    let jobs: Vec<&str> = holding(node, &[device]).iter().map(|it| it.0).collect();
    (!jobs.is_empty()).then(|| jobs.join(", "))
}

/// What a row of these devices shows under [`HELD_BY`], as in `llama 24-26,28-31`.
pub fn holding_ranks(node: &Node, devices: &[&Device]) -> String {
    let of_job = |(job, ranks)| {
        format!("{job} {}", nodeset::ranges(ranks))
            .trim_end()
            .to_owned()
    };
    let jobs: Vec<String> = holding(node, devices).into_iter().map(of_job).collect();
    jobs.join(", ")
}

/// Why it is slowed down, or else the first of its error counters that rose.
fn trouble(node: &Node, device: &Device) -> Option<String> {
    if let Some(slowdown) = node.vitals.slowdown(&device.id) {
        return Some(format!("slowed by {}", slowdown.words()));
    }
    let of_ports = counter_limits::all()
        .iter()
        .map(counter_limits::Limit::name);
    of_ports.chain([vitals::PCIE_ERRORS]).find_map(|name| {
        let rise = node
            .vitals
            .rise(&device.id, name)
            .filter(|rise| *rise > 0)?;
        Some(format!("{name} +{rise}"))
    })
}

/// The latest of its gravest events.
fn last_event(node: &Node, device: &Device, now: Timestamp) -> Option<String> {
    let events = node.vitals.events.iter();
    let (event, meaning) = events
        .filter(|event| event.device.as_deref().is_some_and(|at| device.is_at(at)))
        .filter_map(|event| Some((event, kernel_log::meaning(&event.text)?)))
        .max_by_key(|(_, meaning)| (meaning.severity, !meaning.is_a_recovery_action()))?;
    let age = text::age(now.duration_since(event.at).as_secs());
    Some(format!("{}, {age} ago", meaning.name()))
}
