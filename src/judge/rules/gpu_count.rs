//! GPUs that a node has lost.

use std::collections::HashMap;

use super::exam::Exam;
use super::fault::{Fault, HEALTHY, Outcome, Stop};
use crate::golden::{self, Golden};
use crate::model::DeviceKind;
use crate::model::Severity::Error;
use crate::model::catalog::host::{GPU_ADVERTISED, GPU_COUNT, GPU_NOT_IN_DRIVER, GPU_ON_BUS};

#[expect(clippy::unnecessary_wraps, reason = "the signature of every rule")]
pub fn too_few(hosts: &[Exam]) -> Outcome {
    let usual = usual_addresses(hosts);
    let fullest = hosts.iter().filter_map(addresses).max_by_key(Vec::len);
    let fullest = fullest.unwrap_or_default();
    let of_each = hosts
        .iter()
        .filter_map(|host| host.go_on(gpu_count(host, &usual, &fullest)));
    Ok(of_each.flatten().collect())
}

/// None where only some of its GPUs were seen, as from inside a container.
fn addresses<'e>(host: &Exam<'e>) -> Option<Vec<&'e str>> {
    let gpus = host.node().devices_of(DeviceKind::Gpu);
    let addresses: Vec<&str> = gpus.map(|gpu| gpu.id.as_str()).collect();
    (host.glance(GPU_COUNT).number() == Some(addresses.len() as u64)).then_some(addresses)
}

/// The bus addresses that at least half of the hosts have alike. Some clouds give each machine its own.
fn usual_addresses<'e>(hosts: &[Exam<'e>]) -> Vec<&'e str> {
    let mut votes: HashMap<Vec<&str>, usize> = HashMap::new();
    for addresses in hosts.iter().filter_map(addresses) {
        *votes.entry(addresses).or_default() += 1;
    }
    let seen: usize = votes.values().sum();
    let common = votes.into_iter().filter(|(_, votes)| votes * 2 >= seen);
    let longest = common
        .map(|(addresses, _)| (addresses.len(), addresses))
        .max();
    longest.unwrap_or_default().1
}

/// Those of the usual addresses that it lacks, if it has no other.
fn lacking<'e>(host: &Exam<'e>, usual: &[&'e str]) -> Vec<&'e str> {
    match addresses(host) {
        Some(own) if own.iter().all(|it| usual.contains(it)) => usual
            .iter()
            .copied()
            .filter(|it| !own.contains(it))
            .collect(),
        _ => Vec::new(),
    }
}

/// The number of GPUs that a golden asks of every node.
fn gpus_in(golden: &Golden) -> Option<u64> {
    let unconditional = golden.blocks().filter(|block| block.conditions.is_empty());
    let expectations = unconditional.flat_map(|block| &block.expectations);
    let last = expectations
        .filter(|expectation| expectation.key == *GPU_COUNT)
        .last()?;
    last.test.only_value()?.parse().ok()
}

fn gpu_count<'e>(host: &Exam<'e>, usual: &[&'e str], fullest: &[&'e str]) -> Outcome {
    let in_own_golden = host.case.golden(host.subject).and_then(gpus_in);
    let in_shipped = || gpus_in(golden::shipped_for(host.node().machine_type.as_deref()?)?);
    let of_type = in_own_golden.or_else(in_shipped);
    let on_bus = host.optional(GPU_ON_BUS).fact.number();
    // Time-slicing and MIG advertise each GPU several times, not always with a label that says so.
    let is_shared = |told: u64| {
        let whole = of_type.or(on_bus).unwrap_or(0);
        whole > 0 && told > whole && told.is_multiple_of(whole)
    };
    let advertised = host.optional(GPU_ADVERTISED).fact.number();
    let mut lost = lacking(host, usual);
    // A golden of the user's that counts the GPUs has the last word on what the peers have.
    let of_peers = (!lost.is_empty() && in_own_golden.is_none()).then_some(usual.len() as u64);
    // Nodes lose GPUs and never gain them. But one model of server is sold with 2, 4 or 8.
    let is_as_sold = host
        .glance(GPU_COUNT)
        .number()
        .is_some_and(u64::is_power_of_two);
    let mut of_one_peer = None;
    if lost.is_empty() && in_own_golden.is_none() && !is_as_sold {
        lost = lacking(host, fullest);
        of_one_peer = (!lost.is_empty()).then_some(fullest.len() as u64);
    }
    // Among equal counts, the last witness is the one that is named.
    let witnesses = [
        (of_one_peer, "a peer has"),
        (of_peers, "its peers have"),
        (on_bus, "the bus has"),
        (
            advertised.filter(|told| !is_shared(*told)),
            "the scheduler is told",
        ),
        (of_type, "its type has"),
    ];
    let counts = witnesses
        .into_iter()
        .filter_map(|(count, witness)| Some((count?, witness)));
    let (wanted, witness) = counts
        .max_by_key(|(count, _)| *count)
        .ok_or(Stop::DoesNotApply)?;

    let count = host.need(GPU_COUNT)?.fact.number().unwrap_or(0);
    if count >= wanted {
        return HEALTHY;
    }
    if lost.is_empty() {
        lost.extend(host.glance(GPU_NOT_IN_DRIVER).items());
    }
    let which = match lost[..] {
        [only] => format!(": {only} is missing"),
        [_, _, ..] if count > 0 => format!(": {} are missing", lost.join(", ")),
        _ => String::new(),
    };
    let message = format!("it has {count} GPUs, and {witness} {wanted}{which}");
    let fix = "Drain the node, look for Xid 79 in dmesg, and power-cycle or replace it.";
    let fault = Fault::new(Error, message, fix)
        .at(host.subject)
        .sign(format!("{count}/{wanted} GPUs"))
        .on(GPU_COUNT)
        .expected(wanted.to_string())
        .explains(&[GPU_COUNT])
        .absorbing_golden();
    Ok(vec![fault])
}
