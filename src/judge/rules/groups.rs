//! The groups that several rules are applied to.

use std::collections::BTreeMap;

use crate::judge::case::Case;
use crate::judge::subject::Subject;

/// A host of unknown type has no peers, and is a group by itself.
pub fn peers_and_lone_hosts(case: &Case) -> Vec<Vec<Subject>> {
    let untyped = case
        .hosts()
        .filter(|host| case.node(*host).machine_type.is_none());
    let mut groups = case.host_groups();
    groups.extend(untyped.map(|host| vec![host]));
    groups
}

/// The ranks that meet over the network. A workload of no known job is alone.
pub fn communicators(case: &Case) -> Vec<Vec<Subject>> {
    let mut groups: BTreeMap<_, Vec<Subject>> = BTreeMap::new();
    for set in case.rank_sets() {
        let workload = set.workload;
        let part = workload.part_of_job();
        let alone = workload.job.is_none().then(|| set.first());
        let group = (&workload.job, &workload.attempt, part, alone);
        groups.entry(group).or_default().extend(&set.ranks);
    }
    groups.into_values().collect()
}
