//! The driver, and what must agree with it on the host.

use super::exam::Exam;
use super::fault::{Fault, HEALTHY, Outcome, Stop, applies_if};
use super::gpu_count;
use super::groups::peers_and_lone_hosts;
use super::rule::{Check, Rule};
use crate::judge::blame::Blame;
use crate::judge::nvidia_smi::Smi;
use crate::judge::value::NO_VERSION;
use crate::model::Severity::{Error, Warning};
use crate::model::catalog::host::{
    DRIVER_LIBRARY, DRIVER_VERSION, GPU_ADVERTISED, GPU_ALLOCATABLE, GPU_COUNT, GPU_MODEL,
    GPU_ON_BUS, GPU_VBIOS, GPU_VENDOR, NVIDIA_SMI_STATUS,
};
use crate::model::catalog::workload;
use crate::model::{Scope, Unit, Version};

pub const RULES: &[Rule] = &[
    Rule {
        id: "driver-missing",
        fires: "GPUs are on the bus, and no driver module is loaded",
        why: "No job can use these GPUs.",
        blame: Blame::SICK_NODE.within(Unit::Accelerators),
        check: Check::Host(driver_missing),
    },
    Rule {
        id: "driver-library-mismatch",
        fires: "The installed NVML is not exactly the loaded module's version",
        why: "Running jobs go on, but nvidia-smi fails and no new job gets a GPU.",
        blame: Blame::BROKEN_NODE,
        check: Check::Host(library_mismatch),
    },
    Rule {
        id: "nvidia-smi-failed",
        fires: "`nvidia-smi` fails, on the host or only inside a container, or gives no answer while a job or the persistence daemon keeps the GPUs initialised",
        why: "The driver or a GPU is sick, or the container has lost its devices, while the scheduler still sends work.",
        blame: Blame::SICK_NODE.within(Unit::Accelerators),
        check: Check::HostAndRank(smi_failed),
    },
    Rule {
        id: "gpu-count",
        fires: "The node has fewer GPUs than its type, its bus or its scheduler says, or lacks one that its peers have",
        why: "A job that counts on every GPU fails at start-up, or waits for a rank that never comes.",
        blame: Blame::SICK_NODE.within(Unit::Accelerators),
        check: Check::Group {
            scope: Scope::Host,
            groups: peers_and_lone_hosts,
            check: gpu_count::too_few,
        },
    },
    Rule {
        id: "gpu-unallocatable",
        fires: "Kubernetes may hand out fewer whole GPUs than its capacity, or (a warning) than the driver has",
        why: "The device plugin has marked a GPU unhealthy or is down, so a pod that asks for every GPU never starts here.",
        blame: Blame::SICK_NODE.within(Unit::Accelerators),
        check: Check::Host(gpu_unallocatable),
    },
];

fn is_amd(host: &Exam) -> bool {
    host.glance(GPU_VENDOR).value() == Some("amd")
}

/// The loaded NVIDIA module's version, parsed and as it is written.
pub fn module_version<'e>(exam: &Exam<'e>) -> Result<(Version, &'e str), Stop> {
    let host = exam.host();
    // AMD's module has versions of its own, or none.
    applies_if(!is_amd(&host) && host.glance(DRIVER_VERSION).value() != Some(NO_VERSION))?;
    let module = host.optional(DRIVER_VERSION);
    Ok((module.version()?, module.text()?))
}

fn driver_missing(host: &Exam) -> Outcome {
    applies_if(host.glance(DRIVER_VERSION).value().is_none())?;
    applies_if(host.optional(DRIVER_VERSION).fact.is_absent())?;
    let on_bus = host.need(GPU_ON_BUS)?.number()?;
    let message = format!("{on_bus} GPUs are on the bus, and no driver is loaded");
    let fix = "Look at the driver installer's log and at dmesg, then load or reinstall the driver.";
    let fault = Fault::new(Error, message, fix)
        .sign("no driver")
        .on(DRIVER_VERSION)
        .verify(host.command("lspci | grep -E \"NVIDIA|AMD\"; lsmod | grep -E \"nvidia|amdgpu\""))
        .explains(&[DRIVER_VERSION, GPU_MODEL, GPU_VBIOS])
        .absorbing_golden();
    Ok(vec![fault])
}

fn has_library_mismatch(host: &Exam) -> bool {
    let module = host.glance(DRIVER_VERSION).version();
    let library = host.glance(DRIVER_LIBRARY).version();
    let versions_differ = module
        .zip(library)
        .is_some_and(|(module, library)| module != library);
    let smi = Smi::of(host.glance(NVIDIA_SMI_STATUS));
    !is_amd(host) && (versions_differ || smi.blames_its_library())
}

