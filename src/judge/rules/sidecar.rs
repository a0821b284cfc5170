//! The receive-datapath daemon that GPUDirect-TCPX and TCPXO need beside their plugin.

use super::exam::Exam;
use super::fault::{Fault, HEALTHY, Outcome, Stop, applies_if};
use super::network;
use super::rule::{Check, Rule};
use crate::judge::blame::Blame;
use crate::judge::installer::{self, Installed, Release};
use crate::model::Severity::{Error, Info, Warning};
use crate::model::catalog::env::{NCCL_FASTRAK_IFNAME, NCCL_GPUDIRECTTCPX_SOCKET_IFNAME};
use crate::model::catalog::host::{INSTALLER_STACK, INSTALLER_VERSION};
use crate::model::catalog::workload::{
    NCCL_PLUGIN_ABI, NCCL_VERSION, SIDECAR_STACK, SIDECAR_VERSION,
};
use crate::model::{Plugin, Version, compatibility};

pub const RULES: &[Rule] = &[
    Rule {
        id: "sidecar-mismatch",
        fires: "The TCPX or TCPXO sidecar is not the release that pairs with the pod's own installer, or else with the node's. One that only lags the node's is info",
        why: "Google releases the plugin and its receive-datapath daemon in pairs, and asks that the plugin is upgraded first.",
        blame: Blame::BROKEN_JOB.after_host(&[INSTALLER_VERSION]),
        check: Check::Rank(mismatch),
    },
    Rule {
        id: "sidecar-missing",
        fires: "A pod of a job on several nodes is set up for TCPX or TCPXO, and neither it nor its node runs the daemon",
        why: "The plugin registers its buffers with the receive-datapath daemon, and cannot start without it.",
        blame: Blame::BROKEN_JOB,
        check: Check::Rank(missing),
    },
];

fn missing(exam: &Exam) -> Outcome {
    applies_if(exam.optional(SIDECAR_STACK).fact.is_absent() && exam.spans_nodes())?;
    let workload = exam.case.workload(exam.subject);
    applies_if(workload.is_some_and(|it| it.container.is_some()))?;
    applies_if(exam.need(NCCL_VERSION)?.is_present())?;
    let network = network::needing_a_plugin(exam)?.ok_or(Stop::DoesNotApply)?;
    let interfaces = match network.plugin {
        Plugin::Tcpx => NCCL_GPUDIRECTTCPX_SOCKET_IFNAME,
        Plugin::Tcpxo => NCCL_FASTRAK_IFNAME,
        _ => return Err(Stop::DoesNotApply),
    };
    applies_if(exam.optional(interfaces).is_present())?;
    let message = format!(
        "the pod is set up for {}, and has no receive-datapath daemon",
        network.name
    );
    let fix = format!(
        "Add the {}-daemon container (image tcpgpudmarxd) to the pod.",
        network.plugin.name()
    );
    let fault = Fault::new(Warning, message, fix)
        .on(SIDECAR_STACK)
        .expected("present");
    Ok(vec![fault])
}

/// The installer whose plugin the rank runs.
fn installer_in_use<'e>(exam: &Exam<'e>) -> Result<Release<'e>, Stop> {
    // Ranks that have their plugins from different folders must be judged one by one.
    exam.glance(NCCL_PLUGIN_ABI);
    match installer::of_rank(exam.node(), exam.case.facts(exam.subject)) {
        Installed::Release(release) => Ok(release),
        Installed::Uncertain => Err(Stop::NotCovered(Installed::UNCERTAIN.into())),
        Installed::Nothing => {
            exam.host().need(INSTALLER_STACK)?;
            Err(Stop::NotCovered(format!(
                "no NCCL installer was found in {}, so the sidecar's pair is not known",
                exam.host().need(INSTALLER_VERSION)?.fact.origin()
            )))
        }
    }
}

fn mismatch(exam: &Exam) -> Outcome {
    let stack = exam.optional(SIDECAR_STACK).text()?;
    let running = exam.need(SIDECAR_VERSION)?.text()?;
    let installer = installer_in_use(exam)?;
    let whose = if installer.is_own { "pod" } else { "node" };
    if installer.stack != stack {
        let message = format!(
            "the sidecar is for {stack}, and the {whose}'s installer for {}",
            installer.stack
        );
        let fix = format!("Use the sidecar image for {}.", installer.stack);
        return Ok(vec![Fault::new(Error, message, fix).on(SIDECAR_VERSION)]);
    }
    let release = installer.version;
    let sidecar = Version::parse(running);
    let is_listed = sidecar
        .as_ref()
        .is_some_and(|it| compatibility::knows_sidecar(stack, it));
    let wanted = Version::parse(release).and_then(|it| compatibility::sidecar_for(stack, &it));
    let (Some(wanted), true) = (wanted, is_listed) else {
        return Err(Stop::NotCovered(format!(
            "{stack} installer {release} with sidecar {running} is not covered by the table of pairs"
        )));
    };
    let pair = Version::parse(wanted);
    if sidecar == pair {
        return HEALTHY;
    }
    // Google's order of upgrades leaves a sidecar behind its node, and xpk ships such a pair.
    let only_lags_the_node = sidecar < pair && !installer.is_own;
    let severity = if only_lags_the_node { Info } else { Warning };
    let message = format!(
        "{stack} sidecar {running} does not pair with the {whose}'s installer {release}, which was released with {wanted}"
    );
    let fix = format!("Set the sidecar's image tag to {wanted}, or change the installer.");
    let fault = Fault::new(severity, message, fix)
        .on(SIDECAR_VERSION)
        .expected(wanted);
    Ok(vec![fault])
}
