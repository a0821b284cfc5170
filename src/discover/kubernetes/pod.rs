//! What is kept of a Pod: which containers hold a device, and what the others tell of its node.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::labels::{ANNOTATIONS, USERS};
use super::lookout::Lookout;
use super::pod_state::{self, is_crashing, running_id};
use super::reference::Reference;
use super::resources::held_by;
use crate::model::catalog::workload;
use crate::model::{Fact, Facts, Family, JobState, Version, compatibility, environment, secrets};

const SPEC: &str = "the pod's spec";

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
    /// The ids of all its running containers, if it has a candidate.
    pub running_ids: Vec<String>,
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
    /// The image of its TCPX or TCPXO sidecar.
    pub sidecar: Option<GoogleImage>,
    /// The image with which it installs NCCL on its node.
    pub installer: Option<GoogleImage>,
    /// The image of the init container that gives the pod's workload its own NCCL plugin.
    pub own_installer: Option<GoogleImage>,
    /// A running container of its own that sees the node's GPUs.
    pub lookout: Option<Lookout>,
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
    /// When the kernel killed it before its last restart.
    pub ran_out_of_memory: Option<jiff::Timestamp>,
    pub names_jax: bool,
    pub images: Facts,
    /// The spec's literal variables, as predictions.
    pub variables: Facts,
}

/// An image of one of Google's GPUDirect stacks.
#[derive(Clone, Debug, PartialEq)]
pub struct GoogleImage {
    pub stack: &'static str,
    pub tag: String,
}

/// The container's image, if it is one of Google's and its own name holds `part`.
fn google_image(container: &core::Container, part: &str) -> Option<GoogleImage> {
    let without_digest = container.image.as_deref()?.split('@').next()?;
    let (path, name) = without_digest.rsplit_once('/')?;
    let stack = ["tcpxo", "tcpx", "gib"]
        .into_iter()
        .find(|stack| path.ends_with(&format!("gpudirect-{stack}")))?;
    let tag = name.split_once(':').map_or("latest", |(_, tag)| tag);
    name.contains(part).then(|| GoogleImage {
        stack,
        tag: tag.into(),
    })
}

fn is_datapath_sidecar(container: &core::Container) -> bool {
    matches!(container.name.as_str(), "tcpx-daemon" | "tcpxo-daemon")
        || container
            .image
            .as_deref()
            .is_some_and(|image| image.contains("tcpgpudmarxd"))
}

/// A mirror's path does not name the stack, so there the tag does, or else the container's name.
fn datapath_daemon(container: &core::Container) -> Option<GoogleImage> {
    if !is_datapath_sidecar(container) {
        return None;
    }
    if let Some(image) = google_image(container, "tcpgpudmarxd") {
        return Some(image);
    }
    let without_digest = container.image.as_deref()?.split('@').next()?;
    let name = without_digest.rsplit('/').next()?;
    let tag = name.split_once(':').map_or("latest", |(_, tag)| tag);
    let has_release = |stack: &&str| {
        Version::parse(tag).is_some_and(|version| compatibility::knows_sidecar(stack, &version))
    };
    let by_name = if container.name == "tcpx-daemon" {
        "tcpx"
    } else {
        "tcpxo"
    };
    let by_tag = ["tcpxo", "tcpx"].into_iter().find(has_release);
    Some(GoogleImage {
        stack: by_tag.unwrap_or(by_name),
        tag: tag.into(),
    })
}

impl PodInfo {
    /// None for a pod of no interest.
    pub fn of(pod: core::Pod, workload_container: Option<&str>) -> Option<Self> {
        let metadata = pod.metadata;
        let spec = pod.spec?;
        let status = pod.status.unwrap_or_default();
        let is_running = |container: &&core::Container| {
            status_of(&status, &container.name)
                .and_then(running_id)
                .is_some()
        };
        let lookout = lasting_containers(&spec)
            .filter(is_running)
            .find_map(|container| Lookout::of(container, metadata.name.as_deref()));
        let mut info = Self {
            node: spec.node_name.clone(),
            candidates: candidates(&spec, &status, workload_container),
            address: status.pod_ip.clone(),
            host_address: status.host_ip.clone(),
            is_on_host_network: spec.host_network == Some(true),
            lookout,
            is_terminating: metadata.deletion_timestamp.is_some(),
            ..Self::default()
        };
        let is_over = matches!(status.phase.as_deref(), Some("Succeeded" | "Failed"));
        let is_live = !is_over && !info.is_terminating;

        if info.candidates.is_empty() {
            if is_live {
                let mut containers = spec
                    .init_containers
                    .iter()
                    .flatten()
                    .chain(&spec.containers);
                info.installer =
                    containers.find_map(|container| google_image(container, "nccl-plugin"));
                info.sidecar = lasting_containers(&spec).find_map(datapath_daemon);
            }
            let is_of_interest = info.installer.is_some()
                || info.sidecar.is_some()
                || info.lookout.is_some()
                || info.is_on_host_network;
            return is_of_interest.then_some(info);
        }

        if is_live {
            info.unschedulable = why_unschedulable(&status);
        }
        info.read_state(&spec, &status);
        info.read_spec(spec);
        info.read_metadata(metadata);
        Some(info)
    }

