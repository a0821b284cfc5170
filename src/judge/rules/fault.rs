//! What a rule returns: its faults, or why it stopped.

use crate::judge::subject::Subject;
use crate::model::kernel_log::Remedy;
use crate::model::{Key, Severity, Unit, Version};

/// A healthy subject has no faults.
pub type Outcome = Result<Vec<Fault>, Stop>;

pub const HEALTHY: Outcome = Ok(Vec::new());

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    DoesNotApply,
    /// The fact is unknown, so the node is incomplete.
    Needs(Subject, Key),
    /// The value is not what it should be, such as `a version`, so the node is incomplete.
    DoesNotParse(Subject, Key, &'static str),
    /// The rule cannot tell, for a reason that is listed as not checked.
    NotCovered(String),
    /// Only a prediction speaks for the subject, so the node is incomplete, for this reason.
    Unconfirmed(String),
}

/// Stops a rule unless `condition` holds.
pub fn applies_if(condition: bool) -> Result<(), Stop> {
    if condition {
        Ok(())
    } else {
        Err(Stop::DoesNotApply)
    }
}

/// Stops a rule where the parts that the version of `what` lacks would decide.
pub fn is_at_least(version: &Version, bound: &Version, what: &str) -> Result<bool, Stop> {
    match version.against(bound) {
        Some(order) => Ok(order.is_ge()),
        None => Err(Stop::NotCovered(format!(
            "the version of {what} has fewer parts than its bound, and so is not covered"
        ))),
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    pub severity: Severity,
    pub message: String,
    pub fix: String,
    /// None is the subject that the rule was applied to.
    pub subject: Option<Subject>,
    /// The numbers of ranks at fault that need not be subjects, since they may have ended.
    pub ranks: Vec<u32>,
    pub fact: Option<Key>,
    pub found: Option<String>,
    pub expected: Option<String>,
    pub verify: Option<String>,
    pub devices: Vec<(usize, &'static Key)>,
    pub symptoms: Vec<Key>,
    pub symptoms_in_ranks: Vec<&'static Key>,
    pub absorbs_golden: bool,
    pub sign: Option<String>,
    pub remedy: Remedy,
    pub unit: Option<Unit>,
}

impl Fault {
    pub fn new(severity: Severity, message: impl Into<String>, fix: impl Into<String>) -> Self {
        Self {
            severity,
            message: message.into(),
            fix: fix.into(),
            subject: None,
            ranks: Vec::new(),
            fact: None,
            found: None,
            expected: None,
            verify: None,
            devices: Vec::new(),
            symptoms: Vec::new(),
            symptoms_in_ranks: Vec::new(),
            absorbs_golden: false,
            sign: None,
            remedy: Remedy::None,
            unit: None,
        }
    }

    /// The member of a group that has it.
    pub fn at(mut self, subject: Subject) -> Self {
        self.subject = Some(subject);
        self
    }

    /// The fact that shows it.
    pub fn on(mut self, fact: &Key) -> Self {
        self.fact = Some(fact.clone());
        self
    }

    /// The host's devices that show it, by index, and their fact that does.
    pub fn on_devices(mut self, indexes: impl Iterator<Item = usize>, fact: &'static Key) -> Self {
        self.devices.extend(indexes.map(|index| (index, fact)));
        self
    }

    /// A word or two for the node's health in a table.
    pub fn sign(mut self, words: impl Into<String>) -> Self {
        self.sign = Some(words.into());
        self
    }

    /// How far its fix goes. A cause takes the fix that goes furthest.
    pub fn remedy(mut self, remedy: Remedy) -> Self {
        self.remedy = remedy;
        self
    }

    /// For a rule about devices of all kinds: the fault is one cause with the node's other sick accelerators.
    pub fn of_an_accelerator_if(mut self, is_so: bool) -> Self {
        self.unit = is_so.then_some(Unit::Accelerators);
        self
    }

    /// What was found, where that is not the fact's own value.
    pub fn found(mut self, value: impl Into<String>) -> Self {
        self.found = Some(value.into());
        self
    }

    pub fn expected(mut self, expected: impl Into<String>) -> Self {
        self.expected = Some(expected.into());
        self
    }

    /// A command that shows it better than the fact's own does.
    pub fn verify(mut self, command: String) -> Self {
        self.verify = Some(command);
        self
    }

    /// Facts whose odd values are only this fault's symptoms, and so are not compared with peers.
    pub fn explains(mut self, symptoms: &[&Key]) -> Self {
        self.symptoms.extend(symptoms.iter().copied().cloned());
        self
    }

    /// The same for a fact of every rank on the host.
    pub fn explains_in_ranks(mut self, symptom: &'static Key) -> Self {
        self.symptoms_in_ranks.push(symptom);
        self
    }

    /// A golden that fails on the same fact says nothing new, and joins this finding.
    pub fn absorbing_golden(mut self) -> Self {
        self.absorbs_golden = true;
        self
    }
}
