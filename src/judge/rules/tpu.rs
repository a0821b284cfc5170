//! What the Cloud TPU API says of a TPU.

use jiff::Timestamp;

use super::exam::Exam;
use super::fault::{Fault, HEALTHY, Outcome, Stop, applies_if};
use super::rule::{Check, Rule};
use crate::judge::blame::Blame;
use crate::judge::verify::describe_tpu;
use crate::model::Severity::{Error, Warning};
use crate::model::catalog::host::{
    TPU_HEALTH, TPU_MAINTENANCE, TPU_OOM_HBM, TPU_OOM_RUNTIME, TPU_STATE,
};
use crate::model::{Key, Unit, tpu};

/// Each kind of memory: its fact, its name, and what to do when it runs out.
const MEMORIES: [(&Key, &str, &str); 2] = [
    (
        TPU_OOM_RUNTIME,
        "the TPU runtime",
        "Lower the host's memory use, such as the input pipeline's buffers.",
    ),
    (
        TPU_OOM_HBM,
        "the TPU's HBM",
        "Lower the batch size, or shard the model over more chips.",
    ),
];

pub const RULES: &[Rule] = &[
    Rule {
        id: "tpu-unhealthy",
        fires: "A Cloud TPU's health is bad, it is under maintenance, or it is preempted, terminated or beyond repair",
        why: "Its workers cannot run a job.",
        blame: Blame::SICK_NODE.within(Unit::Accelerators),
        check: Check::Host(unhealthy),
    },
    Rule {
        id: "tpu-oom",
        fires: "Its runtime (`tpu.oom_runtime`) or its HBM (`tpu.oom_hbm`) ran out of memory in the last 90 s",
        why: "The program has crashed, and the same program will do so again.",
        blame: Blame::BROKEN_JOB,
        check: Check::Host(out_of_memory),
    },
];

fn unhealthy(host: &Exam) -> Outcome {
    applies_if(host.node().facts.lists(TPU_STATE))?;
    let state = host.need(TPU_STATE)?.text()?;
    let health = host.need(TPU_HEALTH)?.fact.value().unwrap_or_default();
    let under_maintenance = |key, sign: &str| {
        let message = format!("the TPU is under maintenance ({sign})");
        let fix = "Wait with `goldiff tpu wait`, then resume from a checkpoint.";
        Fault::new(Warning, message, fix).on(key)
    };
    let fault = if tpu::is_final(state) || state == "UNKNOWN" {
        let fix = "Delete it and create it again; it does not come back by itself.";
        Fault::new(Error, format!("the TPU is {state}"), fix).on(TPU_STATE)
    } else if state == "REPAIRING" {
        under_maintenance(TPU_STATE, state)
    } else if health == "UNHEALTHY_MAINTENANCE" {
        under_maintenance(TPU_HEALTH, health)
    } else if health == "TIMEOUT" || health.starts_with("UNHEALTHY") {
        let fix = "Look at its logs, and stop and start it if it stays so.";
        Fault::new(Error, format!("the TPU's health is {health}"), fix)
            .on(TPU_HEALTH)
            .expected("HEALTHY")
    } else if let Some(announced) = host.optional(TPU_MAINTENANCE).fact.value()
        && announced.contains("ONGOING")
    {
        under_maintenance(TPU_MAINTENANCE, announced)
    } else if health.is_empty() && state == "READY" {
        let reason = "the Cloud TPU API does not state its health";
        return Err(Stop::NotCovered(reason.into()));
    } else {
        return HEALTHY;
    };
    Ok(vec![fault.verify(describe_tpu(host.node()))])
}

fn out_of_memory(host: &Exam) -> Outcome {
    applies_if(host.node().facts.lists(TPU_STATE))?;
    let mut faults = Vec::new();
    for (key, memory, fix) in MEMORIES {
        let Some(at) = host.go_on(last_ran_out(host, key)) else {
            continue;
        };
        if host.case.taken_at.duration_since(at) <= tpu::OOM_WINDOW {
            let fault = Fault::new(Error, format!("{memory} ran out of memory at {at}"), fix);
            faults.push(fault.on(key).verify(describe_tpu(host.node())));
        }
    }
    Ok(faults)
}

fn last_ran_out(host: &Exam, key: &'static Key) -> Result<Timestamp, Stop> {
    host.need(key)?.parsed("a time", |text| text.parse().ok())
}