    fn read_state(&mut self, spec: &core::PodSpec, status: &core::PodStatus) {
        let all: Vec<&core::ContainerStatus> = container_statuses(status).collect();
        let holders: Vec<&core::ContainerStatus> = self
            .candidates
            .iter()
            .filter_map(|candidate| status_of(status, &candidate.name))
            .collect();
        let are_running = self
            .candidates
            .iter()
            .all(|candidate| candidate.running.is_some());
        let always_restarts = spec.restart_policy.as_deref() == Some("Always");
        let (state, reason) = pod_state::of(
            status,
            &holders,
            &all,
            are_running,
            self.is_terminating,
            always_restarts,
        );
        self.running_ids = all.iter().copied().filter_map(running_id).collect();
        self.state = state;
        self.reason = reason.or(self.unschedulable.clone());
        self.is_restarting = holders.iter().any(|status| is_crashing(status));
    }

    fn read_spec(&mut self, spec: core::PodSpec) {
        for (resource, amount) in lasting_containers(&spec).flat_map(held_by) {
            let asked = self.asks.entry(resource).or_default();
            *asked = asked.saturating_add(amount);
        }
        self.sidecar = lasting_containers(&spec).find_map(datapath_daemon);
        let mut init_containers = spec.init_containers.iter().flatten();
        self.own_installer =
            init_containers.find_map(|container| google_image(container, "nccl-plugin"));
        self.node_selector = required_labels(&spec);
        let mounts_token_by_hand = lasting_containers(&spec)
            .flat_map(|container| container.volume_mounts.iter().flatten())
            .any(|mount| mount.mount_path.ends_with("kubernetes.io/serviceaccount"));
        self.mounts_token =
            spec.automount_service_account_token != Some(false) || mounts_token_by_hand;
        self.subdomain = spec.subdomain.filter(|name| !name.is_empty());
        self.service_account = spec
            .service_account_name
            .unwrap_or_else(|| "default".into());
    }

    fn read_metadata(&mut self, metadata: ObjectMeta) {
        let mut owners = metadata.owner_references.into_iter().flatten();
        let controller = owners.find(|owner| owner.controller == Some(true));
        self.controller =
            controller.map(|owner| Reference::new(&owner.api_version, owner.kind, owner.name));
        self.labels = metadata.labels.unwrap_or_default();
        let mut annotations = metadata.annotations.unwrap_or_default();
        for name in ANNOTATIONS.iter().chain(USERS) {
            self.labels.extend(annotations.remove_entry(*name));
        }
    }
}

/// The containers, and the native sidecars: init containers that keep running.
fn lasting_containers(spec: &core::PodSpec) -> impl Iterator<Item = &core::Container> {
    let init = spec.init_containers.iter().flatten();
    let sidecars = init.filter(|container| container.restart_policy.as_deref() == Some("Always"));
    spec.containers.iter().chain(sidecars)
}

fn container_statuses(pod: &core::PodStatus) -> impl Iterator<Item = &core::ContainerStatus> {
    pod.container_statuses
        .iter()
        .chain(&pod.init_container_statuses)
        .flatten()
}

fn status_of<'a>(pod: &'a core::PodStatus, name: &str) -> Option<&'a core::ContainerStatus> {
    container_statuses(pod).find(|status| status.name == name)
}

/// The container that the user named, if the pod has it. Otherwise those that hold or claim a device.
fn candidates(
    spec: &core::PodSpec,
    status: &core::PodStatus,
    workload_container: Option<&str>,
) -> Vec<Candidate> {
    let named = lasting_containers(spec)
        .find(|container| Some(container.name.as_str()) == workload_container);
    if let Some(container) = named {
        return vec![Candidate {
            is_named: true,
            ..Candidate::of(container, spec, status)
        }];
    }
    lasting_containers(spec)
        .filter(|container| !is_datapath_sidecar(container))
        .map(|container| Candidate::of(container, spec, status))
        .filter(|candidate| candidate.devices > 0 || !candidate.claims.is_empty())
        .collect()
}

fn why_unschedulable(status: &core::PodStatus) -> Option<String> {
    let condition = pod_state::condition(status, "PodScheduled")?;
    let reason = condition.reason.as_deref()?;
    if condition.status != "False" || !matches!(reason, "Unschedulable" | "SchedulingGated") {
        return None;
    }
    Some(condition.message.as_deref().unwrap_or(reason).into())
}

impl Candidate {
    fn of(container: &core::Container, spec: &core::PodSpec, pod: &core::PodStatus) -> Self {
        let status = status_of(pod, &container.name);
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
            (
                workload::IMAGE,
                Fact::found(container.image.as_deref(), SPEC),
            ),
            (
                workload::IMAGE_DIGEST,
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
                    Family::Variable.key(&variable.name),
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
                .family(Family::Variable)
                .any(|(name, _)| name.starts_with("JAX_"));
        // A pod that has ended may still list a container as running.
        let may_run = matches!(
            pod.phase.as_deref(),
            Some("Running" | "Pending" | "Unknown")
        );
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
            is_named: false,
            running: if may_run {
                status.and_then(running_id)
            } else {
                None
            },
            ran_out_of_memory: status.and_then(pod_state::ran_out_of_memory),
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
