//! One error or warning, with what the grouping needs to know of it.

use std::collections::BTreeSet;

use super::crowds::Crowds;
use crate::golden::Golden;
use crate::judge::blame::Blame;
use crate::judge::case::Case;
use crate::judge::claims::in_order;
use crate::judge::ledger::{Hit, Testimony};
use crate::judge::subject::Subject;
use crate::model::catalog::workload::DEVICES_USED;
use crate::model::catalog::{self, Compare, Row};
use crate::model::kernel_log::Remedy;
use crate::model::{CauseKind, Fact, Family, Finding, Group, JobId, Key, Node, Owner, Scope, Unit};

pub struct Clue<'a> {
    /// Its place among the report's findings.
    pub index: usize,
    pub finding: &'a Finding,
    pub job: Option<&'a JobId>,
    pub key: Option<&'a Key>,
    /// None unless a rule found it.
    pub blame: Option<Blame>,
    pub remedy: Option<Remedy>,
    /// The facts whose odd values the rule explains.
    pub symptoms: BTreeSet<&'a Key>,
    /// The hosts or ranks at fault, in order.
    pub subjects: Vec<Subject>,
    /// Their nodes, in order.
    pub nodes: Vec<usize>,
    /// Their machine types, in order.
    pub types: Vec<&'a str>,
    /// How many nodes could have shown it.
    pub crowd: usize,
    /// It is known which accelerators each of its subjects holds.
    pub has_known_devices: bool,
    pub witness: Witness,
    pub kind: CauseKind,
    pub owner: Owner,
}

/// The most telling of the witnesses that agree on a finding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Witness {
    Rule,
    Peers,
    Baseline,
    Golden,
    /// Peers differ, and no side is the majority.
    Tie,
}

impl<'a> Clue<'a> {
    /// `hits` has the worst first.
    pub fn of(
        case: &Case<'a>,
        crowds: &Crowds<'a>,
        index: usize,
        finding: &'a Finding,
        hits: &[&'a Hit<'a>],
    ) -> Self {
        let whole_host = |it: Subject| if it.is_device() { it.host() } else { it };
        let subjects = hits.iter().filter_map(|hit| hit.subject).map(whole_host);
        let subjects = in_order(subjects.collect());
        let mut nodes: Vec<usize> = subjects.iter().map(|it| it.node).collect();
        nodes.dedup();
        let types: BTreeSet<&str> = nodes.iter().map(|at| case.nodes[*at].type_name()).collect();
        let types = Vec::from_iter(types);
        let crowd = crowds.nodes(hits[0].job, &types).count();
        let charges = || hits.iter().filter_map(|hit| hit.testimony.charge());
        let witnesses = hits.iter().map(|hit| witness(&hit.testimony));
        let mut clue = Self {
            index,
            finding,
            job: hits[0].job,
            key: hits[0].fact.as_ref(),
            blame: charges().next().map(|charge| charge.blame),
            remedy: charges().map(|charge| charge.remedy).max(),
            symptoms: charges().flat_map(|charge| &charge.symptoms).collect(),
            has_known_devices: (subjects.iter())
                .all(|it| case.facts(*it).value(DEVICES_USED).is_some()),
            subjects,
            nodes,
            types,
            crowd,
            witness: witnesses.min().unwrap_or(Witness::Rule),
            kind: CauseKind::Differs,
            owner: Owner::Job,
        };
        (clue.kind, clue.owner) = match charges().next() {
            // A host's rule that fires only inside a container has found no fault of the host.
            Some(charge) if charge.scope == Scope::Host && finding.scope == Scope::Workload => {
                (CauseKind::Broken, Owner::Job)
            }
            Some(charge) => (charge.blame.kind, charge.blame.owner),
            None => (
                clue.kind_of_fact(case, crowds, hits),
                clue.owner_of_fact(case),
            ),
        };
        clue
    }

    fn kind_of_fact(&self, case: &Case, crowds: &Crowds<'a>, hits: &[&Hit]) -> CauseKind {
        let has = |wanted: &[Witness]| {
            let mut witnesses = hits.iter().map(|hit| witness(&hit.testimony));
            witnesses.any(|witness| wanted.contains(&witness))
        };
        let has_peers = has(&[Witness::Peers, Witness::Tie]);
        let compare = self.row().map(|row| row.compare);
        if has_peers && matches!(compare, Some(Compare::MustMatch | Compare::WithinSlice)) {
            CauseKind::Broken
        } else if has(&[Witness::Baseline]) {
            CauseKind::Changed
        } else if !has_peers && self.is_on_all(case, crowds, hits) {
            CauseKind::Shared
        } else {
            CauseKind::Differs
        }
    }

    /// Whether only a `[[when]]` of a shipped golden asks for it. Those describe how a whole cluster
    /// is set up for jobs, so a node that is read alone is not taken to be the odd one.
    fn is_of_a_vendor_s_profile(&self, case: &Case) -> bool {
        let golden = self.subjects.first().and_then(|it| case.golden(*it));
        let Some((golden, key)) = golden.zip(self.key) else {
            return false;
        };
        !golden.has_own_test(self.scope(), key) && !self.is_asked_of_every_node(case)
    }

