//! What must have been read of any node, whatever the witnesses ask for.

use super::case::Case;
use super::check::FACTS;
use super::ledger::{Gap, Ledger};
use super::places;
use super::subject::Subject;
use crate::model::catalog::host::{DRIVER_VERSION, GPU_COUNT, GPU_ON_BUS, TPU_CHIPS};
use crate::model::catalog::workload::COLLECTED_ENV;
use crate::model::{Topic, Workload};

const LAUNCHER_S_VARIABLES: &str = "a process title hides its ranks' environment, so their variables are taken to be their launcher's";

pub fn require_the_basics(case: &Case, ledger: &mut Ledger) {
    // Counters matter only beside an active port, and their rule says so there.
    let unasked: Vec<Topic> = Topic::ALL
        .into_iter()
        .filter(|topic| *topic != Topic::Counters && !case.topics.contains(*topic))
        .collect();
    for host in case.hosts() {
        for topic in &unasked {
            let reason = format!(
                "the facts of the topic \"{}\" were not asked for",
                topic.name()
            );
            ledger.not_checked(FACTS, reason, Some(host));
        }
        if case.topics.contains(Topic::Driver) && case.topics.contains(Topic::Devices) {
            require_accelerator(case, host, ledger);
        }
        if case.topics.contains(Topic::Workloads) {
            require_workers(case, host, ledger);
        }
    }
}

/// No node passes without its driver or its TPU chips being known, and one of them being there.
fn require_accelerator(case: &Case, host: Subject, ledger: &mut Ledger) {
    let driver = case.fact(host, DRIVER_VERSION);
    let has = |key| case.fact(host, key).value().is_some();
    if driver.is_absent() && ![TPU_CHIPS, GPU_COUNT, GPU_ON_BUS].into_iter().any(has) {
        ledger.leave_incomplete(host, "no GPU or TPU was found on it".into());
    } else if !driver.is_known() && !has(TPU_CHIPS) {
        ledger.add_gap(host, DRIVER_VERSION, Gap::Unknown);
    }
}

fn require_workers(case: &Case, host: Subject, ledger: &mut Ledger) {
    if let Some(reason) = &case.node(host).workloads_unknown {
        ledger.leave_incomplete(host, reason.clone());
    }
    for set in case.rank_sets_on(host) {
        if set.workload.has_only_launchers() {
            ledger.leave_incomplete(host, without_workers(set.workload));
        }
        let mut workers = set.workload.workers();
        if workers.any(|rank| rank.facts.get(COLLECTED_ENV).is_predicted()) {
            ledger.not_checked(FACTS, LAUNCHER_S_VARIABLES.into(), Some(host));
        }
    }
}

fn without_workers(workload: &Workload) -> String {
    let launcher = &workload.processes[0];
    format!(
        "its launcher {}[{}] has no workers: they have not started yet, or have all ended",
        launcher.name,
        places::pid(workload, launcher)
    )
}
