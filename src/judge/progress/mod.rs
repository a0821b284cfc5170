//! Whether a job moves, and which rank it waits for or lost first.
//!
//! Each kind of evidence has a file, and this one weighs them against each other, so that the
//! victims of one rank are never blamed beside it. `rules/hangs.rs` makes findings of the result.

mod accusation;
mod attempts;
mod dumps;
mod first_cause;
mod log_signs;
mod look;
mod missing;
mod motion;
mod odd_rank;
mod posture;
mod sampled;
mod stacks;

use std::collections::{HashMap, HashSet};

pub use accusation::{Accusation, Place, Trouble};
use first_cause::Testimony;
use log_signs::Signs;
use missing::Missing;
pub use motion::NodeOf;
use posture::Wait;
use sampled::Sampled;

use super::case::Case;
use crate::model::inquiry::{Look, Watched};
use crate::model::job_log::{JobLog, LogLine};
use crate::model::{Inquiry, Job, JobId, JobState, Progress, Severity, text};

#[derive(Default)]
pub struct Diagnosis {
    pub accusations: Vec<Accusation>,
    pub look: Option<Look>,
}

pub type Diagnoses<'a> = HashMap<&'a JobId, Diagnosis>;

pub(super) fn diagnose<'a>(case: &Case<'a>) -> Diagnoses<'a> {
    let diagnosis = |job: &'a Job| match &job.inquiry {
        Some(inquiry) => of_inquiry(case, job, inquiry),
        None => Diagnosis {
            accusations: Vec::from_iter(
                missing::find(case, job).and_then(|it| it.accusation(None)),
            ),
            look: None,
        },
    };
    case.jobs
        .iter()
        .map(|job| (&job.id, diagnosis(job)))
        .collect()
}

/// Lets an inquiry stop looking as soon as it has seen progress.
pub fn of_samples<'a>(inquiry: &'a Inquiry, node_of: NodeOf<'a>) -> Progress {
    motion::of_job(inquiry, false, node_of).0
}

/// How many ranks wait as each rank of the inquiry does, so that the rarest can be read first.
pub fn company(inquiry: &Inquiry) -> Vec<usize> {
    let waits: Vec<Option<Wait>> = inquiry.ranks.iter().map(wait_of).collect();
    let mut counts = std::collections::BTreeMap::new();
    for wait in &waits {
        *counts.entry(wait).or_insert(0) += 1;
    }
    waits.iter().map(|wait| counts[wait]).collect()
}

/// Whether its main thread runs, so that one read of its stack may catch it anywhere in a loop.
pub fn is_restless(rank: &Watched) -> bool {
    matches!(wait_of(rank), Some(Wait::Spinning | Wait::Polling))
}

fn wait_of(watched: &Watched) -> Option<Wait> {
    Sampled::of(watched).map(posture::of_rank)
}

