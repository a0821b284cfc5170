//! Reads the devices and the kernel log of a job's nodes once more, so that the counters' rise shows.
//!
//! That costs a fraction of a whole read, and shows no process. So it is done only while the samples
//! vouch for all of the job's ranks. The loop reads every other node whole.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use tokio::time::sleep;

use super::question::Question;
use crate::audit::reader::NodeReader;
use crate::fleet::Answer;
use crate::model::catalog::env::NUMBERINGS;
use crate::model::inquiry::Watched;
use crate::model::vitals::CPU_THROTTLED_PERIODS;
use crate::model::{Inquiry, JobState, Node, ReadPlan, Target, Topic, Workload};

const TOPICS: [Topic; 6] = [
    Topic::Log,
    Topic::Devices,
    Topic::Rdma,
    Topic::Counters,
    Topic::Driver,
    Topic::Health,
];

/// By the node's name.
pub type SecondAnswers = HashMap<String, Answer>;

/// Reads each steady node once its first read is `interval` old.
pub async fn read(
    reader: &impl NodeReader,
    question: &Question,
    interval: Duration,
) -> SecondAnswers {
    let topics = TOPICS.into_iter();
    let topics = topics.filter(|it| question.topics_read_once.contains(*it));
    let plan = &ReadPlan::of(topics.collect());
    if plan.topics.is_empty() {
        return SecondAnswers::new();
    }
    let mut nodes: Vec<_> = steady_nodes(question).collect();
    nodes.sort_by_key(|(_, node)| node.read_at);
    let mut reads = Vec::new();
    for (target, node) in nodes {
        reads.push(async move {
            let age = node
                .read_at
                .map(|it| Timestamp::now().duration_since(it).unsigned_abs());
            sleep(interval.saturating_sub(age.unwrap_or_default())).await;
            (node.name.clone(), reader.read(target, plan, |_| {}).await)
        });
    }
    let answers = futures::stream::iter(reads).buffer_unordered(reader.concurrency());
    answers.collect().await
}

/// A job that starts, restarts or has lost a rank may have other processes by now, on any node.
pub fn has_all_its_ranks(question: &Question, inquiry: &Inquiry) -> bool {
    let job = &question.job;
    let mut counts = HashSet::new();
    let mut largest_world = 0;
    for (_, node) in &question.nodes {
        let own = node
            .workloads
            .iter()
            .filter(|it| it.job.as_ref() == Some(&job.id));
        let ranks: Vec<_> = own.flat_map(Workload::workers).collect();
        counts.insert(ranks.len());
        for rank in ranks {
            for (_, size) in NUMBERINGS {
                largest_world = largest_world.max(rank.facts.get(size).number().unwrap_or(1));
            }
        }
    }
    let is_sampled = |rank: &Watched| rank.earlier.is_some() && !rank.has_ended;
    job.state == JobState::Running
        && !job.restarting
        && counts.len() == 1
        && (1..=inquiry.ranks.len() as u64).contains(&largest_world)
        && inquiry.ranks.iter().all(is_sampled)
        && inquiry.omissions.is_empty()
}

/// Only a whole read can show that an error has cleared, or how a cgroup's throttling has risen.
fn steady_nodes(question: &Question) -> impl Iterator<Item = &(Arc<Target>, Node)> {
    question.nodes.iter().filter(|(_, node)| {
        let mut counters = node.vitals.latest.values();
        node.errors.is_empty() && !counters.any(|it| it.get(CPU_THROTTLED_PERIODS) > Some(0))
    })
}
