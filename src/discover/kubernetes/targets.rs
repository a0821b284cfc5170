//! From the store to the nodes that are to be read, each with its running containers.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::feed::{Key, Object, Resource};
use super::jobs::Roster;
use super::node::{NodeInfo, TYPE_LABELS, first_of};
use super::pod::PodInfo;
use super::store::Store;
use crate::model::{Access, Container, Fact, Facts, Node, Target, Workload, WorkloadSource};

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
    let holds = |((namespace, _), pod): &(&Key, &PodInfo)| {
        !super::store::has_ended(pod.state)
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
    let mut pods_on: BTreeMap<&str, Vec<(&Key, &PodInfo)>> = BTreeMap::new();
    for (key, pod) in store.pods() {
        // A user who may not list nodes learns of them from the pods.
        if let Some(node) = pod.node.as_deref().filter(|node| {
            wanted.contains(node)
                || (!sight.nodes && pod.candidates.iter().any(|container| container.is_named))
        }) {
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
    let undecodable: BTreeMap<&str, &Key> = undecodable
        .filter_map(|(key, object)| {
            if let Object::Undecodable(Some(node)) = object {
                Some((node.as_str(), key))
            } else {
                None
            }
        })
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
    pods: &[(&Key, &PodInfo)],
    sight: Sight,
) -> Target {
    let mut facts = info.map(|info| info.facts.clone()).unwrap_or_default();
    let installer = pods.iter().find_map(|(_, pod)| pod.installer.as_ref());
    set_release(
        &mut facts,
        "installer",
        installer,
        if sight.all_pods {
            "the pods on this node"
        } else {
            "the namespaces that were listed"
        },
    );
    let (mut workloads, mut containers) = (Vec::new(), Vec::new());
    for (key @ (namespace, pod_name), pod) in pods {
        let holders: Vec<_> = store.holders(namespace, pod).collect();
        for (container, id) in holders
            .iter()
            .filter_map(|container| Some((container, container.running.as_ref()?)))
        {
            let (mut workload, size) = jobs
                .places
                .get(*key)
                .cloned()
                .unwrap_or((Workload::default(), 1));
            // Two workloads of one pod do different work.
            if holders.len() > 1 {
                for part in [&mut workload.role, &mut workload.communicator] {
                    *part = part.take().map(|part| format!("{part}/{}", container.name));
                }
                workload.role.get_or_insert_with(|| container.name.clone());
            }
            let mut facts = container.images.clone();
            facts.set(
                "job.nodes",
                Fact::present(size.to_string(), "the job's spec and pods"),
            );
            facts.set(
                "devices.held",
                Fact::present(
                    store.devices(namespace, container).to_string(),
                    "the pod's spec",
                ),
            );
            set_release(
                &mut facts,
                "sidecar",
                pod.sidecar.as_ref(),
                "the pod's spec",
            );
            workloads.push(Workload {
                namespace: Some(namespace.clone()),
                name: pod_name.clone(),
                container: Some(container.name.clone()),
                facts,
                ..workload
            });
            containers.push(Container {
                namespace: namespace.clone(),
                pod: pod_name.clone(),
                name: container.name.clone(),
                id: id.clone(),
            });
        }
    }
    let lookout = pods.iter().find_map(|((namespace, pod), info)| {
        Some(Container {
            namespace: namespace.clone(),
            pod: pod.clone(),
            name: info.lookout.clone()?,
            id: String::new(),
        })
    });
    let machine_type = info.map_or_else(
        || {
            pods.iter()
                .find_map(|(_, pod)| first_of(&pod.node_selector, TYPE_LABELS))
        },
        NodeInfo::machine_type,
    );
    Target {
        node: Node {
            name: name.into(),
            machine_type: machine_type.cloned(),
            pool: info.and_then(NodeInfo::pool).cloned(),
            orchestrator: crate::model::Orchestrator::Kubernetes,
            facts,
            workloads,
            ..Node::default()
        },
        access: Access {
            address: info.map_or_else(
                || pods.iter().find_map(|(_, pod)| pod.host_address.clone()),
                |info| info.address.clone(),
            ),
            instance: info.and_then(|info| info.instance.clone()),
            workloads: if sight.any_pods {
                WorkloadSource::Containers(containers)
            } else {
                WorkloadSource::Processes
            },
            lookout,
            warning: info
                .filter(|info| !info.is_ready)
                .map(|_| "node is NotReady".into()),
            ..Access::default()
        },
    }
}

fn set_release(
    facts: &mut Facts,
    family: &str,
    release: Option<&(&'static str, String)>,
    source: &str,
) {
    facts.set(
        format!("{family}.stack"),
        Fact::found(release.map(|(stack, _)| *stack), source),
    );
    facts.set(
        format!("{family}.version"),
        Fact::found(release.map(|(_, tag)| tag), source),
    );
}
