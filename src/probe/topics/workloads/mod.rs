//! The processes that use an accelerator, each with its own facts. `fleet` decides which are ranks.

pub mod cgroup;
pub mod environment;
mod group;
mod launch;
mod loaded;
mod mappings;
pub mod processes;
mod python;
mod silent_mounts;
pub mod sockets;

use crate::model::Reading;
use crate::probe::evidence::Evidence;
use crate::probe::gathered::Gathered;
use crate::probe::part::Part;
use processes::ProcessTable;

pub const SCRIPTS: &[&str] = &[
    include_str!("lists.sh"),
    include_str!("launch.sh"),
    include_str!("environment.sh"),
    include_str!("sockets.sh"),
    include_str!("python.sh"),
    include_str!("loaded.sh"),
    include_str!("group.sh"),
    include_str!("processes.sh"),
];

/// The sections of each group, in the order of a reading's groups. One without its end marker was
/// cut short, or its first process ended while it was read.
pub fn groups(evidence: Evidence<'_>) -> impl Iterator<Item = Evidence<'_>> {
    let parts = evidence.0.split(|section| section.part == Part::Workload);
    parts.skip(1).filter_map(|sections| {
        let end = sections
            .iter()
            .position(|it| it.part == Part::WorkloadEnd)?;
        Some(Evidence(&sections[..end]))
    })
}

pub fn parse(gathered: &Gathered, reading: &mut Reading) {
    let evidence = gathered.evidence;
    let table = ProcessTable::parse(evidence);
    let read = |group| group::read(gathered, group, &table);
    reading.groups = groups(evidence).map(read).collect();
    let gpus_are_idle = gathered.files.get("/sys/module/nvidia_uvm/refcnt") == Some("0");
    reading.hidden_processes = table.any_denied() && !gpus_are_idle;
    reading.denied_containers = table.denied_containers(gathered.view);
    if !evidence.has(Part::Workloads) {
        reading.unfinished = Some(gathered.why_unseen.into());
    }
}
