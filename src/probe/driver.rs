//! The GPU driver and its GPUs. Kernel files come first; `nvidia-smi` is a health check that fills only gaps.

use super::devices::{self, Gpus};
use super::evidence::{Evidence, Files};
use super::{View, counted, distinct, first_version, os};
use crate::model::{Fact, Facts, Scope, catalog, compatibility};

const VERSION_FILE: &str = "/proc/driver/nvidia/version";
const INFORMATION: &str = "/proc/driver/nvidia/gpus/*/information";
const SMI: &str = "nvidia-smi";
/// Its exit code for a corrupt infoROM, which leaves the output valid.
const INFOROM_WARNING: &str = "14";

/// Returns how `nvidia-smi` did, which inside a workload's container is not the host's fact.
pub fn read(
    evidence: &Evidence,
    files: &Files,
    bus: Option<&Gpus>,
    view: &View,
    facts: &mut Facts,
) -> Option<Fact> {
    let (status, rows) = smi(evidence);
    // One that works in a container works on the host. One that fails there may have lost only the container's devices.
    let speaks_for_host = |status: &Fact| {
        view.is_host()
            || status
                .value()
                .is_some_and(|how| how == "ok" || *view == View::Lookout)
    };
    if let Some(status) = status.clone().filter(speaks_for_host) {
        facts.set("nvidia_smi.status", status);
    }
    let nvidia = evidence
        .first("nvidia")
        .map(|section| section.lines.as_slice());
    let banner = nvidia
        .unwrap_or_default()
        .iter()
        .find_map(|line| line.strip_prefix(VERSION_FILE));
    let module =
        os::module(evidence, files, "nvidia").filter(|module| module.value() != Some("loaded"));
    let version = (module.clone().filter(|module| module.value().is_some()))
        .or_else(|| Some(Fact::present(first_version(banner?)?, VERSION_FILE)))
        .or_else(|| Some(Fact::present(rows.first()?[1], SMI)));

    match (version, module, bus) {
        (Some(version), ..) => {
            facts.set("driver.cuda", newest_cuda(&version, evidence));
            facts.set("driver.version", version);
            if let Some(lines) = nvidia {
                let flavor = banner.map(|line| {
                    if line.contains("Open Kernel Module") {
                        "open"
                    } else {
                        "proprietary"
                    }
                });
                facts.set("driver.flavor", Fact::found(flavor, VERSION_FILE));
                read_gpus(lines, &rows, bus, view, facts);
            } else if status.as_ref().is_some_and(Fact::is_known) {
                for key in [
                    "driver.flavor",
                    "gpu.model",
                    "gpu.count",
                    "gpu.vbios",
                    "gpu.firmware",
                ] {
                    facts.set(key, Fact::unknown("the driver does not answer"));
                }
            }
        }
        (None, Some(no_module), Some(bus)) => {
            read_without_nvidia(evidence, files, bus, no_module, facts)
        }
        _ => {}
    }
    status
}

fn read_without_nvidia(
    evidence: &Evidence,
    files: &Files,
    bus: &Gpus,
    no_module: Fact,
    facts: &mut Facts,
) {
    for key in ["driver.flavor", "driver.cuda", "gpu.firmware"] {
        facts.set(key, Fact::absent(no_module.origin()));
    }
    let amdgpu = os::module(evidence, files, "amdgpu").filter(|_| bus.amd > 0);
    facts.set("driver.version", amdgpu.unwrap_or(no_module));
    facts.set("gpu.count", counted(bus.nvidia + bus.amd, devices::SOURCE));
    for (key, file) in [
        ("gpu.model", "/product_name"),
        ("gpu.vbios", "/vbios_version"),
    ] {
        let values = files
            .matching(devices::SOURCE, file)
            .map(|(_, value)| value)
            .filter(|value| !value.is_empty());
        facts.set(
            key,
            Fact::found(distinct(values), format!("{}/*{file}", devices::SOURCE)),
        );
    }
}

