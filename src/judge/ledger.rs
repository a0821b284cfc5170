//! Where the witnesses write down what they found, what they needed and could not use, and what
//! they left unchecked.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::blame::Blame;
use super::case::Case;
use super::subject::Subject;
use super::value;
use crate::golden::Expectation;
use crate::model::catalog::Compare;
use crate::model::kernel_log::Remedy;
use crate::model::{Facts, Family, JobId, Key, Scope, Severity, Unchecked, catalog, check};

/// One witness's objection to one subject, or to a whole job.
pub struct Hit<'a> {
    pub subject: Option<Subject>,
    pub job: Option<&'a JobId>,
    pub severity: Severity,
    pub fact: Option<Key>,
    pub value: Option<Cow<'a, str>>,
    pub testimony: Testimony<'a>,
    /// The reason of the `[[ignore]]` that covers it.
    pub ignored: Option<&'a str>,
}

impl Hit<'_> {
    /// Its host or its workload, and the fact that it is about.
    pub fn fact_of_its_whole(&self) -> Option<(Subject, &Key)> {
        Some((self.subject?.whole(), self.fact.as_ref()?))
    }
}

pub enum Testimony<'a> {
    Golden(&'a Expectation),
    Peers {
        /// In a tie there is none.
        majority: Option<Majority<'a>>,
        /// It was compared with the ranks or devices in the same place on other nodes.
        by_place: bool,
    },
    /// Most peers have a value that follows their rank, their host or their pid.
    Pattern {
        /// What this subject would have, if it has the mark that the others' values follow.
        wanted: Option<String>,
        followers: usize,
    },
    Baseline {
        was: String,
    },
    Rule(Box<Charge>),
}

/// What most peers have, and how many they are.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Majority<'a> {
    pub value: Option<&'a str>,
    pub size: usize,
}

/// What a rule says of a fault.
pub struct Charge {
    pub rule: &'static str,
    pub scope: Scope,
    pub why: &'static str,
    pub blame: Blame,
    /// The facts, of the subject or of the ranks on it, whose odd values the fault explains.
    pub symptoms: Vec<Key>,
    pub message: String,
    pub expected: Option<String>,
    pub fix: String,
    pub verify: Option<String>,
    pub sign: Option<String>,
    pub remedy: Remedy,
    pub ranks_on_its_devices: Vec<Subject>,
    /// The numbers of ranks at fault that need not be subjects.
    pub ranks: Vec<u32>,
    /// The golden fails on the same fact, and has nothing to add.
    pub with_golden: bool,
}

impl Testimony<'_> {
    pub fn check(&self) -> &'static str {
        match self {
            Self::Golden(_) => check::GOLDEN,
            Self::Peers { .. } | Self::Pattern { .. } => check::PEERS,
            Self::Baseline { .. } => check::BASELINE,
            Self::Rule(charge) => charge.rule,
        }
    }

    pub fn charge(&self) -> Option<&Charge> {
        match self {
            Self::Rule(charge) => Some(charge),
            _ => None,
        }
    }
}

/// A hit's place in the ledger.
#[derive(Clone, Copy)]
pub struct HitId(usize);

/// Why a check could not use a fact that it needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gap {
    Unknown,
    /// With what the value should have been, such as `a version`.
    Unparsable(&'static str),
}

pub struct Ledger<'a> {
    case: &'a Case<'a>,
    #[expect(
        clippy::vec_box,
        reason = "a growing list is copied, and there may be a million"
    )]
    hits: Vec<Box<Hit<'a>>>,
    /// The facts that an ignored rule's fault is about, with the reason.
    waived: HashMap<(Subject, Key), &'a str>,
    /// Devices that show a finding on their host.
    marked_devices: Vec<(Subject, Key, Severity)>,
    gaps: BTreeMap<(Subject, Key), Gap>,
    /// Reasons, other than gaps, why a node is incomplete.
    incomplete: Vec<(usize, String)>,
    /// Each subject's facts in the baseline.
    earlier: HashMap<Subject, Facts>,
    /// Nodes by check and reason.
    unchecked: BTreeMap<(&'static str, String), BTreeSet<usize>>,
}

impl<'a> Ledger<'a> {
    pub fn new(case: &'a Case<'a>) -> Self {
        Self {
            case,
            hits: Vec::new(),
            waived: HashMap::new(),
            marked_devices: Vec::new(),
            gaps: BTreeMap::new(),
            incomplete: Vec::new(),
            earlier: HashMap::new(),
            unchecked: BTreeMap::new(),
        }
    }

    /// Records a hit. One that a golden ignores becomes info, and gets no id.
    pub fn hit(&mut self, mut hit: Hit<'a>) -> Option<HitId> {
        let check = hit.testimony.check();
        if let Some((subject, key)) = hit.subject.zip(hit.fact.as_ref())
            && self.is_left_out(check, subject, key)
        {
            return None;
        }
        let ignore = self
            .case
            .ignore(check, hit.subject, hit.job, hit.fact.as_ref());
        let reason = ignore.map(|ignore| ignore.reason.as_str());
        hit.ignored = reason.or_else(|| self.waived_with_a_rule(&hit));
        if let Some(reason) = hit.ignored {
            hit.severity = Severity::Info;
            self.note_waived_facts(&hit, reason);
        }
        let counts = hit.ignored.is_none();
        self.hits.push(Box::new(hit));
        counts.then_some(HitId(self.hits.len() - 1))
    }

