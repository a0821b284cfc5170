//! One state for a job, from what its owner says and what its pods do.

use std::time::Duration;

use super::owner_tree::{OwnedPod, OwnerTree};
use super::pod_state::has_ended;
use super::reference::Reference;
use crate::model::Cohesion;
use crate::model::JobState::{
    self, Failed, Finished, Preempted, Running, Starting, Stopping, Suspended, Unknown,
};

/// A job that has its pods back still shows a preemption this long, so that nobody who watches misses it.
const SHOWN_AT_LEAST: Duration = Duration::from_secs(3);

/// The job's state, and the reason for it.
pub fn of(tree: &OwnerTree, top: &Reference) -> (JobState, Option<String>) {
    let standing = tree.top.map(|owner| &owner.standing);
    let owner_state = standing.map_or(Unknown, |standing| standing.state);
    let owner_reason = standing.and_then(|standing| standing.reason.clone());
    let reason_of = |pod: &OwnedPod| {
        let reason = pod.info.reason.as_ref()?;
        Some(if top.is_pod() {
            reason.clone()
        } else {
            format!("{}: {reason}", pod.name)
        })
    };
    let failed_pod_reason = || most_telling(tree, Failed).and_then(reason_of);
    let is_deleted = is_deleted(tree, top);

    if owner_state == Finished || (owner_state == Suspended && !is_deleted) {
        return (owner_state, owner_reason);
    }
    // Preempting a bare pod deletes it. Any other owner is deleted by a person.
    let was_deleted_by_hand = is_deleted && !top.is_bare();
    let failed_by_itself = owner_state == Failed && tree.count(Failed) > 0;
    if !was_deleted_by_hand
        && !failed_by_itself
        && let Some(pod) = preempted_pod(tree)
    {
        return (Preempted, reason_of(pod));
    }
    if owner_state == Failed {
        let reasons = owner_reason.into_iter().chain(failed_pod_reason());
        return (
            Failed,
            reasons.reduce(|first, second| format!("{first}; {second}")),
        );
    }
    if is_deleted {
        return (Failed, Some("deleted before it finished".into()));
    }
    if matches!(owner_state, Stopping | Preempted) {
        return (owner_state, owner_reason);
    }

    if top.is_pod_group() && has_lost_a_pod(tree) {
        return (Failed, failed_pod_reason());
    }

    let has_running_pod = running_pods(tree) > 0;
    // Replicas serve one by one, but ranks start together.
    let is_serving = has_running_pod && tree.cohesion != Cohesion::Ranks;
    if !is_serving && let Some(pod) = most_telling(tree, Starting) {
        return (Starting, reason_of(pod).or(owner_reason));
    }
    if tree.is_top_restarting() {
        return (owner_state, owner_reason);
    }
    if has_running_pod {
        return (Running, None);
    }
    if owner_state != Unknown {
        return (owner_state, owner_reason.or_else(failed_pod_reason));
    }
    match tree
        .pods
        .iter()
        .min_by_key(|pod| pod.info.state == Finished)
    {
        // Only a bare pod's end is its job's end: any other owner may start another pod.
        Some(pod) if top.is_bare() => (pod.info.state, reason_of(pod)),
        _ => (Unknown, owner_reason),
    }
}

/// Of the pods in a state, the one that best explains it: a crashing one, or else one with a reason.
fn most_telling<'t, 'a>(tree: &'t OwnerTree<'a>, state: JobState) -> Option<&'t OwnedPod<'a>> {
    let in_state = tree.pods.iter().filter(|pod| pod.info.state == state);
    in_state.max_by_key(|pod| (pod.info.is_restarting, pod.info.reason.is_some()))
}

/// Whether a pod of a group has failed, and no other has taken its place.
fn has_lost_a_pod(tree: &OwnerTree) -> bool {
    let sound = tree.active().count() + tree.count(Finished);
    let is_whole = tree.asked() > 0 && sound >= tree.asked();
    tree.count(Failed) > 0 && !is_whole
}

fn running_pods(tree: &OwnerTree) -> usize {
    tree.active()
        .filter(|pod| pod.info.state == Running)
        .count()
}

/// A preempted pod that the job has not yet recovered from, or only just.
fn preempted_pod<'t, 'a>(tree: &'t OwnerTree<'a>) -> Option<&'t OwnedPod<'a>> {
    let running = running_pods(tree);
    let has_recovered = running > 0
        && running + tree.count(Finished) >= tree.asked()
        && running == tree.active().count();
    let is_recent = |pod: &OwnedPod| match pod.gone_for {
        Some(age) => age < SHOWN_AT_LEAST,
        None => pod.info.is_terminating,
    };
    tree.pods
        .iter()
        .find(|pod| pod.info.state == Preempted && (!has_recovered || is_recent(pod)))
}

fn is_deleted(tree: &OwnerTree, top: &Reference) -> bool {
    if tree.top.is_some() {
        return tree.is_top_deleted;
    }
    let went_unfinished = |pod: &OwnedPod| {
        let is_going = pod.gone_for.is_some() || pod.info.is_terminating;
        is_going && !has_ended(pod.info.state)
    };
    top.is_bare() && tree.pods.iter().all(went_unfinished)
}
