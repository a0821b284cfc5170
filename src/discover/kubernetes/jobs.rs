//! From pods and their owners to jobs. A pod belongs to its topmost owner.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::time::Duration;

use super::feed::Object;
use super::lineage::{Lineage, first_owner};
use super::node::first_of;
use super::owner::{Owner, Reference};
use super::pod::PodInfo;
use super::store::Store;
use super::{kinds, launch};
use crate::model::{Capacity, Facts, Job, JobState, Member, Unschedulable, Workload, nodeset};

pub const COMPLETION_INDEX: &str = "batch.kubernetes.io/job-completion-index";
const KUBEFLOW_ROLE: &str = "training.kubeflow.org/replica-type";
const LWS_INDEX: &str = "leaderworkerset.sigs.k8s.io/worker-index";
const INDEXES: &[&str] = &[
    COMPLETION_INDEX,
    LWS_INDEX,
    "training.kubeflow.org/replica-index",
    "volcano.sh/task-index",
    "apps.kubernetes.io/pod-index",
];
const ROLES: &[&str] = &[
    "jobset.sigs.k8s.io/replicatedjob-name",
    KUBEFLOW_ROLE,
    "ray.io/group",
    "volcano.sh/task-spec",
];
const ATTEMPTS: &[&str] = &[
    "jobset.sigs.k8s.io/restart-attempt",
    "leaderworkerset.sigs.k8s.io/template-revision-hash",
    "pod-template-hash",
];
const SLICES: &[&str] = &[
    "leaderworkerset.sigs.k8s.io/group-index",
    "jobset.sigs.k8s.io/job-index",
    "replicaIndex",
];
pub struct Pod<'a> {
    pub name: &'a String,
    pub info: &'a PodInfo,
    /// How long ago it was deleted.
    pub gone_for: Option<Duration>,
}

/// Everything under one topmost owner.
#[derive(Default)]
pub struct Family<'a> {
    pub pods: Vec<Pod<'a>>,
    /// The topmost owner, and whether it has been deleted.
    pub top: Option<(&'a Owner, bool)>,
    /// Accelerator pods that the owners under it ask for.
    asked_below: u64,
}

/// The jobs, and each pod's place in its job as the start of a workload, with the job's size.
#[derive(Default)]
pub struct Roster {
    pub jobs: Vec<Job>,
    pub places: HashMap<(String, String), (Workload, usize)>,
    /// Kinds that own pods and are not being watched.
    pub unseen_kinds: BTreeSet<(String, String)>,
}

/// `has_accelerator` tells of a node; `nodes_are_whole` whether every node of the cluster is listed.
pub fn assemble(
    store: &Store,
    has_accelerator: impl Fn(&str) -> bool,
    nodes_are_whole: bool,
) -> Roster {
    let lineage = Lineage::of(store);
    let mut families: BTreeMap<(&str, Reference), Family> = BTreeMap::new();

    let gone = store.gone.iter().filter_map(|((_, key), gone)| {
        if let Object::Pod(pod) = &gone.object {
            Some((key, &**pod, Some(gone.at.elapsed())))
        } else {
            None
        }
    });
    for ((namespace, name), info, gone_for) in
        store.pods().map(|(key, pod)| (key, pod, None)).chain(gone)
    {
        // `--workload-container` may name a container that pods on CPU nodes have too.
        let counts = |container: &&_| {
            store.devices(namespace, container) > 0
                || !info.asks.is_empty()
                || info.node.as_deref().is_some_and(&has_accelerator)
        };
        if store
            .holders(namespace, info)
            .any(|container| counts(&container))
        {
            let top = lineage.top_of(namespace, first_owner(name, info));
            families
                .entry((namespace, top))
                .or_default()
                .pods
                .push(Pod {
                    name,
                    info,
                    gone_for,
                });
        }
    }
    for ((namespace, reference), (owner, is_deleted)) in
        lineage
            .owners
            .iter()
            .filter(|((_, reference), (owner, _))| {
                owner.size > 0 && kinds::find(&reference.group, &reference.kind).is_some()
            })
    {
        let top = lineage.top_of(namespace, reference.clone());
        if top == *reference || !is_deleted {
            let family = families.entry((namespace, top)).or_default();
            family.asked_below = family.asked_below.max(owner.size);
        }
    }

    let (mut assembled, mut ids) = (Roster::default(), HashSet::new());
    for ((namespace, top), mut family) in families {
        family.top = lineage.owner(namespace, &top);
        if family.top.is_none() && !top.group.is_empty() {
            assembled
                .unseen_kinds
                .insert((top.group.clone(), top.kind.clone()));
        }
        family
            .pods
            .sort_by(|a, b| nodeset::natural_order(a.name, b.name));
        let mut job = family.job(&lineage, namespace, &top, nodes_are_whole);
        if !ids.insert(job.id.clone()) {
            job.id = crate::model::JobId::kubernetes(
                namespace,
                &format!("{}~{}", top.name, top.kind.to_lowercase()),
            );
        }
        for pod in &family.pods {
            let place = Workload {
                job: Some(job.id.clone()),
                ..family.place(&lineage, namespace, &top, pod)
            };
            assembled
                .places
                .insert((namespace.into(), pod.name.clone()), (place, job.size));
        }
        assembled.jobs.push(job);
    }
    assembled
}

