//! What a rule sees. Every fact that it asks for counts as needed, so an unknown one can never pass quietly.

use super::Rule;
use crate::judge::ledger::{Hit, Ledger, Subject, Testimony};
use crate::model::{Fact, Job, Node, Severity};

pub struct Exam<'l, 'a> {
    pub ledger: &'l mut Ledger<'a>,
    rule: &'static Rule,
    subject: Option<Subject>,
    job: Option<&'a str>,
}

/// What a rule found.
pub struct Fault {
    severity: Severity,
    message: String,
    fix: String,
    fact: Option<String>,
    value: Option<String>,
    expected: Option<String>,
    verify: Option<String>,
    symptoms: Vec<String>,
    absorbs_golden: bool,
}

impl Fault {
    pub fn new(severity: Severity, message: impl Into<String>, fix: impl Into<String>) -> Self {
        let (message, fix) = (message.into(), fix.into());
        Self {
            severity,
            message,
            fix,
            fact: None,
            value: None,
            expected: None,
            verify: None,
            symptoms: Vec::new(),
            absorbs_golden: false,
        }
    }

    /// The cell that shows it.
    pub fn on(self, fact: impl Into<String>) -> Self {
        Self {
            fact: Some(fact.into()),
            ..self
        }
    }

    /// What was found, where that is not the fact's own value.
    pub fn found(self, value: impl Into<String>) -> Self {
        Self {
            value: Some(value.into()),
            ..self
        }
    }

    pub fn expected(self, expected: impl Into<String>) -> Self {
        Self {
            expected: Some(expected.into()),
            ..self
        }
    }

    pub fn verify(self, command: String) -> Self {
        Self {
            verify: Some(command),
            ..self
        }
    }

    /// Facts whose odd values are only this fault's symptoms, and so are not compared with peers.
    pub fn explains(self, symptoms: &[&str]) -> Self {
        Self {
            symptoms: symptoms.iter().map(|key| (*key).into()).collect(),
            ..self
        }
    }

    /// A golden that fails on the same fact says nothing new, and joins this finding.
    pub fn absorbing_golden(self) -> Self {
        Self {
            absorbs_golden: true,
            ..self
        }
    }
}

impl<'l, 'a> Exam<'l, 'a> {
    pub fn new(ledger: &'l mut Ledger<'a>, rule: &'static Rule) -> Self {
        Self {
            ledger,
            rule,
            subject: None,
            job: None,
        }
    }

    pub fn of(&mut self, subject: Subject) -> &mut Self {
        self.subject = Some(subject);
        self
    }

    pub fn of_job(&mut self, job: &'a Job) -> &mut Self {
        (self.subject, self.job) = (None, Some(job.id.as_str()));
        self
    }

    /// Only job rules have none, and they ask for no fact before they name a rank.
    pub fn subject(&self) -> Subject {
        self.subject.unwrap_or(Subject {
            node: 0,
            workload: None,
        })
    }

    pub fn node(&self) -> &'a Node {
        self.ledger.node(self.subject())
    }

    /// A fact of the subject that the rule cannot do without. None while it is unknown.
    pub fn need(&mut self, key: &str) -> Option<&'a Fact> {
        self.need_of(self.subject(), key)
    }

    pub fn need_host(&mut self, key: &str) -> Option<&'a Fact> {
        self.need_of(self.subject().host(), key)
    }

    fn need_of(&mut self, subject: Subject, key: &str) -> Option<&'a Fact> {
        self.ledger.need(self.rule.id, subject, key);
        Some(self.ledger.fact(subject, key)).filter(|fact| fact.is_known())
    }

    /// A fact that only some nodes or routes give. It is needed only where reading it was tried, and failed.
    pub fn peek(&mut self, key: &str) -> &'a Fact {
        self.peek_at(self.subject(), key)
    }

    pub fn peek_host(&mut self, key: &str) -> &'a Fact {
        self.peek_at(self.subject().host(), key)
    }

    fn peek_at(&mut self, subject: Subject, key: &str) -> &'a Fact {
        if self.ledger.facts(subject).lists(key) {
            self.ledger.need(self.rule.id, subject, key);
        }
        self.ledger.fact(subject, key)
    }

    /// A fact of the host whose loss can hide no fault.
    pub fn hint(&self, key: &str) -> &'a Fact {
        self.node().facts.get(key)
    }

    pub fn spans_nodes(&mut self) -> bool {
        self.peek("job.nodes").number() > Some(1)
    }

    /// Whether `--job` names the job.
    pub fn is_focus(&self, job: &Job) -> bool {
        self.ledger.snapshot.focus.as_ref() == Some(&job.id)
    }

    /// A command that runs `script` beside the subject.
    pub fn command(&self, script: &str) -> String {
        crate::judge::verify::run(self.ledger, self.subject(), script)
    }

    pub fn kubectl(&self, arguments: &[&str]) -> String {
        crate::judge::verify::kubectl(&self.ledger.snapshot.cluster, arguments)
    }

    pub fn not_checked(&mut self, reason: String) -> Option<()> {
        self.ledger.not_checked(self.rule.id, reason, self.subject);
        None
    }

    #[expect(clippy::unnecessary_wraps, reason = "a rule ends with this call")]
    pub fn report(&mut self, fault: Fault) -> Option<()> {
        let Fault {
            severity,
            message,
            fix,
            fact,
            value,
            expected,
            verify,
            symptoms,
            absorbs_golden,
        } = fault;
        let value = value.or_else(|| {
            Some(
                self.ledger
                    .fact(self.subject?, fact.as_deref()?)
                    .value()?
                    .into(),
            )
        });
        let testimony = Testimony::Rule {
            rule: self.rule,
            message,
            expected,
            fix,
            verify,
            with_golden: false,
        };
        let index = self.ledger.hits.len();
        let counts = self.ledger.hit(Hit {
            subject: self.subject,
            job: self.job,
            severity,
            fact: fact.clone(),
            value,
            testimony,
            ignored: None,
        });
        if let Some(subject) = self.subject {
            if counts && absorbs_golden {
                self.ledger
                    .absorbing
                    .extend(fact.map(|key| ((subject, key), index)));
            }
            self.ledger
                .explained
                .entry(subject)
                .or_default()
                .extend(symptoms);
        }
        Some(())
    }
}
