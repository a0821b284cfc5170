//! The machine type of a host that no scheduler gives one.

use std::collections::BTreeSet;

use crate::model::catalog::host;
use crate::model::{Facts, Node, Orchestrator};

/// DMI names that many machine types share.
const GENERIC_PRODUCTS: &[&str] = &[
    "google compute",
    "virtual",
    "standard pc",
    "hvm domu",
    "to be filled",
    "system product",
    "kvm",
    "default string",
    "not specified",
    "openstack",
    "super server",
];

/// What the node says of itself: its DMI name, or else its accelerators. The type that the user
/// assumed stands in for a plain host's accelerators.
pub fn of_node(node: &Node, assumed: Option<&String>) -> Option<String> {
    let is_specific = |name: &&str| {
        let name = name.to_lowercase();
        !name.is_empty()
            && !GENERIC_PRODUCTS
                .iter()
                .any(|generic| name.contains(generic))
    };
    if let Some(product) = node.facts.value(host::MACHINE_MODEL).filter(is_specific) {
        return Some(product.into());
    }
    let accelerators = by_gpus(&node.facts).or_else(|| by_tpus(&node.facts))?;
    match assumed {
        Some(assumed) if node.orchestrator != Orchestrator::Kubernetes => Some(assumed.clone()),
        _ => Some(accelerators),
    }
}

fn by_gpus(facts: &Facts) -> Option<String> {
    let gpus = facts
        .get(host::GPU_ON_BUS)
        .number()
        .max(facts.get(host::GPU_COUNT).number())?;
    Some(format!("{gpus}x {}", facts.value(host::GPU_MODEL)?))
}

fn by_tpus(facts: &Facts) -> Option<String> {
    Some(format!(
        "{}x TPU {}",
        facts.value(host::TPU_CHIPS)?,
        facts.value(host::TPU_MODEL)?
    ))
}

/// A node that has lost a GPU must not become a type of its own, with no peers to notice.
pub fn rejoin_depleted(nodes: &mut [Node]) {
    let types: BTreeSet<String> = nodes
        .iter()
        .filter_map(|node| node.machine_type.clone())
        .collect();
    for node in nodes {
        if let Some(whole) = node.machine_type.as_deref().and_then(with_every_gpu)
            && types.contains(&whole)
        {
            node.machine_type = Some(whole);
        }
    }
}

/// `7x H100` would be `8x H100`.
fn with_every_gpu(machine_type: &str) -> Option<String> {
    let (count, model) = machine_type.split_once("x ")?;
    let count = u16::from(count.parse::<u8>().ok()?);
    Some(format!("{}x {model}", count.next_power_of_two()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_that_lost_a_gpu_stays_with_its_type_and_a_smaller_type_stays_apart() {
        let node = |name: &str| Node {
            machine_type: Some(name.into()),
            ..Node::default()
        };
        let mut nodes = [
            node("8x H100"),
            node("7x H100"),
            node("4x H100"),
            node("3x L4"),
        ];
        rejoin_depleted(&mut nodes);
        assert_eq!(
            nodes.map(|node| node.machine_type.unwrap()),
            ["8x H100", "8x H100", "4x H100", "3x L4"]
        );
    }
}
