//! Whether a pod works together with the other pods of its topmost owner.

use super::kinds;
use super::labels::LWS_NAME;
use super::pod::PodInfo;
use super::reference::Reference;
use crate::model::Cohesion;

/// The name that Slurm's operators give the container in which Slurm starts its jobs.
const SLURM_WORKER: &str = "slurmd";

pub fn of(pod: &PodInfo, top: &Reference) -> Cohesion {
    let mut containers = pod.candidates.iter();
    if containers.any(|container| container.name == SLURM_WORKER) {
        return Cohesion::Shared;
    }
    // Both may run their ranks through a StatefulSet or a RayCluster.
    if kinds::find(&top.group, &top.kind).is_some() || pod.labels.contains_key(LWS_NAME) {
        return Cohesion::Ranks;
    }
    match (Cohesion::of_kind(&top.kind), &pod.controller) {
        // The kind of an operator says nothing, so the object through which it makes the pod decides.
        (Cohesion::Ranks, Some(controller)) => Cohesion::of_kind(&controller.kind),
        (by_top, _) => by_top,
    }
}
