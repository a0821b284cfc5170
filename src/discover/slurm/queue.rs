//! `squeue`'s rows as jobs.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::gres::gpus_in;
use super::nodes::SlurmNode;
use crate::model::JobState::{
    self, Failed, Finished, Preempted, Running, Starting, Stopping, Suspended,
};
use crate::model::{Capacity, Job, JobId, Member, Unschedulable, nodeset};

pub const FIELDS: &[&str] = &[
    "JobID",
    "JobArrayID",
    "UserName",
    "UserID",
    "GroupID",
    "State",
    "NodeList",
    "NumNodes",
    "NumTasks",
    "Partition",
    "OverSubscribe",
    "tres-alloc",
    "tres-per-node",
    "tres-per-job",
    "tres-per-task",
    "Reason",
    "Name",
];

#[rustfmt::skip]
const STATES: &[(&str, JobState)] = &[
    ("RUNNING", Running), ("RESIZING", Running), ("SIGNALING", Running), ("PENDING", Starting), ("CONFIGURING", Starting),
    ("REQUEUED", Starting), ("REQUEUE_FED", Starting), ("COMPLETING", Stopping), ("STAGE_OUT", Stopping), ("COMPLETED", Finished),
    ("PREEMPTED", Preempted), ("SUSPENDED", Suspended), ("STOPPED", Suspended), ("REQUEUE_HOLD", Suspended), ("RESV_DEL_HOLD", Suspended),
    ("SPECIAL_EXIT", Suspended), ("FAILED", Failed), ("CANCELLED", Failed), ("TIMEOUT", Failed), ("NODE_FAIL", Failed),
    ("BOOT_FAIL", Failed), ("DEADLINE", Failed), ("OUT_OF_MEMORY", Failed),
];

/// Reasons that say there is no room, not that the job waits its turn or for another job.
const NO_ROOM: &[&str] = &[
    "Resources",
    "ReqNodeNotAvail",
    "PartitionConfig",
    "PartitionNodeLimit",
    "BadConstraints",
    "Nodes required",
];

pub struct Queue<'a> {
    rows: Vec<QueuedJob<'a>>,
    /// Where the running jobs are in `rows`, by the name of their node.
    running: HashMap<&'a str, Vec<usize>>,
}

/// One row of `squeue`.
pub struct QueuedJob<'a> {
    pub number: &'a str,
    pub user: &'a str,
    pub uid: u32,
    pub gid: u32,
    pub has_gpus: bool,
    /// What the job asks for on each node, or 0 if it asks in another way.
    pub gpus_per_node: u64,
    pub most_gpus_on_a_node: u64,
    /// Its GPUs on each node, if they are spread evenly.
    pub share_of_gpus: u64,
    /// The id that `squeue` shows by default: the number, or `9_0`, `9_[1-3]` or `9+1`.
    shown_id: &'a str,
    state_word: &'a str,
    hosts: Vec<String>,
    /// A number of nodes, or for a waiting job perhaps a range.
    size: &'a str,
    partitions: &'a str,
    reason: Option<&'a str>,
    name: &'a str,
}

