//! Each GPU, from the driver's own files.

use std::collections::BTreeMap;

use super::smi;
use crate::model::catalog::{self, Kind, device, host};
use crate::model::{Device, DeviceKind, Fact, Facts, Key, Reading, Scope, roll_up};
use crate::probe::gathered::Gathered;
use crate::probe::part::Part;
use crate::probe::topics::devices::{Bus, SOURCE as BUS};
use crate::probe::view::View;

const FOLDER: &str = "/proc/driver/nvidia/gpus";
const INFORMATION: &str = "/proc/driver/nvidia/gpus/*/information";

/// The fields of one `information` file.
type Fields<'a> = BTreeMap<&'a str, &'a str>;

/// Until a GPU is initialised, or after it has failed, the driver prints stand-ins. They are no drift.
fn is_real(value: &str) -> bool {
    !value.contains("??") && !matches!(value, "" | "Unknown" | "N/A" | "[N/A]")
}

pub fn read_nvidia(gathered: &Gathered, listed: &[smi::Gpu], reading: &mut Reading) {
    let mut by_address: BTreeMap<&str, Fields> = BTreeMap::new();
    for line in gathered.evidence.lines(Part::Nvidia) {
        if let Some((folder, field)) = line.split_once("/information:")
            && let Some((name, value)) = field.split_once(':')
        {
            let address = folder.rsplit('/').next().unwrap_or(folder);
            by_address
                .entry(address)
                .or_default()
                .insert(name, value.trim());
        }
    }
    let has_files = !by_address.is_empty();
    by_address.retain(|_, fields| fields.get("GPU Excluded") != Some(&"Yes"));
    let mut gpus: Vec<Device> = by_address
        .iter()
        .map(|(address, fields)| nvidia_gpu(address, fields))
        .collect();

    let facts = &mut reading.host;
    facts.set(
        host::GPU_MODEL,
        rolled_up(&gpus, device::GPU_MODEL, listed.iter().map(|gpu| gpu.name)),
    );
    facts.set(
        host::GPU_VBIOS,
        rolled_up(&gpus, device::GPU_VBIOS, listed.iter().map(|gpu| gpu.vbios)),
    );
    let firmware = if gpus
        .iter()
        .any(|gpu| gpu.facts.get(device::GPU_FIRMWARE).is_known())
    {
        roll_up::of_devices(&gpus, device::GPU_FIRMWARE, INFORMATION)
    } else {
        Fact::unknown(Facts::UNINITIALISED)
    };
    facts.set(host::GPU_FIRMWARE, firmware);

    let on_bus = Bus::of(gathered.evidence).map_or(0, |bus| bus.nvidia_gpus().len());
    let (seen, source) = if has_files || listed.is_empty() {
        (gpus.len(), FOLDER)
    } else {
        (listed.len(), smi::PROGRAM)
    };
    // A container may be shown only its own GPUs.
    let is_masked = match gathered.view {
        View::Container { devices } => {
            seen == 0 || (seen as u64 <= *devices && *devices < on_bus as u64)
        }
        View::Lookout => seen == 0,
        View::Host | View::HostAnd(_) => false,
    };
    if on_bus > 0 && (is_masked || on_bus < seen) {
        facts.set(host::GPU_COUNT, Fact::present(on_bus.to_string(), BUS));
    } else {
        facts.set(host::GPU_COUNT, Fact::present(seen.to_string(), source));
    }
    if !is_masked {
        number(&mut gpus);
        let bus = Bus::of(gathered.evidence).map(|bus| bus.nvidia_gpus());
        let lost = bus
            .into_iter()
            .flatten()
            .filter(|it| has_files && !by_address.contains_key(it));
        if let Some(lost) = roll_up::distinct(lost) {
            facts.set(host::GPU_NOT_IN_DRIVER, Fact::present(lost, BUS));
        }
    }
    reading.devices.extend(gpus);
}

fn nvidia_gpu(address: &str, fields: &Fields) -> Device {
    let real = |name: &str| fields.get(name).copied().filter(|value| is_real(value));
    let stated = |name: &str| match real(name) {
        Some(value) => Fact::present(value, INFORMATION),
        None => Fact::unknown(Facts::UNINITIALISED),
    };
    // A GPU that is up and states no firmware has no GSP.
    let firmware = match (real("GPU Firmware"), real("Video BIOS")) {
        (None, Some(_)) => Fact::absent(INFORMATION),
        _ => stated("GPU Firmware"),
    };
    let facts = [
        (device::GPU_MODEL, stated("Model")),
        (device::GPU_VBIOS, stated("Video BIOS")),
        (device::GPU_FIRMWARE, firmware),
    ];
    Device::new(DeviceKind::Gpu, address, Facts::from_iter(facts))
}

/// What the driver's files state, or else what `nvidia-smi` does.
fn rolled_up<'a>(gpus: &[Device], key: &Key, by_smi: impl Iterator<Item = &'a str>) -> Fact {
    let from_files = roll_up::of_devices(gpus, key, INFORMATION);
    if from_files.value().is_some() {
        return from_files;
    }
    match roll_up::distinct(by_smi.filter(|value| is_real(value))) {
        Some(value) if catalog::row(Scope::Host, key).kind == Kind::TextInAnyCase => {
            Fact::present(value.to_lowercase(), smi::PROGRAM)
        }
        Some(value) => Fact::present(value, smi::PROGRAM),
        None => Fact::unknown(Facts::UNINITIALISED),
    }
}

/// AMD's driver states these beside each device on the bus.
pub fn read_amd(gathered: &Gathered, bus: &Bus, reading: &mut Reading) {
    let files = [
        (device::GPU_MODEL, "product_name"),
        (device::GPU_VBIOS, "vbios_version"),
    ];
    let gpu = |address: &str| {
        let facts = files.map(|(key, file)| {
            let value = gathered.files.get(&format!("{BUS}/{address}/{file}"));
            (
                key,
                Fact::found(
                    value.filter(|value| !value.is_empty()),
                    format!("{BUS}/*/{file}"),
                ),
            )
        });
        Device::new(DeviceKind::Gpu, address, Facts::from_iter(facts))
    };
    let mut gpus: Vec<Device> = bus.amd_gpus().into_iter().map(gpu).collect();
    for (key, file) in files {
        reading.host.set(
            key,
            roll_up::of_devices(&gpus, key, &format!("{BUS}/*/{file}")),
        );
    }
    number(&mut gpus);
    reading.devices.extend(gpus);
}

/// The vendors' tools count in the order of the bus.
fn number(gpus: &mut [Device]) {
    for (index, gpu) in (0..).zip(gpus) {
        gpu.index = Some(index);
    }
}
