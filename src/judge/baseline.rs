//! The baseline witness: what has changed since an earlier report?

use std::collections::{BTreeSet, HashMap};

use super::ledger::{Ledger, Subject, Testimony, shown};
use crate::model::catalog::{self, Compare};
use crate::model::{Facts, Node, Severity, Snapshot, Workload, nodeset};

pub const CHECK: &str = "baseline";

pub fn apply(ledger: &mut Ledger, baseline: &Snapshot) {
    let nodes: HashMap<&str, &Node> = baseline
        .nodes
        .iter()
        .map(|node| (node.name.as_str(), node))
        .collect();
    let names: HashMap<&str, &str> = baseline
        .jobs
        .iter()
        .map(|job| (job.id.as_str(), job.name.as_str()))
        .collect();
    // Pods get new names and Slurm jobs new numbers, so a workload is matched by its job and its part in it.
    let lasting = |id: &str, name: Option<&str>| {
        name.filter(|_| id.starts_with("slurm:"))
            .unwrap_or(id)
            .to_owned()
    };
    let mut workloads: HashMap<_, Vec<(&Node, &Workload)>> = HashMap::new();
    for (node, workload) in baseline
        .nodes
        .iter()
        .flat_map(|node| node.workloads.iter().map(move |workload| (node, workload)))
    {
        let job = workload
            .job
            .as_deref()
            .map(|id| lasting(id, names.get(id).copied()));
        workloads
            .entry((job, &workload.role, &workload.container))
            .or_default()
            .push((node, workload));
    }

    for host in ledger.hosts() {
        let node = ledger.node(host);
        match nodes.get(node.name.as_str()) {
            Some(earlier) => compare(ledger, host, &earlier.facts),
            None => ledger.not_checked(CHECK, "it is not in the baseline".into(), Some(host)),
        }
        for (subject, workload) in ledger.workloads_on(host).zip(&node.workloads) {
            let job = workload
                .job
                .as_deref()
                .map(|id| lasting(id, ledger.job(id).map(|job| job.name.as_str())));
            let earlier = workloads
                .get(&(job, &workload.role, &workload.container))
                .map_or(&[][..], Vec::as_slice);
            let here = earlier.iter().find(|(then, _)| then.name == node.name);
            if let Some((_, earlier)) = here.or(earlier.first().filter(|_| workload.job.is_some()))
            {
                compare(ledger, subject, &earlier.facts);
            }
        }
    }
    let present: BTreeSet<&str> = ledger
        .snapshot
        .nodes
        .iter()
        .map(|node| node.name.as_str())
        .collect();
    let gone: Vec<&str> = nodes
        .keys()
        .filter(|name| !present.contains(*name))
        .copied()
        .collect();
    if !gone.is_empty() {
        ledger.not_checked(
            CHECK,
            format!(
                "the baseline also has {}, which this run does not",
                nodeset::fold(gone)
            ),
            None,
        );
    }
}

fn compare(ledger: &mut Ledger, subject: Subject, earlier: &Facts) {
    let (scope, current) = (subject.scope(), ledger.facts(subject));
    let has_changed = |key: &str| {
        let (then, now) = (earlier.get(key), current.get(key));
        then.is_known()
            && now.is_known()
            && then.is_predicted() == now.is_predicted()
            && then.value() != now.value()
    };
    let keys: BTreeSet<&str> = earlier
        .iter()
        .chain(current.iter())
        .map(|(key, _)| key.as_str())
        .collect();
    for key in keys.into_iter().filter(|key| has_changed(key)) {
        let is_compared = matches!(
            catalog::compare(scope, key),
            Compare::Peers | Compare::MustMatch
        );
        if is_compared
            && !catalog::row(scope, key)
                .follows
                .iter()
                .any(|cause| has_changed(cause))
        {
            ledger.hit_fact(
                subject,
                key,
                Severity::Warning,
                Testimony::Baseline {
                    was: shown(earlier.value(key)).into(),
                },
            );
        }
    }
}
