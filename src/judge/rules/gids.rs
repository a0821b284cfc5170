//! Whether the GIDs that the ranks of a job would use on RoCE can reach each other. Each port is
//! held against those of its name on the other nodes, which are on its rail.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ipnet::IpNet;

use super::exam::Exam;
use super::fault::{Fault, Outcome, Stop, applies_if};
use super::rdma::has_collectives;
use super::rule::{Check, Rule};
use crate::judge::blame::Blame;
use crate::model::Severity::{Error, Warning};
use crate::model::catalog::device::RDMA_GID_INDEXES;
use crate::model::catalog::env::NCCL_IB_GID_INDEX;
use crate::model::catalog::workload::{PATH_DATA, RDMA_GID_TABLES};
use crate::model::network::Rank;
use crate::model::network::data::{self, Transport};
use crate::model::network::gids::{self, Gid};
use crate::model::network::interfaces::Interfaces;
use crate::model::{Device, text};

pub const RULES: &[Rule] = &[Rule {
    id: "rdma-gid-unroutable",
    fires: "The GID in effect on a RoCE port cannot pass the router between the ranks' subnets, is of another kind than on the other nodes, or is in a subnet that they are not in",
    why: "The queue pairs do not connect: NCCL times out in ibv_modify_qp, or fails with completion error 12.",
    blame: Blame::BROKEN_JOB,
    check: Check::Communicator(unroutable),
}];

/// The prefixes that are assumed for a GID whose address no interface of the rank shows.
const USUAL_IPV4_PREFIX: u8 = 24;
const USUAL_IPV6_PREFIX: u8 = 64;
/// A /30 or a /31 has room for one node and its switch.
const HOST_BITS_OF_A_LINK: u8 = 2;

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
    /// No interface shows that GID's address, so the size of its subnet is assumed.
    is_assumed: bool,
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

/// What the whole job has.
#[derive(Default)]
struct Fabric<'e> {
    rails: BTreeMap<&'e str, Rail>,
    /// The nodes with an address in each subnet.
    members: BTreeMap<IpNet, BTreeSet<usize>>,
    /// The nodes with any address.
    addressed: BTreeSet<usize>,
}

impl<'e> Fabric<'e> {
    fn add(&mut self, used: &Used<'e, '_>) {
        let node = used.rank.subject.node;
        let rail = self.rails.entry(used.port).or_default();
        rail.nodes.insert(node);
        rail.kinds.entry(used.gid.kind()).or_default().insert(node);
        if used.gid.stays_on_its_link() {
            rail.stay_on_their_link.insert(used.gid.kind());
        }
        rail.in_effect.extend(used.subnet);
        for (_, subnet) in &used.addressed {
            self.members.entry(*subnet).or_default().insert(node);
            self.addressed.insert(node);
        }
    }

    fn has_every_node(&self, subnet: IpNet) -> bool {
        self.members[&subnet].len() == self.addressed.len()
    }
}

#[expect(clippy::unnecessary_wraps, reason = "the signature of every rule")]
fn unroutable(ranks: &[Exam]) -> Outcome {
    let by_rank: Vec<Vec<Used>> = ranks
        .iter()
        .filter_map(|rank| rank.go_on(used_by(rank)))
        .collect();
    let mut fabric = Fabric::default();
    by_rank.iter().flatten().for_each(|used| fabric.add(used));

    let mut faults = Vec::new();
    for ports in &by_rank {
        let trouble =
            |used| of_its_kind(used, &fabric).or_else(|| of_its_subnet(used, ports, &fabric));
        let troubles = ports.iter().filter_map(|used| Some((used, trouble(used)?)));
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
    applies_if(has_collectives(rank) && rank.spans_nodes())?;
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
            is_assumed: routes.is_none() && !gid.is_link_local(),
        })
    };
    Ok(ports.into_iter().filter_map(used).collect())
}

struct Trouble {
    /// They follow the GID's index and its ports in a sentence.
    words: String,
    /// The entry of the same port that would work.
    better: Option<i64>,
    rests_on_subnets: bool,
}

