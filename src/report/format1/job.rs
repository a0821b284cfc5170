//! A job and its members.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::facts::Facts;
use super::inquiry::Inquiry;
use super::launch::{Bootstrap, Launch};
use super::optional::{added_later, is_default};
use super::words::{JobState, Progress, Status};
use crate::model::{self, JobId};

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Job {
    /// `NAMESPACE/NAME`, `slurm:JOBID`, or `process:` and what its processes share.
    id: String,
    /// For a task of a Slurm array or a component of a heterogeneous job, the id that `squeue` shows,
    /// as in `slurm:9_0` or `slurm:9+1`.
    #[serde(skip_serializing_if = "Option::is_none")]
    alias: Option<String>,
    name: String,
    namespace: Option<String>,
    /// Slurm's user, or on Kubernetes whatever a label or an annotation names as the owner.
    #[schemars(skip_serializing_if = "added_later")]
    user: Option<String>,
    kind: String,
    state: JobState,
    /// As a node's: it is `drift` if any error or warning hits the job.
    #[serde(skip_deserializing)]
    #[schemars(skip_serializing_if = "added_later")]
    status: Status,
    /// It is `unknown` unless `why` has sampled the job.
    #[serde(skip_deserializing)]
    #[schemars(skip_serializing_if = "added_later")]
    progress: Progress,
    /// The same in words, with how long the job was watched.
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    progress_summary: Option<String>,
    reason: Option<String>,
    /// Its members, by state.
    counts: BTreeMap<JobState, usize>,
    /// How many nodes it asks for or runs on.
    size: usize,
    /// The job's own number of each rank that was seen.
    #[serde(skip_deserializing)]
    #[schemars(skip_serializing_if = "added_later")]
    ranks: Vec<u32>,
    /// A member has crashed, or is being started again.
    #[serde(skip_serializing_if = "is_default")]
    restarting: bool,
    /// Its pods, or its Slurm nodes.
    members: Vec<Member>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unschedulable: Option<Unschedulable>,
    /// What its Kubernetes objects give JAX to work with.
    #[serde(skip_serializing_if = "Option::is_none")]
    launch: Option<Launch>,
    /// What `jax.distributed.initialize()` would work out. Null for a job on one node.
    #[serde(skip_deserializing)]
    bootstrap: Option<Bootstrap>,
    /// What `why` has read of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    inquiry: Option<Inquiry>,
}

/// How many members, or jobs, are in each state.
pub fn by_state(counts: &BTreeMap<model::JobState, usize>) -> BTreeMap<JobState, usize> {
    counts
        .iter()
        .map(|(state, count)| (JobState::from(*state), *count))
        .collect()
}

impl Job {
    pub fn of(job: &model::JudgedJob) -> Self {
        Self {
            id: job.id.to_string(),
            alias: job.alias.as_ref().map(ToString::to_string),
            name: job.name.clone(),
            namespace: job.namespace.clone(),
            user: job.user.clone(),
            kind: job.kind.clone(),
            state: job.state.into(),
            status: job.status.into(),
            progress: job.progress().into(),
            progress_summary: job.look.as_ref().map(|look| look.summary.clone()),
            reason: job.reason.clone(),
            counts: by_state(&job.counts),
            size: job.size,
            ranks: job.ranks.clone(),
            restarting: job.restarting,
            members: job.members.iter().map(Member::of).collect(),
            unschedulable: job.unschedulable.as_ref().map(Unschedulable::of),
            launch: job.launch.as_ref().map(Launch::of),
            bootstrap: job.bootstrap.as_ref().map(Bootstrap::of),
            inquiry: job.inquiry.as_deref().cloned().map(Into::into),
        }
    }

    pub fn read(self) -> model::Job {
        let counts = self.counts.into_iter();
        model::Job {
            id: JobId::stored(self.id),
            alias: self.alias.map(JobId::stored),
            name: self.name,
            namespace: self.namespace,
            user: self.user,
            cohesion: model::Cohesion::of_kind(&self.kind),
            kind: self.kind,
            state: self.state.into(),
            reason: self.reason,
            counts: counts.map(|(state, count)| (state.into(), count)).collect(),
            size: self.size,
            restarting: self.restarting,
            members: self.members.into_iter().map(Member::read).collect(),
            unschedulable: self.unschedulable.map(Unschedulable::read),
            launch: self.launch.map(Launch::read),
            inquiry: self.inquiry.map(|it| Arc::new(it.into())),
        }
    }
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Member {
    name: String,
    node: Option<String>,
    rank: Option<u32>,
    state: JobState,
    reason: Option<String>,
    /// What its spec tells, while it has no running container to read.
    #[serde(skip_serializing_if = "Facts::is_empty")]
    facts: Facts,
}

impl Member {
    fn of(member: &model::Member) -> Self {
        Self {
            name: member.name.clone(),
            node: member.node.clone(),
            rank: member.rank,
            state: member.state.into(),
            reason: member.reason.clone(),
            facts: Facts(member.facts.clone()),
        }
    }

    fn read(self) -> model::Member {
        model::Member {
            name: self.name,
            node: self.node,
            rank: self.rank,
            state: self.state.into(),
            reason: self.reason,
            facts: self.facts.0,
        }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Unschedulable {
    /// The scheduler's own words.
    message: String,
    /// Null where the nodes may not be listed.
    capacity: Option<Capacity>,
}

impl Unschedulable {
    fn of(unschedulable: &model::Unschedulable) -> Self {
        Self {
            message: unschedulable.message.clone(),
            capacity: unschedulable.capacity.as_ref().map(Capacity::of),
        }
    }

    fn read(self) -> model::Unschedulable {
        model::Unschedulable {
            message: self.message,
            capacity: self.capacity.map(Capacity::read),
        }
    }
}

/// What one pod asks for, beside the most that a node which it may use has.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Capacity {
    resource: String,
    asked: u64,
    largest: u64,
}

impl Capacity {
    fn of(capacity: &model::Capacity) -> Self {
        Self {
            resource: capacity.resource.clone(),
            asked: capacity.asked,
            largest: capacity.largest,
        }
    }

    fn read(self) -> model::Capacity {
        model::Capacity {
            resource: self.resource,
            asked: self.asked,
            largest: self.largest,
        }
    }
}
