//! The verbs devices and the library without which no program opens an RDMA port.

use crate::model::catalog::{host, workload};
use crate::model::{Fact, Facts, Topic, roll_up};
use crate::probe::evidence::Evidence;
use crate::probe::gathered::Gathered;
use crate::probe::part::Part;
use crate::probe::silences::Silence;

const DEVICES: &str = "/dev/infiniband";
const SEARCH_PATH: &str = "the library search path";

fn file_names<'a>(paths: &'a [&'a str]) -> impl Iterator<Item = &'a str> {
    paths.iter().filter_map(|path| path.rsplit('/').next())
}

/// A container is shown the host's verbs devices in `/sys`, whichever it has in `/dev`.
pub fn read_host(gathered: &Gathered, facts: &mut Facts) {
    let Gathered {
        evidence, files, ..
    } = gathered;
    if !evidence.has(Part::HostVerbs) || !files.were_read {
        return;
    }
    let in_sys = files.matching("/sys/class/infiniband_verbs/", "/ibdev");
    let in_sys = roll_up::distinct(in_sys.map(|(name, adapter)| format!("{name}={adapter}")));
    let in_dev = roll_up::distinct(file_names(evidence.lines(Part::HostVerbs)));
    if in_sys.is_some() || gathered.view.is_host() {
        facts.set(
            host::RDMA_VERBS_DEVICES,
            Fact::found(in_sys.or(in_dev), DEVICES),
        );
    }
    if let Some(library) = evidence.first(Part::HostVerbsLibrary) {
        let path = library.lines.first().copied();
        facts.set(host::RDMA_VERBS_LIBRARY, Fact::found(path, "/usr/lib"));
    }
}

pub fn read_group(group: Evidence, facts: &mut Facts) {
    for (key, part, source) in [
        (
            workload::RDMA_ADAPTERS,
            Part::Adapters,
            "/sys/class/infiniband",
        ),
        (workload::RDMA_VERBS_DEVICES, Part::Verbs, DEVICES),
    ] {
        if let Some(section) = group.first(part) {
            let names = roll_up::distinct(file_names(&section.lines));
            facts.set(key, Fact::found(names, source));
        }
    }
    if let Some(library) = group.first(Part::VerbsLibrary) {
        let silence = Silence::of(group, Topic::Workloads, "network");
        let fact = match (library.lines.first(), silence) {
            (None, Some(silence)) => silence.fact(),
            (path, _) => Fact::found(path.copied(), SEARCH_PATH),
        };
        facts.set(workload::RDMA_VERBS_LIBRARY, fact);
    }
}
