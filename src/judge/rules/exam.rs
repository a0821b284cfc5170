//! What a rule sees. A fact that it consults never passes quietly while it is unknown or malformed.

use std::cell::{Cell, RefCell};
use std::sync::LazyLock;

use super::fault::{Stop, applies_if};
use crate::judge::case::Case;
use crate::judge::progress::Accusation;
use crate::judge::subject::Subject;
use crate::judge::{value, verify};
use crate::model::catalog::workload::JOB_NODES;
use crate::model::network::Rank;
use crate::model::spelling::nccl_number;
use crate::model::{Bootstrap, Fact, Facts, Family, Job, Key, Node, Version, catalog, job_lookup};

static UNUSABLE: LazyLock<Fact> = LazyLock::new(|| Fact::unknown("a rule could not use it"));

/// What happened while a rule ran, beside its outcome.
#[derive(Default)]
pub struct Notes {
    /// What would have stopped the rule, had it not been able to go on without.
    pub passed_over: RefCell<Vec<(Subject, Stop)>>,
    /// It consulted a fact that is not the same in all ranks of the workload.
    pub told_ranks_apart: Cell<bool>,
}

/// One host or one rank, as a rule sees it.
#[derive(Clone, Copy)]
pub struct Exam<'e> {
    pub case: &'e Case<'e>,
    pub subject: Subject,
    facts: &'e Facts,
    notes: &'e Notes,
}

/// A fact that a rule asked for. Where it is absent, asking for its value stops the rule as one that
/// does not apply.
#[derive(Clone, Copy)]
pub struct Consulted<'e> {
    pub fact: &'e Fact,
    subject: Subject,
    key: &'e Key,
}

impl<'e> Exam<'e> {
    pub fn new(case: &'e Case<'e>, subject: Subject, facts: &'e Facts, notes: &'e Notes) -> Self {
        Self {
            case,
            subject,
            facts,
            notes,
        }
    }

    pub fn host(&self) -> Self {
        Self::new(
            self.case,
            self.subject.host(),
            &self.node().facts,
            self.notes,
        )
    }

