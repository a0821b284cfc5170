//! Jobs that wait, or were pushed out. Any busy cluster has some, so they are info unless `--job`
//! names them.

use super::exam::JobExam;
use super::fault::{Fault, HEALTHY, Outcome};
use super::rule::{Check, Rule};
use crate::model::text::shell_word;
use crate::model::{Capacity, JobState, Severity};

pub const RULES: &[Rule] = &[
    Rule {
        id: "job-unschedulable",
        fires: "The scheduler has no place for a job (info, unless `--job` names it)",
        why: "The job does not start until it has all of its nodes.",
        check: Check::Job(unschedulable),
    },
    Rule {
        id: "job-preempted",
        fires: "A job, or one of its pods, was preempted or evicted (info, unless `--job` names it)",
        why: "Its other ranks hang or fail, and it loses the work since its last checkpoint.",
        check: Check::Job(preempted),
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
    let not_running = job
        .members
        .iter()
        .find(|member| member.state != JobState::Running);
    let object = match not_running {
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

/// Whether the request can ever fit, and what to do about it.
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
            format!("cannot fit: it {asks}; no node that it selects has any"),
            "Correct its node selector, or add such nodes.",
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
