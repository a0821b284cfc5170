//! Facts that rightly follow a rank's place on its node, as `NCCL_IB_HCA=mlx5_$LOCAL_RANK` does.

use std::collections::{BTreeMap, BTreeSet};

use super::sides::Sides;
use crate::judge::case::{Case, RankSet};
use crate::judge::subject::{Subject, by_workload};
use crate::model::Key;
use crate::model::catalog::env::{LOCAL_RANK, SLURM_LOCALID};
use crate::model::spelling::Meaning;

/// Whether the fact differs inside most of the workloads that have several ranks.
pub fn varies_inside_most(case: &Case, ranks: &[Subject], key: &Key) -> bool {
    let several: Vec<&[Subject]> = by_workload(ranks).filter(|own| own.len() > 1).collect();
    let varying = several
        .iter()
        .filter(|own| Sides::of(case, own, key).differ());
    2 * varying.count() > several.len()
}

/// Leaves out a rank that started the others, as Lightning's first does. They inherit what it has set
/// since it started, and its own environment does not show that.
pub fn started_alike(case: &Case, ranks: &[Subject]) -> Vec<Subject> {
    let has_local_rank = |rank: &Subject| case.facts(*rank).value(LOCAL_RANK).is_some();
    let mut alike = ranks.to_vec();
    if alike.iter().any(has_local_rank) {
        alike.retain(has_local_rank);
    }
    alike
}

/// The ranks that have the same place in their workloads.
pub struct Place<'a> {
    pub ranks: Vec<Subject>,
    /// The value that wins a tie among them.
    pub tiebreak: Option<Meaning<'a>>,
}

/// The first rank of every workload, then the second of every one, and so on.
pub fn by_place<'a>(case: &Case<'a>, ranks: &[Subject], key: &Key) -> Vec<Place<'a>> {
    let mut by_number: BTreeMap<u64, Vec<Subject>> = BTreeMap::new();
    for own in by_workload(ranks) {
        let Some(set) = case.rank_set_of(own[0]) else {
            continue;
        };
        for (rank, number) in set.ranks.iter().zip(places(case, set)) {
            if own.contains(rank) {
                by_number.entry(number).or_default().push(*rank);
            }
        }
    }

    // A tie goes to the value that most ranks anywhere have. Where most values end in their place's
    // number instead, it goes to the one that does.
    let is_most = |count: usize| 2 * count > ranks.len();
    let sides = Sides::of(case, ranks, key);
    let of_most = sides.iter().find(|(_, side)| is_most(side.len()));
    let counts_along = |rank: &Subject, number: u64| {
        case.facts(*rank).value(key).and_then(last_number) == Some(number)
    };
    let counting = by_number.iter().map(|(number, in_place)| {
        in_place
            .iter()
            .filter(|rank| counts_along(rank, *number))
            .count()
    });
    let most_count_along = is_most(counting.sum());

    let place = |(number, ranks): (u64, Vec<Subject>)| {
        let mut tiebreak = of_most.map(|(meaning, _)| meaning.clone());
        if tiebreak.is_none() && most_count_along {
            let sides = Sides::of(case, &ranks, key);
            let mut counting = sides
                .iter()
                .filter(|(_, side)| counts_along(&side[0], number));
            if let (Some((only, _)), None) = (counting.next(), counting.next()) {
                tiebreak = Some(only.clone());
            }
        }
        Place { ranks, tiebreak }
    };
    by_number.into_iter().map(place).collect()
}

fn last_number(value: &str) -> Option<u64> {
    let mut runs = value.rsplit(|c: char| !c.is_ascii_digit());
    runs.find_map(|digits| digits.parse().ok())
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
