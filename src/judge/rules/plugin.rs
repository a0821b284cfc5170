//! Whether each rank has the net plugin that its network needs, and has loaded it.

use super::exam::Exam;
use super::fault::{Fault, HEALTHY, Outcome, Stop, applies_if};
use super::groups::communicators;
use super::network::{self, PluginNetwork};
use super::rule::{Check, Rule};
use super::transport::refuses_plugins;
use crate::judge::blame::Blame;
use crate::model::Severity::{Error, Info, Warning};
use crate::model::catalog::env::{JOB_WIDE_RANKS, LD_LIBRARY_PATH, NCCL_NET};
use crate::model::catalog::host;
use crate::model::catalog::workload::{
    LIBFABRIC_VERSION, NCCL_ACCEPTED_ABIS, NCCL_PLUGIN_ABI, NCCL_PLUGIN_ABIS, NCCL_PLUGIN_VERSION,
    NCCL_VERSION,
};
use crate::model::network::Rank;
use crate::model::text::shell_word;
use crate::model::{Fact, Key, Plugin, Scope, nodeset};

pub const RULES: &[Rule] = &[
    Rule {
        id: "nccl-plugin-abi",
        fires: "In a job on several nodes, the net plugin exports no ABI that this NCCL looks for",
        why: "NCCL skips the plugin without failing, and falls back to a much slower transport than the other ranks use.",
        blame: Blame::BROKEN_JOB.after_rank(&[NCCL_VERSION, NCCL_PLUGIN_ABI]),
        check: Check::Rank(wrong_abi),
    },
    Rule {
        id: "nccl-plugin-missing",
        fires: "A job on several nodes has no net plugin, or only one for another network, on a node with EFA or on A3 High or Mega; or none, where `NCCL_NET` names one",
        why: "The job runs over plain TCP sockets, at a fraction of the network's speed.",
        blame: Blame::BROKEN_JOB.after_host(&[host::NCCL_PLUGIN_ABI]),
        check: Check::Rank(missing),
    },
    Rule {
        id: "nccl-plugin-not-loaded",
        fires: "A rank has a net plugin on its path and has not loaded it, while other ranks of its job have",
        why: "NCCL goes on without a plugin that fails to load, so this rank uses another transport than its peers, and the job hangs or crawls.",
        blame: Blame::BROKEN_JOB.after_rank(&[LD_LIBRARY_PATH, LIBFABRIC_VERSION]),
        check: Check::Group {
            scope: Scope::Workload,
            groups: communicators,
            check: not_loaded,
        },
    },
];

fn shares_an_abi(plugin: &Fact, accepted: &Fact) -> bool {
    plugin
        .items()
        .any(|abi| accepted.items().any(|other| other == abi))
}

fn wrong_abi(exam: &Exam) -> Outcome {
    let spans_nodes = exam.spans_nodes();
    // A process on a plain host may have peers that goldiff cannot see, and a pod has not.
    let workload = exam.case.workload(exam.subject);
    applies_if(spans_nodes || workload.is_some_and(|it| it.container.is_none()))?;
    let nccl = exam.need(NCCL_VERSION)?.text()?;
    let plugin = exam.need(NCCL_PLUGIN_ABIS)?;
    applies_if(plugin.is_present())?;
    let accepted = exam.need(NCCL_ACCEPTED_ABIS)?.fact;
    if accepted.is_absent() {
        let reason = format!("NCCL {nccl} is not covered by the table of plugin ABIs");
        return Err(Stop::NotCovered(reason));
    }
    if shares_an_abi(plugin.fact, accepted) {
        return HEALTHY;
    }
    let exported = nodeset::ranges(plugin.fact.items());
    let accepted = nodeset::ranges(accepted.items());
    let message = format!("net plugin has ABI {exported}; NCCL {nccl} loads only {accepted}");
    let fix = format!(
        "Use the NCCL that came with {}, or a plugin that was built for this NCCL.",
        plugin.fact.origin()
    );
    let severity = if spans_nodes { Error } else { Info };
    let fault = Fault::new(severity, message, fix)
        .on(NCCL_PLUGIN_ABIS)
        .expected(format!("one of {accepted}"));
    Ok(vec![fault])
}

