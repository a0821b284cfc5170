//! One GPU, TPU chip, network interface or RDMA port of a host.

use super::Facts;
use super::catalog::device::{
    RDMA_BOARD, RDMA_BUS_ADDRESS, RDMA_FIRMWARE, RDMA_LINK_LAYER, RDMA_STATE,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum DeviceKind {
    Gpu,
    Tpu,
    Nic,
    RdmaPort,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Device {
    pub kind: DeviceKind,
    /// Its bus address, its interface's name, or its port as in `mlx5_0/1`.
    pub id: String,
    /// A GPU's number in `nvidia-smi`, which counts in the order of the bus.
    pub index: Option<u32>,
    pub facts: Facts,
}

impl Device {
    /// The state of an RDMA port that carries traffic.
    pub const ACTIVE: &str = "ACTIVE";

    pub fn new(kind: DeviceKind, id: impl Into<String>, facts: Facts) -> Self {
        Self {
            kind,
            id: id.into(),
            index: None,
            facts,
        }
    }

    /// `GPU 3 (0000:07:00.0)`, or `mlx5_0/1`.
    pub fn name(&self) -> String {
        match (self.kind, self.index) {
            (DeviceKind::Gpu, Some(number)) => format!("GPU {number} ({})", self.id),
            (DeviceKind::Gpu, None) => format!("GPU {}", self.id),
            (DeviceKind::Tpu, _) => format!("TPU chip {}", self.id),
            (DeviceKind::Nic | DeviceKind::RdmaPort, _) => self.id.clone(),
        }
    }

    pub fn is_at(&self, bus_address: &str) -> bool {
        self.id == bus_address || self.facts.value(RDMA_BUS_ADDRESS) == Some(bus_address)
    }

    /// The NIC of an RDMA port: `mlx5_0` of `mlx5_0/1`.
    pub fn adapter(&self) -> &str {
        self.id.split('/').next().unwrap_or_default()
    }

    pub fn is_active_port(&self) -> bool {
        self.facts
            .value(RDMA_STATE)
            .is_some_and(|state| state.starts_with(Self::ACTIVE))
    }

    /// Ports of one board and link layer serve one purpose. A storage NIC has another board.
    pub fn is_sibling_of(&self, other: &Self) -> bool {
        self.make() == other.make()
    }

    fn make(&self) -> (DeviceKind, Option<&str>, Option<&str>) {
        let board = self
            .facts
            .value(RDMA_BOARD)
            .or(self.facts.value(RDMA_FIRMWARE));
        (self.kind, board, self.facts.value(RDMA_LINK_LAYER))
    }
}
