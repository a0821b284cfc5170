//! The facts of one device. Those with a host fact's key are rolled up into that fact.

use super::row::Compare::{Never, Peers};
use super::row::Kind::{Number, Numbers, Text, TextInAnyCase};
use super::row::{Row, rows};
use crate::model::Key;
use crate::model::Topic::{Devices, Driver, Health, Rdma};

rows! {
    GPU_MODEL "gpu.model" => Row::read(Driver, Text, Peers, "The GPU's name");
    GPU_VBIOS "gpu.vbios" => Row::read(Driver, TextInAnyCase, Peers, "Its video BIOS");
    GPU_FIRMWARE "gpu.firmware" => Row::read(Driver, Text, Peers, "Its GSP firmware");
    GPU_PERSISTENCE "gpu.persistence" => Row::evidence(Health, Text, "Its persistence mode");
    GPU_FABRIC "gpu.fabric" => Row::evidence(Health, Text,
        "`Completed` once it has joined the NVLink fabric; otherwise its state, or why it failed")
        .news();
    GPU_NVLINK_DOMAIN "gpu.nvlink_domain" =>
        Row::evidence(Health, Text, "The UUID of its NVLink domain, where that spans nodes");
    GPU_ECC_ERRORS "gpu.ecc_errors" =>
        Row::evidence(Health, Number, "Its uncorrected memory errors since its last reset")
        .news();
    GPU_REMAPPING "gpu.remapping" => Row::evidence(Health, Text,
        "`pending` while a faulty row of its memory waits for a reset, `failed`, `threshold` if its SRAM has had too many errors, or `ok`")
        .news();
    GPU_RECOVERY "gpu.recovery" =>
        Row::evidence(Health, Text, "The recovery that its driver asks for, such as `Reset`, or `None`")
        .news();
    GPU_MIG "gpu.mig_mode" => Row::evidence(Health, Text, "Its MIG mode");
    GPU_NVLINKS "gpu.nvlinks" => Row::evidence(Health, Text, "Its active NVLinks, of all, as `18/18`")
        .news();
    PCIE_WIDTH "pcie.width" => Row::evidence(Health, Number, "The lanes of its PCIe link")
        .news();
    TPU_MODEL "tpu.model" => Row::read(Devices, Text, Peers, "The TPU chip's generation");
    NIC_MTU "nic.mtu" => Row::read(Devices, Number, Peers, "The network interface's MTU");
    RDMA_STATE "rdma.state" => Row::read(Rdma, Text, Never, "The port's state, such as `ACTIVE`")
        .news();
    RDMA_RATE "rdma.rate" => Row::read(Rdma, Text, Peers, "Its rate in Gb/s, while it is active")
        .speed();
    RDMA_FIRMWARE "rdma.firmware" => Row::read(Rdma, Text, Peers, "Its NIC's firmware");
    RDMA_BUS_ADDRESS "rdma.bus_address" => Row::evidence(Health, Text, "Its NIC's bus address");
    RDMA_BOARD "rdma.board" => Row::read(Rdma, Text, Never, "Its NIC's board id");
    RDMA_LINK_LAYER "rdma.link_layer" => Row::read(Rdma, Text, Never, "`InfiniBand` or `Ethernet`");
    RDMA_GID_INDEXES "rdma.gid_indexes" => Row::read(Rdma, Numbers, Never,
        "The filled entries among the first 16 of its GID table, while it is an active RoCE port");
}

/// The facts of a GPU that `nvidia-smi` states. Its host lists their distinct values under the same keys.
pub const OF_NVIDIA_SMI: &[&Key] = &[
    GPU_PERSISTENCE,
    GPU_FABRIC,
    GPU_NVLINK_DOMAIN,
    GPU_ECC_ERRORS,
    GPU_REMAPPING,
    GPU_RECOVERY,
    GPU_MIG,
    GPU_NVLINKS,
];