impl Used<'_, '_> {
    fn entry(&self, fits: impl Fn(Gid, IpNet) -> bool) -> Option<i64> {
        let found = self
            .addressed
            .iter()
            .find(|(gid, subnet)| fits(*gid, *subnet));
        found.map(|(gid, _)| gid.index)
    }
}

fn of_its_kind(used: &Used, fabric: &Fabric) -> Option<Trouble> {
    let rail = &fabric.rails[used.port];
    if rail.nodes.len() < 2 {
        return None;
    }
    let kind = used.gid.kind();
    let mut subnets = used.addressed.iter().map(|(_, subnet)| *subnet);
    let needs_a_router = !used.addressed.is_empty() && !subnets.any(|it| fabric.has_every_node(it));
    if used.gid.stays_on_its_link() && needs_a_router {
        return Some(Trouble {
            words: format!("({kind}) cannot pass a router, and the ranks are in different subnets"),
            better: used.entry(|gid, _| !gid.stays_on_its_link()),
            rests_on_subnets: true,
        });
    }
    // In a tie, the kind that NCCL prefers is taken to be the right one.
    let standing =
        |(kind, nodes): &(&String, &BTreeSet<usize>)| (nodes.len(), *kind == "RoCE v2, IPv4");
    let (usual, _) = rail.kinds.iter().max_by_key(standing)?;
    // Where the others cannot pass the router, the few that can are not at fault.
    let others_are_at_fault = needs_a_router && rail.stay_on_their_link.contains(usual);
    (*usual != kind && !others_are_at_fault).then(|| Trouble {
        words: format!("is {kind}, and the other nodes use {usual}"),
        better: used.entry(|gid, _| gid.kind() == *usual),
        rests_on_subnets: false,
    })
}

/// A subnet of its own is usual where the fabric is routed. It is a fault beside one that all nodes share.
fn of_its_subnet(used: &Used, all_of_rank: &[Used], fabric: &Fabric) -> Option<Trouble> {
    let own = used.subnet?;
    if used.is_routed || fabric.addressed.len() < 2 || fabric.members[&own].len() > 1 {
        return None;
    }
    let rail = &fabric.rails[used.port];
    let in_use = &rail.in_effect;
    let is_used_by_others = |subnet| subnet != own && in_use.contains(&subnet);
    let better =
        used.entry(|gid, subnet| gid.kind() == used.gid.kind() && is_used_by_others(subnet));
    let mut subnets = all_of_rank.iter().filter_map(|other| other.subnet);
    // A routed rail gives each node a link of its own, with a gateway in a table that is not read.
    let is_on_a_routed_rail = in_use.len() == rail.nodes.len()
        && rail.nodes.len() > 1
        && own.max_prefix_len() - own.prefix_len() <= HOST_BITS_OF_A_LINK;
    let is_beside_a_flat_one = !is_on_a_routed_rail && subnets.any(|it| fabric.has_every_node(it));
    (better.is_some() || is_beside_a_flat_one).then(|| Trouble {
        words: format!("is in {own}, which no other node is in"),
        better,
        rests_on_subnets: true,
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
    let (severity, doubt) = match used.subnet {
        Some(subnet) if used.is_assumed && trouble.rests_on_subnets => (
            Warning,
            format!(", if its subnet is a /{}", subnet.prefix_len()),
        ),
        _ => (Error, String::new()),
    };
    let message = format!("{which} on {ports} {}{doubt}", trouble.words);
    let fix = match trouble.better {
        Some(better) if is_fixed && rank.has_nccl_from(gids::SEARCHES_FROM) => format!(
            "Set NCCL_IB_GID_INDEX={better} on this node, or unset it and let NCCL choose within NCCL_IB_ADDR_RANGE. Then restart the job."
        ),
        Some(better) => format!("Set NCCL_IB_GID_INDEX={better} on this node, and restart the job."),
        None => "Give the port's interface an address like the other nodes', or leave the port out of NCCL_IB_HCA.".into(),
    };
    let script = "cd /sys/class/infiniband; grep -s . */ports/*/gid_attrs/types/* */ports/*/gids/?";
    Fault::new(severity, message, fix)
        .at(rank.subject)
        .on(if is_fixed {
            NCCL_IB_GID_INDEX
        } else {
            PATH_DATA
        })
        .verify(rank.host().command(script))
}
