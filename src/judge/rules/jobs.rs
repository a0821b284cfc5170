//! Jobs that wait, or were pushed out. Any busy cluster has some, so they are info unless `--job` names them.

use super::{Check, Exam, Fault, Rule, only_if};
use crate::judge::ledger::Subject;
use crate::model::text::shell_word;
use crate::model::{Capacity, Job, JobState, Severity};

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

fn report(exam: &mut Exam, job: &Job, message: String, fix: &str) -> Option<()> {
    let member = job
        .members
        .iter()
        .find(|member| member.state != JobState::Running)
        .map(|member| member.name.as_str());
    let verify = match (job.id.strip_prefix("slurm:"), job.namespace.as_deref()) {
        (Some(number), _) => format!("scontrol show job {}", shell_word(number)),
        (None, namespace) => {
            let object = member.map_or_else(
                || format!("{}/{}", job.kind.to_lowercase(), job.name),
                |pod| format!("pod/{pod}"),
            );
            exam.kubectl(&["describe", "-n", namespace.unwrap_or("default"), &object])
        }
    };
    let severity = if exam.is_focus(job) {
        Severity::Error
    } else {
        Severity::Info
    };
    exam.report(Fault::new(severity, message, fix).verify(verify))
}

fn unschedulable(exam: &mut Exam, job: &Job, _: &[Subject]) -> Option<()> {
    let waiting = job.unschedulable.as_ref()?;
    let (verdict, fix) = match &waiting.capacity {
        Some(Capacity {
            resource,
            asked,
            largest,
        }) => {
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
        None => (
            "is waiting".into(),
            "Read the scheduler's reason, and change what the job asks for.",
        ),
    };
    report(
        exam,
        job,
        format!("{verdict}. The scheduler says: {}", waiting.message),
        fix,
    )
}

fn preempted(exam: &mut Exam, job: &Job, _: &[Subject]) -> Option<()> {
    only_if(job.state == JobState::Preempted)?;
    let message = format!(
        "was preempted: {}",
        job.reason.as_deref().unwrap_or("no reason was given")
    );
    report(
        exam,
        job,
        message,
        "Resume it from its last checkpoint. To prevent it, raise its priority or avoid spot nodes.",
    )
}
