//! What is on the PCI bus, which needs no driver: GPUs, NVSwitches, TPU chips and network devices.

use std::collections::BTreeSet;

use super::evidence::{Evidence, Files};
use super::{View, counted, distinct};
use crate::model::{Fact, Facts};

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

pub struct Gpus {
    pub nvidia: usize,
    pub amd: usize,
}

struct Device<'a> {
    address: &'a str,
    vendor: &'a str,
    model: &'a str,
    class: &'a str,
}

impl Device<'_> {
    fn is(&self, vendor: &str, classes: &[&str]) -> bool {
        self.vendor == vendor && classes.iter().any(|class| self.class.starts_with(class))
    }

    fn tpu_model(&self) -> Option<&'static str> {
        TPU_MODELS
            .iter()
            .find(|(id, _)| self.vendor == GOOGLE && *id == self.model)
            .map(|(_, name)| *name)
    }
}

pub fn read(evidence: &Evidence, files: &Files, view: &View, facts: &mut Facts) -> Option<Gpus> {
    let section = evidence
        .first("pci")
        .filter(|section| section.lines.contains(&SOURCE))?;
    let devices: Vec<Device> = (section.lines.iter())
        .filter_map(|line| {
            let mut words = line.split(' ');
            Some(Device {
                address: words.next()?,
                vendor: words.next()?,
                model: words.next()?,
                class: words.next()?,
            })
        })
        .collect();
    let count =
        |wanted: &dyn Fn(&Device) -> bool| devices.iter().filter(|device| wanted(device)).count();

    let gpus = Gpus {
        nvidia: count(&|device| device.is(NVIDIA, &["0x0302", "0x0300"])),
        // Not AMD's VGA class, which its integrated graphics have too.
        amd: count(&|device| device.is(AMD, &["0x1200", "0x0380", "0x0302"])),
    };
    let vendor = [("nvidia", gpus.nvidia), ("amd", gpus.amd)]
        .into_iter()
        .find(|(_, count)| *count > 0);
    facts.set(
        "gpu.vendor",
        Fact::found(vendor.map(|(name, _)| name), SOURCE),
    );
    facts.set(
        "gpu.on_bus",
        counted(vendor.map_or(0, |(_, count)| count), SOURCE),
    );
    facts.set(
        "nvswitch.count",
        counted(count(&|device| device.is(NVIDIA, &["0x0680"])), SOURCE),
    );
    facts.set(
        "efa.devices",
        counted(
            count(&|device| device.vendor == AMAZON && device.model.starts_with("0xefa")),
            SOURCE,
        ),
    );

    // From 7x on, a chip has two functions at one address.
    let tpus = devices.iter().filter(|device| device.tpu_model().is_some());
    let chips: BTreeSet<&str> = tpus
        .map(|device| {
            device
                .address
                .rsplit_once('.')
                .map_or(device.address, |(slot, _)| slot)
        })
        .collect();
    facts.set("tpu.chips", counted(chips.len(), SOURCE));
    facts.set(
        "tpu.model",
        Fact::found(
            distinct(devices.iter().filter_map(Device::tpu_model)),
            SOURCE,
        ),
    );

    if files.was_read {
        read_interfaces(
            files,
            count(&|device| device.class.starts_with("0x02")),
            view,
            facts,
        );
    }
    Some(gpus)
}

/// An interface that is handed to a pod leaves the host's list, but not the bus.
fn read_interfaces(files: &Files, on_bus: usize, view: &View, facts: &mut Facts) {
    let mtus: Vec<&str> = files
        .matching("/sys/class/net/", "/mtu")
        .map(|(_, mtu)| mtu)
        .collect();
    if view.is_host() || on_bus > 0 || !mtus.is_empty() {
        let (count, source) = if on_bus > 0 && on_bus >= mtus.len() {
            (on_bus, SOURCE)
        } else {
            (mtus.len(), "/sys/class/net")
        };
        facts.set("nic.count", counted(count, source));
    }
    if view.is_host() || !mtus.is_empty() {
        facts.set("nic.visible", counted(mtus.len(), "/sys/class/net"));
        facts.set(
            "nic.mtu",
            Fact::found(distinct(mtus), "/sys/class/net/*/mtu"),
        );
    }
}
