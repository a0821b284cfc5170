//! One stored run. Its summary lies in the gzip header, so that a list of runs unpacks none of them.

use std::collections::HashSet;
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use flate2::read::{GzDecoder, MultiGzDecoder};
use flate2::{Compression, GzBuilder};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::input;
use crate::model::text::abridged;
use crate::model::{Facts, Report, Snapshot, Topic, nodeset};
use crate::report::{json, phrases};

pub(super) const EXTENSION: &str = ".json.gz";
/// A gzip header has room for 64 KiB.
const LONGEST_NODE_SET: usize = 32_000;
const LONGEST_TEXT: usize = 1_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    pub at: Timestamp,
    pub cluster: String,
    pub status: String,
    pub verdict: String,
    pub command: String,
    pub nodes: usize,
    /// The nodes that answered. None where they do not fold into the header.
    node_set: Option<String>,
    /// Whether it holds every workload of its nodes.
    pub(super) is_whole: bool,
    /// Equal for runs that read and found the same.
    pub(super) digest: u64,
}

#[derive(Clone, Debug)]
pub struct StoredRun {
    pub path: PathBuf,
    pub summary: Summary,
    pub bytes: u64,
    /// The last time that a run found the same.
    pub confirmed: SystemTime,
}

impl Summary {
    pub(super) fn of(report: &Report) -> Self {
        let node_set = nodeset::fold(report.answered().map(|node| &node.name));
        let is_of_some_jobs = report.focus.is_some() || report.cluster.namespace.is_some();
        Self {
            at: report.generated_at,
            cluster: abridged(&report.cluster.name, LONGEST_TEXT).into(),
            status: report.status.name().into(),
            verdict: abridged(&phrases::verdict(report), LONGEST_TEXT).into(),
            command: abridged(&report.command, LONGEST_TEXT).into(),
            nodes: report.nodes.len(),
            node_set: (node_set.len() <= LONGEST_NODE_SET).then_some(node_set),
            is_whole: report.topics.contains(Topic::Workloads) && !is_of_some_jobs,
            digest: digest(report),
        }
    }

    pub(super) fn may_hold_any(&self, wanted: &HashSet<&str>) -> bool {
        match self.node_set.as_deref().map(nodeset::expand) {
            Some(Ok(names)) => names.iter().any(|name| wanted.contains(name.as_str())),
            _ => true,
        }
    }
}

/// Times, counters and the wording of failures change from run to run, and are no news.
fn digest(report: &Report) -> u64 {
    let hash_facts = |facts: &Facts, hasher: &mut DefaultHasher| {
        for (key, fact) in facts.iter() {
            (key, fact.value(), fact.is_known()).hash(hasher);
        }
    };
    let hasher = &mut DefaultHasher::new();
    for node in &report.nodes {
        (&node.name, &node.machine_type).hash(hasher);
        hash_facts(&node.facts, hasher);
        for device in node.devices.iter() {
            device.id.hash(hasher);
            hash_facts(&device.facts, hasher);
        }
        for event in &node.vitals.events {
            event.text.hash(hasher);
        }
        for workload in &node.read.workloads {
            (workload.id(), workload.ranks()).hash(hasher);
            hash_facts(&workload.facts, hasher);
        }
    }
    for job in &report.jobs {
        (&job.id, job.state.name()).hash(hasher);
    }
    // The other findings follow from the facts, and from flags that are no part of what was read.
    for finding in report.findings.iter().filter(|it| it.fact.is_none()) {
        (&finding.id, &finding.nodes).hash(hasher);
    }
    hasher.finish()
}

pub(super) fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let listed = folder.read_dir().into_iter().flatten().flatten();
    listed.map(|entry| entry.path())
}

pub(super) fn write(file: &File, summary: &Summary, report: &Report) -> io::Result<()> {
    let header = GzBuilder::new().comment(serde_json::to_vec(summary)?);
    let mut packed = io::BufWriter::new(header.write(file, Compression::fast()));
    json::write(report, &mut packed)?;
    packed.flush()?;
    packed.into_inner()?.finish()?.sync_all()
}

impl StoredRun {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let metadata = path.metadata()?;
        let damaged = || io::Error::other("it is damaged");
        if !metadata.is_file() {
            return Err(damaged());
        }
        let decoder = GzDecoder::new(File::open(path)?);
        let comment = decoder.header().and_then(|header| header.comment());
        Ok(Self {
            path: path.into(),
            summary: comment
                .and_then(|it| serde_json::from_slice(it).ok())
                .ok_or_else(damaged)?,
            bytes: metadata.len(),
            confirmed: metadata.modified()?,
        })
    }

    /// Whether all of it unpacks, and fits its checksum.
    pub(super) fn is_intact(&self) -> bool {
        let unpack = |file| {
            io::copy(
                &mut MultiGzDecoder::new(file).take(json::MAX_BYTES),
                &mut io::sink(),
            )
        };
        File::open(&self.path).and_then(unpack).is_ok()
    }

    pub(super) fn snapshot(&self) -> io::Result<Snapshot> {
        let text = input::unpack(File::open(&self.path)?, json::MAX_BYTES)?;
        json::read("its report", &text).map_err(io::Error::other)
    }
}
