//! A node, its workloads, and what the judge says of each.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Facts, Severity, is_false};

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Drift,
    #[default]
    Unknown,
    Ok,
    Unjudged,
    Skipped,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Drift => "drift",
            Self::Unknown => "unknown",
            Self::Ok => "ok",
            Self::Unjudged => "unjudged",
            Self::Skipped => "skipped",
        }
    }
}

/// The verdict on one fact. A known fact without one is fine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Cell {
    Info,
    /// A check needs the fact, and it is unknown.
    Missing,
    Warning,
    Error,
}

impl Cell {
    pub fn name(self) -> &'static str {
        match self {
            Self::Info => "info",
            Self::Missing => "missing",
            Self::Warning => "warning",
            Self::Error => "error",
        }
    }
}

impl From<Severity> for Cell {
    fn from(severity: Severity) -> Self {
        match severity {
            Severity::Info => Self::Info,
            Severity::Warning => Self::Warning,
            Severity::Error => Self::Error,
        }
    }
}

/// What the golden asks of each fact, in words. Shared by all to whom the same parts of it apply.
pub type Expected = Arc<BTreeMap<String, String>>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Node {
    pub name: String,
    #[serde(default)]
    pub machine_type: Option<String>,
    /// Its node pool or TPU slice: hosts are peers only within one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pool: Option<String>,
    /// The source that listed it.
    #[serde(default)]
    pub orchestrator: String,
    #[serde(skip_deserializing)]
    pub status: Status,
    #[serde(skip_deserializing)]
    pub complete: bool,
    /// Why it was left alone, such as being powered down.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skipped: Option<String>,
    /// Its first answer is still to come.
    #[serde(skip_deserializing, skip_serializing_if = "is_false")]
    pub reading: bool,
    #[serde(default)]
    pub read_at: Option<Timestamp>,
    /// What went wrong while it was read.
    #[serde(default)]
    pub errors: Vec<String>,
    /// Why it is incomplete.
    #[serde(skip_deserializing, skip_serializing_if = "Vec::is_empty")]
    pub incomplete: Vec<String>,
    #[serde(default)]
    pub facts: Facts,
    #[serde(skip_deserializing, skip_serializing_if = "BTreeMap::is_empty")]
    pub verdicts: BTreeMap<String, Cell>,
    #[serde(skip)]
    pub expected: Expected,
    #[serde(default)]
    pub workloads: Vec<Workload>,
    /// Why it may run workloads that are not listed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workloads_unknown: Option<String>,
}

/// A container that holds an accelerator, or a group of processes that use one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Workload {
    #[serde(default)]
    pub namespace: Option<String>,
    /// The pod, or the process.
    pub name: String,
    #[serde(default)]
    pub container: Option<String>,
    #[serde(default)]
    pub job: Option<String>,
    #[serde(default)]
    pub rank: Option<u32>,
    /// Its part in the job: workloads are peers only within one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub role: Option<String>,
    /// Roles with the same communicator must still agree on what must match.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub communicator: Option<String>,
    /// Its restart attempt or revision.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempt: Option<String>,
    /// The part of the job within which ranks are numbered, such as one Job of a `JobSet`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slice: Option<String>,
    /// The process that was read, as its own container numbers it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pid: Option<u32>,
    /// The same process as the host numbers it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host_pid: Option<u32>,
    /// A command that shows by hand what that process has loaded.
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub verify: Option<String>,
    #[serde(default)]
    pub facts: Facts,
    #[serde(skip_deserializing, skip_serializing_if = "BTreeMap::is_empty")]
    pub verdicts: BTreeMap<String, Cell>,
    #[serde(skip)]
    pub expected: Expected,
}

impl Node {
    /// The machine type as a heading.
    pub fn type_name(&self) -> &str {
        self.machine_type.as_deref().unwrap_or("unknown type")
    }

    /// Whether the probe reached it, this time.
    pub fn has_answered(&self) -> bool {
        self.facts.get("driver.version").is_known() || self.facts.get("tpu.chips").is_known()
    }

    pub fn is_waiting(&self) -> bool {
        self.reading && self.read_at.is_none()
    }

    /// The worst verdict on the host or on any workload.
    pub fn worst(&self) -> Option<Cell> {
        self.verdicts
            .values()
            .copied()
            .chain(self.workloads.iter().filter_map(Workload::worst))
            .max()
    }

    /// The most telling reason why not everything is known.
    pub fn trouble(&self) -> Option<&str> {
        self.skipped
            .as_deref()
            .or(self.incomplete.first().map(String::as_str))
    }
}

impl Workload {
    pub fn worst(&self) -> Option<Cell> {
        self.verdicts.values().max().copied()
    }

    /// `NAMESPACE/POD/CONTAINER`, or the process's name.
    pub fn id(&self) -> String {
        let parts = [
            self.namespace.as_deref(),
            Some(&self.name),
            self.container.as_deref(),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join("/")
    }
}
