//! What sysfs shows of any accelerator and NIC: its PCIe link, and an AMD GPU's memory errors.

use crate::model::catalog::device::{GPU_ECC_ERRORS, PCIE_WIDTH, RDMA_BUS_ADDRESS};
use crate::model::vitals::PCIE_GENERATION;
use crate::model::{DeviceKind, Fact, Reading};
use crate::probe::gathered::Gathered;
use crate::probe::part::Part;
use crate::probe::topics::{devices, log};

/// The speeds of the generations, in GT/s.
const SPEEDS: [&str; 6] = ["2", "5", "8", "16", "32", "64"];

pub fn read(gathered: &Gathered, reading: &mut Reading) {
    let files = &gathered.files;
    let uptime = files
        .get("/proc/uptime")
        .and_then(|it| log::seconds(it.split(' ').next()?));
    reading.vitals.uptime = uptime.unwrap_or_default();
    reading.vitals.boot_id = files.get("/proc/sys/kernel/random/boot_id").map(Into::into);

    let nics = gathered.evidence.lines(Part::NicAddresses);
    for device in &mut reading.devices {
        let folder = match device.kind {
            DeviceKind::Gpu | DeviceKind::Tpu => format!("{}/{}", devices::SOURCE, device.id),
            DeviceKind::RdmaPort => {
                let nic = format!("/sys/class/infiniband/{}", device.adapter());
                let address = nics
                    .iter()
                    .find_map(|line| line.strip_prefix(&nic)?.strip_prefix(' '));
                if let Some(address) = address.filter(|it| it.contains(':')) {
                    device.facts.set(
                        RDMA_BUS_ADDRESS,
                        Fact::present(address, "/sys/class/infiniband/*/device"),
                    );
                }
                format!("{nic}/device")
            }
            DeviceKind::Nic => continue,
        };
        let file = |name: &str| files.get(&format!("{folder}/{name}"));
        // A virtual function has no link of its own, and states 0 or 255.
        if let Some(lanes) =
            file("current_link_width").filter(|it| matches!(it.parse(), Ok(1..=32)))
        {
            device
                .facts
                .set(PCIE_WIDTH, Fact::present(lanes, "current_link_width"));
        }
        let speed = file("current_link_speed").and_then(|it| it.split([' ', '.']).next());
        if let Some((generation, _)) = (1..).zip(SPEEDS).find(|(_, it)| Some(*it) == speed) {
            reading.vitals.set(&device.id, PCIE_GENERATION, generation);
        }
        if let Some(count) = file("ras/umc_err_count").and_then(|it| it.strip_prefix("ue: ")) {
            device
                .facts
                .set(GPU_ECC_ERRORS, Fact::present(count, "ras/umc_err_count"));
        }
    }
}
