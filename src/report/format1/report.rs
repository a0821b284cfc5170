//! The top of a report.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::cause::Cause;
use super::cluster::{Cluster, GoldenUse, Unchecked};
use super::finding::Finding;
use super::job::{self, Job};
use super::node::{Node, Nodes};
use super::optional::added_later;
use super::words::{JobState, Status};
use crate::model::{self, JobId, SCHEMA, Topic, Topics};

/// A goldiff report, as `--json` prints it.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Report<'a> {
    #[serde(default)]
    #[schemars(with = "u32")]
    pub schema: serde_json::Value,
    #[serde(default)]
    generated_at: Timestamp,
    #[serde(skip_deserializing)]
    status: Status,
    #[serde(skip_deserializing)]
    exit_code: u8,
    #[serde(default)]
    cluster: Cluster,
    /// The command that makes this report again.
    #[serde(skip_deserializing)]
    command: &'a str,
    /// The job that `--job` named.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    focus: Option<String>,
    #[serde(default)]
    goldens: Vec<GoldenUse>,
    /// The parts of the probe that were asked for. The facts of any other are not checked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    topics: Option<Vec<String>>,
    /// Why the list of nodes may be incomplete.
    #[serde(default)]
    gaps: Vec<String>,
    /// Routes that were dropped, and watches that are down.
    #[serde(default)]
    degraded: Vec<String>,
    #[serde(default)]
    unchecked: Vec<Unchecked>,
    /// The most urgent first. Each error and warning is in exactly one.
    #[serde(skip_deserializing)]
    #[schemars(skip_serializing_if = "added_later")]
    causes: Vec<Cause<'a>>,
    #[schemars(with = "Vec<Node>")]
    nodes: Nodes<'a>,
    #[serde(default)]
    jobs: Vec<Job>,
    #[serde(skip_deserializing)]
    job_counts: BTreeMap<JobState, usize>,
    /// Worst first.
    #[serde(skip_deserializing)]
    findings: Vec<Finding<'a>>,
}

impl<'a> Report<'a> {
    pub fn of(report: &'a model::Report) -> Self {
        Self {
            schema: SCHEMA.into(),
            generated_at: report.generated_at,
            status: report.status.into(),
            exit_code: report.exit_code,
            cluster: Cluster::of(&report.cluster),
            command: &report.command,
            focus: report.focus.as_ref().map(JobId::to_string),
            goldens: report.goldens.iter().map(GoldenUse::of).collect(),
            topics: Some(
                report
                    .topics
                    .iter()
                    .map(|topic| topic.name().into())
                    .collect(),
            ),
            gaps: report.gaps.clone(),
            degraded: report.degraded.clone(),
            unchecked: report.unchecked.iter().map(Unchecked::of).collect(),
            causes: report
                .causes
                .iter()
                .map(|it| Cause::of(report, it))
                .collect(),
            nodes: Nodes::ToWrite(&report.nodes),
            jobs: report.jobs.iter().map(Job::of).collect(),
            job_counts: job::by_state(&report.job_counts),
            findings: report.findings.iter().map(Finding::of).collect(),
        }
    }

    /// What had been read. The verdicts are left behind, since the judge works them out anew.
    pub fn read(self) -> model::Snapshot {
        let is_named =
            |names: &[String], topic: &Topic| names.iter().any(|name| name == topic.name());
        let topics = match &self.topics {
            Some(names) => Topic::ALL
                .into_iter()
                .filter(|topic| is_named(names, topic))
                .collect(),
            None => Topics::of_first_release(),
        };
        model::Snapshot {
            goldens: self.goldens.into_iter().map(GoldenUse::read).collect(),
            taken_at: self.generated_at,
            cluster: self.cluster.read(),
            topics,
            nodes: self.nodes.read(),
            jobs: self.jobs.into_iter().map(Job::read).collect(),
            focus: self.focus.map(JobId::stored),
            gaps: self.gaps,
            degraded: self.degraded,
            unchecked: self.unchecked.into_iter().map(Unchecked::read).collect(),
        }
    }
}
