//! A TPU as the API describes it. Its enums stay text, so that a new value is no error.

use jiff::Timestamp;
use serde::Deserialize;

use crate::model::catalog::host;
use crate::model::{
    self, Access, CloudInstance, Fact, Facts, Node, Orchestrator, Target, TpuWorker,
};

/// States in which a TPU has no workers to read, on purpose or not yet.
const ASLEEP: &[&str] = &[
    "CREATING", "STARTING", "STOPPED", "STOPPING", "DELETING", "HIDING", "HIDDEN", "UNHIDING",
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Tpu {
    /// `projects/P/locations/Z/nodes/N`
    pub name: String,
    pub id: String,
    pub state: String,
    pub health: String,
    pub health_description: String,
    pub accelerator_type: String,
    pub runtime_version: String,
    pub symptoms: Vec<Symptom>,
    network_endpoints: Vec<Endpoint>,
    network_configs: Vec<serde::de::IgnoredAny>,
    upcoming_maintenance: Option<Maintenance>,
    metadata: TpuMetadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Symptom {
    #[serde(rename = "symptomType")]
    pub kind: String,
    pub create_time: String,
    pub details: String,
    pub worker_id: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Endpoint {
    pub ip_address: String,
    pub port: Option<u16>,
    access_config: AccessConfig,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AccessConfig {
    external_ip: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Maintenance {
    maintenance_status: String,
    window_start_time: String,
}

/// The rest of a TPU's metadata holds start-up scripts and keys, and is never kept.
#[derive(Default, Deserialize)]
struct TpuMetadata {
    #[serde(rename = "enable-oslogin")]
    os_login: Option<String>,
}

impl Tpu {
    pub fn short_name(&self) -> &str {
        self.name.rsplit('/').next().unwrap_or_default()
    }

    pub fn zone(&self) -> &str {
        self.name.split('/').nth(3).unwrap_or_default()
    }

    pub fn os_login(&self) -> Option<bool> {
        self.metadata
            .os_login
            .as_ref()
            .map(|value| value.eq_ignore_ascii_case("true"))
    }

    /// With several networks, each worker has one endpoint in each.
    pub fn workers(&self) -> impl Iterator<Item = &Endpoint> {
        self.network_endpoints
            .iter()
            .step_by(self.network_configs.len().max(1))
    }

    pub fn states_health(&self) -> bool {
        !matches!(self.health.as_str(), "" | "HEALTH_UNSPECIFIED")
    }

    /// The API often states no health, and then the state is all that there is to wait for.
    pub fn is_ready(&self) -> bool {
        self.state == "READY" && (self.health == "HEALTHY" || !self.states_health())
    }

    pub fn is_recoverable(&self, now: Timestamp) -> bool {
        let is_recent = |kind| {
            self.latest(kind, None)
                .is_some_and(|at| now.duration_since(at) <= model::tpu::OOM_WINDOW)
        };
        !model::tpu::is_final(&self.state)
            && !is_recent("OUT_OF_MEMORY")
            && !is_recent("HBM_OUT_OF_MEMORY")
    }

    /// When a worker, or with None any worker, last showed this kind of symptom. A symptom that names
    /// none of this TPU's workers counts for all of them.
    fn latest(&self, kind: &str, worker: Option<usize>) -> Option<Timestamp> {
        let named = |symptom: &Symptom| {
            symptom
                .worker_id
                .rsplit(|c: char| !c.is_ascii_digit())
                .next()?
                .parse::<usize>()
                .ok()
                .filter(|index| *index < self.workers().count())
        };
        let own = self.symptoms.iter().filter(|symptom| {
            symptom.kind == kind
                && worker
                    .zip(named(symptom))
                    .is_none_or(|(worker, named)| worker == named)
        });
        own.filter_map(|symptom| symptom.create_time.parse().ok())
            .max()
    }

    /// `has_twin`: another zone has a TPU of this name. `is_inside`: we run on Google's network.
    pub fn targets(
        &self,
        has_twin: bool,
        is_inside: bool,
        instances: &[Option<CloudInstance>],
    ) -> Vec<Target> {
        let slice = if has_twin {
            format!("{}.{}", self.zone(), self.short_name())
        } else {
            self.short_name().into()
        };
        // A TPU without workers still gets one node, to show its state.
        let mut endpoints: Vec<Option<&Endpoint>> = self.workers().map(Some).collect();
        endpoints.resize(endpoints.len().max(1), None);
        let target = |(worker, endpoint): (usize, Option<&Endpoint>)| {
            let address = endpoint.and_then(|endpoint| {
                let external = &endpoint.access_config.external_ip;
                let address = if is_inside || external.is_empty() {
                    &endpoint.ip_address
                } else {
                    external
                };
                (!address.is_empty()).then_some(address)
            });
            let instance = instances.get(worker).cloned().flatten();
            Target {
                node: Node {
                    name: format!("{slice}-{worker}"),
                    machine_type: Some(self.accelerator_type.clone())
                        .filter(|name| !name.is_empty()),
                    pool: Some(slice.clone()),
                    orchestrator: Orchestrator::CloudTpu,
                    skipped: ASLEEP
                        .contains(&self.state.as_str())
                        .then(|| format!("the TPU is {}", self.state)),
                    facts: self.facts(worker),
                    ..Node::default()
                },
                labels: None,
                access: Access {
                    host: address.cloned(),
                    tpu_worker: endpoint
                        .map(|endpoint| self.login_to(worker, endpoint, instance.clone())),
                    instance,
                    warning: (self.state != "READY").then(|| format!("the TPU is {}", self.state)),
                    is_gone: address.is_none() || model::tpu::is_final(&self.state),
                    ..Access::default()
                },
            }
        };
        endpoints.into_iter().enumerate().map(target).collect()
    }

    /// Without guest attributes, gcloud files the host key under the TPU's id and the worker's number.
    fn login_to(
        &self,
        worker: usize,
        endpoint: &Endpoint,
        described: Option<CloudInstance>,
    ) -> TpuWorker {
        let external = &endpoint.access_config.external_ip;
        TpuWorker {
            tpu: self.short_name().into(),
            external_address: (!external.is_empty()).then(|| external.clone()),
            instance: described.unwrap_or_else(|| CloudInstance {
                project: self.name.split('/').nth(1).unwrap_or_default().into(),
                zone: self.zone().into(),
                name: String::new(),
                host_key_alias: Some(format!("tpu.{}-{worker}", self.id)),
                os_login: self.os_login(),
            }),
        }
    }

    fn facts(&self, worker: usize) -> Facts {
        let told = |value: &str| {
            if value.is_empty() || value.ends_with("_UNSPECIFIED") {
                Fact::unknown("the Cloud TPU API does not say")
            } else {
                Fact::present(value, &self.name)
            }
        };
        let maintenance = self.upcoming_maintenance.as_ref().map(|due| {
            format!("{} {}", due.maintenance_status, due.window_start_time)
                .trim()
                .to_owned()
        });
        let out_of_memory = |kind| {
            Fact::found(
                self.latest(kind, Some(worker)).map(|at| at.to_string()),
                &self.name,
            )
        };
        Facts::from_iter([
            (host::TPU_STATE, told(&self.state)),
            // The API often states none, which is no fault: the rule lists it as not checked.
            (
                host::TPU_HEALTH,
                Fact::found(told(&self.health).value(), &self.name),
            ),
            (host::TPU_TYPE, told(&self.accelerator_type)),
            (host::TPU_RUNTIME, told(&self.runtime_version)),
            (host::TPU_MAINTENANCE, Fact::found(maintenance, &self.name)),
            (host::TPU_OOM_RUNTIME, out_of_memory("OUT_OF_MEMORY")),
            (host::TPU_OOM_HBM, out_of_memory("HBM_OUT_OF_MEMORY")),
        ])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reply() -> serde_json::Value {
        serde_json::json!({
            "name": "projects/p/locations/z/nodes/a", "state": "READY", "health": "HEALTHY", "networkConfigs": [{}],
            "networkEndpoints": [{"ipAddress": "10.0.0.1", "port": 8470}, {"ipAddress": "10.0.0.2"}],
            "upcomingMaintenance": {"maintenanceStatus": "PENDING"},
            "symptoms": [{"symptomType": "OUT_OF_MEMORY", "createTime": "2026-01-01T00:00:00Z", "workerId": "1"}],
        })
    }

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn a_fuzzed_reply_is_refused_or_gives_at_least_one_node(reply in crate::fuzz::damaged_json(&reply())) {
            if let Ok(tpu) = serde_json::from_value::<Tpu>(reply) {
                proptest::prop_assert!(tpu.is_recoverable(Timestamp::MAX));
                proptest::prop_assert_eq!(tpu.targets(true, false, &[]).len(), tpu.workers().count().max(1));
            }
        }
    }
}