fn of_inquiry<'a>(case: &Case<'a>, job: &'a Job, inquiry: &'a Inquiry) -> Diagnosis {
    let node_of: NodeOf = &|name| case.node_named(name);
    // Ranks on a node that was not read may be well, so they are the last to be suspected.
    let (missing, unread) = match missing::find(case, job) {
        Some(found) if !found.were_all_nodes_read => (None, Some(found)),
        found => (found, None),
    };
    let (progress, mut summary) = motion::of_job(inquiry, missing.is_some(), node_of);
    if has_started_anew(case, job, inquiry) {
        summary = "it restarted during the look".into();
    }
    let roles = motion::by_role(inquiry);
    let mut accusations = Vec::from_iter(odd_rank::stopped(&roles.concat()));

    let has_lost_ranks = missing.is_some()
        || job.restarting
        || inquiry.ranks.is_empty()
        || inquiry.ranks.iter().any(|it| it.has_ended)
        || has_an_unreplaced_failure(job);
    let known = inquiry.ranks.iter().filter_map(|it| it.rank);
    let absent = missing
        .iter()
        .chain(&unread)
        .flat_map(|it| it.ranks.clone());
    let signs = Signs::read(&logs(inquiry, has_lost_ranks));
    let testimony = Testimony::new(signs, known.chain(absent));
    if has_lost_ranks && job.state != JobState::Finished {
        // A job that goes on has got over whatever its logs tell of, unless it still lacks that rank.
        let goes_on = progress == Progress::Moving && !job.restarting;
        let mut death = first_failure(&testimony, inquiry);
        if let Some(death) = &mut death
            && goes_on
            && (missing.is_none() || death.ranks.is_empty())
        {
            death.severity = Severity::Info;
        }
        let lost = missing.and_then(|it| without_victims(it, death.as_ref(), &testimony, progress));
        accusations.extend(lost);
        // Logs that name nobody add nothing where a rank is named.
        let is_first = accusations.iter().all(|it| it.severity == Severity::Info);
        accusations.splice(0..0, death.filter(|it| is_first || it.blames_someone()));
    }
    match progress {
        Progress::Stalled => explain_stall(&mut accusations, &roles, &testimony, inquiry, node_of),
        Progress::Unknown if !has_lost_ranks => {
            accusations.extend(dumps::culprits(&inquiry.dumps).filter(Accusation::blames_someone));
        }
        _ => {}
    }
    if !accusations.iter().any(Accusation::blames_someone) {
        accusations.extend(unread.and_then(|it| it.accusation(Some(progress))));
    }
    place_ranks(&mut accusations, inquiry);

    let mut counting = accusations.clone();
    counting.retain(|it| it.severity > Severity::Info);
    let look = Look {
        progress,
        summary,
        groups: look::groups(inquiry, &counting, progress == Progress::Moving, node_of),
        blamed_by_node: look::by_node(inquiry, &counting),
    };
    Diagnosis {
        accusations,
        look: Some(look),
    }
}

/// Whether every rank that was watched has ended, and others run in their place.
fn has_started_anew(case: &Case, job: &Job, inquiry: &Inquiry) -> bool {
    let ranks = &inquiry.ranks;
    if ranks.is_empty() || !ranks.iter().all(|it| it.has_ended) {
        return false;
    }
    let ended: HashSet<_> = ranks.iter().map(|it| (&it.node, it.pid)).collect();
    case.rank_sets_of_job(&job.id).any(|set| {
        let node = &case.node(set.first()).name;
        set.workload
            .workers()
            .any(|it| !ended.contains(&(node, it.pid)))
    })
}

fn without_victims<'a>(
    mut missing: Missing<'a>,
    death: Option<&Accusation>,
    testimony: &'a Testimony,
    progress: Progress,
) -> Option<Accusation> {
    let culprits = death.map_or(&[][..], |it| &it.ranks);
    let is_kept = |rank| match culprits {
        [] => !testimony.clears(rank),
        _ => culprits.contains(&rank),
    };
    missing.keep(is_kept, |rank| testimony.node_of(rank));
    missing.accusation(Some(progress))
}

fn has_an_unreplaced_failure(job: &Job) -> bool {
    let count = |state| job.members.iter().filter(|it| it.state == state).count();
    count(JobState::Failed) > 0 && count(JobState::Running) < job.size
}

/// The lines of the latest attempt. While all of a job's ranks run, no ending can be part of that.
fn logs(inquiry: &Inquiry, has_lost_ranks: bool) -> Vec<(&JobLog, &[LogLine])> {
    let logs = inquiry.logs.iter();
    if has_lost_ranks {
        return logs.map(|log| (log, attempts::latest(log))).collect();
    }
    let current = logs.filter(|log| !log.is_previous);
    current
        .map(|log| (log, attempts::since_the_last_ending(log)))
        .collect()
}

/// The surest evidence that names someone, or else the most telling that does not.
fn first_failure(testimony: &Testimony, inquiry: &Inquiry) -> Option<Accusation> {
    let inferred = [
        testimony.megascale_s_verdict(),
        dumps::culprits(&inquiry.dumps),
        testimony.mismatch(),
        testimony.silent_rank(!inquiry.lacks_logs),
        testimony.ended_from_outside(),
    ];
    let inferred = inferred.into_iter().flatten();
    // A cause that all ranks state leaves no room for a guess at one of them.
    let stated = testimony.stated_cause();
    stated.or_else(|| inferred.min_by_key(|it| !it.blames_someone()))
}

