//! One container's workload, from what pod exec saw inside it and what the host saw of it.

use super::found::{self, Found};
use crate::model::catalog::workload;
use crate::model::{Attempt, Container, Fact, Process, Reading, Role, SeenProcess};

/// Why one reading does not show the container's workload.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Unseen {
    #[error("{0}")]
    NotRead(String),
    #[error("exec: its processes run as a user whom the container's own may not read")]
    DeniedInside,
    #[error("its processes may not be read{0}")]
    Denied(String),
    #[error("none of its processes was found; it may just have ended")]
    Ended,
}

/// The workload, or why each route did not show it.
pub fn workload(
    container: &Container,
    by_exec: Option<&Attempt>,
    by_host: Option<&Attempt>,
) -> Result<Found, Vec<Unseen>> {
    let inside = by_exec.map(|attempt| find(attempt, None));
    let outside = by_host.map(|attempt| find(attempt, Some(&container.id)));
    let mut views = Vec::new();
    let mut reasons = Vec::new();
    for outcome in inside.into_iter().chain(outside) {
        match outcome {
            Ok(found) => views.push(found),
            Err(reason) => reasons.push(reason),
        }
    }
    reasons.dedup();
    // An observation from either side comes before a prediction.
    views.sort_by_key(|found| found.first_rank().is_none());
    let mut views = views.into_iter();
    let mut best = views.next().ok_or(reasons)?;
    if let Some(other) = views.next() {
        complete(&mut best, &other);
    }
    Ok(best)
}

/// Takes from the other view what the best one lacks.
fn complete(best: &mut Found, other: &Found) {
    for process in &mut best.processes {
        let is_same = |theirs: &&Process| theirs.pid == process.pid && theirs.role == process.role;
        if let Some(theirs) = other.processes.iter().find(is_same) {
            process.host_pid = process.host_pid.or(theirs.host_pid);
            process.rank = process.rank.or(theirs.rank);
            if process.role == Role::Rank {
                process.facts.fill_from(&theirs.facts);
            }
        }
    }
    if best.first_rank().is_some() {
        best.roll_up();
    } else {
        best.facts.fill_from(&other.facts);
    }
}

/// `id` is None for a reading from inside the container.
fn find(attempt: &Attempt, id: Option<&String>) -> Result<Found, Unseen> {
    let reading = attempt
        .as_ref()
        .map_err(|failure| Unseen::NotRead(failure.what.clone()))?;
    let is_denied = reading
        .denied_containers
        .iter()
        .any(|denied| denied == id.map_or("", String::as_str));
    let is_its = |group: &&Vec<SeenProcess>| {
        id.is_none()
            || group
                .iter()
                .any(|process| process.container_id.as_ref() == id)
    };
    let candidates = reading
        .groups
        .iter()
        .filter(is_its)
        .filter_map(|group| found::in_container(group));
    let best = candidates.max_by_key(|found| {
        let first_rank = found.first_rank();
        (
            first_rank.is_some_and(|rank| rank.facts.value(workload::NCCL_VERSION).is_some()),
            first_rank.is_some(),
        )
    });
    match (best, &reading.unfinished) {
        // A process that may not be read may be the workload, and a prediction would stand in for it unnoticed.
        (Some(best), _) if best.first_rank().is_some() || !is_denied => Ok(best),
        (_, Some(reason)) => Err(Unseen::NotRead(reason.clone())),
        _ if is_denied && id.is_none() => Err(Unseen::DeniedInside),
        _ if is_denied || reading.hidden_processes => Err(Unseen::Denied(how_to_get_root(reading))),
        _ => Err(Unseen::Ended),
    }
}

pub fn how_to_get_root(reading: &Reading) -> String {
    reading
        .without_root
        .as_ref()
        .map_or("; pass --sudo".into(), |why| format!(" ({why})"))
}

/// How `nvidia-smi` did inside the container. Where the host answered, an exec that was cut short
/// costs only this look from inside, and that is listed as not checked.
pub fn nvidia_smi(by_exec: Option<&Attempt>, host_answered: bool) -> Option<Fact> {
    let reading = by_exec?.as_ref().ok()?;
    if reading.nvidia_smi.is_some() || host_answered {
        reading.nvidia_smi.clone()
    } else {
        reading.problem.clone().map(Fact::unknown)
    }
}
