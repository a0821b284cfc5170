//! What is kept of a Node.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use serde::Deserialize;

use super::resources::{accelerators, is_accelerator_resource};
use crate::model::{CloudInstance, Fact, Facts, machine_type};

pub const TYPE_LABELS: &[&str] = &[
    "node.kubernetes.io/instance-type",
    "beta.kubernetes.io/instance-type",
];
const POOL_LABELS: &[&str] = &[
    "cloud.google.com/gke-nodepool",
    "eks.amazonaws.com/nodegroup",
    "karpenter.sh/nodepool",
    "kubernetes.azure.com/agentpool",
];

/// A broken driver leaves the node without capacity, but with these.
const ACCELERATOR_LABELS: &[&str] = &[
    "cloud.google.com/gke-accelerator",
    "cloud.google.com/gke-tpu-accelerator",
    "nvidia.com/gpu.present",
    "nvidia.com/gpu.product",
    "nvidia.com/gpu.count",
    "feature.node.kubernetes.io/pci-10de.present",
    "karpenter.k8s.aws/instance-gpu-name",
    "karpenter.k8s.aws/instance-gpu-count",
    "eks.amazonaws.com/instance-gpu-name",
    "eks.amazonaws.com/instance-gpu-count",
    "kubernetes.azure.com/accelerator",
    "karpenter.azure.com/sku-gpu-name",
    "accelerator",
];

/// The fields that are used. Most of a Node is its list of images and its managed fields, which are skipped unparsed.
#[derive(Deserialize)]
pub struct ListedNode {
    metadata: Metadata,
    spec: Option<core::NodeSpec>,
    status: Option<Status>,
}

#[derive(Deserialize)]
struct Metadata {
    labels: Option<BTreeMap<String, String>>,
    annotations: Option<BTreeMap<String, String>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    addresses: Option<Vec<core::NodeAddress>>,
    allocatable: Option<BTreeMap<String, Quantity>>,
    capacity: Option<BTreeMap<String, Quantity>>,
    conditions: Option<Vec<core::NodeCondition>>,
    node_info: Option<core::NodeSystemInfo>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct NodeInfo {
    pub has_accelerator: bool,
    pub labels: BTreeMap<String, String>,
    /// By resource, for the question whether a pod can ever fit.
    pub allocatable: BTreeMap<String, u64>,
    pub is_ready: bool,
    pub address: Option<String>,
    pub instance: Option<CloudInstance>,
    pub facts: Facts,
}

impl NodeInfo {
    pub fn of(node: ListedNode) -> Self {
        let (spec, status) = (
            node.spec.unwrap_or_default(),
            node.status.unwrap_or_default(),
        );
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
            || first_of(&labels, TYPE_LABELS)
                .is_some_and(|name| machine_type::has_accelerators(name));

        let source = "the Node object";
        let is_shared = labels.iter().any(|(key, value)| {
            key.ends_with("gke-gpu-sharing-strategy")
                || key.ends_with("gke-gpu-partition-size")
                || (key == "nvidia.com/gpu.replicas" && value != "1")
                || (key == "nvidia.com/gpu.product"
                    && (value.contains("-MIG-") || value.ends_with("-SHARED")))
        });
        let whole = capacity
            .get("nvidia.com/gpu")
            .or(capacity.get("amd.com/gpu"))
            .filter(|_| !is_shared);
        let mut facts = Facts::from_iter([
            (
                "gpu.advertised",
                Fact::found(whole.map(u64::to_string), source),
            ),
            ("node.ready", Fact::present(is_ready.to_string(), source)),
            (
                "node.cordoned",
                Fact::present((spec.unschedulable == Some(true)).to_string(), source),
            ),
        ]);
        // What a silent node last said of itself may no longer be true.
        if let Some(info) = status.node_info.filter(|_| is_ready) {
            let stated = [("kernel.release", Some(info.kernel_version.as_str()))]
                .into_iter()
                .chain(operating_system(&info.os_image));
            for (key, value) in stated
                .filter_map(|(key, value)| Some((key, value.filter(|value| !value.is_empty())?)))
            {
                facts.set(key, Fact::present(value, source));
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
            labels,
            allocatable,
            is_ready,
            address: address.map(|address| address.address.clone()),
            instance,
            facts,
        }
    }

    pub fn machine_type(&self) -> Option<&String> {
        first_of(&self.labels, TYPE_LABELS)
    }

    pub fn pool(&self) -> Option<&String> {
        first_of(&self.labels, POOL_LABELS)
    }
}

pub fn first_of<'a>(labels: &'a BTreeMap<String, String>, keys: &[&str]) -> Option<&'a String> {
    keys.iter().find_map(|key| labels.get(*key))
}

/// Only where the image's name gives exactly what os-release would.
fn operating_system(image: &str) -> [(&'static str, Option<&str>); 2] {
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
    [("os.id", id), ("os.version", version)]
}

/// `gce://PROJECT/ZONE/INSTANCE`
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
