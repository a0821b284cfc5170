//! What decides a rank's way to other nodes. `model::network` works the way out.

mod acs;
mod addresses;
mod gids;
mod listeners;
mod verbs;

use super::workloads;
use crate::model::catalog::workload;
use crate::model::{Facts, Reading};
use crate::probe::gathered::Gathered;
use crate::probe::part::Part;
use listeners::Listeners;

pub const SCRIPTS: &[&str] = &[include_str!("network.sh"), include_str!("namespace.sh")];

pub fn parse(gathered: &Gathered, reading: &mut Reading) {
    verbs::read_host(gathered, &mut reading.host);
    acs::read(gathered, reading);
    let gid_tables = gids::tables(&gathered.files, &reading.devices);
    for (group, processes) in workloads::groups(gathered.evidence).zip(&mut reading.groups) {
        let mut shared = Facts::default();
        addresses::read(group, &mut shared);
        listeners::read_host_name(group, &mut shared);
        verbs::read_group(group, &mut shared);
        // Some drivers show each reader only the GIDs of its own network namespace.
        if let Some(tables) = &gid_tables
            && group.has(Part::SharesNetwork)
        {
            shared.set(workload::RDMA_GID_TABLES, tables.clone());
        }
        let listeners = Listeners::of(group);
        let is_elsewhere = |pid: u32| group.about(Part::OtherNetwork, &pid.to_string()).is_some();
        for process in processes.iter_mut().filter(|it| !is_elsewhere(it.pid)) {
            process.facts = process.facts.overlaid(&shared);
            listeners.read(process.pid, &mut process.facts);
        }
    }
}
