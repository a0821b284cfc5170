//! Which finding goes back to which, by what the catalogue and the rules declare.

use std::collections::{BTreeMap, HashMap};

use super::clue::{Clue, Witness};
use crate::judge::rules;
use crate::judge::subject::Subject;
use crate::model::catalog;
use crate::model::check::{GOLDEN, PEERS};
use crate::model::{CauseKind, JobId, Key, Scope, Severity, Unit};

/// The findings of one cause.
#[derive(Default)]
pub struct Bundle<'c, 'a> {
    /// Those that go back to no other.
    pub roots: Vec<&'c Clue<'a>>,
    /// The others, each with the one that it goes back to.
    pub effects: Vec<(&'c Clue<'a>, &'c Clue<'a>)>,
}

impl<'c, 'a> Bundle<'c, 'a> {
    pub fn members(&self) -> impl Iterator<Item = &'c Clue<'a>> + Clone {
        let effects = self.effects.iter().map(|(effect, _)| *effect);
        self.roots.iter().copied().chain(effects)
    }
}

/// What the roots of one bundle have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Bond<'c> {
    /// The golden of these machine types.
    Golden(&'c [&'c str]),
    Unit(Unit, Option<&'c JobId>, &'c [Subject]),
    Alone(usize),
}

/// Each clue is in exactly one bundle.
pub fn bundles<'c, 'a>(clues: &'c [Clue<'a>]) -> Vec<Bundle<'c, 'a>> {
    let index = Index::of(clues);
    let mut parents: Vec<Option<usize>> = vec![None; clues.len()];
    let root_of = |parents: &[Option<usize>], start: usize| {
        let ancestors = std::iter::successors(Some(start), |at| parents[*at]);
        ancestors.last().unwrap_or(start)
    };
    for at in 0..clues.len() {
        let mut sources = index.sources_of(&clues[at]).into_iter();
        // A link that would close a ring adds nothing, since its ends are already one bundle.
        parents[at] = sources.find(|source| root_of(&parents, *source) != at);
    }

    let mut bundles: BTreeMap<Bond, Bundle> = BTreeMap::new();
    for (at, clue) in clues.iter().enumerate() {
        let root = &clues[root_of(&parents, at)];
        let bundle = bundles.entry(bond(root)).or_default();
        match parents[at] {
            Some(parent) => bundle.effects.push((clue, &clues[parent])),
            None => bundle.roots.push(clue),
        }
    }
    bundles.into_values().collect()
}

fn bond<'c>(root: &'c Clue) -> Bond<'c> {
    match root.unit() {
        _ if root.kind == CauseKind::Shared => Bond::Golden(&root.types),
        Some(unit) => Bond::Unit(unit, root.job, &root.subjects),
        None => Bond::Alone(root.index),
    }
}

/// A host's findings have no job.
type Place<'a> = (Scope, Option<&'a JobId>, &'a str);

struct Index<'c, 'a> {
    clues: &'c [Clue<'a>],
    /// The findings on each fact that could be the cause of others.
    on_fact: HashMap<Place<'a>, Vec<usize>>,
    /// The findings of rules that are about each fact, or explain it.
    explaining: HashMap<(Option<&'a JobId>, &'a str), Vec<usize>>,
    /// The golden's findings on the image of some nodes.
    faulted_images: Vec<usize>,
    /// The gravest finding on each node that has a sick accelerator.
    sick_accelerators: HashMap<usize, usize>,
    sick: Vec<usize>,
    /// The most telling finding on the progress of each job.
    stuck_jobs: HashMap<Option<&'a JobId>, usize>,
}

