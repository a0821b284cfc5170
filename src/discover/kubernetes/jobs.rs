//! From pods and their owners to jobs. A pod belongs to its topmost owner.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::feed::{Object, ObjectName};
use super::labels::{
    ATTEMPTS, GROUP_SIZE, INDEXES, JOB_INDEX, KUBEFLOW_ROLE, LWS_INDEX, LWS_NAME, LWS_SUBGROUP,
    ROLES, SLICES, USERS, first_of,
};
use super::lineage::{Lineage, first_owner};
use super::owner_tree::{OwnedPod, OwnerTree};
use super::pod::PodInfo;
use super::reference::Reference;
use super::store::Store;
use super::{cohesion, job_state, kinds, launch};
use crate::model::{
    Capacity, Cohesion, Facts, Job, JobId, JobState, Member, Unschedulable, Workload, nodeset,
};

/// What a pod's job tells of the pod's workloads.
pub struct PlaceInJob {
    /// Only its job, rank, role, communicator, attempt and slice are set.
    pub workload: Workload,
    pub job_size: usize,
}

#[derive(Default)]
pub struct Roster {
    pub jobs: Vec<Job>,
    /// By the name of the pod.
    pub places: HashMap<ObjectName, PlaceInJob>,
    /// Groups and kinds that own pods and are not being watched.
    pub unseen_kinds: BTreeSet<(String, String)>,
    /// The store's next [`Store::known_jobs`].
    pub known_jobs: HashSet<(String, Reference)>,
}

/// `has_accelerator` takes a node's name. `nodes_are_whole` says that every node of the cluster is listed.
pub fn assemble(
    store: &Store,
    has_accelerator: impl Fn(&str) -> bool,
    nodes_are_whole: bool,
) -> Roster {
    let lineage = Lineage::of(store);
    let mut roster = Roster::default();
    let mut ids = HashSet::new();
    let still_known = store
        .known_jobs
        .iter()
        .filter(|(namespace, top)| lineage.owner(namespace, top).is_some());
    roster.known_jobs.extend(still_known.cloned());
    for ((namespace, top), tree) in trees(&lineage, has_accelerator) {
        if tree.top.is_none() && !top.group.is_empty() {
            roster
                .unseen_kinds
                .insert((top.group.clone(), top.kind.clone()));
        }
        let objects = JobObjects {
            lineage: &lineage,
            namespace,
            top: &top,
            tree: &tree,
        };
        let mut job = objects.job(nodes_are_whole);
        // Owners of different kinds may have the same name.
        if !ids.insert(job.id.clone()) {
            job.id = JobId::kubernetes(
                namespace,
                &format!("{}~{}", top.name, top.kind.to_lowercase()),
            );
        }
        for pod in &tree.pods {
            let place = PlaceInJob {
                workload: objects.workload(&job.id, pod),
                job_size: objects.size_around(pod, job.size),
            };
            roster
                .places
                .insert((namespace.into(), pod.name.clone()), place);
        }
        roster.jobs.push(job);
        roster.known_jobs.insert((namespace.into(), top));
    }
    roster
}

/// Everything that has or asks for an accelerator, by namespace and topmost owner.
fn trees<'a>(
    lineage: &Lineage<'a>,
    has_accelerator: impl Fn(&str) -> bool,
) -> BTreeMap<(&'a str, Reference), OwnerTree<'a>> {
    let store = lineage.store;
    let mut trees: BTreeMap<(&str, Reference), OwnerTree> = BTreeMap::new();

    let present = store.pods().map(|(name, pod)| (name, pod, None));
    let gone = store
        .gone
        .iter()
        .filter_map(|((_, name), gone)| match &gone.object {
            Object::Pod(pod) => Some((name, &**pod, Some(gone.at.elapsed()))),
            _ => None,
        });
    for ((namespace, name), info, gone_for) in present.chain(gone) {
        // `--workload-container` may name a container that pods on CPU nodes have too.
        let is_near_accelerator =
            !info.asks.is_empty() || info.node.as_deref().is_some_and(&has_accelerator);
        let is_of_a_job = store
            .holders(namespace, info)
            .any(|container| is_near_accelerator || store.devices(namespace, container) > 0);
        if is_of_a_job {
            let top = lineage.top_of(namespace, first_owner(name, info));
            let cohesion = cohesion::of(info, &top);
            let group_size = match info.labels.get(GROUP_SIZE) {
                Some(size) if top.is_pod_group() => size.parse().unwrap_or(0),
                _ => 0,
            };
            let tree = trees.entry((namespace, top)).or_default();
            tree.asked_below = tree.asked_below.max(group_size);
            tree.pods.push(OwnedPod {
                name,
                info,
                cohesion,
                gone_for,
            });
        }
    }

    // A job is shown even while it has no pods.
    for ((namespace, reference), (owner, is_deleted)) in &lineage.owners {
        let was_a_job = *is_deleted
            && store
                .known_jobs
                .contains(&((*namespace).into(), reference.clone()));
        let is_a_job = owner.size > 0 || was_a_job;
        if !is_a_job || kinds::find(&reference.group, &reference.kind).is_none() {
            continue;
        }
        let top = lineage.top_of(namespace, reference.clone());
        if top == *reference || !is_deleted {
            let tree = trees.entry((namespace, top)).or_default();
            tree.asked_below = tree.asked_below.max(owner.size);
        }
    }

    for ((namespace, top), tree) in &mut trees {
        if let Some((owner, is_deleted)) = lineage.owner(namespace, top) {
            tree.top = Some(owner);
            tree.is_top_deleted = is_deleted;
        }
        let strongest = tree.pods.iter().map(|pod| pod.cohesion).max();
        tree.cohesion = strongest.unwrap_or_else(|| Cohesion::of_kind(&top.kind));
        tree.pods
            .sort_by(|a, b| nodeset::natural_order(a.name, b.name));
    }
    trees
}

/// What one job is made from.
struct JobObjects<'a> {
    lineage: &'a Lineage<'a>,
    namespace: &'a str,
    top: &'a Reference,
    tree: &'a OwnerTree<'a>,
}

