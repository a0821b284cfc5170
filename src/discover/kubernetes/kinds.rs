//! The kinds of job, and how each one's status reads. One row a kind.

use serde_json::Value;

use crate::model::JobState::{self, Failed, Finished, Running, Starting, Stopping, Suspended};

type Meanings = &'static [(&'static str, JobState)];

pub struct Kind {
    pub group: &'static str,
    #[expect(clippy::struct_field_names, reason = "Kubernetes calls it so")]
    pub kind: &'static str,
    /// Fields of the status with their values. The first that matches counts, before any condition.
    phases: &'static [(&'static str, Meanings)],
    /// The first that is true counts.
    conditions: Meanings,
    /// Where no condition says "running": a list in the status, or the status itself, whose `ready` counts do.
    ready_in: Option<&'static str>,
}

const KUBEFLOW: Meanings = &[
    ("Succeeded", Finished),
    ("Failed", Failed),
    ("Suspended", Suspended),
    ("Restarting", Starting),
    ("Running", Running),
    ("Created", Starting),
];

#[rustfmt::skip]
pub const KINDS: &[Kind] = &[
    Kind { group: "batch", kind: "Job", phases: &[], ready_in: Some(""),
        conditions: &[("Complete", Finished), ("Failed", Failed), ("FailureTarget", Stopping), ("SuccessCriteriaMet", Stopping), ("Suspended", Suspended)] },
    Kind { group: "jobset.x-k8s.io", kind: "JobSet", ready_in: Some("/replicatedJobsStatus"),
        phases: &[("/terminalState", &[("Completed", Finished), ("Failed", Failed)])],
        conditions: &[("Completed", Finished), ("Failed", Failed), ("Suspended", Suspended), ("RestartingJobSet", Starting), ("StartupPolicyInProgress", Starting)] },
    Kind { group: "leaderworkerset.x-k8s.io", kind: "LeaderWorkerSet", phases: &[], ready_in: None,
        conditions: &[("Available", Running), ("UpdateInProgress", Starting), ("Progressing", Starting)] },
    Kind { group: "kubeflow.org", kind: "PyTorchJob", phases: &[], conditions: KUBEFLOW, ready_in: None },
    Kind { group: "kubeflow.org", kind: "MPIJob", phases: &[], conditions: KUBEFLOW, ready_in: None },
    Kind { group: "trainer.kubeflow.org", kind: "TrainJob", phases: &[], ready_in: Some("/jobsStatus"),
        conditions: &[("Complete", Finished), ("Failed", Failed), ("Suspended", Suspended)] },
    // "Complete" says only that Ray is done with it: the job's own status tells how it went.
    Kind { group: "ray.io", kind: "RayJob", conditions: &[], ready_in: None, phases: &[
        ("/jobDeploymentStatus", &[("Suspended", Suspended), ("Suspending", Stopping), ("Retrying", Starting), ("Failed", Failed), ("ValidationFailed", Failed)]),
        ("/jobStatus", &[("SUCCEEDED", Finished), ("FAILED", Failed), ("STOPPED", Failed), ("RUNNING", Running), ("PENDING", Starting)]),
        ("/jobDeploymentStatus", &[("Complete", JobState::Unknown)])] },
    Kind { group: "batch.volcano.sh", kind: "Job", conditions: &[], ready_in: None, phases: &[("/state/phase", &[
        ("Pending", Starting), ("Restarting", Starting), ("Running", Running), ("Completing", Stopping), ("Aborting", Stopping),
        ("Terminating", Stopping), ("Completed", Finished), ("Aborted", Failed), ("Terminated", Failed), ("Failed", Failed)])] },
];

