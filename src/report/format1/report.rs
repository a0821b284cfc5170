//! The top of a report.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::job::Job;
use super::node::{Node, Nodes};
use crate::model::{
    self, Cluster, Finding, GoldenUse, JobId, JobState, SCHEMA, Topic, Topics, Unchecked,
};

/// A goldiff report, as `--json` prints it.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Report<'a> {
    #[serde(default)]
    #[schemars(with = "u32")]
    pub schema: serde_json::Value,
    #[serde(default)]
    generated_at: Timestamp,
    #[serde(skip_deserializing)]
    status: model::Status,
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
    #[schemars(with = "Vec<Node>")]
    nodes: Nodes<'a>,
    #[serde(default)]
    jobs: Vec<Job>,
    #[serde(skip_deserializing)]
    job_counts: BTreeMap<JobState, usize>,
    /// Worst first.
    #[serde(skip_deserializing)]
    findings: &'a [Finding],
}

impl<'a> Report<'a> {
    pub fn of(report: &'a model::Report) -> Self {
        Self {
            schema: SCHEMA.into(),
            generated_at: report.generated_at,
            status: report.status,
            exit_code: report.exit_code,
            cluster: report.cluster.clone(),
            command: &report.command,
            focus: report.focus.as_ref().map(JobId::to_string),
            goldens: report.goldens.clone(),
            topics: Some(
                report
                    .topics
                    .iter()
                    .map(|topic| topic.name().into())
                    .collect(),
            ),
            gaps: report.gaps.clone(),
            degraded: report.degraded.clone(),
            unchecked: report.unchecked.clone(),
            nodes: Nodes::ToWrite(&report.nodes),
            jobs: report.jobs.iter().map(Job::of).collect(),
            job_counts: report.job_counts.clone(),
            findings: &report.findings,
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
            goldens: self.goldens,
            taken_at: self.generated_at,
            cluster: self.cluster,
            topics,
            nodes: self.nodes.read(),
            jobs: self.jobs.into_iter().map(Job::read).collect(),
            focus: self.focus.map(JobId::stored),
            gaps: self.gaps,
            degraded: self.degraded,
            unchecked: self.unchecked,
        }
    }
}
