//! The events of a host's kernel log, as the rules weigh and word them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::exam::Exam;
use super::fault::Fault;
use crate::judge::nvidia_smi::Smi;
use crate::model::Severity::Info;
use crate::model::catalog::{device, host};
use crate::model::kernel_log::{self, Meaning, Remedy};
use crate::model::{Device, DeviceKind, Event, Severity, text, vitals};

pub const MEND_THE_MOUNT: &str = "Have the file server and the way to it checked. If other nodes reach it, drain this one and mount it again.";

/// An event that has left no trace on a device counts for this long.
const RECENT: SignedDuration = SignedDuration::from_hours(24);
/// The kinds of event that come with the failure of an accelerator.
const BESIDE_ACCELERATORS: &[&str] = &["pcie", "amdgpu", "neuron", "tpu"];

pub fn is_recent(exam: &Exam, at: Timestamp) -> bool {
    exam.case.taken_at.duration_since(at) < RECENT
}

pub struct Logged<'e> {
    pub event: &'e Event,
    pub meaning: Meaning<'e>,
    /// As it counts now.
    pub severity: Severity,
}

/// The events for this rule that no later line has cleared, the oldest first.
pub fn open<'e>(exam: &Exam<'e>, rule: &str) -> Vec<Logged<'e>> {
    let mut open: Vec<Logged> = Vec::new();
    let events = exam.node().vitals.events.iter();
    for event in events.filter(|it| kernel_log::may_concern(rule, &it.kind)) {
        let Some(meaning) = kernel_log::meaning(&event.text).filter(|it| it.rule == rule) else {
            continue;
        };
        let Some(severity) = meaning.severity else {
            let thing = (meaning.kind, &meaning.device, meaning.number);
            open.retain(|it| (it.meaning.kind, &it.meaning.device, it.meaning.number) != thing);
            continue;
        };
        let host = exam.host();
        let counts = (is_recent(exam, event.at) || is_still_shown(&host, &meaning))
            && !answers_again(&host, &meaning);
        open.push(Logged {
            event,
            severity: if counts { severity } else { Info },
            meaning,
        });
    }
    open
}

/// The kernel does not log that the server of a soft mount is back.
fn answers_again(host: &Exam, meaning: &Meaning) -> bool {
    let mut answering = host.glance(host::MOUNTS_NFS_SERVERS).items();
    host.glance(host::MOUNTS_SILENT).is_absent()
        && meaning.kind == "nfs"
        && answering.any(|server| meaning.device.as_deref() == Some(server))
}

fn is_still_shown(host: &Exam, meaning: &Meaning) -> bool {
    match meaning.rule {
        "mount-stuck" => !host.glance(host::MOUNTS_SILENT).is_absent(),
        "gpu-xid" | "gpu-memory" | "gpu-needs-reset" => {
            let gpu = devices_at(host, meaning.device.as_deref()).next();
            let smi = Smi::of(host.glance(host::NVIDIA_SMI_STATUS));
            let is_lost = gpu.is_none() || (smi.is_sick() && !smi.blames_its_library());
            let has_bad_memory = gpu.is_some_and(|(_, gpu)| {
                gpu.facts.get(device::GPU_ECC_ERRORS).number() > Some(0)
                    || gpu
                        .facts
                        .value(device::GPU_REMAPPING)
                        .is_some_and(|it| it != "ok")
            });
            is_lost
                || (meaning.is_of_gpu_memory && has_bad_memory)
                || gpu.is_some_and(|(_, gpu)| recovery_of(gpu).is_some())
        }
        _ => false,
    }
}

pub fn recovery_of(gpu: &Device) -> Option<Remedy> {
    Remedy::of_recovery_action(gpu.facts.value(device::GPU_RECOVERY)?)
}

/// The GPU, the chip or the NIC's ports at a bus address, with their places among the host's devices.
fn devices_at<'e>(
    host: &Exam<'e>,
    address: Option<&str>,
) -> impl Iterator<Item = (usize, &'e Device)> {
    let all = host.node().devices.iter().enumerate();
    all.filter(move |(_, it)| address.is_some_and(|address| it.is_at(address)))
}

