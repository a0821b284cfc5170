//! What the Cloud TPU API says of a TPU.

use jiff::{SignedDuration, Timestamp};

use super::{Check, Exam, Fault, Rule, only_if};
use crate::model::Severity::{Error, Warning};
use crate::model::text::shell_word;
use crate::model::tpu;

pub const RULES: &[Rule] = &[
    Rule {
        id: "tpu-unhealthy",
        fires: "A Cloud TPU's health is bad, it is under maintenance, or it is preempted, terminated or beyond repair",
        why: "Its workers cannot run a job.",
        check: Check::Host(unhealthy),
    },
    Rule {
        id: "tpu-oom",
        fires: "Its runtime (`tpu.oom_runtime`) or its HBM (`tpu.oom_hbm`) ran out of memory in the last 90 s",
        why: "The program has crashed, and the same program will do so again.",
        check: Check::Host(out_of_memory),
    },
];

/// The source of each of the API's facts is the TPU's full name.
fn describe(exam: &Exam) -> String {
    format!(
        "gcloud compute tpus tpu-vm describe {}",
        shell_word(exam.hint("tpu.state").origin())
    )
}

fn unhealthy(exam: &mut Exam) -> Option<()> {
    only_if(exam.node().facts.lists("tpu.state"))?;
    let (state, health) = (
        exam.need("tpu.state")?.value()?,
        exam.need("tpu.health")?.value().unwrap_or_default(),
    );
    if health.is_empty() && state == "READY" {
        exam.not_checked("the Cloud TPU API does not state its health".into());
    }
    let fault = if tpu::is_final(state) || state == "UNKNOWN" {
        Fault::new(
            Error,
            format!("the TPU is {state}"),
            "Delete it and create it again; it does not come back by itself.",
        )
        .on("tpu.state")
    } else if state == "REPAIRING" || health == "UNHEALTHY_MAINTENANCE" {
        let key = if state == "REPAIRING" {
            "tpu.state"
        } else {
            "tpu.health"
        };
        Fault::new(
            Warning,
            format!("the TPU is under maintenance ({})", exam.peek(key).value()?),
            "Wait with `goldiff tpu wait`, then resume from a checkpoint.",
        )
        .on(key)
    } else if health == "TIMEOUT" || health.starts_with("UNHEALTHY") {
        Fault::new(
            Error,
            format!("the TPU's health is {health}"),
            "Look at its logs, and stop and start it if it stays so.",
        )
        .on("tpu.health")
        .expected("HEALTHY")
    } else {
        let maintenance = exam
            .peek("tpu.maintenance")
            .value()
            .filter(|text| text.contains("ONGOING"))?;
        Fault::new(
            Warning,
            format!("the TPU is under maintenance ({maintenance})"),
            "Wait with `goldiff tpu wait`, then resume from a checkpoint.",
        )
        .on("tpu.maintenance")
    };
    let verify = describe(exam);
    exam.report(fault.verify(verify))
}

fn out_of_memory(exam: &mut Exam) -> Option<()> {
    only_if(exam.node().facts.lists("tpu.state"))?;
    let kinds = [
        (
            "tpu.oom_runtime",
            "the TPU runtime",
            "Lower the host's memory use, such as the input pipeline's buffers.",
        ),
        (
            "tpu.oom_hbm",
            "the TPU's HBM",
            "Lower the batch size, or shard the model over more chips.",
        ),
    ];
    for (key, what, fix) in kinds {
        let Some(at) = exam
            .need(key)
            .and_then(|fact| fact.value()?.parse::<Timestamp>().ok())
        else {
            continue;
        };
        let age: SignedDuration = exam.ledger.snapshot.taken_at.duration_since(at);
        if age <= tpu::OOM_WINDOW {
            let verify = describe(exam);
            exam.report(
                Fault::new(Error, format!("{what} ran out of memory at {at}"), fix)
                    .on(key)
                    .verify(verify),
            );
        }
    }
    Some(())
}
