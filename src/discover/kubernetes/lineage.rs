//! Who owns a pod, all the way up.

use std::collections::HashMap;

use super::labels::{JOB_SET, LWS_NAME, POD_GROUPS, first_of};
use super::owner::{Batch, Owner};
use super::pod::PodInfo;
use super::reference::Reference;
use super::store::Store;

pub struct Lineage<'a> {
    pub store: &'a Store,
    /// Each owner, and whether it has been deleted, by its namespace and name.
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

    /// The spec of an owner that is a batch Job.
    pub fn batch(&self, namespace: &'a str, reference: &Reference) -> Option<&'a Batch> {
        let (owner, _) = self.owner(namespace, reference)?;
        owner.batch.as_ref()
    }

    /// The topmost owner that can be a job. A CronJob starts separate runs, and a Node only mirrors a static pod: neither is a job.
    pub fn top_of(&self, namespace: &'a str, start: Reference) -> Reference {
        let above = |reference: &Reference| {
            let (owner, _) = self.owner(namespace, reference)?;
            owner
                .controller
                .clone()
                .filter(|owner| owner.kind != "CronJob" && !owner.group.is_empty())
        };
        // The walk is bounded, since owner references may form a loop.
        std::iter::successors(Some(start.clone()), above)
            .take(16)
            .last()
            .unwrap_or(start)
    }
}

/// The highest owner that the pod itself names. Its labels skip owners that the user may not read.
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
    labelled(LWS_NAME, "leaderworkerset.x-k8s.io", "LeaderWorkerSet")
        .or_else(|| labelled(JOB_SET, "jobset.x-k8s.io", "JobSet"))
        .or(deployment)
        .or(controller)
        .or_else(|| first_of(&pod.labels, POD_GROUPS).map(|group| Reference::pod_group(group)))
        .unwrap_or_else(|| Reference::new("v1", "Pod", name))
}
