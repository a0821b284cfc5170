//! Which of a process's facts a mount that does not answer leaves unknown. What `/proc` gave is kept.

use crate::model::catalog::{self, workload};
use crate::model::{Fact, Facts, Family, Key, Scope, Topic};
use crate::probe::evidence::Evidence;
use crate::probe::silences::Silence;

/// Facts that come from the bytes of NCCL, RCCL or the net plugin, or from the files beside them.
fn is_of_a_library(key: &Key) -> bool {
    let is_read = catalog::row(Scope::Workload, key).topic.is_some();
    is_read && (key.starts_with("nccl.") || key == workload::RCCL_VERSION)
}

pub fn cover(group: Evidence, facts: &mut Facts) {
    let silence = |sought| Silence::of(group, Topic::Workloads, sought);
    if let Some(silence) = silence("mapped") {
        silence.cover(facts, |key, fact| is_of_a_library(key) && !fact.is_known());
    }
    if let Some(silence) = silence("findable") {
        let maps_its_plugin = is_observed(facts.get(workload::NCCL_PLUGIN_ABIS));
        let loads_no_nccl = facts.get(workload::NCCL_VERSION).is_absent();
        let is_predicted = facts.get(workload::NCCL_VERSION).is_predicted();
        silence.cover(facts, |key, fact| {
            let is_beside = [workload::NCCL_SHADOWED, workload::NCCL_PROFILE].contains(&key);
            let is_sought = is_beside || !maps_its_plugin;
            let may_be_there = is_predicted || (is_sought && !loads_no_nccl);
            is_of_a_library(key) && !is_observed(fact) && may_be_there
        });
    }
    if let Some(silence) = silence("python") {
        silence.cover(facts, |key, fact| {
            // Without its wheel, a library's name gives only its major version.
            let is_of_a_wheel = [workload::CUDA_RUNTIME, workload::CUDNN_VERSION].contains(&key)
                && fact.origin().starts_with(silence.mount);
            let is_not_found = key.name_in(Family::Distribution).is_some() && !is_observed(fact);
            is_of_a_wheel || is_not_found || key == workload::COLLECTED_PYTHON
        });
    }
    if let Some(silence) = silence("efa") {
        silence.cover(facts, |key, _| {
            [workload::EFA_VERSION, workload::LIBFABRIC_VERSION].contains(&key)
        });
    }
}

fn is_observed(fact: &Fact) -> bool {
    fact.value().is_some() && !fact.is_predicted()
}
