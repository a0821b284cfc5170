//! Where every witness writes down what it found, what it needed and could not get, and what it left unchecked.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use jiff::Timestamp;
use jiff::civil::Date;

use super::rules::Rule;
use crate::golden::{Golden, Ignore};
use crate::model::{
    Expected, Fact, Facts, Job, Node, Scope, Severity, Snapshot, Verdict, Workload,
};

/// A host or one of its workloads, by position in the snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Subject {
    pub node: usize,
    pub workload: Option<usize>,
}

impl Subject {
    pub fn scope(self) -> Scope {
        if self.workload.is_some() {
            Scope::Workload
        } else {
            Scope::Host
        }
    }

    pub fn host(self) -> Self {
        Self {
            workload: None,
            ..self
        }
    }
}

/// One witness's objection to one subject, or to a whole job.
#[derive(Clone, Debug)]
pub struct Hit<'a> {
    pub subject: Option<Subject>,
    pub job: Option<&'a str>,
    pub severity: Severity,
    pub fact: Option<String>,
    pub value: Option<String>,
    pub testimony: Testimony,
    pub ignored: Option<&'a str>,
}

#[derive(Clone, Debug)]
pub enum Testimony {
    Golden {
        wants: String,
        why: Option<String>,
        source: Option<String>,
    },
    /// What the others have, and how many they are. In a tie there are no others.
    Peers {
        others: Option<(String, usize)>,
    },
    Baseline {
        was: String,
    },
    Rule {
        rule: &'static Rule,
        message: String,
        expected: Option<String>,
        fix: String,
        verify: Option<String>,
        with_golden: bool,
    },
}

impl Testimony {
    pub fn check(&self) -> &'static str {
        match self {
            Self::Golden { .. } => super::golden::CHECK,
            Self::Peers { .. } => super::peers::CHECK,
            Self::Baseline { .. } => super::baseline::CHECK,
            Self::Rule { rule, .. } => rule.id,
        }
    }
}

/// What goes onto the nodes of the report.
#[derive(Default)]
pub struct Marks {
    pub cells: Vec<(Subject, String, Verdict)>,
    pub at_fault: HashSet<usize>,
    pub incomplete: Vec<(usize, String)>,
    pub expected: HashMap<Subject, Expected>,
    pub proofs: Vec<(Subject, String)>,
    /// Nodes by check and reason.
    pub unchecked: BTreeMap<(&'static str, String), BTreeSet<usize>>,
}

pub struct Ledger<'a> {
    pub snapshot: &'a Snapshot,
    goldens: Vec<Option<&'a Golden>>,
    jobs: HashMap<&'a str, &'a Job>,
    today: Date,
    pub hits: Vec<Hit<'a>>,
    /// Facts whose odd value is the symptom of a rule's finding.
    pub explained: HashMap<Subject, Vec<String>>,
    /// Where a rule's hit says all that a golden's would: its place in `hits`.
    pub absorbing: HashMap<(Subject, String), usize>,
    /// The facts on which each subject fails its golden.
    pub failing: HashMap<Subject, Vec<&'a str>>,
    pub marks: Marks,
    pub bootstraps: HashMap<crate::model::JobId, crate::model::Bootstrap>,
}

impl<'a> Ledger<'a> {
    pub fn new(
        snapshot: &'a Snapshot,
        goldens: &'a BTreeMap<Option<String>, Option<Golden>>,
        now: Timestamp,
    ) -> Self {
        Self {
            snapshot,
            goldens: snapshot
                .nodes
                .iter()
                .map(|node| goldens.get(&node.machine_type)?.as_ref())
                .collect(),
            jobs: snapshot
                .jobs
                .iter()
                .map(|job| (job.id.as_str(), job))
                .collect(),
            today: now.to_zoned(jiff::tz::TimeZone::UTC).date(),
            hits: Vec::new(),
            explained: HashMap::new(),
            absorbing: HashMap::new(),
            failing: HashMap::new(),
            marks: Marks::default(),
            bootstraps: HashMap::new(),
        }
    }

