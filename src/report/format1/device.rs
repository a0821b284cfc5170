//! A host's devices, and what a report without them still tells of its RDMA ports.

use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::facts::{Facts, Verdicts, verdicts};
use super::optional::added_later;
use super::vitals::{self, Counters};
use crate::model::catalog::{device, host};
use crate::model::{self, Fact, Key, roll_up};

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DeviceKind {
    Gpu,
    Tpu,
    Nic,
    RdmaPort,
    /// A kind that only a later release knows.
    #[serde(other)]
    #[schemars(skip)]
    Other,
}

/// A GPU, a TPU chip, a network interface or an RDMA port.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Device<'a> {
    kind: DeviceKind,
    /// Its bus address, its interface's name, or its port as in `mlx5_0/1`.
    id: String,
    /// A GPU's number in `nvidia-smi`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    index: Option<u32>,
    /// Only those that its host does not state with the same value.
    #[serde(default)]
    facts: Facts,
    /// Its gauges and its error counters.
    #[serde(default)]
    #[schemars(skip_serializing_if = "added_later")]
    counters: Counters,
    /// The same at the read before.
    #[serde(default, skip_serializing_if = "Counters::is_empty")]
    earlier_counters: Counters,
    #[serde(skip_deserializing, skip_serializing_if = "Verdicts::is_empty")]
    verdicts: Verdicts<'a>,
}

/// The facts of such a device that its host states too.
fn rolled_up_keys(kind: model::DeviceKind) -> &'static [&'static Key] {
    static OF_A_GPU: LazyLock<Vec<&Key>> = LazyLock::new(|| {
        let of_driver = [device::GPU_MODEL, device::GPU_VBIOS, device::GPU_FIRMWARE];
        [&of_driver, device::OF_NVIDIA_SMI].concat()
    });
    match kind {
        model::DeviceKind::Gpu => &OF_A_GPU,
        model::DeviceKind::Tpu => &[device::TPU_MODEL],
        model::DeviceKind::Nic => &[device::NIC_MTU],
        model::DeviceKind::RdmaPort => &[device::RDMA_RATE, device::RDMA_FIRMWARE],
    }
}

impl<'a> Device<'a> {
    pub fn of(
        device: &model::Device,
        judged: Option<&'a model::Verdicts>,
        node: &model::Node,
    ) -> Self {
        let host = &node.facts;
        let (counters, earlier_counters) = vitals::counters(&node.vitals, &device.id);
        let mut own = device.facts.clone();
        own.retain(|key, fact| {
            let stated = host.get(key);
            let is_stated = fact.is_known() && stated.is_known() && fact.value() == stated.value();
            !(is_stated && rolled_up_keys(device.kind).contains(&key))
        });
        // Left out, a fact that only its siblings have would be read back as the host's.
        for key in rolled_up_keys(device.kind) {
            if host.lists(key) && !device.facts.lists(key) {
                own.set(*key, device.facts.get(key).clone());
            }
        }
        Self {
            kind: match device.kind {
                model::DeviceKind::Gpu => DeviceKind::Gpu,
                model::DeviceKind::Tpu => DeviceKind::Tpu,
                model::DeviceKind::Nic => DeviceKind::Nic,
                model::DeviceKind::RdmaPort => DeviceKind::RdmaPort,
            },
            id: device.id.clone(),
            index: device.index,
            facts: Facts(own),
            counters,
            earlier_counters,
            verdicts: judged.map(verdicts).unwrap_or_default(),
        }
    }

    pub fn read_counters(&self, into: &mut model::Vitals) {
        vitals::read_counters(into, &self.id, (&self.counters, &self.earlier_counters));
    }

    /// The device as it is stored. [`completed`] adds the facts that its host states.
    pub fn read(self) -> Option<model::Device> {
        let kind = match self.kind {
            DeviceKind::Gpu => model::DeviceKind::Gpu,
            DeviceKind::Tpu => model::DeviceKind::Tpu,
            DeviceKind::Nic => model::DeviceKind::Nic,
            DeviceKind::RdmaPort => model::DeviceKind::RdmaPort,
            DeviceKind::Other => return None,
        };
        Some(model::Device {
            kind,
            id: self.id,
            index: self.index,
            facts: self.facts.0,
        })
    }
}

fn with_facts_of(host: &model::Facts, stored: &model::Device) -> model::Device {
    let mut device = stored.clone();
    for key in rolled_up_keys(device.kind) {
        device.facts.inherit(key, host);
    }
    let unlisted = model::Facts::default();
    device
        .facts
        .retain(|key, fact| fact.is_known() || !host.lists(key) || unlisted.get(key) != fact);
    device
}

/// Gives each device the facts that its host states. Ports that do not add up to the host's facts are
/// rebuilt from those, since scripts written for the first release edit only the host's.
pub fn completed(stored: &[model::Device], host: &model::Facts) -> Vec<model::Device> {
    let devices = stored.iter().map(|device| with_facts_of(host, device));
    let (mut ports, mut others): (Vec<_>, Vec<_>) =
        devices.partition(|device| device.kind == model::DeviceKind::RdmaPort);
    let agrees = |(key, fact): &(&Key, Fact)| {
        let is_identity =
            [host::RDMA_PORTS_UP, host::RDMA_PORTS_DOWN, host::RDMA_GIDS].contains(key);
        !is_identity || fact.value() == host.value(key)
    };
    if !roll_up::of_ports(&ports).iter().all(agrees) {
        ports = rebuilt_ports(host);
    }
    others.append(&mut ports);
    others
}

/// The ports that a host's joined strings name. Their boards are lost, and so is each port's own
/// rate and firmware, so these ports have neither.
fn rebuilt_ports(host: &model::Facts) -> Vec<model::Device> {
    let gids = host.get(host::RDMA_GIDS);
    let mut ports = Vec::new();
    for (listed, state) in [
        (host::RDMA_PORTS_UP, model::Device::ACTIVE),
        (host::RDMA_PORTS_DOWN, "not active"),
    ] {
        let listed = host.get(listed);
        for id in listed.items() {
            let mut facts = model::Facts::from_iter([(
                device::RDMA_STATE,
                Fact::present(state, listed.origin()),
            )]);
            let table = gids
                .items()
                .find_map(|table| table.strip_prefix(id)?.strip_prefix('='));
            if let Some(filled) = table {
                facts.set(
                    device::RDMA_GID_INDEXES,
                    Fact::present(filled.replace('+', ","), gids.origin()),
                );
            }
            for key in rolled_up_keys(model::DeviceKind::RdmaPort) {
                facts.set(
                    *key,
                    Fact::unknown("the saved report states it only for all ports together"),
                );
            }
            ports.push(model::Device::new(model::DeviceKind::RdmaPort, id, facts));
        }
    }
    ports.sort_by(|a, b| model::nodeset::natural_order(&a.id, &b.id));
    ports
}
