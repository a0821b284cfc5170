//! `squeue`'s rows as jobs.

use std::collections::HashMap;

use super::gpus_in;
use super::nodes::Row;
use crate::model::JobState::{
    self, Failed, Finished, Preempted, Running, Starting, Stopping, Suspended,
};
use crate::model::{Capacity, Job, Member, Unschedulable, nodeset};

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
    /// The running jobs of each node: number, whether it has GPUs, whether it is the user's own.
    running: HashMap<String, Vec<(String, bool, bool)>>,
}

impl Queue {
    pub fn parse(squeue: &str, nodes: &[Row], partition: Option<&str>, me: Option<&str>) -> Self {
        let by_name: HashMap<&str, &Row> =
            nodes.iter().map(|row| (row.name.as_str(), row)).collect();
        let mut queue = Self::default();
        for line in squeue.lines() {
            let fields: Vec<&str> = line.splitn(12, '|').map(str::trim).collect();
            let [
                number,
                user,
                word,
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
                continue;
            };
            // A job's name may hold a newline, and so imitate a row.
            if number.parse::<u64>().is_err()
                || queue
                    .jobs
                    .last()
                    .is_some_and(|job| job.id.slurm_number() == Some(number))
            {
                continue;
            }
            let mut state = STATES
                .iter()
                .find(|(known, _)| word.starts_with(known))
                .map_or(JobState::Unknown, |(_, state)| *state);
            if state == Starting && reason.starts_with("JobHeld") {
                state = Suspended;
            }
            let hosts = nodeset::expand(set).unwrap_or_default();
            let ours: Vec<&String> = hosts
                .iter()
                .filter(|host| by_name.contains_key(host.as_str()))
                .collect();
            let has_gpus = [allocated, per_node, per_job, per_task]
                .into_iter()
                .any(|list| gpus_in(list) > 0);
            for host in ours.iter().filter(|_| state == Running) {
                queue.running.entry((*host).clone()).or_default().push((
                    number.into(),
                    has_gpus,
                    Some(user) == me,
                ));
            }
            let is_in_scope = partition.is_none_or(|wanted| {
                wanted
                    .split(',')
                    .any(|wanted| partitions.split(',').any(|own| own == wanted))
            });
            // An exclusive job has its nodes' GPUs without asking for them.
            if !(has_gpus && is_in_scope || state == Running && !ours.is_empty()) {
                continue;
            }
            let reason = Some(reason).filter(|reason| !matches!(*reason, "" | "None"));
            let waiting = reason.filter(|reason| {
                state == Starting && NO_ROOM.iter().any(|start| reason.starts_with(start))
            });
            let largest = || {
                nodes
                    .iter()
                    .filter(|row| row.is_in(partitions))
                    .map(|row| row.gpus)
                    .max()
            };
            let capacity = || {
                largest()
                    .filter(|_| gpus_in(per_node) > 0)
                    .map(|largest| Capacity {
                        resource: "gpu".into(),
                        asked: gpus_in(per_node),
                        largest,
                    })
            };
            let member = |(index, host): (usize, &String)| Member {
                name: host.clone(),
                node: Some(host.clone()),
                rank: index.try_into().ok(),
                state,
                ..Member::default()
            };
            queue.jobs.push(Job {
                id: crate::model::JobId::slurm(number),
                name: name.into(),
                kind: "Slurm".into(),
                state,
                reason: reason
                    .map(Into::into)
                    .or_else(|| (state == Failed || state == Preempted).then(|| word.into())),
                counts: (!hosts.is_empty())
                    .then_some((state, hosts.len()))
                    .into_iter()
                    .collect(),
                size: size
                    .split('-')
                    .next()
                    .and_then(|size| size.parse().ok())
                    .unwrap_or(hosts.len()),
                members: hosts.iter().enumerate().map(member).collect(),
                unschedulable: waiting.map(|reason| Unschedulable {
                    message: reason.into(),
                    capacity: capacity(),
                }),
                ..Job::default()
            });
        }
        queue
    }

    /// The node's jobs, and the job whose allocation is best to join.
    pub fn on(&self, node: &str) -> (Vec<String>, Option<String>) {
        let running = self.running.get(node).map_or(&[][..], Vec::as_slice);
        let holder = running
            .iter()
            .max_by_key(|(_, has_gpus, is_mine)| (*is_mine, *has_gpus));
        (
            running.iter().map(|(number, ..)| number.clone()).collect(),
            holder.map(|(number, ..)| number.clone()),
        )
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
        assert_eq!(queue.on("g2"), (vec!["7".into()], Some("7".into())));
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
            let targets: Vec<_> = rows.iter().map(|row| row.target(None, &[], &queue)).collect();
            proptest::prop_assert!(targets.len() <= 1 && queue.jobs.len() <= 1);
        }
    }
}
