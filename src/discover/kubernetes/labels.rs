//! The labels by which controllers and clouds describe pods and nodes.

use std::collections::BTreeMap;

pub const JOB_SET: &str = "jobset.sigs.k8s.io/jobset-name";
pub const JOB_INDEX: &str = "jobset.sigs.k8s.io/job-index";
pub const COMPLETION_INDEX: &str = "batch.kubernetes.io/job-completion-index";
pub const KUBEFLOW_ROLE: &str = "training.kubeflow.org/replica-type";
pub const LWS_NAME: &str = "leaderworkerset.sigs.k8s.io/name";
pub const LWS_SUBGROUP: &str = "leaderworkerset.sigs.k8s.io/subgroup-index";
pub const LWS_INDEX: &str = "leaderworkerset.sigs.k8s.io/worker-index";
/// A pod's number among the pods of its role.
pub const INDEXES: &[&str] = &[
    COMPLETION_INDEX,
    LWS_INDEX,
    "training.kubeflow.org/replica-index",
    "volcano.sh/task-index",
    "apps.kubernetes.io/pod-index",
];
/// What a pod does in its job.
pub const ROLES: &[&str] = &[
    "jobset.sigs.k8s.io/replicatedjob-name",
    KUBEFLOW_ROLE,
    "ray.io/group",
    "volcano.sh/task-spec",
];
/// These change when a job is restarted or updated.
pub const ATTEMPTS: &[&str] = &[
    "jobset.sigs.k8s.io/restart-attempt",
    "leaderworkerset.sigs.k8s.io/template-revision-hash",
    "pod-template-hash",
];
/// Which group of a job a pod belongs to.
pub const SLICES: &[&str] = &[
    "leaderworkerset.sigs.k8s.io/group-index",
    JOB_INDEX,
    "replicaIndex",
    "ray.io/worker-group-replica-index",
];
const KUEUE_GROUP: &str = "kueue.x-k8s.io/pod-group-name";
/// How many pods a pod's group has.
pub const GROUP_SIZE: &str = "kueue.x-k8s.io/pod-group-total-count";
/// Pods without an owner are one job if they agree on the first of these that they have.
pub const POD_GROUPS: &[&str] = &[
    "skypilot-cluster-name",
    "ray-cluster-name",
    "ray.io/cluster",
    KUEUE_GROUP,
];
/// Kubernetes does not record who made an object, so these labels and annotations of tools and teams
/// stand in, the most specific first.
pub const USERS: &[&str] = &[
    "skypilot-user",
    "hub.jupyter.org/username",
    "notebooks.kubeflow.org/creator",
    "workflows.argoproj.io/creator-preferred-username",
    "workflows.argoproj.io/creator",
    "determined.ai/user",
    "user",
    "username",
    "owner",
    "created-by",
];
/// These may come as annotations, and are then read as if they were labels.
pub const ANNOTATIONS: &[&str] = &[COMPLETION_INDEX, KUEUE_GROUP, GROUP_SIZE];

const TYPE_LABELS: &[&str] = &[
    "node.kubernetes.io/instance-type",
    "beta.kubernetes.io/instance-type",
];
/// These distributions give every node their own name as its type, whatever its hardware.
const NOT_TYPES: &[&str] = &["k3s", "rke2"];
pub const POOL_LABELS: &[&str] = &[
    "cloud.google.com/gke-nodepool",
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "sagemaker.amazonaws.com/instance-group-name",
    "compute.coreweave.com/node-pool",
    "nebius.com/node-group-id",
    // Nebius gives nodes with one GPU and with eight the same type. A node group has one preset.
    "nebius.com/resource-preset",
    "karpenter.sh/nodepool",
    "kubernetes.azure.com/agentpool",
];

/// These still show an accelerator where a broken driver has left the node without capacity.
pub const ACCELERATOR_LABELS: &[&str] = &[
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

/// The value of the first of these labels that is set.
pub fn first_of<'a>(labels: &'a BTreeMap<String, String>, keys: &[&str]) -> Option<&'a String> {
    keys.iter().find_map(|key| labels.get(*key))
}

/// The machine type, by a node's labels or a pod's node selector.
pub fn stated_type(labels: &BTreeMap<String, String>) -> Option<&String> {
    first_of(labels, TYPE_LABELS).filter(|name| !NOT_TYPES.contains(&name.as_str()))
}
