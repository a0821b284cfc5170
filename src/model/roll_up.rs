//! One value for a host from those of its devices, and one for a workload from those of its ranks.
//! Goldens, scripts and tables rely on these joined strings. Rules and peers read the parts.

use std::collections::BTreeSet;

use super::catalog::{self, RollUp, device, host};
use super::{Device, Fact, Facts, Key, Scope, nodeset};

/// Separates the values of a fact on which the ranks of one workload disagree.
const RANKS_DISAGREE: &str = " | ";
const ABSENT_ON_SOME: &str = "(absent)";

/// The distinct values, sorted and joined by commas.
pub fn distinct<S: AsRef<str>>(values: impl IntoIterator<Item = S>) -> Option<String> {
    let mut values: Vec<String> = values
        .into_iter()
        .map(|value| value.as_ref().to_owned())
        .collect();
    values.sort_by(|a, b| nodeset::natural_order(a, b));
    values.dedup();
    (!values.is_empty()).then(|| values.join(","))
}

/// The host's fact under the same key as its devices'.
pub fn of_devices<'a>(
    devices: impl IntoIterator<Item = &'a Device>,
    key: &Key,
    source: &str,
) -> Fact {
    Fact::found(
        distinct(
            devices
                .into_iter()
                .filter_map(|device| device.facts.value(key)),
        ),
        source,
    )
}

/// Every fact of a host that comes from its RDMA ports.
pub fn of_ports(ports: &[Device]) -> Vec<(&'static Key, Fact)> {
    const STATES: &str = "/sys/class/infiniband/*/ports/*/state";
    let (up, down): (Vec<&Device>, Vec<&Device>) =
        ports.iter().partition(|port| port.is_active_port());
    let siblings = |ports: &[&Device], port: &Device| {
        ports
            .iter()
            .filter(|other| other.is_sibling_of(port))
            .count()
    };
    let stands_out = |port: &&Device| siblings(&up, port) > siblings(&down, port);
    let odd: Vec<&Device> = down.iter().copied().filter(stands_out).collect();
    let names =
        |ports: &[&Device]| Fact::found(distinct(ports.iter().map(|port| &port.id)), STATES);
    let gid_tables = ports.iter().filter_map(|port| {
        let filled = port.facts.value(device::RDMA_GID_INDEXES)?;
        Some(format!("{}={}", port.id, filled.replace(',', "+")))
    });
    let active = if ports.is_empty() {
        None
    } else {
        Some(up.len().to_string())
    };
    vec![
        (host::RDMA_PORTS_ACTIVE, Fact::found(active, STATES)),
        (host::RDMA_PORTS_UP, names(&up)),
        (host::RDMA_PORTS_DOWN, names(&down)),
        (host::RDMA_PORTS_DOWN_AMONG_SIBLINGS, names(&odd)),
        (
            host::RDMA_RATE,
            of_devices(
                ports,
                device::RDMA_RATE,
                "/sys/class/infiniband/*/ports/*/rate",
            ),
        ),
        (
            host::RDMA_FIRMWARE,
            of_devices(
                ports,
                device::RDMA_FIRMWARE,
                "/sys/class/infiniband/*/fw_ver",
            ),
        ),
        (
            host::RDMA_GIDS,
            Fact::found(distinct(gid_tables), "/sys/class/infiniband/*/ports/*/gids"),
        ),
    ]
}

/// A workload's facts: its first rank's, with every value where ranks disagree on what is compared.
pub fn of_ranks(ranks: &[&Facts]) -> Facts {
    let Some((first, others)) = ranks.split_first() else {
        return Facts::default();
    };
    let mut rolled = (*first).clone();
    let differing: BTreeSet<&Key> = others
        .iter()
        .flat_map(|other| other.differing_keys(first))
        .collect();
    for key in differing {
        let facts: Vec<&Fact> = ranks.iter().map(|facts| facts.get(key)).collect();
        let fact = match catalog::row(Scope::Workload, key).roll_up {
            RollUp::First => None,
            RollUp::AnyPresent => facts
                .into_iter()
                .find(|fact| fact.value().is_some())
                .cloned(),
            RollUp::Distinct => joined(&facts),
        };
        if let Some(fact) = fact {
            rolled.set(key, fact);
        }
    }
    rolled
}

/// None where all of these facts say the same.
fn joined(facts: &[&Fact]) -> Option<Fact> {
    let known = facts.iter().filter(|fact| fact.is_known());
    let values: BTreeSet<&str> = known
        .map(|fact| fact.value().unwrap_or(ABSENT_ON_SOME))
        .collect();
    if values.len() < 2 {
        return facts.iter().copied().find(|fact| !fact.is_known()).cloned();
    }
    let present = facts.iter().find(|fact| fact.value().is_some())?;
    Some(Fact::present(
        Vec::from_iter(values).join(RANKS_DISAGREE),
        present.origin(),
    ))
}

/// Whether a workload's fact holds several ranks' values. A report of the first release says no
/// more than that of its ranks.
pub fn ranks_disagree(fact: &Fact) -> bool {
    fact.value()
        .is_some_and(|value| value.contains(RANKS_DISAGREE))
}

/// Each rank's value in a workload's fact, where None is a rank that lacks it.
pub fn values_of_ranks(value: &str) -> impl Iterator<Item = Option<&str>> {
    value
        .split(RANKS_DISAGREE)
        .map(|value| (value != ABSENT_ON_SOME).then_some(value))
}