fn read_gpus(
    lines: &[&str],
    rows: &[[&str; 3]],
    bus: Option<&Gpus>,
    view: &View,
    facts: &mut Facts,
) {
    let field = |name: &str| -> Vec<&str> {
        let fields = lines
            .iter()
            .filter_map(|line| line.split_once("/information:")?.1.split_once(':'));
        fields
            .filter(|(key, _)| *key == name)
            .map(|(_, value)| value.trim())
            .collect()
    };
    // Until a GPU is initialised, or after it has failed, the driver prints stand-ins. They are no drift.
    let is_real =
        |value: &&str| !value.contains("??") && !matches!(*value, "" | "Unknown" | "N/A" | "[N/A]");
    for (key, name, column) in [("gpu.model", "Model", 0), ("gpu.vbios", "Video BIOS", 2)] {
        let as_kernel = |value: String| {
            if (catalog::row(Scope::Host, key).kind == catalog::Kind::TextInAnyCase) {
                value.to_lowercase()
            } else {
                value
            }
        };
        let fact = (distinct(field(name).into_iter().filter(is_real))
            .map(|value| Fact::present(value, INFORMATION)))
        .or_else(|| {
            Some(Fact::present(
                as_kernel(distinct(
                    rows.iter().map(|row| row[column]).filter(is_real),
                )?),
                SMI,
            ))
        });
        facts.set(
            key,
            fact.unwrap_or_else(|| Fact::unknown("the driver has not initialised a GPU")),
        );
    }
    let firmware = distinct(field("GPU Firmware").into_iter().filter(is_real));
    let uninitialised = firmware.is_none() && !field("Video BIOS").iter().any(is_real);
    let unknown = Fact::unknown("the driver has not initialised a GPU");
    facts.set(
        "gpu.firmware",
        if uninitialised {
            unknown
        } else {
            Fact::found(firmware, INFORMATION)
        },
    );

    let excluded = field("GPU Excluded")
        .iter()
        .filter(|value| **value == "Yes")
        .count();
    let (mut count, mut source) = (
        field("Model").len().saturating_sub(excluded),
        "/proc/driver/nvidia/gpus",
    );
    if field("Model").is_empty() && !rows.is_empty() {
        (count, source) = (rows.len(), SMI);
    }
    let on_bus = bus.map_or(0, |bus| bus.nvidia);
    // A container may be shown only its own GPUs.
    let is_masked = match view {
        View::Container { devices } => {
            count as u64 <= *devices && *devices < on_bus as u64 || count == 0
        }
        View::Lookout => count == 0,
        _ => false,
    };
    if on_bus > 0 && (is_masked || on_bus < count) {
        (count, source) = (on_bus, devices::SOURCE);
    }
    facts.set("gpu.count", Fact::present(count.to_string(), source));
}

fn newest_cuda(driver: &Fact, evidence: &Evidence) -> Fact {
    if let Some(cuda) = driver
        .version()
        .as_ref()
        .and_then(compatibility::driver_cuda)
    {
        return Fact::present(cuda, "the driver's branch, in NVIDIA's CUDA release notes");
    }
    let stated = evidence
        .first("smi-banner")
        .and_then(|section| banner_cuda(&section.lines));
    stated.map_or_else(
        || Fact::unknown("this driver branch is not covered, and nvidia-smi did not say"),
        |cuda| Fact::present(cuda, SMI),
    )
}

pub fn banner_cuda<'a>(lines: &[&'a str]) -> Option<&'a str> {
    lines
        .iter()
        .find_map(|line| first_version(line.split_once("CUDA")?.1.split_once("Version")?.1))
}

/// Its status, if that is known, and its rows of name, driver and video BIOS.
fn smi<'a>(evidence: &Evidence<'a>) -> (Option<Fact>, Vec<[&'a str; 3]>) {
    let program = evidence
        .first("asking-smi")
        .map_or(SMI, |section| section.argument);
    let failed = |how: &str| (Some(Fact::present(how, program)), Vec::new());
    if let Some(section) = evidence.first("smi") {
        return match smi_rows(section.argument, &section.lines) {
            Ok(rows) => (Some(Fact::present("ok", program)), rows),
            Err(how) => failed(&how),
        };
    }
    if evidence.first("stuck").is_some() {
        failed("hangs: an earlier call is still stuck in the driver")
    } else if evidence.was_late("read_driver") {
        failed(if evidence.first("asking-smi").is_some() {
            "hangs: no answer in 5 s"
        } else {
            "hangs: the driver's own files do not answer"
        })
    } else {
        let finished = evidence
            .all("finished")
            .any(|section| section.argument == "read_driver");
        (
            finished.then(|| Fact::absent("not installed, or no GPU is open to the probe")),
            Vec::new(),
        )
    }
}

pub fn smi_rows<'a>(exit_code: &str, lines: &[&'a str]) -> Result<Vec<[&'a str; 3]>, String> {
    let row = |line: &&'a str| -> Option<[&'a str; 3]> {
        let fields: Vec<&str> = line.split(", ").map(str::trim).collect();
        let is_version = |text: &str| first_version(text) == Some(text);
        (fields.len() >= 3 && fields[1..].iter().any(|field| is_version(field)))
            .then(|| [fields[0], fields[1], fields[2]])
    };
    let rows: Vec<[&str; 3]> = lines.iter().filter_map(row).collect();
    // It reports some failures on stdout and exits 0, so the shape of the output counts too.
    let is_failure = |line: &&&str| {
        [
            "Unable to",
            "Failed to",
            "No devices",
            "NVIDIA-SMI has failed",
        ]
        .iter()
        .any(|start| line.starts_with(start))
    };
    let complaint = lines.iter().find(is_failure);
    if complaint.is_none() && !rows.is_empty() && matches!(exit_code, "0" | INFOROM_WARNING) {
        return Ok(rows);
    }
    let message = complaint
        .or_else(|| lines.iter().find(|line| row(line).is_none()))
        .unwrap_or(&"no message");
    Err(format!(
        "exit {exit_code}: {}",
        message.chars().take(160).collect::<String>().trim()
    ))
}
