//! The hits of one finding, sorted by what is wanted of each subject and then by what it has.
//!
//! One finding may span pools, places and baselines that want different values, so no sentence may
//! take the first subject's for all.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, HashSet};

use super::case::Case;
use super::ledger::{Hit, Ledger, Majority, Testimony};
use super::subject::Subject;
use super::value::shown;
use crate::model::Scope;
use crate::model::spelling::{Meaning, meaning};

/// What each witness says that one subject's fact should be.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
#[expect(
    clippy::struct_excessive_bools,
    reason = "each comes from a witness of its own"
)]
pub struct Wishes<'h> {
    /// What the golden asks, in words.
    pub golden: Option<String>,
    /// What a rule asks.
    pub rule: Option<&'h str>,
    pub has_peers: bool,
    /// The pool of the hosts that it was compared with.
    pub pool: Option<&'h str>,
    /// The devices of one host may each have other peers.
    pub majorities: Vec<Majority<'h>>,
    pub by_place: bool,
    /// How many peers have a value that follows their rank, and what this one would then have.
    pub pattern: Option<(usize, Option<&'h str>)>,
    /// What the baseline had, where that was something else.
    pub was: Option<&'h str>,
    pub is_as_in_baseline: bool,
    pub is_predicted: bool,
}

/// The subjects of which the same is wanted.
pub struct Claim<'h> {
    pub wishes: Wishes<'h>,
    /// The side on most nodes comes first.
    pub sides: Vec<Side<'h>>,
}

/// The subjects of a claim that have one value, in order.
pub struct Side<'h> {
    pub value: Option<&'h str>,
    pub subjects: Vec<Subject>,
}

impl<'h> Wishes<'h> {
    fn add(&mut self, testimony: &'h Testimony) {
        match testimony {
            Testimony::Golden(expectation) => {
                self.golden
                    .get_or_insert_with(|| expectation.test.to_string());
            }
            Testimony::Peers { majority, by_place } => {
                self.has_peers = true;
                if let Some(majority) = majority
                    && self.majorities.iter().all(|it| it.value != majority.value)
                {
                    self.majorities.push(*majority);
                    self.by_place |= by_place;
                }
            }
            Testimony::Pattern { wanted, followers } => {
                self.has_peers = true;
                self.pattern = Some((*followers, wanted.as_deref()));
            }
            Testimony::Baseline { was } => self.was = Some(was),
            Testimony::Rule(charge) => self.rule = charge.expected.as_deref(),
        }
    }

    /// The one value that would end the finding for these subjects, if there is one.
    pub fn expected(&self) -> Option<&str> {
        let of_peers = match (&self.majorities[..], self.pattern) {
            ([majority], _) => Some(shown(majority.value)),
            (_, Some((_, wanted))) => wanted,
            _ => None,
        };
        let of_golden = self.golden.as_deref();
        self.rule.or(of_golden).or(of_peers).or(self.was)
    }
}

impl Claim<'_> {
    /// In order.
    pub fn subjects(&self) -> Vec<Subject> {
        let sides = self.sides.iter();
        in_order(sides.flat_map(|side| &side.subjects).copied().collect())
    }
}

pub fn in_order(mut subjects: Vec<Subject>) -> Vec<Subject> {
    subjects.sort_unstable();
    subjects.dedup();
    subjects
}

/// The claims of a finding, with the one on most nodes first.
pub fn of<'h>(case: &Case<'h>, ledger: &Ledger, hits: &[&'h Hit]) -> Vec<Claim<'h>> {
    let mut sorted: HashMap<Wishes, BTreeMap<Meaning, Side>> = HashMap::new();
    for (subject, hit, wishes) in each_subject(case, ledger, hits) {
        let value = hit.value.as_deref();
        // A golden and a rule go by the spelling, so only peers take two spellings as one side.
        let is_of_peers = wishes.has_peers && wishes.golden.is_none();
        let side = match &hit.fact {
            Some(key) if is_of_peers => meaning(key, value),
            _ => value.map(Into::into),
        };
        let subjects = Vec::new();
        let sides = sorted.entry(wishes).or_default();
        let side = sides.entry(side).or_insert(Side { value, subjects });
        side.subjects.push(subject);
    }
    let nodes = |subjects: &[Subject]| subjects.chunk_by(|a, b| a.node == b.node).count();
    let mut claims = Vec::new();
    for (wishes, sides) in sorted {
        let mut sides: Vec<Side> = sides.into_values().collect();
        for side in &mut sides {
            side.subjects.dedup();
        }
        sides.sort_by_cached_key(|side| (Reverse(nodes(&side.subjects)), side.value));
        claims.push(Claim { wishes, sides });
    }
    claims.sort_by_cached_key(|claim| {
        let subjects = claim.subjects();
        let first = (subjects[0], claim.sides[0].value, claim.wishes.rule);
        (Reverse(nodes(&subjects)), first)
    });
    claims
}

/// Each subject in order, with the hit that has its value. It comes once for each fault of a rule.
fn each_subject<'h>(
    case: &Case<'h>,
    ledger: &Ledger,
    hits: &[&'h Hit],
) -> Vec<(Subject, &'h Hit<'h>, Wishes<'h>)> {
    let subjects = hits.iter().filter_map(|hit| hit.subject);
    let hit_hosts: HashSet<Subject> = subjects.filter(|it| *it == it.host()).collect();
    let mut by_subject: BTreeMap<Subject, Vec<&Hit>> = BTreeMap::new();
    for hit in hits {
        let Some(subject) = hit.subject else { continue };
        // A host's own value already holds that of its device.
        let is_within_host = subject.is_device() && hit_hosts.contains(&subject.host());
        let owner = if is_within_host {
            subject.host()
        } else {
            subject
        };
        by_subject.entry(owner).or_default().push(hit);
    }

    let mut each = Vec::new();
    for (subject, mut own) in by_subject {
        own.sort_by_key(|hit| hit.subject);
        let mut wishes = Wishes::default();
        for hit in &own {
            wishes.add(&hit.testimony);
            if hit.testimony.charge().is_some() {
                each.push((subject, *hit, std::mem::take(&mut wishes)));
            }
        }
        let hit = own[0];
        let (Some(key), None) = (&hit.fact, hit.testimony.charge()) else {
            continue;
        };
        if wishes.has_peers && subject.scope() == Scope::Host {
            wishes.pool = case.node(subject).pool.as_deref();
        }
        let then = ledger.in_baseline(subject).map(|facts| facts.get(key));
        wishes.is_as_in_baseline =
            then.is_some_and(|then| then.is_known() && then.value() == hit.value.as_deref());
        wishes.is_predicted = case.fact(subject, key).is_predicted();
        each.push((subject, hit, wishes));
    }
    each
}
