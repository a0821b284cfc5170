//! Memory that has failed on a GPU, or run out on the host.

use jiff::{SignedDuration, Timestamp};

use super::driver::module_version;
use super::exam::Exam;
use super::fault::{Fault, HEALTHY, Outcome, applies_if};
use super::gpus::{Gpus, gpus_with};
use super::rule::{Check, Rule};
use crate::judge::blame::Blame;
use crate::model::Severity::{Error, Info, Warning};
use crate::model::catalog::workload::{MEMORY_LIMIT, MEMORY_OOM_KILLS, MEMORY_OOM_RESTART};
use crate::model::catalog::{device, host};
use crate::model::{Unit, text};

/// An event that has left no trace on a device counts for this long.
const RECENT: SignedDuration = SignedDuration::from_hours(24);

pub const RULES: &[Rule] = &[
    Rule {
        id: "gpu-memory",
        fires: "A GPU has had an uncorrected memory error since its last reset, or could not remap a faulty row (a warning, while a remapping waits for a reset)",
        why: "A job that touches that memory dies, and so does each one after it.",
        blame: Blame::SICK_NODE.within(Unit::Accelerators),
        check: Check::Host(gpu_memory),
    },
    Rule {
        id: "oom-kill",
        fires: "The kernel has killed a process of the container or the Slurm step for lack of memory (info, if the container restarted over a day ago)",
        why: "The other ranks wait for the one that was killed, or fail with a network error that hides the cause.",
        blame: Blame::BROKEN_JOB,
        check: Check::Rank(oom_kill),
    },
];

fn gpu_memory(host: &Exam) -> Outcome {
    module_version(host)?;
    host.go_on(host.evidence(host::GPU_ECC_ERRORS));
    let remapping = |state| gpus_with(host, device::GPU_REMAPPING, |it| it == state);
    let with_errors = gpus_with(host, device::GPU_ECC_ERRORS, |count| count != "0");
    let reset =
        "Drain the node, and reset the GPU or reboot. If the errors return, have the GPU replaced.";
    let fault = |gpus: Option<Gpus>, severity, what: &str, fix, key| {
        let gpus = gpus?;
        let fault = Fault::new(severity, format!("{} {what}", gpus.have()), fix);
        Some(fault.on(key).on_devices(gpus.indexes(), key))
    };
    let faults = [
        fault(
            remapping("failed"),
            Error,
            "failed to remap a faulty row of memory",
            "Drain the node, and have the GPU replaced.",
            host::GPU_REMAPPING,
        ),
        fault(
            with_errors,
            Error,
            "had uncorrected memory errors since the last reset",
            reset,
            host::GPU_ECC_ERRORS,
        ),
        fault(
            remapping("pending"),
            Warning,
            "a faulty row of memory that is remapped only at the next reset",
            reset,
            host::GPU_REMAPPING,
        ),
    ];
    // The gravest says what to do, and the others follow from the same row.
    Ok(faults.into_iter().flatten().take(1).collect())
}

fn oom_kill(rank: &Exam) -> Outcome {
    applies_if(rank.node().has_answered())?;
    let limit = rank.glance(MEMORY_LIMIT).number().map(text::bytes);
    let (at_limit, fix) = match &limit {
        Some(limit) => (
            format!("; its limit is {limit}"),
            "Raise the job's memory limit, or have it use less, as with fewer data loaders. Then restart it.",
        ),
        None => (
            String::new(),
            "Have the job use less of the host's memory, as with fewer data loaders. Then restart it.",
        ),
    };
    let kills = rank.go_on(rank.evidence(MEMORY_OOM_KILLS));
    if let Some(kills @ 1..) = kills.and_then(|it| it.fact.number()) {
        let processes = if kills == 1 {
            "one of its processes".into()
        } else {
            format!("{kills} of its processes")
        };
        let message = format!("the kernel has killed {processes} for lack of memory{at_limit}");
        return Ok(vec![
            Fault::new(Warning, message, fix)
                .on(MEMORY_OOM_KILLS)
                .expected("0"),
        ]);
    }
    let restart = rank.optional(MEMORY_OOM_RESTART);
    if !restart.is_present() {
        return HEALTHY;
    }
    let at: Timestamp = restart.parsed("a time", |text| text.parse().ok())?;
    let severity = if rank.case.taken_at.duration_since(at) < RECENT {
        Warning
    } else {
        Info
    };
    let message =
        format!("its container was killed for lack of memory at {at}, and restarted{at_limit}");
    Ok(vec![
        Fault::new(severity, message, fix).on(MEMORY_OOM_RESTART),
    ])
}
