//! A job's logs, and the table of the lines in them that matter.

use std::borrow::Cow;
use std::sync::LazyLock;

use jiff::Timestamp;
use regex::{Regex, RegexSet};

use super::{secrets, table};

/// JAX puts the cause at the end of a line of some 500 characters.
const LONGEST_LINE: usize = 700;
/// How many lines of one log are kept, counted from its end.
pub const MOST_LINES: usize = 20_000;
/// How many lines of one log the screen shows.
pub const TAIL_LINES: usize = 200;
/// From 3.13, Python colours a traceback on a terminal. Both `sed` and the `regex` crate read this.
pub const COLOUR: &str = "\x1b\\[[0-9;]*m";
/// Python starts a traceback with this line, and its outermost frame follows.
pub const TRACEBACK: &str = "Traceback (most recent call last):";
/// How much of the end of one file is searched. Each rank of a large job adds a traceback after the cause.
pub const MOST_BYTES: usize = 32 << 20;
/// What a message gives away beyond the secrets of a variable's value, as patterns for `sed -E` and
/// the `regex` crate that ignore case. Each keeps its first group.
pub const MASKS: [&str; 3] = [
    "(^|[^a-z0-9])[0-9a-f]{32,}",
    "((key|token|secret|password) +[=:] *)[^ ,;]+",
    "((^|[^a-z0-9])(hf_|sk-|gh[pousr]_|xox[abp]-|AKIA|ASIA|AIza))[a-z0-9_-]{8,}",
];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct JobLog {
    /// A path, or a pod and its container.
    pub name: String,
    /// None for a file to which all nodes write, as Slurm's output is.
    pub node: Option<String>,
    /// The place in the job of the pod or the process that writes it.
    pub rank: Option<u32>,
    /// It is that of a container which has since been replaced.
    pub is_previous: bool,
    pub lines: Vec<LogLine>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LogLine {
    /// Only Kubernetes dates every line.
    pub at: Option<Timestamp>,
    pub text: String,
}

/// How much of a log is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    /// The lines that the table knows. Only these may enter a report.
    Known,
    /// All of its last lines, to be shown and not stored.
    Tail,
}

/// What a line says of the rank that wrote it. `data/log-lines.tsv` explains each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LineRole {
    Noise,
    Detail,
    Number,
    Killed,
    Cause,
    Exception,
    Outside,
    NamesTasks,
    NamesCoordinator,
    Verdict,
    Mismatch,
    Waited,
    Told,
    Lost,
}

impl LineRole {
    const NAMES: [(&str, Self); 14] = [
        ("noise", Self::Noise),
        ("detail", Self::Detail),
        ("number", Self::Number),
        ("killed", Self::Killed),
        ("cause", Self::Cause),
        ("exception", Self::Exception),
        ("outside", Self::Outside),
        ("names-tasks", Self::NamesTasks),
        ("names-coordinator", Self::NamesCoordinator),
        ("verdict", Self::Verdict),
        ("mismatch", Self::Mismatch),
        ("waited", Self::Waited),
        ("told", Self::Told),
        ("lost", Self::Lost),
    ];

    /// Whether such a line only follows from another rank's trouble.
    pub fn is_consequence(self) -> bool {
        matches!(self, Self::Waited | Self::Told | Self::Lost)
    }
}

fn rows() -> impl Iterator<Item = (LineRole, &'static str)> {
    table::rows(include_str!("data/log-lines.tsv")).filter_map(|row| {
        let (_, role) = LineRole::NAMES.into_iter().find(|it| it.0 == row[0])?;
        Some((role, *row.get(1)?))
    })
}

/// The patterns for `grep -E`, one a line.
pub fn patterns() -> String {
    let telling = rows().filter(|(role, _)| *role != LineRole::Noise);
    let patterns: Vec<&str> = telling.map(|(_, pattern)| pattern).collect();
    patterns.join("\n")
}

