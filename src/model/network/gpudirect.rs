//! GPUDirect RDMA, which NCCL's own RDMA transport gets from a peer-memory client or from DMA-BUF.

use super::Rank;
use crate::model::catalog::env::{NCCL_DMABUF_ENABLE, NCCL_NET_GDR_LEVEL};
use crate::model::catalog::host::{DRIVER_FLAVOR, KERNEL_RELEASE, RDMA_NV_MEM, RDMA_PEER_MEMORY};
use crate::model::catalog::kernel::NVIDIA_PEERMEM;
use crate::model::{Facts, Version};

/// From this release on, NCCL knows `nvidia_peermem` by its module, whatever its client is called.
const LOOKS_AT_THE_MODULE_FROM: u64 = 23;

pub fn is_switched_off<'a>(rank: impl Rank<'a>) -> bool {
    rank.is_set_to(NCCL_NET_GDR_LEVEL, "0") || rank.is_set_to(NCCL_NET_GDR_LEVEL, "LOC")
}

/// DMA-BUF takes the open driver, Linux 5.12 and NCCL 2.13, which has it on by default.
pub fn has_dma_buf<'a>(rank: impl Rank<'a>, host: &Facts) -> bool {
    host.value(DRIVER_FLAVOR) == Some("open")
        && host.get(KERNEL_RELEASE).version() >= Some(Version::of(&[5, 12]))
        && rank.has_nccl_from(13)
        && rank.setting(NCCL_DMABUF_ENABLE) != Some("0")
}

/// Each release looks for the client `nv_mem`, and for one other name.
pub fn sees_peer_memory<'a>(rank: impl Rank<'a>, host: &Facts) -> bool {
    let other_name = if rank.has_nccl_from(22) {
        "nv_mem_nc"
    } else {
        "nvidia-peermem"
    };
    host.value(RDMA_NV_MEM).is_some()
        || host
            .get(RDMA_PEER_MEMORY)
            .items()
            .any(|it| it == other_name)
        || (rank.has_nccl_from(LOOKS_AT_THE_MODULE_FROM) && host.value(NVIDIA_PEERMEM).is_some())
}

/// None where the driver is not NVIDIA's, or was not read.
pub fn is_in_use<'a>(rank: impl Rank<'a>, host: &Facts) -> Option<bool> {
    host.value(DRIVER_FLAVOR)?;
    Some(!is_switched_off(rank) && (has_dma_buf(rank, host) || sees_peer_memory(rank, host)))
}
