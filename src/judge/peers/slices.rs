//! Which TPU slice each workload of a job is in.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::judge::case::RankSet;
use crate::model::catalog::env::{MEGASCALE_SLICE_ID, TPU_WORKER_HOSTNAMES};

/// The workloads of one job, slice by slice. Where the orchestrator names no slice, a workload is in
/// the one whose number most hosts with its list of hosts have, since either variable may be wrong.
pub fn split<'a>(sets: &[&'a RankSet<'a>]) -> Vec<Vec<&'a RankSet<'a>>> {
    let number = |set: &RankSet<'a>| set.workload.facts.value(MEGASCALE_SLICE_ID);
    let hosts = |set: &RankSet<'a>| {
        let list = set.workload.facts.value(TPU_WORKER_HOSTNAMES);
        // Slices of one host each may all say `localhost`.
        list.filter(|list| list.contains(','))
    };
    let mut in_job: BTreeMap<Option<&str>, usize> = BTreeMap::new();
    let mut by_hosts: BTreeMap<&str, BTreeMap<Option<&str>, usize>> = BTreeMap::new();
    for set in sets {
        *in_job.entry(number(set)).or_default() += 1;
        if let Some(hosts) = hosts(set) {
            let numbers = by_hosts.entry(hosts).or_default();
            *numbers.entry(number(set)).or_default() += 1;
        }
    }
    // In a tie, the number that is commoner in the whole job is another slice's.
    let usual_number = |hosts: &str| {
        let numbers = by_hosts[hosts].iter();
        let usual = numbers.max_by_key(|(number, count)| (**count, Reverse(in_job[*number])));
        usual.and_then(|(number, _)| *number)
    };

    let mut slices: BTreeMap<_, Vec<&RankSet>> = BTreeMap::new();
    for set in sets {
        let slice = match (set.workload.slice.as_deref(), hosts(set)) {
            (Some(named), _) => (Some(named), None),
            (None, Some(hosts)) => (None, usual_number(hosts)),
            (None, None) => (None, number(set)),
        };
        slices.entry(slice).or_default().push(set);
    }
    slices.into_values().collect()
}