impl<'a> Family<'a> {
    pub fn active(&self) -> impl Iterator<Item = &Pod<'a>> {
        self.pods.iter().filter(|pod| {
            pod.gone_for.is_none()
                && matches!(pod.info.state, JobState::Starting | JobState::Running)
        })
    }

    pub fn count(&self, state: JobState) -> usize {
        self.pods
            .iter()
            .filter(|pod| pod.info.state == state)
            .count()
    }

    pub fn asked(&self) -> usize {
        let own = self.top.map_or(0, |(owner, _)| owner.size);
        usize::try_from(own.max(self.asked_below)).unwrap_or(usize::MAX)
    }

    fn job(
        &self,
        lineage: &Lineage<'a>,
        namespace: &'a str,
        top: &Reference,
        nodes_are_whole: bool,
    ) -> Job {
        let nodes: BTreeSet<&String> = self
            .active()
            .filter_map(|pod| pod.info.node.as_ref())
            .collect();
        let is_placed = self.active().all(|pod| pod.info.node.is_some())
            && self.active().count() >= self.asked();
        let size = match top.kind.as_str() {
            _ if top.runs_replicas() => 1,
            "LeaderWorkerSet" if self.asked() > 0 => self.asked(),
            _ if is_placed && !nodes.is_empty() => nodes.len(),
            _ => self.asked().max(self.active().count()).max(1),
        };
        let (state, reason) = self.state(top);
        let mut counts = BTreeMap::new();
        for pod in self
            .pods
            .iter()
            .filter(|pod| pod.gone_for.is_none() || state == JobState::Preempted)
        {
            *counts.entry(pod.info.state).or_default() += 1;
        }
        let is_retrying = self.count(JobState::Failed) > 0 && state != JobState::Running;
        let waiting = self
            .active()
            .find(|pod| pod.info.unschedulable.is_some())
            .filter(|_| {
                matches!(
                    state,
                    JobState::Starting | JobState::Running | JobState::Preempted
                )
            });
        Job {
            id: crate::model::JobId::kubernetes(namespace, &top.name),
            name: top.name.clone(),
            namespace: Some(namespace.into()),
            kind: top.kind.clone(),
            state,
            reason,
            counts,
            size,
            restarting: is_retrying
                || self.active().any(|pod| pod.info.is_restarting)
                || self
                    .top
                    .is_some_and(|(owner, _)| owner.standing.is_restarting),
            members: self
                .pods
                .iter()
                .filter(|pod| pod.gone_for.is_none() || state == JobState::Preempted)
                .map(|pod| self.member(lineage, namespace, pod))
                .collect(),
            unschedulable: waiting
                .map(|pod| unschedulable(lineage.store, pod.info, nodes_are_whole)),
            launch: (size > 1)
                .then(|| {
                    launch::of(
                        lineage,
                        namespace,
                        self,
                        self.top.map(|(owner, _)| (top, owner)),
                    )
                })
                .flatten(),
        }
    }

    fn member(&self, lineage: &Lineage<'a>, namespace: &'a str, pod: &Pod) -> Member {
        let mut facts = Facts::default();
        if let Some(container) =
            pod.info.candidates.iter().find(|container| {
                container.running.is_none() && pod.info.state != JobState::Finished
            })
        {
            facts = container.variables.clone();
            facts.fill_from(&container.images);
        }
        let (name, node, reason) = (
            pod.name.clone(),
            pod.info.node.clone(),
            pod.info.reason.clone(),
        );
        Member {
            name,
            node,
            rank: self.rank(lineage, namespace, pod.info),
            state: pod.info.state,
            reason,
            facts,
        }
    }

    fn rank(&self, lineage: &Lineage<'a>, namespace: &'a str, pod: &PodInfo) -> Option<u32> {
        let index: u32 = first_of(&pod.labels, INDEXES)?.parse().ok()?;
        let role = |pod: &PodInfo| {
            pod.labels
                .get(KUBEFLOW_ROLE)
                .map(|role| role.to_lowercase())
        };
        if role(pod).as_deref() == Some("worker") {
            // Pods are in order of name, so a master comes first.
            return index.checked_add(
                self.pods
                    .first()
                    .is_some_and(|first| role(first.info).as_deref() == Some("master"))
                    .into(),
            );
        }
        let job_index = pod
            .labels
            .get("jobset.sigs.k8s.io/job-index")
            .and_then(|index| index.parse::<u32>().ok());
        let each = pod
            .controller
            .as_ref()
            .and_then(|job| Some(lineage.owner(namespace, job)?.0.batch.as_ref()?.parallelism));
        job_index
            .zip(each)
            .map_or(Some(index), |(job_index, each)| {
                job_index.checked_mul(each)?.checked_add(index)
            })
    }

    fn place(
        &self,
        lineage: &Lineage<'a>,
        namespace: &'a str,
        top: &Reference,
        pod: &Pod,
    ) -> Workload {
        let labels = &pod.info.labels;
        let in_group = labels
            .get(LWS_INDEX)
            .map(|index| if index == "0" { "leader" } else { "worker" });
        let revision = labels
            .get("controller-revision-hash")
            .filter(|_| top.runs_replicas());
        Workload {
            rank: self.rank(lineage, namespace, pod.info),
            role: first_of(labels, ROLES)
                .map(|role| role.to_lowercase())
                .or(in_group.map(Into::into)),
            // A master and its workers are ranks of one world, whatever else sets them apart.
            communicator: matches!(top.kind.as_str(), "PyTorchJob" | "LeaderWorkerSet")
                .then(|| "ranks".into()),
            attempt: if pod.info.is_terminating {
                Some(format!("ending {}", pod.name))
            } else {
                first_of(labels, ATTEMPTS).or(revision).cloned()
            },
            slice: first_of(labels, SLICES).cloned(),
            ..Workload::default()
        }
    }
}

fn unschedulable(store: &Store, pod: &PodInfo, nodes_are_whole: bool) -> Unschedulable {
    let capacity = pod
        .asks
        .iter()
        .filter(|_| nodes_are_whole)
        .map(|(resource, asked)| {
            let selected = store.nodes().filter(|(_, node)| {
                pod.node_selector
                    .iter()
                    .all(|(key, value)| node.labels.get(key) == Some(value))
            });
            let largest = selected
                .filter_map(|(_, node)| node.allocatable.get(resource))
                .max()
                .copied()
                .unwrap_or(0);
            Capacity {
                resource: resource.clone(),
                asked: *asked,
                largest,
            }
        });
    Unschedulable {
        message: pod.unschedulable.clone().unwrap_or_default(),
        capacity: capacity.max_by_key(|capacity| capacity.asked > capacity.largest),
    }
}
