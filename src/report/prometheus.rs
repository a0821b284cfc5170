//! Prometheus' text format. Every label is a node, a machine type or a word of ours: jobs, pods and
//! values would each make new series for ever.

use std::collections::BTreeMap;
use std::fmt::{Display, Write};

use crate::model::text::printable;
use crate::model::{Cause, CauseKind, Family, Finding, Owner, Report, Status};

const STATUSES: [Status; 5] = [
    Status::Ok,
    Status::Drift,
    Status::Unknown,
    Status::Skipped,
    Status::Unjudged,
];

type Labels<'a> = Vec<(&'static str, &'a str)>;

struct Page<'a> {
    cluster: &'a str,
    text: String,
}

impl<'a> Page<'a> {
    fn gauge(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (Labels<'a>, impl Display)>,
    ) {
        let _ = writeln!(
            self.text,
            "# HELP goldiff_{name} {help}\n# TYPE goldiff_{name} gauge"
        );
        for (labels, value) in samples {
            let labels = [("cluster", self.cluster)].into_iter().chain(labels);
            let labels: Vec<String> = labels
                .map(|(name, value)| format!("{name}=\"{}\"", escaped(value)))
                .collect();
            let _ = writeln!(self.text, "goldiff_{name}{{{}}} {value}", labels.join(","));
        }
    }

    fn single(&mut self, name: &str, help: &str, value: impl Display) {
        self.gauge(name, help, [(Vec::new(), value)]);
    }
}

fn escaped(value: &str) -> String {
    printable(value).replace('\\', r"\\").replace('"', r#"\""#)
}

fn tally<'a>(all: impl Iterator<Item = Labels<'a>>) -> BTreeMap<Labels<'a>, usize> {
    let mut counts = BTreeMap::new();
    for labels in all {
        *counts.entry(labels).or_default() += 1;
    }
    counts
}

/// The rule or the fact. Tenants name variables and distributions, so of those it is only the family.
fn subject(finding: &Finding) -> &str {
    match Family::of(finding.subject()) {
        Some((family @ (Family::Variable | Family::Distribution), _)) => {
            family.prefix().trim_end_matches('.')
        }
        _ => finding.subject(),
    }
}

/// One set of labels for each node to blame. What all share, or no node is to blame for, has no node.
fn labels_of<'a>(report: &'a Report, cause: &'a Cause) -> Vec<Labels<'a>> {
    let lead = report.findings_of(cause).next();
    let on = |node: &'a str| {
        vec![
            ("kind", cause.kind.name()),
            ("severity", cause.severity.name()),
            (
                "owner",
                if cause.owner == Owner::Node {
                    "node"
                } else {
                    "job"
                },
            ),
            ("subject", lead.map_or("", subject)),
            ("node", node),
        ]
    };
    if cause.nodes.is_empty() || cause.kind == CauseKind::Shared {
        vec![on("")]
    } else {
        cause.nodes.iter().map(|node| on(node)).collect()
    }
}

pub fn render(report: &Report) -> String {
    let mut page = Page {
        cluster: &report.cluster.name,
        text: String::new(),
    };
    page.single(
        "last_run_timestamp_seconds",
        "When the report was made.",
        report.generated_at.as_second(),
    );
    page.single(
        "exit_code",
        "0 if all is well, 1 on drift, 3 if the audit is incomplete.",
        report.exit_code,
    );
    page.single(
        "gaps",
        "Reasons why the list of nodes may be incomplete.",
        report.gaps.len(),
    );

    let counted = STATUSES.map(|status| (vec![("status", status.name())], report.count(status)));
    page.gauge("nodes", "Nodes with this status.", counted);
    let statuses = report.nodes.iter().map(|node| {
        let labels = vec![
            ("node", node.name.as_str()),
            ("machine_type", node.type_name()),
            ("status", node.status.name()),
        ];
        (labels, 1)
    });
    page.gauge(
        "node_status",
        "1 for the status that the node has.",
        statuses,
    );
    let complete = report.nodes.iter().map(|node| {
        (
            vec![("node", node.name.as_str())],
            u8::from(!node.incomplete.is_empty()),
        )
    });
    page.gauge(
        "node_incomplete",
        "1 if a fact that a check needs is unknown on the node.",
        complete,
    );

    let findings = report.findings.iter().map(|it| {
        vec![
            ("severity", it.severity.name()),
            ("scope", it.scope.name()),
            ("subject", subject(it)),
        ]
    });
    page.gauge(
        "findings",
        "Findings about this rule or fact.",
        tally(findings),
    );
    page.single("causes", "Things to mend.", report.causes.len());
    let causes = report
        .causes
        .iter()
        .flat_map(|cause| labels_of(report, cause));
    page.gauge(
        "cause",
        "Causes that blame this node, by their leading rule or fact.",
        tally(causes),
    );
    page.text
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::fleet;

    #[test]
    fn no_label_holds_what_a_tenant_chooses_and_none_can_break_its_line() {
        let mut snapshot = fleet(3).rank(1, &[("env.NCCL_ALGO", "tenant-s-value")]);
        snapshot.cluster.name = "a\"} 1\nb\\".into();
        let page = render(&snapshot.judged());
        assert!(page.contains(r#"subject="env",node="n1"} 1"#), "{page}");
        assert!(
            page.contains(r#"goldiff_causes{cluster="a\"} 1\\nb\\"} 1"#),
            "{page}"
        );
        assert!(
            ["tenant", "ALGO", "llama"]
                .iter()
                .all(|it| !page.contains(it))
        );
    }
}