impl JobObjects<'_> {
    fn job(&self, nodes_are_whole: bool) -> Job {
        let tree = self.tree;
        let (state, reason) = job_state::of(tree, self.top);
        let size = self.size();

        let shown = tree
            .pods
            .iter()
            .filter(|pod| pod.gone_for.is_none() || state == JobState::Preempted);
        let members: Vec<Member> = shown.map(|pod| self.member(pod)).collect();
        let mut counts = BTreeMap::new();
        for member in &members {
            *counts.entry(member.state).or_default() += 1;
        }

        let is_retrying = tree.count(JobState::Failed) > 0 && state != JobState::Running;
        let has_crashing_pod = tree.active().any(|pod| pod.info.is_restarting);
        let wants_nodes = matches!(
            state,
            JobState::Starting | JobState::Running | JobState::Preempted
        );
        let waiting = if wants_nodes {
            tree.active().find(|pod| pod.info.unschedulable.is_some())
        } else {
            None
        };
        let launch = if size > 1 {
            launch::of(self.lineage, self.namespace, self.top, tree)
        } else {
            None
        };
        Job {
            id: JobId::kubernetes(self.namespace, &self.top.name),
            alias: None,
            inquiry: None,
            name: self.top.name.clone(),
            namespace: Some(self.namespace.into()),
            user: self.user(),
            kind: self.top.kind.clone(),
            cohesion: tree.cohesion,
            state,
            reason,
            counts,
            size,
            restarting: is_retrying || has_crashing_pod || tree.is_top_restarting(),
            members,
            unschedulable: waiting
                .map(|pod| unschedulable(self.lineage.store, pod.info, nodes_are_whole)),
            launch,
        }
    }

    fn user(&self) -> Option<String> {
        let of_owner = self.tree.top.and_then(|owner| owner.user.as_ref());
        let mut pods = self.tree.pods.iter();
        let of_pods = || pods.find_map(|pod| first_of(&pod.info.labels, USERS));
        of_owner.or_else(of_pods).cloned()
    }

    /// How many nodes work together in the job. Until its pods are placed, each counts as a node.
    fn size(&self) -> usize {
        let tree = self.tree;
        if tree.cohesion != Cohesion::Ranks {
            return 1;
        }
        if self.top.kind == "LeaderWorkerSet" && tree.asked() > 0 {
            return tree.asked();
        }
        let ranks = || tree.active().filter(|pod| pod.cohesion == Cohesion::Ranks);
        if let Some(size) = ranks().filter_map(|pod| self.size_of_group(pod)).max() {
            return size;
        }
        let active = ranks().count();
        let is_placed = active >= tree.asked() && ranks().all(|pod| pod.info.node.is_some());
        if is_placed && active > 0 {
            let nodes: BTreeSet<&String> =
                ranks().filter_map(|pod| pod.info.node.as_ref()).collect();
            return nodes.len();
        }
        tree.asked().max(active).max(1)
    }

    /// How many nodes work together with one pod. An operator may own both replicas and ranks.
    fn size_around(&self, pod: &OwnedPod, job_size: usize) -> usize {
        if pod.cohesion == Cohesion::Ranks {
            self.size_of_group(pod).unwrap_or(job_size)
        } else {
            1
        }
    }

    /// The size of each group of the pod's `LeaderWorkerSet`, if it has one.
    fn size_of_group(&self, pod: &OwnedPod) -> Option<usize> {
        if !pod.info.labels.contains_key(LWS_NAME) {
            return None;
        }
        let set = first_owner(pod.name, pod.info);
        let (owner, _) = self.lineage.owner(self.namespace, &set)?;
        usize::try_from(owner.size).ok().filter(|size| *size > 0)
    }

    fn member(&self, pod: &OwnedPod) -> Member {
        // A container that does not run cannot be read, so its spec is all that is known of it.
        let mut facts = Facts::default();
        let waiting = pod
            .info
            .candidates
            .iter()
            .find(|container| container.running.is_none());
        if pod.info.state != JobState::Finished
            && let Some(container) = waiting
        {
            facts = container.variables.clone();
            facts.fill_from(&container.images);
        }
        Member {
            name: pod.name.clone(),
            node: pod.info.node.clone(),
            rank: self.rank(pod.info),
            state: pod.info.state,
            reason: pod.info.reason.clone(),
            facts,
        }
    }

    fn rank(&self, pod: &PodInfo) -> Option<u32> {
        let index: u32 = first_of(&pod.labels, INDEXES)?.parse().ok()?;
        if has_kubeflow_role(pod, "worker") {
            // Workers are numbered after the master. Pods are in order of name, so a master comes first.
            let first = self.tree.pods.first();
            let has_master = first.is_some_and(|first| has_kubeflow_role(first.info, "master"));
            return index.checked_add(has_master.into());
        }
        // Each Job of a JobSet numbers its pods from 0.
        let job_index = pod
            .labels
            .get(JOB_INDEX)
            .and_then(|index| index.parse::<u32>().ok());
        let batch = pod
            .controller
            .as_ref()
            .and_then(|job| self.lineage.batch(self.namespace, job));
        match (job_index, batch) {
            (Some(job_index), Some(batch)) => {
                job_index.checked_mul(batch.parallelism)?.checked_add(index)
            }
            _ => Some(index),
        }
    }

    fn workload(&self, job: &JobId, pod: &OwnedPod) -> Workload {
        let labels = &pod.info.labels;
        let role_in_group = labels
            .get(LWS_INDEX)
            .map(|index| if index == "0" { "leader" } else { "worker" });
        let role = first_of(labels, ROLES).map(|role| role.to_lowercase());
        let attempt = if pod.info.is_terminating {
            // A pod that is being deleted is no peer of the pod that replaces it.
            Some(format!("ending {}", pod.name))
        } else if pod.cohesion != Cohesion::Ranks {
            first_of(labels, ATTEMPTS)
                .or(labels.get("controller-revision-hash"))
                .cloned()
        } else {
            first_of(labels, ATTEMPTS).cloned()
        };
        // A master and its workers are ranks of one world, whatever else sets them apart.
        let is_one_world = self.top.kind == "PyTorchJob"
            || labels.contains_key(LWS_NAME)
            || self.top.kind == "LeaderWorkerSet";
        Workload {
            job: Some(job.clone()),
            rank: self.rank(pod.info),
            role: role.or(role_in_group.map(Into::into)),
            communicator: is_one_world.then(|| "ranks".into()),
            attempt,
            slice: slice(pod.info),
            ..Workload::default()
        }
    }
}

