//! The NVLink fabric and its manager, without which CUDA does not start on a board with NVSwitches.

use super::driver::module_version;
use super::exam::{Exam, Notes};
use super::fault::{Fault, HEALTHY, Outcome, Stop, applies_if};
use super::gpus::gpus_with;
use super::groups::peers_and_lone_hosts;
use super::imex;
use super::rule::{Check, Rule};
use crate::judge::blame::Blame;
use crate::model::Severity::{Error, Info, Warning};
use crate::model::catalog::device;
use crate::model::catalog::host::{
    DRIVER_VERSION, FABRIC_MANAGER_ERROR, FABRIC_MANAGER_RUNNING, FABRIC_MANAGER_VERSION,
    GPU_FABRIC, GPU_MODEL, GPU_ON_BUS, GPU_PERSISTENCE, NVSWITCH_BRIDGES, NVSWITCH_COUNT,
};
use crate::model::fabric::{JOINED, is_non_fatal};
use crate::model::{Fact, Facts, Scope, Unit};

/// Words in the names of the GPUs whose NVSwitches are not on the PCI bus.
const BEHIND_BRIDGES: &[&str] = &["B100", "B200", "B300"];
/// The same for earlier boards with NVSwitches. H100 SXM calls itself `H100 80GB HBM3`.
const BEFORE_BRIDGES: &[&str] = &["SXM3", "SXM4", "SXM5", "HBM3", "H800", "H20", "H200"];
/// Those among them that tell `nvidia-smi` whether they have joined the fabric.
const STATE_THEIR_FABRIC: &[&str] = &["H100", "H800", "H20", "H200"];
/// The same chips on plug-in cards.
const CARDS: &[&str] = &["NVL", "PCIe"];
/// A board with this many GPUs links them directly.
const GPUS_WITHOUT_SWITCHES: u64 = 4;
/// The root of the GPU Operator's driver container.
const DRIVER_CONTAINER: &str = "/run/nvidia/driver/";

pub const RULES: &[Rule] = &[
    Rule {
        id: "fabric-manager-mismatch",
        fires: "The fabric manager is not exactly the driver's version, on a board that has NVSwitches",
        why: "The fabric manager does not start, and CUDA then fails with error 802.",
        blame: Blame::BROKEN_NODE.after_host(&[DRIVER_VERSION]),
        check: Check::Host(mismatch),
    },
    Rule {
        id: "fabric-manager-down",
        fires: "The node is shown its NVSwitches, and no fabric manager runs; or NVLink spans nodes, and a job on several lacks IMEX",
        why: "CUDA fails to start with error 802, or NCCL cannot share memory between nodes, while nvidia-smi works.",
        blame: Blame::BROKEN_NODE.within(Unit::Accelerators),
        check: Check::Group {
            scope: Scope::Host,
            groups: peers_and_lone_hosts,
            check: daemons_down,
        },
    },
    Rule {
        id: "fabric-unhealthy",
        fires: "A GPU has not joined the NVLink fabric, or the running fabric manager has logged an error since its last start (info, if that was not fatal)",
        why: "CUDA fails to start with error 802, or NVLink fails under the job.",
        blame: Blame::SICK_NODE.within(Unit::Accelerators),
        check: Check::Host(unhealthy),
    },
];

fn model_has_word(host: &Exam, words: &[&str]) -> bool {
    let model = host.glance(GPU_MODEL).value().unwrap_or_default();
    let mut own_words = model.split([' ', '-', ',']);
    own_words.any(|word| words.contains(&word))
}

/// Whether the GPUs are of a kind and a number that only come with NVSwitches.
fn is_board_with_switches(host: &Exam, models: &[&str]) -> bool {
    model_has_word(host, models)
        && !model_has_word(host, CARDS)
        && host.glance(GPU_ON_BUS).number() > Some(GPUS_WITHOUT_SWITCHES)
}

/// A virtual machine whose hypervisor runs the fabric manager is shown no switch and no bridge.
fn is_shown_switches(host: &Exam) -> Result<bool, Stop> {
    let has_bridges = host.glance(NVSWITCH_BRIDGES).value().is_some();
    Ok(has_bridges || host.need(NVSWITCH_COUNT)?.is_present())
}

