//! The state of each GPU and of their fabric, who holds them, and kills for lack of memory.

mod fabric;
mod gpus;
mod memory;
mod users;

pub use gpus::FIELDS as GPU_FIELDS;

use super::workloads;
use crate::model::catalog::workload;
use crate::model::{Facts, Reading};
use crate::probe::gathered::Gathered;

pub const SCRIPTS: &[&str] = &[include_str!("health.sh"), include_str!("users.sh")];

pub fn parse(gathered: &Gathered, reading: &mut Reading) {
    gpus::read(gathered.evidence, reading);
    fabric::read(gathered, &mut reading.host);
    users::read(gathered.evidence, reading);
    for (group, processes) in workloads::groups(gathered.evidence).zip(&mut reading.groups) {
        let mut shared = Facts::default();
        memory::read(group, gathered.view, &mut shared);
        if let Some(channels) = fabric::imex_channels(group, "group") {
            shared.set(workload::IMEX_CHANNELS, channels);
        }
        for process in processes {
            process.facts = process.facts.overlaid(&shared);
        }
    }
}