    /// Every host that was meant to be read.
    pub fn hosts(&self) -> impl Iterator<Item = Subject> + use<'a> {
        let wanted = self
            .snapshot
            .nodes
            .iter()
            .enumerate()
            .filter(|(_, node)| node.skipped.is_none());
        wanted.map(|(node, _)| Subject {
            node,
            workload: None,
        })
    }

    pub fn workloads_on(&self, host: Subject) -> impl Iterator<Item = Subject> + use<> {
        (0..self.node(host).workloads.len()).map(move |index| Subject {
            workload: Some(index),
            ..host
        })
    }

    pub fn workloads(&self) -> Vec<Subject> {
        self.hosts()
            .flat_map(|host| self.workloads_on(host))
            .collect()
    }

    pub fn node(&self, subject: Subject) -> &'a Node {
        &self.snapshot.nodes[subject.node]
    }

    pub fn workload(&self, subject: Subject) -> Option<&'a Workload> {
        self.node(subject).workloads.get(subject.workload?)
    }

    pub fn facts(&self, subject: Subject) -> &'a Facts {
        self.workload(subject)
            .map_or(&self.node(subject).facts, |workload| &workload.facts)
    }

    pub fn fact(&self, subject: Subject, key: &str) -> &'a Fact {
        self.facts(subject).get(key)
    }

    pub fn job(&self, id: &str) -> Option<&'a Job> {
        self.jobs.get(id).copied()
    }

    pub fn job_of(&self, subject: Subject) -> Option<&'a str> {
        self.workload(subject)?.job.as_deref()
    }

    pub fn golden(&self, subject: Subject) -> Option<&'a Golden> {
        self.goldens[subject.node]
    }

    /// Records a hit, as info if a golden ignores it. Returns whether it counts.
    pub fn hit(&mut self, mut hit: Hit<'a>) -> bool {
        hit.job = hit.job.or_else(|| self.job_of(hit.subject?));
        if let Some(ignore) = self.ignore(
            hit.testimony.check(),
            hit.fact.as_deref(),
            hit.subject,
            hit.job,
        ) {
            (hit.severity, hit.ignored) = (Severity::Info, Some(ignore.reason.as_str()));
        }
        let counts = hit.ignored.is_none();
        self.hits.push(hit);
        counts
    }

    /// A hit on a fact, with the value that the subject has.
    pub fn hit_fact(
        &mut self,
        subject: Subject,
        key: &str,
        severity: Severity,
        testimony: Testimony,
    ) {
        let value = self.fact(subject, key).value().map(Into::into);
        self.hit(Hit {
            subject: Some(subject),
            job: None,
            severity,
            fact: Some(key.into()),
            value,
            testimony,
            ignored: None,
        });
    }

    pub fn ignores(&self, check: &str, key: &str, subject: Subject) -> bool {
        self.ignore(check, Some(key), Some(subject), self.job_of(subject))
            .is_some()
    }

    /// A check needs this fact. While it is unknown, the node is incomplete.
    pub fn need(&mut self, check: &str, subject: Subject, key: &str) {
        // One that waits for its first answer lacks its driver, and thousands may wait.
        if !self.node(subject).is_waiting()
            && !self.fact(subject, key).is_known()
            && !self.ignores(check, key, subject)
        {
            self.marks
                .cells
                .push((subject, key.into(), Verdict::Missing));
        }
    }

    pub fn not_checked(&mut self, check: &'static str, reason: String, subject: Option<Subject>) {
        self.marks
            .unchecked
            .entry((check, reason))
            .or_default()
            .extend(subject.map(|subject| subject.node));
    }

    fn ignore(
        &self,
        check: &str,
        fact: Option<&str>,
        subject: Option<Subject>,
        job: Option<&str>,
    ) -> Option<&'a Ignore> {
        let is_rule = ![
            super::golden::CHECK,
            super::peers::CHECK,
            super::baseline::CHECK,
        ]
        .contains(&check);
        let names_job = |wanted: &str, id: &str| {
            id == wanted || self.job(id).is_some_and(|job| job.name == wanted)
        };
        let applies = |ignore: &&Ignore| {
            // A fact alone does not silence a rule: a rule is about more than one fact.
            ignore
                .check
                .as_deref()
                .map_or(!is_rule, |ignored| ignored == check)
                && ignore
                    .fact
                    .as_deref()
                    .is_none_or(|ignored| Some(ignored) == fact)
                && ignore.until.is_none_or(|until| self.today <= until)
                && ignore.nodes.as_ref().is_none_or(|names| {
                    subject.is_some_and(|subject| names.contains(&self.node(subject).name))
                })
                && ignore
                    .job
                    .as_deref()
                    .is_none_or(|wanted| job.is_some_and(|id| names_job(wanted, id)))
        };
        if let Some(subject) = subject {
            return self.golden(subject)?.ignores().find(applies);
        }
        // A job may have no node, so any golden of the run may speak for it.
        let mut goldens: Vec<&Golden> = self.goldens.iter().flatten().copied().collect();
        goldens.dedup_by(|a, b| std::ptr::eq(*a, *b));
        goldens.into_iter().flat_map(Golden::ignores).find(applies)
    }

    pub fn into_marks(mut self) -> Marks {
        for hit in self.hits {
            let Some(subject) = hit.subject else { continue };
            if hit.severity > Severity::Info {
                self.marks.at_fault.insert(subject.node);
            }
            self.marks
                .cells
                .extend(hit.fact.map(|key| (subject, key, hit.severity.into())));
        }
        self.marks
    }
}

/// A value as a sentence shows it.
pub fn shown(value: Option<&str>) -> &str {
    match value {
        None => "absent",
        Some("") => "empty",
        Some(value) => value,
    }
}
