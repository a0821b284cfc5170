//! The GPU driver. Kernel files come first; `nvidia-smi` is a health check that fills only gaps.

mod daemons;
mod gpus;
pub mod smi;

use super::devices::{self, Bus};
use super::os;
use crate::model::catalog::host;
use crate::model::{Fact, Reading, Usage, compatibility};
use crate::probe::evidence::Evidence;
use crate::probe::gathered::Gathered;
use crate::probe::part::Part;
use crate::probe::values::{counted, first_version};
use crate::probe::view::View;

const VERSION_FILE: &str = "/proc/driver/nvidia/version";

pub fn parse(gathered: &Gathered, reading: &mut Reading) {
    let evidence = gathered.evidence;
    let smi = smi::outcome(evidence, is_kept_awake(gathered, reading));
    if let Some(status) = &smi.status
        && speaks_for_host(status, gathered.view)
    {
        reading.host.set(host::NVIDIA_SMI_STATUS, status.clone());
    }
    reading.nvidia_smi.clone_from(&smi.status);
    daemons::read_fabric_manager(gathered, &mut reading.host);

    let module = os::module(gathered, "nvidia");
    let banner = evidence
        .lines(Part::Nvidia)
        .iter()
        .find_map(|line| line.strip_prefix(VERSION_FILE));
    let by_module = module
        .clone()
        .filter(|module| module.value().is_some_and(|version| version != os::LOADED));
    let by_banner = banner
        .and_then(first_version)
        .map(|version| Fact::present(version, VERSION_FILE));
    let by_smi = smi
        .gpus
        .first()
        .map(|gpu| Fact::present(gpu.driver, smi::PROGRAM));
    let Some(version) = by_module.or(by_banner).or(by_smi) else {
        if let Some(no_module) = module.filter(Fact::is_absent)
            && let Some(bus) = Bus::of(evidence)
        {
            read_without_nvidia(gathered, &bus, no_module, reading);
        }
        return;
    };

    let facts = &mut reading.host;
    facts.set(host::DRIVER_CUDA, newest_cuda(&version, evidence));
    facts.set(host::DRIVER_VERSION, version);
    if evidence.has(Part::Nvidia) {
        let flavor = banner.map(|line| {
            if line.contains("Open Kernel Module") {
                "open"
            } else {
                "proprietary"
            }
        });
        facts.set(host::DRIVER_FLAVOR, Fact::found(flavor, VERSION_FILE));
        gpus::read_nvidia(gathered, &smi.gpus, reading);
    } else if smi.status.is_some() {
        for key in [
            host::DRIVER_FLAVOR,
            host::GPU_MODEL,
            host::GPU_COUNT,
            host::GPU_VBIOS,
            host::GPU_FIRMWARE,
        ] {
            facts.set(key, Fact::unknown("the driver does not answer"));
        }
    }
}

/// Whether a daemon or a job should be keeping the GPUs initialised, so that `nvidia-smi` is quick.
fn is_kept_awake(gathered: &Gathered, reading: &Reading) -> bool {
    let users = gathered.files.get("/sys/module/nvidia_uvm/refcnt");
    let mut processes = reading.groups.iter().flatten();
    daemons::keeps_gpus_initialised(gathered)
        || users.is_some_and(|users| users != "0")
        || processes.any(|process| process.holds_device || process.usage != Usage::None)
}

/// An `nvidia-smi` that works in a container works on the host. One that fails in a workload's
/// container may have lost only that container's devices.
fn speaks_for_host(status: &Fact, view: &View) -> bool {
    match view {
        View::Host | View::HostAnd(_) => true,
        View::Lookout => status.value().is_some(),
        View::Container { .. } => status.value() == Some(smi::OK),
    }
}

fn read_without_nvidia(gathered: &Gathered, bus: &Bus, no_module: Fact, reading: &mut Reading) {
    let facts = &mut reading.host;
    for key in [host::DRIVER_FLAVOR, host::DRIVER_CUDA, host::GPU_FIRMWARE] {
        facts.set(key, Fact::absent(no_module.origin()));
    }
    let amd_gpus = bus.amd_gpus().len();
    let amdgpu = if amd_gpus > 0 {
        os::module(gathered, "amdgpu")
    } else {
        None
    };
    facts.set(host::DRIVER_VERSION, amdgpu.unwrap_or(no_module));
    facts.set(
        host::GPU_COUNT,
        counted(bus.nvidia_gpus().len() + amd_gpus, devices::SOURCE),
    );
    gpus::read_amd(gathered, bus, reading);
}

fn newest_cuda(driver: &Fact, evidence: Evidence) -> Fact {
    if let Some(cuda) = driver
        .version()
        .as_ref()
        .and_then(compatibility::driver_cuda)
    {
        return Fact::present(cuda, "the driver's branch, in NVIDIA's CUDA release notes");
    }
    match smi::banner_cuda(evidence.lines(Part::SmiBanner)) {
        Some(cuda) => Fact::present(cuda, smi::PROGRAM),
        None => Fact::unknown("this driver branch is not covered, and nvidia-smi did not say"),
    }
}
