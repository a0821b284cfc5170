//! ```text
//! ─ error: nccl.version  golden, peers ────────────────────────────────────────
//!  ✗ NCCL is 2.21.5; golden and 3 other ranks have 2.26.2
//!    why      Ranks that disagree on this fail to start, or hang…
//!    fix      …
//! ```

use ratatui::style::Style;

use super::sheet::Sheet;
use crate::model::text::{LONGEST_VALUE, abridged, printable};
use crate::model::{Finding, nodeset};
use crate::report::phrases;
use crate::tui::board::Board;
use crate::tui::paint::{self, ACCENT, BOLD, PLAIN, Sign};
use crate::tui::text::{self, span};

const MOST_GROUPS: usize = 20;

/// The message, why it matters, and what to do, on the page of one node.
pub fn advice(sheet: &mut Sheet, finding: &Finding, node: &str) {
    message(sheet, finding, BOLD);
    remedy(sheet, finding, finding.verify_on(node));
}

/// The same on a page that is not about one node, with the nodes and ranks at fault.
pub fn placed_advice(sheet: &mut Sheet, board: &Board, index: usize) {
    let finding = &board.report.findings[index];
    message(sheet, finding, BOLD);
    place(sheet, board, index);
    remedy(sheet, finding, Some(&finding.verify));
}

/// Its cause says what to do, unless each thing that keeps a job from starting needs a step of its own.
pub fn within_a_cause(sheet: &mut Sheet, board: &Board, index: usize) {
    let finding = &board.report.findings[index];
    message(sheet, finding, PLAIN);
    place(sheet, board, index);
    if finding.is_about_startup {
        sheet.field("fix", &finding.fix, PLAIN);
    }
    grounds(sheet, finding, Some(&finding.verify));
}

fn place(sheet: &mut Sheet, board: &Board, index: usize) {
    let place = &board.finding_places[index];
    if !place.nodes.is_empty() {
        let mut parts = vec![place.nodes.as_str()];
        parts.extend(place.ranks.as_deref());
        let room = sheet.width.saturating_sub(Sheet::FIELD_INDENT + 1);
        sheet.field("on", &text::name(&parts.join(", "), room), PLAIN);
    }
}

pub fn message(sheet: &mut Sheet, finding: &Finding, style: Style) {
    headline(
        sheet,
        paint::of_severity(finding.severity),
        &finding.message,
        style,
    );
}

pub fn headline(sheet: &mut Sheet, sign: Sign, words: &str, style: Style) {
    let sign = vec![span(" ", PLAIN), sign.span()];
    let lines = text::labelled(sign, 3, &printable(words), style, sheet.width);
    sheet.lines.extend(lines);
}

/// Why it matters, and the command that shows it.
pub fn grounds(sheet: &mut Sheet, finding: &Finding, check: Option<&str>) {
    if let Some(why) = &finding.why {
        sheet.field("why", why, PLAIN);
    }
    if let Some(check) = check {
        sheet.field("check", check, ACCENT);
    }
}

fn remedy(sheet: &mut Sheet, finding: &Finding, check: Option<&str>) {
    sheet.field("fix", &finding.fix, PLAIN);
    grounds(sheet, finding, check);
}

pub fn detail(sheet: &mut Sheet, finding: &Finding) {
    let checks: Vec<&str> = finding
        .checks
        .iter()
        .copied()
        .filter(|check| *check != finding.subject())
        .collect();
    sheet.section(
        &format!("{}: {}", finding.severity.name(), finding.subject()),
        &checks.join(", "),
    );
    message(sheet, finding, BOLD);
    for group in finding.groups.iter().take(MOST_GROUPS) {
        let mut nodes = nodeset::fold(&group.nodes);
        let found = abridged(group.value.as_deref().unwrap_or("absent"), LONGEST_VALUE);
        if let Some(expected) = &group.expected
            && finding.expects_several()
        {
            let expected = abridged(expected, LONGEST_VALUE);
            nodes = format!(
                "{}: {found}; expected {expected}",
                phrases::group_place(group)
            );
        } else if finding.groups.len() > 1 {
            nodes = format!("{nodes}: {found}");
        }
        sheet.field("nodes", &printable(&nodes), PLAIN);
    }
    if !finding.jobs.is_empty() {
        let mut hit = vec![finding.jobs.join(", ")];
        hit.extend(phrases::ranks(&finding.ranks));
        sheet.field("hits", &printable(&hit.join(" ")), PLAIN);
    }
    remedy(sheet, finding, Some(&finding.verify));
}
