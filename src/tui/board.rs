//! A report, laid out once so that drawing it costs only the rows that show.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::changes::{self, Change};
use crate::model::{Finding, JobState, Report, Severity, Status, nodeset};
use crate::report::table::{self, Table};

const CHANGES_KEPT: usize = 1000;

pub struct Board {
    pub report: Arc<Report>,
    pub tables: Vec<Table>,
    /// Each table's rows as node sets.
    pub labels: Vec<Vec<String>>,
    pub tally: Vec<(Status, usize)>,
    /// Nodes whose first answer is still to come. The tally has none of them as unknown.
    pub reading: usize,
    /// The oldest answer that still stands.
    pub oldest: Option<Timestamp>,
    /// Each finding's nodes as a node set.
    pub places: Vec<String>,
    /// The same for each check that did not run.
    pub unchecked_places: Vec<String>,
    /// The findings that count, with one for each node at fault before any node has its second.
    pub headlines: Vec<usize>,
    /// Those that need attention first, each with its worst finding.
    pub jobs: Vec<(usize, Option<usize>)>,
    /// Newest first.
    pub changes: Vec<Change>,
    /// Some node has been read, so whatever appears from now on is new.
    is_listed: bool,
}

impl Board {
    pub fn new(report: Arc<Report>, earlier: Option<&Self>, now: Timestamp) -> Self {
        let tables = table::tables(&report);
        let label = |row: &table::Row| {
            nodeset::fold(row.nodes.iter().map(|index| &report.nodes[*index].name))
        };
        let reading = report
            .nodes
            .iter()
            .filter(|node| node.reading && node.status == Status::Unknown)
            .count();
        let mut tally = crate::report::tally(&report);
        tally
            .iter_mut()
            .filter(|(status, _)| *status == Status::Unknown)
            .for_each(|(_, count)| *count -= reading);
        tally.retain(|(_, count)| *count > 0);

        let places: Vec<String> = report
            .findings
            .iter()
            .map(|finding| nodeset::fold(&finding.nodes))
            .collect();
        let mut seen = HashSet::new();
        let mut headlines: Vec<usize> = (0..places.len())
            .filter(|index| report.findings[*index].severity > Severity::Info)
            .collect();
        headlines.sort_by_cached_key(|index| {
            report.findings[*index]
                .nodes
                .iter()
                .filter(|node| seen.insert(*node))
                .count()
                == 0
        });

        let mut changes = earlier
            .map(|earlier| changes::between(&earlier.report, &report, earlier.is_listed, now))
            .unwrap_or_default();
        changes.extend(
            earlier
                .iter()
                .flat_map(|earlier| earlier.changes.iter().cloned()),
        );
        changes.truncate(CHANGES_KEPT);
        Self {
            labels: tables
                .iter()
                .map(|table| table.rows.iter().map(label).collect())
                .collect(),
            oldest: report
                .nodes
                .iter()
                .filter(|node| node.has_answered())
                .filter_map(|node| node.read_at)
                .min(),
            is_listed: earlier.is_some_and(|earlier| earlier.is_listed)
                || (!report.nodes.is_empty() && report.nodes.iter().all(|node| !node.reading)),
            unchecked_places: report
                .unchecked
                .iter()
                .map(|unchecked| nodeset::fold(&unchecked.nodes))
                .collect(),
            jobs: jobs_by_urgency(&report),
            tables,
            tally,
            reading,
            places,
            headlines,
            changes,
            report,
        }
    }

    pub fn findings_on<'a>(&'a self, node: &'a str) -> impl Iterator<Item = &'a Finding> {
        let is_on = move |finding: &&Finding| {
            finding
                .nodes
                .binary_search_by(|name| nodeset::natural_order(name, node))
                .is_ok()
        };
        self.report.findings.iter().filter(is_on)
    }
}

fn jobs_by_urgency(report: &Report) -> Vec<(usize, Option<usize>)> {
    let mut worst: HashMap<&str, usize> = HashMap::new();
    for (index, finding) in report.findings.iter().enumerate().rev() {
        // A shadowed library is no reason to look at a job.
        if let Some(job) = finding
            .job
            .as_deref()
            .filter(|_| finding.severity > Severity::Info || finding.nodes.is_empty())
        {
            worst.insert(job, index);
        }
    }
    let mut jobs: Vec<(usize, Option<usize>)> = report
        .jobs
        .iter()
        .enumerate()
        .map(|(index, job)| (index, worst.get(job.id.as_str()).copied()))
        .collect();
    jobs.sort_by_key(|(index, finding)| {
        let state = report.jobs[*index].state;
        let has_error =
            finding.is_some_and(|finding| report.findings[finding].severity == Severity::Error);
        (
            Reverse(has_error),
            state == JobState::Finished,
            state == JobState::Running,
            finding.unwrap_or(usize::MAX),
        )
    });
    jobs
}
