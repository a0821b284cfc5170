//! The files to which a job prints.

use std::time::Duration;

use super::errand::{Errand, Printed};
use crate::model::job_log::{self, Extent, LogLine};
use crate::probe::part::Part;

pub(super) const SCRIPT: &str = include_str!("logs.sh");

pub struct LogFile {
    pub path: String,
    /// The processes that print to it.
    pub writers: Vec<u32>,
    /// The uid of a file that a process prints to.
    pub owner: Option<u32>,
    pub lines: Vec<LogLine>,
}

/// What a file that is known only by its path must be, to count as the job's.
#[derive(Clone, Copy, Default)]
pub struct OfJob {
    pub uid: Option<u32>,
    /// It was written within this time.
    pub age: Duration,
}

/// Reads the files of these processes, and those of `paths` that are the job's.
pub fn errand(pids: &[u32], paths: &[String], job: OfJob, extent: Extent) -> Errand<'static> {
    let clean = format!("s/{}//g;s/\r$//", job_log::COLOUR);
    let join_tracebacks = format!(r"{clean};/{}$/{{N;{clean};s/\n/ /;}}", job_log::TRACEBACK);
    let (edits, patterns, most_lines) = match extent {
        Extent::Known => (join_tracebacks, job_log::patterns(), job_log::MOST_LINES),
        Extent::Tail => (clean, ".".into(), job_log::TAIL_LINES),
    };
    let errand = Errand::default().reading("logs", SCRIPT);
    errand
        .list("pids", pids)
        .list("log_paths", paths)
        // The node compares whole seconds.
        .set("job_age", &job.age.as_secs().saturating_add(2))
        .list("job_uid", job.uid)
        .set(
            "log_masks",
            &job_log::MASKS
                .map(|it| format!(r"s!{it}!\1***!gI"))
                .join(";"),
        )
        // A progress bar writes its lines over each other.
        .set("log_edits", &format!("{edits};s/\r/\\n/g"))
        .set("log_patterns", &patterns)
        .set("log_lines", &most_lines)
        .set("log_bytes", &job_log::MOST_BYTES)
}

pub fn parse(printed: &Printed, extent: Extent) -> Vec<LogFile> {
    printed.read(|evidence| {
        let writers_of = |path: &str| {
            let all = evidence.all(Part::LogOf);
            let all = all.filter_map(|section| section.argument.split_once(' '));
            let own = all.filter(|(_, file)| *file == path);
            let mut pids: Vec<u32> = own.filter_map(|(pid, _)| pid.parse().ok()).collect();
            pids.dedup();
            pids
        };
        let files = evidence.all(Part::JobLog).map(|section| LogFile {
            path: section.argument.into(),
            owner: (evidence.all(Part::LogOf))
                .find(|it| it.argument.ends_with(section.argument))
                .and_then(|it| it.lines.first()?.parse().ok()),
            writers: writers_of(section.argument),
            lines: job_log::excerpt(section.lines.iter().map(|it| (None, *it)), extent),
        });
        files.collect()
    })
}
