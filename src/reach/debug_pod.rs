//! One short-lived DaemonSet that sees the host, for nodes without SSH and containers without a shell.

use std::collections::HashMap;
use std::time::Duration;

use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams};
use kube::{Api, Client};
use serde_json::{Value, json};

use super::{Failure, FailureKind};
use crate::model::Container;

const CONTAINER: &str = "probe";
const RUN_LABEL: &str = "goldiff/run";
/// How long the objects outlive a goldiff that was killed.
pub const LEASE: Duration = Duration::from_mins(1);

/// The host's own tools where it has a shell, else the image's.
pub const COMMAND: &[&str] = &[
    "sh",
    "-c",
    "if chroot /goldiff-host /bin/sh -c : 2>/dev/null </dev/null; then exec chroot /goldiff-host /bin/sh -s; else exec sh -s; fi",
];

pub struct DebugPods {
    client: Client,
    namespace: String,
    name: String,
    image: String,
}

impl DebugPods {
    pub fn new(client: Client, namespace: Option<String>, image: String) -> Self {
        let namespace = namespace.unwrap_or_else(|| client.default_namespace().into());
        Self {
            client,
            namespace,
            name: format!("goldiff-{:08x}", fastrand::u32(..)),
            image,
        }
    }

    pub fn announcement(&self) -> String {
        let Self {
            namespace,
            name,
            image,
            ..
        } = self;
        format!(
            "creating Job and DaemonSet {namespace}/{name} (image {image}, the host's processes, its root read-only); both are deleted on exit"
        )
    }

    fn api<K: kube::Resource<Scope = k8s_openapi::NamespaceResourceScope, DynamicType = ()>>(
        &self,
    ) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    pub async fn create(&self, nodes: &[String]) -> Result<(), Failure> {
        // A DaemonSet is accepted even where its pods are not, so one pod is tried first, without being stored.
        let trial = json!({"metadata": {"name": self.name}, "spec": self.pod_spec(nodes.get(..1).unwrap_or_default())});
        let dry_run = PostParams {
            dry_run: true,
            ..PostParams::default()
        };
        match self.api::<Pod>().create(&dry_run, &object(trial)?).await {
            Err(kube::Error::Api(status)) if status.message.contains("PodSecurity") => {
                return Err(self.refusal(&kube::Error::Api(status), "pods"));
            }
            _ => {}
        }
        let labels = json!({"app.kubernetes.io/managed-by": "goldiff", RUN_LABEL: self.name});
        // It runs no pod. It fails at its deadline and is removed at once, and the DaemonSet with it.
        let owner = json!({"metadata": {"name": self.name, "labels": labels}, "spec": {
            "parallelism": 0, "completions": 1, "activeDeadlineSeconds": LEASE.as_secs(), "ttlSecondsAfterFinished": 0,
            "template": {"spec": {"restartPolicy": "Never", "containers": [{"name": "none", "image": self.image}]}}}});
        let owner = self
            .api::<Job>()
            .create(&PostParams::default(), &object(owner)?)
            .await
            .map_err(|error| self.refusal(&error, "jobs"))?;
        let reference = json!({"apiVersion": "batch/v1", "kind": "Job", "name": self.name, "uid": owner.metadata.uid});
        let daemons = json!({"metadata": {"name": self.name, "labels": labels, "ownerReferences": [reference]}, "spec": {
            "selector": {"matchLabels": {RUN_LABEL: self.name}}, "updateStrategy": {"type": "OnDelete"},
            "template": {"metadata": {"labels": labels}, "spec": self.pod_spec(nodes)}}});
        self.api::<DaemonSet>()
            .create(&PostParams::default(), &object(daemons)?)
            .await
            .map(drop)
            .map_err(|error| self.refusal(&error, "daemonsets"))
    }

