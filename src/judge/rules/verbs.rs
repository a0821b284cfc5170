//! Ranks that cannot open the RDMA ports or the EFA devices of their node.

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
use crate::model::catalog::workload::{NCCL_PLUGIN_ABI, RDMA_VERBS_DEVICES, RDMA_VERBS_LIBRARY};
use crate::model::environment::selects;
use crate::model::network::Rank;
use crate::model::network::data::{self, Lack};

pub const RULES: &[Rule] = &[Rule {
    id: "rdma-devices-missing",
    fires: "A rank of a job on several nodes lacks the verbs devices of its node's RDMA ports or EFA, or the `libibverbs` that opens them",
    why: "NCCL finds no RDMA device, and runs over plain TCP sockets at a fraction of the network's speed.",
    blame: Blame::BROKEN_JOB,
    check: Check::Rank(missing),
}];

const PASS_DEVICES: &str = "Give the container /dev/infiniband: on Kubernetes, ask for the RDMA device plugin's resource; under Docker, add --device /dev/infiniband.";
const PASS_EFA: &str = "Give the container its EFA devices: on Kubernetes, ask for vpc.amazonaws.com/efa; under Docker, add --device /dev/infiniband.";
const ADD_LIBRARY: &str = "Install rdma-core in the image (on Ubuntu, libibverbs1 and ibverbs-providers), and restart the job.";

fn missing(rank: &Exam) -> Outcome {
    applies_if(has_collectives(rank.case.facts(rank.subject)) && rank.spans_nodes())?;
    let is_on_efa = if let Some(network) = network::needing_a_plugin(rank)? {
        // Without the plugin, the devices would be of no use, and another rule says so.
        let has_plugin = rank.glance(NCCL_PLUGIN_ABI).value().is_some();
        applies_if(network.plugin == Plugin::Ofi && has_plugin)?;
        applies_if(!rank.is_set_to(NCCL_NET, "Socket"))?;
        true
    } else {
        applies_if(wants_rdma(rank) && rank.host().glance(RDMA_PORTS_ACTIVE).is_known())?;
        has_rdma_network(&rank.host())?;
        false
    };
    rank.evidence(RDMA_VERBS_DEVICES)?;
    let node = rank.node();
    let (lacking, key, fix) = match data::lack(rank, node) {
        Some(Lack::Devices) => (
            "it has none of the host's verbs devices in /dev/infiniband",
            RDMA_VERBS_DEVICES,
            if is_on_efa { PASS_EFA } else { PASS_DEVICES },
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

fn lacks_the_selected_devices(rank: &Exam) -> bool {
    let selection = rank.setting(NCCL_IB_HCA).unwrap_or_default();
    let visible = data::visible_ports(rank, rank.node());
    visible.iter().any(|port| selects(selection, &port.id))
        && data::usable_ports(rank, rank.node()).is_empty()
}
