//! What the facts of a node say of its NVLink fabric.

use super::Facts;
use super::catalog::env::{NCCL_CUMEM_ENABLE, NCCL_MNNVL_ENABLE};
use super::catalog::host::{GPU_MODEL, GPU_NVLINK_DOMAIN};
use super::network::Rank;

/// The state of a GPU that has joined the fabric.
pub const JOINED: &str = "Completed";

/// The fabric manager logs some errors from which a switch has recovered by itself.
pub fn is_non_fatal(error: &str) -> bool {
    let error = error.to_lowercase();
    error.contains("non-fatal") || error.contains("non fatal") || error.contains("nonfatal")
}

/// Whether its NVLink reaches other nodes. The racks of these models are built so.
pub fn spans_nodes(host: &Facts) -> bool {
    let model = host.value(GPU_MODEL).unwrap_or_default();
    host.value(GPU_NVLINK_DOMAIN).is_some() || model.contains("GB200") || model.contains("GB300")
}

/// Either switch makes NCCL use the network instead (`src/mnnvl.cc` of github.com/NVIDIA/nccl).
pub fn is_used_between_nodes<'a>(rank: impl Rank<'a>, host: &Facts) -> bool {
    let switches = [NCCL_MNNVL_ENABLE, NCCL_CUMEM_ENABLE];
    spans_nodes(host) && switches.iter().all(|key| rank.number(key) != Some(0))
}
