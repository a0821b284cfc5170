//! The causes with their findings, and the findings that are only info.

use super::words::{TicketSize, in_cell};
use crate::model::text::{count, printable};
use crate::model::{Cause, Finding, Group, Report};
use crate::report::escape::{code, fence};
use crate::report::phrases;

/// A message spells out this many of its groups.
const IN_A_MESSAGE: usize = 3;
/// In a ticket, a cause lists findings until their lines are this long.
const ROOM_FOR_FINDINGS: usize = 4_000;

pub fn cause(report: &Report, number: usize, cause: &Cause, size: TicketSize) -> String {
    let findings: Vec<&Finding> = report.findings_of(cause).collect();
    let lead = findings[0];
    let mut place = Vec::new();
    if !cause.nodes.is_empty() {
        place.push(format!("**{}**", size.nodes(&cause.nodes)));
    }
    place.extend(phrases::in_job(report, cause).map(|who| in_cell(&who)));
    // A finding that the headline already spells out is only named.
    let is_headline = lead.message == cause.summary;
    let mut head = format!(
        "\n\n{number}. {} ({}, {}): {}",
        place.join(", "),
        cause.kind.name(),
        cause.severity.name(),
        size.sentence(&cause.summary)
    );
    if is_headline {
        head = format!("{head} ({})", id(lead));
    }

    let mut list = List::under(head, number.to_string().len() + 2);
    let (step, manifest) = phrases::step_and_manifest(&cause.action);
    list.item(&format!(
        "Next step, for {}: {}",
        cause.owner.name(),
        size.sentence(step)
    ));
    list.manifest(manifest);
    if let Some(line) = &cause.command {
        list.item(&format!("Drain: {}", size.command(line)));
    } else if phrases::is_drained(report, cause) {
        list.item("It is out of service already.");
    }
    if let Some(jobs) = phrases::jobs_hit(report, cause) {
        list.item(&format!("Jobs hit: {}", size.sentence(&jobs)));
    }
    if size == TicketSize::Ticket || is_headline {
        list.why(findings.iter().find_map(|it| it.why.as_deref()), size);
        list.verify(lead, size);
    }

    let start = list.text.len();
    let folded = &findings[usize::from(is_headline)..];
    for (listed, finding) in folded.iter().enumerate() {
        if size == TicketSize::Ticket && list.text.len() - start > ROOM_FOR_FINDINGS {
            let rest = count(folded.len() - listed, "finding");
            list.item(&format!("Left out: {rest}. `--all` has everything."));
            break;
        }
        list.finding(report, finding, Some(cause), size);
    }
    list.text
}

pub fn info(report: &Report, finding: &Finding, size: TicketSize) -> String {
    let mut list = List::under(String::new(), 0);
    list.finding(report, finding, None, size);
    list.text
}

fn id(finding: &Finding) -> String {
    code(&crate::model::text::abridged(&finding.id, 200))
}

/// A bulleted list.
struct List {
    text: String,
    indent: usize,
}

impl List {
    fn under(text: String, indent: usize) -> Self {
        Self { text, indent }
    }

    fn line(&mut self, parts: &[&str]) {
        self.text.push('\n');
        self.text.push_str(&" ".repeat(self.indent));
        self.text.extend(parts.iter().copied());
    }

    fn item(&mut self, words: &str) {
        self.line(&["- ", words]);
    }

    fn manifest(&mut self, manifest: Option<&str>) {
        let Some(manifest) = manifest else { return };
        let fence = fence(manifest, 3);
        self.line(&["  ", &fence, "yaml"]);
        for line in manifest.lines() {
            self.line(&["  ", &printable(line)]);
        }
        self.line(&["  ", &fence]);
    }

    fn why(&mut self, why: Option<&str>, size: TicketSize) {
        if let Some(why) = why {
            self.item(&format!("Why: {}", size.sentence(why)));
        }
    }

    fn verify(&mut self, finding: &Finding, size: TicketSize) {
        if !finding.verify.is_empty() {
            self.item(&format!("Verify: {}", size.command(&finding.verify)));
        }
    }

    fn finding(
        &mut self,
        report: &Report,
        finding: &Finding,
        cause: Option<&Cause>,
        size: TicketSize,
    ) {
        let mut head = vec![finding.severity.name().to_owned()];
        head.extend(place(report, finding, cause, size));
        let message = size.sentence(&finding.message);
        self.item(&format!("{}: {message} ({})", head.join(", "), id(finding)));

        self.indent += 2;
        if size == TicketSize::All {
            for line in groups(finding, size) {
                self.item(&line);
            }
            self.why(finding.why.as_deref(), size);
            self.verify(finding, size);
        }
        // Each thing that keeps a job from starting needs a step of its own.
        let is_cause_s_step = cause.is_some_and(|cause| cause.action == finding.fix);
        if !is_cause_s_step && (size == TicketSize::All || finding.is_about_startup) {
            let (step, manifest) = phrases::step_and_manifest(&finding.fix);
            self.item(&format!("Fix: {}", size.sentence(step)));
            self.manifest(manifest);
        }
        self.indent -= 2;
    }
}

/// The finding's nodes, and its job and ranks, as far as its cause's headline does not say them.
fn place(
    report: &Report,
    finding: &Finding,
    cause: Option<&Cause>,
    size: TicketSize,
) -> Vec<String> {
    let mut parts = Vec::new();
    if !finding.nodes.is_empty() && cause.is_none_or(|cause| cause.nodes != finding.nodes) {
        parts.push(size.nodes(&finding.nodes));
    }
    let job = finding.job.as_deref();
    let who = job.map(|job| phrases::job_and_ranks(report, job, &finding.ranks));
    let in_headline = cause.and_then(|cause| phrases::in_job(report, cause));
    parts.extend(
        who.filter(|who| Some(who) != in_headline.as_ref())
            .map(|who| in_cell(&who)),
    );
    parts
}

/// A line for each group, where the message has no room for them all.
fn groups(finding: &Finding, size: TicketSize) -> Vec<String> {
    if finding.groups.len() <= IN_A_MESSAGE {
        return Vec::new();
    }
    let line = |group: &Group| {
        let found = size.sentence(group.value.as_deref().unwrap_or("absent"));
        let place = size.sentence(&phrases::group_place(group));
        match &group.expected {
            Some(expected) => format!("{place}: {found}; expected {}", size.sentence(expected)),
            None => format!("{place}: {found}"),
        }
    };
    finding.groups.iter().map(line).collect()
}
