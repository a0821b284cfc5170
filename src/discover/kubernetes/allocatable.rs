//! How many whole GPUs the scheduler may hand out on a node.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use super::resources::quantity;

type Resources = BTreeMap<String, Quantity>;

/// Capacity counts every GPU that the device plugin knows, and allocatable only the healthy ones.
/// None where no plugin has registered, or some GPUs go by another name, as MIG's and renamed ones do.
pub fn whole_gpus(capacity: &Resources, allocatable: &Resources) -> Option<u64> {
    let mut vendors = ["nvidia.com/", "amd.com/"].into_iter();
    let vendor = vendors.find(|vendor| capacity.contains_key(&format!("{vendor}gpu")))?;
    let is_gpu_by_another_name = |(name, amount): (&String, &Quantity)| {
        name.strip_prefix(vendor).is_some_and(names_a_part) && quantity(&amount.0) > 0
    };
    if capacity.iter().any(is_gpu_by_another_name) {
        return None;
    }
    Some(quantity(&allocatable.get(&format!("{vendor}gpu"))?.0))
}

/// NVIDIA's prefix has NICs too, such as `hostdev`.
fn names_a_part(resource: &str) -> bool {
    resource.starts_with("mig-") || resource.starts_with("gpu.") || resource.contains("_nps")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::discover::kubernetes::node::NodeInfo;

    fn allocatable(labels: &Value, capacity: &Value, gpus: &str) -> Option<u64> {
        let node = json!({"metadata": {"labels": labels}, "status": {
            "capacity": capacity, "allocatable": {"nvidia.com/gpu": gpus},
            "conditions": [{"type": "Ready", "status": "True"}]}});
        let info = NodeInfo::of(serde_json::from_value(node).unwrap());
        info.facts.get("gpu.allocatable").number()
    }

    #[test]
    fn whole_gpus_are_counted_down_to_none_and_parts_of_gpus_are_not() {
        let plain = json!({});
        let eight = json!({"nvidia.com/gpu": "8", "nvidia.com/hostdev": "8"});
        assert_eq!(allocatable(&plain, &eight, "7"), Some(7));
        assert_eq!(
            allocatable(&plain, &json!({"nvidia.com/gpu": "0"}), "0"),
            Some(0)
        );

        for part in ["nvidia.com/mig-1g.10gb", "nvidia.com/gpu.shared"] {
            let split = json!({"nvidia.com/gpu": "0", part: "56"});
            assert_eq!(allocatable(&plain, &split, "0"), None);
        }
        let sliced = json!({"nvidia.com/gpu.replicas": "4"});
        assert_eq!(allocatable(&sliced, &eight, "7"), None);
        assert_eq!(allocatable(&plain, &json!({"cpu": "8"}), "0"), None);
    }
}
