//! From the lines of a job's logs to what each says of which rank.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use jiff::Timestamp;
use regex::Regex;

use crate::model::job_log::{self, JobLog, LineRole, LogLine};

const SIGKILL: i32 = 9;
/// Each of srun's lines is about one node, and could name any number of tasks.
const MOST_TASKS_A_NODE: usize = 64;

#[expect(clippy::expect_used, reason = "the patterns are fixed, and tested")]
fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

macro_rules! patterns {
    ($($name:ident $pattern:literal)*) => {$(
        static $name: LazyLock<Regex> = LazyLock::new(|| compile($pattern));
    )*};
}

patterns! {
    // srun's label, torchrun's, and PyTorch's own.
    PREFIX r"^(?: *(?<task>\d+): )?(?:\[(?:default|local)\w*\]: ?)?(?:\[rank(?<rank>\d+)\]: ?)?"
    SUMMARY r"^ +(?<field>host|rank|exitcode) +: (?<value>\S+)(?: \(pid: (?<pid>\d+))?"
    SIGNALLED r"Sending process (\d+) closing signal"
    SRUN r"^srun: error: (?<nodes>\S+): tasks? (?<tasks>[\d,-]+): (?<how>.*)"
    ENDING r"CANCELLED AT|^srun: (Force )?Terminat|^srun: Job step aborted|^kubernetes: event Killing"
    TASK r"(?:^|task:|Task )(\d+)(?:$| heartbeat timeout)"
    SOURCE_LINE r"\[[^\[\]]*\.(cc|cpp|h):\d+\] "
    STEPD r"^slurmstepd-([^:]+):"
    COUNTS r"Last enqueued NCCL work: (-?\d+), last completed NCCL work: (-?\d+)"
}

/// One line that tells something.
#[derive(Clone, Debug)]
pub struct Sign<'a> {
    pub role: LineRole,
    /// The rank that it is about.
    pub rank: Option<u32>,
    pub node: Option<String>,
    pub at: Option<Timestamp>,
    pub text: String,
    /// Nothing caught the exception. Only then does PyTorch mark one with the rank.
    pub is_fatal: bool,
    pub log: &'a JobLog,
}

/// How a launcher saw a rank end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum End {
    /// The launcher ended it, because of another rank.
    Dismissed,
    Killed(String),
    Crashed(String),
    Aborted,
    Exited(String),
}

#[derive(Default)]
pub struct Signs<'a> {
    /// In the order of each log.
    pub said: Vec<Sign<'a>>,
    pub ends: BTreeMap<u32, (End, &'a JobLog)>,
    /// Where each rank ran, as far as the logs tell.
    pub nodes: BTreeMap<u32, String>,
    /// Every rank that has a log, or that one mentions.
    pub ranks: BTreeSet<u32>,
}

/// What has been read so far of one log.
#[derive(Default)]
struct Cursor {
    host: Option<String>,
    rank: Option<u32>,
    signalled: BTreeSet<String>,
    is_ending: bool,
    /// The job was ended for good, so what it raises from here on comes of that.
    was_cancelled: bool,
    /// The last known line began a traceback at the program's top.
    is_uncaught: bool,
}

pub fn is_torchrun_s_verdict(line: &LogLine) -> bool {
    line.text.contains("failed (exitcode: ")
}

pub fn stated_rank(line: &LogLine) -> Option<u32> {
    number(&PREFIX, &line.text, "rank")
}

fn without_prefix(line: &LogLine) -> &str {
    &line.text[PREFIX.find(&line.text).map_or(0, |it| it.end())..]
}

pub fn is_of_torchrun_s_summary(line: &LogLine) -> bool {
    SUMMARY.is_match(without_prefix(line))
}

/// The rank that this line of torchrun's summary is about.
pub fn summarized_rank(line: &LogLine) -> Option<u32> {
    let found = SUMMARY.captures(without_prefix(line))?;
    (&found["field"] == "rank").then(|| found["value"].parse().ok())?
}

/// The tasks of whose end srun tells in this line. Of a long range, only its first ones.
pub fn srun_s_tasks(line: &LogLine) -> Vec<u32> {
    let Some(found) = SRUN.captures(&line.text) else {
        return Vec::new();
    };
    let ranges = found["tasks"].split(',').filter_map(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(first.parse().ok()?..=last.parse().ok()?)
    });
    ranges.flatten().take(MOST_TASKS_A_NODE).collect()
}

/// Under torchrun a task or a pod holds several ranks, so its number is no rank.
fn shows_a_launcher(line: &LogLine) -> bool {
    let task = number(&PREFIX, &line.text, "task");
    is_torchrun_s_verdict(line)
        || SIGNALLED.is_match(&line.text)
        || task
            .zip(stated_rank(line))
            .is_some_and(|(task, rank)| task != rank)
}

