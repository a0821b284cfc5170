//! A report, laid out once so that drawing it costs only the rows that show.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::paths;
use super::ranks::RankTable;
use crate::model::{
    Cause, Finding, JobId, JobState, JudgedJob, JudgedWorkload, Report, Severity, Status, nodeset,
};
use crate::report::phrases;
use crate::report::table::{self, EqualNodes, TypeTable};

pub struct Board {
    pub report: Arc<Report>,
    pub tables: Vec<TypeTable>,
    /// Each table's rows as node sets.
    pub labels: Vec<Vec<String>>,
    pub tally: Vec<(Status, usize)>,
    /// Nodes whose first answer is still to come. The tally has none of them as unknown.
    pub reading: usize,
    /// What the header adds where no node was held against another.
    pub lack_of_peers: Option<&'static str>,
    /// The oldest answer that still stands.
    pub oldest: Option<Timestamp>,
    pub cause_places: Vec<Place>,
    pub finding_places: Vec<Place>,
    /// The nodes of each check that did not run.
    pub unchecked_places: Vec<String>,
    /// For each job that may never start, the first finding that says so, where that is only info.
    pub obstacles: Vec<usize>,
    /// Indexes into the report's jobs, those that need attention first.
    pub jobs: Vec<usize>,
    /// For each job of which a workload was seen.
    pub ranks: HashMap<JobId, RankTable>,
    /// The numbers of each job's ranks, folded.
    pub rank_sets: HashMap<JobId, String>,
    /// The ways to other nodes that each job's ranks would take, the rarest first.
    pub paths: HashMap<JobId, Vec<String>>,
}

/// Where a cause or a finding lies, in words.
pub struct Place {
    /// As a node set.
    pub nodes: String,
    pub ranks: Option<String>,
}

impl Place {
    fn of(nodes: &[String], ranks: &[u32]) -> Self {
        Self {
            nodes: nodeset::fold(nodes),
            ranks: phrases::ranks(ranks),
        }
    }
}

impl Board {
    pub fn new(report: Arc<Report>) -> Self {
        let tables = table::tables(&report);
        let label = |row: &EqualNodes| {
            nodeset::fold(row.nodes.iter().map(|index| &report.nodes[*index].name))
        };
        let waiting = report
            .nodes
            .iter()
            .filter(|node| node.reading && node.status == Status::Unknown);
        let reading = waiting.count();
        Self {
            labels: tables
                .iter()
                .map(|table| table.rows.iter().map(label).collect())
                .collect(),
            tables,
            tally: tally_without(&report, reading),
            reading,
            lack_of_peers: phrases::lack_of_peers(&report),
            oldest: report.answered().filter_map(|node| node.read_at).min(),
            cause_places: report
                .causes
                .iter()
                .map(|it| Place::of(&it.nodes, &it.ranks))
                .collect(),
            finding_places: report
                .findings
                .iter()
                .map(|it| Place::of(&it.nodes, &it.ranks))
                .collect(),
            unchecked_places: report
                .unchecked
                .iter()
                .map(|unchecked| nodeset::fold(&unchecked.nodes))
                .collect(),
            obstacles: obstacles(&report),
            jobs: jobs_by_urgency(&report),
            ranks: rank_tables(&report),
            paths: paths::by_job(&report),
            rank_sets: report
                .jobs
                .iter()
                .map(|job| (job.id.clone(), nodeset::ranges(&job.ranks)))
                .collect(),
            report,
        }
    }

    pub fn findings_on<'a>(&'a self, node: &'a str) -> impl Iterator<Item = &'a Finding> {
        self.report.findings.iter().filter(move |it| it.is_on(node))
    }

    /// The causes that blame this node, the most urgent first.
    pub fn causes_on<'a>(&'a self, node: &'a str) -> impl Iterator<Item = &'a Cause> {
        self.report
            .causes
            .iter()
            .filter(move |it| nodeset::position(&it.nodes, node).is_some())
    }

    /// The causes that hit this job, the most urgent first.
    pub fn causes_of<'a>(&'a self, job: &'a JudgedJob) -> impl Iterator<Item = &'a Cause> {
        let hits_it = |cause: &&Cause| cause.jobs.iter().any(|id| id == job.id.as_str());
        self.report.causes.iter().filter(hits_it)
    }

    pub fn worst_finding(&self, job: &JudgedJob) -> Option<&Finding> {
        self.report.findings.get(job.worst_finding?)
    }
}

/// The tally without the nodes that are unknown only because they are still `reading`.
fn tally_without(report: &Report, reading: usize) -> Vec<(Status, usize)> {
    let mut tally = phrases::tally(report);
    for (status, count) in &mut tally {
        if *status == Status::Unknown {
            *count -= reading;
        }
    }
    tally.retain(|(_, count)| *count > 0);
    tally
}

/// Those of jobs that do not run yet come first.
fn obstacles(report: &Report) -> Vec<usize> {
    let mut named = HashSet::new();
    let is_first_of_its_job = |index: &usize| {
        let finding = &report.findings[*index];
        let is_info = finding.severity == Severity::Info && finding.ignored.is_none();
        is_info && finding.is_about_startup && named.insert(&finding.job)
    };
    let mut obstacles: Vec<usize> = (0..report.findings.len())
        .filter(is_first_of_its_job)
        .collect();
    obstacles.sort_by_key(|index| {
        let id = report.findings[*index].job.as_deref();
        id.and_then(|id| report.job(id)).map(|job| job.state)
    });
    obstacles
}

/// Jobs with errors come first, then those that do not run, and those that have finished last.
fn jobs_by_urgency(report: &Report) -> Vec<usize> {
    let mut order: Vec<usize> = (0..report.jobs.len()).collect();
    order.sort_by_key(|index| {
        let job = &report.jobs[*index];
        let worst = job
            .worst_finding
            .map(|index| report.findings[index].severity);
        (
            worst != Some(Severity::Error),
            job.state == JobState::Finished,
            job.state == JobState::Running,
            job.status,
            job.worst_finding.unwrap_or(usize::MAX),
        )
    });
    order
}

fn rank_tables(report: &Report) -> HashMap<JobId, RankTable> {
    let mut by_job: HashMap<&JobId, Vec<(usize, &JudgedWorkload)>> = HashMap::new();
    for (index, node) in report.nodes.iter().enumerate() {
        for workload in &node.workloads {
            if let Some(job) = &workload.job {
                by_job.entry(job).or_default().push((index, workload));
            }
        }
    }
    by_job
        .into_iter()
        .map(|(job, workloads)| (job.clone(), RankTable::new(report, &workloads)))
        .collect()
}