    /// The golden and the rules run only where they are wanted. The other witnesses compare everything.
    fn is_left_out(&self, check: &str, subject: Subject, key: &Key) -> bool {
        matches!(check, check::PEERS | check::BASELINE)
            && !self.case.narrowing.has_fact(check, subject.scope(), key)
    }

    fn note_waived_facts(&mut self, hit: &Hit, reason: &'a str) {
        if let Some((subject, charge)) = hit.subject.zip(hit.testimony.charge()) {
            // A fault shown on a version is not all that may be wrong with that version, but a fault
            // shown on a setting is that setting's value.
            let is_setting = |key: &&Key| key.name_in(Family::Variable).is_some();
            for key in hit.fact.iter().filter(is_setting).chain(&charge.symptoms) {
                self.waived.insert((subject, key.clone()), reason);
            }
        }
    }

    /// The reason of a rule's waiver, if this is the same fault as another witness sees it. That ranks
    /// disagree on what must match is a fault of its own.
    fn waived_with_a_rule(&self, hit: &Hit) -> Option<&'a str> {
        if self.waived.is_empty() || hit.testimony.charge().is_some() {
            return None;
        }
        let (subject, key) = hit.subject.zip(hit.fact.as_ref())?;
        let must_match = catalog::compare(subject.scope(), key) == Compare::MustMatch;
        if must_match && hit.testimony.check() == check::PEERS {
            return None;
        }
        let of = |subject| self.waived.get(&(subject, key.clone())).copied();
        of(subject).or_else(|| of(subject.whole()))
    }

    /// A hit on a fact, with the value that the subject has.
    pub fn hit_fact(
        &mut self,
        subject: Subject,
        key: &Key,
        severity: Severity,
        testimony: Testimony<'a>,
    ) -> Option<HitId> {
        self.hit(Hit {
            subject: Some(subject),
            job: self.case.job_of(subject),
            severity,
            fact: Some(key.clone()),
            value: self.case.fact(subject, key).value().map(Into::into),
            testimony,
            ignored: None,
        })
    }

    /// Adds a failing golden to the rule's hit that already says it all.
    pub fn join_golden(&mut self, id: HitId, severity: Severity) {
        let hit = &mut self.hits[id.0];
        hit.severity = hit.severity.max(severity);
        if let Testimony::Rule(charge) = &mut hit.testimony {
            charge.with_golden = true;
        }
    }

    pub fn mark_device(&mut self, device: Subject, key: &Key, severity: Severity) {
        self.marked_devices.push((device, key.clone(), severity));
    }

    /// `check` needs this fact and cannot use it, which makes the node incomplete.
    pub fn gap(&mut self, check: &str, subject: Subject, key: &Key, gap: Gap) {
        // Skip nodes that have not answered yet: each would lack every fact, and thousands may wait.
        if self.case.node(subject).is_waiting()
            || self.case.ignores(check, subject, key)
            || self.is_left_out(check, subject, key)
        {
            return;
        }
        // A topic that was not read is listed as not checked instead, unless the user names its fact now.
        let row = catalog::row(subject.scope(), key);
        if row.is_read_by_name() || self.case.needs_reading_of(row.topic) {
            self.add_gap(subject, key, gap);
        }
    }

    /// A gap that nothing excuses.
    pub fn add_gap(&mut self, subject: Subject, key: &Key, gap: Gap) {
        self.gaps.insert((subject, key.clone()), gap);
    }

    /// Records a gap unless the fact's value fits its row. Returns whether it fits.
    pub fn require_fit(&mut self, check: &str, subject: Subject, key: &Key) -> bool {
        let misfit = value::misfit(subject, key, self.case.fact(subject, key));
        if let Some(wanted) = misfit {
            self.gap(check, subject, key, Gap::Unparsable(wanted));
        }
        misfit.is_none()
    }

    pub fn leave_incomplete(&mut self, subject: Subject, reason: String) {
        self.incomplete.push((subject.node, reason));
    }

    pub fn not_checked(&mut self, check: &'static str, reason: String, subject: Option<Subject>) {
        let nodes = self.unchecked.entry((check, reason)).or_default();
        nodes.extend(subject.map(|subject| subject.node));
    }

    pub fn note_baseline(&mut self, subject: Subject, facts: &Facts) {
        self.earlier.insert(subject, facts.clone());
    }

    pub fn in_baseline(&self, subject: Subject) -> Option<&Facts> {
        self.earlier.get(&subject)
    }

    pub fn hits(&self) -> impl Iterator<Item = &Hit<'a>> {
        self.hits.iter().map(Box::as_ref)
    }

    pub fn marked_devices(&self) -> &[(Subject, Key, Severity)] {
        &self.marked_devices
    }

    /// In order of subject and key.
    pub fn gaps(&self) -> impl Iterator<Item = (Subject, &Key, Gap)> {
        let gaps = self.gaps.iter();
        gaps.map(|((subject, key), gap)| (*subject, key, *gap))
    }

    pub fn incomplete(&self) -> &[(usize, String)] {
        &self.incomplete
    }

    pub fn unchecked(&self) -> impl Iterator<Item = Unchecked> {
        let name = |node: &usize| self.case.nodes[*node].name.clone();
        let entries = self.unchecked.iter();
        entries.map(move |((check, reason), nodes)| Unchecked {
            check: (*check).into(),
            reason: reason.clone(),
            nodes: nodes.iter().map(name).collect(),
        })
    }
}
