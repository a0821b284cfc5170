//! Which RDMA ports a rank uses, and their GIDs.

use super::exam::Exam;
use super::fault::{Fault, HEALTHY, Outcome, Stop, applies_if};
use super::rule::{Check, Rule};
use crate::judge::blame::Blame;
use crate::model::Severity::Error;
use crate::model::catalog::device;
use crate::model::catalog::env::{NCCL_IB_DISABLE, NCCL_IB_GID_INDEX, NCCL_IB_HCA, NCCL_NET};
use crate::model::catalog::host::{RDMA_GIDS, RDMA_PORTS_ACTIVE};
use crate::model::catalog::workload::{NCCL_VERSION, RCCL_VERSION};
use crate::model::environment::selects;
use crate::model::network::Rank;
use crate::model::spelling::nccl_number;
use crate::model::{Device, DeviceKind, Node};

/// The probe reads this many entries of each GID table.
const GIDS_READ: i64 = 16;

pub const RULES: &[Rule] = &[Rule {
    id: "rdma-gid-invalid",
    fires: "`NCCL_IB_GID_INDEX` points at an empty entry of an active RoCE port that the job may use",
    why: "NCCL cannot connect its queue pairs, and fails in ibv_modify_qp.",
    blame: Blame::BROKEN_JOB,
    check: Check::Rank(gid_invalid),
}];

pub fn ports(node: &Node) -> impl Iterator<Item = &Device> + Clone {
    node.devices_of(DeviceKind::RdmaPort)
}

/// Whether the rank's settings leave NCCL free to use RDMA.
pub fn wants_rdma(rank: &Exam) -> bool {
    let network = rank.glance(NCCL_NET).value().unwrap_or_default();
    !rank.has_set(NCCL_IB_DISABLE) && !network.eq_ignore_ascii_case("socket")
}

pub fn has_collectives<'a>(rank: impl Rank<'a>) -> bool {
    rank.fact(NCCL_VERSION).value().is_some() || rank.fact(RCCL_VERSION).value().is_some()
}

/// Stops unless the host has RDMA that is meant for jobs. Many virtual machines have a single
/// Ethernet NIC that merely offers it.
pub fn has_rdma_network(host: &Exam) -> Result<(), Stop> {
    let is_infiniband = |port: &Device| {
        port.is_active_port() && port.facts.value(device::RDMA_LINK_LAYER) == Some("InfiniBand")
    };
    let active = host.need(RDMA_PORTS_ACTIVE)?.number()?;
    applies_if(active > 1 || ports(host.node()).any(is_infiniband))
}

/// Each active RoCE port, with the filled entries of its GID table.
fn gid_tables<'e>(host: &Exam<'e>) -> Result<Vec<(&'e str, Vec<i64>)>, Stop> {
    let joined = host.need(RDMA_GIDS)?;
    let of_ports = ports(host.node()).filter_map(|port| {
        Some((
            port.id.as_str(),
            port.facts.value(device::RDMA_GID_INDEXES)?,
        ))
    });
    let mut tables: Option<Vec<(&str, &str)>> = Some(of_ports.collect());
    // A saved report may hold tables of ports that it does not list.
    if tables.as_ref().map(Vec::len) != Some(joined.fact.items().count()) {
        tables = joined
            .fact
            .items()
            .map(|table| table.split_once('='))
            .collect();
    }
    let parse = |(port, filled): (&'e str, &str)| {
        let entries = filled.split([',', '+']).map(|entry| entry.parse().ok());
        Some((port, entries.collect::<Option<_>>()?))
    };
    let parsed = tables.and_then(|tables| tables.into_iter().map(parse).collect());
    parsed.ok_or_else(|| joined.does_not_parse("a list of GID tables"))
}

fn gid_invalid(exam: &Exam) -> Outcome {
    let setting = exam.optional(NCCL_IB_GID_INDEX);
    // NCCL takes an empty value for none, and a negative index as leave to choose.
    applies_if(!setting.text()?.is_empty() && !exam.has_set(NCCL_IB_DISABLE))?;
    let index = setting.parsed("a number", nccl_number)?;
    applies_if(index >= 0)?;
    let mut tables = gid_tables(&exam.host())?;
    applies_if(!tables.is_empty())?;
    if index >= GIDS_READ {
        return Err(Stop::NotCovered(format!(
            "NCCL_IB_GID_INDEX={index} is past the {GIDS_READ} entries that are read"
        )));
    }
    let selection = exam.optional(NCCL_IB_HCA).fact.value().unwrap_or_default();
    tables.retain(|(port, filled)| selects(selection, port) && !filled.contains(&index));
    let Some((port, filled)) = tables.first() else {
        return HEALTHY;
    };
    let lacking: Vec<&str> = tables.iter().map(|(port, _)| *port).collect();
    let message = format!(
        "NCCL_IB_GID_INDEX={index} is an empty entry on {}",
        lacking.join(", ")
    );
    let filled: Vec<String> = filled.iter().map(i64::to_string).collect();
    let fix = format!(
        "Unset NCCL_IB_GID_INDEX, so that NCCL chooses, or pick a filled entry: {port} has {}.",
        filled.join(", ")
    );
    let script = format!("grep . /sys/class/infiniband/*/ports/*/gids/{index}");
    let fault = Fault::new(Error, message, fix)
        .on(NCCL_IB_GID_INDEX)
        .verify(exam.host().command(&script));
    Ok(vec![fault])
}
