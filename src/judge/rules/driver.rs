//! The driver, and what must agree with it on the host.

use super::{Check, Exam, Fault, Rule, only_if};
use crate::golden::{self, Golden};
use crate::model::Severity::Error;
use crate::model::{Fact, Facts, Scope};

pub const RULES: &[Rule] = &[
    Rule {
        id: "driver-missing",
        fires: "GPUs are on the bus, and no driver module is loaded",
        why: "No job can use these GPUs.",
        check: Check::Host(driver_missing),
    },
    Rule {
        id: "driver-library-mismatch",
        fires: "The installed NVML is not exactly the loaded module's version",
        why: "Running jobs go on, but nvidia-smi fails and no new job gets a GPU.",
        check: Check::Host(library_mismatch),
    },
    Rule {
        id: "nvidia-smi-failed",
        fires: "`nvidia-smi` fails or takes over 5 s, on the host or only inside a container",
        why: "The driver or a GPU is sick, or the container has lost its devices, while the scheduler still sends work.",
        check: Check::Both(smi_failed),
    },
    Rule {
        id: "fabric-manager-mismatch",
        fires: "The fabric manager is not exactly the driver's version",
        why: "The fabric manager does not start, and CUDA then fails with error 802.",
        check: Check::Host(fabric_manager_mismatch),
    },
    Rule {
        id: "gpu-count",
        fires: "The node has fewer GPUs than its type, its bus or its scheduler says",
        why: "A job that counts on every GPU fails at start-up, or waits for a rank that never comes.",
        check: Check::Host(gpu_count),
    },
];

fn driver_missing(exam: &mut Exam) -> Option<()> {
    only_if(exam.peek("driver.version").is_absent())?;
    let on_bus = exam.need("gpu.on_bus")?.number()?;
    let fault = Fault::new(
        Error,
        format!("{on_bus} GPUs are on the bus, and no driver is loaded"),
        "Look at the driver installer's log and at dmesg, then load or reinstall the driver.",
    );
    let fault = fault
        .on("driver.version")
        .verify(exam.command("lspci | grep -E \"NVIDIA|AMD\"; lsmod | grep -E \"nvidia|amdgpu\""));
    exam.report(
        fault
            .explains(&["driver.version", "gpu.model", "gpu.vbios"])
            .absorbing_golden(),
    )
}

fn says_mismatch(status: &Fact) -> bool {
    status
        .value()
        .is_some_and(|status| status.contains("version mismatch"))
}

fn has_library_mismatch(host: &Facts) -> bool {
    let (module, library) = (
        host.get("driver.version").version(),
        host.get("driver.library").version(),
    );
    host.value("gpu.vendor") != Some("amd")
        && (module
            .zip(library)
            .is_some_and(|(module, library)| module != library)
            || says_mismatch(host.get("nvidia_smi.status")))
}

fn library_mismatch(exam: &mut Exam) -> Option<()> {
    let module = exam.peek("driver.version").value()?;
    only_if(exam.peek("gpu.vendor").value() != Some("amd"))?;
    if !has_library_mismatch(&exam.node().facts) {
        return exam.need("driver.library").and(None);
    }
    let library = exam
        .peek("driver.library")
        .value()
        .filter(|library| *library != module);
    let message = format!(
        "driver libraries{} do not match the loaded module {module}",
        library
            .map(|version| format!(" {version}"))
            .unwrap_or_default()
    );
    let fault = Fault::new(
        Error,
        message,
        "Drain the node and reboot it, so that the new module loads; or put the old libraries back.",
    );
    for workload in exam.ledger.workloads_on(exam.subject()) {
        exam.ledger
            .explained
            .entry(workload)
            .or_default()
            .push("cuda.driver_library".into());
    }
    exam.report(
        fault
            .on("driver.library")
            .expected(module)
            .explains(&["driver.library"]),
    )
}