fn missing(exam: &Exam) -> Outcome {
    applies_if(exam.spans_nodes() && exam.need(NCCL_VERSION)?.is_present())?;
    let plugin = exam.need(NCCL_PLUGIN_ABI)?;
    let Some(network) = network::needing_a_plugin(exam)? else {
        applies_if(!plugin.is_present())?;
        return named_by_a_setting(exam);
    };
    if plugin.is_present() {
        return for_another_network(exam, network, plugin.fact.origin());
    }
    // The rule on slow transports names the setting.
    applies_if(!refuses_plugins(exam))?;
    let message = format!(
        "no net plugin is within reach, so NCCL uses sockets instead of {}",
        network.name
    );
    let fault = Fault::new(Warning, message, network.how_to_install)
        .on(NCCL_PLUGIN_ABI)
        .expected("present");
    Ok(vec![fault])
}

/// NCCL itself has only the networks `IB` and `Socket`.
fn named_by_a_setting(exam: &Exam) -> Outcome {
    let name = exam.setting(NCCL_NET).ok_or(Stop::DoesNotApply)?;
    let is_built_in = exam.is_set_to(NCCL_NET, "IB") || exam.is_set_to(NCCL_NET, "Socket");
    applies_if(!is_built_in && exam.subject.is_process())?;
    let message = format!(
        "NCCL_NET={name} needs a net plugin and none is within reach, so NCCL cannot start"
    );
    let fix = "Put the plugin's folder on LD_LIBRARY_PATH, or unset NCCL_NET.";
    Ok(vec![
        Fault::new(Error, message, fix)
            .on(NCCL_PLUGIN_ABI)
            .expected("present"),
    ])
}

fn for_another_network(exam: &Exam, network: PluginNetwork, path: &str) -> Outcome {
    let plugins = network::plugins(exam);
    let needed = network.plugin.name();
    let is_on_efa = network.plugin == Plugin::Ofi;
    let could_be_needed = |plugin: &Plugin| match plugin {
        // Google's two stacks share folders and code, and its shim has no name of its own.
        Plugin::Tcpx | Plugin::Tcpxo | Plugin::Other => !is_on_efa,
        Plugin::Ofi => is_on_efa,
        Plugin::Gib | Plugin::HpcX => false,
    };
    if plugins.contains(&network.plugin) {
        return HEALTHY;
    }
    if plugins.iter().any(could_be_needed) {
        let reason = format!(
            "goldiff cannot tell whether {path} is the plugin for {}",
            network.name
        );
        let names_another = plugins.iter().any(|plugin| *plugin != Plugin::Other);
        applies_if(names_another)?;
        return Err(Stop::NotCovered(reason));
    }
    let Some(found) = plugins.first() else {
        // aws-ofi-nccl states its version, unless it was built from git.
        if is_on_efa && exam.glance(NCCL_PLUGIN_VERSION).value().is_none() {
            let reason = format!("the report does not say whether {path} is {needed}");
            return Err(Stop::NotCovered(reason));
        }
        return HEALTHY;
    };
    let message = format!(
        "the net plugin {path} is not {needed}, so NCCL uses sockets instead of {}",
        network.name
    );
    let fix = format!(
        "{} It must come before {path}, or be named in NCCL_NET_PLUGIN.",
        network.how_to_install
    );
    let fault = Fault::new(Warning, message, fix)
        .on(NCCL_PLUGIN_ABI)
        .found(found.name())
        .expected(needed);
    Ok(vec![fault])
}

