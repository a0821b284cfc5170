//! Python distributions. One without a row here is `Family::Distribution.key(name)`.

use super::row::{ByHand, Compare, Kind, Row, Shown, rows};
use super::workload::{IMAGE, IMAGE_DIGEST, NCCL_VERSION};
use crate::model::{Key, Topic, Unit};

pub const ABOUT: &str = "A distribution in the process's Python environment";

/// Those that are read without a golden naming them. `*` ends a prefix.
#[rustfmt::skip]
pub const READ: &[&str] = &[
    "torch", "torch-xla", "jax", "jaxlib", "jax-cuda*", "libtpu", "libtpu-nightly", "tensorflow",
    "triton", "nvidia-*", "deepspeed", "megatron-core", "transformer-engine", "flash-attn", "vllm",
    "kubernetes",
];

/// JAX asks the API server about its job through this client.
pub const KUBERNETES: &Key = &Key::fixed("python.kubernetes");

const LIBRARY: Row = Row::read(Topic::Workloads, Kind::Text, Compare::Peers, ABOUT)
    .by_hand(ByHand::OnSource("ls SOURCE | grep -- -info", None))
    .within(Unit::Software);
const FRAMEWORK: Row = Row {
    compare: Compare::MustMatch,
    ..LIBRARY
};

rows! {
    TORCH "python.torch" => FRAMEWORK.column("TORCH", 90, 60, Shown::WithValue);
    TORCH_XLA "python.torch-xla" => FRAMEWORK;
    JAX "python.jax" => FRAMEWORK.column("JAX", 65, 25, Shown::WithValue);
    JAXLIB "python.jaxlib" => FRAMEWORK.follows(&[JAX]);
    LIBTPU "python.libtpu" => FRAMEWORK.column("LIBTPU", 70, 20, Shown::WithValue)
        .library("libtpu");
    LIBTPU_NIGHTLY "python.libtpu-nightly" => FRAMEWORK;
    TENSORFLOW "python.tensorflow" => FRAMEWORK;
}

pub(super) fn row(name: &str) -> Row {
    if name.starts_with("nvidia-nccl") {
        // The wheel is often installed while another NCCL is the one that is loaded.
        LIBRARY.follows(&[NCCL_VERSION, IMAGE, TORCH]).unused()
    } else {
        LIBRARY.follows(&[IMAGE, IMAGE_DIGEST, TORCH, JAX])
    }
}

/// A distribution's name as the Python Package Index normalises it.
pub fn normal_name(name: &str) -> String {
    name.to_ascii_lowercase().replace(['_', '.'], "-")
}
