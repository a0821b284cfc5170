//! From the store to the nodes that are to be read, each with its running containers.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::feed::{Object, ObjectName, Resource};
use super::jobs::Roster;
use super::labels::stated_type;
use super::node::NodeInfo;
use super::pod::{GoogleImage, PodInfo};
use super::pod_state::has_ended;
use super::store::Store;
use crate::model::catalog::{host, workload};
use crate::model::{
    Access, Container, Fact, Facts, Key, Node, Orchestrator, Target, Workload, WorkloadSource,
};

/// What the user may see of the cluster.
#[derive(Clone, Copy)]
pub struct Sight {
    pub nodes: bool,
    pub any_pods: bool,
    pub all_pods: bool,
}

/// The names of the nodes that have an accelerator by label, capacity or DRA, or that run a pod which holds one.
pub fn accelerator_nodes(store: &Store) -> HashSet<&str> {
    let labelled = store
        .nodes()
        .filter(|(_, node)| node.has_accelerator)
        .map(|(name, _)| name);
    let holds = |((namespace, _), pod): &(&ObjectName, &PodInfo)| {
        !has_ended(pod.state)
            && (!pod.asks.is_empty()
                || pod
                    .candidates
                    .iter()
                    .any(|container| store.devices(namespace, container) > 0))
    };
    let in_use = store
        .pods()
        .filter(holds)
        .filter_map(|(_, pod)| pod.node.as_ref());
    labelled
        .chain(store.nodes_with_claimable_devices())
        .chain(in_use)
        .map(String::as_str)
        .collect()
}

pub fn assemble(
    store: &Store,
    jobs: &Roster,
    wanted: &HashSet<&str>,
    sight: Sight,
) -> Vec<Arc<Target>> {
    let mut pods_on: BTreeMap<&str, Vec<(&ObjectName, &PodInfo)>> = BTreeMap::new();
    for (key, pod) in store.pods() {
        // A user who may not list nodes learns of them from the pods.
        let is_named_by_pod =
            !sight.nodes && pod.candidates.iter().any(|container| container.is_named);
        if let Some(node) = pod.node.as_deref()
            && (wanted.contains(node) || is_named_by_pod)
        {
            pods_on.entry(node).or_default().push((key, pod));
        }
    }
    let nodes: Vec<(&str, Option<&NodeInfo>)> = if sight.nodes {
        store
            .nodes()
            .filter(|(name, _)| wanted.contains(name.as_str()))
            .map(|(name, node)| (name.as_str(), Some(node)))
            .collect()
    } else {
        pods_on.keys().map(|name| (*name, None)).collect()
    };
    let undecodable = store
        .shelves_of(|resource| *resource == Resource::Pods)
        .flat_map(|(_, shelf)| &shelf.objects);
    let undecodable: BTreeMap<&str, &ObjectName> = undecodable
        .filter_map(|(key, object)| {
            if let Object::Undecodable(Some(node)) = object {
                Some((node.as_str(), key))
            } else {
                None
            }
        })
        .collect();
    let with_claimable_devices: HashSet<&str> = store
        .nodes_with_claimable_devices()
        .map(String::as_str)
        .collect();
    let targets = nodes.into_iter().map(|(name, info)| {
        let mut target = target(
            store,
            jobs,
            name,
            info,
            pods_on.get(name).map_or(&[], Vec::as_slice),
            sight,
        );
        // Under DRA, the count that a device plugin has left behind stays at zero.
        if with_claimable_devices.contains(name) {
            target
                .node
                .facts
                .retain(|key, _| key != host::GPU_ALLOCATABLE);
        }
        target.node.workloads_unknown = undecodable
            .get(name)
            .map(|(namespace, pod)| format!("pod {namespace}/{pod} could not be decoded"));
        target
    });
    targets.map(Arc::new).collect()
}

