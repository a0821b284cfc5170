//! Who owns a pod, all the way up.

use std::collections::HashMap;

use super::owner::{Owner, Reference};
use super::pod::PodInfo;
use super::store::Store;

pub const JOB_SET: &str = "jobset.sigs.k8s.io/jobset-name";

pub struct Lineage<'a> {
    pub store: &'a Store,
    /// With whether each has been deleted.
    pub owners: HashMap<(&'a str, Reference), (&'a Owner, bool)>,
}

impl<'a> Lineage<'a> {
    pub fn of(store: &'a Store) -> Self {
        let owners = store
            .owners()
            .map(|(namespace, reference, owner, is_deleted)| {
                ((namespace.as_str(), reference), (owner, is_deleted))
            });
        Self {
            store,
            owners: owners.collect(),
        }
    }

    pub fn owner(&self, namespace: &'a str, reference: &Reference) -> Option<(&'a Owner, bool)> {
        self.owners.get(&(namespace, reference.clone())).copied()
    }

    /// A CronJob starts separate runs, and a Node only mirrors a static pod: neither is a job.
    pub fn top_of(&self, namespace: &'a str, start: Reference) -> Reference {
        let above = |reference: &Reference| {
            self.owner(namespace, reference)?
                .0
                .controller
                .clone()
                .filter(|owner| owner.kind != "CronJob" && !owner.group.is_empty())
        };
        std::iter::successors(Some(start.clone()), above)
            .take(16)
            .last()
            .unwrap_or(start)
    }
}

/// Labels skip the links of a chain that a user may not read.
pub fn first_owner(name: &str, pod: &PodInfo) -> Reference {
    let labelled = |label: &str, group: &str, kind: &str| {
        Some(Reference {
            group: group.into(),
            kind: kind.into(),
            name: pod.labels.get(label)?.clone(),
        })
    };
    let controller = pod.controller.clone().filter(|owner| owner.kind != "Node");
    let deployment = controller
        .as_ref()
        .filter(|owner| owner.kind == "ReplicaSet")
        .and_then(|set| {
            Some(Reference::new(
                "apps/v1",
                "Deployment",
                set.name
                    .strip_suffix(pod.labels.get("pod-template-hash")?)?
                    .strip_suffix('-')?,
            ))
        });
    (labelled(
        "leaderworkerset.sigs.k8s.io/name",
        "leaderworkerset.x-k8s.io",
        "LeaderWorkerSet",
    ))
    .or_else(|| labelled(JOB_SET, "jobset.x-k8s.io", "JobSet"))
    .or(deployment)
    .or(controller)
    .unwrap_or_else(|| Reference::new("v1", "Pod", name))
}
