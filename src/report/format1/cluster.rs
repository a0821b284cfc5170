//! What a report says of the run as a whole: its cluster, its goldens, and what it did not check.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::optional::is_default;
use crate::model;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Cluster {
    name: String,
    /// The sources that were used.
    orchestrator: String,
    /// Why those were chosen.
    #[serde(skip_serializing_if = "String::is_empty")]
    chosen_because: String,
    /// Other sources that are present.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    also_found: Vec<String>,
    /// The flags that point kubectl at the same cluster.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    kubectl_flags: Vec<String>,
    /// The one namespace whose workloads are in view.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
    /// A recording, not a cluster.
    #[serde(skip_serializing_if = "is_default")]
    demo: bool,
}

impl Cluster {
    pub fn of(cluster: &model::Cluster) -> Self {
        Self {
            name: cluster.name.clone(),
            orchestrator: cluster.orchestrator.clone(),
            chosen_because: cluster.chosen_because.clone(),
            also_found: cluster.also_found.clone(),
            kubectl_flags: cluster.kubectl_flags.clone(),
            namespace: cluster.namespace.clone(),
            demo: cluster.demo,
        }
    }

    pub fn read(self) -> model::Cluster {
        model::Cluster {
            name: self.name,
            server: String::new(),
            orchestrator: self.orchestrator,
            chosen_because: self.chosen_because,
            also_found: self.also_found,
            kubectl_flags: self.kubectl_flags,
            namespace: self.namespace,
            demo: self.demo,
        }
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct GoldenUse {
    machine_type: String,
    /// The file, or `shipped`.
    source: String,
}

impl GoldenUse {
    pub fn of(golden_use: &model::GoldenUse) -> Self {
        Self {
            machine_type: golden_use.machine_type.clone(),
            source: golden_use.source.clone(),
        }
    }

    pub fn read(self) -> model::GoldenUse {
        model::GoldenUse {
            machine_type: self.machine_type,
            source: self.source,
        }
    }
}

/// A check that did not run.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Unchecked {
    /// `discovery`, `golden`, `peers`, `facts` or a rule's id.
    check: String,
    reason: String,
    #[serde(default)]
    nodes: Vec<String>,
}

impl Unchecked {
    pub fn of(unchecked: &model::Unchecked) -> Self {
        Self {
            check: unchecked.check.clone(),
            reason: unchecked.reason.clone(),
            nodes: unchecked.nodes.clone(),
        }
    }

    pub fn read(self) -> model::Unchecked {
        model::Unchecked {
            check: self.check,
            reason: self.reason,
            nodes: self.nodes,
        }
    }
}
