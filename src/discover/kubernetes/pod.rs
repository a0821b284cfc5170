//! What is kept of a Pod: which containers hold a device, and what the others tell of its node.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1 as core;

use super::owner::Reference;
use super::pod_state::{self, is_crashing, running_id};
use super::resources::held_by;
use crate::model::{Fact, Facts, JobState, environment, secrets};

const SPEC: &str = "the pod's spec";
/// System containers that see the node's GPUs.
const LOOKOUTS: &[&str] = &["device-plugin", "dcgm", "nvidia-driver"];

#[derive(Clone, Debug, Default, PartialEq)]
#[expect(
    clippy::struct_excessive_bools,
    reason = "independent facts, not the states of one thing"
)]
pub struct PodInfo {
    pub node: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub controller: Option<Reference>,
    /// Containers that hold a device, or may through a claim.
    pub candidates: Vec<Candidate>,
    pub state: JobState,
    pub reason: Option<String>,
    pub is_restarting: bool,
    pub is_terminating: bool,
    /// The scheduler's message.
    pub unschedulable: Option<String>,
    pub asks: BTreeMap<String, u64>,
    pub node_selector: BTreeMap<String, String>,
    pub address: Option<String>,
    pub host_address: Option<String>,
    pub is_on_host_network: bool,
    pub subdomain: Option<String>,
    pub service_account: String,
    pub mounts_token: bool,
    /// Stack and release, of a TCPX(O) sidecar and of an NCCL installer.
    pub sidecar: Option<(&'static str, String)>,
    pub installer: Option<(&'static str, String)>,
    pub lookout: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Candidate {
    pub name: String,
    pub devices: u64,
    pub claims: Vec<String>,
    /// `--workload-container` names it.
    pub is_named: bool,
    /// Its id, while it runs.
    pub running: Option<String>,
    pub names_jax: bool,
    pub images: Facts,
    /// The spec's literal variables, as predictions.
    pub variables: Facts,
}

/// The stack and tag of one of Google's images, if the image's own name has `part`.
fn google_image(container: &core::Container, part: &str) -> Option<(&'static str, String)> {
    let (path, name) = container
        .image
        .as_deref()?
        .split('@')
        .next()?
        .rsplit_once('/')?;
    let stack = ["tcpxo", "tcpx", "gib"]
        .into_iter()
        .find(|stack| path.ends_with(&format!("gpudirect-{stack}")))?;
    name.contains(part).then(|| {
        (
            stack,
            name.split_once(':').map_or("latest", |(_, tag)| tag).into(),
        )
    })
}

fn is_datapath_sidecar(container: &core::Container) -> bool {
    matches!(container.name.as_str(), "tcpx-daemon" | "tcpxo-daemon")
        || container
            .image
            .as_deref()
            .is_some_and(|image| image.contains("tcpgpudmarxd"))
}

fn is_lookout(container: &core::Container, pod_name: Option<&str>) -> bool {
    let is_ours = |text: &str| {
        ["nvidia", "gpu", "tpu", "dcgm"]
            .iter()
            .any(|word| text.contains(word))
            && LOOKOUTS.iter().any(|word| text.contains(word))
    };
    [
        Some(container.name.as_str()),
        container.image.as_deref(),
        pod_name,
    ]
    .into_iter()
    .flatten()
    .any(is_ours)
}

impl PodInfo {
    /// None for a pod of no interest.
    pub fn of(pod: core::Pod, workload_container: Option<&str>) -> Option<Self> {
        let (spec, status) = (pod.spec?, pod.status.unwrap_or_default());
        let init = || spec.init_containers.iter().flatten();
        // A native sidecar is an init container that keeps running.
        let lasting = || {
            spec.containers.iter().chain(
                init().filter(|container| container.restart_policy.as_deref() == Some("Always")),
            )
        };
        let statuses: Vec<&core::ContainerStatus> = status
            .container_statuses
            .iter()
            .chain(&status.init_container_statuses)
            .flatten()
            .collect();
        let status_of = |name: &str| statuses.iter().copied().find(|status| status.name == name);

        let named = lasting().find(|container| Some(container.name.as_str()) == workload_container);
        let mut asks = BTreeMap::new();
        let mut candidates = Vec::new();
        for container in lasting() {
            for (resource, amount) in held_by(container) {
                let asked: &mut u64 = asks.entry(resource).or_default();
                *asked = asked.saturating_add(amount);
            }
            let candidate = Candidate::of(
                container,
                &spec,
                &status,
                status_of(&container.name),
                named.is_some(),
            );
            let holds = (candidate.devices > 0 || !candidate.claims.is_empty())
                && !is_datapath_sidecar(container);
            candidates.extend(
                named
                    .map_or(holds, |named| named.name == container.name)
                    .then_some(candidate),
            );
        }
        let is_running = |container: &&core::Container| {
            status_of(&container.name).is_some_and(|status| running_id(status).is_some())
        };
        let is_lookout =
            |container: &&core::Container| is_lookout(container, pod.metadata.name.as_deref());
        let is_over = matches!(status.phase.as_deref(), Some("Succeeded" | "Failed"));
        let is_terminating = pod.metadata.deletion_timestamp.is_some();
        let mut info = Self {
            node: spec.node_name.clone(),
            address: status.pod_ip.clone(),
            host_address: status.host_ip.clone(),
            is_on_host_network: spec.host_network == Some(true),
            installer: init()
                .chain(&spec.containers)
                .find_map(|container| google_image(container, "nccl-plugin"))
                .filter(|_| candidates.is_empty() && !is_over && !is_terminating),
            lookout: lasting()
                .filter(is_lookout)
                .find(is_running)
                .map(|container| container.name.clone()),
            is_terminating,
            ..Self::default()
        };
        if candidates.is_empty() {
            let is_of_interest =
                info.installer.is_some() || info.lookout.is_some() || info.is_on_host_network;
            return is_of_interest.then_some(info);
        }

        let refused = pod_state::condition(&status, "PodScheduled").filter(|condition| {
            condition.status == "False"
                && matches!(
                    condition.reason.as_deref(),
                    Some("Unschedulable" | "SchedulingGated")
                )
        });
        info.unschedulable = refused
            .filter(|_| !is_terminating && !is_over)
            .map(|condition| {
                condition
                    .message
                    .clone()
                    .or(condition.reason.clone())
                    .unwrap_or_default()
            });
        let ours: Vec<&core::ContainerStatus> = candidates
            .iter()
            .filter_map(|candidate| status_of(&candidate.name))
            .collect();
        info.is_restarting = ours.iter().any(|status| is_crashing(status));
        let are_running = candidates
            .iter()
            .all(|candidate| candidate.running.is_some());
        let always_restarts = spec.restart_policy.as_deref() == Some("Always");
        (info.state, info.reason) = pod_state::of(
            &status,
            &ours,
            &statuses,
            are_running,
            is_terminating,
            always_restarts,
        );
        info.reason = info.reason.or(info.unschedulable.clone());
        info.sidecar = lasting().find_map(|container| google_image(container, "tcpgpudmarxd"));
        info.node_selector = required_labels(&spec);
        info.mounts_token = spec.automount_service_account_token != Some(false)
            || lasting()
                .flat_map(|container| container.volume_mounts.iter().flatten())
                .any(|mount| mount.mount_path.ends_with("kubernetes.io/serviceaccount"));
        info.controller = pod
            .metadata
            .owner_references
            .into_iter()
            .flatten()
            .find(|owner| owner.controller == Some(true))
            .map(|owner| Reference::new(&owner.api_version, owner.kind, owner.name));
        info.labels = pod.metadata.labels.unwrap_or_default();
        if let Some(index) = pod
            .metadata
            .annotations
            .and_then(|mut notes| notes.remove(super::jobs::COMPLETION_INDEX))
        {
            info.labels
                .insert(super::jobs::COMPLETION_INDEX.into(), index);
        }
        Some(Self {
            candidates,
            asks,
            subdomain: spec.subdomain.filter(|name| !name.is_empty()),
            service_account: spec
                .service_account_name
                .unwrap_or_else(|| "default".into()),
            ..info
        })
    }
}

impl Candidate {
    fn of(
        container: &core::Container,
        spec: &core::PodSpec,
        pod: &core::PodStatus,
        status: Option<&core::ContainerStatus>,
        is_named: bool,
    ) -> Self {
        let claim_name = |used: &core::ResourceClaim| {
            let generated = pod
                .resource_claim_statuses
                .iter()
                .flatten()
                .find(|claim| claim.name == used.name)
                .and_then(|claim| claim.resource_claim_name.clone());
            let declared = spec
                .resource_claims
                .iter()
                .flatten()
                .find(|claim| claim.name == used.name)?;
            generated
                .or(declared.resource_claim_name.clone())
                .or(declared.resource_claim_template_name.clone())
        };
        let digest = status
            .map(|status| status.image_id.rsplit('@').next().unwrap_or_default())
            .filter(|digest| !digest.is_empty());
        let images = Facts::from_iter([
            ("image", Fact::found(container.image.as_deref(), SPEC)),
            (
                "image.digest",
                digest.map_or_else(
                    || Fact::unknown("the image has not been pulled"),
                    |digest| Fact::present(digest, "the pod's status"),
                ),
            ),
        ]);
        let readable = container.env.iter().flatten().filter(|variable| {
            environment::is_read_by_default(&variable.name)
                && !secrets::is_secret_name(&variable.name)
        });
        let variables: Facts = readable
            .filter_map(|variable| {
                Some((
                    format!("env.{}", variable.name),
                    Fact::present(secrets::masked(variable.value.as_ref()?), SPEC)
                        .predicted_if(true),
                ))
            })
            .collect();
        let mut words = container
            .image
            .iter()
            .chain(container.command.iter().flatten())
            .chain(container.args.iter().flatten())
            .chain([&container.name]);
        let is_jax =
            |word: &str| word.eq_ignore_ascii_case("jax") || word.eq_ignore_ascii_case("maxtext");
        let names_jax = words
            .any(|text| text.split(|c: char| !c.is_ascii_alphabetic()).any(is_jax))
            || variables
                .family(crate::model::Family::Variable)
                .any(|(name, _)| name.starts_with("JAX_"));
        Self {
            name: container.name.clone(),
            devices: held_by(container)
                .into_values()
                .fold(0, u64::saturating_add),
            claims: container
                .resources
                .iter()
                .flat_map(|resources| resources.claims.iter().flatten())
                .filter_map(claim_name)
                .collect(),
            is_named,
            running: status.and_then(running_id).filter(|_| {
                matches!(
                    pod.phase.as_deref(),
                    Some("Running" | "Pending" | "Unknown")
                )
            }),
            names_jax,
            images,
            variables,
        }
    }
}

/// The labels that the pod's node is sure to have.
fn required_labels(spec: &core::PodSpec) -> BTreeMap<String, String> {
    let mut labels = spec.node_selector.clone().unwrap_or_default();
    let required = spec.affinity.as_ref().and_then(|affinity| {
        affinity
            .node_affinity
            .as_ref()?
            .required_during_scheduling_ignored_during_execution
            .as_ref()
    });
    if let Some([term]) = required.map(|required| required.node_selector_terms.as_slice()) {
        for rule in term
            .match_expressions
            .iter()
            .flatten()
            .filter(|rule| rule.operator == "In")
        {
            if let Some([value]) = rule.values.as_deref() {
                labels.insert(rule.key.clone(), value.clone());
            }
        }
    }
    labels
}