fn is_running(host: &Exam) -> bool {
    host.glance(FABRIC_MANAGER_RUNNING).value() == Some("true")
}

/// Images install the manager on every machine type, and where it has no work its version is moot.
fn may_need_a_manager(host: &Exam) -> Result<bool, Stop> {
    Ok(is_shown_switches(host)?
        || is_running(host)
        || is_board_with_switches(host, BEFORE_BRIDGES)
        || is_board_with_switches(host, BEHIND_BRIDGES))
}

/// Whether no read by this route, or of this layout, can ever give the version.
fn is_out_of_reach(version: &Fact) -> bool {
    let reason = version.origin();
    let is_in_another_root =
        reason.starts_with(DRIVER_CONTAINER) || reason.ends_with(Facts::IN_ANOTHER_ROOT);
    !version.is_known() && (reason == Facts::HIDDEN_FROM_CONTAINERS || is_in_another_root)
}

fn mismatch(host: &Exam) -> Outcome {
    let (module, driver) = module_version(host)?;
    applies_if(may_need_a_manager(host)?)?;
    let version = host.glance(FABRIC_MANAGER_VERSION);
    if is_out_of_reach(version) {
        applies_if(is_shown_switches(host)? || is_running(host))?;
        let reason = format!("{FABRIC_MANAGER_VERSION}: {}", version.origin());
        return Err(Stop::NotCovered(reason));
    }
    let manager = host.need(FABRIC_MANAGER_VERSION)?;
    if manager.version()? == module {
        return HEALTHY;
    }
    let message = format!(
        "fabric manager {} does not match driver {driver}",
        manager.text()?
    );
    let fix = format!("Install fabric manager {driver}, and restart nvidia-fabricmanager.");
    let fault = Fault::new(Error, message, fix)
        .on(FABRIC_MANAGER_VERSION)
        .expected(driver)
        .explains(&[FABRIC_MANAGER_VERSION]);
    Ok(vec![fault])
}

#[expect(clippy::unnecessary_wraps, reason = "the signature of every rule")]
fn daemons_down(hosts: &[Exam]) -> Outcome {
    let idle_hosts_run_imex = imex::runs_on_most_idle(hosts);
    let mut faults = Vec::new();
    for host in hosts {
        let checks = [manager_down(host), imex::missing(host, idle_hosts_run_imex)];
        let own = checks.into_iter().filter_map(|it| host.go_on(it)).flatten();
        faults.extend(own.map(|fault| fault.at(host.subject)));
    }
    Ok(faults)
}

fn manager_down(host: &Exam) -> Outcome {
    let (module, driver) = module_version(host)?;
    if is_running(host) {
        return HEALTHY;
    }
    let installed = host.glance(FABRIC_MANAGER_VERSION);
    // A manager of another version cannot start, and `fabric-manager-mismatch` has said why.
    applies_if(installed.version().is_none_or(|version| version == module))?;
    if !is_shown_switches(host)? {
        applies_if(is_board_with_switches(host, BEHIND_BRIDGES))?;
        applies_if(!host.glance(NVSWITCH_BRIDGES).is_known())?;
        let reason = "the bridges to this board's NVSwitches were not read: that takes root on the host, and a hypervisor hides them";
        return Err(Stop::NotCovered(reason.into()));
    }

    let running = host.glance(FABRIC_MANAGER_RUNNING);
    // A report of the first release tells only what is installed.
    let is_missing_from_old_report =
        !host.node().facts.lists(FABRIC_MANAGER_RUNNING) && installed.is_absent();
    if !running.is_known() && !is_missing_from_old_report {
        let reason = format!("{FABRIC_MANAGER_RUNNING}: {}", running.origin());
        return Err(Stop::NotCovered(reason));
    }
    if host.glance(GPU_FABRIC).value() == Some(JOINED) {
        let message = "no fabric manager runs, though every GPU has joined the fabric";
        let fix = "Unless a hypervisor runs it, start nvidia-fabricmanager: a GPU that is reset cannot join again without it.";
        return Ok(vec![
            Fault::new(Info, message, fix).on(FABRIC_MANAGER_RUNNING),
        ]);
    }
    let fault = if installed.is_absent() {
        let message = "it has NVSwitches, and no fabric manager is installed";
        let fix = format!("Install fabric manager {driver}, and enable nvidia-fabricmanager.");
        Fault::new(Error, message, fix).explains(&[FABRIC_MANAGER_VERSION])
    } else {
        let message = "it has NVSwitches, and the fabric manager is not running";
        let fix = "Start nvidia-fabricmanager, or restart the GPU Operator's driver pod. If it stops again, read /var/log/fabricmanager.log.";
        Fault::new(Error, message, fix)
    };
    let command = host.command("pgrep -a nv-fabricmanage; systemctl status nvidia-fabricmanager");
    let fault = fault.on(FABRIC_MANAGER_RUNNING).expected("true");
    Ok(vec![fault.verify(command).absorbing_golden()])
}

