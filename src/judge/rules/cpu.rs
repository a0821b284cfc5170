//! Jobs that their quota of CPU holds back.

use super::exam::Exam;
use super::fault::{Fault, Outcome, Stop, applies_if};
use super::rule::{Check, Rule};
use crate::judge::blame::Blame;
use crate::model::Severity::Info;
use crate::model::vitals::{CPU_PERIODS, CPU_THROTTLED_PERIODS};

pub const RULES: &[Rule] = &[Rule {
    id: "cpu-throttled",
    fires: "The job's cgroup was throttled in over a quarter of its CPU periods, between two reads or else since its start (info)",
    why: "Its data loaders and NCCL's threads stand still for part of each period, and the GPUs wait.",
    blame: Blame::ODD_JOB,
    check: Check::Rank(throttled),
}];

/// The limit and the weight of the alert `CPUThrottlingHigh` of github.com/kubernetes-monitoring/kubernetes-mixin.
const MOST_PERCENT: i64 = 25;

fn throttled(rank: &Exam) -> Outcome {
    let vitals = &rank.node().vitals;
    applies_if(!vitals.latest.is_empty())?;
    let id = rank
        .case
        .workload(rank.subject)
        .ok_or(Stop::DoesNotApply)?
        .id();
    let lately = vitals
        .rise(&id, CPU_THROTTLED_PERIODS)
        .zip(vitals.rise(&id, CPU_PERIODS));
    let ever = vitals
        .now(&id, CPU_THROTTLED_PERIODS)
        .zip(vitals.now(&id, CPU_PERIODS));
    let (throttled, all) = lately.or(ever).ok_or(Stop::DoesNotApply)?;
    applies_if(throttled.saturating_mul(100) > all.saturating_mul(MOST_PERCENT))?;
    let when = if lately.is_some() {
        "the last read"
    } else {
        "its start"
    };
    let message =
        format!("its CPU quota has stopped it in over a quarter of the periods since {when}");
    let fix = "Raise or remove the job's CPU limit, or use fewer data loaders.";
    let command = rank.command("cat /proc/PID/root/sys/fs/cgroup/cpu.stat");
    Ok(vec![Fault::new(Info, message, fix).verify(command)])
}
