//! One kind of object in one scope, and how its objects are trimmed.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1 as core;
use serde::Deserialize;
use serde_json::Value;

use super::node::NodeInfo;
use super::owner::Owner;
use super::pod::PodInfo;

/// A pod with none of these in its text is of no interest, and is not even parsed.
const POD_MARKS: &[&str] = &[
    "nvidia.com/",
    "amd.com/",
    "google.com/tpu",
    "\"resourceClaims\"",
    "gpudirect-",
    "tcpgpudmarxd",
    "device-plugin",
    "dcgm",
    "nvidia-driver",
    "\"hostNetwork\"",
];
/// DRA drivers whose devices are accelerators. NVIDIA's compute domains and NIC drivers are not.
const DRA_DRIVERS: &[&str] = &["gpu.nvidia.com", "gpu.amd.com", "tpu.google.com"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Resource {
    Nodes,
    Pods,
    Services,
    /// These two hold the version of `resource.k8s.io` that is served.
    Claims(String),
    Slices(String),
    /// A kind that may own pods.
    Owners {
        group: String,
        version: String,
        kind: String,
        plural: String,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Feed {
    pub resource: Resource,
    /// None stands for every namespace.
    pub namespace: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Object {
    Node(NodeInfo),
    Pod(Box<PodInfo>),
    Service(ServiceInfo),
    /// How many accelerators it was allocated for work, not for monitoring.
    Claim(u64),
    /// The node that has accelerators.
    Slice(String),
    Owner(Box<Owner>),
    /// It holds the name of the node that the object is on, if that much could be read.
    Undecodable(Option<String>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct ServiceInfo {
    pub is_headless: bool,
    pub publishes_unready: bool,
    pub selector: BTreeMap<String, String>,
}

/// An object's namespace and name.
pub type ObjectName = (String, String);

/// The fields that are used of the metadata of an object or a list.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ApiMetadata {
    pub namespace: String,
    pub name: String,
    pub resource_version: String,
    #[serde(rename = "continue")]
    pub next_page: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Head {
    pub metadata: ApiMetadata,
    /// Only in a `Status`.
    pub code: u16,
}

impl Head {
    pub fn of(json: &str) -> Self {
        serde_json::from_str(json).unwrap_or_default()
    }

    pub fn key(self) -> ObjectName {
        (self.metadata.namespace, self.metadata.name)
    }
}

impl Resource {
    pub fn plural(&self) -> &str {
        match self {
            Self::Nodes => "nodes",
            Self::Pods => "pods",
            Self::Services => "services",
            Self::Claims(_) => "resourceclaims",
            Self::Slices(_) => "resourceslices",
            Self::Owners { plural, .. } => plural,
        }
    }

    pub fn is_namespaced(&self) -> bool {
        !matches!(self, Self::Nodes | Self::Slices(_))
    }

    /// None for an object of no interest.
    pub fn trim(&self, json: &str, workload_container: Option<&str>) -> Option<Object> {
        let value = || serde_json::from_str::<Value>(json);
        let trimmed = match self {
            Self::Nodes => {
                serde_json::from_str(json).map(|node| Some(Object::Node(NodeInfo::of(node))))
            }
            Self::Pods
                if !POD_MARKS
                    .iter()
                    .copied()
                    .chain(workload_container)
                    .any(|mark| json.contains(mark)) =>
            {
                Ok(None)
            }
            Self::Pods => serde_json::from_str(json).map(|pod| {
                PodInfo::of(pod, workload_container).map(|pod| Object::Pod(Box::new(pod)))
            }),
            Self::Services => serde_json::from_str(json)
                .map(|service| Some(Object::Service(ServiceInfo::of(service)))),
            Self::Claims(_) => value().map(|claim| Some(Object::Claim(allocated(&claim)))),
            Self::Slices(_) => value().map(|slice| {
                let node = slice["spec"]["nodeName"].as_str()?;
                is_accelerator(&slice["spec"]).then(|| Object::Slice(node.into()))
            }),
            Self::Owners { group, kind, .. } => {
                value().map(|owner| Some(Object::Owner(Box::new(Owner::of(group, kind, &owner)))))
            }
        };
        trimmed.unwrap_or_else(|_| {
            Some(Object::Undecodable(value().ok().and_then(|object| {
                object["spec"]["nodeName"].as_str().map(Into::into)
            })))
        })
    }
}

impl Feed {
    pub fn path(&self) -> String {
        let api = match &self.resource {
            Resource::Nodes | Resource::Pods | Resource::Services => "/api/v1".into(),
            Resource::Claims(version) | Resource::Slices(version) => {
                format!("/apis/resource.k8s.io/{version}")
            }
            Resource::Owners { group, version, .. } => format!("/apis/{group}/{version}"),
        };
        let scope = self
            .namespace
            .as_ref()
            .map(|namespace| format!("/namespaces/{namespace}"))
            .unwrap_or_default();
        format!("{api}{scope}/{}", self.resource.plural())
    }
}

impl ServiceInfo {
    fn of(service: core::Service) -> Self {
        let spec = service.spec.unwrap_or_default();
        let by_annotation = service.metadata.annotations.is_some_and(|notes| {
            notes
                .get("service.alpha.kubernetes.io/tolerate-unready-endpoints")
                .is_some_and(|value| value == "true")
        });
        Self {
            is_headless: spec.cluster_ip.as_deref() == Some("None"),
            publishes_unready: spec.publish_not_ready_addresses == Some(true) || by_annotation,
            selector: spec.selector.unwrap_or_default(),
        }
    }
}

fn is_accelerator(holder: &Value) -> bool {
    holder["driver"]
        .as_str()
        .is_some_and(|driver| DRA_DRIVERS.contains(&driver))
}

fn allocated(claim: &Value) -> u64 {
    let results = claim["status"]["allocation"]["devices"]["results"]
        .as_array()
        .into_iter()
        .flatten();
    results
        .filter(|result| is_accelerator(result) && result["adminAccess"] != true)
        .count() as u64
}
