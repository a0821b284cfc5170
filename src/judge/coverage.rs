//! What must have been read of any node, whatever the witnesses ask for.

use super::case::{Case, RankSet};
use super::ledger::{Gap, Ledger};
use super::places;
use super::subject::Subject;
use crate::model::catalog::host::{DRIVER_VERSION, GPU_COUNT, GPU_ON_BUS, TPU_CHIPS};
use crate::model::catalog::workload::COLLECTED_ENV;
use crate::model::check::FACTS;
use crate::model::{Key, Scope, Topic, Workload, catalog};

const LAUNCHER_S_VARIABLES: &str = "a process title hides its ranks' environment, so their variables are taken to be their launcher's";

pub fn require_the_basics(case: &Case, ledger: &mut Ledger) {
    // Counters matter only beside an active port, and their rule says so there.
    let unasked: Vec<Topic> = Topic::ALL
        .into_iter()
        .filter(|topic| {
            !matches!(topic, Topic::Counters | Topic::Named) && !case.topics.contains(*topic)
        })
        .collect();
    let narrowing = case.narrowing;
    if let Some(words) = narrowing.in_words() {
        ledger.not_checked(FACTS, format!("this run judges {words}"), None);
    }
    let named: Vec<_> = narrowing
        .only
        .iter()
        .map(|glob| (glob.keys(Scope::Host), glob.keys(Scope::Workload)))
        .collect();
    // Where every wanted fact can be listed, each is required by itself, and nothing else is.
    let is_all_listed =
        narrowing.has_only_facts() && named.iter().all(|(of_hosts, _)| !of_hosts.is_empty());
    let reaches_workloads = narrowing.reaches_workloads();
    for host in case.hosts() {
        for topic in &unasked {
            let reason = format!(
                "the facts of the topic \"{}\" were not asked for",
                topic.name()
            );
            ledger.not_checked(FACTS, reason, Some(host));
        }
        if narrowing.judges_whole_hosts() {
            if case.topics.contains(Topic::Driver) && case.topics.contains(Topic::Devices) {
                require_accelerator(case, host, ledger);
            }
        } else if !is_all_listed && !case.node(host).has_answered() {
            ledger.add_gap(host, DRIVER_VERSION, Gap::Unknown);
        }
        for (of_hosts, of_workloads) in &named {
            require_named(case, host, (of_hosts, of_workloads), ledger);
        }
        if reaches_workloads && case.topics.contains(Topic::Workloads) {
            require_workers(case, host, ledger);
        }
    }
}

/// What the run judges, in words. An open family takes any name, so a misspelt one shows only in that
/// nothing has it.
pub fn narrowing_in_words(case: &Case) -> Option<String> {
    let mut words = case.narrowing.in_words()?;
    for key in case
        .narrowing
        .only
        .iter()
        .filter_map(|it| catalog::family_key(it.as_str()))
    {
        let subjects: Vec<Subject> = match catalog::canonical(Scope::Host, &key) {
            Some(_) => case.hosts().collect(),
            None => case
                .rank_sets()
                .flat_map(|set| set.ranks.iter().copied())
                .collect(),
        };
        if !subjects.is_empty() && subjects.iter().all(|it| case.fact(*it, &key).is_absent()) {
            words = format!("{words}; {key} is absent everywhere");
        }
    }
    Some(words)
}

/// Of the facts that one `--only` names, at least one must be known on the host or in each workload.
fn require_named(case: &Case, host: Subject, keys: (&[Key], &[Key]), ledger: &mut Ledger) {
    let in_scope = |scope, keys| {
        if case.narrowing.has_scope(scope) {
            keys
        } else {
            &[][..]
        }
    };
    let (of_hosts, of_workloads) = (
        in_scope(Scope::Host, keys.0),
        in_scope(Scope::Workload, keys.1),
    );
    let knows_any =
        |subject, keys: &[Key]| keys.iter().any(|key| case.fact(subject, key).is_known());
    let sets = case.rank_sets_on(host);
    let speaks_for_itself = of_workloads.is_empty() || sets.is_empty();
    if let Some(key) = of_hosts
        .first()
        .filter(|_| speaks_for_itself && !knows_any(host, of_hosts))
    {
        ledger.add_gap(host, key, Gap::Unknown);
    }
    for rank in sets.iter().map(RankSet::first) {
        if let Some(key) = of_workloads
            .first()
            .filter(|_| !knows_any(rank, of_workloads))
        {
            ledger.add_gap(rank, key, Gap::Unknown);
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
