//! Hardware that the kernel's log or the driver calls sick.

use super::driver::module_version;
use super::events;
use super::exam::Exam;
use super::fault::{Fault, HEALTHY, Outcome, Stop, applies_if};
use super::gpus::{gpus_where, gpus_with};
use super::rule::{Check, Rule};
use crate::judge::blame::Blame;
use crate::model::Severity::{Error, Warning};
use crate::model::catalog::{device, host};
use crate::model::kernel_log::Remedy;
use crate::model::vitals::{COUNTERS, THROTTLE_REASONS};
use crate::model::{Device, Topic};

pub const RULES: &[Rule] = &[
    Rule {
        id: "gpu-xid",
        fires: "The kernel's log has an Xid, a lost GPU or one that could not start (info, for a program's own Xid, and after a day unless the GPU still shows it)",
        why: "The ranks on that GPU die or hang, and all others wait for them.",
        blame: Blame::SICK_GPU,
        check: Check::Host(xid),
    },
    Rule {
        id: "nvswitch-sxid",
        fires: "The kernel's log has a fatal SXid (info, if it was not fatal or is over a day old)",
        why: "Traffic between the node's GPUs stops, so each job on them hangs or fails.",
        blame: Blame::SICK_GPU,
        check: Check::Host(sxid),
    },
    Rule {
        id: "gpu-needs-reset",
        fires: "The driver asks for a GPU to be reset or the node to be rebooted, or has failed to reset an AMD GPU",
        why: "The GPU takes no work until then.",
        blame: Blame::SICK_GPU,
        check: Check::Host(needs_reset),
    },
    Rule {
        id: "gpu-throttled",
        fires: "Heat, the power brake or a hardware slowdown has lowered a GPU's clocks, or it has no margin of temperature left. A power cap is silent",
        why: "Each step of a job takes as long as its slowest GPU.",
        blame: Blame::SICK_GPU,
        check: Check::Host(throttled),
    },
    Rule {
        id: "host-hardware",
        fires: "The kernel's log has an uncorrected error of PCIe or memory, a failed NIC or disk, or a reset of an AMD GPU (info, for lesser lines, and after a day)",
        why: "Jobs on the node die or hang, often with an error that points elsewhere.",
        blame: Blame::SICK_HARDWARE,
        check: Check::Host(host_hardware),
    },
];

#[expect(clippy::unnecessary_wraps, reason = "the signature of every rule")]
fn xid(host: &Exam) -> Outcome {
    if host.glance(host::GPU_VENDOR).value() == Some("nvidia") {
        host.go_on(host.evidence(host::KERNEL_LOG_READ));
    }
    Ok(events::faults(host, "gpu-xid"))
}

#[expect(clippy::unnecessary_wraps, reason = "the signature of every rule")]
fn sxid(host: &Exam) -> Outcome {
    if host.glance(host::NVSWITCH_COUNT).number() > Some(0) {
        host.go_on(host.evidence(host::KERNEL_LOG_READ));
    }
    Ok(events::faults(host, "nvswitch-sxid"))
}

fn host_hardware(host: &Exam) -> Outcome {
    host.evidence(host::KERNEL_LOG_READ)?;
    Ok(events::faults(host, "host-hardware"))
}

#[expect(clippy::unnecessary_wraps, reason = "the signature of every rule")]
fn needs_reset(host: &Exam) -> Outcome {
    let mut faults = events::faults(host, "gpu-needs-reset");
    if host.glance(host::GPU_VENDOR).value() == Some("nvidia") {
        host.go_on(host.evidence(host::GPU_RECOVERY));
    }
    for remedy in [
        Remedy::Drain,
        Remedy::Reboot,
        Remedy::ResetGpu,
        Remedy::RestartJob,
    ] {
        let asks_for_it = |action: &str| Remedy::of_recovery_action(action) == Some(remedy);
        if let Some(gpus) = gpus_with(host, device::GPU_RECOVERY, asks_for_it) {
            let action = gpus
                .first()
                .facts
                .value(device::GPU_RECOVERY)
                .unwrap_or_default();
            let message = format!(
                "{} to be recovered: the driver asks for \"{action}\"",
                gpus.have()
            );
            let fault = Fault::new(Error, message, remedy.advice())
                .sign("needs reset")
                .remedy(remedy);
            faults.push(
                fault
                    .on(host::GPU_RECOVERY)
                    .on_devices(gpus.indexes(), device::GPU_RECOVERY),
            );
        }
    }
    Ok(faults)
}

fn throttled(host: &Exam) -> Outcome {
    module_version(host)?;
    let vitals = &host.node().vitals;
    applies_if(host.case.topics.contains(Topic::Health) && host.node().has_answered())?;
    if gpus_where(host, |gpu| vitals.now(&gpu.id, THROTTLE_REASONS).is_some()).is_none() {
        host.go_on::<()>(Err(Stop::NotCovered(
            "nvidia-smi did not say why clocks are lowered".into(),
        )));
    }
    let reason = |gpu: &Device| vitals.slowdown(&gpu.id);
    let Some(worst) = host.node().devices.iter().filter_map(reason).min() else {
        return HEALTHY;
    };
    let fault = gpus_where(host, |gpu| reason(gpu).is_some()).map(|gpus| {
        let message = format!("{} been slowed down by {}", gpus.have(), worst.words());
        let fix = "Drain the node, and have its cooling and its power supplies checked.";
        Fault::new(Warning, message, fix)
            .sign("throttled")
            .on_devices(gpus.indexes(), COUNTERS)
            .verify(host.command("nvidia-smi -q -d PERFORMANCE,TEMPERATURE"))
    });
    Ok(Vec::from_iter(fault))
}
