//! The `[[ignore]]` entries that `i` offers to copy.

use jiff::ToSpan;
use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::offers::Offers;
use super::place::About;
use super::state::State;
use crate::model::text::toml_string;
use crate::model::{Finding, Report, SCHEMA, Severity, nodeset};

/// A waiver that is pasted as it is should not outlast the memory of why.
const LASTS_DAYS: i64 = 30;

/// None where nothing on the screen counts against anyone.
pub fn offers(state: &State) -> Option<Offers> {
    let board = state.board.as_ref()?;
    let until = state
        .now
        .to_zoned(TimeZone::UTC)
        .date()
        .saturating_add(LASTS_DAYS.days());
    let entries: Vec<String> = match state.about()? {
        About::Cause(id) => {
            let findings = board.report.findings_of(state.cause(&id)?);
            findings
                .map(|it| entry(&board.report, until, it, &it.nodes))
                .collect()
        }
        About::Finding(id) => {
            let finding = state.finding(&id).filter(|it| it.ignored.is_none())?;
            vec![entry(&board.report, until, finding, &finding.nodes)]
        }
        About::Node(name) | About::Diff(name, _) | About::Log(_, name) => {
            let cause = board.causes_on(&name).next()?;
            let findings = board.report.findings_of(cause);
            let own = findings.filter(|it| it.is_on(&name));
            own.map(|it| entry(&board.report, until, it, std::slice::from_ref(&name)))
                .collect()
        }
        About::Job(id) => {
            let finding = board.worst_finding(state.job(&id)?);
            let finding = finding.filter(|it| it.severity > Severity::Info)?;
            vec![entry(&board.report, until, finding, &finding.nodes)]
        }
        About::Help => return None,
    };
    let entries = entries.join("\n\n");
    let file = format!("schema = {SCHEMA}\nmachine_type = \"*\"\n\n{entries}");
    Some(Offers::of_texts(vec![
        ("waiver", entries),
        ("as file", file),
    ]))
}

fn entry(report: &Report, until: Date, finding: &Finding, nodes: &[String]) -> String {
    let mut lines = vec!["[[ignore]]".into()];
    let job = finding.job.as_deref().and_then(|id| report.job(id));
    match job.filter(|job| job.id.slurm_number().is_some()) {
        // The number in a Slurm job's id changes each time that it is submitted.
        Some(job) => {
            let subject = finding.subject();
            let field = if finding.fact.as_deref() == Some(subject) {
                "fact"
            } else {
                "check"
            };
            lines.push(format!("{field} = {}", toml_string(subject)));
            lines.push(format!("job = {}", toml_string(&job.name)));
        }
        None => lines.push(format!("id = {}", toml_string(&finding.id))),
    }
    if !nodes.is_empty() {
        lines.push(format!("nodes = {}", toml_string(&nodeset::fold(nodes))));
    }
    lines.push(format!("until = {until}"));
    lines.push("reason = \"Known and accepted\"".into());
    lines.join("\n")
}