fn name_of(host: &Exam, logged: &Logged) -> Option<String> {
    let id = logged.meaning.device.as_deref()?;
    let known = devices_at(host, Some(id)).next();
    Some(match (known, logged.meaning.rule) {
        (Some((_, port)), _) if port.kind == DeviceKind::RdmaPort => {
            format!("{} ({id})", port.adapter())
        }
        (Some((_, device)), _) => device.name(),
        (None, "gpu-xid") => format!("GPU {id}"),
        (None, "nvswitch-sxid") => format!("NVSwitch {id}"),
        (None, _) => id.into(),
    })
}

/// One fault for the gravest event of each device. Devices with the same event share a fault.
pub fn faults(host: &Exam, rule: &str) -> Vec<Fault> {
    let open = open(host, rule);
    let mut by_device: BTreeMap<_, Vec<&Logged>> = BTreeMap::new();
    for logged in &open {
        let thing = (logged.meaning.device.as_deref(), logged.meaning.kind);
        by_device.entry(thing).or_default().push(logged);
    }
    let mut alike: BTreeMap<_, Vec<&Logged>> = BTreeMap::new();
    for of_one in by_device.values() {
        let weight = |it: &&Logged| {
            let meaning = &it.meaning;
            (
                it.severity,
                !meaning.is_a_recovery_action(),
                meaning.severity,
                meaning.remedy,
            )
        };
        if let Some(gravest) = of_one.iter().copied().max_by_key(weight) {
            let what = (gravest.meaning.number, gravest.meaning.words);
            let key = (Reverse((gravest.severity, remedy_for(host, of_one))), what);
            alike.entry(key).or_default().push(gravest);
        }
    }
    let faults = alike.into_iter();
    faults
        .map(|((Reverse((_, remedy)), _), events)| fault(host, &events, remedy))
        .collect()
}

/// The gravest that the events of one device, or that device's own state, ask for.
fn remedy_for(host: &Exam, events: &[&Logged]) -> Remedy {
    let worst = events.iter().map(|it| it.severity).max();
    let counting = events
        .iter()
        .filter(|it| worst == Some(Info) || it.severity > Info);
    let by_state = devices_at(host, events[0].meaning.device.as_deref()).filter_map(|(_, gpu)| {
        match gpu.facts.value(device::GPU_REMAPPING) {
            Some("failed" | "threshold") => Some(Remedy::Drain),
            _ => recovery_of(gpu),
        }
    });
    let all = counting.map(|it| it.meaning.remedy).chain(by_state);
    all.max().unwrap_or(Remedy::None)
}

fn fault(host: &Exam, events: &[&Logged], remedy: Remedy) -> Fault {
    let Logged {
        meaning, severity, ..
    } = events[0];
    let at = events
        .iter()
        .map(|it| it.event.at)
        .max()
        .unwrap_or_default();
    let names = text::some_of(events.iter().filter_map(|it| name_of(host, it)));
    let message = match (meaning.number, names.as_str()) {
        (Some(_), _) => format!("{} on {names}: {}, at {at}", meaning.name(), meaning.words),
        (None, "") => format!("{}, at {at}", meaning.words),
        (None, _) => format!("{names}: {}, at {at}", meaning.words),
    };
    let fix = match meaning.rule {
        _ if meaning.severity > Some(*severity) => {
            "Nothing, if it was seen to: it no longer shows."
        }
        _ if meaning.is_the_program_s => {
            "Look for the fault in the program. If it returns on one GPU across jobs, drain the node."
        }
        "mount-stuck" => MEND_THE_MOUNT,
        _ => remedy.advice(),
    };
    let devices = events
        .iter()
        .flat_map(|it| devices_at(host, it.meaning.device.as_deref()));
    let devices: Vec<(usize, &Device)> = devices.collect();
    let is_on_a_nic = devices
        .iter()
        .any(|(_, it)| it.kind == DeviceKind::RdmaPort);
    Fault::new(*severity, message, fix)
        .remedy(remedy)
        .sign(
            meaning
                .number
                .map_or_else(|| format!("{} fault", meaning.kind), |_| meaning.name()),
        )
        .found(&events[0].event.text)
        .on_devices(devices.iter().map(|(index, _)| *index), vitals::EVENTS)
        .of_an_accelerator_if(BESIDE_ACCELERATORS.contains(&meaning.kind) && !is_on_a_nic)
        .verify(host.command(&format!("sudo dmesg -T | grep -E '{}'", meaning.fragment)))
}
