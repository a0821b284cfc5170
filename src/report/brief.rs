//! The verdict and the causes in a few lines for chat or a page, and in one line for Slurm.

use super::escape::{code, markdown};
use super::phrases;
use crate::model::text::{count, printable};
use crate::model::{Cause, Report};

const MOST_LINES: usize = 25;
const LONGEST_LINE: usize = 300;
/// `sinfo -R` and most pagers show the start of a reason, so more would only be stored.
const LONGEST_REASON: usize = 200;

/// `mega-3, research/llama rank 3 (broken): NCCL is 2.21.5; ...`
fn headline(report: &Report, cause: &Cause) -> String {
    let mut place = Vec::from_iter(phrases::blamed_nodes(cause));
    place.extend(phrases::in_job(report, cause));
    format!(
        "{} ({}): {}",
        place.join(", "),
        cause.kind.name(),
        cause.summary
    )
}

/// Chat programs read Markdown, and find mentions in it. A long line loses its end, where the
/// quotations are.
fn inert(text: &str) -> String {
    let text = printable(text);
    match text.char_indices().nth(LONGEST_LINE) {
        Some((end, _)) => markdown(&format!("{}…", &text[..end])),
        None => markdown(&text),
    }
}

/// The line that takes a cause's nodes out of service, and whom that hits.
fn draining(report: &Report, cause: &Cause) -> Option<String> {
    let (line, verb) = match &cause.command {
        Some(line) if line.len() <= LONGEST_LINE => (code(line), " hits"),
        Some(_) => ("Draining (`--once` has the line)".into(), " hits"),
        None if phrases::is_drained(report, cause) => {
            ("Out of service already".into(), "; it runs")
        }
        None => return None,
    };
    Some(match phrases::jobs_hit(report, cause) {
        Some(jobs) => format!("{line}{verb} {}", inert(&jobs)),
        None => line,
    })
}

pub fn render(report: &Report) -> String {
    let mut lines = vec![format!("goldiff: {}", inert(&phrases::verdict(report)))];
    // One line says how many causes were left out, and one how much was read.
    let room = MOST_LINES - 2;
    let mut listed = 0;
    for cause in &report.causes {
        let mut own = vec![format!(
            "{}. {}",
            listed + 1,
            inert(&headline(report, cause))
        )];
        if listed == 0 {
            let (step, _) = phrases::step_and_manifest(&cause.action);
            own.push(format!("   For {}: {}", cause.owner.name(), inert(step)));
        }
        own.extend(draining(report, cause).map(|words| format!("   {words}")));
        if lines.len() + own.len() > room {
            break;
        }
        lines.extend(own);
        listed += 1;
    }
    if listed < report.causes.len() {
        let rest = count(report.causes.len() - listed, "cause");
        lines.push(format!("Left out: {rest}. `--once` has more."));
    }
    let mut coverage = phrases::coverage(report);
    if let Some(reason) = phrases::why_incomplete_in_full(report) {
        coverage = format!("{coverage}; {reason}");
    }
    let mut coverage = inert(&coverage);
    let mut inquiries = report.jobs.iter().filter_map(|job| job.inquiry.as_ref());
    if let Some(omission) = inquiries.find_map(|it| it.omissions.last()) {
        coverage = format!("{coverage}; {}", inert(omission));
    }
    lines.push(coverage);
    lines.join("\n") + "\n"
}

/// It has no character that a shell would take as its own inside double quotes, and no `|`, which
/// parts the fields of Slurm's listings.
pub fn line(report: &Report) -> String {
    // A gate's reason is what failed it, although a milder cause may come first.
    let failing = report
        .causes
        .iter()
        .find(|it| Some(it.severity) >= report.fail_on);
    let (mut words, rest) = match failing.or(report.causes.first()) {
        None => (phrases::verdict(report), 0),
        Some(cause) => (headline(report, cause), report.causes.len() - 1),
    };
    if report.causes.is_empty()
        && let Some(reason) = phrases::why_incomplete(report)
    {
        words = format!("{words}: {reason}");
    }
    let mut more = match rest {
        0 => String::new(),
        _ => format!(" (and {})", count(rest, "more cause")),
    };
    if !report.causes.is_empty() && phrases::why_incomplete(report).is_some() {
        more.push_str("; not all was read");
    }
    let mut reason = format!("goldiff: {}", printable(&words));
    reason.retain(|c| !matches!(c, '"' | '$' | '`' | '\\' | '!' | '|'));
    let room = LONGEST_REASON - more.len();
    if reason.len() > room {
        reason.truncate(reason.floor_char_boundary(room - "...".len()));
        reason.push_str("...");
    }
    format!("{reason}{more}\n")
}
