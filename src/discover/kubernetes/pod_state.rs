//! How a pod is doing, by its status and its containers'.

use k8s_openapi::api::core::v1 as core;

use crate::model::JobState;

/// A pod's state and the reason for it. `holders` are those of `all` its containers that hold a device.
pub fn of(
    pod: &core::PodStatus,
    holders: &[&core::ContainerStatus],
    all: &[&core::ContainerStatus],
    are_running: bool,
    is_terminating: bool,
    always_restarts: bool,
) -> (JobState, Option<String>) {
    if pod.phase.as_deref() == Some("Succeeded") && !is_terminating {
        return (JobState::Finished, None);
    }
    if let Some(disruption) = condition(pod, "DisruptionTarget")
        && disruption.status == "True"
    {
        return (
            JobState::Preempted,
            joined(disruption.reason.as_deref(), disruption.message.as_deref()),
        );
    }
    let (state, reason) = progress(pod, holders, all, are_running);
    let has_finished = state == JobState::Finished;
    if is_terminating && !has_finished {
        (JobState::Stopping, Some("being deleted".into()))
    } else if has_finished && always_restarts && !is_terminating {
        (
            JobState::Starting,
            Some("restarting after it exited with code 0".into()),
        )
    } else {
        (state, reason)
    }
}

pub fn condition<'a>(pod: &'a core::PodStatus, kind: &str) -> Option<&'a core::PodCondition> {
    pod.conditions
        .iter()
        .flatten()
        .find(|condition| condition.type_ == kind)
}

pub fn running_id(status: &core::ContainerStatus) -> Option<String> {
    status.state.as_ref()?.running.as_ref()?;
    Some(
        status
            .container_id
            .as_deref()
            .and_then(|id| id.rsplit('/').next())
            .unwrap_or(&status.name)
            .into(),
    )
}

fn last_exit(status: &core::ContainerStatus) -> Option<&core::ContainerStateTerminated> {
    [&status.state, &status.last_state]
        .into_iter()
        .flatten()
        .find_map(|state| state.terminated.as_ref())
}

pub fn ran_out_of_memory(status: &core::ContainerStatus) -> Option<jiff::Timestamp> {
    let exit = last_exit(status).filter(|exit| exit.reason.as_deref() == Some("OOMKilled"))?;
    Some(exit.finished_at.as_ref()?.0)
}

/// Whether a container has failed, and is down or only just up again. A restart long ago is no trouble.
pub fn is_crashing(status: &core::ContainerStatus) -> bool {
    let just_restarted = status
        .state
        .as_ref()
        .and_then(|state| state.running.as_ref()?.started_at.as_ref())
        .is_some_and(|started| jiff::Timestamp::now().duration_since(started.0).as_secs() < 60);
    last_exit(status).is_some_and(|exit| exit.exit_code != 0)
        && (running_id(status).is_none() || just_restarted)
}

fn exit_reason(status: &core::ContainerStatus) -> Option<String> {
    let exit = last_exit(status)?;
    Some(format!(
        "{} (exit code {})",
        exit.reason.as_deref().unwrap_or("Error"),
        exit.exit_code
    ))
}

fn joined(reason: Option<&str>, message: Option<&str>) -> Option<String> {
    let parts: Vec<&str> = [reason, message]
        .into_iter()
        .flatten()
        .filter(|part| !part.is_empty())
        .collect();
    (!parts.is_empty()).then(|| parts.join(": "))
}

fn progress(
    pod: &core::PodStatus,
    holders: &[&core::ContainerStatus],
    all: &[&core::ContainerStatus],
    are_running: bool,
) -> (JobState, Option<String>) {
    let failed = |statuses: &[&core::ContainerStatus]| {
        statuses
            .iter()
            .find(|status| is_crashing(status))
            .and_then(|status| exit_reason(status))
    };
    let has_exited = |status: &&core::ContainerStatus| {
        status
            .state
            .as_ref()
            .is_some_and(|state| state.terminated.is_some())
    };
    let waiting = holders.iter().chain(all).filter_map(|status| {
        Some((
            status,
            status.state.as_ref()?.waiting.as_ref()?.reason.as_deref()?,
        ))
    });
    // An init container's trouble says more than the others' "PodInitializing".
    let waiting = waiting.min_by_key(|(_, reason)| *reason == "PodInitializing");
    match (pod.phase.as_deref(), waiting) {
        (Some("Succeeded"), _) => (JobState::Finished, None),
        (Some("Failed"), _)
            if matches!(
                pod.reason.as_deref(),
                Some("Evicted" | "Preempting" | "Shutdown" | "NodeShutdown" | "Terminated")
            ) =>
        {
            (
                JobState::Preempted,
                joined(pod.reason.as_deref(), pod.message.as_deref()),
            )
        }
        (Some("Failed"), _) => (
            JobState::Failed,
            joined(pod.reason.as_deref(), pod.message.as_deref())
                .or_else(|| failed(holders))
                .or_else(|| failed(all)),
        ),
        (Some("Unknown"), _) => (
            JobState::Unknown,
            joined(pod.reason.as_deref(), pod.message.as_deref()),
        ),
        _ if are_running => (JobState::Running, None),
        (_, Some((status, reason))) => (
            JobState::Starting,
            Some(
                exit_reason(status)
                    .map_or(reason.into(), |exit| format!("{reason}; last exit: {exit}")),
            ),
        ),
        // A sidecar can keep the pod running after its work has ended.
        _ if holders.iter().any(has_exited) => match failed(holders) {
            Some(exit) if holders.iter().any(|status| status.restart_count > 0) => (
                JobState::Starting,
                Some(format!("restarting; last exit: {exit}")),
            ),
            Some(exit) => (JobState::Failed, Some(exit)),
            None if holders.iter().all(has_exited) => (JobState::Finished, None),
            None => (JobState::Running, None),
        },
        _ => (JobState::Starting, None),
    }
}

pub fn has_ended(state: JobState) -> bool {
    matches!(state, JobState::Finished | JobState::Failed)
}
