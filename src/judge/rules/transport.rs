//! Settings that keep a job off its node's fast network.
//!
//! NCCL's side is in `src/plugin/net.cc` and `src/transport/net_ib/init.cc` of github.com/NVIDIA/nccl,
//! and libfabric's in `src/fabric.c` of github.com/ofiwg/libfabric.

use super::exam::Exam;
use super::fault::{Fault, HEALTHY, Outcome, Stop, applies_if};
use super::groups::communicators;
use super::network::{self, PluginNetwork};
use super::rdma::{has_collectives, has_rdma_network};
use super::rule::{Check, Rule};
use crate::judge::blame::Blame;
use crate::model::Severity::{Error, Info, Warning};
use crate::model::catalog::env::{
    FI_PROVIDER, NCCL_IB_DISABLE, NCCL_IB_HCA, NCCL_IBEXT_DISABLE, NCCL_NET, NCCL_NET_PLUGIN,
};
use crate::model::catalog::host::RDMA_PORTS_ACTIVE;
use crate::model::catalog::workload::{
    NCCL_PLUGIN_ABI, NCCL_VERSION, PATH_DATA, RCCL_VERSION, RDMA_ADAPTERS,
};
use crate::model::environment::selects;
use crate::model::network::data::{self, Transport, leaves_out_efa};
use crate::model::{Key, Plugin, Scope, Unit, catalog};

pub const RULES: &[Rule] = &[
    Rule {
        id: "nccl-slow-transport",
        fires: "A setting puts a job on several nodes on TCP, beside a working fast network: `NCCL_NET=Socket`, `NCCL_IB_DISABLE`, `NCCL_NET_PLUGIN=none`, an `NCCL_IB_HCA` that selects no active port, or an `FI_PROVIDER` without `efa` (info, beside a single RoCE port; an error, if `NCCL_NET` demands that network)",
        why: "The job runs without an error, at a fraction of the network's speed.",
        blame: Blame::BROKEN_JOB.within(Unit::Settings),
        check: Check::Rank(slow_transport),
    },
    Rule {
        id: "nccl-transport-mismatch",
        fires: "Some ranks of a job would use RDMA, and others TCP because their nodes have no RDMA port",
        why: "Each rank chooses for itself, and NCCL cannot connect ranks on different transports.",
        blame: Blame::BROKEN_JOB.after_host(&[RDMA_PORTS_ACTIVE]),
        check: Check::Group {
            scope: Scope::Workload,
            groups: communicators,
            check: mismatch,
        },
    },
];

fn slow_transport(exam: &Exam) -> Outcome {
    applies_if(exam.spans_nodes())?;
    applies_if(exam.optional(RCCL_VERSION).is_present() || exam.need(NCCL_VERSION)?.is_present())?;
    let suspects = [
        NCCL_NET,
        NCCL_NET_PLUGIN,
        NCCL_IB_DISABLE,
        NCCL_IB_HCA,
        FI_PROVIDER,
    ];
    if suspects.iter().all(|key| setting(exam, key).is_none()) {
        return HEALTHY;
    }
    let transport = data::transport(exam, exam.node());
    let (severity, network, culprits) = if let Some(network) = network::needing_a_plugin(exam)? {
        (Warning, network.name, against_plugin(exam, network))
    } else if exam.host().need(RDMA_PORTS_ACTIVE)?.number()? == 0 {
        return HEALTHY;
    } else if has_rdma_network(&exam.host()).is_ok() {
        (Warning, "RDMA", against_rdma(exam)?)
    } else {
        (Info, "its node's one RoCE port", against_rdma(exam)?)
    };
    let fault = |key: &'static Key| {
        let name = catalog::label(Scope::Workload, key);
        let value = setting(exam, key).unwrap_or_default();
        let (severity, effect) = match transport {
            Transport::Missing(demanded) => {
                (Error, format!("keeps NCCL_NET={demanded} from starting"))
            }
            _ => (severity, format!("makes NCCL use TCP instead of {network}")),
        };
        let fix = format!("Unset {name}, and restart the job.");
        let fault = Fault::new(severity, format!("{name}={value} {effect}"), fix);
        fault.on(key).expected("absent")
    };
    Ok(culprits.into_iter().map(fault).collect())
}

fn setting<'e>(exam: &Exam<'e>, key: &'e Key) -> Option<&'e str> {
    let value = exam.optional(key).fact.value()?;
    (!value.is_empty()).then_some(value)
}

fn is_set_to<'e>(exam: &Exam<'e>, key: &'e Key, wanted: &str) -> bool {
    setting(exam, key).is_some_and(|value| value.eq_ignore_ascii_case(wanted))
}

pub fn refuses_plugins(exam: &Exam) -> bool {
    is_set_to(exam, NCCL_NET_PLUGIN, "none")
}

