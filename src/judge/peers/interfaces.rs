//! Ranks that name other interfaces or ports than their peers do, because their nodes have others.

use super::sides::Sides;
use crate::judge::case::Case;
use crate::judge::subject::Subject;
use crate::model::catalog::host::RDMA_PORTS_UP;
use crate::model::catalog::workload::NET_INTERFACES;
use crate::model::environment::{self, Selector};
use crate::model::network::data;
use crate::model::network::gids::{self, Gid};
use crate::model::{DeviceKind, Family, Key};

/// How the names start of the bridges and links that container and virtual machine tools make.
const WITHIN_A_NODE: &[&str] = &["docker", "virbr", "br-", "veth", "cni", "lxcbr", "podman"];

/// Those of `outliers` whose value is right for their own node.
pub fn valid_on_their_nodes(
    case: &Case,
    ranks: &[Subject],
    outliers: &[Subject],
    key: &Key,
) -> Vec<Subject> {
    let name = key.name_in(Family::Variable).unwrap_or_default();
    let Some(selector) = environment::selector(name) else {
        return Vec::new();
    };
    let sides = Sides::of(case, ranks, key);
    if outliers.is_empty() || !sides.with(&None).is_empty() {
        return Vec::new();
    }
    let is_valid = |rank: &Subject| {
        let value = case.facts(*rank).value(key).unwrap_or_default();
        match selector {
            Selector::InterfacePrefixes => {
                let mut interfaces = interfaces(case, *rank).into_iter();
                interfaces.any(|interface| environment::selects(value, interface))
            }
            Selector::InterfaceNames => {
                let interfaces = interfaces(case, *rank);
                value.split(',').all(|name| interfaces.contains(&name))
            }
            Selector::Ports => has_renamed_ports(case, *rank, &sides, key),
            Selector::Gid => has_shifted_gids(case, *rank, &sides),
            Selector::Other => false,
        }
    };
    let valid: Vec<Subject> = outliers.iter().copied().filter(is_valid).collect();
    // Where it is the majority whose name fits nothing, the outliers are all that shows it.
    let is_about_ports = matches!(selector, Selector::Ports | Selector::Gid);
    if valid.len() == outliers.len() && !is_about_ports && !ranks.iter().all(is_valid) {
        return Vec::new();
    }
    valid
}

/// The interfaces by which a rank could reach another node. A pod has other ones than its host.
fn interfaces<'a>(case: &Case<'a>, rank: Subject) -> Vec<&'a str> {
    let mut names: Vec<&str> = case.facts(rank).get(NET_INTERFACES).items().collect();
    if case.workload(rank).is_some_and(|it| it.container.is_none()) {
        let nics = case.node(rank).devices_of(DeviceKind::Nic);
        names.extend(nics.map(|nic| nic.id.as_str()));
    }
    names.retain(|name| *name != "lo" && !WITHIN_A_NODE.iter().any(|it| name.starts_with(it)));
    names
}

/// Whether the rank's value gives it as many active ports as the other sides have, and theirs would
/// not. A rank that could use its peers' value, or that has fewer ports, really differs.
fn has_renamed_ports(case: &Case, rank: Subject, sides: &Sides, key: &Key) -> bool {
    let selected = |by: Subject, on: Subject| {
        let value = case.facts(by).value(key).unwrap_or_default();
        let ports = case.facts(on.host()).get(RDMA_PORTS_UP).items();
        ports
            .filter(|port| environment::selects(value, port))
            .count()
    };
    let own = selected(rank, rank);
    let firsts = sides.iter().map(|(_, side)| side);
    let mut others = firsts.filter(|side| side.binary_search(&rank).is_err());
    own > 0 && others.all(|side| selected(side[0], side[0]) == own && selected(side[0], rank) < own)
}

/// Whether the rank's index leads to GIDs of the kinds that the other sides use.
/// `rdma-gid-unroutable` judges the subnets.
fn has_shifted_gids(case: &Case, rank: Subject, sides: &Sides) -> bool {
    let in_effect = |rank: Subject| -> Vec<Option<Gid>> {
        let ports = data::usable_ports(case.facts(rank), case.node(rank));
        let tables = ports
            .iter()
            .filter_map(|port| gids::table(case.facts(rank), &port.id));
        tables
            .map(|table| gids::in_effect(case.facts(rank), &table))
            .collect()
    };
    let kinds = |rank| -> Option<Vec<String>> {
        in_effect(rank)
            .into_iter()
            .map(|gid| Some(gid?.kind()))
            .collect()
    };
    let own = kinds(rank).filter(|kinds| !kinds.is_empty());
    let firsts = sides.iter().map(|(_, side)| side);
    let mut others = firsts.filter(|side| side.binary_search(&rank).is_err());
    own.is_some() && others.all(|side| kinds(side[0]) == own)
}