/// The words that kinds outside the table use, for a phase or for a condition.
const USUAL_WORDS: Meanings = &[
    ("Succeeded", Finished),
    ("Complete", Finished),
    ("Completed", Finished),
    ("Finished", Finished),
    ("Failed", Failed),
    ("Error", Failed),
    ("Suspended", Suspended),
    ("Paused", Suspended),
    ("Preempted", JobState::Preempted),
    ("Evicted", JobState::Preempted),
    ("Running", Running),
    ("Ready", Running),
    ("Available", Running),
    ("Active", Running),
    ("Pending", Starting),
    ("Created", Starting),
    ("Starting", Starting),
    ("Queued", Starting),
    ("Restarting", Starting),
    ("Terminating", Stopping),
    ("Stopping", Stopping),
];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Standing {
    pub state: JobState,
    pub reason: Option<String>,
    pub is_restarting: bool,
}

pub fn find(group: &str, kind: &str) -> Option<&'static Kind> {
    KINDS
        .iter()
        .find(|known| known.group == group && known.kind == kind)
}

pub fn standing(group: &str, kind: &str, object: &Value) -> Standing {
    let status = &object["status"];
    let mut true_conditions: Vec<&Value> = status["conditions"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|condition| condition["status"] == "True")
        .collect();
    let meaning = |meanings: Meanings, word: &Value| {
        meanings.iter().copied().find(|(known, _)| {
            word.as_str()
                .is_some_and(|word| word.eq_ignore_ascii_case(known))
        })
    };
    let details = status
        .get("state")
        .filter(|state| state.is_object())
        .unwrap_or(status);
    let row = find(group, kind);
    let found = if let Some(row) = row {
        let by_phase = row
            .phases
            .iter()
            .find_map(|(field, meanings)| meaning(meanings, status.pointer(field)?));
        let condition = |word: &str| {
            true_conditions
                .iter()
                .copied()
                .find(|condition| condition["type"] == word)
        };
        let by_condition = || {
            row.conditions
                .iter()
                .find_map(|(word, state)| Some(((*word, *state), condition(word)?)))
        };
        by_phase
            .map(|phase| (phase, condition(phase.0).unwrap_or(details)))
            .or_else(by_condition)
    } else {
        true_conditions.sort_by_key(|condition| condition["lastTransitionTime"].as_str());
        let by_phase = [
            &status["phase"],
            &status["state"],
            &status["state"]["phase"],
        ]
        .into_iter()
        .find_map(|word| meaning(USUAL_WORDS, word));
        by_phase.map(|phase| (phase, details)).or_else(|| {
            true_conditions
                .iter()
                .rev()
                .find_map(|condition| Some((meaning(USUAL_WORDS, &condition["type"])?, *condition)))
        })
    };
    let is_suspended =
        object["spec"]["suspend"] == true || object["spec"]["runPolicy"]["suspend"] == true;
    match found {
        Some(((word, state), details))
            if !is_suspended || matches!(state, Finished | Failed | Suspended | Stopping) =>
        {
            let told: Vec<&str> = ["reason", "message"]
                .into_iter()
                .filter_map(|field| details[field].as_str())
                .filter(|text| !text.is_empty())
                .collect();
            let reason = (!matches!(state, Running)).then(|| {
                if told.is_empty() {
                    word.into()
                } else {
                    told.join(": ")
                }
            });
            Standing {
                state,
                reason,
                is_restarting: word.starts_with("Restarting") || word == "Retrying",
            }
        }
        _ if is_suspended => Standing {
            state: Suspended,
            reason: Some("its spec suspends it".into()),
            is_restarting: false,
        },
        _ => Standing {
            state: row.map_or(JobState::Unknown, |row| {
                if is_ready(row, status) {
                    Running
                } else {
                    Starting
                }
            }),
            ..Standing::default()
        },
    }
}

fn is_ready(row: &Kind, status: &Value) -> bool {
    let counts = row.ready_in.and_then(|field| status.pointer(field));
    let counts = counts.map_or(&[][..], |counts| {
        counts
            .as_array()
            .map_or(std::slice::from_ref(counts), Vec::as_slice)
    });
    counts
        .iter()
        .any(|count| count.get("ready").unwrap_or(&count["active"]).as_u64() > Some(0))
}
