//! A job and its members.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{self, Bootstrap, JobId, JobState, Launch, Member, Unschedulable};

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Job {
    /// `NAMESPACE/NAME`, `slurm:JOBID`, or `process:` and what its processes share.
    id: String,
    name: String,
    namespace: Option<String>,
    kind: String,
    state: JobState,
    /// As a node's: it is `drift` if any error or warning hits the job.
    #[serde(skip_deserializing)]
    status: model::Status,
    reason: Option<String>,
    /// Its members, by state.
    counts: BTreeMap<JobState, usize>,
    /// How many nodes it asks for or runs on.
    size: usize,
    /// The job's own number of each rank that was seen.
    #[serde(skip_deserializing)]
    ranks: Vec<u32>,
    /// A member has crashed, or is being started again.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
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
}

impl Job {
    pub fn of(job: &model::JudgedJob) -> Self {
        let model::Job {
            id,
            name,
            namespace,
            kind,
            state,
            reason,
            counts,
            size,
            restarting,
            members,
            unschedulable,
            launch,
        } = job.read.clone();
        Self {
            id: id.to_string(),
            name,
            namespace,
            kind,
            state,
            status: job.status,
            reason,
            counts,
            size,
            ranks: job.ranks.clone(),
            restarting,
            members,
            unschedulable,
            launch,
            bootstrap: job.bootstrap.clone(),
        }
    }

    pub fn read(self) -> model::Job {
        let Self {
            id,
            name,
            namespace,
            kind,
            state,
            reason,
            counts,
            size,
            restarting,
            members,
            unschedulable,
            launch,
            ..
        } = self;
        let id = JobId::stored(id);
        model::Job {
            id,
            name,
            namespace,
            kind,
            state,
            reason,
            counts,
            size,
            restarting,
            members,
            unschedulable,
            launch,
        }
    }
}
