//! A queued resource as the API describes it: a request for TPUs that may not exist yet.

use serde::Deserialize;

/// States from which a queued resource gives no TPU any more.
const FINAL: &[&str] = &["FAILED", "DELETING", "SUSPENDING", "SUSPENDED"];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct QueuedResource {
    /// `projects/P/locations/Z/queuedResources/N`
    name: String,
    state: QueueState,
    tpu: WantedTpus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct QueueState {
    state: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WantedTpus {
    node_spec: Vec<NodeSpec>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeSpec {
    node_id: String,
    multislice_params: Option<Multislice>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Multislice {
    node_count: u16,
    node_id_prefix: Option<String>,
}

impl QueuedResource {
    pub fn short_name(&self) -> &str {
        self.name.rsplit('/').next().unwrap_or_default()
    }

    pub fn state(&self) -> &str {
        &self.state.state
    }

    pub fn has_ended(&self) -> bool {
        FINAL.contains(&self.state())
    }

    /// The names that its TPUs have, or will have.
    pub fn tpu_names(&self) -> Vec<String> {
        let mut names = Vec::new();
        for spec in &self.tpu.node_spec {
            if let Some(slices) = &spec.multislice_params {
                let prefix = slices.node_id_prefix.as_deref();
                let prefix = prefix.unwrap_or(self.short_name());
                names.extend((0..slices.node_count).map(|index| format!("{prefix}-{index}")));
            } else {
                names.push(spec.node_id.clone());
            }
        }
        names
    }

    /// Whether this is its own name, or that of one of its TPUs.
    pub fn answers_to(&self, name: &str) -> bool {
        self.short_name() == name || self.tpu_names().iter().any(|own| own == name)
    }
}
