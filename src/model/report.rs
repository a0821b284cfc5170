//! What was read, and the same with its verdicts.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::{Finding, Job, JobState, Node, SharedFacts, Status, is_false};

/// The format of reports and goldens that this release writes.
pub const SCHEMA: u32 = 1;

/// Everything that was read. A JSON report holds all of it, under the same names.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Snapshot {
    /// As a saved report states it.
    #[serde(default)]
    pub schema: serde_json::Value,
    /// The goldens that a saved report was judged against.
    #[serde(default)]
    pub goldens: Vec<GoldenUse>,
    #[serde(default, rename = "generated_at")]
    pub taken_at: Timestamp,
    #[serde(default)]
    pub cluster: Cluster,
    #[serde(deserialize_with = "sharing_facts")]
    pub nodes: Vec<Node>,
    #[serde(default)]
    pub jobs: Vec<Job>,
    /// The job that `--job` named.
    #[serde(default)]
    pub focus: Option<String>,
    #[serde(default)]
    pub gaps: Vec<String>,
    #[serde(default)]
    pub degraded: Vec<String>,
    #[serde(default)]
    pub unchecked: Vec<Unchecked>,
}

/// Node by node, so that a large fleet's facts are never all held unshared.
fn sharing_facts<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Node>, D::Error> {
    struct Nodes;

    impl<'de> Visitor<'de> for Nodes {
        type Value = Vec<Node>;

        fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
            out.write_str("a list of nodes")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Vec<Node>, A::Error> {
            let (mut nodes, mut shared) = (Vec::new(), SharedFacts::default());
            while let Some(mut node) = list.next_element::<Node>()? {
                shared.share(&mut node.facts);
                node.workloads
                    .iter_mut()
                    .for_each(|workload| shared.share(&mut workload.facts));
                nodes.push(node);
            }
            Ok(nodes)
        }
    }

    deserializer.deserialize_seq(Nodes)
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Cluster {
    pub name: String,
    /// The sources that were used.
    pub orchestrator: String,
    /// Why those were chosen.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub chosen_because: String,
    /// Other sources that are present.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub also_found: Vec<String>,
    /// The flags that point kubectl at the same cluster.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub kubectl_flags: Vec<String>,
    /// A recording, not a cluster.
    #[serde(skip_serializing_if = "is_false")]
    pub demo: bool,
}

impl Cluster {
    /// The words of a kubectl command for this cluster.
    pub fn kubectl(&self, arguments: &[&str]) -> Vec<String> {
        let flags = self.kubectl_flags.iter().map(String::as_str);
        ["kubectl"]
            .into_iter()
            .chain(flags)
            .chain(arguments.iter().copied())
            .map(Into::into)
            .collect()
    }
}

/// A check that did not run.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct Unchecked {
    /// `discovery`, `golden`, `peers`, `facts` or a rule's id.
    pub check: String,
    pub reason: String,
    #[serde(default)]
    pub nodes: Vec<String>,
}

impl Unchecked {
    /// The only kind that comes from reading: the judge works out every other anew.
    pub const DISCOVERY: &str = "discovery";

    pub fn in_discovery(reason: impl Into<String>) -> Self {
        Self {
            check: Self::DISCOVERY.into(),
            reason: reason.into(),
            nodes: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct GoldenUse {
    pub machine_type: String,
    /// The file, or `shipped`.
    pub source: String,
}

/// A goldiff report, as `--json` prints it.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Report {
    pub schema: u32,
    pub generated_at: Timestamp,
    pub status: Status,
    pub exit_code: u8,
    pub cluster: Cluster,
    /// The command that makes this report again.
    pub command: String,
    /// The job that `--job` named.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub focus: Option<String>,
    pub goldens: Vec<GoldenUse>,
    /// Why the list of nodes may be incomplete.
    pub gaps: Vec<String>,
    /// Routes that were dropped, and watches that are down.
    pub degraded: Vec<String>,
    pub unchecked: Vec<Unchecked>,
    pub nodes: Vec<Node>,
    pub jobs: Vec<Job>,
    pub job_counts: BTreeMap<JobState, usize>,
    /// Worst first.
    pub findings: Vec<Finding>,
}

impl Report {
    pub fn count(&self, status: Status) -> usize {
        self.nodes
            .iter()
            .filter(|node| node.status == status)
            .count()
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        let index = self
            .nodes
            .binary_search_by(|node| super::nodeset::natural_order(&node.name, name))
            .ok()?;
        self.nodes.get(index)
    }

    pub fn job(&self, id: &str) -> Option<&Job> {
        self.jobs.get(
            self.jobs
                .binary_search_by(|job| super::nodeset::natural_order(&job.id, id))
                .ok()?,
        )
    }

    pub fn golden_of(&self, machine_type: &str) -> Option<&str> {
        self.goldens
            .iter()
            .find(|used| used.machine_type == machine_type)
            .map(|used| used.source.as_str())
    }
}
