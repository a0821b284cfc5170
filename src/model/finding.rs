//! One fact or rule that fails, with every node that shares it.

use std::collections::BTreeSet;

use super::{Key, Scope, check, nodeset};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Severity {
    Info,
    Warning,
    Error,
}

impl Severity {
    pub fn named(name: &str) -> Option<Self> {
        [Self::Info, Self::Warning, Self::Error]
            .into_iter()
            .find(|it| it.name() == name)
    }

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
    /// None where the groups are expected to have different values.
    pub expected: Option<String>,
    /// The nodes at fault, by the value that they have and the one that they should have.
    pub groups: Vec<Group>,
    pub message: String,
    /// Why it matters.
    pub why: Option<String>,
    pub fix: String,
    /// A command that shows it by hand.
    pub verify: String,
    /// The same for each of the first of `nodes`.
    pub verify_by_node: Vec<String>,
    /// The reason of the `[[ignore]]` that made it info.
    pub ignored: Option<String>,
    /// Every fact that it is about, and for a rule those that may have led to it.
    pub facts_at_fault: BTreeSet<(Scope, Key)>,
    /// It may keep its job from starting, even where it is only info.
    pub is_about_startup: bool,
    /// It says that its job hangs or has died.
    pub is_about_progress: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Group {
    /// None where the fact is absent.
    pub value: Option<String>,
    pub expected: Option<String>,
    /// What they had in the baseline.
    pub baseline: Option<String>,
    /// None where they are in several, or in none.
    pub pool: Option<String>,
    pub nodes: Vec<String>,
    pub workloads: Vec<String>,
    pub ranks: Vec<u32>,
}

impl Finding {
    pub fn is_on(&self, node: &str) -> bool {
        nodeset::position(&self.nodes, node).is_some()
    }

    /// The command that shows it on this node, if one was made.
    pub fn verify_on(&self, node: &str) -> Option<&str> {
        let position = nodeset::position(&self.nodes, node)?;
        self.verify_by_node.get(position).map(String::as_str)
    }

    /// Whether no one expected value holds for all of its groups.
    pub fn expects_several(&self) -> bool {
        self.expected.is_none() && self.groups.iter().any(|group| group.expected.is_some())
    }

    /// The rule's id, or else the fact.
    pub fn subject(&self) -> &str {
        let rule = self.checks.iter().find(|id| check::is_rule(id));
        rule.copied().or(self.fact.as_deref()).unwrap_or_default()
    }
}
