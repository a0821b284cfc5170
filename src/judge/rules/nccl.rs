//! NCCL, its net plugin, and the plugin's sidecar.

use std::collections::BTreeMap;

use super::exam::Exam;
use super::fault::{Fault, HEALTHY, Outcome, Stop, applies_if};
use super::rule::{Check, Rule};
use crate::model::Severity::{Error, Info, Warning};
use crate::model::catalog::host::{EFA_DEVICES, INSTALLER_STACK, INSTALLER_VERSION};
use crate::model::catalog::workload::{
    COLLECTED_PYTHON, NCCL_ACCEPTED_ABIS, NCCL_PLUGIN_ABI, NCCL_PLUGIN_ABIS, NCCL_SHADOWED,
    NCCL_VERSION, SIDECAR_STACK, SIDECAR_VERSION,
};
use crate::model::{Family, Key, Version, compatibility, machine_type, nodeset};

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
        check: Check::Rank(plugin_abi),
    },
    Rule {
        id: "nccl-plugin-missing",
        fires: "A job on several nodes has no net plugin, on a node with EFA or on A3 High or Mega",
        why: "The job runs over plain TCP sockets, at a fraction of the network's speed.",
        check: Check::Rank(plugin_missing),
    },
    Rule {
        id: "nccl-shadowed",
        fires: "Another version of NCCL is within the process's reach (info)",
        why: "pip, ldconfig and the image's label may all name a version that is not the one in use.",
        check: Check::Rank(shadowed),
    },
    Rule {
        id: "nccl-duplicate-wheels",
        fires: "One Python environment has two NCCL wheels",
        why: "Both install the same file, so the one that was installed last wins, whatever pip lists.",
        check: Check::Rank(duplicate_wheels),
    },
    Rule {
        id: "sidecar-mismatch",
        fires: "The TCPX or TCPXO sidecar is not the release that pairs with the node's installer",
        why: "The plugin and its receive-datapath daemon speak one release's protocol, so the job hangs or fails at start-up.",
        check: Check::Rank(sidecar_mismatch),
    },
];

fn plugin_abi(exam: &Exam) -> Outcome {
    let nccl = exam.need(NCCL_VERSION)?.text()?;
    let plugin = exam.need(NCCL_PLUGIN_ABIS)?;
    applies_if(plugin.is_present())?;
    let accepted = exam.need(NCCL_ACCEPTED_ABIS)?.fact;
    if accepted.is_absent() {
        let reason = format!("NCCL {nccl} is not covered by the table of plugin ABIs");
        return Err(Stop::NotCovered(reason));
    }
    let is_accepted = |abi| accepted.items().any(|other| other == abi);
    if plugin.fact.items().any(is_accepted) {
        return HEALTHY;
    }
    let exported = nodeset::ranges(plugin.fact.items());
    let accepted = nodeset::ranges(accepted.items());
    let message = format!("net plugin has ABI {exported}; NCCL {nccl} loads only {accepted}");
    let fix = format!(
        "Use the NCCL that came with {}, or a plugin that was built for this NCCL.",
        plugin.fact.origin()
    );
    let fault = Fault::new(Error, message, fix)
        .on(NCCL_PLUGIN_ABIS)
        .expected(format!("one of {accepted}"));
    Ok(vec![fault])
}

fn plugin_missing(exam: &Exam) -> Outcome {
    applies_if(exam.spans_nodes() && exam.need(NCCL_VERSION)?.is_present())?;
    if exam.need(NCCL_PLUGIN_ABI)?.is_present() {
        return HEALTHY;
    }
    let actual = exam.node().machine_type.as_deref().unwrap_or_default();
    let of_type = TYPES_THAT_NEED_A_PLUGIN
        .iter()
        .find(|(name, _)| machine_type::matches(name, actual));
    let (network, fix) = if let Some((_, stack)) = of_type {
        let fix = "Run Google's NCCL installer on the node, and put its folder (/usr/local/nvidia/lib64 on GKE) on LD_LIBRARY_PATH.";
        (*stack, fix)
    } else {
        applies_if(exam.host().need(EFA_DEVICES)?.is_present())?;
        let fix = "Install aws-ofi-nccl and libfabric in the image, and put the plugin's folder on LD_LIBRARY_PATH.";
        ("EFA", fix)
    };
    let message =
        format!("no net plugin is within reach, so NCCL uses sockets instead of {network}");
    let fault = Fault::new(Warning, message, fix)
        .on(NCCL_PLUGIN_ABI)
        .expected("present");
    Ok(vec![fault])
}