fn unhealthy(host: &Exam) -> Outcome {
    module_version(host)?;
    // Without its manager no GPU joins, and the rules on the manager say so.
    let has_fault =
        |outcome: Outcome| outcome.is_ok_and(|it| it.iter().any(|it| it.severity > Info));
    let quiet_notes = Notes::default();
    let aside = Exam::new(host.case, host.subject, &host.node().facts, &quiet_notes);
    applies_if(
        is_running(host) || !(has_fault(manager_down(&aside)) || has_fault(mismatch(&aside))),
    )?;
    let checks = [not_joined(host), logged_error(host)];
    Ok(checks
        .into_iter()
        .filter_map(|it| host.go_on(it))
        .flatten()
        .collect())
}

fn not_joined(host: &Exam) -> Outcome {
    let Some(gpus) = gpus_with(host, device::GPU_FABRIC, |state| state != JOINED) else {
        // Before H100, GPUs do not state it.
        applies_if(is_shown_switches(host)? && model_has_word(host, STATE_THEIR_FABRIC))?;
        host.evidence(GPU_FABRIC)?;
        return HEALTHY;
    };
    let state = gpus
        .first()
        .facts
        .value(device::GPU_FABRIC)
        .unwrap_or_default();
    let was_asleep = host.glance(GPU_PERSISTENCE).value() == Some("Disabled")
        && host.node().workloads.is_empty();
    if was_asleep && state == "In Progress" {
        let reason =
            "idle GPUs without persistence mode join the fabric anew each time that they are asked";
        return Err(Stop::NotCovered(reason.into()));
    }
    let message = format!("{} not joined the NVLink fabric ({state})", gpus.have());
    let fix = "Drain the node, and read /var/log/fabricmanager.log. Stop the fabric manager, reset the GPUs and start it again, or reboot.";
    let fault = Fault::new(Error, message, fix)
        .on(GPU_FABRIC)
        .expected(JOINED);
    Ok(vec![fault.on_devices(gpus.indexes(), device::GPU_FABRIC)])
}

fn logged_error(host: &Exam) -> Outcome {
    applies_if(is_running(host))?;
    let error = host
        .evidence(FABRIC_MANAGER_ERROR)
        .map_err(|stop| match stop {
            Stop::NotCovered(_) if !host.node().facts.lists(FABRIC_MANAGER_ERROR) => {
                Stop::NotCovered("/var/log/fabricmanager.log was not found".into())
            }
            other => other,
        });
    let error = error?.text()?;
    let message = format!("the fabric manager has logged an error since its last start: {error}");
    let fault = if is_non_fatal(error) {
        Fault::new(
            Info,
            message,
            "If it repeats, have the switch and its links checked.",
        )
    } else {
        let fix = "Drain the node, reset the GPUs and restart the fabric manager, or reboot. If the error returns, have the board checked.";
        Fault::new(Warning, message, fix)
    };
    Ok(vec![fault.on(FABRIC_MANAGER_ERROR)])
}
