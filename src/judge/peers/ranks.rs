//! Which ranks are each other's peers, and their comparison.

use std::collections::BTreeMap;

use super::local_ranks;
use super::panel::{Panel, Question};
use super::sides::Sides;
use crate::judge::case::{Case, RankSet};
use crate::judge::check::PEERS;
use crate::judge::ledger::{Gap, Ledger, Testimony};
use crate::judge::subject::Subject;
use crate::model::catalog::workload::{JOB_NODES, NCCL_VERSION, RCCL_VERSION};
use crate::model::catalog::{self, Compare, python};
use crate::model::{Key, PeerGroup, Scope, Severity, Usual, Workload, roll_up};

const MUST_MATCH: &[Compare] = &[Compare::MustMatch];
const WITHIN_SLICE: &[Compare] = &[Compare::WithinSlice];
const TUNING: &[Compare] = &[Compare::Peers, Compare::Roughly];

/// A process with one of these may be a rank of a job on several nodes.
const COLLECTIVE_LIBRARIES: [&Key; 4] = [
    NCCL_VERSION,
    RCCL_VERSION,
    python::LIBTPU,
    python::LIBTPU_NIGHTLY,
];

type Workloads<'a> = Vec<&'a RankSet<'a>>;

pub fn compare<'a>(
    panel: &Panel<'_, 'a>,
    ledger: &mut Ledger<'a>,
) -> Vec<(PeerGroup, Vec<Subject>)> {
    let case = panel.case;
    let mut groups: Vec<(Workloads, &'static [Compare])> = Vec::new();
    for sets in within_jobs(case, |set| communicator(set.workload)) {
        if let [only] = sets[..] {
            note_lone_workload(case, only, ledger);
        }
        groups.push((sets, MUST_MATCH));
    }
    let slices = within_jobs(case, |set| {
        (communicator(set.workload), &set.workload.slice)
    });
    groups.extend(slices.into_iter().map(|sets| (sets, WITHIN_SLICE)));
    // Tuning, paths and limits rightly follow the machine.
    let on_like_machines = within_jobs(case, |set| {
        let machine_type = case.node(set.first()).machine_type.as_deref();
        (&set.workload.role, machine_type.map(str::to_lowercase))
    });
    groups.extend(on_like_machines.into_iter().map(|sets| (sets, TUNING)));
    for set in case.rank_sets().filter(|set| set.workload.job.is_none()) {
        note_jobless_workload(case, set, ledger);
        groups.push((vec![set], MUST_MATCH));
    }

    let mut compared = Vec::new();
    for (sets, compares) in groups {
        if matches!(sets[..], [only] if only.ranks.len() == 1 || !are_of_one_launch(only)) {
            continue;
        }
        let workloads = sets.iter().map(|set| set.first().whole()).collect();
        compared.push((compare_group(panel, &sets, compares, ledger), workloads));
    }
    for set in case.rank_sets().filter(|set| set.has_rank_numbers()) {
        require_what_must_match(case, set, ledger);
    }
    compared
}

/// Without numbers, the processes of one container may be unrelated, like a notebook's kernels.
/// On a plain host a workload is one launch, and so is a container of a job that has other nodes.
fn are_of_one_launch(set: &RankSet) -> bool {
    let spans_nodes = set.workload.facts.get(JOB_NODES).number() > Some(1);
    set.has_rank_numbers() || spans_nodes || set.workload.container.is_none()
}

fn communicator(workload: &Workload) -> Option<&String> {
    workload.communicator.as_ref().or(workload.role.as_ref())
}

/// Workloads by job, restart attempt and `part`.
fn within_jobs<'a, K: Ord>(
    case: &'a Case<'a>,
    part: impl Fn(&'a RankSet<'a>) -> K,
) -> Vec<Workloads<'a>> {
    let mut groups: BTreeMap<_, Workloads> = BTreeMap::new();
    for set in case.rank_sets() {
        if let Some(job) = &set.workload.job {
            let group = (job, &set.workload.attempt, part(set));
            groups.entry(group).or_default().push(set);
        }
    }
    groups.into_values().collect()
}

fn note_lone_workload(case: &Case, set: &RankSet, ledger: &mut Ledger) {
    if let Some(job) = &set.workload.job
        && case.fact(set.first(), JOB_NODES).number() > Some(1)
    {
        let elsewhere = if set.ranks.len() > 1 {
            " on another node"
        } else {
            ""
        };
        let reason = format!("no other rank of {job} in the same role was read{elsewhere}");
        ledger.not_checked(PEERS, reason, Some(set.first()));
    }
}

