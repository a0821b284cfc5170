//! What a job's objects give JAX to find its ranks with.

use std::collections::{BTreeMap, HashSet};

use super::feed::Resource;
use super::jobs::{COMPLETION_INDEX, Family};
use super::lineage::{JOB_SET, Lineage};
use super::owner::{Owner, Reference};
use super::pod::PodInfo;
use super::store::Store;
use crate::model::{Launch, ServiceState};

pub fn of<'a>(
    lineage: &Lineage<'a>,
    namespace: &'a str,
    family: &Family<'a>,
    top: Option<(&Reference, &'a Owner)>,
) -> Option<Launch> {
    let store = lineage.store;
    let (pod, controller) = match family.active().next().or(family.pods.first()) {
        Some(pod) => (pod.info, pod.info.controller.as_ref()),
        None => (top?.1.batch.as_ref()?.template.as_ref()?, Some(top?.0)),
    };
    let batch_job = controller.filter(|owner| owner.is_batch_job());
    let batch = batch_job.and_then(|job| lineage.owner(namespace, job)?.0.batch.as_ref());
    let siblings = family
        .active()
        .filter(|other| other.info.controller.as_ref() == controller)
        .count();
    let job_set = pod.labels.get(JOB_SET).cloned();
    let container = pod.candidates.first()?;
    Some(Launch {
        batch_job: batch_job.map(|job| job.name.clone()),
        indexed: batch.map_or_else(
            || pod.labels.contains_key(COMPLETION_INDEX),
            |batch| batch.is_indexed,
        ),
        parallelism: batch.map_or_else(
            || u32::try_from(siblings).unwrap_or(u32::MAX),
            |batch| batch.parallelism,
        ),
        completions: batch.and_then(|batch| batch.completions),
        service: job_set
            .as_ref()
            .or(pod.subdomain.as_ref())
            .map_or(ServiceState::Missing, |name| {
                service(store, namespace, name, &pod.labels)
            }),
        job_set,
        subdomain: pod.subdomain.clone(),
        permission: store
            .permissions
            .get(&(namespace.into(), pod.service_account.clone()))
            .cloned()
            .unwrap_or_default(),
        service_account: pod.service_account.clone(),
        mounts_token: pod.mounts_token,
        shared_address: family
            .active()
            .any(|pod| pod.info.is_on_host_network)
            .then(|| shared_address(store, namespace, family))
            .flatten(),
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
fn shared_address(store: &Store, namespace: &str, family: &Family) -> Option<String> {
    let neighbours = store
        .pods()
        .filter(|((own, _), _)| own == namespace)
        .filter_map(|(_, pod): (_, &PodInfo)| pod.address.as_ref());
    let mut seen = HashSet::new();
    let shared: HashSet<&String> = neighbours
        .filter(|address| !seen.insert(*address))
        .collect();
    family
        .active()
        .find(|pod| {
            pod.info
                .address
                .as_ref()
                .is_some_and(|address| shared.contains(address))
        })
        .map(|pod| pod.name.clone())
}
