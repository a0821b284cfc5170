//! JUnit: a suite for each machine type and a case for each node. Drift is a failure, and unknown an error.

use std::collections::{BTreeMap, HashMap};
use std::io;

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use crate::model::text::printable;
use crate::model::{Finding, Report, Severity, Status};

struct Case<'a> {
    name: &'a str,
    /// None for one that passed.
    outcome: Option<Outcome>,
}

struct Outcome {
    element: &'static str,
    message: String,
    details: Vec<String>,
}

pub fn render(report: &Report) -> String {
    let mut xml = Writer::new_with_indent(Vec::new(), b' ', 4);
    // Writing to memory cannot fail.
    let _ = write_suites(&mut xml, &suites(report));
    String::from_utf8_lossy(&xml.into_inner()).into_owned() + "\n"
}

fn suites(report: &Report) -> BTreeMap<&str, Vec<Case<'_>>> {
    let counting = || {
        report
            .findings
            .iter()
            .filter(|finding| finding.severity > Severity::Info)
    };
    let mut against: HashMap<&str, Vec<&Finding>> = HashMap::new();
    for finding in counting() {
        for node in &finding.nodes {
            against.entry(node).or_default().push(finding);
        }
    }

    let mut suites: BTreeMap<&str, Vec<Case>> = BTreeMap::new();
    let mut add = |suite, name, outcome| {
        suites
            .entry(suite)
            .or_default()
            .push(Case { name, outcome });
    };
    let brief = |element, message: &str| {
        Some(Outcome {
            element,
            message: message.into(),
            details: Vec::new(),
        })
    };
    for node in &report.nodes {
        let outcome = match node.status {
            Status::Ok => None,
            Status::Drift => Some(failure(
                against.get(node.name.as_str()).map_or(&[], Vec::as_slice),
            )),
            Status::Unknown => brief("error", &node.incomplete.join("; ")),
            Status::Unjudged | Status::Skipped => {
                brief("skipped", node.trouble().unwrap_or("not judged"))
            }
        };
        add(node.type_name(), &node.name, outcome);
    }
    for finding in counting().filter(|finding| finding.nodes.is_empty()) {
        add("jobs", &finding.id, Some(failure(&[finding])));
    }
    for gap in &report.gaps {
        add("cluster", gap, brief("error", gap));
    }
    suites
}

fn failure(findings: &[&Finding]) -> Outcome {
    let describe = |finding: &&Finding| {
        [
            format!(
                "{} {}: {}",
                finding.severity.name(),
                finding.subject(),
                finding.message
            ),
            format!("  fix: {}", finding.fix),
            format!("  verify: {}", finding.verify),
        ]
    };
    let message = findings
        .first()
        .map(|finding| finding.message.clone())
        .unwrap_or_default();
    Outcome {
        element: "failure",
        message,
        details: findings.iter().flat_map(describe).collect(),
    }
}

/// The attributes of a suite, or of all suites.
fn head<'a>(
    name: &str,
    cases: impl Iterator<Item = &'a Case<'a>> + Clone,
) -> [(&'static str, String); 5] {
    let outcomes = cases.clone().filter_map(|case| case.outcome.as_ref());
    let count = |element| {
        outcomes
            .clone()
            .filter(|outcome| outcome.element == element)
            .count()
            .to_string()
    };
    [
        ("name", printable(name).into_owned()),
        ("tests", cases.count().to_string()),
        ("skipped", count("skipped")),
        ("errors", count("error")),
        ("failures", count("failure")),
    ]
}

fn write_suites(xml: &mut Writer<Vec<u8>>, suites: &BTreeMap<&str, Vec<Case>>) -> io::Result<()> {
    fn borrowed<'a>((name, value): &'a (&str, String)) -> (&'a str, &'a str) {
        (name, value)
    }
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    let all = head("goldiff", suites.values().flatten());
    xml.create_element("testsuites")
        .with_attributes(all.iter().map(borrowed))
        .write_inner_content(|xml| {
            for (suite, cases) in suites {
                xml.create_element("testsuite")
                    .with_attributes(head(suite, cases.iter()).iter().map(borrowed))
                    .write_inner_content(|xml| {
                        cases
                            .iter()
                            .try_for_each(|case| write_case(xml, suite, case))
                    })?;
            }
            Ok(())
        })?;
    Ok(())
}

fn write_case(xml: &mut Writer<Vec<u8>>, suite: &str, case: &Case) -> io::Result<()> {
    let name = printable(case.name);
    let class = format!("goldiff.{}", printable(suite));
    let element = xml
        .create_element("testcase")
        .with_attributes([("name", &*name), ("classname", &class)]);
    let Some(Outcome {
        element: kind,
        message,
        details,
    }) = &case.outcome
    else {
        return element.write_empty().map(drop);
    };
    element.write_inner_content(|xml| {
        let outcome = xml
            .create_element(*kind)
            .with_attribute(("message", &*printable(message)));
        let text = details
            .iter()
            .map(|line| printable(line))
            .collect::<Vec<_>>()
            .join("\n");
        if text.is_empty() {
            outcome.write_empty()
        } else {
            outcome.write_text_content(BytesText::new(&text))
        }
        .map(drop)
    })?;
    Ok(())
}
