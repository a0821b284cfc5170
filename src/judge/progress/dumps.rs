//! The ranks that Flight Recorder dumps show to be behind, or in another collective.

use std::collections::{BTreeMap, BTreeSet};

use super::accusation::{Accusation, Trouble, is_or_are, numbered};
use crate::model::dumps::{Collective, Dumps, ProcessGroup, Standing};

/// Each rank may give these inputs of its own size.
const UNEVEN: [&str; 5] = ["all_to_all", "alltoall", "gather", "scatter", "barrier"];

/// One group in which some rank has not finished a collective.
struct Waiting<'a> {
    /// `TENSOR_MODEL_PARALLEL_GROUP (35)`
    title: String,
    group: &'a ProcessGroup,
    /// The members that have a dump.
    standings: Vec<(u32, Option<&'a Standing>)>,
}

impl<'a> Waiting<'a> {
    fn unfinished(&self) -> impl Iterator<Item = (u32, &'a Collective)> {
        let standings = self.standings.iter();
        standings.filter_map(|(rank, standing)| Some((*rank, (*standing)?.unfinished.as_ref()?)))
    }

    fn oldest(&self) -> Option<&'a Collective> {
        self.unfinished().map(|it| it.1).min_by_key(|it| it.number)
    }

    fn name(&self, collective: &Collective) -> String {
        let Collective {
            operation, number, ..
        } = collective;
        format!("{operation} number {number} of {}", self.title)
    }
}

/// The smallest group comes first, since it says most.
fn waiting_groups(dumps: &Dumps) -> Vec<Waiting<'_>> {
    let groups = dumps.groups.iter().map(|(name, group)| {
        let standing = |rank: &u32| Some((*rank, dumps.by_rank.get(rank)?.standings.get(name)));
        Waiting {
            title: format!("{} ({name})", group.purpose),
            group,
            standings: group.members.iter().filter_map(standing).collect(),
        }
    });
    let mut groups: Vec<Waiting> = groups.filter(|it| it.oldest().is_some()).collect();
    groups.sort_by_key(|it| it.group.members.len());
    groups
}

/// None where the dumps show no rank to be waiting.
pub fn culprits(dumps: &Dumps) -> Option<Accusation> {
    let groups = waiting_groups(dumps);
    let accusation = in_another_collective(&groups)
        .or_else(|| never_entered(dumps, &groups))
        .or_else(|| left_behind(&groups))
        .or_else(|| without_a_dump(dumps, &groups))
        .or_else(|| nobody(&groups))
        .or_else(|| between_peers(dumps))?;
    let nodes = accusation.ranks.iter();
    let nodes: Vec<&str> = nodes
        .filter_map(|rank| dumps.by_rank.get(rank)?.node.as_deref())
        .collect();
    Some(accusation.against_numbers(&[], nodes))
}

/// The ranks that any group finds, with the words of the first group that finds one.
fn gather(
    groups: &[Waiting],
    find: impl Fn(&Waiting) -> Option<(Vec<u32>, String)>,
) -> Option<(Vec<u32>, String)> {
    let found = groups.iter().filter_map(find);
    let (ranks, words): (Vec<Vec<u32>>, Vec<String>) = found.filter(|it| !it.0.is_empty()).unzip();
    let ranks = BTreeSet::from_iter(ranks.concat());
    Some((Vec::from_iter(ranks), words.into_iter().next()?))
}

fn in_another_collective(groups: &[Waiting]) -> Option<Accusation> {
    let (ranks, words) = gather(groups, |group| {
        let oldest = group.oldest()?;
        let mut sides: BTreeMap<String, Vec<u32>> = BTreeMap::new();
        for (rank, own) in group.unfinished().filter(|it| it.1.number == oldest.number) {
            let call = if UNEVEN.iter().any(|it| own.operation.contains(it)) {
                own.operation.clone()
            } else {
                format!("{} of {}", own.operation, own.inputs)
            };
            sides.entry(call).or_default().push(rank);
        }
        let all: usize = sides.values().map(Vec::len).sum();
        let (usual, _) = sides.extract_if(.., |_, it| 2 * it.len() > all).next()?;
        let words = format!(
            "{} as collective {} of {}, where the others have {usual}",
            sides.keys().next()?,
            oldest.number,
            group.title
        );
        Some((sides.into_values().flatten().collect(), words))
    })?;
    let message = format!("by the dumps, {} entered {words}", numbered(&ranks));
    let fix = "Mend the program: every rank must enter the same collectives, in the same order and with the same sizes.";
    Some(Accusation::new(Trouble::Diverged, message, fix).against_numbers(&ranks, []))
}

