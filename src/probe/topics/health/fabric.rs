//! The fabric manager's log, and IMEX.

use crate::model::catalog::host;
use crate::model::fabric::is_non_fatal;
use crate::model::{Fact, Facts, text};
use crate::probe::evidence::Evidence;
use crate::probe::gathered::Gathered;
use crate::probe::part::Part;

const IMEX: &str = "nvidia-imex";
const LEVELS: [&str; 3] = ["[ERROR]", "[FATAL]", "[CRITICAL]"];
const LONGEST_ERROR: usize = 200;

pub fn read(gathered: &Gathered, facts: &mut Facts) {
    let evidence = gathered.evidence;
    if let Some(log) = evidence.first(Part::FabricLog) {
        let error = gravest_since_start(&log.lines).map(|it| text::abridged(it, LONGEST_ERROR));
        facts.set(host::FABRIC_MANAGER_ERROR, Fact::found(error, log.argument));
    } else if evidence
        .about(Part::Unreadable, "fabricmanager.log")
        .is_some()
    {
        let reason = "the fabric manager's log may not be read; pass --sudo";
        facts.set(host::FABRIC_MANAGER_ERROR, Fact::unknown(reason));
    }
    if let Some(daemons) = evidence.first(Part::Daemons) {
        let is_running = daemons.lines.contains(&IMEX);
        if is_running || daemons.argument == "all" {
            facts.set(
                host::IMEX_RUNNING,
                Fact::present(is_running.to_string(), "/proc/*/comm"),
            );
        }
    }
    if let Some(channels) = imex_channels(evidence, "host") {
        facts.set(host::IMEX_CHANNELS, channels);
    }
}

/// Each line that is no error marks a start. A line is `[DATE] [LEVEL] [tid N] TEXT`.
fn gravest_since_start<'a>(lines: &[&'a str]) -> Option<&'a str> {
    let error = |line: &&'a str| {
        let (_, rest) = LEVELS.iter().find_map(|level| line.split_once(level))?;
        let rest = rest.trim();
        let after_thread = rest.strip_prefix("[tid ").and_then(|it| it.split_once(']'));
        Some(after_thread.map_or(rest, |(_, text)| text.trim()))
    };
    let newest_first = lines.iter().rev().map_while(error);
    newest_first.min_by_key(|error| is_non_fatal(error))
}

pub fn imex_channels(evidence: Evidence, whose: &str) -> Option<Fact> {
    let first = evidence.about(Part::ImexChannels, whose)?.lines.first();
    let name = first.and_then(|path| path.rsplit('/').next());
    Some(Fact::found(name, "/dev/nvidia-caps-imex-channels"))
}