fn target(
    store: &Store,
    jobs: &Roster,
    name: &str,
    info: Option<&NodeInfo>,
    pods: &[(&ObjectName, &PodInfo)],
    sight: Sight,
) -> Target {
    let mut facts = info.map(|info| info.facts.clone()).unwrap_or_default();
    let installer = pods.iter().find_map(|(_, pod)| pod.installer.as_ref());
    let searched = if sight.all_pods {
        "the pods on this node"
    } else {
        "the namespaces that were listed"
    };
    set_release(
        &mut facts,
        host::INSTALLER_STACK,
        host::INSTALLER_VERSION,
        installer,
        searched,
    );

    let mut system_pods = pods.iter().filter(|(_, pod)| pod.candidates.is_empty());
    let node_daemon = system_pods.find_map(|(_, pod)| pod.sidecar.as_ref());
    let running = pods
        .iter()
        .flat_map(|(name, pod)| workloads_of(store, jobs, name, pod, node_daemon));
    let (workloads, containers) = running.unzip();
    // Without the Node object, its pods tell what they can of it.
    let machine_type = match info {
        Some(info) => info.machine_type(),
        None => pods
            .iter()
            .find_map(|(_, pod)| stated_type(&pod.node_selector)),
    };
    let address = match info {
        Some(info) => info.address.clone(),
        None => pods.iter().find_map(|(_, pod)| pod.host_address.clone()),
    };
    let is_not_ready = info.is_some_and(|info| !info.is_ready);
    Target {
        node: Node {
            name: name.into(),
            machine_type: machine_type.cloned(),
            pool: info.and_then(NodeInfo::pool).cloned(),
            orchestrator: Orchestrator::Kubernetes,
            facts,
            workloads,
            ..Node::default()
        },
        access: Access {
            address,
            instance: info.and_then(|info| info.instance.clone()),
            workloads: if sight.any_pods {
                WorkloadSource::Containers(containers)
            } else {
                WorkloadSource::Processes
            },
            lookouts: lookouts(pods),
            warning: is_not_ready.then(|| "node is NotReady".into()),
            ..Access::default()
        },
        labels: info.map(|info| info.labels.clone()),
    }
}

fn lookouts(pods: &[(&ObjectName, &PodInfo)]) -> Vec<Container> {
    let mut found: Vec<_> = pods
        .iter()
        .filter_map(|(name, pod)| Some((pod.lookout.as_ref()?, name)))
        .collect();
    found.sort();
    let containers = found
        .into_iter()
        .map(|(lookout, (namespace, pod))| Container {
            namespace: namespace.clone(),
            pod: pod.clone(),
            name: lookout.container.clone(),
            ..Container::default()
        });
    containers.collect()
}

/// A pod's running workloads, each with the container to read it in.
fn workloads_of(
    store: &Store,
    jobs: &Roster,
    name: &ObjectName,
    pod: &PodInfo,
    node_daemon: Option<&GoogleImage>,
) -> Vec<(Workload, Container)> {
    const SPEC: &str = "the pod's spec";
    let (namespace, pod_name) = name;
    let place = jobs.places.get(name);
    let job_size = place.map_or(1, |place| place.job_size);
    let holders: Vec<_> = store.holders(namespace, pod).collect();
    let mut running = Vec::new();
    for holder in &holders {
        let Some(id) = &holder.running else {
            continue;
        };
        let mut facts = holder.images.clone();
        facts.set(
            workload::JOB_NODES,
            Fact::present(job_size.to_string(), "the job's spec and pods"),
        );
        if let Some(at) = holder.ran_out_of_memory {
            let fact = Fact::present(at.to_string(), "the pod's status");
            facts.set(workload::MEMORY_OOM_RESTART, fact);
        }
        let devices = store.devices(namespace, holder);
        facts.set(
            workload::DEVICES_HELD,
            Fact::present(devices.to_string(), SPEC),
        );
        set_release(
            &mut facts,
            workload::SIDECAR_STACK,
            workload::SIDECAR_VERSION,
            pod.sidecar.as_ref().or(node_daemon),
            if pod.sidecar.is_none() && node_daemon.is_some() {
                "another pod on its node"
            } else {
                SPEC
            },
        );
        set_release(
            &mut facts,
            workload::POD_INSTALLER_STACK,
            workload::POD_INSTALLER_VERSION,
            pod.own_installer.as_ref(),
            SPEC,
        );

        let mut workload = Workload {
            namespace: Some(namespace.clone()),
            name: pod_name.clone(),
            container: Some(holder.name.clone()),
            facts,
            ..place
                .map(|place| place.workload.clone())
                .unwrap_or_default()
        };
        // Two workloads of one pod do different work, so they are not each other's peers.
        if holders.len() > 1 {
            for part in [&mut workload.role, &mut workload.communicator] {
                *part = part.take().map(|part| format!("{part}/{}", holder.name));
            }
            workload.role.get_or_insert_with(|| holder.name.clone());
        }
        let container = Container {
            namespace: namespace.clone(),
            pod: pod_name.clone(),
            name: holder.name.clone(),
            id: id.clone(),
            pod_s_containers: pod.running_ids.clone(),
        };
        running.push((workload, container));
    }
    running
}

fn set_release(
    facts: &mut Facts,
    stack_key: &Key,
    version_key: &Key,
    image: Option<&GoogleImage>,
    source: &str,
) {
    facts.set(
        stack_key,
        Fact::found(image.map(|image| image.stack), source),
    );
    facts.set(
        version_key,
        Fact::found(image.map(|image| &image.tag), source),
    );
}
