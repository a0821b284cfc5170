//! Which of a node's or a container's resources are accelerators.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

pub fn is_accelerator_resource(name: &str) -> bool {
    let of_amd = name
        .strip_prefix("amd.com/")
        .is_some_and(|rest| rest == "gpu" || rest.contains("_nps"));
    of_amd
        || name == "google.com/tpu"
        || name.starts_with("nvidia.com/gpu") && !name.contains("mem") && !name.contains("cores")
        || name.starts_with("nvidia.com/mig-")
}

pub fn quantity(text: &str) -> u64 {
    text.strip_suffix('k')
        .map_or_else(
            || text.parse().ok(),
            |thousands| thousands.parse::<u64>().ok()?.checked_mul(1000),
        )
        .unwrap_or(0)
}

pub fn accelerators(resources: Option<&BTreeMap<String, Quantity>>) -> BTreeMap<String, u64> {
    let named = resources
        .into_iter()
        .flatten()
        .filter(|(name, _)| is_accelerator_resource(name));
    named
        .map(|(name, amount)| (name.clone(), quantity(&amount.0)))
        .filter(|(_, amount)| *amount > 0)
        .collect()
}

pub fn held_by(container: &core::Container) -> BTreeMap<String, u64> {
    let resources = container.resources.as_ref();
    let mut held = accelerators(resources.and_then(|resources| resources.requests.as_ref()));
    held.extend(accelerators(
        resources.and_then(|resources| resources.limits.as_ref()),
    ));
    held
}
