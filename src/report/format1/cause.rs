//! A cause. It is only written: the judge works causes out anew from a saved report.

use schemars::JsonSchema;
use serde::Serialize;

use super::words::Severity;
use crate::model;

#[derive(Serialize, JsonSchema)]
pub struct Cause<'a> {
    /// The id of the finding that the others go back to, or `shared/` and a machine type. It lasts from run to run.
    id: &'a str,
    /// `sick`, `stuck`, `broken`, `changed`, `differs` or `shared`. Causes come in this order.
    kind: &'static str,
    severity: Severity,
    /// Who must act: the owner of the `node` or of the `job`.
    owner: &'static str,
    /// The nodes to blame, which may be fewer than its findings name.
    nodes: &'a [String],
    ranks: &'a [u32],
    /// The jobs that it hits. Where a node is to blame, these are all that are known to run there.
    jobs: &'a [String],
    summary: &'a str,
    /// The one next step. It wins over the fixes of its findings.
    action: &'a str,
    /// The line that takes its nodes out of service. Null where that would not help, or is done.
    command: Option<&'a str>,
    /// The ids of its errors and warnings, the most telling first.
    findings: Vec<&'a str>,
}

impl<'a> Cause<'a> {
    pub fn of(report: &'a model::Report, cause: &'a model::Cause) -> Self {
        Self {
            id: &cause.id,
            kind: cause.kind.name(),
            severity: cause.severity.into(),
            owner: match cause.owner {
                model::Owner::Node => "node",
                model::Owner::Job => "job",
            },
            nodes: &cause.nodes,
            ranks: &cause.ranks,
            jobs: &cause.jobs,
            summary: &cause.summary,
            action: &cause.action,
            command: cause.command.as_deref(),
            findings: report.findings_of(cause).map(|it| &*it.id).collect(),
        }
    }
}
