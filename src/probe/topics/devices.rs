//! What is on the PCI bus, which needs no driver: GPUs, NVSwitches, TPU chips and network devices.

use std::collections::BTreeMap;

use crate::model::catalog::{device, host};
use crate::model::{Device, DeviceKind, Fact, Facts, Reading, roll_up};
use crate::probe::evidence::Evidence;
use crate::probe::gathered::Gathered;
use crate::probe::part::Part;
use crate::probe::values::counted;

pub const SOURCE: &str = "/sys/bus/pci/devices";
const NVIDIA: &str = "0x10de";
const AMD: &str = "0x1002";
const GOOGLE: &str = "0x1ae0";
const AMAZON: &str = "0x1d0f";

/// From `tpu_info/device.py` in github.com/AI-Hypercomputer/cloud-accelerator-diagnostics, and JAX's `hardware_utils.py`.
const TPU_MODELS: &[(&str, &str)] = &[
    ("0x0027", "v2/v3"),
    ("0x005e", "v4"),
    ("0x0062", "v5p"),
    ("0x0063", "v5e"),
    ("0x006f", "v6e"),
    ("0x0076", "7x"),
    ("0x007c", "8t"),
    ("0x0083", "8i"),
];

const INTERFACES: &str = "/sys/class/net";
const MTUS: &str = "/sys/class/net/*/mtu";

/// One function of a PCI device.
struct Function<'a> {
    address: &'a str,
    vendor: &'a str,
    model: &'a str,
    class: &'a str,
}

pub struct Bus<'a>(Vec<Function<'a>>);

impl<'a> Bus<'a> {
    /// None where the bus could not be seen.
    pub fn of(evidence: Evidence<'a>) -> Option<Self> {
        let lines = evidence.lines(Part::Pci);
        let function = |line: &&'a str| {
            let mut words = line.split(' ');
            Some(Function {
                address: words.next()?,
                vendor: words.next()?,
                model: words.next()?,
                class: words.next()?,
            })
        };
        lines
            .contains(&SOURCE)
            .then(|| Self(lines.iter().filter_map(function).collect()))
    }

    pub fn nvidia_gpus(&self) -> Vec<&'a str> {
        self.addresses(NVIDIA, &["0x0302", "0x0300"])
    }

    /// AMD's VGA class is left out, since its integrated graphics have that too.
    pub fn amd_gpus(&self) -> Vec<&'a str> {
        self.addresses(AMD, &["0x1200", "0x0380", "0x0302"])
    }

    fn addresses(&self, vendor: &str, classes: &[&str]) -> Vec<&'a str> {
        let is_of_class = |function: &&Function| {
            classes
                .iter()
                .any(|class| function.class.starts_with(class))
        };
        let of_vendor = self.0.iter().filter(|function| function.vendor == vendor);
        of_vendor
            .filter(is_of_class)
            .map(|function| function.address)
            .collect()
    }

    fn count(&self, is_wanted: impl Fn(&Function) -> bool) -> usize {
        self.0.iter().filter(|function| is_wanted(function)).count()
    }

    /// From 7x on, a chip has two functions in one slot.
    fn tpu_chips(&self) -> Vec<Device> {
        let mut by_slot = BTreeMap::new();
        for function in self.0.iter().filter(|function| function.vendor == GOOGLE) {
            let Some((_, model)) = TPU_MODELS.iter().find(|(id, _)| *id == function.model) else {
                continue;
            };
            let slot = function
                .address
                .rsplit_once('.')
                .map_or(function.address, |(slot, _)| slot);
            let facts = Facts::from_iter([(device::TPU_MODEL, Fact::present(*model, SOURCE))]);
            by_slot
                .entry(slot)
                .or_insert_with(|| Device::new(DeviceKind::Tpu, function.address, facts));
        }
        by_slot.into_values().collect()
    }
}

pub fn parse(gathered: &Gathered, reading: &mut Reading) {
    let Some(bus) = Bus::of(gathered.evidence) else {
        return;
    };
    let facts = &mut reading.host;
    let by_vendor = [
        ("nvidia", bus.nvidia_gpus().len()),
        ("amd", bus.amd_gpus().len()),
    ];
    let gpus = by_vendor.into_iter().find(|(_, count)| *count > 0);
    facts.set(
        host::GPU_VENDOR,
        Fact::found(gpus.map(|(vendor, _)| vendor), SOURCE),
    );
    facts.set(
        host::GPU_ON_BUS,
        counted(gpus.map_or(0, |(_, count)| count), SOURCE),
    );
    facts.set(
        host::NVSWITCH_COUNT,
        counted(bus.addresses(NVIDIA, &["0x0680"]).len(), SOURCE),
    );
    let efas =
        bus.count(|function| function.vendor == AMAZON && function.model.starts_with("0xefa"));
    facts.set(host::EFA_DEVICES, counted(efas, SOURCE));

    let chips = bus.tpu_chips();
    facts.set(host::TPU_CHIPS, counted(chips.len(), SOURCE));
    facts.set(
        host::TPU_MODEL,
        roll_up::of_devices(&chips, device::TPU_MODEL, SOURCE),
    );
    reading.devices.extend(chips);

    if gathered.files.were_read {
        read_interfaces(
            gathered,
            bus.count(|function| function.class.starts_with("0x02")),
            reading,
        );
    }
}

/// An interface that is handed to a pod leaves the host's list, but not the bus.
fn read_interfaces(gathered: &Gathered, on_bus: usize, reading: &mut Reading) {
    let interface = |(name, mtu): (&str, &str)| {
        let facts = Facts::from_iter([(device::NIC_MTU, Fact::present(mtu, MTUS))]);
        Device::new(DeviceKind::Nic, name, facts)
    };
    let interfaces: Vec<Device> = gathered
        .files
        .matching("/sys/class/net/", "/mtu")
        .map(interface)
        .collect();
    // A container with a network of its own sees none of the host's interfaces.
    let sees_interfaces = gathered.view.is_host() || !interfaces.is_empty();
    let facts = &mut reading.host;
    if on_bus > 0 && on_bus >= interfaces.len() {
        facts.set(host::NIC_COUNT, counted(on_bus, SOURCE));
    } else if sees_interfaces {
        facts.set(host::NIC_COUNT, counted(interfaces.len(), INTERFACES));
    }
    if sees_interfaces {
        facts.set(host::NIC_VISIBLE, counted(interfaces.len(), INTERFACES));
        facts.set(
            host::NIC_MTU,
            roll_up::of_devices(&interfaces, device::NIC_MTU, MTUS),
        );
        reading.devices.extend(interfaces);
    }
}
