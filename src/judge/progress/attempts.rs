//! Where the latest attempt begins in a log to which restarts and retries append.

use std::collections::BTreeSet;

use super::log_signs::{
    is_of_torchrun_s_summary, is_torchrun_s_verdict, srun_s_tasks, stated_rank, summarized_rank,
};
use crate::model::job_log::{self, JobLog, LineRole, LogLine};

/// Whether a launcher says here that a process has ended.
fn is_an_ending(line: &LogLine) -> bool {
    is_torchrun_s_verdict(line)
        || line.text.starts_with("srun: ")
        || line.text.starts_with("kubernetes: container ")
        || line.text.contains("CANCELLED AT")
}

pub fn since_the_last_ending(log: &JobLog) -> &[LogLine] {
    let last = log.lines.iter().rposition(is_an_ending);
    after(&log.lines, last)
}

/// What follows an ending and the launcher's summary of it.
fn after(lines: &[LogLine], ending: Option<usize>) -> &[LogLine] {
    let Some(ending) = ending else { return lines };
    let rest = &lines[ending + 1..];
    let is_of_summary =
        |it: &&LogLine| is_of_torchrun_s_summary(it) || it.text.starts_with("srun: Terminating");
    &rest[rest.iter().take_while(is_of_summary).count()..]
}

/// The ranks that have ended in one attempt. A later line of one of them belongs to the next attempt.
#[derive(Default)]
struct Ended {
    /// They have raised an exception, and no launcher has spoken since.
    failing: BTreeSet<u32>,
    ranks: BTreeSet<u32>,
    in_a_summary: BTreeSet<u32>,
    tasks: BTreeSet<u32>,
}

/// In one node's log, torchrun's verdict ends all ranks. In a shared one, other nodes' ranks go on
/// for a while after it.
pub fn latest(log: &JobLog) -> &[LogLine] {
    let mut ended = Ended::default();
    let (mut last_ending, mut before_verdict, mut boundary) = (None, None, None);
    let mut is_node_done = false;
    for (position, line) in log.lines.iter().enumerate() {
        let is_verdict = is_torchrun_s_verdict(line);
        let (speaker, summarized) = (stated_rank(line), summarized_rank(line));
        let tasks = srun_s_tasks(line);
        let is_repeated = (is_node_done && (is_verdict || speaker.is_some()))
            || speaker.is_some_and(|it| ended.ranks.contains(&it))
            || tasks.iter().any(|it| ended.tasks.contains(it));
        if is_repeated {
            (boundary, ended, is_node_done) = (last_ending, Ended::default(), false);
        } else if summarized.is_some_and(|it| ended.in_a_summary.contains(&it)) {
            (boundary, ended) = (before_verdict, Ended::default());
        }
        if is_verdict {
            before_verdict = last_ending;
            is_node_done = log.node.is_some();
        }
        if is_verdict || !tasks.is_empty() {
            last_ending = Some(position);
            ended.ranks.append(&mut ended.failing);
        }
        ended.tasks.extend(tasks);
        ended.ranks.extend(summarized);
        ended.in_a_summary.extend(summarized);
        if speaker.is_some() && job_log::role(&line.text) == Some(LineRole::Exception) {
            ended.failing.extend(speaker);
        }
    }
    after(&log.lines, boundary)
}
