//! RDMA ports, their firmware and their GID tables.

use super::evidence::Files;
use super::{counted, distinct};
use crate::model::{Fact, Facts};

const ROOT: &str = "/sys/class/infiniband/";
const STATES: &str = "/sys/class/infiniband/*/ports/*/state";

struct Port<'a> {
    /// `mlx5_0/1`
    name: String,
    folder: String,
    is_active: bool,
    firmware: Option<&'a str>,
    /// Ports of one board and link layer serve one purpose. A storage or management NIC has another board.
    kind: (Option<&'a str>, Option<&'a str>),
}

pub fn read(files: &Files, facts: &mut Facts) {
    if !files.was_read {
        return;
    }
    let mut ports = ports(files);
    // Azure's accelerated-networking device, under any name, is one Ethernet port beside the InfiniBand fabric.
    let on_layer = |layer| {
        ports
            .iter()
            .filter(|port| port.kind.1 == Some(layer))
            .count()
    };
    if on_layer("Ethernet") == 1 && on_layer("InfiniBand") >= 4 {
        ports.retain(|port| port.kind.1 != Some("Ethernet"));
    }
    let (up, down): (Vec<&Port>, Vec<&Port>) = ports.iter().partition(|port| port.is_active);
    let of_kind =
        |ports: &[&Port], like: &Port| ports.iter().filter(|port| port.kind == like.kind).count();
    let among_siblings = down
        .iter()
        .filter(|port| of_kind(&up, port) > of_kind(&down, port));

    let active = if ports.is_empty() {
        counted(0, STATES)
    } else {
        Fact::present(up.len().to_string(), STATES)
    };
    facts.set("rdma.ports_active", active);
    facts.set(
        "rdma.ports_up",
        Fact::found(distinct(up.iter().map(|port| &port.name)), STATES),
    );
    facts.set(
        "rdma.ports_down",
        Fact::found(distinct(down.iter().map(|port| &port.name)), STATES),
    );
    facts.set(
        "rdma.ports_down_among_siblings",
        Fact::found(distinct(among_siblings.map(|port| &port.name)), STATES),
    );

    let rates = up.iter().filter_map(|port| {
        files
            .get(&format!("{}rate", port.folder))?
            .split(' ')
            .next()
    });
    facts.set(
        "rdma.rate",
        Fact::found(distinct(rates), "/sys/class/infiniband/*/ports/*/rate"),
    );
    let firmware = distinct(ports.iter().filter_map(|port| port.firmware));
    facts.set(
        "rdma.firmware",
        Fact::found(firmware, "/sys/class/infiniband/*/fw_ver"),
    );

    let roce = up
        .iter()
        .filter(|port| matches!(port.kind.1, None | Some("Ethernet")));
    let tables = roce.filter_map(|port| {
        let filled = distinct(
            files
                .matching(&format!("{}gids/", port.folder), "")
                .map(|(index, _)| index),
        )?;
        Some(format!("{}={}", port.name, filled.replace(',', "+")))
    });
    facts.set(
        "rdma.gids",
        Fact::found(distinct(tables), "/sys/class/infiniband/*/ports/*/gids"),
    );

    let nv_mem = "/sys/kernel/mm/memory_peers/nv_mem/version";
    facts.set("rdma.nv_mem", Fact::found(files.get(nv_mem), nv_mem));
}

fn ports<'a>(files: &Files<'a>) -> Vec<Port<'a>> {
    let states = files
        .matching(ROOT, "/state")
        .filter_map(|(path, state)| Some((path.split_once("/ports/")?, state)));
    let data_ports = states.filter(|((device, _), _)| !device.starts_with("mlx5_an"));
    data_ports
        .map(|((device, number), state)| {
            let folder = format!("{ROOT}{device}/ports/{number}/");
            let firmware = files
                .get(&format!("{ROOT}{device}/fw_ver"))
                .filter(|version| !version.is_empty());
            let board = files.get(&format!("{ROOT}{device}/board_id")).or(firmware);
            let kind = (board, files.get(&format!("{folder}link_layer")));
            Port {
                name: format!("{device}/{number}"),
                folder,
                is_active: state.contains("ACTIVE"),
                firmware,
                kind,
            }
        })
        .collect()
}