impl<'a> Signs<'a> {
    pub fn read(logs: &[(&'a JobLog, &'a [LogLine])]) -> Self {
        let mut lines = logs.iter().flat_map(|(_, lines)| *lines);
        let are_places_ranks = !lines.any(shows_a_launcher);
        let mut signs = Self::default();
        for (log, lines) in logs {
            let mut cursor = Cursor::default();
            let stated: BTreeSet<u32> = lines.iter().filter_map(stated_rank).collect();
            let own = log
                .rank
                .filter(|own| are_places_ranks && stated.iter().all(|it| it == own));
            for rank in stated.iter().copied().chain(own) {
                signs.place(rank, log.node.as_deref());
            }
            for line in *lines {
                let task = number(&PREFIX, &line.text, "task").filter(|_| are_places_ranks);
                signs.take(log, line, task.or(own), are_places_ranks, &mut cursor);
            }
        }
        signs
    }

    fn place(&mut self, rank: u32, node: Option<&str>) {
        self.ranks.insert(rank);
        self.nodes.extend(node.map(|node| (rank, node.into())));
    }

    fn take(
        &mut self,
        log: &'a JobLog,
        line: &LogLine,
        writer: Option<u32>,
        are_places_ranks: bool,
        cursor: &mut Cursor,
    ) -> Option<()> {
        let stated = stated_rank(line);
        let text = without_prefix(line);
        let mut sign = Sign {
            role: job_log::role(&line.text)?,
            rank: stated.or(writer),
            node: log
                .node
                .clone()
                .or_else(|| Some(STEPD.captures(text)?[1].into())),
            at: line.at,
            text: SOURCE_LINE.replace_all(text.trim(), "").into(),
            is_fatal: stated.is_some() || cursor.is_uncaught,
            log,
        };
        self.ranks.extend(sign.rank);
        cursor.is_uncaught = text.starts_with(job_log::TRACEBACK);
        let was_ending = cursor.is_ending;
        cursor.is_ending |= ENDING.is_match(text);
        match sign.role {
            LineRole::Detail if !was_ending && SRUN.is_match(text) => {
                return self.take_srun_s(line, sign, are_places_ranks);
            }
            LineRole::Detail => return self.take_torchrun_s(log, text, cursor),
            // Whatever is killed after the order to end was killed for that.
            LineRole::Killed if was_ending && !text.contains("oom") => return None,
            LineRole::Outside => {
                cursor.was_cancelled = !text.contains("REQUEUE") && !text.contains("PREEMPTION");
            }
            LineRole::Cause | LineRole::Exception if cursor.was_cancelled => return None,
            LineRole::Number | LineRole::NamesTasks => {
                sign.rank = Some(TASK.captures(text)?[1].parse().ok()?);
                sign.role = LineRole::NamesTasks;
                sign.node = None;
            }
            LineRole::Told => {
                let counts = COUNTS.captures(text).filter(|it| it[1] != it[2]);
                sign.role = counts.map_or(LineRole::Told, |_| LineRole::Waited);
            }
            _ => {}
        }
        self.said.push(sign);
        Some(())
    }

    /// torchrun's summary has a block of several lines for each rank.
    fn take_torchrun_s(&mut self, log: &'a JobLog, text: &str, cursor: &mut Cursor) -> Option<()> {
        if let Some(signalled) = SIGNALLED.captures(text) {
            cursor.signalled.insert(signalled[1].into());
        }
        let found = SUMMARY.captures(text)?;
        match &found["field"] {
            "host" => cursor.host = Some(found["value"].into()),
            "rank" => cursor.rank = found["value"].parse().ok(),
            _ => {
                let rank = cursor.rank.take()?;
                let was_signalled = cursor.signalled.contains(found.name("pid")?.as_str());
                let end = match found["value"].parse::<i32>().ok()? {
                    _ if was_signalled => End::Dismissed,
                    -15 => End::Dismissed,
                    -6 => End::Aborted,
                    code if code == -SIGKILL => End::Killed("it was killed by SIGKILL".into()),
                    -7 => End::Crashed("it died of SIGBUS".into()),
                    -11 => End::Crashed("it died of a segmentation fault".into()),
                    code @ ..0 => {
                        End::Crashed(format!("it died of signal {}", code.unsigned_abs()))
                    }
                    code => End::Exited(format!("it exited with code {code}")),
                };
                self.place(rank, log.node.as_deref().or(cursor.host.as_deref()));
                self.ends.insert(rank, (end, log));
            }
        }
        Some(())
    }

    fn take_srun_s(
        &mut self,
        line: &LogLine,
        mut sign: Sign<'a>,
        are_places_ranks: bool,
    ) -> Option<()> {
        let found = SRUN.captures(&line.text)?;
        let said = format!("srun says \"{}\" of its task", &found["how"]);
        let end = match &found["how"] {
            "Terminated" => End::Dismissed,
            "Killed" | "Out Of Memory" => End::Killed(said),
            how if how.starts_with("Aborted") => End::Aborted,
            how if how.starts_with("Exited") => End::Exited(said),
            _ => End::Crashed(said),
        };
        if are_places_ranks {
            for rank in srun_s_tasks(line) {
                self.place(rank, Some(&found["nodes"]));
                self.ends.entry(rank).or_insert((end.clone(), sign.log));
            }
        } else if matches!(end, End::Killed(_)) {
            sign.role = LineRole::Killed;
            sign.node = Some(found["nodes"].into());
            self.said.push(sign);
        }
        Some(())
    }
}

fn number(pattern: &Regex, text: &str, name: &str) -> Option<u32> {
    pattern.captures(text)?.name(name)?.as_str().parse().ok()
}
