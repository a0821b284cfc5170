//! From findings to causes. Each error and warning is in exactly one.
//!
//! `clue` sums up a finding, `links` groups the clues, and `story` words each group. None of them
//! names a fact or a rule, or looks at a finding's message.

mod clue;
mod crowds;
mod links;
mod story;

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};

use clue::{Clue, Witness};
use crowds::Crowds;
use links::Bundle;

use super::case::Case;
use super::ids;
use super::ledger::Hit;
use crate::model::{
    Cause, CauseKind, Finding, JobId, JobState, Node, Owner, Scope, Severity, Unit, check, drain,
};

pub struct Causes<'a> {
    /// The most urgent first.
    pub listed: Vec<Cause>,
    /// The hits whose facts are at fault without being to blame: all peers share them, or a tie was
    /// decided against another node.
    pub background: Vec<&'a Hit<'a>>,
}

/// `hits` has those of each finding.
pub fn collect<'a>(
    case: &Case<'a>,
    findings: &'a [Finding],
    hits: &[Vec<&'a Hit<'a>>],
) -> Causes<'a> {
    let crowds = Crowds::of(case);
    let all = findings.iter().zip(hits).enumerate();
    let clues: Vec<Clue> = all
        .filter(|(_, (finding, _))| finding.severity > Severity::Info)
        .map(|(index, (finding, hits))| Clue::of(case, &crowds, index, finding, hits))
        .collect();

    let mut listed = Vec::new();
    let mut background = Vec::new();
    let mut foreground = HashSet::new();
    for bundle in links::bundles(&clues) {
        let (found, blamed) = cause(case, &crowds, &bundle);
        for hit in bundle.members().flat_map(|clue| &hits[clue.index]) {
            let Some((whole, key)) = hit.fact_of_its_whole() else {
                continue;
            };
            if found.kind != CauseKind::Shared && blamed.contains(&whole.node) {
                foreground.insert((whole, key));
            } else {
                background.push(*hit);
            }
        }
        listed.push(found);
    }
    listed.sort_by_cached_key(|found| urgency(case, found));
    background.retain(|hit| {
        hit.fact_of_its_whole()
            .is_some_and(|it| !foreground.contains(&it))
    });
    Causes { listed, background }
}

/// The cause, and the places of the nodes that it blames.
fn cause<'a>(
    case: &Case,
    crowds: &Crowds<'a>,
    bundle: &Bundle<'_, 'a>,
) -> (Cause, BTreeSet<usize>) {
    let story = story::of(bundle);
    let lead = story.voices[0];
    let voices = || story.voices.iter();
    let blamed: BTreeSet<usize> = voices().flat_map(|it| &it.nodes).copied().collect();
    let nodes: Vec<&Node> = blamed.iter().map(|at| &*case.nodes[*at]).collect();
    let kind = bundle
        .members()
        .map(|it| it.kind)
        .min()
        .unwrap_or(lead.kind);
    let owner = voices().map(|it| it.owner).max().unwrap_or(lead.owner);

    let named = bundle.members().flat_map(|it| &it.subjects);
    let of_blamed = named.filter(|rank| blamed.contains(&rank.node));
    let mut ranks: BTreeSet<u32> = of_blamed.filter_map(|it| case.rank_number(*it)).collect();
    let on_hosts = voices().filter(|it| it.scope() == Scope::Host);
    ranks.extend(on_hosts.flat_map(|it| &it.finding.ranks));
    let stuck = bundle
        .members()
        .filter(|it| it.unit() == Some(Unit::Progress));
    ranks.extend(stuck.flat_map(|it| &it.finding.ranks));
    let mut jobs: BTreeSet<&JobId> = bundle.members().filter_map(|it| it.job).collect();
    if voices().any(|it| it.owner == Owner::Node) {
        jobs.extend(nodes.iter().flat_map(|node| node.jobs()));
    }
    let mut findings: Vec<usize> = voices().map(|it| it.index).collect();
    let others: BTreeSet<usize> = bundle.members().map(|it| it.index).collect();
    let told: HashSet<usize> = findings.iter().copied().collect();
    findings.extend(others.into_iter().filter(|it| !told.contains(it)));

    // Draining helps only where other nodes are better. A tie does not say which those are, and a
    // change alone may be a repair.
    let has_better_peers =
        nodes.len() == 1 || nodes.len() < crowds.nodes(None, &lead.types).count();
    let is_worth_draining = owner == Owner::Node
        && kind != CauseKind::Shared
        && lead.witness != Witness::Tie
        && lead.finding.checks != [check::BASELINE]
        && has_better_peers;
    let severities = bundle.members().map(|it| it.finding.severity);
    let found = Cause {
        id: id(bundle, lead),
        kind,
        severity: severities.max().unwrap_or(Severity::Warning),
        owner,
        nodes: nodes.iter().map(|node| node.name.clone()).collect(),
        ranks: Vec::from_iter(ranks),
        jobs: jobs.into_iter().map(ToString::to_string).collect(),
        summary: story.summary,
        action: story.action,
        command: command(case, &nodes, lead).filter(|_| is_worth_draining),
        findings,
    };
    (found, blamed)
}

/// A cause takes its id from a root finding, so that the id lasts while effects come and go.
fn id(bundle: &Bundle, lead: &Clue) -> String {
    if lead.kind == CauseKind::Shared {
        let types: Vec<_> = lead.types.iter().map(|it| ids::of_type(it)).collect();
        return format!("shared/{}", types.join("+"));
    }
    let roots = bundle.roots.iter().copied();
    let first = roots.min_by_key(|root| (root.position(), &root.finding.id));
    first.unwrap_or(lead).finding.id.clone()
}

/// A node that is out of service already keeps the reason that it has.
fn command(case: &Case, nodes: &[&Node], lead: &Clue) -> Option<String> {
    let mut in_service = nodes.to_vec();
    in_service.retain(|node| !node.is_cordoned());
    let lines = [
        drain::in_kubernetes(case.cluster, &in_service),
        drain::in_slurm(&in_service, lead.finding.subject()),
    ];
    let lines = lines.into_iter().flatten();
    lines.reduce(|first, second| format!("{first}; {second}"))
}

/// Within a kind, what hits a running job comes first, and then what has fewer nodes.
fn urgency(case: &Case, found: &Cause) -> impl Ord + use<> {
    let is_running = |id: &String| {
        let job = case.job(&JobId::stored(id));
        job.is_none_or(|job| job.state == JobState::Running)
    };
    let has_no_node = found.nodes.is_empty();
    (
        (found.kind, !found.jobs.iter().any(is_running)),
        (has_no_node, found.nodes.len()),
        (Reverse(found.severity), found.owner),
        Reverse(found.findings.len()),
        found.id.clone(),
    )
}
