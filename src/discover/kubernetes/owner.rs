//! What is kept of an object that may own pods.

use serde_json::Value;

use super::kinds::{self, Standing};
use super::labels::USERS;
use super::pod::PodInfo;
use super::reference::Reference;
use super::resources::{is_accelerator_resource, quantity};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Owner {
    pub controller: Option<Reference>,
    pub standing: Standing,
    pub is_terminating: bool,
    /// How many pods with accelerators work together in it.
    pub size: u64,
    pub batch: Option<Batch>,
    pub user: Option<String>,
}

/// The spec of a batch Job.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Batch {
    pub is_indexed: bool,
    pub parallelism: u32,
    pub completions: Option<u32>,
    /// What its pods would be, for as long as there are none.
    pub template: Option<PodInfo>,
}

impl Owner {
    pub fn of(group: &str, kind: &str, object: &Value) -> Self {
        let metadata = &object["metadata"];
        let spec = &object["spec"];
        let controller = metadata["ownerReferences"]
            .as_array()
            .into_iter()
            .flatten()
            .find(|owner| owner["controller"] == true);
        let reference = |owner: &Value| {
            Some(Reference::new(
                owner["apiVersion"].as_str()?,
                owner["kind"].as_str()?,
                owner["name"].as_str()?,
            ))
        };
        let number = |field: &str| {
            spec[field]
                .as_u64()
                .and_then(|number| u32::try_from(number).ok())
        };
        // A LeaderWorkerSet's groups do not work together, so its size is that of one group.
        let size = match spec["leaderWorkerTemplate"].as_object() {
            Some(group) if accelerator_pods(&spec["leaderWorkerTemplate"]) > 0 => {
                group.get("size").and_then(Value::as_u64).unwrap_or(1)
            }
            _ => accelerator_pods(spec),
        };
        let batch = (group == "batch" && kind == "Job").then(|| Batch {
            is_indexed: spec["completionMode"] == "Indexed",
            parallelism: number("parallelism").unwrap_or(1),
            completions: number("completions"),
            template: (size > 0)
                .then(|| PodInfo::of(serde_json::from_value(spec["template"].clone()).ok()?, None))
                .flatten(),
        });
        let stated = |name: &&str| {
            let annotation = metadata["annotations"][name].as_str();
            annotation.or(metadata["labels"][name].as_str())
        };
        Self {
            user: USERS.iter().find_map(stated).map(Into::into),
            controller: controller.and_then(reference),
            standing: kinds::standing(group, kind, object),
            is_terminating: !metadata["deletionTimestamp"].is_null(),
            size,
            batch,
        }
    }
}

/// How many accelerator pods a spec of any kind asks for: each pod template that asks for an accelerator, times the replicas on the way to it.
fn accelerator_pods(spec: &Value) -> u64 {
    let asks = |resources: &Value| {
        let amounts = ["limits", "requests"]
            .into_iter()
            .filter_map(|side| resources[side].as_object())
            .flatten();
        amounts
            .filter(|(name, _)| is_accelerator_resource(name))
            .any(|(_, amount)| {
                amount
                    .as_u64()
                    .unwrap_or_else(|| quantity(amount.as_str().unwrap_or_default()))
                    > 0
            })
    };
    match spec {
        Value::Array(items) => items
            .iter()
            .map(accelerator_pods)
            .fold(0, u64::saturating_add),
        Value::Object(fields) => {
            let mut containers = ["containers", "initContainers"]
                .into_iter()
                .filter_map(|list| spec[list].as_array())
                .flatten();
            let is_template = containers.any(|container| asks(&container["resources"]))
                || asks(&spec["resourcesPerNode"]);
            let below = if is_template {
                1
            } else {
                fields
                    .values()
                    .map(accelerator_pods)
                    .fold(0, u64::saturating_add)
            };
            let at_once = spec["parallelism"]
                .as_u64()
                .map(|at_once| at_once.min(spec["completions"].as_u64().unwrap_or(at_once)));
            let factors = ["replicas", "numNodes", "numOfHosts"]
                .into_iter()
                .filter_map(|field| spec[field].as_u64())
                .chain(at_once);
            factors.fold(below, u64::saturating_mul)
        }
        _ => 0,
    }
}
