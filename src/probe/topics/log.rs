//! From the kernel's lines to events.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use jiff::{Timestamp, Unit};

use crate::model::catalog::host::KERNEL_LOG_READ;
use crate::model::{Event, Fact, Reading, Severity, kernel_log, text};
use crate::probe::gathered::Gathered;
use crate::probe::part::Part;

/// Lines about one thing are one event while no more than this lies between them.
const BURST: Duration = Duration::from_mins(1);
const MOST_OF_ONE_THING: usize = 3;
const MOST_EVENTS: usize = 256;
/// The kernel's own limit. An OOM kill names its cgroup near the end.
const LONGEST_TEXT: usize = 1024;
/// Priorities from here on belong to programs, which may write to the log too.
const FIRST_OF_PROGRAMS: u32 = 8;

pub fn parse(gathered: &Gathered, reading: &mut Reading) {
    let evidence = gathered.evidence;
    if evidence.about(Part::Unreadable, "kernel-log").is_some() {
        let reason = if gathered.view.is_host() {
            "this login may not read the kernel's log; pass --sudo"
        } else {
            "a container may not read the kernel's log; SSH or --via debug-pod reads it"
        };
        reading.host.set(KERNEL_LOG_READ, Fact::unknown(reason));
    }
    let log = evidence.first(Part::KernelLog);
    if let Some((log, uptime)) = log.and_then(|log| Some((log, seconds(log.argument)?))) {
        reading
            .host
            .set(KERNEL_LOG_READ, Fact::present("true", "dmesg"));
        reading.vitals.events = events(&log.lines, uptime, Timestamp::now());
    }
}

pub fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.trim().parse().ok()?).ok()
}

/// `<4>[  560.827488] TEXT` from `dmesg -r`, or `4,3964,560827488,-;TEXT` from `/dev/kmsg`.
fn split(line: &str) -> Option<(u32, Duration, &str)> {
    if let Some(rest) = line.strip_prefix('<') {
        let (priority, rest) = rest.split_once(">[")?;
        let (stamp, text) = rest.split_once(']')?;
        // Some kernels name the calling thread after the time, as in `[ T1234]`.
        let caller = text.strip_prefix('[').and_then(|it| it.split_once(']'));
        return Some((
            priority.parse().ok()?,
            seconds(stamp)?,
            caller.map_or(text, |it| it.1).trim_start(),
        ));
    }
    let (head, text) = line.split_once(';').or(line.split_once(']'))?;
    let mut fields = head.split(',');
    let priority = fields.next()?.parse().ok()?;
    Some((
        priority,
        Duration::from_micros(fields.nth(1)?.parse().ok()?),
        text,
    ))
}

/// The kernel's own messages, each with its time since the boot.
fn messages(lines: &[&str]) -> Vec<(Duration, String)> {
    let mut messages: Vec<(Duration, String)> = Vec::new();
    let mut with_tenant_s_text = HashSet::new();
    for line in lines {
        let parts = split(line);
        let text = parts.map_or(*line, |(.., text)| text);
        // A lost GPU is told of in three lines, and only the first has its address.
        if let Some((_, first)) = messages.last_mut()
            && first.starts_with("NVRM: The NVIDIA GPU")
            && text.trim_start().starts_with("NVRM: fallen off the bus")
        {
            *first = format!("{first} {}", text.trim_start());
        } else if let Some((..FIRST_OF_PROGRAMS, stamp, text)) = parts {
            if !with_tenant_s_text.contains(&stamp) {
                messages.push((stamp, text.replace("\\x0a", " ")));
            }
            if text == "!" || text.contains(" in libnccl.so") {
                with_tenant_s_text.insert(stamp);
            }
        }
    }
    messages
}

struct Burst {
    /// Of its last line. The place orders lines that have one stamp.
    stamp: Duration,
    place: usize,
    event: Event,
}

pub fn events(lines: &[&str], uptime: Duration, now: Timestamp) -> Vec<Event> {
    let mut by_thing: HashMap<_, Vec<Burst>> = HashMap::new();
    let messages = messages(lines);
    for (place, (stamp, line)) in messages.iter().enumerate() {
        let Some(meaning) = kernel_log::meaning(line) else {
            continue;
        };
        let at = now.checked_sub(uptime.saturating_sub(*stamp));
        let Ok(at) = at.and_then(|at| at.round(Unit::Second)) else {
            continue;
        };
        let thing = (
            meaning.kind,
            meaning.device.clone(),
            meaning.number,
            meaning.severity,
            meaning.remedy,
            meaning.cgroup,
        );
        let bursts = by_thing.entry(thing).or_default();
        match bursts.last_mut() {
            Some(burst) if stamp.saturating_sub(burst.stamp) <= BURST => {
                (burst.stamp, burst.place, burst.event.at) = (*stamp, place, at);
                burst.event.lines += 1;
            }
            _ => {
                let event = Event {
                    at,
                    kind: meaning.kind.into(),
                    device: meaning.device,
                    text: text::abridged(line, LONGEST_TEXT).into_owned(),
                    lines: 1,
                };
                bursts.push(Burst {
                    stamp: *stamp,
                    place,
                    event,
                });
            }
        }
    }
    // A flood of lesser events must not push out a grave one.
    let mut kept = Vec::new();
    for ((kind, .., severity, _, cgroup), bursts) in by_thing {
        // What ends an event comes after it, so at the same weight it is kept whenever that is.
        let of_what_it_ends = if kind == "xid" {
            Severity::Error
        } else {
            Severity::Warning
        };
        let weight = (cgroup.is_none(), severity.unwrap_or(of_what_it_ends));
        let latest = bursts.into_iter().rev().take(MOST_OF_ONE_THING);
        kept.extend(latest.map(|burst| (weight, burst)));
    }
    kept.sort_by_key(|(weight, burst)| std::cmp::Reverse((*weight, burst.place)));
    kept.truncate(MOST_EVENTS);
    kept.sort_by_key(|(_, burst)| (burst.stamp, burst.place));
    kept.into_iter().map(|(_, burst)| burst.event).collect()
}
