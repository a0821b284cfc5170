//! NCCL, its net plugin, and the plugin's sidecar.

use super::{Check, Exam, Fault, Rule, only_if};
use crate::model::Severity::{Error, Info, Warning};
use crate::model::{Fact, compatibility, machine_type};

/// Without a plugin these have only plain sockets between nodes.
const TYPES_THAT_NEED_A_PLUGIN: &[(&str, &str)] = &[
    ("a3-highgpu-8g", "GPUDirect-TCPX"),
    ("a3-megagpu-8g", "GPUDirect-TCPXO"),
];

pub const RULES: &[Rule] = &[
    Rule {
        id: "nccl-plugin-abi",
        fires: "The net plugin exports no ABI that this NCCL looks for",
        why: "NCCL skips the plugin without failing, and falls back to a much slower transport than the other ranks use.",
        check: Check::Workload(plugin_abi),
    },
    Rule {
        id: "nccl-plugin-missing",
        fires: "A job on several nodes has no net plugin, on a node with EFA or on A3 High or Mega",
        why: "The job runs over plain TCP sockets, at a fraction of the network's speed.",
        check: Check::Workload(plugin_missing),
    },
    Rule {
        id: "nccl-shadowed",
        fires: "Another version of NCCL is within the process's reach (info)",
        why: "pip, ldconfig and the image's label may all name a version that is not the one in use.",
        check: Check::Workload(shadowed),
    },
    Rule {
        id: "nccl-duplicate-wheels",
        fires: "One Python environment has two NCCL wheels",
        why: "Both install the same file, so the one that was installed last wins, whatever pip lists.",
        check: Check::Workload(duplicate_wheels),
    },
    Rule {
        id: "sidecar-mismatch",
        fires: "The TCPX or TCPXO sidecar is not the release that pairs with the node's installer",
        why: "The plugin and its receive-datapath daemon speak one release's protocol, so the job hangs or fails at start-up.",
        check: Check::Workload(sidecar_mismatch),
    },
];

/// `5-8`, or `5,7`.
fn range(abis: &Fact) -> String {
    crate::model::nodeset::ranges(abis.items())
}

fn plugin_abi(exam: &mut Exam) -> Option<()> {
    let nccl = exam.need("nccl.version")?.value()?;
    let exported = exam.need("nccl.plugin_abis")?;
    exported.value()?;
    let accepted = exam.need("nccl.accepted_abis")?;
    if accepted.is_absent() {
        return exam.not_checked(format!(
            "NCCL {nccl} is not covered by the table of plugin ABIs"
        ));
    }
    only_if(
        !exported
            .items()
            .any(|abi| accepted.items().any(|other| other == abi)),
    )?;
    let message = format!(
        "net plugin has ABI {}; NCCL {nccl} loads only {}",
        range(exported),
        range(accepted)
    );
    let fix = format!(
        "Use the NCCL that came with {}, or a plugin that was built for this NCCL.",
        exported.origin()
    );
    exam.report(
        Fault::new(Error, message, fix)
            .on("nccl.plugin_abis")
            .expected(format!("one of {}", range(accepted))),
    )
}

fn plugin_missing(exam: &mut Exam) -> Option<()> {
    only_if(exam.spans_nodes())?;
    exam.need("nccl.version")?.value()?;
    only_if(exam.need("nccl.plugin_abi")?.is_absent())?;
    let of_type = |(name, _): &&(&str, &str)| {
        exam.node()
            .machine_type
            .as_ref()
            .is_some_and(|actual| machine_type::matches(name, actual))
    };
    let (network, fix) = if let Some((_, stack)) = TYPES_THAT_NEED_A_PLUGIN.iter().find(of_type) {
        (
            *stack,
            "Run Google's NCCL installer on the node, and put its folder (/usr/local/nvidia/lib64 on GKE) on LD_LIBRARY_PATH.",
        )
    } else {
        exam.need_host("efa.devices")?.value()?;
        (
            "EFA",
            "Install aws-ofi-nccl and libfabric in the image, and put the plugin's folder on LD_LIBRARY_PATH.",
        )
    };
    let fault = Fault::new(
        Warning,
        format!("no net plugin is within reach, so NCCL uses sockets instead of {network}"),
        fix,
    );
    exam.report(fault.on("nccl.plugin_abi").expected("present"))
}

