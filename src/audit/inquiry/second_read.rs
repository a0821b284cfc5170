//! Reads the counters, gauges and events of a job's nodes once more, so that their change shows.
//!
//! That costs a fraction of a whole read. A node is left out where its ranks may have changed, and
//! the loop then reads it whole.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;

use super::question::Question;
use crate::audit::reader::NodeReader;
use crate::model::vitals::CPU_THROTTLED_PERIODS;
use crate::model::{Inquiry, Node, ReadPlan, Target, Topic, Vitals};

const TOPICS: [Topic; 5] = [
    Topic::Log,
    Topic::Devices,
    Topic::Counters,
    Topic::Driver,
    Topic::Health,
];

/// By the node's name.
pub type VitalsByNode = HashMap<String, Arc<Vitals>>;

pub struct SecondRead<'a, R> {
    reader: &'a R,
    plan: ReadPlan,
    nodes: Vec<&'a (Arc<Target>, Node)>,
    vitals: VitalsByNode,
}

impl<'a, R: NodeReader> SecondRead<'a, R> {
    pub fn new(reader: &'a R, question: &'a Question, inquiry: &Inquiry) -> Self {
        let topics = TOPICS.into_iter();
        let topics = topics.filter(|it| question.topics_read_once.contains(*it));
        let plan = ReadPlan::of(topics.collect());

        let mut ranks_on: HashMap<&String, usize> = HashMap::new();
        for rank in &inquiry.ranks {
            *ranks_on.entry(&rank.node).or_default() += 1;
        }
        // A node with fewer ranks than another may still have been starting them.
        let most = ranks_on.values().max();
        let has_all_ranks = |node: &Node| most.is_some() && ranks_on.get(&node.name) == most;
        let nodes = question.nodes.iter().filter(|(_, node)| {
            !plan.topics.is_empty() && has_all_ranks(node) && !was_ever_throttled(node)
        });
        Self {
            reader,
            nodes: nodes.collect(),
            plan,
            vitals: HashMap::new(),
        }
    }

    /// Reads the nodes whose first read is at least this old, unless that has been done.
    pub async fn read_older_than(&mut self, age: Duration) {
        let (reader, plan, now) = (self.reader, &self.plan, Timestamp::now());
        let mut reads = Vec::new();
        for (target, node) in &self.nodes {
            let is_old = |first: Timestamp| now.duration_since(first).unsigned_abs() >= age;
            if node.read_at.is_some_and(is_old) && !self.vitals.contains_key(&node.name) {
                reads.push(async move {
                    let answer = reader.read(target, plan, |_| {}).await;
                    (node.name.clone(), answer.vitals)
                });
            }
        }
        let answers = futures::stream::iter(reads).buffer_unordered(reader.concurrency());
        self.vitals.extend(answers.collect::<Vec<_>>().await);
    }

    pub fn start_over(&mut self) {
        self.vitals.clear();
    }

    /// Reads the rest, and gives the vitals of the nodes whose ranks all lasted through the samples.
    pub async fn finish(mut self, inquiry: &Inquiry) -> VitalsByNode {
        let ranks = inquiry.ranks.iter();
        let lost = ranks.filter(|it| it.has_ended || it.latest.is_none());
        let changed: HashSet<&String> = lost.map(|it| &it.node).collect();
        self.nodes.retain(|(_, node)| !changed.contains(&node.name));
        self.vitals.retain(|node, _| !changed.contains(node));
        self.read_older_than(Duration::ZERO).await;
        self.vitals
    }
}

/// Only a whole read finds the cgroups, whose throttling is judged by its rise.
fn was_ever_throttled(node: &Node) -> bool {
    let mut counters = node.vitals.latest.values();
    counters.any(|it| it.get(CPU_THROTTLED_PERIODS) > Some(0))
}
