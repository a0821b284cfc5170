//! Whether the GIDs that the ranks of a job would use on RoCE can reach each other. Each port is
//! held against those of its name on the other nodes, which are on its rail.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ipnet::IpNet;

use super::exam::Exam;
use super::fault::{Fault, Outcome, Stop, applies_if};
use super::groups::communicators;
use super::rdma::has_collectives;
use super::rule::{Check, Rule};
use crate::judge::blame::Blame;
use crate::model::Severity::Error;
use crate::model::catalog::device::RDMA_GID_INDEXES;
use crate::model::catalog::env::NCCL_IB_GID_INDEX;
use crate::model::catalog::workload::{PATH_DATA, RDMA_GID_TABLES};
use crate::model::network::Rank;
use crate::model::network::data::{self, Transport};
use crate::model::network::gids::{self, Gid};
use crate::model::network::interfaces::Interfaces;
use crate::model::{Device, Scope, text};

pub const RULES: &[Rule] = &[Rule {
    id: "rdma-gid-unroutable",
    fires: "The GID in effect on a RoCE port cannot pass the router between the ranks' subnets, is of another kind than on the other nodes, or is in a subnet that they are not in",
    why: "The queue pairs do not connect: NCCL times out in ibv_modify_qp, or fails with completion error 12.",
    blame: Blame::BROKEN_JOB,
    check: Check::Group {
        scope: Scope::Workload,
        groups: communicators,
        check: unroutable,
    },
}];

/// The prefixes that are assumed for a GID whose address no interface of the rank shows.
const USUAL_IPV4_PREFIX: u8 = 24;
const USUAL_IPV6_PREFIX: u8 = 64;

/// One RoCE port as one rank would use it.
struct Used<'e, 'x> {
    rank: &'x Exam<'e>,
    port: &'e str,
    gid: Gid,
    /// The subnet of that GID. A link-local one has none.
    subnet: Option<IpNet>,
    /// Every entry that has a subnet.
    addressed: Vec<(Gid, IpNet)>,
    /// Whether the interface with that GID's address has a route through a gateway.
    is_routed: bool,
}

/// What the ports of one name have in effect, across the job.
#[derive(Default)]
struct Rail {
    nodes: BTreeSet<usize>,
    kinds: BTreeMap<String, BTreeSet<usize>>,
    /// Those of the kinds that cannot pass a router.
    stay_on_their_link: BTreeSet<String>,
    in_effect: BTreeSet<IpNet>,
}

#[expect(clippy::unnecessary_wraps, reason = "the signature of every rule")]
fn unroutable(ranks: &[Exam]) -> Outcome {
    let by_rank: Vec<Vec<Used>> = ranks
        .iter()
        .filter_map(|rank| rank.go_on(used_by(rank)))
        .collect();
    let mut rails: BTreeMap<&str, Rail> = BTreeMap::new();
    let mut members: BTreeMap<IpNet, BTreeSet<usize>> = BTreeMap::new();
    let mut addressed_nodes = BTreeSet::new();
    for used in by_rank.iter().flatten() {
        let node = used.rank.subject.node;
        let rail = rails.entry(used.port).or_default();
        rail.nodes.insert(node);
        rail.kinds.entry(used.gid.kind()).or_default().insert(node);
        if used.gid.stays_on_its_link() {
            rail.stay_on_their_link.insert(used.gid.kind());
        }
        rail.in_effect.extend(used.subnet);
        for (_, subnet) in &used.addressed {
            members.entry(*subnet).or_default().insert(node);
            addressed_nodes.insert(node);
        }
    }

    let mut faults = Vec::new();
    for ports in &by_rank {
        let troubles = ports.iter().filter_map(|used| {
            let rail = &rails[used.port];
            let is_shared =
                |(_, subnet): &(Gid, IpNet)| members[subnet].len() == addressed_nodes.len();
            let needs_a_router =
                !used.addressed.is_empty() && !used.addressed.iter().any(is_shared);
            Some((used, trouble(used, rail, needs_a_router, &members)?))
        });
        let troubles: Vec<(&Used, Trouble)> = troubles.collect();
        if let Some((first, trouble)) = troubles.first() {
            let alike = troubles
                .iter()
                .filter(|(_, other)| other.words == trouble.words);
            faults.push(fault(
                first,
                trouble,
                &text::some_of(alike.map(|(used, _)| used.port)),
            ));
        }
    }
    Ok(faults)
}

/// NCCL takes the NICs nearest to the GPUs, so a few ports of another board are left out.
fn for_the_gpus<'d>(ports: &[&'d Device]) -> Vec<&'d Device> {
    let siblings = |port: &&Device| {
        let alike = ports
            .iter()
            .copied()
            .filter(|other| other.is_sibling_of(port));
        alike.collect::<Vec<_>>()
    };
    ports
        .iter()
        .map(siblings)
        .max_by_key(Vec::len)
        .unwrap_or_default()
}

