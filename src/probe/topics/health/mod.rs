//! The state of each GPU and of their fabric, who holds them, and kills for lack of memory.

mod fabric;
pub mod gpus;
mod limits;
mod nvlinks;
mod sysfs;
mod users;

pub use gpus::FIELDS as GPU_FIELDS;

use super::driver::smi;
use super::workloads;
use crate::model::catalog::{device, workload};
use crate::model::{Counters, Fact, Facts, Reading, roll_up};
use crate::probe::gathered::Gathered;
use crate::probe::part::Part;

pub const SCRIPTS: &[&str] = &[include_str!("health.sh"), include_str!("users.sh")];

pub fn parse(gathered: &Gathered, reading: &mut Reading) {
    sysfs::read(gathered, reading);
    gpus::read(gathered.evidence, reading);
    users::read(gathered.evidence, reading);
    nvlinks::read(gathered.evidence, reading);
    for key in device::OF_NVIDIA_SMI {
        if reading.devices.iter().any(|it| it.facts.lists(key)) {
            let fact = roll_up::of_devices(&reading.devices, key, smi::PROGRAM);
            reading.host.set(*key, fact);
        }
    }
    if gathered.evidence.has(Part::AskingLinks) && !gathered.evidence.has(Part::Nvlinks) {
        let reason = "nvidia-smi gave no answer in time; raise --timeout";
        reading.host.set(device::GPU_NVLINKS, Fact::unknown(reason));
    }
    fabric::read(gathered, &mut reading.host);
    for (group, processes) in workloads::groups(gathered.evidence).zip(&mut reading.groups) {
        let mut shared = Facts::default();
        let mut counters = Counters::default();
        limits::read(group, gathered.view, &mut shared, &mut counters);
        if let Some(channels) = fabric::imex_channels(group, "group") {
            shared.set(workload::IMEX_CHANNELS, channels);
        }
        for process in processes {
            process.facts = process.facts.overlaid(&shared);
            process.counters = counters.clone();
        }
    }
}
