//! PyTorch's Flight Recorder dumps, as pickles or as JSON.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;

use super::errand::{Errand, Printed};
use super::plain_pickle;
use crate::model::dumps::{Collective, Dump, Dumps, ProcessGroup};
use crate::model::text::abridged;
use crate::probe::part::Part;

pub(super) const SCRIPT: &str = include_str!("dumps.sh");

/// The most that is taken of one dump on a node, and how many are taken.
pub const MOST_BYTES_ON_A_NODE: usize = 4 << 20;
pub const MOST_ON_A_NODE: usize = 16;
/// In base64 these leave room for the logs in one answer.
const ALL_BYTES_ON_A_NODE: usize = 16 << 20;
/// What the script prints in place of a dump past those limits.
const PAST_LIMITS: &str = "!";
const LONGEST_NAME: usize = 100;

#[derive(Debug, thiserror::Error)]
pub enum DumpError {
    #[error("its name does not end in a rank")]
    NoRank,
    #[error(
        "a node sends 16 dumps of 4 MiB at most, and 16 MiB in all; copy them here, and pass --dumps"
    )]
    PastLimits,
    #[error(transparent)]
    Unfit(#[from] plain_pickle::Unfit),
    #[error("it is no Flight Recorder dump: {0}")]
    OtherData(String),
}

/// Adds to an errand for logs, whose age of the job it shares. `numbered` has the pid and the rank
/// of each process. A prefix may start with `~USER/`.
pub fn with_dumps<'a>(
    logs: Errand<'a>,
    numbered: &[(u32, u32)],
    prefixes: &[String],
) -> Errand<'a> {
    let numbered = numbered.iter().map(|(pid, rank)| format!("{pid} {rank}"));
    logs.reading("dumps", SCRIPT)
        .list("numbered", numbered)
        .list("dump_prefixes", prefixes)
        .set("dump_bytes", &MOST_BYTES_ON_A_NODE)
        .set("dump_room", &ALL_BYTES_ON_A_NODE)
        .set("dumps_left", &MOST_ON_A_NODE)
}

/// Each dump's path and bytes.
pub fn parse(printed: &Printed) -> Vec<Result<(String, Vec<u8>), DumpError>> {
    printed.read(|evidence| {
        let files = evidence.all(Part::Dump).map(|section| {
            if section.lines == [PAST_LIMITS] {
                return Err(DumpError::PastLimits);
            }
            let bytes = STANDARD.decode(section.lines.concat());
            Ok((section.argument.into(), bytes.unwrap_or_default()))
        });
        files.collect()
    })
}

/// The rank that ends a file's name, before an extension such as `.json`.
pub fn rank_in(name: &str) -> Option<u32> {
    let extensions = [".json", ".pkl", ".pickle"];
    let stem = extensions.iter().find_map(|it| name.strip_suffix(it));
    let mut parts = stem.unwrap_or(name).rsplit(|c: char| !c.is_ascii_digit());
    parts.next()?.parse().ok()
}

#[derive(Deserialize)]
struct Recorded {
    pg_config: BTreeMap<String, GroupConfig>,
    #[serde(default)]
    entries: Vec<Entry>,
}

impl Recorded {
    /// The name and the description of the group that all entries belong to.
    fn only_group(&self) -> Option<&(String, String)> {
        let mut groups = self.entries.iter().map(|it| &it.process_group);
        let first = groups.next()?;
        groups.all(|it| it == first).then_some(first)
    }
}

#[derive(Deserialize)]
struct GroupConfig {
    #[serde(default)]
    desc: String,
    /// A list, written as a string.
    ranks: String,
}

#[derive(Deserialize)]
struct Entry {
    /// Its name and its description.
    process_group: (String, String),
    collective_seq_id: u64,
    #[serde(default)]
    is_p2p: bool,
    profiling_name: String,
    #[serde(default)]
    input_sizes: Vec<Vec<i64>>,
    #[serde(default)]
    input_dtypes: Vec<String>,
    state: String,
    #[serde(default)]
    retired: bool,
}

impl Entry {
    fn is_finished(&self) -> bool {
        // Gloo's entries stay "scheduled", and are only retired.
        self.state == "completed" || (self.retired && self.profiling_name.starts_with("gloo:"))
    }

    fn collective(&self) -> Collective {
        let operation = self.profiling_name.rsplit(':').next().unwrap_or_default();
        let inputs = self.input_dtypes.iter().zip(&self.input_sizes);
        let inputs: Vec<String> = inputs
            .map(|(kind, size)| format!("{kind}{size:?}"))
            .collect();
        Collective {
            number: self.collective_seq_id,
            operation: short(operation),
            inputs: short(&inputs.join(", ")),
        }
    }
}

fn short(name: &str) -> String {
    abridged(name, LONGEST_NAME).into()
}

fn load(bytes: &[u8]) -> Result<Recorded, DumpError> {
    let other_data = |error: &dyn ToString| DumpError::OtherData(short(&error.to_string()));
    if bytes.trim_ascii_start().starts_with(b"{") {
        return serde_json::from_slice(bytes).map_err(|error| other_data(&error));
    }
    let plain = plain_pickle::without_references(bytes)?;
    serde_pickle::from_slice(&plain, serde_pickle::DeOptions::new())
        .map_err(|error| other_data(&error))
}

/// Takes in the file of this name. `node` is where its rank ran.
pub fn add(
    dumps: &mut Dumps,
    name: &str,
    bytes: &[u8],
    node: Option<&str>,
) -> Result<(), DumpError> {
    let rank = rank_in(name).ok_or(DumpError::NoRank)?;
    let recorded = load(bytes)?;
    for (name, config) in &recorded.pg_config {
        // Gloo leaves the name and the description of its group out of the configuration.
        let (name, purpose) = match recorded.only_group() {
            Some((name_in_entries, purpose)) if name.is_empty() => (name_in_entries, purpose),
            _ => (name, &config.desc),
        };
        let group = || ProcessGroup {
            purpose: short(purpose),
            members: serde_json::from_str(&config.ranks).unwrap_or_default(),
        };
        dumps.groups.entry(short(name)).or_insert_with(group);
    }
    let mut dump = Dump {
        node: node.map(Into::into),
        ..Dump::default()
    };
    for entry in &recorded.entries {
        let standing = dump.standings.entry(short(&entry.process_group.0));
        let standing = standing.or_default();
        // The parts of a batch of sends and receives stay "scheduled", and only the batch completes.
        if entry.is_finished() && entry.profiling_name.contains("coalesced") {
            standing.waits_for_a_peer = false;
        }
        if entry.is_p2p {
            standing.waits_for_a_peer |= !entry.is_finished();
            continue;
        }
        standing.last_entered = standing.last_entered.max(entry.collective_seq_id);
        if !entry.is_finished() && standing.unfinished.is_none() {
            standing.unfinished = Some(entry.collective());
        }
    }
    dumps.by_rank.insert(rank, dump);
    Ok(())
}
