//! One line of JSON each time that a cause opens, changes or closes.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use super::{format1, json};
use crate::model::{Cause, CauseKind, JudgedNode, Report, Severity};

#[derive(Serialize)]
struct Line<'a> {
    at: Timestamp,
    event: &'static str,
    cluster: &'a str,
    id: &'a str,
    /// As a report lists it. One that has closed is as it was last seen.
    cause: &'a Value,
}

/// What a cause must change in to be worth a line. Its sentences may hold ages and rates, which always do.
#[derive(PartialEq)]
struct Substance {
    kind: CauseKind,
    severity: Severity,
    nodes: Vec<String>,
    ranks: Vec<u32>,
    findings: BTreeSet<String>,
    values: BTreeSet<Option<String>>,
}

struct Open {
    substance: Substance,
    written: Value,
    /// The nodes that it blames, or blamed before they went silent, and whether each was complete then.
    nodes: BTreeMap<String, bool>,
}

impl Open {
    fn of(report: &Report, cause: &Cause) -> Self {
        let of_facts = report
            .findings_of(cause)
            .filter(|it| it.fact.as_deref() == Some(it.subject()));
        let is_complete = |name: &str| report.node(name).is_some_and(JudgedNode::is_complete);
        Self {
            substance: Substance {
                kind: cause.kind,
                severity: cause.severity,
                nodes: cause.nodes.clone(),
                ranks: cause.ranks.clone(),
                findings: report.findings_of(cause).map(|it| it.id.clone()).collect(),
                values: of_facts
                    .flat_map(|it| &it.groups)
                    .map(|it| it.value.clone())
                    .collect(),
            },
            written: serde_json::to_value(format1::Cause::of(report, cause)).unwrap_or_default(),
            nodes: cause
                .nodes
                .iter()
                .map(|it| (it.clone(), is_complete(it)))
                .collect(),
        }
    }

    /// A node that has gone silent shows no fault, but has not been mended.
    fn silent_nodes(&self, report: &Report) -> impl Iterator<Item = (String, bool)> {
        let nodes = self.nodes.clone().into_iter();
        nodes.filter(|(name, was_complete)| match report.node(name) {
            Some(node) => (*was_complete && !node.is_complete()) || !node.has_answered(),
            None => !report.gaps.is_empty(),
        })
    }

    /// A cause that blames no node is of a job, which an outage of the scheduler hides.
    fn is_out_of_sight(&self, report: &Report) -> bool {
        let may_lack_jobs = !report.gaps.is_empty();
        (self.nodes.is_empty() && may_lack_jobs) || self.silent_nodes(report).next().is_some()
    }
}

/// The causes that were last told of.
#[derive(Default)]
pub struct Events {
    open: BTreeMap<String, Open>,
}

impl Events {
    /// The lines that lead from the last report to this one. Each cause of the first one opens.
    pub fn follow(&mut self, report: &Report) -> String {
        let line = |event, id: &str, cause: &Open| {
            json::compact(&Line {
                at: report.generated_at,
                event,
                cluster: &report.cluster.name,
                id,
                cause: &cause.written,
            })
        };
        let mut before = std::mem::take(&mut self.open);
        let mut lines = String::new();
        for cause in &report.causes {
            let mut now = Open::of(report, cause);
            match before.remove(&cause.id) {
                None => lines += &line("opened", &cause.id, &now),
                Some(then) => {
                    if then.substance != now.substance {
                        lines += &line("changed", &cause.id, &now);
                    }
                    now.nodes.extend(then.silent_nodes(report));
                }
            }
            self.open.insert(cause.id.clone(), now);
        }
        for (id, gone) in before {
            if gone.is_out_of_sight(report) {
                self.open.insert(id, gone);
            } else {
                lines += &line("closed", &id, &gone);
            }
        }
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{ReadPlan, Scope, Snapshot};
    use crate::testing::fleet;

    #[test]
    fn a_cause_opens_changes_and_closes_once_and_a_silent_node_closes_nothing() {
        let mut events = Events::default();
        let mut follow = |snapshot: Snapshot| -> Vec<String> {
            let word = |line| {
                let line: Value = serde_json::from_str(line).unwrap();
                format!(
                    "{} {}",
                    line["event"].as_str().unwrap(),
                    line["cause"]["nodes"]
                )
            };
            events
                .follow(&snapshot.judged())
                .lines()
                .map(word)
                .collect()
        };
        let odd = |kernel| fleet(5).host(0, &[("kernel.release", kernel)]);
        let mut silent = fleet(5);
        silent.nodes[0].facts = ReadPlan::default().unknown_facts(Scope::Host, "down");

        assert!(follow(fleet(5)).is_empty());
        assert_eq!(follow(odd("1")), [r#"opened ["n0"]"#]);
        assert!(follow(odd("1")).is_empty());
        assert!(follow(silent.clone()).is_empty());
        assert!(follow(odd("1")).is_empty());
        assert_eq!(follow(odd("2")), [r#"changed ["n0"]"#]);
        assert_eq!(
            follow(odd("2").host(1, &[("kernel.release", "2")])),
            [r#"changed ["n0","n1"]"#]
        );
        let one_left = silent.clone().host(1, &[("kernel.release", "2")]);
        assert_eq!(follow(one_left), [r#"changed ["n1"]"#]);
        assert!(follow(silent).is_empty());
        assert_eq!(follow(fleet(5)), [r#"closed ["n1"]"#]);
        assert!(follow(fleet(5)).is_empty());
    }
}
