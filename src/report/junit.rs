//! JUnit: a suite for each machine type and a case for each node. Drift is a failure, and unknown an error.

use std::collections::{BTreeMap, HashMap};

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use crate::model::text::printable;
use crate::model::{Finding, Report, Severity, Status};

pub fn render(report: &Report) -> String {
    let counting = || report.findings.iter().filter(|finding| finding.severity > Severity::Info);
    let mut against: HashMap<&str, Vec<&Finding>> = HashMap::new();
    for finding in counting() {
        finding.nodes.iter().for_each(|node| against.entry(node).or_default().push(finding));
    }
    let mut suites: BTreeMap<&str, Vec<TestCase>> = BTreeMap::new();
    let mut add = |suite, name: &str, status| {
        let mut case = TestCase::new(printable(name).as_ref(), status);
        case.set_classname(format!("goldiff.{}", printable(suite)));
        suites.entry(suite).or_default().push(case);
    };
    for node in &report.nodes {
        let status = match node.status {
            Status::Ok => TestCaseStatus::success(),
            Status::Drift => failure(against.get(node.name.as_str()).map_or(&[], Vec::as_slice)),
            Status::Unknown => {
                explained(TestCaseStatus::non_success(NonSuccessKind::Error), &node.incomplete.join("; "))
            }
            Status::Unjudged | Status::Skipped => {
                explained(TestCaseStatus::skipped(), node.trouble().unwrap_or("not judged"))
            }
        };
        add(node.type_name(), &node.name, status);
    }
    for finding in counting().filter(|finding| finding.nodes.is_empty()) {
        add("jobs", &finding.id, failure(&[finding]));
    }
    for gap in &report.gaps {
        add("cluster", gap, explained(TestCaseStatus::non_success(NonSuccessKind::Error), gap));
    }
    let mut junit = quick_junit::Report::new("goldiff");
    for (name, cases) in suites {
        let mut suite = TestSuite::new(printable(name).as_ref());
        suite.add_test_cases(cases);
        junit.add_test_suite(suite);
    }
    junit.to_string().unwrap_or_default()
}

fn explained(mut status: TestCaseStatus, message: &str) -> TestCaseStatus {
    status.set_message(printable(message).as_ref());
    status
}

fn failure(findings: &[&Finding]) -> TestCaseStatus {
    let mut status = explained(
        TestCaseStatus::non_success(NonSuccessKind::Failure),
        findings.first().map_or("", |finding| &finding.message),
    );
    let describe = |finding: &&Finding| {
        let lines = [
            format!("{} {}: {}", finding.severity.name(), finding.subject(), finding.message),
            format!("  fix: {}", finding.fix),
            format!("  verify: {}", finding.verify),
        ];
        lines.map(|line| printable(&line).into_owned()).join("\n")
    };
    status.set_description(findings.iter().map(describe).collect::<Vec<_>>().join("\n"));
    status
}
