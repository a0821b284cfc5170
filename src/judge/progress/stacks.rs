//! The ranks whose Python stacks part from those of the rest.

use std::collections::{BTreeMap, BTreeSet};

use super::accusation::{Accusation, Place, Trouble, is_or_are, named, the_others_are};
use super::odd_rank::watched;
use super::posture::{self, Wait};
use super::sampled::Sampled;
use crate::model::inquiry::{Frame, Watched};

/// Where the stacks of one role first part.
struct Fork<'a> {
    depth: usize,
    usual: Vec<Sampled<'a>>,
    odd: Vec<Sampled<'a>>,
}

/// The frames that a rank was seen in at this depth. None stands for a stack that ends above it.
fn frames_at(rank: Sampled<'_>, depth: usize) -> BTreeSet<Option<&Frame>> {
    rank.watched.stacks.iter().map(|it| it.get(depth)).collect()
}

fn innermost(rank: &Watched) -> Option<&Frame> {
    rank.stacks.first()?.last()
}

/// Goes down from the outermost frame for as long as most ranks share it.
fn first_fork<'a>(ranks: &[Sampled<'a>]) -> Option<Fork<'a>> {
    let mut ranks: Vec<Sampled> = ranks.to_vec();
    ranks.retain(|it| !it.watched.stacks.is_empty());
    for depth in 0.. {
        let mut votes: BTreeMap<Option<&Frame>, usize> = BTreeMap::new();
        for frame in ranks.iter().flat_map(|it| frames_at(*it, depth)) {
            *votes.entry(frame).or_default() += 1;
        }
        let (frame, count) = votes.into_iter().max_by_key(|(_, count)| *count)?;
        if 2 * count <= ranks.len() {
            return None;
        }
        let (usual, mut odd): (Vec<Sampled>, Vec<Sampled>) = ranks
            .iter()
            .partition(|it| frames_at(**it, depth).contains(&frame));
        let of_usual: BTreeSet<_> = usual.iter().flat_map(|it| frames_at(*it, depth)).collect();
        odd.retain(|rank| {
            frames_at(*rank, depth).is_disjoint(&of_usual) && !is_excused(*rank, usual[0], depth)
        });
        if !odd.is_empty() {
            return Some(Fork { depth, usual, odd });
        }
        frame?;
        ranks = usual;
    }
    None
}

fn is_excused(rank: Sampled, usual: Sampled, depth: usize) -> bool {
    let Some((own, theirs)) = innermost(rank.watched).zip(innermost(usual.watched)) else {
        return false;
    };
    // Rank 0 often takes a path of its own to the same collective.
    let is_rank_0_in_the_same_call = rank.watched.rank == Some(0) && own == theirs;
    // Two ranks that run in one loop are seldom caught on one line.
    let runs = |it: Sampled| matches!(posture::of_rank(it), Wait::Spinning | Wait::Polling);
    let is_in_one_loop = runs(rank)
        && runs(usual)
        && [rank, usual].iter().all(|it| {
            let mut stacks = it.watched.stacks.iter();
            stacks.any(|stack| stack.len() <= depth + 1)
        });
    is_rank_0_in_the_same_call || is_in_one_loop
}

/// `barrier (distributed_c10d.py:5), from train (train.py:63)`
fn place(rank: &Watched, depth: usize) -> String {
    let Some(stack) = rank.stacks.first() else {
        return String::new();
    };
    match stack.get(depth..).unwrap_or_default() {
        [outer, .., inner] => format!("{inner}, from {outer}"),
        _ => stack.last().map(Frame::to_string).unwrap_or_default(),
    }
}

/// Where other evidence has named `suspects`, the stacks only say more about those.
pub fn diverged(ranks: &[Sampled], suspects: Option<&Accusation>) -> Option<Accusation> {
    let Fork { depth, usual, odd } = first_fork(ranks)?;
    let mut odd = watched(&odd);
    if let Some(suspects) = suspects {
        odd.retain(|it| suspects.places.contains(&Place::of(it)));
    }
    let message = format!(
        "{} {} in {}, while {} in {}",
        named(&odd),
        is_or_are(odd.len()),
        place(odd.first()?, depth),
        the_others_are(usual.len()),
        place(usual[0].watched, depth),
    );
    let fix = "Read the program at that line: every rank must enter the same collectives, in the same order.";
    Some(Accusation::new(Trouble::Diverged, message, fix).against(&odd))
}