#[expect(clippy::unnecessary_wraps, reason = "the signature of every rule")]
fn not_loaded(ranks: &[Exam]) -> Outcome {
    let has_loaded = |rank: &Exam| {
        let plugin = rank.glance(NCCL_PLUGIN_ABI);
        plugin.value().is_some() && !plugin.is_predicted()
    };
    let peers_have_loaded = ranks.iter().any(has_loaded);
    if ranks.iter().any(runs_as_numbered_rank) {
        for rank in ranks {
            rank.go_on(has_a_process(rank));
        }
    }
    let of_each = ranks
        .iter()
        .filter_map(|rank| rank.go_on(not_loaded_by(rank, peers_have_loaded)));
    Ok(of_each.flatten().collect())
}

fn runs_as_numbered_rank(rank: &Exam) -> bool {
    let is_observed = |key: &Key| {
        let fact = rank.glance(key);
        fact.value().is_some() && !fact.is_predicted()
    };
    is_observed(NCCL_VERSION) && JOB_WIDE_RANKS.iter().any(|key| is_observed(key))
}

/// Beside ranks that run, a container whose libraries are only predicted has lost its own, or is late.
fn has_a_process(rank: &Exam) -> Result<(), Stop> {
    let workload = rank.case.workload(rank.subject).ok_or(Stop::DoesNotApply)?;
    let is_idle = workload.pid.is_none()
        && workload.processes.is_empty()
        && rank.glance(NCCL_VERSION).is_predicted();
    applies_if(is_idle && rank.spans_nodes())?;
    Err(Stop::Unconfirmed(format!(
        "no process of {} has loaded NCCL, while other ranks of its job have",
        workload.id()
    )))
}

fn not_loaded_by(rank: &Exam, peers_have_loaded: bool) -> Outcome {
    let plugin = rank.glance(NCCL_PLUGIN_ABI);
    applies_if(plugin.value().is_some() && plugin.is_predicted() && rank.spans_nodes())?;
    let nccl = rank.glance(NCCL_VERSION);
    applies_if(rank.subject.is_process() || !nccl.is_predicted())?;
    // NCCL closes a plugin whose ABI it does not know, and another rule says so.
    let accepted = rank.glance(NCCL_ACCEPTED_ABIS);
    let exported = rank.glance(NCCL_PLUGIN_ABIS);
    applies_if(accepted.value().is_none() || shares_an_abi(exported, accepted))?;

    let path = plugin.origin();
    let file_name = path.rsplit_once('/').map(|(_, name)| name);
    if file_name.is_some_and(|name| !name.starts_with("libnccl-net")) {
        let reason = format!("goldiff cannot see whether a plugin named {path} is loaded");
        return Err(Stop::NotCovered(reason));
    }
    if peers_have_loaded && !nccl.is_predicted() {
        return Ok(vec![unloaded(rank, path)]);
    }
    match network::needing_a_plugin(rank)? {
        Some(network) => Err(Stop::Unconfirmed(format!(
            "the net plugin {path} is not loaded: NCCL has not started yet, or failed to load it and uses sockets instead of {}",
            network.name
        ))),
        None => Err(Stop::NotCovered(format!(
            "the net plugin {path} is not loaded, and NCCL can do without one here"
        ))),
    }
}

fn unloaded(rank: &Exam, path: &str) -> Fault {
    let message = format!("the net plugin {path} is not loaded, though other ranks have theirs");
    let fix = "Unless the job is only starting, check that the rank can find each library that the plugin needs, or look for NET/Plugin under NCCL_DEBUG=INFO.";
    // The file is a tenant's, and ldd may run it.
    let script = format!(
        "grep libnccl-net /proc/PID/maps; readelf -d /proc/PID/root{}",
        shell_word(path)
    );
    Fault::new(Warning, message, fix)
        .at(rank.subject)
        .on(NCCL_PLUGIN_ABI)
        .found("not loaded")
        .expected("loaded")
        .verify(rank.command(&script))
}