/// Each subgroup of a `LeaderWorkerSet`'s group is a TPU slice of its own.
fn slice(pod: &PodInfo) -> Option<String> {
    let group = first_of(&pod.labels, SLICES)?;
    Some(match pod.labels.get(LWS_SUBGROUP) {
        Some(subgroup) => format!("{group}.{subgroup}"),
        None => group.clone(),
    })
}

fn has_kubeflow_role(pod: &PodInfo, wanted: &str) -> bool {
    pod.labels
        .get(KUBEFLOW_ROLE)
        .is_some_and(|role| role.eq_ignore_ascii_case(wanted))
}

fn unschedulable(store: &Store, pod: &PodInfo, nodes_are_whole: bool) -> Unschedulable {
    // A node that is not listed may be larger than any that is.
    let capacity = if nodes_are_whole {
        scarcest_resource(store, pod)
    } else {
        None
    };
    Unschedulable {
        message: pod.unschedulable.clone().unwrap_or_default(),
        capacity,
    }
}

/// One of the pod's resources, against the largest node that it selects. One that cannot fit is preferred.
fn scarcest_resource(store: &Store, pod: &PodInfo) -> Option<Capacity> {
    let capacities = pod.asks.iter().map(|(resource, asked)| {
        let selected = store.nodes().filter(|(_, node)| {
            pod.node_selector
                .iter()
                .all(|(key, value)| node.labels.get(key) == Some(value))
        });
        let amounts = selected.filter_map(|(_, node)| node.allocatable.get(resource));
        Capacity {
            resource: resource.clone(),
            asked: *asked,
            largest: amounts.max().copied().unwrap_or(0),
        }
    });
    capacities.max_by_key(|capacity| capacity.asked > capacity.largest)
}