/// Its finding is only info, so no fact of it is needed.
fn shadowed(exam: &Exam) -> Outcome {
    let loaded = exam.glance(NCCL_VERSION);
    let version = loaded.value().ok_or(Stop::DoesNotApply)?;
    let Some(others) = exam.glance(NCCL_SHADOWED).value() else {
        return HEALTHY;
    };
    let message = format!("NCCL {version} from {} shadows {others}", loaded.origin());
    let fix = "Nothing, if this is the one that you mean to run. If not, reorder LD_LIBRARY_PATH.";
    Ok(vec![Fault::new(Info, message, fix).on(NCCL_SHADOWED)])
}

fn duplicate_wheels(exam: &Exam) -> Outcome {
    // An environment that is only guessed may not be this process's.
    applies_if(!exam.need(COLLECTED_PYTHON)?.fact.is_predicted())?;
    let mut by_folder: BTreeMap<&str, Vec<(&Key, String)>> = BTreeMap::new();
    for (key, name) in exam.keys_of(Family::Distribution, |name| name.starts_with("nvidia-nccl")) {
        let installed = exam.need(key)?.fact;
        let wheels = installed
            .items()
            .map(|version| (key, format!("{name} {version}")));
        by_folder
            .entry(installed.origin())
            .or_default()
            .extend(wheels);
    }
    let crowded = by_folder.into_iter().filter(|(_, wheels)| wheels.len() > 1);
    let faults = crowded.map(|(folder, wheels)| {
        let (keys, names): (Vec<&Key>, Vec<String>) = wheels.into_iter().unzip();
        let names = names.join(" and ");
        let message = format!("{names} are both installed in {folder}");
        let fix = "Uninstall both, then install only the one for your CUDA.";
        Fault::new(Warning, message, fix).on(keys[0]).found(names)
    });
    Ok(faults.collect())
}

fn sidecar_mismatch(exam: &Exam) -> Outcome {
    let stack = exam.optional(SIDECAR_STACK).text()?;
    let sidecar = exam.need(SIDECAR_VERSION)?.fact;
    let installer = exam.host().need(INSTALLER_VERSION)?.fact;
    let Some((running, release)) = sidecar.value().zip(installer.value()) else {
        return Err(Stop::NotCovered(format!(
            "no NCCL installer was found in {}, so the sidecar's pair is not known",
            installer.origin()
        )));
    };
    let installed_stack = exam.host().need(INSTALLER_STACK)?.text()?;
    if installed_stack != stack {
        let message =
            format!("the sidecar is for {stack}, and the node's installer for {installed_stack}");
        let fix = format!("Use the sidecar image for {installed_stack}.");
        return Ok(vec![Fault::new(Error, message, fix).on(SIDECAR_VERSION)]);
    }
    let is_listed = sidecar
        .version()
        .is_some_and(|it| compatibility::knows_sidecar(stack, &it));
    let wanted = installer
        .version()
        .and_then(|it| compatibility::sidecar_for(stack, &it));
    let (Some(wanted), true) = (wanted, is_listed) else {
        return Err(Stop::NotCovered(format!(
            "{stack} installer {release} with sidecar {running} is not covered by the table of pairs"
        )));
    };
    if sidecar.version() == Version::parse(wanted) {
        return HEALTHY;
    }
    let message = format!(
        "{stack} sidecar {running} does not pair with installer {release}, which needs {wanted}"
    );
    let fix = format!("Set the sidecar's image tag to {wanted}, or change the installer.");
    let fault = Fault::new(Error, message, fix)
        .on(SIDECAR_VERSION)
        .expected(wanted);
    Ok(vec![fault])
}
