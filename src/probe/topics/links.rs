//! The error counters of RDMA ports and PCIe links.

use crate::model::vitals::PCIE_ERRORS;
use crate::model::{Reading, Vitals};
use crate::probe::gathered::Gathered;
use crate::probe::part::Part;

pub fn parse(gathered: &Gathered, reading: &mut Reading) {
    for line in gathered.evidence.lines(Part::Counters) {
        take(line, &mut reading.vitals);
    }
}

fn take(line: &str, vitals: &mut Vitals) -> Option<()> {
    let (path, content) = line.rsplit_once(':')?;
    let value: i64 = content.rsplit(' ').next()?.parse().ok()?;
    match path.rsplit('/').collect::<Vec<_>>()[..] {
        ["aer_dev_fatal" | "aer_dev_nonfatal", address, ..] => {
            let so_far = vitals.now(address, PCIE_ERRORS).unwrap_or(0);
            vitals.set(address, PCIE_ERRORS, so_far.saturating_add(value));
        }
        [name, _, port, "ports", adapter, ..] => {
            vitals.set(&format!("{adapter}/{port}"), name, value);
        }
        _ => {}
    }
    Some(())
}
