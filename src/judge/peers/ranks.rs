//! Which ranks are each other's peers, and their comparison.

use std::cell::LazyCell;
use std::collections::BTreeMap;

use super::crowd::{Crowd, Hearing};
use super::panel::{Panel, Question};
use super::rank_fact::RankFact;
use super::slices;
use crate::judge::case::{Case, RankSet};
use crate::judge::ledger::{Gap, Ledger, Testimony};
use crate::judge::subject::Subject;
use crate::model::catalog::workload::{JOB_NODES, NCCL_VERSION, RCCL_VERSION};
use crate::model::catalog::{self, Compare, python};
use crate::model::check::PEERS;
use crate::model::{Key, PeerGroup, Scope, Severity, roll_up};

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

/// With no more keys than this to compare, asking every rank is quicker than sorting them first.
const FEW_KEYS: usize = 32;

type Workloads<'a> = Vec<&'a RankSet<'a>>;

pub fn compare<'a>(
    panel: &Panel<'_, 'a>,
    ledger: &mut Ledger<'a>,
) -> Vec<(PeerGroup, Vec<Subject>)> {
    let case = panel.case;
    let mut groups: Vec<(Workloads, &'static [Compare])> = Vec::new();
    for sets in within_jobs(case, |set| set.workload.part_of_job()) {
        if let [only] = sets[..] {
            note_lone_workload(case, only, ledger);
        }
        let slices = slices::split(&sets);
        groups.push((sets, MUST_MATCH));
        groups.extend(slices.into_iter().map(|sets| (sets, WITHIN_SLICE)));
    }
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

    let size = ranks.len();
    let everyone = Hearing {
        ranks,
        stand_ins: Vec::new(),
        left_out: 0,
    };
    let crowd = LazyCell::new(|| Crowd::of(panel.case, sets));
    let mut tallies = BTreeMap::new();
    let has_many_keys = keys.len() > FEW_KEYS;
    for key in keys {
        let row = catalog::row(Scope::Workload, key);
        if !compares.contains(&row.compare) {
            continue;
        }
        let mut few = None;
        if has_many_keys {
            let hearing = crowd.hearing(panel.case, key);
            few = hearing.filter(|hearing| may_stand_in(panel, &hearing.stand_ins, key));
        }
        let fact = RankFact {
            panel,
            question: Question { key, row },
            hearing: few.as_ref().unwrap_or(&everyone),
        };
        if let Some(tally) = fact.compare(ledger) {
            tallies.insert(key.clone(), tally);
        }
    }
    PeerGroup {
        compares,
        size,
        tallies,
    }
}

/// Ranks speak for others only where no golden and no rule has singled them out on the fact.
fn may_stand_in(panel: &Panel, ranks: &[Subject], key: &Key) -> bool {
    ranks.iter().all(|rank| {
        !panel.standing.fails(*rank, key)
            && !panel.explanations.is_symptom(*rank, key)
            && !panel.case.ignores(PEERS, *rank, key)
    })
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
