//! Accelerators that a job was given, and that something else holds.

use super::exam::Exam;
use super::fault::{Fault, Outcome, applies_if};
use super::rule::{Check, Rule};
use crate::judge::blame::Blame;
use crate::model::Severity::Warning;
use crate::model::catalog::workload::DEVICES_TAKEN;

pub const RULES: &[Rule] = &[Rule {
    id: "device-held",
    fires: "A process outside the job holds a GPU or a TPU chip that the job was given",
    why: "The job runs out of GPU memory or is slowed, and a TPU that is in use cannot be opened at all.",
    blame: Blame::BROKEN_NODE,
    check: Check::Rank(held),
}];

fn held(rank: &Exam) -> Outcome {
    let host = rank.host();
    applies_if(rank.node().has_answered())?;
    let taken = rank.evidence(DEVICES_TAKEN)?.text()?;
    let fix = "If that process is left over from an earlier run, end it. If not, ask its owner to move it. Then restart the job.";
    let fault = Fault::new(Warning, taken, fix)
        .on(DEVICES_TAKEN)
        .expected("absent");
    Ok(vec![fault.verify(host.command(
        "sudo fuser -v /dev/nvidia[0-9]* /dev/accel* /dev/vfio/*",
    ))])
}
