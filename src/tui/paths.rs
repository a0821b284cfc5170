//! The ways to other nodes that the ranks of each job would take, with equal nodes folded.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::model::network::path;
use crate::model::{JobId, Report, nodeset};

/// Where a job has several, each names its nodes, and the rarest comes first.
pub fn by_job(report: &Report) -> HashMap<JobId, Vec<String>> {
    let mut nodes_by_path: HashMap<&JobId, BTreeMap<String, BTreeSet<&str>>> = HashMap::new();
    for node in &report.nodes {
        for workload in &node.workloads {
            let Some(job) = &workload.job else { continue };
            let ranks = workload.workers().map(|rank| &rank.facts);
            for path in ranks.chain([&workload.facts]).filter_map(path::summary) {
                let nodes = nodes_by_path.entry(job).or_default().entry(path);
                nodes.or_default().insert(&node.name);
            }
        }
    }
    let in_words = |paths: BTreeMap<String, BTreeSet<&str>>| {
        if paths.len() == 1 {
            return paths.into_keys().collect();
        }
        let mut paths = Vec::from_iter(paths);
        paths.sort_by_key(|(_, nodes)| nodes.len());
        let placed = |(path, nodes)| format!("on {}: {path}", nodeset::fold(nodes));
        paths.into_iter().map(placed).collect()
    };
    let jobs = nodes_by_path.into_iter();
    jobs.map(|(job, paths)| (job.clone(), in_words(paths)))
        .collect()
}
