//! The ranks of an inquiry, folded for a table.

use std::collections::{BTreeMap, HashSet};

use super::accusation::{Accusation, Place};
use super::motion::NodeOf;
use super::posture;
use super::sampled::Sampled;
use crate::model::inquiry::{AlikeRanks, Frame, Watched};
use crate::model::vitals::USE;
use crate::model::{Inquiry, nodeset, text};

pub fn is_blamed(accusations: &[Accusation]) -> impl Fn(&Watched) -> bool {
    let ranks: HashSet<&u32> = accusations.iter().flat_map(|it| &it.ranks).collect();
    let places: Vec<&Place> = accusations.iter().flat_map(|it| &it.places).collect();
    move |watched| match &watched.rank {
        Some(rank) => ranks.contains(rank),
        None => places.contains(&&Place::of(watched)),
    }
}

pub fn by_node(inquiry: &Inquiry, accusations: &[Accusation]) -> Vec<Vec<bool>> {
    let is_blamed = is_blamed(accusations);
    let nodes = inquiry.ranks.chunk_by(|a, b| a.node == b.node);
    nodes
        .map(|ranks| ranks.iter().map(&is_blamed).collect())
        .collect()
}

/// Where a job moves, the place at which a sample caught each rank says nothing.
pub fn groups<'a>(
    inquiry: &'a Inquiry,
    accusations: &[Accusation],
    is_moving: bool,
    node_of: NodeOf<'a>,
) -> Vec<AlikeRanks> {
    let is_blamed = is_blamed(accusations);
    let mut groups: BTreeMap<_, Vec<&Watched>> = BTreeMap::new();
    for watched in &inquiry.ranks {
        let frame = watched.stacks.first().and_then(|it| it.last());
        let alike = (
            !is_blamed(watched),
            main_thread(watched, is_moving),
            frame.map(Frame::to_string),
        );
        groups.entry(alike).or_default().push(watched);
    }
    let group = |((is_innocent, main_thread, place), ranks): ((bool, _, _), Vec<&Watched>)| {
        let mut nodes: Vec<String> = ranks.iter().map(|it| it.node.clone()).collect();
        nodes.dedup();
        AlikeRanks {
            ranks: label(&ranks),
            nodes,
            main_thread,
            gpu_use: gpu_use(&ranks, node_of),
            place,
            is_blamed: !is_innocent,
        }
    };
    groups.into_iter().map(group).collect()
}

fn main_thread(watched: &Watched, is_moving: bool) -> String {
    let Some(rank) = Sampled::of(watched) else {
        return if watched.has_ended {
            "ended"
        } else {
            "not sampled"
        }
        .into();
    };
    if is_moving && rank.rise(|it| it.wakes) > 0 {
        return "moving".into();
    }
    match posture::awaited_loader(rank) {
        Some(_) => "waiting for a loader".into(),
        None => posture::of_rank(rank).words(),
    }
}

fn label(ranks: &[&Watched]) -> String {
    let numbers: Option<Vec<u32>> = ranks.iter().map(|it| it.rank).collect();
    match (numbers, ranks) {
        (Some(numbers), _) => nodeset::ranges(numbers),
        (None, [only]) => format!("pid {}", only.pid),
        (None, _) => text::count(ranks.len(), "rank"),
    }
}

/// `100%`, or `0-100%`.
fn gpu_use(ranks: &[&Watched], node_of: NodeOf) -> Option<String> {
    let uses = ranks.iter().flat_map(|rank| {
        let node = node_of(&rank.node);
        rank.devices
            .iter()
            .filter_map(move |gpu| node?.vitals.now(gpu, USE))
    });
    let (least, most) = (uses.clone().min()?, uses.max()?);
    Some(if least == most {
        format!("{most}%")
    } else {
        format!("{least}-{most}%")
    })
}