fn explain_stall<'a>(
    accusations: &mut Vec<Accusation>,
    roles: &[Vec<Sampled<'a>>],
    testimony: &Testimony,
    inquiry: &Inquiry,
    node_of: NodeOf<'a>,
) {
    let caveat = format!(
        "nothing moved in {}, though a checkpoint or a compilation can look the same",
        motion::how_long(&roles[0])
    );
    if !accusations.iter().any(Accusation::blames_someone) {
        let mut by_role = roles.iter();
        accusations.extend(by_role.find_map(|it| odd_rank::stalled(it, node_of, &caveat)));
    }
    let suspects = accusations.iter().find(|it| it.blames_someone());
    let diverged = roles.iter().find_map(|it| stacks::diverged(it, suspects));
    accusations.extend(diverged);

    // A rank that has raised an exception often hangs on its way out.
    let suspects: Vec<u32> = accusations.iter().flat_map(|it| it.ranks.clone()).collect();
    let stated = testimony.fatal_cause().filter(|stated| {
        let agrees = suspects.is_empty() || stated.ranks == suspects;
        agrees
            && accusations
                .iter()
                .all(|it| it.trouble != Trouble::DiedFirst)
    });
    accusations.splice(0..0, stated);
    if !accusations.is_empty() {
        return;
    }
    let recorded = dumps::culprits(&inquiry.dumps).filter(Accusation::blames_someone);
    let found = recorded.or_else(|| testimony.megascale_s_verdict());
    accusations.push(found.unwrap_or_else(|| nobody_differs(&roles[0], &caveat, node_of)));
}

fn nobody_differs<'a>(ranks: &[Sampled<'a>], caveat: &str, node_of: NodeOf<'a>) -> Accusation {
    let sides = odd_rank::sides(ranks, posture::of_rank);
    let (doing, _) = odd_rank::describe(ranks[0], node_of);
    let how = match (ranks.len(), sides.len()) {
        (1, _) => format!("its only rank is {doing}"),
        (count, 1) => format!("all {count} ranks wait alike, and the first is {doing}"),
        _ => {
            let counted = sides
                .iter()
                .map(|(wait, own)| format!("{} {}", own.len(), wait.words()));
            format!("no rank stands out: {}", text::some_of(counted))
        }
    };
    let stacks = ranks.iter().filter_map(|it| it.watched.stacks.first());
    let places: HashSet<_> = stacks.filter_map(|it| it.last()).collect();
    let fix = match places.len() {
        0 => {
            "No Python stack was read, which takes both --stacks and an installed py-spy. Stacks tell ranks apart by where they are in the program."
        }
        1 => {
            "The stacks are alike too. Look for longer with --sample, and then suspect a GPU or the network."
        }
        _ => {
            "Read the table of ranks: they are in different places, and one that is in no collective is the suspect."
        }
    };
    Accusation::new(Trouble::JobStalled, format!("{caveat}; {how}"), fix)
}

/// Logs and dumps name a rank by its number alone. Its node is where it was seen, or is missing from.
fn place_ranks(accusations: &mut [Accusation], inquiry: &Inquiry) {
    let missing = accusations
        .iter()
        .find(|it| it.trouble == Trouble::Missing)
        .cloned();
    for accusation in accusations.iter_mut().filter(|it| it.places.is_empty()) {
        let is_named = |it: &&Watched| it.rank.is_some_and(|rank| accusation.ranks.contains(&rank));
        let seen_on = inquiry
            .ranks
            .iter()
            .filter(is_named)
            .map(|it| it.node.as_str());
        let alike = missing.iter().filter(|it| it.ranks == accusation.ranks);
        let missing_from = alike.flat_map(|it| &it.places).map(|it| it.node.as_str());
        let nodes: Vec<&str> = seen_on.chain(missing_from).collect();
        *accusation = accusation.clone().against_numbers(&[], nodes);
    }
}