fn shadowed(exam: &mut Exam) -> Option<()> {
    let facts = exam.ledger.facts(exam.subject());
    let (loaded, others) = (facts.get("nccl.version"), facts.value("nccl.shadowed")?);
    let message = format!(
        "NCCL {} from {} shadows {others}",
        loaded.value()?,
        loaded.origin()
    );
    exam.report(
        Fault::new(
            Info,
            message,
            "Nothing, if this is the one that you mean to run. If not, reorder LD_LIBRARY_PATH.",
        )
        .on("nccl.shadowed"),
    )
}

fn duplicate_wheels(exam: &mut Exam) -> Option<()> {
    // An environment that is only guessed may not be this process's.
    only_if(!exam.need("collected.python")?.is_predicted())?;
    let mut wheels: Vec<(String, &str)> = Vec::new();
    for (suffix, _) in exam
        .ledger
        .facts(exam.subject())
        .family(crate::model::Family::Distribution)
        .filter_map(|(name, fact)| Some((name.strip_prefix("nvidia-nccl")?, fact)))
    {
        let fact = exam.need(&format!("python.nvidia-nccl{suffix}"))?;
        wheels.extend(
            fact.items()
                .map(|version| (format!("nvidia-nccl{suffix} {version}"), fact.origin())),
        );
    }
    let (first, site) = wheels
        .iter()
        .find(|(_, site)| wheels.iter().filter(|(_, other)| other == site).count() > 1)?;
    let names = wheels
        .iter()
        .filter(|(_, other)| other == site)
        .map(|(name, _)| name.as_str())
        .collect::<Vec<_>>()
        .join(" and ");
    let fault = Fault::new(
        Warning,
        format!("{names} are both installed in {site}"),
        "Uninstall both, then install only the one for your CUDA.",
    );
    exam.report(
        fault
            .on(format!("python.{}", first.split(' ').next()?))
            .found(names),
    )
}

fn sidecar_mismatch(exam: &mut Exam) -> Option<()> {
    let stack = exam.peek("sidecar.stack").value()?;
    let (sidecar, installer) = (
        exam.need("sidecar.version")?,
        exam.need_host("installer.version")?,
    );
    let Some((running, release)) = sidecar.value().zip(installer.value()) else {
        return exam.not_checked(format!(
            "no NCCL installer was found in {}, so the sidecar's pair is not known",
            installer.origin()
        ));
    };
    let installed_stack = exam.need_host("installer.stack")?.value()?;
    let fault = if installed_stack == stack {
        let is_covered = sidecar
            .version()
            .is_some_and(|version| compatibility::knows_sidecar(stack, &version));
        let wanted = installer
            .version()
            .and_then(|version| compatibility::sidecar_for(stack, &version));
        let Some(wanted) = wanted.filter(|_| is_covered) else {
            return exam.not_checked(format!(
                "{stack} installer {release} with sidecar {running} is not covered by the table of pairs"
            ));
        };
        only_if(sidecar.version() != crate::model::Version::parse(wanted))?;
        let message = format!(
            "{stack} sidecar {running} does not pair with installer {release}, which needs {wanted}"
        );
        Fault::new(
            Error,
            message,
            format!("Set the sidecar's image tag to {wanted}, or change the installer."),
        )
        .expected(wanted)
    } else {
        Fault::new(
            Error,
            format!("the sidecar is for {stack}, and the node's installer for {installed_stack}"),
            format!("Use the sidecar image for {installed_stack}."),
        )
    };
    exam.report(fault.on("sidecar.version"))
}
