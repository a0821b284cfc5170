//! How a job's ranks find each other.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::facts::Facts;
use super::words::{BootstrapMethod, ServiceState};
use crate::model;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[expect(
    clippy::struct_excessive_bools,
    reason = "independent facts, not the states of one thing"
)]
pub struct Launch {
    /// The batch Job that controls the pods. JAX needs one.
    batch_job: Option<String>,
    job_set: Option<String>,
    indexed: bool,
    parallelism: u32,
    completions: Option<u32>,
    subdomain: Option<String>,
    /// The Service that the coordinator's name depends on.
    service: ServiceState,
    service_account: String,
    /// Whether that account may list pods and get jobs.
    permission: Permission,
    mounts_token: bool,
    /// A pod whose IP another pod of the namespace has too.
    shared_address: Option<String>,
    /// The pod's image, command or variables name JAX.
    names_jax: bool,
    holds_tpu: bool,
    /// The literal variables of the pod's spec.
    #[serde(skip_serializing_if = "Facts::is_empty")]
    facts: Facts,
}

impl Launch {
    pub fn of(launch: &model::Launch) -> Self {
        Self {
            batch_job: launch.batch_job.clone(),
            job_set: launch.job_set.clone(),
            indexed: launch.indexed,
            parallelism: launch.parallelism,
            completions: launch.completions,
            subdomain: launch.subdomain.clone(),
            service: launch.service.into(),
            service_account: launch.service_account.clone(),
            permission: Permission::of(&launch.permission),
            mounts_token: launch.mounts_token,
            shared_address: launch.shared_address.clone(),
            names_jax: launch.names_jax,
            holds_tpu: launch.holds_tpu,
            facts: Facts(launch.facts.clone()),
        }
    }

    pub fn read(self) -> model::Launch {
        model::Launch {
            batch_job: self.batch_job,
            job_set: self.job_set,
            indexed: self.indexed,
            parallelism: self.parallelism,
            completions: self.completions,
            subdomain: self.subdomain,
            service: self.service.into(),
            service_account: self.service_account,
            permission: self.permission.read(),
            mounts_token: self.mounts_token,
            shared_address: self.shared_address,
            names_jax: self.names_jax,
            holds_tpu: self.holds_tpu,
            facts: self.facts.0,
        }
    }
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Permission {
    Granted,
    /// What is lacking, such as `list pods`.
    Lacks(Vec<String>),
    #[default]
    Unknown,
}

impl Permission {
    fn of(permission: &model::Permission) -> Self {
        match permission {
            model::Permission::Granted => Self::Granted,
            model::Permission::Lacks(rights) => Self::Lacks(rights.clone()),
            model::Permission::NotAsked
            | model::Permission::Unanswered(_)
            | model::Permission::Unknown => Self::Unknown,
        }
    }

    fn read(self) -> model::Permission {
        match self {
            Self::Granted => model::Permission::Granted,
            Self::Lacks(rights) => model::Permission::Lacks(rights),
            Self::Unknown => model::Permission::Unknown,
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Bootstrap {
    method: BootstrapMethod,
    /// Null where it cannot be worked out.
    coordinator: Option<String>,
    /// JAX reads neither `JAX_NUM_PROCESSES` nor `JAX_PROCESS_ID` by itself, so a count or an id from
    /// those holds only if the program passes them on.
    process_count: Option<u32>,
    /// Each rank's id, by its workload's name or its own. A name that several nodes have starts with the node.
    process_ids: BTreeMap<String, u32>,
    /// Whether the job has JAX. If not, this is the rendezvous that `MASTER_ADDR` names outside
    /// Kubernetes, or else what JAX would do in its place.
    jax: bool,
}

impl Bootstrap {
    pub fn of(bootstrap: &model::Bootstrap) -> Self {
        Self {
            method: bootstrap.method.into(),
            coordinator: bootstrap.coordinator.clone(),
            process_count: bootstrap.process_count,
            process_ids: bootstrap.process_ids.clone(),
            jax: bootstrap.jax,
        }
    }
}
