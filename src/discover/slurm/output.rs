//! Where a Slurm job prints.

use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use super::command::call;
use crate::discover::options::Options;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct JobOutput {
    pub paths: Vec<String>,
    /// The node that runs the batch script, and so writes those files.
    pub batch_host: Option<String>,
    pub uid: Option<u32>,
    /// The time since it started.
    pub age: Duration,
}

/// The error has the cause, and then the remedy.
pub async fn job_output(options: &Options, number: &str) -> Result<JobOutput, String> {
    let shown = call(options, "scontrol", &["show", "job", number]).await;
    let shown = shown.map_err(|error| error.to_string())?;
    Ok(parse(&shown, number, Timestamp::now(), &TimeZone::system()))
}

fn parse(shown: &str, number: &str, now: Timestamp, zone: &TimeZone) -> JobOutput {
    // The number of an array's last task shows all of its tasks.
    let start = format!("JobId={number} ");
    let mut records = shown.split("\n\n");
    let record = records
        .find(|it| it.starts_with(&start))
        .unwrap_or_default();
    let field = |name: &str| {
        record
            .split_whitespace()
            .find_map(|it| it.strip_prefix(name))
    };
    // A path may have spaces, and stands on a line of its own.
    let path = |name: &str| {
        let mut lines = record.lines();
        let path = lines.find_map(|it| it.trim_start().strip_prefix(name))?;
        let path = path.replace("%N", field("BatchHost=").unwrap_or("%N"));
        Some(path).filter(|it| it.starts_with('/') && it != "/dev/null")
    };
    let age_of = |name: &str| {
        let time = zone.to_timestamp(field(name)?.parse::<DateTime>().ok()?);
        Duration::try_from(now.duration_since(time.ok()?)).ok()
    };
    let mut paths: Vec<String> = ["StdOut=", "StdErr="]
        .into_iter()
        .filter_map(path)
        .collect();
    paths.dedup();
    JobOutput {
        paths,
        uid: uid(record),
        batch_host: field("BatchHost=").map(Into::into),
        age: age_of("StartTime=")
            .or(age_of("SubmitTime="))
            .unwrap_or(Duration::from_secs(u32::MAX.into())),
    }
}

/// None where a second such line shows that the job's owner has written one into a name or a comment.
fn uid(record: &str) -> Option<u32> {
    let mut users = record
        .lines()
        .filter_map(|it| it.trim_start().strip_prefix("UserId="));
    let (Some(user), None) = (users.next(), users.next()) else {
        return None;
    };
    user.split(['(', ')']).nth(1)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_files_are_those_of_the_wanted_task() {
        let task = |number: u32| {
            format!(
                "JobId={number} JobName=a\n   UserId=ada(1004) GroupId=ada(1004)\n   StartTime=2026-01-01T10:00:00 EndTime=Unknown\n   BatchHost=n{number}\n   \
                 StdErr=/my logs/{number}-%N.out\n   StdOut=/my logs/{number}-%N.out\n\n"
            )
        };
        let now = "2026-01-01T10:01:00Z".parse().unwrap();
        let output = parse(&(task(71) + &task(7)), "7", now, &TimeZone::UTC);
        assert_eq!(output.paths, ["/my logs/7-n7.out"]);
        assert_eq!(output.batch_host.as_deref(), Some("n7"));
        assert_eq!(output.uid, Some(1004));
        assert_eq!(output.age, Duration::from_mins(1));
    }
}
