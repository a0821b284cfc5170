//! Ranks that give other nodes a loopback address, or look for them at one.

use std::net::IpAddr;

use super::exam::Exam;
use super::fault::{Fault, HEALTHY, Outcome, Stop, applies_if};
use super::rule::{Check, Rule};
use crate::judge::blame::Blame;
use crate::model::Key;
use crate::model::Severity::{Error, Info, Warning};
use crate::model::address::is_loopback;
use crate::model::catalog::env::{
    GLOO_SOCKET_IFNAME, GROUP_RANK, LOCAL_RANK, MASTER_ADDR, NODE_RANK, RANK,
};
use crate::model::catalog::workload::{GLOO_RUNNING, NET_HOSTNAME_ADDRESSES, NET_LISTENERS};
use crate::model::network::Rank;
use crate::model::network::gloo::{self, Gloo};
use crate::model::network::interfaces::Interfaces;

pub const RULES: &[Rule] = &[Rule {
    id: "hostname-loopback",
    fires: "A rank of a job on several nodes listens on loopback because its host name leads there (info, if it does not listen), or has a loopback `MASTER_ADDR` away from rank 0",
    why: "Each node takes that address for itself, so the ranks are refused or wait until they time out.",
    blame: Blame::BROKEN_JOB,
    check: Check::Communicator(loopback),
}];

const NAME_AN_INTERFACE: &str = "Set GLOO_SOCKET_IFNAME to an interface that reaches the other nodes, or give the host name that interface's address in /etc/hosts. Then restart the job.";

fn is_on_a_later_node(rank: &Exam) -> bool {
    let number = |key| rank.glance(key).number();
    let node = number(GROUP_RANK).or(number(NODE_RANK));
    node.map_or_else(
        || number(LOCAL_RANK).is_some_and(|local| Some(local) < number(RANK)),
        |node| node > 0,
    )
}

/// A job on one node that has lost a rank looks like part of a larger one, but for its coordinator.
pub fn is_confined_to_its_node(rank: &Exam) -> bool {
    rank.setting(MASTER_ADDR).is_some_and(is_loopback) && !is_on_a_later_node(rank)
}

#[expect(clippy::unnecessary_wraps, reason = "the signature of every rule")]
fn loopback(ranks: &[Exam]) -> Outcome {
    // Ranks that disagree on their coordinator are the finding of `rank-conflict`.
    let all_call_loopback = ranks
        .iter()
        .all(|rank| rank.setting(MASTER_ADDR).is_none_or(is_loopback));
    let meets_other_nodes = |rank: &&Exam| {
        rank.subject.is_process() && rank.spans_nodes() && !is_confined_to_its_node(rank)
    };
    let mut faults = Vec::new();
    for rank in ranks.iter().filter(meets_other_nodes) {
        let mut own = rank.go_on(host_name(rank)).unwrap_or_default();
        if all_call_loopback {
            own.extend(rank.go_on(coordinator(rank)).unwrap_or_default());
        }
        faults.extend(own.into_iter().map(|fault| fault.at(rank.subject)));
    }
    Ok(faults)
}

fn coordinator(rank: &Exam) -> Outcome {
    let address = rank.setting(MASTER_ADDR).filter(|it| is_loopback(it));
    let address = address.ok_or(Stop::DoesNotApply)?;
    // Several launchers on one host can each play a node.
    let mut on_this_node = rank.node().workloads.iter();
    if on_this_node.any(|it| it.ranks().contains(&0)) {
        return HEALTHY;
    }
    let message = format!("MASTER_ADDR={address} is this node, and rank 0 is on another");
    let fix = "Set MASTER_ADDR to the address of rank 0's node, and restart the job.";
    Ok(vec![Fault::new(Error, message, fix).on(MASTER_ADDR)])
}

fn addresses(rank: &Exam, key: &Key) -> Vec<IpAddr> {
    let items = rank.glance(key).items();
    items.filter_map(|item| item.parse().ok()).collect()
}

fn host_name(rank: &Exam) -> Outcome {
    applies_if(rank.setting(GLOO_SOCKET_IFNAME).is_none())?;
    let runs_gloo = rank.setting(GLOO_RUNNING).is_some();
    let mut named = addresses(rank, NET_HOSTNAME_ADDRESSES);
    named.retain(IpAddr::is_loopback);
    applies_if(runs_gloo || !named.is_empty())?;
    rank.evidence(NET_LISTENERS)?;
    let listeners = addresses(rank, NET_LISTENERS);
    let listens_outward = listeners.iter().any(|ip| !ip.is_loopback());

    // UCX listens on every interface, 127.0.0.1 among them. Nothing listens on 127.0.1.1 by chance.
    let is_by_chance = |ip: &IpAddr| listens_outward && !runs_gloo && ip.to_string() == "127.0.0.1";
    let bound = named
        .iter()
        .find(|ip| listeners.contains(ip) && !is_by_chance(ip));
    let may_have_fallen_back = runs_gloo && listeners.iter().any(IpAddr::is_loopback);
    let choice = Interfaces::of(rank).and_then(|interfaces| gloo::choice(rank, &interfaces));
    let names_a_stranger = matches!(choice, Some(Gloo::OfHostName(ip)) if ip.is_loopback());
    let has_fallen_back = may_have_fallen_back && (!listens_outward || names_a_stranger);
    let fault = match (bound, named.first()) {
        (Some(ip), _) => {
            let message = format!(
                "its host name is {ip} in /etc/hosts, and it listens there for the other nodes"
            );
            Fault::new(Warning, message, NAME_AN_INTERFACE)
        }
        (None, None) if has_fallen_back => {
            let message =
                "its host name leads to no address of its own, so Gloo listens on loopback";
            Fault::new(Warning, message, NAME_AN_INTERFACE)
        }
        (None, None) if may_have_fallen_back && choice.is_none() => {
            let message = "it runs Gloo and listens on loopback too, as Gloo does when no name server knows the host name";
            Fault::new(Info, message, NAME_AN_INTERFACE)
        }
        (None, Some(ip)) => {
            let message = format!(
                "its host name is {ip} in /etc/hosts, where Gloo would listen if the job used it"
            );
            Fault::new(Info, message, NAME_AN_INTERFACE)
        }
        (None, None) => return HEALTHY,
    };
    let command = rank.command("cat /proc/PID/root/etc/hosts; ss -ltnp");
    Ok(vec![fault.on(NET_HOSTNAME_ADDRESSES).verify(command)])
}
