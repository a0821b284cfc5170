//! Memory that has failed on a GPU, or run out on the host.

use jiff::Timestamp;

use super::driver::module_version;
use super::events::{self, Logged};
use super::exam::Exam;
use super::fault::{Fault, Outcome, Stop, applies_if};
use super::gpus::{Gpus, gpus_where, gpus_with};
use super::rule::{Check, Rule};
use crate::judge::blame::Blame;
use crate::model::Severity::{Error, Info, Warning};
use crate::model::catalog::env::{SLURM_JOB_ID, SLURM_STEP_ID};
use crate::model::catalog::workload::{
    CGROUP_ID, MEMORY_LIMIT, MEMORY_OOM_KILLS, MEMORY_OOM_RESTART,
};
use crate::model::catalog::{device, host};
use crate::model::kernel_log::Remedy;
use crate::model::text;

pub const RULES: &[Rule] = &[
    Rule {
        id: "gpu-memory",
        fires: "A GPU has had an uncorrected memory error since its last reset, could not remap a faulty row, or has passed its threshold of SRAM errors (a warning, while a remapping waits for a reset; info, for an AMD GPU's count without a line in the log)",
        why: "A job that touches that memory dies, and so does each one after it.",
        blame: Blame::SICK_GPU,
        check: Check::Host(gpu_memory),
    },
    Rule {
        id: "oom-kill",
        fires: "The kernel has killed a process of the container or the Slurm step for lack of memory (info, if a restart or a line in the log is the only trace, and over a day old, or if the host ran out and killed a process of unknown owner)",
        why: "The other ranks wait for the one that was killed, or fail with a network error that hides the cause.",
        blame: Blame::BROKEN_JOB,
        check: Check::Rank(oom_kill),
    },
];

fn gpu_memory(host: &Exam) -> Outcome {
    if host.glance(host::GPU_VENDOR).value() == Some("amd") {
        return Ok(of_amd(host));
    }
    module_version(host)?;
    host.go_on(host.evidence(host::GPU_ECC_ERRORS));
    if host.glance(host::GPU_ECC_ERRORS).is_known()
        && gpus_where(host, |gpu| !gpu.facts.lists(device::GPU_ECC_ERRORS)).is_some()
    {
        let reason = "nvidia-smi gave no count of memory errors for one of the GPUs";
        host.go_on::<()>(Err(Stop::NotCovered(reason.into())));
    }
    let remapping = |state| gpus_with(host, device::GPU_REMAPPING, |it| it == state);
    let with_errors = gpus_with(host, device::GPU_ECC_ERRORS, |count| count != "0");
    let fault = |gpus: Option<Gpus>, severity, what: &str, remedy, key| {
        let gpus = gpus?;
        let fix = if remedy == Remedy::Drain {
            "Drain the node, and have the GPU replaced."
        } else {
            "Drain the node, and reset the GPU or reboot. If the errors return, have the GPU replaced."
        };
        let fault = Fault::new(severity, format!("{} {what}", gpus.have()), fix);
        let fault = fault.sign("GPU memory").remedy(remedy);
        Some(fault.on(key).on_devices(gpus.indexes(), key))
    };
    let faults = [
        fault(
            remapping("failed"),
            Error,
            "failed to remap a faulty row of memory",
            Remedy::Drain,
            host::GPU_REMAPPING,
        ),
        fault(
            remapping("threshold"),
            Error,
            "passed the threshold of uncorrected errors in SRAM",
            Remedy::Drain,
            host::GPU_REMAPPING,
        ),
        fault(
            with_errors,
            Error,
            "had uncorrected memory errors since the last reset",
            Remedy::ResetGpu,
            host::GPU_ECC_ERRORS,
        ),
        fault(
            remapping("pending"),
            Warning,
            "a faulty row of memory that is remapped only at the next reset",
            Remedy::ResetGpu,
            host::GPU_REMAPPING,
        ),
    ];
    // The gravest says what to do, and the others follow from the same row.
    Ok(faults.into_iter().flatten().take(1).collect())
}

/// AMD publishes no limit for the count, which may be old.
fn of_amd(host: &Exam) -> Vec<Fault> {
    let logged = events::faults(host, "gpu-memory");
    let counted = gpus_with(host, device::GPU_ECC_ERRORS, |count| count != "0");
    match counted.filter(|_| logged.is_empty()) {
        Some(gpus) => {
            let message = format!("{} had uncorrected memory errors", gpus.have());
            let fault = Fault::new(Info, message, "If the count rises, drain the node.");
            vec![fault.on_devices(gpus.indexes(), device::GPU_ECC_ERRORS)]
        }
        None => logged,
    }
}

/// The kernel names the cgroup of the process that it kills, as in `/slurm/job_7/step_0`.
fn logged_kill(rank: &Exam) -> Option<Timestamp> {
    let of_slurm = rank
        .glance(SLURM_JOB_ID)
        .value()
        .map(|id| format!("job_{id}"));
    let id = rank.glance(CGROUP_ID).value().or(of_slurm.as_deref())?;
    let own_step = rank.glance(SLURM_STEP_ID).number();
    let is_its_own = |path: &str| {
        let mut parts = path.split(['/', '-', '.', ':']);
        let step = parts
            .clone()
            .find_map(|part| part.strip_prefix("step_")?.parse::<u64>().ok());
        let is_of_another_step = step.zip(own_step).is_some_and(|(step, own)| step != own);
        parts.any(|part| part == id) && !is_of_another_step
    };
    let mut newest_first = events::open(rank, "oom-kill").into_iter().rev();
    let kill = newest_first.find(|it| it.meaning.cgroup.is_some_and(is_its_own))?;
    Some(kill.event.at)
}

/// Without a cgroup of the job's own, the log does not tell whose process was killed.
fn host_ran_out(rank: &Exam) -> Option<Fault> {
    let kills = events::open(rank, "oom-kill");
    let is_host_wide = |it: &&Logged| {
        it.event
            .text
            .starts_with("oom-kill:constraint=CONSTRAINT_NONE")
    };
    let kill = kills
        .iter()
        .rfind(is_host_wide)
        .filter(|it| it.severity > Info)?;
    let message = format!(
        "its host ran out of memory at {}, and killed a process",
        kill.event.at
    );
    let fix = "See whether that was one of the job's. If so, have the job use less memory, and restart it.";
    Some(Fault::new(Info, message, fix).found(&kill.event.text))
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
    let by_age = |at| {
        if events::is_recent(rank, at) {
            Warning
        } else {
            Info
        }
    };
    if let Some(at) = logged_kill(rank) {
        let message =
            format!("the kernel killed one of its processes for lack of memory at {at}{at_limit}");
        let command = rank.host().command("sudo dmesg -T | grep oom-kill");
        return Ok(vec![Fault::new(by_age(at), message, fix).verify(command)]);
    }
    let restart = rank.optional(MEMORY_OOM_RESTART);
    if !restart.is_present() {
        return Ok(Vec::from_iter(host_ran_out(rank)));
    }
    let at: Timestamp = restart.parsed("a time", |text| text.parse().ok())?;
    let message =
        format!("its container was killed for lack of memory at {at}, and restarted{at_limit}");
    Ok(vec![
        Fault::new(by_age(at), message, fix).on(MEMORY_OOM_RESTART),
    ])
}