impl<'c, 'a> Index<'c, 'a> {
    fn of(clues: &'c [Clue<'a>]) -> Self {
        let mut index = Self {
            clues,
            on_fact: HashMap::new(),
            explaining: HashMap::new(),
            faulted_images: Vec::new(),
            sick_accelerators: HashMap::new(),
            sick: Vec::new(),
            stuck_jobs: HashMap::new(),
        };
        for (at, clue) in clues.iter().enumerate() {
            if clue.kind == CauseKind::Sick {
                index.sick.push(at);
            }
            if clue.unit() == Some(Unit::Progress) {
                let lead = index.stuck_jobs.entry(clue.job).or_insert(at);
                if place_of_rule(clue) < place_of_rule(&clues[*lead]) {
                    *lead = at;
                }
            }
            if let Some(blame) = clue.blame {
                if blame.is_per_node && blame.unit == Some(Unit::Accelerators) {
                    index.sick_accelerators.entry(clue.nodes[0]).or_insert(at);
                }
                for key in clue.symptoms.iter().copied().chain(clue.key) {
                    let place = (clue.job, key.as_str());
                    index.explaining.entry(place).or_default().push(at);
                }
            } else if let Some(key) = clue.key
                // What all peers share is listed last, and would take any fault that it explains along.
                && clue.kind != CauseKind::Shared
            {
                let place = (clue.scope(), clue.job, key.as_str());
                index.on_fact.entry(place).or_default().push(at);
                if is_about_an_image(clue) && clue.finding.checks.contains(&GOLDEN) {
                    index.faulted_images.push(at);
                }
            }
        }
        index
    }

    /// The findings that this one may go back to, the likeliest first.
    fn sources_of(&self, clue: &Clue<'a>) -> Vec<usize> {
        if clue.unit() == Some(Unit::Progress) {
            return self.sources_of_a_stuck_job(clue);
        }
        let mut sources = Vec::new();
        if let Some(blame) = clue.blame {
            sources.extend(self.on_facts(clue, clue.scope(), clue.key.as_slice()));
            sources.extend(self.on_facts(clue, Scope::Workload, blame.rank_facts));
            sources.extend(self.on_facts(clue, Scope::Host, blame.host_facts));
            sources.extend(self.sick_accelerator_of_each_node(clue));
            return sources;
        }
        let Some(row) = clue.row() else {
            return sources;
        };
        let on_host = self.on_facts(clue, Scope::Host, row.from_host.as_slice());
        sources.extend(on_host.filter(|host| has_it_from(clue, &self.clues[*host])));
        for key in row.follows.iter().chain(row.after) {
            let is_own = clue.scope() == Scope::Workload
                && catalog::canonical(Scope::Workload, key).is_some();
            let scope = if is_own { Scope::Workload } else { Scope::Host };
            sources.extend(self.on_facts(clue, scope, &[key]));
        }
        sources.extend(self.rules_that_explain(clue));
        sources.extend(self.wrong_images_of_its_peers(clue));
        sources
    }

    /// All that is found of one job's progress goes back to the most telling of it, and that to
    /// whatever is sick under the ranks that it blames.
    fn sources_of_a_stuck_job(&self, clue: &Clue<'a>) -> Vec<usize> {
        let lead = self.stuck_jobs[&clue.job];
        if self.clues[lead].index != clue.index {
            return vec![lead];
        }
        let sick = self.sick.iter().copied();
        sick.filter(|at| holds_up(&self.clues[*at], clue)).collect()
    }

    /// A finding on several nodes needs no cause of its own where each of them has one.
    fn sick_accelerator_of_each_node(&self, clue: &Clue) -> Option<usize> {
        let of_each = clue.nodes.iter().map(|at| self.sick_accelerators.get(at));
        let of_each: Vec<&usize> = of_each.collect::<Option<_>>()?;
        (of_each.len() > 1 && clue.unit() == Some(Unit::Accelerators)).then(|| *of_each[0])
    }

    /// The findings on these facts that name all that `clue` does.
    fn on_facts(
        &self,
        clue: &Clue<'a>,
        scope: Scope,
        keys: &[&'a Key],
    ) -> impl Iterator<Item = usize> {
        let job = clue.job.filter(|_| scope != Scope::Host);
        let lists = keys
            .iter()
            .filter_map(move |key| self.on_fact.get(&(scope, job, key.as_str())));
        let found = lists.flatten().copied();
        found.filter(|source| {
            let source = &self.clues[*source];
            clue.lies_within(source) && clue.takes_a_side_in(source)
        })
    }

    /// Where the golden faults the image of all its peers, a node differs from them by being right.
    fn wrong_images_of_its_peers(&self, clue: &Clue<'a>) -> impl Iterator<Item = usize> {
        let is_only_outvoted = is_about_an_image(clue) && clue.finding.checks == [PEERS];
        let faulted = self.faulted_images.iter().copied();
        faulted.filter(move |source| {
            let peers = &self.clues[*source];
            is_only_outvoted
                && peers.types == clue.types
                && peers.nodes.len() + clue.nodes.len() == clue.crowd
                && clue
                    .nodes
                    .iter()
                    .all(|at| peers.nodes.binary_search(at).is_err())
        })
    }

    fn rules_that_explain(&self, clue: &Clue<'a>) -> impl Iterator<Item = usize> {
        let places = [clue.job, None].map(|job| Some((job, clue.key?.as_str())));
        let lists = places
            .into_iter()
            .filter_map(|place| self.explaining.get(&place?));
        lists.flatten().copied().filter(|source| {
            let rule = &self.clues[*source];
            // A host and a rank have some keys in common, for different facts.
            let is_symptom = clue.key.is_some_and(|key| rule.symptoms.contains(key));
            (is_symptom || rule.scope() == clue.scope()) && clue.lies_within(rule)
        })
    }
}

fn place_of_rule(clue: &Clue) -> Option<usize> {
    rules::all().position(|rule| clue.finding.checks.contains(&rule.id))
}

/// Whether a sick device or node lies under the ranks that a job waits for.
fn holds_up(sick: &Clue, stuck: &Clue) -> bool {
    let (held_by, blamed) = (&sick.finding.ranks, &stuck.finding.ranks);
    if stuck.nodes.is_empty() {
        // The rank on a frozen GPU waits just as all others do.
        let is_a_failed_gpu =
            sick.unit() == Some(Unit::Accelerators) && sick.finding.severity == Severity::Error;
        let hits_the_job = stuck
            .finding
            .jobs
            .iter()
            .all(|it| sick.finding.jobs.contains(it));
        return blamed.is_empty() && is_a_failed_gpu && hits_the_job;
    }
    let is_on_its_nodes = stuck.nodes.iter().all(|it| sick.nodes.contains(it));
    let is_another_gpu = stuck.has_known_devices && sick.unit() == Some(Unit::Accelerators);
    is_on_its_nodes
        && ((held_by.is_empty() && !is_another_gpu) || held_by.iter().any(|it| blamed.contains(it)))
}

fn is_about_an_image(clue: &Clue) -> bool {
    clue.scope() == Scope::Host && clue.unit() == Some(Unit::NodeImage)
}

/// Whether a rank's library is the host's: it has the host's value, or its peers have their hosts'.
fn has_it_from(rank: &Clue, host: &Clue) -> bool {
    let found = |clue: &Clue| {
        let values = clue.finding.groups.iter().map(|group| group.value.clone());
        values.collect::<std::collections::BTreeSet<_>>()
    };
    let expects_alike =
        rank.finding.expected.is_some() && rank.finding.expected == host.finding.expected;
    let are_ties = rank.witness == Witness::Tie && host.witness == Witness::Tie;
    expects_alike || are_ties || found(rank) == found(host)
}
