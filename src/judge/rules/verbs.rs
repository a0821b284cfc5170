//! Ranks that cannot open the RDMA ports or the EFA devices of their node.

use std::collections::HashMap;

use super::exam::Exam;
use super::fault::{Fault, HEALTHY, Outcome, applies_if};
use super::network;
use super::rdma::{has_collectives, has_rdma_network, wants_rdma};
use super::rule::{Check, Rule};
use crate::judge::blame::Blame;
use crate::model::Plugin;
use crate::model::Severity::{Error, Info, Warning};
use crate::model::catalog::env::{NCCL_IB_HCA, NCCL_NET};
use crate::model::catalog::host::RDMA_PORTS_ACTIVE;
use crate::model::catalog::workload::{
    DEVICES_HELD, NCCL_PLUGIN_ABI, RDMA_VERBS_DEVICES, RDMA_VERBS_LIBRARY,
};
use crate::model::environment::selects;
use crate::model::network::Rank;
use crate::model::network::data::{self, Lack, Transport};

pub const RULES: &[Rule] = &[Rule {
    id: "rdma-devices-missing",
    fires: "A rank of a job on several nodes lacks the verbs devices of its node's RDMA ports or EFA, or the `libibverbs` that opens them; or lacks some of those that most ranks have",
    why: "NCCL finds no RDMA device, and runs over plain TCP sockets at a fraction of the network's speed.",
    blame: Blame::BROKEN_JOB,
    check: Check::Communicator(in_a_job),
}];

const PASS_DEVICES: &str = "Give the container /dev/infiniband: on Kubernetes, ask for the RDMA device plugin's resource; under Docker, add --device /dev/infiniband.";
const PASS_EFA: &str = "Give the container its EFA devices: on Kubernetes, ask for vpc.amazonaws.com/efa; under Docker, add --device /dev/infiniband.";
const ADD_LIBRARY: &str = "Install rdma-core in the image (on Ubuntu, libibverbs1 and ibverbs-providers), and restart the job.";

const MAKE_DEVICES: &str = "If the job runs in a container, give that /dev/infiniband. If the node itself lacks the folder, reload ib_uverbs.";

#[expect(clippy::unnecessary_wraps, reason = "the signature of every rule")]
fn in_a_job(ranks: &[Exam]) -> Outcome {
    let mut faults = with_fewer_than_most(ranks);
    for rank in ranks {
        let own = rank.go_on(missing(rank)).unwrap_or_default();
        faults.extend(own.into_iter().map(|fault| fault.at(rank.subject)));
    }
    Ok(faults)
}

/// A pod with some of a node's GPUs may be given some of its ports, so only equal shares are compared.
fn with_fewer_than_most(ranks: &[Exam]) -> Vec<Fault> {
    let mut by_share: HashMap<_, Vec<(&Exam, usize)>> = HashMap::new();
    for rank in ranks.iter().filter(|rank| rank.spans_nodes()) {
        if let Transport::Rdma { ports, .. } = data::transport(rank, rank.node()) {
            let share = (selected_ports(rank), rank.glance(DEVICES_HELD).number());
            by_share.entry(share).or_default().push((rank, ports.len()));
        }
    }
    let mut faults = Vec::new();
    for ((selected, _), alike) in by_share {
        let (whole, short): (Vec<_>, Vec<_>) =
            alike.iter().partition(|(_, open)| *open == selected);
        if whole.len() < short.len() {
            continue;
        }
        faults.extend(short.into_iter().map(|&(rank, open): &(&Exam, usize)| {
            let message = format!(
                "it has the verbs devices of {open} of its {selected} RDMA ports, and the other ranks have all"
            );
            let fault = Fault::new(Warning, message, PASS_DEVICES);
            fault.at(rank.subject).on(RDMA_VERBS_DEVICES)
        }));
    }
    faults.sort_by_key(|fault| fault.subject);
    faults
}

fn missing(rank: &Exam) -> Outcome {
    applies_if(has_collectives(rank) && rank.spans_nodes())?;
    let is_on_efa = if let Some(network) = network::needing_a_plugin(rank)? {
        // Without the plugin, the devices would be of no use, and another rule says so.
        let has_plugin = rank.glance(NCCL_PLUGIN_ABI).value().is_some();
        applies_if(network.plugin == Plugin::Ofi && has_plugin)?;
        applies_if(!rank.is_set_to(NCCL_NET, "Socket"))?;
        true
    } else {
        applies_if(wants_rdma(rank) && rank.host().glance(RDMA_PORTS_ACTIVE).is_known())?;
        if rank.setting(NCCL_NET).is_none() {
            has_rdma_network(&rank.host())?;
        }
        applies_if(rank.host().glance(RDMA_PORTS_ACTIVE).number() > Some(0))?;
        false
    };
    rank.evidence(RDMA_VERBS_DEVICES)?;
    let node = rank.node();
    let workload = rank.case.workload(rank.subject);
    let is_in_a_pod = workload.is_some_and(|it| it.container.is_some());
    let (lacking, key, fix) = match data::lack(rank, node) {
        Some(Lack::Devices) => (
            "it has none of the host's verbs devices in /dev/infiniband",
            RDMA_VERBS_DEVICES,
            match (is_on_efa, is_in_a_pod) {
                (true, _) => PASS_EFA,
                (false, true) => PASS_DEVICES,
                (false, false) => MAKE_DEVICES,
            },
        ),
        _ if is_on_efa => return HEALTHY,
        Some(Lack::Module) => (
            "the host has active RDMA ports and no verbs device",
            RDMA_VERBS_DEVICES,
            "Load ib_uverbs on the node, at boot too, and restart the job.",
        ),
        Some(Lack::Library) => ("it has no libibverbs", RDMA_VERBS_LIBRARY, ADD_LIBRARY),
        None if lacks_the_selected_devices(rank) => (
            "its verbs devices belong to none of the active ports that it may use",
            RDMA_VERBS_DEVICES,
            "Give the container the devices of the ports in NCCL_IB_HCA, or unset that variable.",
        ),
        None if rank.glance(RDMA_VERBS_LIBRARY).is_absent() => {
            let message =
                "no libibverbs was found, for the rank or on its host; without one NCCL uses TCP";
            return Ok(vec![
                Fault::new(Info, message, ADD_LIBRARY).on(RDMA_VERBS_LIBRARY),
            ]);
        }
        None => return HEALTHY,
    };
    let network = if is_on_efa { "EFA" } else { "RDMA" };
    let fault = match rank.setting(NCCL_NET) {
        Some(name) => Fault::new(
            Error,
            format!("{lacking}, so NCCL_NET={name} cannot start"),
            fix,
        ),
        None => Fault::new(
            Warning,
            format!("{lacking}, so NCCL uses TCP instead of {network}"),
            fix,
        ),
    };
    Ok(vec![fault.on(key).expected("present")])
}

fn selected_ports(rank: &Exam) -> usize {
    let selection = rank.setting(NCCL_IB_HCA).unwrap_or_default();
    let visible = data::visible_ports(rank, rank.node()).into_iter();
    visible.filter(|port| selects(selection, &port.id)).count()
}

fn lacks_the_selected_devices(rank: &Exam) -> bool {
    selected_ports(rank) > 0 && data::usable_ports(rank, rank.node()).is_empty()
}
