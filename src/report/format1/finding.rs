//! A finding. It is only written: the judge works findings out anew from a saved report.

use schemars::JsonSchema;
use serde::Serialize;

use super::words::{Scope, Severity};
use crate::model;

#[derive(Serialize, JsonSchema)]
pub struct Finding<'a> {
    /// Made of scope, machine type or job, and fact or rule, so it lasts from run to run.
    id: &'a str,
    /// `golden`, `peers`, `baseline` or a rule's id.
    checks: &'a [&'static str],
    severity: Severity,
    scope: Scope,
    fact: Option<&'a str>,
    machine_type: Option<&'a str>,
    /// The job that the finding is about.
    job: Option<&'a str>,
    /// Every job that runs on what is at fault.
    jobs: Vec<&'a str>,
    /// The ranks at fault, where they are known.
    ranks: &'a [u32],
    /// The nodes at fault.
    nodes: &'a [String],
    /// Null where the groups are expected to have different values.
    expected: Option<&'a str>,
    /// The nodes at fault, by the value that they have and the one that they should have.
    groups: Vec<Group<'a>>,
    message: &'a str,
    /// Why it matters.
    why: Option<&'a str>,
    fix: &'a str,
    /// A command that shows it by hand.
    verify: &'a str,
    /// The reason of the `[[ignore]]` that made it info.
    #[serde(skip_serializing_if = "Option::is_none")]
    ignored: Option<&'a str>,
}

#[derive(Serialize, JsonSchema)]
struct Group<'a> {
    /// Null where the fact is absent.
    value: Option<&'a str>,
    /// What these nodes should have.
    #[schemars(skip_serializing_if = "added_later")]
    expected: Option<&'a str>,
    /// What they had in the baseline, where one was given and the fact was compared with it.
    #[schemars(skip_serializing_if = "added_later")]
    baseline: Option<&'a str>,
    /// Null where they are in several pools, or in none.
    #[schemars(skip_serializing_if = "added_later")]
    pool: Option<&'a str>,
    nodes: &'a [String],
    workloads: &'a [String],
    #[schemars(skip_serializing_if = "added_later")]
    ranks: &'a [u32],
}

impl<'a> Finding<'a> {
    pub fn of(finding: &'a model::Finding) -> Self {
        let groups = finding.groups.iter().map(|group| Group {
            value: group.value.as_deref(),
            expected: group.expected.as_deref(),
            baseline: group.baseline.as_deref(),
            pool: group.pool.as_deref(),
            ranks: &group.ranks,
            nodes: &group.nodes,
            workloads: &group.workloads,
        });
        Self {
            id: &finding.id,
            checks: &finding.checks,
            severity: finding.severity.into(),
            scope: finding.scope.into(),
            fact: finding.fact.as_deref(),
            machine_type: finding.machine_type.as_deref(),
            job: finding.job.as_deref(),
            jobs: finding.jobs.iter().map(|id| &**id).collect(),
            ranks: &finding.ranks,
            nodes: &finding.nodes,
            expected: finding.expected.as_deref(),
            groups: groups.collect(),
            message: &finding.message,
            why: finding.why.as_deref(),
            fix: &finding.fix,
            verify: &finding.verify,
            ignored: finding.ignored.as_deref(),
        }
    }
}
