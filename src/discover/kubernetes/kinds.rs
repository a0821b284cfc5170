//! The kinds of job, and how each one's status reads. One row a kind.

use serde_json::Value;

use crate::model::JobState::{self, Failed, Finished, Running, Starting, Stopping, Suspended};

type Meanings = &'static [(&'static str, JobState)];

pub struct JobKind {
    pub group: &'static str,

    pub kind: &'static str,
    /// Fields of the status with their values. The first that matches counts, before any condition.
    phases: &'static [(&'static str, Meanings)],
    /// Types of condition. The first that is true counts.
    conditions: Meanings,
    /// For a kind with no condition that says "running": where its status counts the ready pods.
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
pub const KINDS: &[JobKind] = &[
    JobKind { group: "batch", kind: "Job", phases: &[], ready_in: Some(""),
        conditions: &[("Complete", Finished), ("Failed", Failed), ("FailureTarget", Stopping), ("SuccessCriteriaMet", Stopping), ("Suspended", Suspended)] },
    JobKind { group: "jobset.x-k8s.io", kind: "JobSet", ready_in: Some("/replicatedJobsStatus"),
        phases: &[("/terminalState", &[("Completed", Finished), ("Failed", Failed)])],
        conditions: &[("Completed", Finished), ("Failed", Failed), ("Suspended", Suspended), ("RestartingJobSet", Starting), ("StartupPolicyInProgress", Starting)] },
    JobKind { group: "leaderworkerset.x-k8s.io", kind: "LeaderWorkerSet", phases: &[], ready_in: None,
        conditions: &[("Available", Running), ("UpdateInProgress", Starting), ("Progressing", Starting)] },
    JobKind { group: "kubeflow.org", kind: "PyTorchJob", phases: &[], conditions: KUBEFLOW, ready_in: None },
    JobKind { group: "kubeflow.org", kind: "MPIJob", phases: &[], conditions: KUBEFLOW, ready_in: None },
    JobKind { group: "trainer.kubeflow.org", kind: "TrainJob", phases: &[], ready_in: Some("/jobsStatus"),
        conditions: &[("Complete", Finished), ("Failed", Failed), ("Suspended", Suspended)] },
    // "Complete" says only that Ray is done with it: the job's own status tells how it went.
    JobKind { group: "ray.io", kind: "RayJob", conditions: &[], ready_in: None, phases: &[
        ("/jobDeploymentStatus", &[("Suspended", Suspended), ("Suspending", Stopping), ("Retrying", Starting), ("Failed", Failed), ("ValidationFailed", Failed)]),
        ("/jobStatus", &[("SUCCEEDED", Finished), ("FAILED", Failed), ("STOPPED", Failed), ("RUNNING", Running), ("PENDING", Starting)]),
        ("/jobDeploymentStatus", &[("Complete", JobState::Unknown)])] },
    JobKind { group: "batch.volcano.sh", kind: "Job", conditions: &[], ready_in: None, phases: &[("/state/phase", &[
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

pub fn find(group: &str, kind: &str) -> Option<&'static JobKind> {
    KINDS
        .iter()
        .find(|known| known.group == group && known.kind == kind)
}

/// A phase or a condition whose meaning is known.
struct Statement<'a> {
    word: &'static str,
    state: JobState,
    /// The object that holds its reason and message.
    details: &'a Value,
}

pub fn standing(group: &str, kind: &str, object: &Value) -> Standing {
    let status = &object["status"];
    let row = find(group, kind);
    let statement = match row {
        Some(row) => statement_by_row(row, status),
        None => statement_in_usual_words(status),
    };
    let is_suspended =
        object["spec"]["suspend"] == true || object["spec"]["runPolicy"]["suspend"] == true;
    if let Some(statement) = statement {
        let outranks_suspension =
            matches!(statement.state, Finished | Failed | Suspended | Stopping);
        if !is_suspended || outranks_suspension {
            return statement.standing();
        }
    }
    if is_suspended {
        return Standing {
            state: Suspended,
            reason: Some("its spec suspends it".into()),
            is_restarting: false,
        };
    }
    let state = match row {
        Some(row) if is_ready(row, status) => Running,
        Some(_) => Starting,
        None => JobState::Unknown,
    };
    Standing {
        state,
        ..Standing::default()
    }
}

impl Statement<'_> {
    fn standing(&self) -> Standing {
        let told: Vec<&str> = ["reason", "message"]
            .into_iter()
            .filter_map(|field| self.details[field].as_str())
            .filter(|text| !text.is_empty())
            .collect();
        let reason = match self.state {
            Running => None,
            _ if told.is_empty() => Some(self.word.into()),
            _ => Some(told.join(": ")),
        };
        Standing {
            state: self.state,
            reason,
            is_restarting: self.word.starts_with("Restarting") || self.word == "Retrying",
        }
    }
}

fn statement_by_row<'a>(row: &JobKind, status: &'a Value) -> Option<Statement<'a>> {
    let condition =
        |word: &str| true_conditions(status).find(|condition| condition["type"] == word);
    let phase = row
        .phases
        .iter()
        .find_map(|(field, meanings)| meaning(meanings, status.pointer(field)?));
    if let Some((word, state)) = phase {
        let details = condition(word).unwrap_or(details_of_phase(status));
        return Some(Statement {
            word,
            state,
            details,
        });
    }
    row.conditions.iter().find_map(|&(word, state)| {
        let details = condition(word)?;
        Some(Statement {
            word,
            state,
            details,
        })
    })
}

/// For a kind outside the table: its phase, or else its latest condition with a known meaning.
fn statement_in_usual_words(status: &Value) -> Option<Statement<'_>> {
    let phases = [
        &status["phase"],
        &status["state"],
        &status["state"]["phase"],
    ];
    if let Some((word, state)) = phases
        .into_iter()
        .find_map(|phase| meaning(USUAL_WORDS, phase))
    {
        let details = details_of_phase(status);
        return Some(Statement {
            word,
            state,
            details,
        });
    }
    let mut conditions: Vec<&Value> = true_conditions(status).collect();
    conditions.sort_by_key(|condition| condition["lastTransitionTime"].as_str());
    conditions.into_iter().rev().find_map(|details| {
        let (word, state) = meaning(USUAL_WORDS, &details["type"])?;
        Some(Statement {
            word,
            state,
            details,
        })
    })
}

fn meaning(meanings: Meanings, word: &Value) -> Option<(&'static str, JobState)> {
    let word = word.as_str()?;
    meanings
        .iter()
        .copied()
        .find(|(known, _)| word.eq_ignore_ascii_case(known))
}

fn true_conditions(status: &Value) -> impl Iterator<Item = &Value> {
    let conditions = status["conditions"].as_array().into_iter().flatten();
    conditions.filter(|condition| condition["status"] == "True")
}

/// Volcano keeps the reason beside the phase, in `status.state`. Other kinds keep it in the status itself.
fn details_of_phase(status: &Value) -> &Value {
    if status["state"].is_object() {
        &status["state"]
    } else {
        status
    }
}

fn is_ready(row: &JobKind, status: &Value) -> bool {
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
