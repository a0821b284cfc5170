//! The lines that take nodes out of service. goldiff offers them, and never runs them.

use super::text::{shell_line, shell_word};
use super::{Cluster, Node, Orchestrator, nodeset};

/// No scheduler gives a name that could pass for an option, so such a name is left out.
fn listed_by<'a>(nodes: &[&'a Node], orchestrator: &Orchestrator) -> Vec<&'a str> {
    nodes
        .iter()
        .filter(|node| node.orchestrator == *orchestrator && !node.name.starts_with('-'))
        .map(|node| node.name.as_str())
        .collect()
}

pub fn in_kubernetes(cluster: &Cluster, nodes: &[&Node]) -> Option<String> {
    let mut words = listed_by(nodes, &Orchestrator::Kubernetes);
    if words.is_empty() {
        return None;
    }
    words.insert(0, "cordon");
    Some(shell_line(cluster.kubectl(&words)))
}

pub fn in_slurm(nodes: &[&Node], reason: &str) -> Option<String> {
    let names = listed_by(nodes, &Orchestrator::Slurm);
    if names.is_empty() {
        return None;
    }
    Some(format!(
        "scontrol update NodeName={} State=DRAIN Reason={}",
        shell_word(&nodeset::fold(&names)),
        shell_word(&format!("goldiff: {reason}"))
    ))
}
