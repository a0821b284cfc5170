//! Facts that rightly follow a rank's place on its node, as `NCCL_IB_HCA=mlx5_$LOCAL_RANK` does.

use std::collections::{BTreeMap, BTreeSet};

use super::sides::Sides;
use crate::judge::case::{Case, RankSet};
use crate::judge::subject::Subject;
use crate::model::Key;
use crate::model::catalog::env::{LOCAL_RANK, SLURM_LOCALID};

fn by_workload(ranks: &[Subject]) -> impl Iterator<Item = &[Subject]> {
    ranks.chunk_by(|a, b| a.whole() == b.whole())
}

/// Whether the fact differs inside most of the workloads that have several ranks.
pub fn varies_inside_most(case: &Case, ranks: &[Subject], key: &Key) -> bool {
    let several: Vec<&[Subject]> = by_workload(ranks).filter(|own| own.len() > 1).collect();
    let varying = several
        .iter()
        .filter(|own| Sides::of(case, own, key).differ());
    2 * varying.count() > several.len()
}

/// The first rank of every workload, then the second of every one, and so on.
pub fn by_place(case: &Case, ranks: &[Subject]) -> Vec<Vec<Subject>> {
    let mut by_place: BTreeMap<u64, Vec<Subject>> = BTreeMap::new();
    for own in by_workload(ranks) {
        let Some(set) = case.rank_set_of(own[0]) else {
            continue;
        };
        for (rank, place) in set.ranks.iter().zip(places(case, set)) {
            if own.contains(rank) {
                by_place.entry(place).or_default().push(*rank);
            }
        }
    }
    by_place.into_values().collect()
}

/// A launcher's own numbers are best, since they stay right when a rank has died.
fn places(case: &Case, set: &RankSet) -> Vec<u64> {
    let stated = |key: &Key| {
        let numbers = set
            .ranks
            .iter()
            .map(|rank| case.facts(*rank).value(key)?.parse().ok());
        let numbers: Vec<u64> = numbers.collect::<Option<_>>()?;
        let are_distinct = BTreeSet::from_iter(&numbers).len() == numbers.len();
        are_distinct.then_some(numbers)
    };
    let in_order = || (0..).take(set.ranks.len()).collect();
    stated(LOCAL_RANK)
        .or_else(|| stated(SLURM_LOCALID))
        .unwrap_or_else(in_order)
}
