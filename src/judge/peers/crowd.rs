//! The many workloads that lack a variable which only a few have.
//!
//! Where each rank has a variable of its own name, asking every rank about every name would take
//! quadratic time. A few workloads that lack the variable stand in for all that do.

use std::collections::{BTreeSet, HashMap};

use crate::judge::case::{Case, RankSet};
use crate::judge::subject::Subject;
use crate::model::catalog::workload::{COLLECTED_ENV, COLLECTED_LATE_ENV};
use crate::model::{Family, Key};

pub struct Crowd<'c, 'a> {
    sets: &'c [&'a RankSet<'a>],
    /// The workloads whose variables were read as the model's were, by their positions in `sets`.
    alike: Vec<usize>,
    unlike: Vec<usize>,
    model: Subject,
    /// Those of `alike` that differ from the model, or within themselves, under each key.
    differing: HashMap<&'a Key, Vec<usize>>,
    size: usize,
}

/// The ranks to compare on one fact.
pub struct Hearing {
    pub ranks: Vec<Subject>,
    /// Those of them that lack the fact, and speak for the ranks that are left out.
    pub stand_ins: Vec<Subject>,
    pub left_out: usize,
}

impl<'c, 'a> Crowd<'c, 'a> {
    /// `sets` is in order, and not empty.
    pub fn of(case: &Case<'a>, sets: &'c [&'a RankSet<'a>]) -> Self {
        let how_read = |set: &RankSet| {
            let facts = case.facts(set.first());
            let varies = set.may_vary(COLLECTED_LATE_ENV);
            let coverage = facts.get(COLLECTED_ENV);
            let has_loader = facts.lists(COLLECTED_LATE_ENV);
            (!varies).then_some((coverage, has_loader, set.first().is_process()))
        };
        let readings: Vec<_> = sets.iter().map(|set| how_read(set)).collect();
        let like = |model: usize| {
            let is_alike = |it: &usize| readings[*it].is_some() && readings[*it] == readings[model];
            (0..sets.len()).partition::<Vec<usize>, _>(is_alike)
        };
        // Any one workload may be unread, so several are tried as the model.
        let candidates = [0, sets.len() / 2, sets.len() - 1].map(like);
        let largest = candidates.into_iter().max_by_key(|(alike, _)| alike.len());
        let (alike, unlike) = largest.unwrap_or_default();
        let model = sets[alike.first().copied().unwrap_or(0)].first();

        let mut differing: HashMap<&Key, Vec<usize>> = HashMap::new();
        for index in &alike {
            let set = sets[*index];
            let own = case.facts(set.first()).differing_keys(case.facts(model));
            for key in own.chain(set.varying.iter().copied()) {
                differing.entry(key).or_default().push(*index);
            }
        }
        Self {
            sets,
            alike,
            unlike,
            model,
            differing,
            size: sets.iter().map(|set| set.ranks.len()).sum(),
        }
    }

    /// None unless `key` is a variable that nearly all are known to lack.
    pub fn hearing(&self, case: &Case, key: &Key) -> Option<Hearing> {
        key.name_in(Family::Variable)?;
        if !case.fact(self.model, key).is_absent() {
            return None;
        }
        let differing = self.differing.get(key).into_iter().flatten();
        let mut heard: BTreeSet<usize> = differing.chain(&self.unlike).copied().collect();
        // The stand-ins outnumber the others, in workloads and in ranks, as the whole crowd does.
        let wanted = 2 * self.ranks_of(heard.iter().copied()).len() + 1;
        let lacking = self.alike.iter().filter(|index| !heard.contains(index));
        let stand_ins: Vec<usize> = lacking.copied().take(wanted).collect();
        if stand_ins.len() < wanted {
            return None;
        }
        heard.extend(&stand_ins);
        let ranks = self.ranks_of(heard);
        Some(Hearing {
            left_out: self.size - ranks.len(),
            stand_ins: self.ranks_of(stand_ins),
            ranks,
        })
    }

    fn ranks_of(&self, indexes: impl IntoIterator<Item = usize>) -> Vec<Subject> {
        let sets = indexes.into_iter().map(|index| self.sets[index]);
        sets.flat_map(|set| &set.ranks).copied().collect()
    }
}
