//! How the ranks of a job that `why` has watched wait, with those that are alike in one row.

use super::tables::grid;
use super::words::in_cell;
use crate::model::inquiry::AlikeRanks;
use crate::model::{JudgedJob, Report, nodeset, text};
use crate::report::phrases;

/// Those that are to blame come first.
const MOST_ROWS: usize = 12;

pub fn tables(report: &Report) -> Vec<String> {
    report
        .jobs
        .iter()
        .filter_map(|job| table(report, job))
        .collect()
}

fn table(report: &Report, job: &JudgedJob) -> Option<String> {
    let look = job.look.as_ref().filter(|it| !it.groups.is_empty())?;
    let row = |group: &AlikeRanks| {
        let ranks = in_cell(&group.ranks);
        vec![
            if group.is_blamed {
                format!("**{ranks}**")
            } else {
                ranks
            },
            in_cell(&nodeset::fold(&group.nodes)),
            in_cell(&group.main_thread),
            in_cell(group.gpu_use.as_deref().unwrap_or("-")),
            in_cell(group.place.as_deref().unwrap_or("-")),
        ]
    };
    let header = ["RANKS", "NODES", "MAIN THREAD", "GPU", "WHERE"].map(String::from);
    let rows = look.groups.iter().take(MOST_ROWS).map(row);
    let left_out = match look.groups.len().saturating_sub(MOST_ROWS) {
        0 => String::new(),
        rows => format!(
            "\n\nLeft out: {}. `--json` has every rank.",
            text::count(rows, "row")
        ),
    };
    Some(format!(
        "\n\n## Ranks of {} ({})\n\n{}{left_out}",
        in_cell(&phrases::job_name(report, &job.id)),
        in_cell(&look.summary),
        grid(header.to_vec(), rows)
    ))
}
