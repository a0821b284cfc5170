//! What is kept of a Node.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use serde::Deserialize;

use super::allocatable::whole_gpus;
use super::labels::{ACCELERATOR_LABELS, POOL_LABELS, first_of, stated_type};
use super::resources::{accelerators, is_accelerator_resource};
use crate::model::catalog::host;
use crate::model::{CloudInstance, Fact, Facts, Key, machine_type};

/// The fields that are used. Most of a Node is its list of images and its managed fields, which are skipped unparsed.
#[derive(Deserialize)]
pub struct ListedNode {
    metadata: NodeMetadata,
    spec: Option<core::NodeSpec>,
    status: Option<NodeStatus>,
}

#[derive(Deserialize)]
struct NodeMetadata {
    labels: Option<BTreeMap<String, String>>,
    annotations: Option<BTreeMap<String, String>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct NodeStatus {
    addresses: Option<Vec<core::NodeAddress>>,
    allocatable: Option<BTreeMap<String, Quantity>>,
    capacity: Option<BTreeMap<String, Quantity>>,
    conditions: Option<Vec<core::NodeCondition>>,
    node_info: Option<core::NodeSystemInfo>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct NodeInfo {
    pub has_accelerator: bool,
    pub labels: Arc<BTreeMap<String, String>>,
    /// By resource, for the question whether a pod can ever fit.
    pub allocatable: BTreeMap<String, u64>,
    pub is_ready: bool,
    pub address: Option<String>,
    pub instance: Option<CloudInstance>,
    pub facts: Facts,
}

impl NodeInfo {
    pub fn of(node: ListedNode) -> Self {
        let spec = node.spec.unwrap_or_default();
        let status = node.status.unwrap_or_default();
        let labels = node.metadata.labels.unwrap_or_default();
        let is_ready = status
            .conditions
            .iter()
            .flatten()
            .any(|condition| condition.type_ == "Ready" && condition.status == "True");
        let capacity = accelerators(status.capacity.as_ref());
        let is_labelled = labels.iter().any(|(key, value)| {
            (ACCELERATOR_LABELS.contains(&key.as_str()) || key.contains("amd.com/gpu"))
                && !matches!(value.as_str(), "" | "0" | "false" | "none")
        });
        let has_accelerator = is_labelled
            || status
                .capacity
                .iter()
                .flatten()
                .any(|(name, _)| is_accelerator_resource(name))
            || stated_type(&labels).is_some_and(|name| machine_type::has_accelerators(name));

        let source = "the Node object";
        let is_shared = labels.iter().any(|(key, value)| {
            key.ends_with("gke-gpu-sharing-strategy")
                || key.ends_with("gke-gpu-partition-size")
                || (key == "nvidia.com/gpu.replicas" && value != "1")
                || (key == "nvidia.com/gpu.product"
                    && (value.contains("-MIG-") || value.ends_with("-SHARED")))
        });
        // A node that shares or splits its GPUs advertises the parts, whose number says nothing of the GPUs.
        let whole = if is_shared {
            None
        } else {
            capacity
                .get("nvidia.com/gpu")
                .or(capacity.get("amd.com/gpu"))
        };
        let mut facts = Facts::from_iter([
            (
                host::GPU_ADVERTISED,
                Fact::found(whole.map(u64::to_string), source),
            ),
            (
                host::NODE_READY,
                Fact::present(is_ready.to_string(), source),
            ),
            (
                host::NODE_CORDONED,
                Fact::present((spec.unschedulable == Some(true)).to_string(), source),
            ),
        ]);
        if is_ready
            && !is_shared
            && let Some((capacity, allocatable)) =
                status.capacity.as_ref().zip(status.allocatable.as_ref())
            && let Some(gpus) = whole_gpus(capacity, allocatable)
        {
            facts.set(
                host::GPU_ALLOCATABLE,
                Fact::present(gpus.to_string(), source),
            );
        }
        // What a silent node last said of itself may no longer be true.
        if is_ready && let Some(info) = &status.node_info {
            let kernel = (host::KERNEL_RELEASE, Some(info.kernel_version.as_str()));
            for (key, value) in operating_system(&info.os_image).into_iter().chain([kernel]) {
                if let Some(value) = value
                    && !value.is_empty()
                {
                    facts.set(key, Fact::present(value, source));
                }
            }
        }

        let addresses = status.addresses.unwrap_or_default();
        let address = ["InternalIP", "ExternalIP"]
            .into_iter()
            .find_map(|kind| addresses.iter().find(|address| address.type_ == kind));
        let id = node
            .metadata
            .annotations
            .as_ref()
            .and_then(|notes| notes.get("container.googleapis.com/instance_id"));
        let instance = spec
            .provider_id
            .as_deref()
            .and_then(|provider| compute_engine(provider, id));
        let allocatable = accelerators(status.allocatable.as_ref().or(status.capacity.as_ref()));
        Self {
            has_accelerator,
            labels: labels.into(),
            allocatable,
            is_ready,
            address: address.map(|address| address.address.clone()),
            instance,
            facts,
        }
    }

    pub fn machine_type(&self) -> Option<&String> {
        stated_type(&self.labels)
    }

    pub fn pool(&self) -> Option<&String> {
        first_of(&self.labels, POOL_LABELS)
    }
}

/// The OS's id and version, each only where the image's name gives exactly what os-release would.
fn operating_system(image: &str) -> [(&'static Key, Option<&str>); 2] {
    let after = |name: &str| {
        image
            .strip_prefix(name)
            .and_then(|rest| rest.split(' ').next())
    };
    let (id, version) = if image.starts_with("Container-Optimized OS") {
        (Some("cos"), None)
    } else if let Some(version) = after("Ubuntu ") {
        (Some("ubuntu"), version.get(.."22.04".len()))
    } else if let Some(version) = after("Amazon Linux ") {
        (Some("amzn"), version.split('.').next())
    } else if let Some(version) = after("Bottlerocket OS ") {
        (Some("bottlerocket"), Some(version))
    } else {
        (None, None)
    };
    [(host::OS_ID, id), (host::OS_VERSION, version)]
}

/// The instance that a provider id of the form `gce://PROJECT/ZONE/INSTANCE` names.
fn compute_engine(provider_id: &str, id: Option<&String>) -> Option<CloudInstance> {
    let [project, zone, name] = provider_id
        .strip_prefix("gce://")?
        .split('/')
        .collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let host_key_alias = id.map(|id| format!("compute.{id}"));
    Some(CloudInstance {
        project: project.into(),
        zone: zone.into(),
        name: name.into(),
        host_key_alias,
        os_login: None,
    })
}
