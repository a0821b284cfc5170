//! Kernel modules and settings. One without a row here is named through its family.

use super::host::{DRIVER_VERSION, EFA_VERSION, KERNEL_RELEASE, OFED_VERSION, OS_BUILD};
use super::row::{Compare, Kind, Row, rows};
use crate::model::{Topic, Unit};

/// The modules that are read without a golden naming them.
pub const MODULES: &[&str] = &[
    "nvidia_peermem",
    "gdrdrv",
    "efa",
    "efa_nv_peermem",
    "mlx5_ib",
    "ib_uverbs",
    "import_helper",
];

pub(super) const MODULE: Row = Row::read(
    Topic::Os,
    Kind::Text,
    Compare::Peers,
    "A loaded kernel module's version, or `loaded` if it states none",
)
.follows(&[KERNEL_RELEASE, OS_BUILD, OFED_VERSION, EFA_VERSION])
.within(Unit::NodeImage);

pub(super) const SYSCTL: Row = Row::read(
    Topic::Os,
    Kind::Text,
    Compare::Peers,
    "A kernel setting, with single spaces between its fields",
)
.within(Unit::NodeImage);

rows! {
    NVIDIA_PEERMEM "module.nvidia_peermem" => MODULE.implied_by(&[DRIVER_VERSION]);
    MLX5_IB "module.mlx5_ib" => MODULE;
}
