//! ```text
//! ─ llama-3/trainer  on mega-3 ─────────────────────────────────────────────
//!    step 41 loss 2.31
//!  ✗ [rank3]: ValueError: bad sample in shard 7
//!  ! [rank2]: RuntimeError: Connection closed by peer
//! ```

use super::sheet::Sheet;
use crate::model::JobId;
use crate::model::job_log::{self, LineRole};
use crate::model::text::printable;
use crate::tui::paint::{self, DIM, PLAIN, Sign};
use crate::tui::state::State;
use crate::tui::text::{self, span};

pub fn write(sheet: &mut Sheet, state: &State, job: &JobId, node: &str) {
    let Some(tail) = &state.log else {
        return sheet.explain(
            &printable(&format!("Reading the log of {job} on {node}…")),
            "esc goes back.",
        );
    };
    if tail.logs.is_empty() {
        sheet.explain(
            &printable(&format!("No log of {job} was found on {node}.")),
            "A process that prints to a pipe or a terminal has none. h and l turn to other nodes.",
        );
    }
    for omission in &tail.omissions {
        sheet.paragraph(3, &printable(omission), DIM);
    }
    let filter = state.filter().to_lowercase();
    for log in &tail.logs {
        let place = log
            .node
            .as_ref()
            .map_or("of all nodes".into(), |it| format!("on {it}"));
        let previous = if log.is_previous {
            ", before its restart"
        } else {
            ""
        };
        sheet.section(&log.name, &format!("{place}{previous}"));
        for line in log
            .lines
            .iter()
            .filter(|it| it.text.to_lowercase().contains(&filter))
        {
            let sign = sign(job_log::role(&line.text));
            if sign.is_some() || !state.narrowing.faults_only {
                let sign = sign.unwrap_or(paint::BLANK);
                let label = vec![span(" ", PLAIN), sign.span()];
                let words = printable(&line.text);
                sheet
                    .lines
                    .extend(text::labelled(label, 3, &words, sign.style, sheet.width));
            }
        }
    }
}

/// A possible cause is marked as an error, and a consequence as a warning.
fn sign(role: Option<LineRole>) -> Option<Sign> {
    match role? {
        LineRole::Noise | LineRole::Number => None,
        LineRole::Detail => Some(paint::INFO),
        role if role.is_consequence() => Some(paint::WARNING),
        _ => Some(paint::ERROR),
    }
}
