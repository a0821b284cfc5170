//! Creates, changes, lists and deletes the objects of `--via debug-pod`.

use std::collections::HashMap;
use std::time::Duration;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::apps::v1::DaemonSet;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams};
use kube::{Api, Client, Resource};
use serde_json::{Value, json};

use super::manifests::{CONTAINER, LEASE, Manifests, RUN_LABEL, affinity};
use super::pod_state::PodState;
use crate::model::{Container, Failure, FailureKind};
use crate::reach::route::Route;
use crate::reach::settings::RouteSettings;

pub struct DebugObjects {
    client: Client,
    namespace: String,
    manifests: Manifests,
}

impl DebugObjects {
    pub fn new(client: Client, settings: &RouteSettings) -> Self {
        let namespace = settings.debug_namespace.as_deref();
        let namespace = namespace.unwrap_or(client.default_namespace()).to_owned();
        let manifests = Manifests {
            name: format!("goldiff-{:08x}", fastrand::u32(..)),
            image: settings.debug_image.clone(),
        };
        Self {
            client,
            namespace,
            manifests,
        }
    }

    pub fn announcement(&self) -> String {
        let Manifests { name, image } = &self.manifests;
        format!(
            "creating Job and DaemonSet {}/{name} (image {image}, the host's processes, its root \
             read-only); both are deleted on exit",
            self.namespace
        )
    }

    fn api<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    /// Returns the reason to doubt that the DaemonSet's pods will be admitted, if there is one.
    pub async fn create(&self, nodes: &[String]) -> Result<Option<Failure>, Failure> {
        let doubt = self.try_a_pod(nodes).await?;
        let owner = self
            .api::<Job>()
            .create(&PostParams::default(), &object(self.manifests.owner())?)
            .await
            .map_err(|error| self.refusal(&error, "jobs"))?;
        let daemon_set = self
            .manifests
            .daemon_set(owner.metadata.uid.as_deref(), nodes);
        self.api::<DaemonSet>()
            .create(&PostParams::default(), &object(daemon_set)?)
            .await
            .map_err(|error| self.refusal(&error, "daemonsets"))?;
        Ok(doubt)
    }

    /// A DaemonSet is accepted even where its pods are not, so one pod is tried first, without being
    /// stored. Pod Security's refusal is final. Another is only a doubt, since a policy may admit a
    /// controller's pod where it refuses a user's.
    async fn try_a_pod(&self, nodes: &[String]) -> Result<Option<Failure>, Failure> {
        let pod = object(self.manifests.trial_pod(nodes))?;
        let dry_run = PostParams {
            dry_run: true,
            ..PostParams::default()
        };
        match self.api::<Pod>().create(&dry_run, &pod).await {
            Err(error) if is_from_pod_security(&error) => Err(self.refusal(&error, "pods")),
            // The user need not be allowed to create pods.
            Err(error) if !is_for_lack_of_a_right(&error) => Ok(Some(self.refusal(&error, "pods"))),
            _ => Ok(None),
        }
    }

    /// The failure of a node that has no pod.
    pub fn no_pod(&self) -> Failure {
        let remedy = format!(
            "`kubectl -n {} get events` says whether a quota, a policy or the scheduler kept it away",
            self.namespace
        );
        Route::DebugPod
            .failure(FailureKind::Other, "its pod did not start (not scheduled)")
            .remedy(remedy)
    }

    /// Moves the DaemonSet to these nodes. Returns whether it was moved.
    pub async fn cover(&self, nodes: &[String]) -> bool {
        let patch = json!({"spec": {"template": {"spec": {"affinity": affinity(nodes)}}}});
        let name = &self.manifests.name;
        let patched = self
            .api::<DaemonSet>()
            .patch(name, &PatchParams::default(), &Patch::Merge(patch))
            .await;
        if let Err(error) = &patched {
            let failure = self.refusal(error, "daemonsets");
            tracing::debug!(failure = failure.what, "cannot move the debug DaemonSet");
        }
        patched.is_ok()
    }