/// A rank that is absent from one group often waits in another, so only one that waits nowhere counts.
fn never_entered(dumps: &Dumps, groups: &[Waiting]) -> Option<Accusation> {
    let (ranks, collective) = gather(groups, |group| {
        let awaited = group.oldest()?;
        let absent = group.standings.iter().filter(|(rank, standing)| {
            dumps.by_rank[rank].is_idle()
                && standing.is_none_or(|it| it.last_entered < awaited.number)
        });
        Some((absent.map(|it| it.0).collect(), group.name(awaited)))
    })?;
    let message = format!(
        "by the dumps, {} stalled on the CPU: in no collective, while others wait in {collective}",
        numbered(&ranks)
    );
    let fix = "Read that rank's log, and look at what it does between two collectives, such as loading data.";
    Some(Accusation::new(Trouble::Stalled, message, fix).against_numbers(&ranks, []))
}

fn left_behind(groups: &[Waiting]) -> Option<Accusation> {
    let (ranks, collective) = gather(groups, |group| {
        let known = || group.standings.iter().filter_map(|it| it.1);
        if known().any(|it| it.waits_for_a_peer) {
            return None;
        }
        let next_to_finish = |it: &Standing| match &it.unfinished {
            Some(collective) => collective.number,
            None => it.last_entered.saturating_add(1),
        };
        let furthest = known().map(next_to_finish).max()?;
        let behind = group.unfinished().filter(|it| it.1.number < furthest);
        Some((behind.map(|it| it.0).collect(), group.name(group.oldest()?)))
    })?;
    let message = format!(
        "by the dumps, {} stalled on the GPU, with collectives unfinished that other members have finished, such as {collective}",
        numbered(&ranks)
    );
    let fix = "Check that rank's GPU and its links, as `goldiff` on its node does, and restart the job without that node.";
    Some(Accusation::new(Trouble::Stalled, message, fix).against_numbers(&ranks, []))
}

fn without_a_dump(dumps: &Dumps, groups: &[Waiting]) -> Option<Accusation> {
    let (ranks, collective) = gather(groups, |group| {
        let members = group.group.members.iter().copied();
        let absent = members.filter(|rank| !dumps.by_rank.contains_key(rank));
        Some((absent.collect(), group.name(group.oldest()?)))
    })?;
    if !dumps.are_all || ranks.len() >= dumps.by_rank.len() {
        return None;
    }
    let message = format!(
        "{} {} without a dump, while others wait in {collective}",
        numbered(&ranks),
        is_or_are(ranks.len())
    );
    let fix = "Check that no dump was left on its node. A rank that wrote none had died, or was stuck in the kernel.";
    Some(Accusation::new(Trouble::Missing, message, fix).against_numbers(&ranks, []))
}

fn nobody(groups: &[Waiting]) -> Option<Accusation> {
    let group = groups.first()?;
    let message = format!(
        "by the dumps, ranks wait in {}, and none stands out; {} of that group's {} have a dump",
        group.name(group.oldest()?),
        group.standings.len(),
        group.group.members.len()
    );
    let fix =
        "Gather every rank's dump. If they are all there, suspect the network between the ranks.";
    Some(Accusation::new(Trouble::JobStalled, message, fix))
}

/// Sends and receives have no common numbering by which one side could be blamed.
fn between_peers(dumps: &Dumps) -> Option<Accusation> {
    let waiting = dumps.by_rank.iter().filter(|(_, dump)| !dump.is_idle());
    let ranks: Vec<u32> = waiting.map(|(rank, _)| *rank).collect();
    let message = format!(
        "by the dumps, {} {} in a send, a receive or a collective that has not finished, and none stands out",
        numbered(&ranks),
        is_or_are(ranks.len())
    );
    let fix = "Check that each send has its receive, in the same order on both sides.";
    (!ranks.is_empty()).then(|| Accusation::new(Trouble::JobStalled, message, fix))
}
