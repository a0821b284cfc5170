//! What a job's objects give JAX to find its ranks with.

use std::collections::{BTreeMap, HashSet};

use super::feed::Resource;
use super::labels::{COMPLETION_INDEX, JOB_SET};
use super::lineage::Lineage;
use super::owner_tree::OwnerTree;
use super::pod::PodInfo;
use super::reference::Reference;
use super::store::Store;
use crate::model::{Launch, Permission, ServiceState};

pub fn of<'a>(
    lineage: &Lineage<'a>,
    namespace: &'a str,
    top: &Reference,
    tree: &OwnerTree<'a>,
) -> Option<Launch> {
    let store = lineage.store;
    // One pod stands for all. Before there is any, a Job's template stands in for it.
    let (pod, controller) = match tree.active().next().or(tree.pods.first()) {
        Some(pod) => (pod.info, pod.info.controller.as_ref()),
        None => (tree.top?.batch.as_ref()?.template.as_ref()?, Some(top)),
    };
    let container = pod.candidates.first()?;
    let batch_job = controller.filter(|owner| owner.is_batch_job());
    let batch = batch_job.and_then(|job| lineage.batch(namespace, job));
    let siblings = tree
        .active()
        .filter(|other| other.info.controller.as_ref() == controller)
        .count();
    let job_set = pod.labels.get(JOB_SET).cloned();
    let service = match job_set.as_ref().or(pod.subdomain.as_ref()) {
        Some(name) => service(store, namespace, name, &pod.labels),
        None => ServiceState::Missing,
    };
    let account = (namespace.into(), pod.service_account.clone());
    Some(Launch {
        batch_job: batch_job.map(|job| job.name.clone()),
        indexed: match batch {
            Some(batch) => batch.is_indexed,
            None => pod.labels.contains_key(COMPLETION_INDEX),
        },
        parallelism: match batch {
            Some(batch) => batch.parallelism,
            None => u32::try_from(siblings).unwrap_or(u32::MAX),
        },
        completions: batch.and_then(|batch| batch.completions),
        service,
        job_set,
        subdomain: pod.subdomain.clone(),
        permission: store
            .permissions
            .get(&account)
            .cloned()
            .unwrap_or(Permission::NotAsked),
        service_account: pod.service_account.clone(),
        mounts_token: pod.mounts_token,
        shared_address: pod_with_shared_address(store, namespace, tree),
        names_jax: container.names_jax,
        holds_tpu: pod.asks.contains_key("google.com/tpu"),
        facts: container.variables.clone(),
    })
}

fn service(
    store: &Store,
    namespace: &str,
    name: &str,
    labels: &BTreeMap<String, String>,
) -> ServiceState {
    match store.service(namespace, name) {
        None if store.has_listed(|resource| *resource == Resource::Services, namespace) => {
            ServiceState::Missing
        }
        None => ServiceState::Unknown,
        Some(service) if !service.is_headless => ServiceState::NotHeadless,
        Some(service)
            if service.selector.is_empty()
                || service
                    .selector
                    .iter()
                    .any(|(key, value)| labels.get(key) != Some(value)) =>
        {
            ServiceState::SelectsOtherPods
        }
        Some(service) if !service.publishes_unready => ServiceState::HidesUnreadyPods,
        Some(_) => ServiceState::Good,
    }
}

/// JAX asks for the pods of its namespace that have its IP, finished ones too, and needs exactly one.
fn pod_with_shared_address(store: &Store, namespace: &str, tree: &OwnerTree) -> Option<String> {
    if !tree.active().any(|pod| pod.info.is_on_host_network) {
        return None;
    }
    let neighbours = store
        .pods()
        .filter(|((own, _), _)| own == namespace)
        .filter_map(|(_, pod): (_, &PodInfo)| pod.address.as_ref());
    let mut seen = HashSet::new();
    let shared: HashSet<&String> = neighbours
        .filter(|address| !seen.insert(*address))
        .collect();
    tree.active()
        .find(|pod| {
            pod.info
                .address
                .as_ref()
                .is_some_and(|address| shared.contains(address))
        })
        .map(|pod| pod.name.clone())
}