    fn pod_spec(&self, nodes: &[String]) -> Value {
        // A term may name only one node.
        let terms: Vec<Value> = nodes
            .iter()
            .map(|node| json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}))
            .collect();
        json!({
            "hostPID": true, "hostNetwork": true, "automountServiceAccountToken": false, "enableServiceLinks": false,
            "terminationGracePeriodSeconds": 0, "tolerations": [{"operator": "Exists"}],
            "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}},
            "volumes": [{"name": "host", "hostPath": {"path": "/"}}],
            "containers": [{
                "name": CONTAINER, "image": self.image, "imagePullPolicy": "IfNotPresent", "command": ["sleep", "2147483647"],
                "volumeMounts": [{"name": "host", "mountPath": "/goldiff-host", "readOnly": true}],
                "securityContext": {
                    "runAsUser": 0, "allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true,
                    "capabilities": {"drop": ["ALL"], "add": ["SYS_PTRACE", "DAC_READ_SEARCH", "SYS_CHROOT"]}}}]})
    }

    /// Follows a change in the nodes that are wanted.
    pub async fn cover(&self, nodes: &[String]) {
        let patch =
            json!({"spec": {"template": {"spec": {"affinity": self.pod_spec(nodes)["affinity"]}}}});
        let _ = self
            .api::<DaemonSet>()
            .patch(&self.name, &PatchParams::default(), &Patch::Merge(patch))
            .await;
    }

    /// Moves the owner's deadline to one lease from now.
    pub async fn renew(&self, age: Duration) {
        let patch = json!({"spec": {"activeDeadlineSeconds": (age + LEASE).as_secs()}});
        let _ = self
            .api::<Job>()
            .patch(&self.name, &PatchParams::default(), &Patch::Merge(patch))
            .await;
    }

    /// Each node's container, or why it does not run yet.
    pub async fn pods(&self) -> Result<HashMap<String, Result<Container, String>>, Failure> {
        let ours = ListParams::default().labels(&format!("{RUN_LABEL}={}", self.name));
        let pods = self
            .api::<Pod>()
            .list(&ours)
            .await
            .map_err(|error| self.refusal(&error, "pods"))?;
        let by_node = pods.into_iter().filter_map(|pod| {
            let state = pod
                .status
                .and_then(|status| status.container_statuses?.into_iter().next()?.state)
                .unwrap_or_default();
            let container = Container {
                namespace: self.namespace.clone(),
                pod: pod.metadata.name?,
                name: CONTAINER.into(),
                id: String::new(),
            };
            let waiting = || {
                state
                    .waiting
                    .and_then(|waiting| waiting.reason)
                    .unwrap_or_else(|| "Pending".into())
            };
            Some((
                pod.spec?.node_name?,
                if state.running.is_some() {
                    Ok(container)
                } else {
                    Err(waiting())
                },
            ))
        });
        Ok(by_node.collect())
    }

    pub async fn delete(&self) {
        let (daemons, jobs, at_once) = (
            self.api::<DaemonSet>(),
            self.api::<Job>(),
            DeleteParams::background(),
        );
        let _ = tokio::join!(
            daemons.delete(&self.name, &at_once),
            jobs.delete(&self.name, &at_once)
        );
    }

    fn refusal(&self, error: &kube::Error, resource: &str) -> Failure {
        let (namespace, forbidden) = (&self.namespace, |what: String| {
            Failure::new(FailureKind::Forbidden, format!("debug-pod: {what}"))
        });
        match error {
            kube::Error::Api(status) if status.message.contains("PodSecurity") => forbidden(format!(
                "Pod Security in namespace {namespace} forbids a pod that sees the host"
            ))
            .remedy("pass --debug-namespace with one that is labelled pod-security.kubernetes.io/enforce=privileged"),
            kube::Error::Api(status) if status.code == 403 => {
                forbidden(format!("you lack a right on {resource} in {namespace}: {}", status.message))
                    .remedy("apply assets/rbac/debug-pod.yaml")
            }
            kube::Error::Api(status) => forbidden(status.message.clone()),
            other => forbidden(other.to_string()),
        }
    }
}

fn object<K: serde::de::DeserializeOwned>(manifest: Value) -> Result<K, Failure> {
    serde_json::from_value(manifest)
        .map_err(|error| Failure::new(FailureKind::Other, format!("debug-pod: {error}")))
}