fn used_by<'e, 'x>(rank: &'x Exam<'e>) -> Result<Vec<Used<'e, 'x>>, Stop> {
    applies_if(has_collectives(rank.case.facts(rank.subject)) && rank.spans_nodes())?;
    // Until a rank runs, its launcher may still choose a GID.
    applies_if(rank.subject.is_process() || gids::fixed_index(rank).is_some())?;
    let Transport::Rdma { ports, .. } = data::transport(rank, rank.node()) else {
        return Err(Stop::DoesNotApply);
    };
    let mut ports = for_the_gpus(&ports);
    ports.retain(|port| port.facts.value(RDMA_GID_INDEXES).is_some());
    applies_if(!ports.is_empty())?;
    rank.evidence(RDMA_GID_TABLES)?;

    let interfaces = Interfaces::of(rank);
    let holder = |ip| interfaces.as_ref()?.holding(ip);
    let subnet = |gid: Gid| {
        let usual = match gid.address {
            IpAddr::V4(_) => USUAL_IPV4_PREFIX,
            IpAddr::V6(_) => USUAL_IPV6_PREFIX,
        };
        let prefix = holder(gid.address).map_or(usual, |it| it.net.prefix_len());
        (!gid.is_link_local()).then(|| IpNet::new_assert(gid.address, prefix).trunc())
    };
    let used = |port: &'e Device| {
        let table = gids::table(rank, &port.id)?;
        // An empty entry is the finding of `rdma-gid-invalid`.
        let gid = gids::in_effect(rank, &table)?;
        let routes = interfaces.as_ref().zip(holder(gid.address));
        Some(Used {
            rank,
            port: &port.id,
            gid,
            subnet: subnet(gid),
            addressed: table
                .iter()
                .filter_map(|it| Some((*it, subnet(*it)?)))
                .collect(),
            is_routed: routes.is_some_and(|(all, own)| all.has_gateway(own.interface)),
        })
    };
    Ok(ports.into_iter().filter_map(used).collect())
}

struct Trouble {
    /// They follow the GID's index and its ports in a sentence.
    words: String,
    /// The entry of the same port that would work.
    better: Option<i64>,
}

fn trouble(
    used: &Used,
    rail: &Rail,
    needs_a_router: bool,
    members: &BTreeMap<IpNet, BTreeSet<usize>>,
) -> Option<Trouble> {
    if rail.nodes.len() < 2 {
        return None;
    }
    let kind = used.gid.kind();
    let entry = |fits: &dyn Fn(Gid, IpNet) -> bool| {
        let mut entries = used.addressed.iter();
        entries
            .find(|(gid, subnet)| fits(*gid, *subnet))
            .map(|(gid, _)| gid.index)
    };
    let routable = entry(&|gid, _| !gid.stays_on_its_link());
    if used.gid.stays_on_its_link() && needs_a_router {
        let words =
            format!("({kind}) cannot pass a router, and the ranks are in different subnets");
        return Some(Trouble {
            words,
            better: routable,
        });
    }

    // In a tie, the kind that NCCL prefers is taken to be the right one.
    let standing =
        |(kind, nodes): &(&String, &BTreeSet<usize>)| (nodes.len(), *kind == "RoCE v2, IPv4");
    let (usual, _) = rail.kinds.iter().max_by_key(standing)?;
    // Where the others cannot pass the router, the few that can are not at fault.
    let others_are_at_fault = needs_a_router && rail.stay_on_their_link.contains(usual);
    if *usual != kind && !others_are_at_fault {
        let words = format!("is {kind}, and the other nodes use {usual}");
        let better = entry(&|gid, _| gid.kind() == *usual);
        return Some(Trouble { words, better });
    }

    let own = used
        .subnet
        .filter(|own| members[own].len() == 1 && !used.is_routed)?;
    let is_used_by_others = |subnet: IpNet| subnet != own && rail.in_effect.contains(&subnet);
    let better = entry(&|gid, subnet| gid.kind() == kind && is_used_by_others(subnet))?;
    Some(Trouble {
        words: format!("is in {own}, which no other node is in"),
        better: Some(better),
    })
}

fn fault(used: &Used, trouble: &Trouble, ports: &str) -> Fault {
    let rank = used.rank;
    let is_fixed = gids::fixed_index(rank).is_some();
    let index = used.gid.index;
    let which = if is_fixed {
        format!("NCCL_IB_GID_INDEX={index}")
    } else {
        format!("GID {index}")
    };
    let message = format!("{which} on {ports} {}", trouble.words);
    let fix = match trouble.better {
        Some(better) if is_fixed && rank.has_nccl_from(gids::SEARCHES_FROM) => format!(
            "Set NCCL_IB_GID_INDEX={better} on this node, or unset it and let NCCL choose within NCCL_IB_ADDR_RANGE. Then restart the job."
        ),
        Some(better) => format!("Set NCCL_IB_GID_INDEX={better} on this node, and restart the job."),
        None => "Give the port's interface an address like the other nodes', or leave the port out of NCCL_IB_HCA.".into(),
    };
    let script = "cd /sys/class/infiniband; grep -s . */ports/*/gid_attrs/types/* */ports/*/gids/?";
    Fault::new(Error, message, fix)
        .at(rank.subject)
        .on(if is_fixed {
            NCCL_IB_GID_INDEX
        } else {
            PATH_DATA
        })
        .verify(rank.host().command(script))
}
