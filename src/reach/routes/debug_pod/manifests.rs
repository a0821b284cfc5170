//! The Kubernetes objects of `--via debug-pod`, as JSON.

use std::time::Duration;

use serde_json::{Value, json};

pub const CONTAINER: &str = "probe";
pub const RUN_LABEL: &str = "goldiff/run";
/// How long the objects outlive a goldiff that was killed.
pub const LEASE: Duration = Duration::from_mins(1);

/// Starts the host's own shell where it has one, and else the image's.
pub const ENTER_THE_HOST: &[&str] = &[
    "sh",
    "-c",
    "if chroot /goldiff-host /bin/sh -c : 2>/dev/null </dev/null; \
     then exec chroot /goldiff-host /bin/sh -s; else exec sh -s; fi",
];

pub struct Manifests {
    /// The name of every object of this run.
    pub name: String,
    pub image: String,
}

impl Manifests {
    /// A pod like the DaemonSet's, for the first of the nodes.
    pub fn trial_pod(&self, nodes: &[String]) -> Value {
        let first = nodes.get(..1).unwrap_or_default();
        let mut pod = self.pod(first);
        pod["metadata"]["name"] = json!(self.name);
        pod
    }

    /// A Job that runs no pod. It fails at its deadline and is removed at once, and the DaemonSet
    /// that it owns is removed with it.
    pub fn owner(&self) -> Value {
        json!({
            "metadata": {"name": self.name, "labels": self.labels()},
            "spec": {
                "parallelism": 0,
                "completions": 1,
                "activeDeadlineSeconds": LEASE.as_secs(),
                "ttlSecondsAfterFinished": 0,
                "template": {"spec": {
                    "restartPolicy": "Never",
                    "containers": [{"name": "none", "image": self.image}],
                }},
            },
        })
    }

    pub fn daemon_set(&self, owner_uid: Option<&str>, nodes: &[String]) -> Value {
        let owner =
            json!({"apiVersion": "batch/v1", "kind": "Job", "name": self.name, "uid": owner_uid});
        json!({
            "metadata": {"name": self.name, "labels": self.labels(), "ownerReferences": [owner]},
            "spec": {
                "selector": {"matchLabels": {RUN_LABEL: self.name}},
                "updateStrategy": {"type": "OnDelete"},
                "template": self.pod(nodes),
            },
        })
    }

    fn labels(&self) -> Value {
        json!({"app.kubernetes.io/managed-by": "goldiff", RUN_LABEL: self.name})
    }

    fn pod(&self, nodes: &[String]) -> Value {
        // Before Kubernetes 1.30 only this annotation sets an AppArmor profile.
        let profile = format!("container.apparmor.security.beta.kubernetes.io/{CONTAINER}");
        json!({
            "metadata": {"labels": self.labels(), "annotations": {profile: "unconfined"}},
            "spec": self.pod_spec(nodes),
        })
    }

    fn pod_spec(&self, nodes: &[String]) -> Value {
        let container = json!({
            "name": CONTAINER,
            "image": self.image,
            "imagePullPolicy": "IfNotPresent",
            "command": ["sleep", "2147483647"],
            "volumeMounts": [{"name": "host", "mountPath": "/goldiff-host", "readOnly": true}],
            "securityContext": {
                "runAsUser": 0,
                "allowPrivilegeEscalation": false,
                "readOnlyRootFilesystem": true,
                // A runtime's usual profile and label let a container read only processes like its
                // own, and so no privileged workload. Bottlerocket knows this type too.
                "appArmorProfile": {"type": "Unconfined"},
                "seLinuxOptions": {"type": "spc_t"},
                "capabilities": {
                    "drop": ["ALL"],
                    "add": ["SYS_PTRACE", "DAC_READ_SEARCH", "SYS_CHROOT", "SYSLOG"],
                },
            },
        });
        json!({
            "hostPID": true,
            "hostNetwork": true,
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "terminationGracePeriodSeconds": 0,
            "tolerations": [{"operator": "Exists"}],
            "affinity": affinity(nodes),
            "volumes": [{"name": "host", "hostPath": {"path": "/"}}],
            "containers": [container],
        })
    }
}

/// Holds a pod to these nodes. Each has a term of its own, since a term may name only one node.
pub fn affinity(nodes: &[String]) -> Value {
    let term = |node: &String| {
        let is_named = json!({"key": "metadata.name", "operator": "In", "values": [node]});
        json!({"matchFields": [is_named]})
    };
    let terms: Vec<Value> = nodes.iter().map(term).collect();
    json!({"nodeAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms},
    }})
}