    fn is_asked_of_every_node(&self, case: &Case) -> bool {
        let golden = self.subjects.first().and_then(|it| case.golden(*it));
        let blocks = golden.into_iter().flat_map(Golden::blocks);
        let always = blocks.filter(|block| block.conditions.is_empty());
        let mut tests = always.flat_map(|block| &block.expectations);
        tests.any(|test| Some(&test.key) == self.key)
    }

    /// Whether its peers, as far as they were read, are no better.
    fn is_on_all(&self, case: &Case, crowds: &Crowds<'a>, hits: &[&Hit]) -> bool {
        let Some(key) = self.key else { return false };
        let crowd = crowds.nodes(self.job, &self.types);
        let others = crowd.filter(|at| self.nodes.binary_search(at).is_err());
        let seen = others.filter_map(|at| self.seen_on(&case.nodes[at], key));
        let seen: Vec<&Fact> = seen.take(self.nodes.len()).collect();
        if seen.is_empty() && self.nodes.len() == 1 {
            return self.is_of_a_vendor_s_profile(case);
        }
        let at_fault: BTreeSet<_> = hits.iter().map(|hit| hit.value.as_deref()).collect();
        let is_better = |fact: &&Fact| !at_fault.contains(&fact.value());
        // A `[[when]]` may spare a few nodes what it asks of the others.
        seen.len() < self.nodes.len()
            && !(seen.iter().any(is_better) && self.is_asked_of_every_node(case))
    }

    /// Its fact on another node, if that was observed.
    fn seen_on<'n>(&self, node: &'n Node, key: &Key) -> Option<&'n Fact> {
        let facts = if self.scope() == Scope::Host {
            &node.facts
        } else {
            let mut workloads = node.workloads.iter();
            &workloads.find(|it| it.job.as_ref() == self.job)?.facts
        };
        Some(facts.get(key)).filter(|fact| fact.is_known() && !fact.is_predicted())
    }

    /// Outside a container, a setting from a file under `/etc` is the node's and not the job's.
    fn owner_of_fact(&self, case: &Case) -> Owner {
        let is_set_by_its_host = |rank: &Subject| {
            let is_on_host = case
                .workload(*rank)
                .is_some_and(|it| it.container.is_none());
            let variable = self
                .key
                .filter(|key| key.name_in(Family::Variable).is_some());
            let fact = variable.map(|key| case.fact(*rank, key));
            is_on_host
                && fact.is_some_and(|it| it.value().is_some() && it.origin().starts_with("/etc/"))
        };
        if self.scope() == Scope::Host || self.subjects.iter().all(is_set_by_its_host) {
            Owner::Node
        } else {
            Owner::Job
        }
    }

    pub fn scope(&self) -> Scope {
        self.finding.scope
    }

    /// The row of its fact, unless a rule found it.
    pub fn row(&self) -> Option<Row> {
        let key = self.key.filter(|_| self.blame.is_none())?;
        Some(catalog::row(self.scope(), key))
    }

    /// Its fact's place in lists. A rule's finding has none, and so comes before them.
    pub fn position(&self) -> Option<impl Ord + use<'a>> {
        let key = self.key.filter(|_| self.blame.is_none())?;
        Some(catalog::position(self.scope(), key))
    }

    pub fn unit(&self) -> Option<Unit> {
        match self.blame {
            Some(blame) => blame.unit,
            None => self.row()?.unit,
        }
    }

    /// Whether all that it names is at fault in `other` too.
    pub fn lies_within(&self, other: &Self) -> bool {
        if self.scope() == other.scope() {
            is_subset(&self.subjects, &other.subjects)
        } else {
            is_subset(&self.nodes, &other.nodes)
        }
    }

    /// Whether `tie` is no tie, or this finding is about one or both of its sides as wholes. A fault
    /// on a part of a side says nothing about which side is right.
    pub fn takes_a_side_in(&self, tie: &Self) -> bool {
        let is_a_side = |side: &Group| side.nodes == self.finding.nodes;
        tie.witness != Witness::Tie
            || self.witness == Witness::Tie
            || self.nodes == tie.nodes
            || tie.finding.groups.iter().any(is_a_side)
    }

    /// What was found and what was expected, where that is the same for all that it names.
    pub fn values(&self) -> Option<(Option<&'a str>, &'a str)> {
        match &self.finding.groups[..] {
            [only] => Some((only.value.as_deref(), only.expected.as_deref()?)),
            _ => None,
        }
    }
}

fn witness(testimony: &Testimony) -> Witness {
    match testimony {
        Testimony::Rule(_) => Witness::Rule,
        Testimony::Peers { majority: None, .. } => Witness::Tie,
        Testimony::Peers { .. } | Testimony::Pattern { .. } => Witness::Peers,
        Testimony::Baseline { .. } => Witness::Baseline,
        Testimony::Golden(_) => Witness::Golden,
    }
}

/// Both are in order. Nothing lies within anything, since a job's finding has no nodes.
fn is_subset<T: Ord>(part: &[T], whole: &[T]) -> bool {
    !part.is_empty() && part.iter().all(|item| whole.binary_search(item).is_ok())
}