fn smi_failed(exam: &mut Exam) -> Option<()> {
    let node = exam.node();
    only_if(node.facts.value("driver.version").is_some() && !has_library_mismatch(&node.facts))?;
    let failure = |fact: &Fact| {
        fact.value()
            .filter(|status| *status != "ok")
            .map(String::from)
    };
    let (place, fix) = if exam.subject().scope() == Scope::Host {
        exam.need("nvidia_smi.status")?;
        (
            "",
            "Drain the node, look for Xid errors in dmesg, and reboot or replace it.",
        )
    } else {
        let on_host = exam.hint("nvidia_smi.status");
        only_if(failure(on_host).is_none())?;
        let fix = if on_host.is_known() {
            "The host's GPUs work, so restart the pod. If this follows a systemd reload, let the container toolkit use CDI."
        } else {
            "Run nvidia-smi on the host: if it fails there too, drain the node; if not, restart the pod."
        };
        (" in the container", fix)
    };
    let how = failure(exam.peek("nvidia_smi.status"))?;
    let message = match how.strip_prefix("hangs") {
        Some(rest) => format!("nvidia-smi hangs{place}{rest}"),
        None => format!("nvidia-smi fails{place}: {how}"),
    };
    exam.report(Fault::new(Error, message, fix).on("nvidia_smi.status"))
}

fn fabric_manager_mismatch(exam: &mut Exam) -> Option<()> {
    let driver = exam.peek("driver.version");
    driver.version()?;
    // From inside a container it is never known, which matters only where there are switches to manage.
    let may_matter = exam.hint("fabric_manager.version").is_known()
        || !exam.need("nvswitch.count")?.is_absent()
        || exam.hint("os.id").origin().starts_with('/');
    only_if(may_matter)?;
    let manager = exam.need("fabric_manager.version")?;
    only_if(manager.version()? != driver.version()?)?;
    let (manager, driver) = (manager.value()?, driver.value()?);
    let fault = Fault::new(
        Error,
        format!("fabric manager {manager} does not match driver {driver}"),
        format!("Install fabric manager {driver}, and restart nvidia-fabricmanager."),
    );
    exam.report(
        fault
            .on("fabric_manager.version")
            .expected(driver)
            .explains(&["fabric_manager.version"]),
    )
}

fn gpu_count(exam: &mut Exam) -> Option<()> {
    let in_golden = |golden: &Golden| {
        let always = golden
            .blocks()
            .filter(|block| block.conditions.is_empty())
            .flat_map(|block| &block.expectations);
        always
            .filter(|expectation| expectation.key.as_str() == "gpu.count")
            .last()?
            .test
            .only_value()?
            .parse::<u64>()
            .ok()
    };
    let shipped = exam
        .node()
        .machine_type
        .as_deref()
        .and_then(golden::shipped_for);
    let of_type = exam
        .ledger
        .golden(exam.subject())
        .and_then(in_golden)
        .or_else(|| in_golden(shipped?));
    let on_bus = exam.peek("gpu.on_bus").number();
    // Time-slicing and MIG advertise each GPU several times, not always with a label that says so.
    let is_shared = |told: &u64| {
        of_type
            .or(on_bus)
            .is_some_and(|whole| whole > 0 && *told > whole && told.is_multiple_of(whole))
    };
    let advertised = exam
        .peek("gpu.advertised")
        .number()
        .filter(|told| !is_shared(told));
    let witnesses = [
        (of_type, "its type has"),
        (advertised, "the scheduler is told"),
        (on_bus, "the bus has"),
    ];
    let (wanted, witness) = witnesses
        .into_iter()
        .rev()
        .filter_map(|(count, witness)| Some((count?, witness)))
        .max_by_key(|(count, _)| *count)?;
    let count = exam.need("gpu.count")?.number().unwrap_or(0);
    only_if(count < wanted)?;
    let fault = Fault::new(
        Error,
        format!("it has {count} GPUs, and {witness} {wanted}"),
        "Drain the node, look for Xid 79 in dmesg, and power-cycle or replace it.",
    );
    exam.report(
        fault
            .on("gpu.count")
            .expected(wanted.to_string())
            .explains(&["gpu.count"])
            .absorbing_golden(),
    )
}
