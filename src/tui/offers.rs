//! The lines that `c` offers to copy. goldiff never runs any of them.

use std::collections::BTreeSet;

use crate::model::text::{printable, shell_line, shell_word};
use crate::model::{Cluster, Finding, JudgedNode, Orchestrator, nodeset};
use crate::report::phrases::step_and_manifest;

pub struct Offers {
    /// What each is called, and its text. There is at least one.
    pub items: Vec<(&'static str, String)>,
    /// The one that is on the clipboard.
    pub chosen: usize,
    /// The jobs that draining these nodes would hit.
    pub jobs: Vec<String>,
}

impl Offers {
    pub fn new(
        cluster: &Cluster,
        nodes: &[&JudgedNode],
        finding: Option<&Finding>,
        check: Option<&str>,
    ) -> Option<Self> {
        let mut items = Vec::new();
        let set = nodeset::fold(nodes.iter().map(|node| &node.name));
        if !nodes.is_empty() {
            let is_plain = nodes.iter().all(|node| nodeset::is_host_name(&node.name));
            items.push((
                "nodes",
                if is_plain {
                    set.clone()
                } else {
                    shell_word(&set)
                },
            ));
        }
        items.extend(cordon(cluster, nodes).map(|line| ("cordon", line)));
        items.extend(drain(nodes, finding).map(|line| ("drain", line)));
        if let Some(finding) = finding {
            items.extend(check.map(|check| ("check", printable(check).into_owned())));
            items.extend(manifest(finding).map(|manifest| ("YAML", manifest)));
            let sentence = format!("{set} {}", finding.message);
            items.push(("text", printable(sentence.trim()).into_owned()));
        }
        if items.is_empty() {
            return None;
        }
        let workloads = nodes.iter().flat_map(|node| &node.workloads);
        let jobs: BTreeSet<&str> = workloads
            .filter_map(|workload| workload.job.as_deref())
            .collect();
        Some(Self {
            items,
            chosen: 0,
            jobs: jobs.into_iter().map(String::from).collect(),
        })
    }

    pub fn chosen_text(&self) -> String {
        self.items[self.chosen].1.clone()
    }
}

/// No scheduler gives a name that could pass for an option, so such a name is left out.
fn listed_by<'a>(nodes: &[&'a JudgedNode], orchestrator: &Orchestrator) -> Vec<&'a str> {
    nodes
        .iter()
        .filter(|node| node.orchestrator == *orchestrator && !node.name.starts_with('-'))
        .map(|node| node.name.as_str())
        .collect()
}

fn cordon(cluster: &Cluster, nodes: &[&JudgedNode]) -> Option<String> {
    let mut words = listed_by(nodes, &Orchestrator::Kubernetes);
    if words.is_empty() {
        return None;
    }
    words.insert(0, "cordon");
    Some(shell_line(cluster.kubectl(&words)))
}

fn drain(nodes: &[&JudgedNode], finding: Option<&Finding>) -> Option<String> {
    let names = listed_by(nodes, &Orchestrator::Slurm);
    if names.is_empty() {
        return None;
    }
    let reason = format!("goldiff: {}", finding.map_or("drift", Finding::subject));
    Some(format!(
        "scontrol update NodeName={} State=DRAIN Reason={}",
        shell_word(&nodeset::fold(&names)),
        shell_word(&reason)
    ))
}

/// Only a finding about a job's own objects has one. It names no node.
fn manifest(finding: &Finding) -> Option<String> {
    if !finding.nodes.is_empty() {
        return None;
    }
    let (_, manifest) = step_and_manifest(finding);
    Some(
        manifest?
            .split('\n')
            .map(printable)
            .collect::<Vec<_>>()
            .join("\n"),
    )
}