/// None for a line that the table does not know, or knows to say nothing.
pub fn role(line: &str) -> Option<LineRole> {
    static TABLE: LazyLock<(RegexSet, Vec<LineRole>)> = LazyLock::new(|| {
        let (roles, patterns): (Vec<_>, Vec<_>) = rows().unzip();
        #[expect(clippy::expect_used, reason = "the table is fixed, and tested")]
        (RegexSet::new(patterns).expect("valid patterns"), roles)
    });
    let (patterns, roles) = &*TABLE;
    let role = roles[patterns.matches(line).into_iter().next()?];
    (role != LineRole::Noise).then_some(role)
}

fn masked(line: &str) -> String {
    static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| MASKS.map(secrets::compile));
    let mask = |line: String, pattern: &Regex| pattern.replace_all(&line, "${1}***").into_owned();
    PATTERNS.iter().fold(secrets::masked(line), mask)
}

/// A line without the time that Kubernetes puts before it, and that time.
pub fn dated(line: &str) -> (Option<Timestamp>, &str) {
    let (first_word, rest) = line.split_once(' ').unwrap_or((line, ""));
    first_word
        .parse()
        .map_or((None, line), |at| (Some(at), rest))
}

/// The wanted lines of a log, masked and cut to length.
pub fn excerpt<'a>(
    lines: impl Iterator<Item = (Option<Timestamp>, &'a str)>,
    extent: Extent,
) -> Vec<LogLine> {
    static COLOURS: LazyLock<Regex> = LazyLock::new(|| secrets::compile(COLOUR));
    let mut follows_names = false;
    let mut is_known = |line: &str| match role(line) {
        // A bare number matters only in JAX's list of tasks.
        Some(LineRole::Number) => follows_names,
        role => {
            follows_names = role == Some(LineRole::NamesTasks);
            role.is_some()
        }
    };
    // A progress bar never ends its line, so the next message stands behind it.
    let parts = lines.flat_map(|(at, line)| {
        let parts = line.trim_end().split('\r');
        parts.map(move |part| (at, part))
    });
    let mut wanted: Vec<(Option<Timestamp>, Cow<str>)> = Vec::new();
    let mut head = None;
    for (at, part) in parts {
        let part = COLOURS.replace_all(part, "");
        let line = match head.take() {
            _ if extent == Extent::Known && part.ends_with(TRACEBACK) => {
                head = Some(part);
                continue;
            }
            Some(head) => format!("{head} {part}").into(),
            None => part,
        };
        if extent == Extent::Tail || is_known(&line) {
            wanted.push((at, line));
        }
    }
    let most = match extent {
        Extent::Known => MOST_LINES,
        Extent::Tail => TAIL_LINES,
    };
    let safe = |(at, line): &(Option<Timestamp>, Cow<str>)| LogLine {
        at: *at,
        text: masked(line).chars().take(LONGEST_LINE).collect(),
    };
    let last = &wanted[wanted.len().saturating_sub(most)..];
    last.iter().map(safe).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn known(log: &str) -> Vec<String> {
        let lines = excerpt(log.lines().map(|line| (None, line)), Extent::Known);
        lines.into_iter().map(|line| line.text).collect()
    }

    #[test]
    fn every_row_of_the_table_has_a_known_role() {
        let listed = table::rows(include_str!("data/log-lines.tsv")).count();
        assert_eq!(rows().count(), listed);
    }

    #[test]
    fn only_known_lines_are_kept_and_their_secrets_are_masked() {
        let log = "step 1 loss 0.3\n17\n 40%|##  |\r[rank1]: \x1b[1;35mOSError\x1b[0m: cannot reach https://me:hunter2@store/x\n";
        assert_eq!(
            known(log),
            ["[rank1]: OSError: cannot reach https://***@store/x"]
        );
    }

    #[test]
    fn tokens_in_prose_are_masked() {
        assert_eq!(
            known("ValueError: api_key = 12345678, or hf_AbCdEfGh12 in task-abcdefghij"),
            ["ValueError: api_key = ***, or hf_*** in task-abcdefghij"]
        );
    }

    #[test]
    fn a_bare_number_is_kept_only_in_a_list_of_unhealthy_tasks() {
        let list = "The following tasks are unhealthy (stopped sending heartbeats):\n2\n5\nThe tasks have crashed.";
        assert_eq!(known(&format!("1\n{list}\n9\n")).join("\n"), list);
    }
}