impl<'a> QueuedJob<'a> {
    fn parse(row: &[&'a str]) -> Option<Self> {
        let [
            number,
            shown_id,
            user,
            uid,
            gid,
            state_word,
            set,
            size,
            tasks,
            partitions,
            oversubscribe,
            allocated,
            per_node,
            per_job,
            per_task,
            reason,
            name,
        ] = *row
        else {
            return None;
        };
        number.parse::<u64>().ok()?;
        let of_all_tasks = gpus_in(per_task).saturating_mul(tasks.parse().unwrap_or(u64::MAX));
        let limits = [
            gpus_in(per_node),
            gpus_in(per_job),
            of_all_tasks,
            gpus_in(allocated),
        ];
        let tightest_limit = limits.into_iter().filter(|gpus| *gpus > 0).min();
        // An exclusive job has all of its nodes' GPUs, however few it asks for.
        let is_exclusive = oversubscribe == "NO";
        let hosts = nodeset::expand(set).unwrap_or_default();
        let share_of_gpus = match (gpus_in(per_node), tightest_limit) {
            _ if is_exclusive => u64::MAX,
            (0, total) => total.unwrap_or(0).div_ceil(hosts.len().max(1) as u64),
            (on_each, _) => on_each,
        };
        Some(Self {
            number,
            share_of_gpus,
            user,
            uid: uid.parse().ok()?,
            gid: gid.parse().ok()?,
            has_gpus: tightest_limit.is_some(),
            gpus_per_node: gpus_in(per_node),
            most_gpus_on_a_node: match tightest_limit {
                Some(gpus) if !is_exclusive => gpus,
                _ => u64::MAX,
            },
            shown_id,
            state_word,
            hosts,
            size,
            partitions,
            reason: match reason {
                "" | "None" => None,
                reason => Some(reason),
            },
            name,
        })
    }

    /// For a component of a heterogeneous job, the leader's number and the component's offset.
    pub fn het_place(&self) -> Option<(&'a str, u32)> {
        let (leader, offset) = self.shown_id.split_once('+')?;
        Some((leader, offset.parse().ok()?))
    }

    fn state(&self) -> JobState {
        let known = STATES
            .iter()
            .find(|(word, _)| self.state_word.starts_with(word));
        let is_held = self
            .reason
            .is_some_and(|reason| reason.starts_with("JobHeld"));
        match known {
            Some((_, Starting)) if is_held => Suspended,
            Some((_, state)) => *state,
            None => JobState::Unknown,
        }
    }

    fn is_in(&self, partitions: &str) -> bool {
        partitions
            .split(',')
            .any(|wanted| self.partitions.split(',').any(|own| own == wanted))
    }

    fn unschedulable(&self, nodes: &[SlurmNode]) -> Option<Unschedulable> {
        let reason = self.reason?;
        let has_no_room = NO_ROOM.iter().any(|start| reason.starts_with(start));
        if self.state() != Starting || !has_no_room {
            return None;
        }
        let usable = nodes.iter().filter(|node| node.is_in(self.partitions));
        let capacity = match usable.map(|node| node.gpus).max() {
            Some(largest) if self.gpus_per_node > 0 => Some(Capacity {
                resource: "gpu".into(),
                asked: self.gpus_per_node,
                largest,
            }),
            _ => None,
        };
        Some(Unschedulable {
            message: reason.into(),
            capacity,
        })
    }

    fn job(&self, nodes: &[SlurmNode]) -> Job {
        let state = self.state();
        // The state's own word tells how a job ended, as in TIMEOUT or OUT_OF_MEMORY. A cancelled
        // job keeps the reason for which it was waiting.
        let reason = match self.reason {
            _ if self.state_word.starts_with("CANCELLED") => Some(self.state_word),
            None if matches!(state, Failed | Preempted) => Some(self.state_word),
            reason => reason,
        };
        let mut counts = BTreeMap::new();
        if !self.hosts.is_empty() {
            counts.insert(state, self.hosts.len());
        }
        let least_size = self
            .size
            .split('-')
            .next()
            .and_then(|size| size.parse().ok());
        let member = |(index, host): (usize, &String)| Member {
            name: host.clone(),
            node: Some(host.clone()),
            rank: index.try_into().ok(),
            state,
            ..Member::default()
        };
        Job {
            id: JobId::slurm(self.number),
            alias: (self.shown_id != self.number).then(|| JobId::slurm(self.shown_id)),
            name: self.name.into(),
            user: Some(self.user.into()),
            kind: "Slurm".into(),
            state,
            reason: reason.map(Into::into),
            counts,
            size: least_size.unwrap_or(self.hosts.len()),
            members: self.hosts.iter().enumerate().map(member).collect(),
            unschedulable: self.unschedulable(nodes),
            ..Job::default()
        }
    }
}

impl<'a> Queue<'a> {
    pub fn parse(squeue: &[Vec<&'a str>], nodes: &'a [SlurmNode]) -> Self {
        let mut numbers = HashSet::new();
        let parsed = squeue.iter().filter_map(|row| QueuedJob::parse(row));
        let rows: Vec<QueuedJob> = parsed.filter(|row| numbers.insert(row.number)).collect();
        let mut running: HashMap<&str, Vec<usize>> = nodes
            .iter()
            .map(|node| (node.name.as_str(), Vec::new()))
            .collect();
        for (index, row) in rows.iter().enumerate() {
            if row.state() != Running {
                continue;
            }
            for host in &row.hosts {
                if let Some(on_host) = running.get_mut(host.as_str()) {
                    on_host.push(index);
                }
            }
        }
        Self { rows, running }
    }

    pub fn running_on(&self, node: &str) -> Vec<&QueuedJob<'a>> {
        let indexes = self.running.get(node).into_iter().flatten();
        indexes.map(|index| &self.rows[*index]).collect()
    }

    /// The jobs that have or want GPUs. `nodes` are the GPU nodes in `partition`.
    pub fn jobs(&self, nodes: &[SlurmNode], partition: Option<&str>) -> Vec<Job> {
        let without_gres = nodes.iter().filter(|node| node.gpus == 0);
        let whole_node_partitions: HashSet<&String> =
            without_gres.flat_map(|node| &node.partitions).collect();
        let is_listed = |row: &&QueuedJob| {
            let asks_for_gpus = row.has_gpus && partition.is_none_or(|wanted| row.is_in(wanted));
            // A job has its nodes' GPUs without asking if it is exclusive, or if they are no GRES.
            let is_on_a_gpu_node = |host: &String| self.running.contains_key(host.as_str());
            asks_for_gpus
                || (row.state() == Running && row.hosts.iter().any(is_on_a_gpu_node))
                || whole_node_partitions.iter().any(|name| row.is_in(name))
        };
        let listed = self.rows.iter().filter(is_listed);
        listed.map(|row| row.job(nodes)).collect()
    }
}
