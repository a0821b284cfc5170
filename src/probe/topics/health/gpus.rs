//! What `nvidia-smi` says of each GPU beyond its name and versions.

use std::collections::HashMap;

use crate::model::catalog::device;
use crate::model::{DeviceKind, Fact, Key, Reading, vitals};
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
const SRAM_THRESHOLD: &str = "ecc.errors.uncorrected.aggregate.sram.thresholdExceeded";
/// GPUs before the A100 retire pages, where later ones remap rows.
const PAGES_PENDING: &str = "retired_pages.pending";
/// Its values are in docs.nvidia.com/deploy/a100-gpu-mem-error-mgmt/error-recovery-and-response-flags.html.
const RECOVERY: &str = "gpu_recovery_action";
const MIG: &str = "mig.mode.current";
const PCIE_WIDTH: &str = "pcie.link.width.current";
const PCIE_GENERATION: &str = "pcie.link.gen.current";
const USE: &str = "utilization.gpu";
const POWER: &str = "power.draw";
const TEMPERATURE: &str = "temperature.gpu";
const MARGIN: &str = "temperature.gpu.tlimit";
/// Newer drivers call it `clocks_event_reasons.active`, and still take this name.
const THROTTLE_REASONS: &str = "clocks_throttle_reasons.active";
/// NVML's words for `NVML_ERROR_GPU_IS_LOST` and `NVML_ERROR_RESET_REQUIRED`, which such a GPU gives
/// in place of values, and the recovery that each calls for.
const FAILED_STATES: [(&str, &str); 2] = [
    ("[GPU is lost]", "Reboot"),
    ("[GPU requires reset]", "Reset"),
];

const GAUGES: &[(&str, &str)] = &[
    (USE, vitals::USE),
    (POWER, vitals::POWER),
    (TEMPERATURE, vitals::TEMPERATURE),
    (MARGIN, vitals::TEMPERATURE_MARGIN),
    (THROTTLE_REASONS, vitals::THROTTLE_REASONS),
    (PCIE_GENERATION, vitals::PCIE_GENERATION),
];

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
    SRAM_THRESHOLD,
    PAGES_PENDING,
    RECOVERY,
    MIG,
    PCIE_WIDTH,
    PCIE_GENERATION,
    USE,
    POWER,
    TEMPERATURE,
    MARGIN,
    THROTTLE_REASONS,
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
            (device::GPU_RECOVERY, self.recovery()),
            (device::GPU_MIG, self.fact(MIG)),
            (
                device::PCIE_WIDTH,
                self.fact(PCIE_WIDTH).filter(|it| it.number().is_some()),
            ),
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
        let flags = [
            (REMAP_FAILURE, "failed"),
            (SRAM_THRESHOLD, "threshold"),
            (REMAP_PENDING, "pending"),
            (PAGES_PENDING, "pending"),
        ];
        let stated: Vec<(Fact, &str)> = flags
            .iter()
            .filter_map(|(field, state)| Some((self.fact(field)?, *state)))
            .collect();
        let raised = stated
            .iter()
            .find(|(flag, _)| matches!(flag.value(), Some("Yes" | "1")));
        let is_known = stated.iter().any(|(flag, _)| flag.value().is_some());
        let state = raised.map(|(_, state)| *state).or(is_known.then_some("ok"));
        (!stated.is_empty()).then(|| Fact::found(state, PROGRAM))
    }

    fn recovery(&self) -> Option<Fact> {
        let is_shown = |(state, _): &(&str, &str)| self.0.values().any(|value| value == state);
        match FAILED_STATES.into_iter().find(is_shown) {
            Some((_, recovery)) => Some(Fact::present(recovery, PROGRAM)),
            None => self.fact(RECOVERY),
        }
    }

    /// A value such as `631.95 W` without its unit and its fraction, or a mask in hexadecimal.
    fn gauge(&self, field: &str) -> Option<i64> {
        let value = self.0.get(field)?;
        match value.strip_prefix("0x") {
            Some(mask) => i64::from_str_radix(mask, 16).ok(),
            None => value.split([' ', '.']).next()?.parse().ok(),
        }
    }
}

/// `nvidia-smi` writes a bus address in upper case, with eight digits for the domain.
pub fn bus_address(written: &str) -> Option<String> {
    let (domain, rest) = written.trim().split_once(':')?;
    let domain = u32::from_str_radix(domain, 16).ok()?;
    Some(format!("{domain:04x}:{}", rest.to_lowercase()))
}

/// Whether a remapping is pending and whether one has failed, from the query that older drivers need.
fn remapped_rows<'a>(evidence: Evidence<'a>, address: &str) -> Option<[&'a str; 2]> {
    evidence.lines(Part::RemappedRows).iter().find_map(|line| {
        let [gpu, pending, failure] = line.split(", ").collect::<Vec<_>>()[..] else {
            return None;
        };
        (bus_address(gpu)? == address).then_some([pending, failure])
    })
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
        let mut line = Line(fields.iter().copied().zip(values).collect());
        let address = line.0.get(ADDRESS).and_then(|it| bus_address(it));
        if let Some([pending, failure]) =
            address.as_ref().and_then(|it| remapped_rows(evidence, it))
        {
            line.0
                .extend([(REMAP_PENDING, pending), (REMAP_FAILURE, failure)]);
        }
        let mut gpus = reading
            .devices
            .iter_mut()
            .filter(|it| it.kind == DeviceKind::Gpu);
        if let Some(gpu) = gpus.find(|gpu| Some(&gpu.id) == address.as_ref()) {
            line.facts()
                .for_each(|(key, fact)| gpu.facts.set(key, fact));
            for (field, name) in GAUGES {
                if let Some(value) = line.gauge(field) {
                    reading.vitals.set(&gpu.id, name, value);
                }
            }
        }
    }
}
