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

/// `is_kept_awake` tells whether something should be keeping the GPUs initialised.
pub fn outcome(evidence: Evidence<'_>, is_kept_awake: bool) -> Outcome<'_> {
    let asking = evidence.first(Part::AskingSmi);
    let program = asking.map_or(PROGRAM, |section| section.argument);
    let Some(answer) = evidence.first(Part::Smi) else {
        return Outcome {
            status: without_answer(evidence, program, is_kept_awake),
            gpus: Vec::new(),
        };
    };
    let (status, gpus) = match parse_gpus(answer.argument, &answer.lines) {
        Ok(gpus) => (Fact::present(OK, program), gpus),
        // The probe prints its cgroup only where it was given no GPU.
        Err(complaint)
            if complaint.message.starts_with(NO_DEVICES) && is_in_slurm_step(evidence) =>
        {
            let status = Fact::absent("Slurm gave the probe's step no GPU");
            (status, Vec::new())
        }
        Err(complaint) => (Fact::present(complaint.to_string(), program), Vec::new()),
    };
    Outcome {
        status: Some(status),
        gpus,
    }
}

/// The status where `nvidia-smi` hung, or was not run.
fn without_answer(evidence: Evidence, program: &str, is_kept_awake: bool) -> Option<Fact> {
    if evidence.has(Part::Stuck) {
        let how = "hangs: an earlier call is still stuck in the driver";
        return Some(Fact::present(how, program));
    }
    if evidence.was_late(Step::Driver) {
        return Some(after_deadline(evidence, program, is_kept_awake));
    }
    if !evidence.has_finished(Step::Driver) {
        return None;
    }
    let why = if evidence.has(Part::SmiWithheld) {
        "no GPU is open to the probe"
    } else if evidence.has(Part::SmiOutOfPlace) {
        "only root can run the driver container's; pass --sudo"
    } else {
        "it was not found"
    };
    Some(Fact::absent(why))
}

fn after_deadline(evidence: Evidence, program: &str, is_kept_awake: bool) -> Fact {
    let asking_driver = evidence.first(Part::AskingDriver);
    if !evidence.has(Part::AskingSmi) {
        return if asking_driver.is_some() && !evidence.has(Part::DriverAnswered) {
            Fact::present("hangs: the driver's own files do not answer", program)
        } else {
            Fact::unknown("the probe hung before it could run nvidia-smi")
        };
    }
    let stated = asking_driver.and_then(|section| section.argument.parse().ok());
    let seconds = stated.unwrap_or(Step::DRIVER_SECONDS);
    if is_kept_awake {
        Fact::present(format!("hangs: no answer in {seconds} s"), program)
    } else {
        Fact::unknown(format!(
            "nvidia-smi gave no answer in {seconds} s, as is usual for idle GPUs without \
             persistence mode; start nvidia-persistenced, or raise --timeout"
        ))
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
