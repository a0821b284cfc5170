//! `squeue`'s rows as jobs.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::gres::gpus_in;
use super::nodes::{JobsOnNode, SlurmNode};
use crate::model::JobState::{
    self, Failed, Finished, Preempted, Running, Starting, Stopping, Suspended,
};
use crate::model::{Capacity, Job, JobId, Member, Unschedulable, nodeset};

/// The name comes last, since it may hold a `|`.
pub const ARGUMENTS: &[&str] = &[
    "-h",
    "-a",
    "-t",
    "all",
    "-O",
    "JobID:|,UserName:|,State:|,NodeList:|,NumNodes:|,Partition:|,tres-alloc:|,tres-per-node:|,tres-per-job:|,tres-per-task:|,Reason:|,Name:",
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

#[derive(Default)]
pub struct Queue {
    pub jobs: Vec<Job>,
    /// The running jobs, by the name of their node.
    running: HashMap<String, Vec<RunningJob>>,
}

struct RunningJob {
    number: String,
    has_gpus: bool,
    is_mine: bool,
}

/// One row of `squeue`.
struct QueuedJob<'a> {
    number: &'a str,
    user: &'a str,
    state_word: &'a str,
    hosts: Vec<String>,
    /// A number of nodes, or for a waiting job perhaps a range.
    size: &'a str,
    partitions: &'a str,
    has_gpus: bool,
    gpus_per_node: u64,
    reason: Option<&'a str>,
    name: &'a str,
}

impl<'a> QueuedJob<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let fields: Vec<&str> = line.splitn(12, '|').map(str::trim).collect();
        let [
            number,
            user,
            state_word,
            set,
            size,
            partitions,
            allocated,
            per_node,
            per_job,
            per_task,
            reason,
            name,
        ] = fields[..]
        else {
            return None;
        };
        // A job's name may hold a newline, so a line need not be a row.
        number.parse::<u64>().ok()?;
        let resources = [allocated, per_node, per_job, per_task];
        Some(Self {
            number,
            user,
            state_word,
            hosts: nodeset::expand(set).unwrap_or_default(),
            size,
            partitions,
            has_gpus: resources.into_iter().any(|list| gpus_in(list) > 0),
            gpus_per_node: gpus_in(per_node),
            reason: match reason {
                "" | "None" => None,
                reason => Some(reason),
            },
            name,
        })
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
        // The state's own word tells how a job ended, as in TIMEOUT or OUT_OF_MEMORY.
        let reason = match self.reason {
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
            name: self.name.into(),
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

impl Queue {
    /// `nodes` are the GPU nodes in `partition`, and `me` is the user who runs goldiff.
    pub fn parse(
        squeue: &str,
        nodes: &[SlurmNode],
        partition: Option<&str>,
        me: Option<&str>,
    ) -> Self {
        let gpu_nodes: HashSet<&String> = nodes.iter().map(|node| &node.name).collect();
        let mut queue = Self::default();
        for row in squeue.lines().filter_map(QueuedJob::parse) {
            let last_number = queue.jobs.last().and_then(|job| job.id.slurm_number());
            if last_number == Some(row.number) {
                continue;
            }
            let mut runs_on_gpu_node = false;
            if row.state() == Running {
                for host in row.hosts.iter().filter(|host| gpu_nodes.contains(host)) {
                    runs_on_gpu_node = true;
                    let job = RunningJob {
                        number: row.number.into(),
                        has_gpus: row.has_gpus,
                        is_mine: Some(row.user) == me,
                    };
                    queue.running.entry(host.clone()).or_default().push(job);
                }
            }
            let asks_for_gpus = row.has_gpus && partition.is_none_or(|wanted| row.is_in(wanted));
            // An exclusive job has its nodes' GPUs without asking for them.
            if asks_for_gpus || runs_on_gpu_node {
                queue.jobs.push(row.job(nodes));
            }
        }
        queue
    }

    pub fn on(&self, node: &str) -> JobsOnNode {
        let running = self.running.get(node).map_or(&[][..], Vec::as_slice);
        let holder = running.iter().max_by_key(|job| (job.is_mine, job.has_gpus));
        JobsOnNode {
            numbers: running.iter().map(|job| job.number.clone()).collect(),
            holder: holder.map(|job| job.number.clone()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jobs_get_their_states_and_a_waiting_one_is_measured_against_its_partition() {
        let nodes = super::super::nodes::parse(
            "g1|g1|g1|train|allocated|gpu:8|gpu:8|x|none\ng2|g2|g2|train|allocated|gpu:8|gpu:8|x|none",
        );
        let squeue = "\
7|ada|RUNNING|g[1-2]|2|train|cpu=2|gres:gpu:8|N/A|N/A|None|a|b
8|ada|PENDING||1|train|cpu=1|gres/gpu:16|N/A|N/A|PartitionConfig|big
9|ada|PENDING||1|train|cpu=1|gres/gpu:1|N/A|N/A|Dependency|later
10|ada|PREEMPTED|g1|1|train|cpu=1|gres/gpu:1|N/A|N/A|None|spot
11|ada|RUNNING|c1|1|cpu|cpu=1|N/A|N/A|N/A|None|no-gpu
";
        let queue = Queue::parse(squeue, &nodes, None, None);
        let states: Vec<_> = queue
            .jobs
            .iter()
            .map(|job| (job.name.as_str(), job.state, job.unschedulable.is_some()))
            .collect();
        assert_eq!(
            states,
            [
                ("a|b", Running, false),
                ("big", Starting, true),
                ("later", Starting, false),
                ("spot", Preempted, false)
            ]
        );
        assert_eq!(
            queue.jobs[1].unschedulable.as_ref().unwrap().capacity,
            Some(Capacity {
                resource: "gpu".into(),
                asked: 16,
                largest: 8
            })
        );
        assert_eq!(
            queue.on("g2"),
            JobsOnNode {
                numbers: vec!["7".into()],
                holder: Some("7".into())
            }
        );
    }

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn fuzzed_rows_give_at_most_one_node_or_job_each(
            sinfo in crate::fuzz::damaged("g1|g1|g1|train*|idle+drain|gpu:h100:8(S:0-1),gpu:a100:2|gpu:8|x,y|none"),
            squeue in crate::fuzz::damaged("8|ada|PENDING|g[1-2]|2|train|gres/gpu=2|gres/gpu:16|N/A|N/A|PartitionConfig|big"),
        ) {
            let rows = super::super::nodes::parse(&sinfo);
            let queue = Queue::parse(&squeue, &rows, None, Some("ada"));
            let targets: Vec<_> = rows.iter().map(|row| row.target(None, &[], queue.on(&row.name))).collect();
            proptest::prop_assert!(targets.len() <= 1 && queue.jobs.len() <= 1);
        }
    }
}