    pub fn node(&self) -> &'e Node {
        self.case.node(self.subject)
    }

    /// A fact that the rule cannot do without.
    pub fn need(&self, key: &'e Key) -> Result<Consulted<'e>, Stop> {
        let subject = self.subject;
        let fact = self.glance(key);
        if !fact.is_known() {
            return Err(Stop::Needs(subject, key.clone()));
        }
        match value::misfit(subject, key, fact) {
            Some(wanted) => Err(Stop::DoesNotParse(subject, key.clone(), wanted)),
            None => Ok(Consulted { fact, subject, key }),
        }
    }

    /// A fact that only some nodes or routes give. The rule goes on without it, but where reading it
    /// was tried and failed, the node is incomplete all the same.
    pub fn optional(&self, key: &'e Key) -> Consulted<'e> {
        self.note_key(key);
        let consulted = if self.facts.lists(key) {
            self.go_on(self.need(key))
        } else {
            None
        };
        consulted.unwrap_or(Consulted {
            fact: &UNUSABLE,
            subject: self.subject,
            key,
        })
    }

    /// A fact whose loss can hide no fault, so that it is never needed.
    pub fn glance(&self, key: &Key) -> &'e Fact {
        self.note_key(key);
        let fact = self.facts.get(key);
        if self.subject.is_process() {
            value::in_running_rank(fact)
        } else {
            fact
        }
    }

    /// The listed keys of a family whose names are `wanted`, with those names.
    pub fn keys_of(&self, family: Family, wanted: fn(&str) -> bool) -> Vec<(&'e Key, &'e str)> {
        let set = self.case.rank_set_of(self.subject);
        let mut varying = set.iter().flat_map(|set| &set.varying);
        if varying.any(|key| key.name_in(family).is_some_and(wanted)) {
            self.notes.told_ranks_apart.set(true);
        }
        let named = self
            .facts
            .iter()
            .filter_map(|(key, _)| Some((key, key.name_in(family)?)));
        named.filter(|(_, name)| wanted(name)).collect()
    }

    /// Lets a rule go on after one of its parts has stopped. The reason still counts.
    pub fn go_on<T>(&self, part: Result<T, Stop>) -> Option<T> {
        match part {
            Ok(result) => Some(result),
            Err(Stop::DoesNotApply) => None,
            Err(stop) => {
                self.notes
                    .passed_over
                    .borrow_mut()
                    .push((self.subject, stop));
                None
            }
        }
    }

    fn note_key(&self, key: &Key) {
        let set = self.case.rank_set_of(self.subject);
        if set.is_some_and(|set| set.may_vary(key)) {
            self.notes.told_ranks_apart.set(true);
        }
    }

    /// Whether the rank talks to other nodes. One in a sweep does not.
    pub fn spans_nodes(&self) -> bool {
        self.optional(JOB_NODES).fact.number() > Some(1) && !self.case.runs_alone(self.subject)
    }

    /// A fact that some routes cannot see. Without it the rule is listed as not checked, and the node
    /// stays complete.
    pub fn evidence(&self, key: &'e Key) -> Result<Consulted<'e>, Stop> {
        let topic = catalog::row(self.subject.scope(), key).topic;
        applies_if(self.case.needs_reading_of(topic))?;
        let fact = self.glance(key);
        if fact.is_known() {
            return self.need(key);
        }
        let why = match fact.origin() {
            Facts::NOT_COLLECTED => "the node or the route did not show it",
            reason => reason,
        };
        Err(Stop::NotCovered(format!("{key}: {why}")))
    }

    /// Whether a switch such as `NCCL_IB_DISABLE` is on, as it is for any number but zero.
    pub fn has_set(&self, switch: &'e Key) -> bool {
        let value = self.optional(switch).fact.value();
        value
            .and_then(nccl_number)
            .is_some_and(|number| number != 0)
    }

    /// A command that runs `script` beside the subject.
    pub fn command(&self, script: &str) -> String {
        verify::run(self.case, self.subject, script)
    }
}

impl<'e> Rank<'e> for &Exam<'e> {
    fn fact(self, key: &Key) -> &'e Fact {
        self.glance(key)
    }
}

impl<'e> Consulted<'e> {
    pub fn is_present(self) -> bool {
        self.fact.value().is_some()
    }

    pub fn text(self) -> Result<&'e str, Stop> {
        self.fact.value().ok_or(Stop::DoesNotApply)
    }

    pub fn number(self) -> Result<u64, Stop> {
        self.parsed("a number", |text| text.parse().ok())
    }

    /// A size without a limit is the largest that there is.
    pub fn bytes(self) -> Result<u64, Stop> {
        if self.text()? == "unlimited" {
            Ok(u64::MAX)
        } else {
            self.number()
        }
    }

    pub fn version(self) -> Result<Version, Stop> {
        self.parsed("a version", Version::parse)
    }

    /// `wanted` says what `parse` takes, such as `a version`.
    pub fn parsed<T>(
        self,
        wanted: &'static str,
        parse: impl FnOnce(&'e str) -> Option<T>,
    ) -> Result<T, Stop> {
        parse(self.text()?).ok_or_else(|| self.does_not_parse(wanted))
    }

    pub fn does_not_parse(self, wanted: &'static str) -> Stop {
        Stop::DoesNotParse(self.subject, self.key.clone(), wanted)
    }
}

/// One job, as a rule sees it. It may have no node at all.
pub struct JobExam<'e> {
    pub case: &'e Case<'e>,
    pub job: &'e Job,
    pub bootstrap: Option<&'e Bootstrap>,
    pub accusations: &'e [Accusation],
}

impl JobExam<'_> {
    /// Whether `--job` names the job.
    pub fn is_focus(&self) -> bool {
        let focus = self.case.focus;
        focus.is_some_and(|id| job_lookup::is_part_of(self.job, id))
    }

    pub fn namespace(&self) -> &str {
        self.job.namespace.as_deref().unwrap_or("default")
    }

    pub fn kubectl(&self, arguments: &[&str]) -> String {
        verify::kubectl(self.case.cluster, arguments)
    }
}
