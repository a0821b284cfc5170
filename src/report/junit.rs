//! JUnit: a suite for each machine type and a case for each node. Drift is a failure, and unknown an error.

use std::collections::{BTreeMap, HashMap};
use std::io;

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::phrases;
use crate::model::text::printable;
use crate::model::{Cause, Finding, Report, Status};

const LONGEST_COMMAND: usize = 300;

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
    let mut against: HashMap<&str, Vec<(&Cause, &Finding)>> = HashMap::new();
    let mut of_jobs = Vec::new();
    for cause in &report.causes {
        for finding in report.findings_of(cause) {
            for node in &finding.nodes {
                against.entry(node).or_default().push((cause, finding));
            }
            if finding.nodes.is_empty() {
                of_jobs.push((cause, finding));
            }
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
    for (cause, finding) in of_jobs {
        add("jobs", &finding.id, Some(failure(&[(cause, finding)])));
    }
    for gap in &report.gaps {
        add("cluster", gap, brief("error", gap));
    }
    suites
}

/// `findings` are in the order of their causes.
fn failure(findings: &[(&Cause, &Finding)]) -> Outcome {
    let mut details = Vec::new();
    for of_one in findings.chunk_by(|a, b| a.0.id == b.0.id) {
        let (cause, _) = of_one[0];
        details.push(headline(cause));
        details.push(format!(
            "  next step, for {}: {}",
            cause.owner.name(),
            cause.action
        ));
        // The line for many nodes would be repeated in the case of each.
        let line = cause
            .command
            .iter()
            .filter(|line| line.len() <= LONGEST_COMMAND);
        details.extend(line.map(|line| format!("  drain: {line}")));
        for (_, finding) in of_one {
            let severity = finding.severity.name();
            details.push(format!(
                "  {severity} {}: {}",
                finding.subject(),
                finding.message
            ));
            // Each thing that keeps a job from starting needs a step of its own.
            if finding.is_about_startup && finding.fix != cause.action {
                details.push(format!("    fix: {}", finding.fix));
            }
            details.push(format!("    verify: {}", finding.verify));
        }
    }
    Outcome {
        element: "failure",
        message: details.first().cloned().unwrap_or_default(),
        details,
    }
}

/// It names the nodes to blame, since a node may fail for a difference that another has caused.
fn headline(cause: &Cause) -> String {
    match phrases::blamed_nodes(cause) {
        Some(nodes) => format!("{nodes} ({}): {}", cause.kind.name(), cause.summary),
        None => format!("{}: {}", cause.kind.name(), cause.summary),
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