fn library_mismatch(host: &Exam) -> Outcome {
    let (_, module) = module_version(host)?;
    host.optional(GPU_VENDOR);
    if !has_library_mismatch(host) {
        let library = host.need(DRIVER_LIBRARY)?;
        library.version()?;
        if library.fact.is_predicted() {
            let reason = "only a container's driver libraries were read, and it keeps those that it started with; SSH or --via debug-pod reads the host's";
            return Err(Stop::NotCovered(reason.into()));
        }
        return HEALTHY;
    }
    let libraries = match host.optional(DRIVER_LIBRARY).fact.value() {
        Some(library) if library != module => format!("driver libraries {library}"),
        _ => "driver libraries".into(),
    };
    let mut message = format!("{libraries} do not match the loaded module {module}");
    // Where the library's file names no other version, nvidia-smi's error is all the evidence.
    let evidence = match host.glance(DRIVER_LIBRARY).value() {
        Some(library) if library != module => library,
        _ => {
            let error = host.glance(NVIDIA_SMI_STATUS).value().unwrap_or_default();
            message = format!("{message} (nvidia-smi: {error})");
            error
        }
    };
    let fix = "Drain the node and reboot it, so that the new module loads; or put the old libraries back.";
    let fault = Fault::new(Error, message, fix)
        .on(DRIVER_LIBRARY)
        .found(evidence)
        .expected(module)
        .explains(&[DRIVER_LIBRARY])
        .explains_in_ranks(workload::CUDA_DRIVER_LIBRARY);
    Ok(vec![fault])
}

fn smi_failed(exam: &Exam) -> Outcome {
    let host = exam.host();
    applies_if(host.glance(DRIVER_VERSION).value().is_some() && !has_library_mismatch(&host))?;
    if exam.subject.scope() == Scope::Host {
        let status = host.need(NVIDIA_SMI_STATUS)?.fact;
        if status.is_absent() && !is_amd(&host) {
            let reason = format!("nvidia-smi was not run on the host: {}", status.origin());
            return Err(Stop::NotCovered(reason));
        }
        let smi = Smi::of(status);
        let fix = "Drain the node, look for Xid errors in dmesg, and reboot or replace it.";
        return Ok(Vec::from_iter(smi_fault(smi, "", fix)));
    }
    let on_host = host.glance(NVIDIA_SMI_STATUS);
    applies_if(!Smi::of(on_host).is_sick())?;
    let fix = if on_host.is_known() {
        "The host's GPUs work, so restart the pod. If this follows a systemd reload, let the container toolkit use CDI."
    } else {
        "Run nvidia-smi on the host: if it fails there too, drain the node; if not, restart the pod."
    };
    let smi = Smi::of(exam.optional(workload::NVIDIA_SMI_STATUS).fact);
    Ok(Vec::from_iter(smi_fault(smi, " in the container", fix)))
}

fn smi_fault(smi: Smi, place: &str, fix: &str) -> Option<Fault> {
    let message = match smi {
        Smi::Silent | Smi::Works => return None,
        Smi::Hangs(how) => format!("nvidia-smi hangs{place}{how}"),
        Smi::Fails(how) => format!("nvidia-smi fails{place}: {how}"),
    };
    Some(
        Fault::new(Error, message, fix)
            .sign("nvidia-smi fails")
            .on(NVIDIA_SMI_STATUS),
    )
}

fn gpu_unallocatable(host: &Exam) -> Outcome {
    let allocatable = host.optional(GPU_ALLOCATABLE).number()?;
    // Without a working driver the device plugin has nothing to offer, and another rule says why.
    applies_if(!host.glance(DRIVER_VERSION).is_absent() && !has_library_mismatch(host))?;
    let capacity = host.glance(GPU_ADVERTISED).number().unwrap_or(0);
    let in_driver = host.glance(GPU_COUNT).number();
    // A GPU that the driver has lost is the finding of `gpu-count`.
    let is_only_lost = in_driver == Some(allocatable) && allocatable < capacity;
    let wanted = capacity.max(in_driver.unwrap_or(0));
    if allocatable >= wanted || is_only_lost {
        return HEALTHY;
    }
    let message = format!("Kubernetes may hand out only {allocatable} of its {wanted} GPUs");
    let fix = "Look for Xid errors in dmesg and in the device plugin's log. Once the GPU is mended, restart the plugin's pod.";
    let severity = if allocatable < capacity {
        Error
    } else {
        Warning
    };
    let fault = Fault::new(severity, message, fix)
        .on(GPU_ALLOCATABLE)
        .expected(wanted.to_string())
        .absorbing_golden();
    Ok(vec![fault])
}
