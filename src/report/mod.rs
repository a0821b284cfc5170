//! One small file an output format. Nothing here judges.

pub mod columns;
pub mod configcheck;
mod csv;
mod escape;
pub mod file;
#[cfg(test)]
pub mod fixtures;
pub mod format1;
pub mod json;
mod junit;
mod markdown;
pub mod table;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::Path;

use crate::model::{Finding, JobState, Report, Status, nodeset, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Markdown,
    Json,
    Csv,
    Junit,
}

impl Format {
    pub fn of_file(path: &Path) -> Option<Self> {
        match path.extension()?.to_ascii_lowercase().to_str()? {
            "md" | "markdown" => Some(Self::Markdown),
            "json" => Some(Self::Json),
            "csv" => Some(Self::Csv),
            "xml" | "junit" => Some(Self::Junit),
            _ => None,
        }
    }

    pub fn render(self, report: &Report) -> String {
        match self {
            Self::Markdown => markdown::render(report),
            Self::Json => json::pretty(&format1::Report::of(report)),
            Self::Csv => csv::render(report),
            Self::Junit => junit::render(report),
        }
    }
}

/// The statuses that any node has, best first, with how many have each.
pub fn tally(report: &Report) -> Vec<(Status, usize)> {
    let order = [
        Status::Ok,
        Status::Drift,
        Status::Unknown,
        Status::Unjudged,
        Status::Skipped,
    ];
    order
        .into_iter()
        .map(|status| (status, report.count(status)))
        .filter(|(_, count)| *count > 0)
        .collect()
}

/// `3 running, 1 failed`
pub fn by_state(counts: &BTreeMap<JobState, usize>) -> String {
    counts
        .iter()
        .map(|(state, count)| format!("{count} {}", state.name()))
        .collect::<Vec<_>>()
        .join(", ")
}

/// `rank 1`, or `ranks 0-3`.
pub fn ranks(finding: &Finding) -> Option<String> {
    let folded = nodeset::ranges(&finding.ranks);
    let noun = if finding.ranks.len() == 1 {
        "rank"
    } else {
        "ranks"
    };
    (!folded.is_empty()).then(|| format!("{noun} {folded}"))
}

/// A plain table for a terminal, without borders.
pub fn plain_table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = comfy_table::Table::new();
    table
        .load_style(comfy_table::presets::NOTHING)
        .set_header(header);
    table.add_rows(rows.into_iter().map(|row| {
        row.iter()
            .map(|cell| text::printable(cell).into_owned())
            .collect::<Vec<_>>()
    }));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table.trim_fmt() + "\n"
}