fn against_plugin(exam: &Exam, network: PluginNetwork) -> Vec<&'static Key> {
    let mut culprits = Vec::new();
    if is_set_to(exam, NCCL_NET, "Socket") {
        culprits.push(NCCL_NET);
    }
    if refuses_plugins(exam) {
        culprits.push(NCCL_NET_PLUGIN);
    }
    if network.plugin == Plugin::Ofi && setting(exam, FI_PROVIDER).is_some_and(leaves_out_efa) {
        culprits.push(FI_PROVIDER);
    }
    culprits
}

fn against_every_port(exam: &Exam) -> Result<Vec<&'static Key>, Stop> {
    let list = setting(exam, NCCL_IB_HCA).unwrap_or_default();
    let active = data::visible_ports(exam, exam.node());
    let has_own_ports = data::has_ports_of_its_own(exam, exam.node());
    let selects_none = !active.is_empty() && !active.iter().any(|port| selects(list, &port.id));
    if list.is_empty() || !(selects_none || has_own_ports) {
        return Ok(Vec::new());
    }
    let workload = exam.case.workload(exam.subject);
    let is_contained = workload.is_some_and(|workload| workload.container.is_some());
    if has_own_ports || (is_contained && !exam.glance(RDMA_ADAPTERS).is_known()) {
        return Err(Stop::NotCovered(
            "NCCL_IB_HCA selects no active port of the host, but a container may have ports of its own"
                .into(),
        ));
    }
    Ok(vec![NCCL_IB_HCA])
}

fn against_rdma(exam: &Exam) -> Result<Vec<&'static Key>, Stop> {
    if is_set_to(exam, NCCL_NET, "Socket") {
        return Ok(vec![NCCL_NET]);
    }
    if !exam.has_set(NCCL_IB_DISABLE) {
        return against_every_port(exam);
    }
    // The switch turns off only NCCL's own transport. HPC-X's plugin has a switch of its own.
    let is_loaded = !exam.glance(NCCL_PLUGIN_ABI).is_predicted();
    let may_drive_rdma = |plugin: &Plugin| match plugin {
        Plugin::HpcX => !exam.has_set(NCCL_IBEXT_DISABLE),
        Plugin::Ofi | Plugin::Gib => true,
        Plugin::Tcpx | Plugin::Tcpxo | Plugin::Other => false,
    };
    match network::plugins(exam).into_iter().find(may_drive_rdma) {
        Some(plugin) if is_loaded => Err(Stop::NotCovered(format!(
            "NCCL_IB_DISABLE is set, but the {} plugin may still use RDMA",
            plugin.name()
        ))),
        _ => Ok(vec![NCCL_IB_DISABLE]),
    }
}

/// The smaller side is at fault, and in a tie the one without ports.
fn mismatch(ranks: &[Exam]) -> Outcome {
    let has_no_ports = |rank: &Exam| rank.node().facts.get(RDMA_PORTS_ACTIVE).is_absent();
    applies_if(ranks.iter().any(has_no_ports))?;
    let (mut on_rdma, mut on_tcp) = (Vec::new(), Vec::new());
    let runs_nccl = |rank: &&Exam| rank.subject.is_process() && has_collectives(*rank);
    for rank in ranks
        .iter()
        .filter(runs_nccl)
        .filter(|rank| rank.spans_nodes())
    {
        match data::transport(rank, rank.node()) {
            Transport::Rdma { plugin, .. } => on_rdma.push((rank, plugin)),
            Transport::Sockets
                if has_no_ports(rank) && !data::has_ports_of_its_own(rank, rank.node()) =>
            {
                on_tcp.push(rank);
            }
            _ => {}
        }
    }
    applies_if(!on_rdma.is_empty() && !on_tcp.is_empty())?;
    let fix = "Run the job on nodes that all have RDMA, or set NCCL_NET=Socket on every rank.";
    let fault = |rank: &Exam, message: &str| {
        Fault::new(Error, message, fix)
            .at(rank.subject)
            .on(PATH_DATA)
    };
    if on_tcp.len() <= on_rdma.len() {
        let message = "its node has no RDMA port, so it would use TCP while other ranks use RDMA";
        return Ok(on_tcp
            .into_iter()
            .map(|rank| fault(rank, message))
            .collect());
    }
    let of_rank = |(rank, plugin): (&Exam, Option<Plugin>)| {
        let despite = if plugin.is_some() && rank.has_set(NCCL_IB_DISABLE) {
            ", since its net plugin ignores NCCL_IB_DISABLE"
        } else {
            ""
        };
        fault(
            rank,
            &format!("it would use RDMA while the other ranks use TCP{despite}"),
        )
    };
    Ok(on_rdma.into_iter().map(of_rank).collect())
}
