//! One cause, with every node that shares it.

use super::Scope;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Severity {
    Info,
    Warning,
    Error,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Info => "info",
            Self::Warning => "warning",
            Self::Error => "error",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    /// Made of scope, machine type or job, and fact or rule, so it lasts from run to run.
    pub id: String,
    /// `golden`, `peers`, `baseline` or a rule's id.
    pub checks: Vec<&'static str>,
    pub severity: Severity,
    pub scope: Scope,
    pub fact: Option<String>,
    pub machine_type: Option<String>,
    /// The job that the finding is about.
    pub job: Option<String>,
    /// Every job that runs on what is at fault.
    pub jobs: Vec<String>,
    /// The ranks at fault, where they are known.
    pub ranks: Vec<u32>,
    /// The nodes at fault.
    pub nodes: Vec<String>,
    pub expected: Option<String>,
    /// The nodes at fault, by the value that they have.
    pub groups: Vec<Group>,
    pub message: String,
    /// Why it matters.
    pub why: Option<String>,
    pub fix: String,
    /// A command that shows it by hand.
    pub verify: String,
    /// The reason of the `[[ignore]]` that made it info.
    pub ignored: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    /// None where the fact is absent.
    pub value: Option<String>,
    pub nodes: Vec<String>,
    pub workloads: Vec<String>,
}

impl Finding {
    /// The rule's id, or else the fact.
    pub fn subject(&self) -> &str {
        let rule = self
            .checks
            .iter()
            .find(|check| !matches!(**check, "golden" | "peers" | "baseline"));
        rule.copied().or(self.fact.as_deref()).unwrap_or_default()
    }
}