fn note_jobless_workload(case: &Case, set: &RankSet, ledger: &mut Ledger) {
    let first = set.first();
    let has_library = |key: &&Key| case.facts(first).value(key).is_some();
    let may_have_peers = set.ranks.len() > 1 || COLLECTIVE_LIBRARIES.iter().any(has_library);
    if first.is_process() && set.workload.container.is_none() && may_have_peers {
        let elsewhere = if set.ranks.len() > 1 {
            " on other nodes"
        } else {
            ""
        };
        let reason = format!(
            "{} belongs to no job that goldiff can see, so it has no peers{elsewhere}",
            set.workload.name
        );
        ledger.not_checked(PEERS, reason, Some(first));
    }
}

fn compare_group<'a>(
    panel: &Panel<'_, 'a>,
    sets: &[&'a RankSet<'a>],
    compares: &'static [Compare],
    ledger: &mut Ledger<'a>,
) -> PeerGroup {
    let ranks: Vec<Subject> = sets.iter().flat_map(|set| &set.ranks).copied().collect();
    let firsts: Vec<Subject> = sets.iter().map(|set| set.first()).collect();
    let mut keys = panel.keys_worth_comparing(&firsts);
    keys.extend(sets.iter().flat_map(|set| &set.varying));
    // A size that does not parse is no more comparable where every rank has it.
    for (key, row) in catalog::fixed_rows(Scope::Workload) {
        if row.compare == Compare::Roughly {
            keys.insert(key);
        }
    }

    let mut tallies = BTreeMap::new();
    for key in keys {
        let row = catalog::row(Scope::Workload, key);
        if !compares.contains(&row.compare) {
            continue;
        }
        let question = Question { key, row };
        let mut knowing = panel.knowing(&ranks, key, ledger);
        if row.compare == Compare::Roughly {
            knowing.retain(|rank| ledger.require_fit(PEERS, *rank, key));
        }
        panel.note_masks(&knowing, key, ledger);
        let Some(mut tally) = panel.tally(&knowing, ranks.len(), question) else {
            continue;
        };
        if compare_fact(panel, &panel.unexplained(&knowing, key), question, ledger) {
            tally.usual = Usual::Divided;
            tally.agreeing = 0;
        }
        tallies.insert(key.clone(), tally);
    }
    PeerGroup {
        compares,
        size: ranks.len(),
        tallies,
    }
}

/// Returns whether the fact follows the local rank.
fn compare_fact<'a>(
    panel: &Panel<'_, 'a>,
    ranks: &[Subject],
    question: Question,
    ledger: &mut Ledger<'a>,
) -> bool {
    let Question { key, row } = question;
    let case = panel.case;
    let sets = panel.comparable(ranks, key, row.follows);
    if sets.len() > 1 {
        panel.note_kept_apart(ranks, question, row.follows, ledger);
    }
    let mut follows_local_rank = false;
    for set in sets {
        if !TUNING.contains(&row.compare) || !local_ranks::varies_inside_most(case, &set, key) {
            panel.blame(
                panel.outliers(&set, question, None),
                question,
                false,
                ledger,
            );
            continue;
        }
        follows_local_rank = true;
        if Sides::of(case, &set, key).differ_by_nature(case, key, row.compare) {
            continue;
        }
        for place in local_ranks::by_place(case, &set, key) {
            let outliers = panel.outliers(&place.ranks, question, place.tiebreak.as_ref());
            panel.blame(outliers, question, true, ledger);
        }
    }
    follows_local_rank
}

/// A numbered rank must know all that must match, even where none of its peers does. An old report
/// lists no ranks, and shows only by a joined value that they disagree.
fn require_what_must_match(case: &Case, set: &RankSet, ledger: &mut Ledger) {
    let must_match = |key: &Key| catalog::compare(Scope::Workload, key) == Compare::MustMatch;
    for rank in set.ranks.iter().copied() {
        for (key, fact) in case.facts(rank).iter() {
            if !fact.is_known() && must_match(key) && !case.fact(rank, key).is_known() {
                ledger.gap(PEERS, rank, key, Gap::Unknown);
            } else if rank.may_join_ranks() && roll_up::ranks_disagree(fact) && must_match(key) {
                let testimony = Testimony::Peers {
                    majority: None,
                    by_place: false,
                };
                ledger.hit_fact(rank, key, Severity::Error, testimony);
            }
        }
    }
}
