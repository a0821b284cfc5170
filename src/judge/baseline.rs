//! The baseline witness: what has changed since an earlier report?

use std::collections::{BTreeSet, HashMap};

use super::case::{Case, RankSet};
use super::ledger::{Ledger, Testimony};
use super::peers;
use super::subject::Subject;
use super::value::{self, shown};
use crate::model::catalog;
use crate::model::check::BASELINE;
use crate::model::spelling::meaning;
use crate::model::{Facts, JobId, Key, Node, Severity, Snapshot, Workload, nodeset, roll_up};

/// Pods get new names and Slurm jobs new numbers, so a workload is known by its job and its part in it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Lasting<'a> {
    job: Option<&'a str>,
    role: Option<&'a str>,
    container: Option<&'a str>,
}

impl<'a> Lasting<'a> {
    fn of(workload: &'a Workload, job_name: impl Fn(&JobId) -> Option<&'a str>) -> Self {
        let job = workload.job.as_ref().map(|id| match id {
            JobId::Slurm(_) => job_name(id).unwrap_or(id),
            JobId::Kubernetes(_) | JobId::Processes(_) => id.as_str(),
        });
        Self {
            job,
            role: workload.role.as_deref(),
            container: workload.container.as_deref(),
        }
    }
}

/// The baseline's first workload of each kind: on each node, and under None on any node.
type EarlierWorkloads<'a> = HashMap<(Lasting<'a>, Option<&'a str>), &'a Workload>;

fn index_workloads(baseline: &Snapshot) -> EarlierWorkloads<'_> {
    let names: HashMap<&JobId, &str> = baseline
        .jobs
        .iter()
        .map(|job| (&job.id, job.name.as_str()))
        .collect();
    let mut workloads = EarlierWorkloads::new();
    for node in &baseline.nodes {
        for workload in &node.workloads {
            let lasting = Lasting::of(workload, |id| names.get(id).copied());
            workloads
                .entry((lasting, Some(&node.name)))
                .or_insert(workload);
            if workload.job.is_some() {
                workloads.entry((lasting, None)).or_insert(workload);
            }
        }
    }
    workloads
}

pub fn apply(case: &Case, baseline: &Snapshot, ledger: &mut Ledger) {
    let nodes: HashMap<&str, &Node> = baseline
        .nodes
        .iter()
        .map(|node| (node.name.as_str(), node))
        .collect();
    let workloads = index_workloads(baseline);
    for host in case.hosts() {
        let name = case.node(host).name.as_str();
        match nodes.get(name) {
            Some(earlier) => compare(case, host, &earlier.facts, ledger),
            None => ledger.not_checked(BASELINE, "it is not in the baseline".into(), Some(host)),
        }
        for set in case.rank_sets_on(host) {
            let lasting = Lasting::of(set.workload, |id| Some(case.job(id)?.name.as_str()));
            let here = workloads.get(&(lasting, Some(name)));
            if let Some(earlier) = here.or_else(|| workloads.get(&(lasting, None))) {
                compare_ranks(case, set, earlier, ledger);
            }
        }
    }

    let present: BTreeSet<&str> = case.nodes.iter().map(|node| node.name.as_str()).collect();
    let gone: Vec<&str> = nodes
        .into_keys()
        .filter(|name| !present.contains(name))
        .collect();
    if !gone.is_empty() {
        let gone = nodeset::fold(gone);
        let reason = format!("the baseline also has {gone}, which this run does not");
        ledger.not_checked(BASELINE, reason, None);
    }
}

/// Each rank against the one in its place, or against the whole workload where places have changed.
fn compare_ranks(case: &Case, set: &RankSet, earlier: &Workload, ledger: &mut Ledger) {
    let in_place: Vec<&Facts> = earlier.workers().map(|rank| &rank.facts).collect();
    let has_same_places = in_place.len() == set.workload.workers().count();
    for (place, rank) in set.ranks.iter().enumerate() {
        let earlier = match in_place.get(place) {
            Some(facts) if has_same_places => facts,
            _ => &earlier.facts,
        };
        compare(case, *rank, earlier, ledger);
    }
}

fn compare(case: &Case, subject: Subject, earlier: &Facts, ledger: &mut Ledger) {
    ledger.note_baseline(subject, earlier);
    let changed = |key: &Key| has_changed(case, subject, earlier, key);
    for key in earlier.differing_keys(case.facts(subject)) {
        let row = catalog::row(subject.scope(), key);
        if case.node(subject).varies_with_its_pods(&row) {
            continue;
        }
        if row.is_compared_exactly() && !earlier.get(key).is_known() {
            note_unknown_before(case, subject, key, ledger);
        }
        let follows_a_change = || {
            row.follows
                .iter()
                .any(|cause| case.narrowing.lets_explain(cause) && changed(cause))
        };
        let is_own = || peers::is_own_value(case, subject, key, earlier.value(key));
        if row.is_compared_exactly() && changed(key) && !follows_a_change() && !is_own() {
            let was = shown(earlier.value(key)).into();
            ledger.hit_fact(subject, key, Severity::Warning, Testimony::Baseline { was });
        }
    }
}

/// A fact that the user names must not seem unchanged where the baseline does not know it.
fn note_unknown_before(case: &Case, subject: Subject, key: &Key, ledger: &mut Ledger) {
    let is_named =
        !case.narrowing.only.is_empty() || catalog::row(subject.scope(), key).is_read_by_name();
    if is_named
        && case.narrowing.has_fact(BASELINE, subject.scope(), key)
        && case.fact(subject, key).is_known()
    {
        let reason = format!("the baseline does not know {key}");
        if case.narrowing.names_in_full(key) {
            ledger.leave_incomplete(subject, reason);
        } else {
            ledger.not_checked(BASELINE, reason, Some(subject));
        }
    }
}

fn has_changed(case: &Case, subject: Subject, earlier: &Facts, key: &Key) -> bool {
    let now = case.fact(subject, key);
    let mut then = earlier.get(key);
    if subject.is_process() {
        then = value::in_running_rank(then);
    }
    let is_comparable =
        then.is_known() && now.is_known() && then.is_predicted() == now.is_predicted();
    if !is_comparable || meaning(key, then.value()) == meaning(key, now.value()) {
        return false;
    }
    // A joined value does not tell which rank had which, so any of them will do while ranks differ.
    let ranks_still_differ = roll_up::ranks_disagree(case.facts(subject.whole()).get(key));
    if subject.is_process() && ranks_still_differ && roll_up::ranks_disagree(then) {
        let mut values = roll_up::values_of_ranks(then.value().unwrap_or_default());
        return !values.any(|value| value == now.value());
    }
    true
}
