//! What `nvidia-smi` printed, or how it failed to.

use crate::model::Fact;
use crate::probe::evidence::Evidence;
use crate::probe::part::Part;
use crate::probe::step::Step;
use crate::probe::values::first_version;

pub const PROGRAM: &str = "nvidia-smi";
pub const OK: &str = "ok";
/// Its exit code for a corrupt infoROM, which leaves the output valid.
const INFOROM_WARNING: &str = "14";
const NO_DEVICES: &str = "No devices";
const COMPLAINTS: &[&str] = &[
    "Unable to",
    "Failed to",
    NO_DEVICES,
    "NVIDIA-SMI has failed",
];

/// The columns that `driver.sh` asks for.
#[derive(Debug)]
pub struct Gpu<'a> {
    pub name: &'a str,
    pub driver: &'a str,
    pub vbios: &'a str,
}

#[derive(Debug, thiserror::Error)]
#[error("exit {exit_code}: {message}")]
pub struct Complaint {
    exit_code: String,
    message: String,
}

pub struct Outcome<'a> {
    /// None where the output does not tell.
    pub status: Option<Fact>,
    pub gpus: Vec<Gpu<'a>>,
}

pub fn outcome(evidence: Evidence<'_>) -> Outcome<'_> {
    let asking = evidence.first(Part::AskingSmi);
    let program = asking.map_or(PROGRAM, |section| section.argument);
    let not_run = Fact::absent("not installed, or no GPU is open to the probe");
    let status = if let Some(section) = evidence.first(Part::Smi) {
        match parse_gpus(section.argument, &section.lines) {
            Ok(gpus) => {
                return Outcome {
                    status: Some(Fact::present(OK, program)),
                    gpus,
                };
            }
            // A login that Slurm has adopted sees only its job's GPUs, which may be none.
            Err(complaint)
                if complaint.message.starts_with(NO_DEVICES) && is_in_slurm_step(evidence) =>
            {
                Some(not_run)
            }
            Err(complaint) => Some(Fact::present(complaint.to_string(), program)),
        }
    } else if evidence.has(Part::Stuck) {
        Some(Fact::present(
            "hangs: an earlier call is still stuck in the driver",
            program,
        ))
    } else if evidence.was_late(Step::Driver) && asking.is_some() {
        Some(Fact::present(
            format!("hangs: no answer in {} s", Step::DRIVER_SECONDS),
            program,
        ))
    } else if evidence.was_late(Step::Driver) {
        Some(Fact::present(
            "hangs: the driver's own files do not answer",
            program,
        ))
    } else if evidence.has_finished(Step::Driver) {
        Some(not_run)
    } else {
        None
    };
    Outcome {
        status,
        gpus: Vec::new(),
    }
}

fn is_in_slurm_step(evidence: Evidence) -> bool {
    let mut cgroups = evidence.lines(Part::OwnCgroup).iter();
    cgroups.any(|line| {
        line.split_once("slurm")
            .is_some_and(|(_, rest)| rest.contains("/step_"))
    })
}

/// It reports some failures on stdout and exits 0, so the shape of the output counts too.
pub fn parse_gpus<'a>(exit_code: &str, lines: &[&'a str]) -> Result<Vec<Gpu<'a>>, Complaint> {
    let gpus: Vec<Gpu> = lines.iter().filter_map(|line| gpu(line)).collect();
    let complaint = lines
        .iter()
        .find(|line| COMPLAINTS.iter().any(|start| line.starts_with(start)));
    if complaint.is_none() && !gpus.is_empty() && matches!(exit_code, "0" | INFOROM_WARNING) {
        return Ok(gpus);
    }
    let line = complaint.or_else(|| lines.iter().find(|line| gpu(line).is_none()));
    let message: String = line.unwrap_or(&"no message").chars().take(160).collect();
    Err(Complaint {
        exit_code: exit_code.into(),
        message: message.trim().into(),
    })
}

fn gpu(line: &str) -> Option<Gpu<'_>> {
    let fields: Vec<&str> = line.split(", ").map(str::trim).collect();
    let [name, driver, vbios, ..] = fields[..] else {
        return None;
    };
    let has_version = fields[1..]
        .iter()
        .any(|field| first_version(field) == Some(field));
    has_version.then_some(Gpu {
        name,
        driver,
        vbios,
    })
}

/// The newest CUDA that the driver supports, which only the banner states.
pub fn banner_cuda<'a>(lines: &[&'a str]) -> Option<&'a str> {
    lines
        .iter()
        .find_map(|line| first_version(line.split_once("CUDA")?.1.split_once("Version")?.1))
}
