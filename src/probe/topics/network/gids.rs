//! The GID tables of the active RoCE ports, with each entry's address and version.

use std::net::Ipv6Addr;

use crate::model::catalog::device::RDMA_GID_INDEXES;
use crate::model::network::gids::{Gid, LINK_LOCAL};
use crate::model::{Device, Fact};
use crate::probe::evidence::Files;

const ROOT: &str = "/sys/class/infiniband";

/// None on a node without such ports.
pub fn tables(files: &Files, devices: &[Device]) -> Option<Fact> {
    let table = |port: &Device| {
        let folder = format!("{ROOT}/{}", port.id.replace('/', "/ports/"));
        let indexes = port.facts.get(RDMA_GID_INDEXES).items();
        let entries = indexes.filter_map(|index| entry(files, &folder, index));
        let entries: Vec<String> = entries.map(|gid| gid.to_string()).collect();
        (!entries.is_empty()).then(|| format!("{}={}", port.id, entries.join("+")))
    };
    let tables: Vec<String> = devices.iter().filter_map(table).collect();
    let source = format!("{ROOT}/*/ports/*/gids");
    (!tables.is_empty()).then(|| Fact::present(tables.join(","), source))
}

fn entry(files: &Files, folder: &str, index: &str) -> Option<Gid> {
    let raw: Ipv6Addr = files.get(&format!("{folder}/gids/{index}"))?.parse().ok()?;
    // Some drivers fill an unused entry with the link-local prefix alone.
    if raw == LINK_LOCAL {
        return None;
    }
    let version = match files.get(&format!("{folder}/gid_attrs/types/{index}")) {
        Some("IB/RoCE v1" | "RoCE v1") => 1,
        Some("RoCE v2") => 2,
        _ => 0,
    };
    let address = if raw.is_unicast_link_local() {
        LINK_LOCAL
    } else {
        raw
    };
    Some(Gid {
        index: index.parse().ok()?,
        version,
        address: address.to_canonical(),
    })
}
