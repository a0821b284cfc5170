//! What `nvidia-smi` says of each GPU beyond its name and versions.

use std::collections::HashMap;

use crate::model::catalog::device;
use crate::model::{DeviceKind, Fact, Key, Reading, roll_up};
use crate::probe::evidence::Evidence;
use crate::probe::part::Part;
use crate::probe::topics::driver::smi::PROGRAM;

const ADDRESS: &str = "pci.bus_id";
const PERSISTENCE: &str = "persistence_mode";
const FABRIC_STATE: &str = "fabric.state";
const FABRIC_STATUS: &str = "fabric.status";
const DOMAIN: &str = "fabric.clusterUuid";
const ECC_ERRORS: &str = "ecc.errors.uncorrected.volatile.total";
const REMAP_PENDING: &str = "remapped_rows.pending";
const REMAP_FAILURE: &str = "remapped_rows.failure";

/// The script drops each one that a driver does not know.
pub const FIELDS: &[&str] = &[
    ADDRESS,
    PERSISTENCE,
    FABRIC_STATE,
    FABRIC_STATUS,
    DOMAIN,
    ECC_ERRORS,
    REMAP_PENDING,
    REMAP_FAILURE,
];

/// One GPU's line, by field.
struct Line<'a>(HashMap<&'a str, &'a str>);

impl Line<'_> {
    /// None where the driver lacks the field, or could not say. Absent where the GPU has no such thing.
    fn fact(&self, field: &str) -> Option<Fact> {
        match self.0.get(field)?.trim_matches(['[', ']']) {
            "N/A" | "" | "Not Supported" => Some(Fact::absent(PROGRAM)),
            _ if self.0[field].starts_with('[') => None,
            value => Some(Fact::present(value, PROGRAM)),
        }
    }

    fn facts(&self) -> impl Iterator<Item = (&'static Key, Fact)> {
        let is_zero = |uuid: &str| uuid.chars().all(|it| matches!(it, '0' | '-'));
        let domain = self
            .fact(DOMAIN)
            .map(|it| Fact::found(it.value().filter(|it| !is_zero(it)), PROGRAM));
        let facts = [
            (device::GPU_PERSISTENCE, self.fact(PERSISTENCE)),
            (device::GPU_FABRIC, self.fabric()),
            (device::GPU_NVLINK_DOMAIN, domain),
            (device::GPU_ECC_ERRORS, self.fact(ECC_ERRORS)),
            (device::GPU_REMAPPING, self.remapping()),
        ];
        facts
            .into_iter()
            .filter_map(|(key, fact)| Some((key, fact?)))
    }

    /// A GPU whose joining has failed has completed it too, and only its status tells.
    fn fabric(&self) -> Option<Fact> {
        let state = self.fact(FABRIC_STATE)?;
        let status = self.fact(FABRIC_STATUS);
        match (state.value(), status.as_ref().and_then(Fact::value)) {
            (Some("Completed"), Some(why)) if why != "Success" => {
                Some(Fact::present(format!("failed: {why}"), PROGRAM))
            }
            _ => Some(state),
        }
    }

    fn remapping(&self) -> Option<Fact> {
        let (pending, failure) = (self.fact(REMAP_PENDING)?, self.fact(REMAP_FAILURE)?);
        let is_so = |flag: &Fact| matches!(flag.value(), Some("Yes" | "1"));
        let state = if is_so(&failure) {
            Some("failed")
        } else if is_so(&pending) {
            Some("pending")
        } else {
            pending.value().map(|_| "ok")
        };
        Some(Fact::found(state, PROGRAM))
    }
}

/// `nvidia-smi` writes a bus address in upper case, with eight digits for the domain.
pub fn bus_address(written: &str) -> Option<String> {
    let (domain, rest) = written.trim().split_once(':')?;
    let domain = u32::from_str_radix(domain, 16).ok()?;
    Some(format!("{domain:04x}:{}", rest.to_lowercase()))
}

pub fn read(evidence: Evidence, reading: &mut Reading) {
    let Some(fields) = evidence.first(Part::SmiFields) else {
        return;
    };
    let fields: Vec<&str> = fields.argument.split(',').collect();
    for line in evidence.lines(Part::Smi) {
        let values: Vec<&str> = line.split(',').map(str::trim).collect();
        if values.len() != fields.len() {
            continue;
        }
        let line = Line(fields.iter().copied().zip(values).collect());
        let address = line.0.get(ADDRESS).and_then(|it| bus_address(it));
        let mut gpus = reading
            .devices
            .iter_mut()
            .filter(|it| it.kind == DeviceKind::Gpu);
        if let Some(gpu) = gpus.find(|gpu| Some(&gpu.id) == address.as_ref()) {
            line.facts()
                .for_each(|(key, fact)| gpu.facts.set(key, fact));
        }
    }
    for key in device::OF_NVIDIA_SMI {
        if reading.devices.iter().any(|it| it.facts.lists(key)) {
            reading
                .host
                .set(*key, roll_up::of_devices(&reading.devices, key, PROGRAM));
        }
    }
}
