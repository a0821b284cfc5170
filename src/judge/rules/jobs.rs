//! Jobs that wait, were pushed out or have failed. Any busy cluster has some, so they are errors
//! only where `--job` names them.

use super::exam::JobExam;
use super::fault::{Fault, HEALTHY, Outcome, applies_if};
use super::rule::{Check, Rule};
use crate::judge::blame::Blame;
use crate::model::text::shell_word;
use crate::model::{Capacity, JobState, Severity, Unit};

pub const RULES: &[Rule] = &[
    Rule {
        id: "job-unschedulable",
        fires: "The scheduler has no place for a job (info, unless `--job` names it)",
        why: "The job does not start until it has all of its nodes.",
        blame: Blame::STUCK_JOB.within(Unit::Startup),
        check: Check::Job(unschedulable),
    },
    Rule {
        id: "job-preempted",
        fires: "A job, or one of its pods, was preempted or evicted (info, unless `--job` names it)",
        why: "Its other ranks hang or fail, and it loses the work since its last checkpoint.",
        blame: Blame::STUCK_JOB,
        check: Check::Job(preempted),
    },
    Rule {
        id: "job-failed",
        fires: "The job that `--job` names has failed",
        why: "Its ranks have ended, so nodes that look healthy now say nothing of how it ran.",
        blame: Blame::STUCK_JOB.within(Unit::Progress),
        check: Check::Job(failed),
    },
];

fn fault(exam: &JobExam, message: String, fix: &str) -> Fault {
    let severity = if exam.is_focus() {
        Severity::Error
    } else {
        Severity::Info
    };
    Fault::new(severity, message, fix).verify(describe(exam))
}

/// A command that has the scheduler describe the job, or its first pod that does not run.
fn describe(exam: &JobExam) -> String {
    let job = exam.job;
    if let Some(number) = job.id.slurm_number() {
        return format!("scontrol show job {}", shell_word(number));
    }
    let members = || job.members.iter();
    let most_telling = members()
        .find(|member| member.state == JobState::Failed)
        .or_else(|| members().find(|member| member.state != JobState::Running));
    // A group of bare pods has no object of its own.
    let stand_in = if job.kind == "PodGroup" {
        members().next()
    } else {
        None
    };
    let object = match most_telling.or(stand_in) {
        Some(pod) => format!("pod/{}", pod.name),
        None => format!("{}/{}", job.kind.to_lowercase(), job.name),
    };
    exam.kubectl(&["describe", "-n", exam.namespace(), &object])
}

fn unschedulable(exam: &JobExam) -> Outcome {
    let Some(waiting) = &exam.job.unschedulable else {
        return HEALTHY;
    };
    let (prospect, fix) = match &waiting.capacity {
        Some(capacity) => prospect(capacity),
        None => (
            "is waiting".into(),
            "Read the scheduler's reason, and change what the job asks for.",
        ),
    };
    let message = format!("{prospect}. The scheduler says: {}", waiting.message);
    Ok(vec![fault(exam, message, fix)])
}

/// Whether the request fits the nodes that are there, and what to do about it. A pool that is scaled
/// to zero has no nodes to tell by.
fn prospect(capacity: &Capacity) -> (String, &'static str) {
    let Capacity {
        resource,
        asked,
        largest,
    } = capacity;
    let devices = if resource.ends_with("/tpu") {
        "TPU chips"
    } else if resource.ends_with("gpu") {
        "GPUs"
    } else {
        resource
    };
    let asks = format!("asks for {asked} {devices}");
    match largest {
        0 => (
            format!("is waiting for a node: it {asks}; no node that it selects has any now"),
            "If an autoscaler adds such nodes, wait for it. If not, add them, or check what the job selects.",
        ),
        _ if asked > largest => (
            format!("can never fit: it {asks}; the largest node has {largest}"),
            "Ask for no more than one node has, and run more pods.",
        ),
        _ => (
            format!("is waiting, and can fit: it {asks}; the largest node has {largest}"),
            "Wait for other jobs to end, or add nodes.",
        ),
    }
}

fn preempted(exam: &JobExam) -> Outcome {
    if exam.job.state != JobState::Preempted {
        return HEALTHY;
    }
    let reason = exam.job.reason.as_deref().unwrap_or("no reason was given");
    let fix = "Resume it from its last checkpoint. To prevent it, raise its priority or avoid spot nodes.";
    Ok(vec![fault(exam, format!("was preempted: {reason}"), fix)])
}

/// Failed jobs stay listed for long, and their state already shows it, so only a named one is a finding.
fn failed(exam: &JobExam) -> Outcome {
    applies_if(exam.is_focus())?;
    if exam.job.state != JobState::Failed {
        return HEALTHY;
    }
    let reason = exam.job.reason.as_deref().unwrap_or("no reason was given");
    let fix = match exam.job.inquiry {
        Some(_) => {
            "Its logs name no cause that goldiff knows. Read their ends, and start the job again."
        }
        None => {
            "`goldiff why JOB` reads its logs for the rank that ended first. Then start the job again."
        }
    };
    Ok(vec![fault(exam, format!("has failed: {reason}"), fix)])
}
