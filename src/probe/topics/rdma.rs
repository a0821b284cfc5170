//! RDMA ports, their firmware and their GID tables.

use crate::model::catalog::{device, host};
use crate::model::{Device, DeviceKind, Fact, Facts, Key, Reading, roll_up};
use crate::probe::evidence::Files;
use crate::probe::gathered::Gathered;

const ROOT: &str = "/sys/class/infiniband/";
const NV_MEM: &str = "/sys/kernel/mm/memory_peers/nv_mem/version";
const PEER_MEMORY: &str = "/sys/kernel/mm/memory_peers/";
const ETHERNET: &str = "Ethernet";

pub fn parse(gathered: &Gathered, reading: &mut Reading) {
    let files = &gathered.files;
    if !files.were_read {
        return;
    }
    let ports = data_ports(files);
    for (key, fact) in roll_up::of_ports(&ports) {
        reading.host.set(key, fact);
    }
    reading
        .host
        .set(host::RDMA_NV_MEM, Fact::found(files.get(NV_MEM), NV_MEM));
    let clients = files
        .matching(PEER_MEMORY, "/version")
        .map(|(name, _)| name);
    let clients = Fact::found(
        roll_up::distinct(clients),
        format!("{PEER_MEMORY}*/version"),
    );
    reading.host.set(host::RDMA_PEER_MEMORY, clients);
    reading.devices.extend(ports);
}

/// Azure's accelerated-networking device is left out. It is called `mlx5_an0`, or under any other
/// name is the one Ethernet port beside an InfiniBand fabric.
fn data_ports(files: &Files) -> Vec<Device> {
    let mut ports = Vec::new();
    for (path, state) in files.matching(ROOT, "/state") {
        if let Some((nic, number)) = path.split_once("/ports/")
            && !nic.starts_with("mlx5_an")
        {
            ports.push(port(files, nic, number, state));
        }
    }
    let is_on = |port: &Device, layer| port.facts.value(device::RDMA_LINK_LAYER) == Some(layer);
    let count_on = |layer| ports.iter().filter(|port| is_on(port, layer)).count();
    if count_on(ETHERNET) == 1 && count_on("InfiniBand") >= 4 {
        ports.retain(|port| !is_on(port, ETHERNET));
    }
    ports
}

/// Each source has `*` for the NIC and the port, so that ports which agree share their facts.
fn port(files: &Files, nic: &str, number: &str, state: &str) -> Device {
    let folder = format!("{ROOT}{nic}/ports/{number}/");
    let of_nic = |file: &str| {
        files
            .get(&format!("{ROOT}{nic}/{file}"))
            .filter(|value| !value.is_empty())
    };
    let of_port = |file: &str| files.get(&format!("{folder}{file}"));
    // The kernel prints `4: ACTIVE`, and `400 Gb/sec (4X NDR)`.
    let state = state.rsplit(' ').next().unwrap_or(state);
    let is_active = state.starts_with(Device::ACTIVE);
    let link_layer = of_port("link_layer");
    let (mut rate, mut gids) = (None, None);
    if is_active {
        rate = of_port("rate").and_then(|rate| rate.split(' ').next());
        if matches!(link_layer, None | Some(ETHERNET)) {
            gids = roll_up::distinct(
                files
                    .matching(&format!("{folder}gids/"), "")
                    .map(|(index, _)| index),
            );
        }
    }
    let values: [(&Key, Option<&str>, &str); 6] = [
        (device::RDMA_STATE, Some(state), "ports/*/state"),
        (device::RDMA_RATE, rate, "ports/*/rate"),
        (device::RDMA_LINK_LAYER, link_layer, "ports/*/link_layer"),
        (device::RDMA_GID_INDEXES, gids.as_deref(), "ports/*/gids"),
        (device::RDMA_FIRMWARE, of_nic("fw_ver"), "fw_ver"),
        (device::RDMA_BOARD, of_nic("board_id"), "board_id"),
    ];
    let facts: Facts = values
        .into_iter()
        .map(|(key, value, file)| (key, Fact::found(value, format!("{ROOT}*/{file}"))))
        .collect();
    Device::new(DeviceKind::RdmaPort, format!("{nic}/{number}"), facts)
}