    /// Moves the owner's deadline to one lease from now. The owner was created `age` ago.
    /// Returns false if the owner has gone, as it does when the API server is out for a whole lease.
    pub async fn renew(&self, age: Duration) -> bool {
        let patch = json!({"spec": {"activeDeadlineSeconds": (age + LEASE).as_secs()}});
        let name = &self.manifests.name;
        let patched = self
            .api::<Job>()
            .patch(name, &PatchParams::default(), &Patch::Merge(patch))
            .await;
        if let Err(error) = &patched {
            let failure = self.refusal(error, "jobs");
            tracing::debug!(failure = failure.what, "cannot renew the debug pods' lease");
        }
        !matches!(patched, Err(kube::Error::Api(status)) if status.code == 404)
    }

    /// The state of each node's pod, by the node's name.
    pub async fn pods(&self) -> Result<HashMap<String, PodState>, Failure> {
        let ours = ListParams::default().labels(&format!("{RUN_LABEL}={}", self.manifests.name));
        let pods = self
            .api::<Pod>()
            .list(&ours)
            .await
            .map_err(|error| self.refusal(&error, "pods"))?;
        let by_node = pods.into_iter().filter_map(|pod| self.node_and_state(pod));
        Ok(by_node.collect())
    }

    fn node_and_state(&self, pod: Pod) -> Option<(String, PodState)> {
        let node = pod.spec?.node_name?;
        let container = Container {
            namespace: self.namespace.clone(),
            pod: pod.metadata.name?,
            name: CONTAINER.into(),
            ..Container::default()
        };
        let statuses = pod.status.and_then(|status| status.container_statuses);
        let state = statuses.and_then(|statuses| statuses.into_iter().next()?.state);
        Some((node, PodState::of(container, state.unwrap_or_default())))
    }

    pub async fn delete(&self) {
        let name = &self.manifests.name;
        let daemon_sets = self.api::<DaemonSet>();
        let jobs = self.api::<Job>();
        let at_once = DeleteParams::background();
        let _ = tokio::join!(
            daemon_sets.delete(name, &at_once),
            jobs.delete(name, &at_once)
        );
    }

    fn refusal(&self, error: &kube::Error, resource: &str) -> Failure {
        let namespace = &self.namespace;
        let forbidden = |what: String| Route::DebugPod.failure(FailureKind::Forbidden, what);
        if is_from_pod_security(error) {
            let what =
                format!("Pod Security in namespace {namespace} forbids a pod that sees the host");
            return forbidden(what).remedy(
                "pass --debug-namespace with one that is labelled \
                 pod-security.kubernetes.io/enforce=privileged",
            );
        }
        match error {
            kube::Error::Api(status) if is_for_lack_of_a_right(error) => {
                let message = &status.message;
                let what = format!("you lack a right on {resource} in {namespace}: {message}");
                forbidden(what)
                    .remedy("apply the role that `goldiff reference rbac-debug-pod` prints")
            }
            kube::Error::Api(status) if matches!(status.code, 400 | 403 | 422) => {
                let what = format!(
                    "namespace {namespace} does not admit its {resource}: {}",
                    status.message
                );
                forbidden(what).remedy("pass --debug-namespace with one that does")
            }
            kube::Error::Api(status) => forbidden(status.message.clone()),
            other => forbidden(other.to_string()),
        }
    }
}

/// The API server gives Pod Security's refusal the same code and reason as a missing right, so only
/// its message tells them apart.
fn is_from_pod_security(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if status.message.contains("PodSecurity"))
}

/// A quota or a policy refuses with the same code too.
fn is_for_lack_of_a_right(error: &kube::Error) -> bool {
    let kube::Error::Api(status) = error else {
        return false;
    };
    let message = &status.message;
    status.code == 403 && message.contains("forbidden: User ") && message.contains(" cannot ")
}

fn object<K: serde::de::DeserializeOwned>(manifest: Value) -> Result<K, Failure> {
    serde_json::from_value(manifest)
        .map_err(|error| Route::DebugPod.failure(FailureKind::Other, error))
}
