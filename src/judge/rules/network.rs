//! The fast network of a rank's node, and the net plugins that the rank has for it.

use super::exam::Exam;
use super::fault::Stop;
use crate::model::catalog::host::EFA_DEVICES;
use crate::model::catalog::workload::{NCCL_PLUGIN, NCCL_PLUGIN_ABI};
use crate::model::{Plugin, machine_type};

/// A network that NCCL cannot use without its plugin.
#[derive(Clone, Copy)]
pub struct PluginNetwork {
    pub name: &'static str,
    pub plugin: Plugin,
    pub how_to_install: &'static str,
}

const INSTALL_GOOGLE_S: &str = "Run Google's NCCL installer on the node, and put its folder (/usr/local/nvidia/lib64 on GKE) on LD_LIBRARY_PATH.";

const BY_MACHINE_TYPE: &[(&str, PluginNetwork)] = &[
    (
        "a3-highgpu-8g",
        PluginNetwork {
            name: "GPUDirect-TCPX",
            plugin: Plugin::Tcpx,
            how_to_install: INSTALL_GOOGLE_S,
        },
    ),
    (
        "a3-megagpu-8g",
        PluginNetwork {
            name: "GPUDirect-TCPXO",
            plugin: Plugin::Tcpxo,
            how_to_install: INSTALL_GOOGLE_S,
        },
    ),
];

const EFA: PluginNetwork = PluginNetwork {
    name: "EFA",
    plugin: Plugin::Ofi,
    how_to_install: "Install aws-ofi-nccl and libfabric in the image, and put the plugin's folder on LD_LIBRARY_PATH.",
};

/// None on InfiniBand and RoCE, which NCCL drives by itself, and where there is no fast network.
pub fn needing_a_plugin(exam: &Exam) -> Result<Option<PluginNetwork>, Stop> {
    let actual = exam.node().machine_type.as_deref().unwrap_or_default();
    let of_type = BY_MACHINE_TYPE
        .iter()
        .find(|(name, _)| machine_type::matches(name, actual));
    if let Some((_, network)) = of_type {
        return Ok(Some(*network));
    }
    Ok(exam.host().need(EFA_DEVICES)?.is_present().then_some(EFA))
}

/// The plugins that the rank has loaded, or would load. It is empty where they cannot be named: a
/// report of the first release has only the plugin's path to go by.
pub fn plugins(exam: &Exam) -> Vec<Plugin> {
    let named = exam.optional(NCCL_PLUGIN).fact;
    if named.is_known() {
        return named.items().map(Plugin::named).collect();
    }
    let abi = exam.glance(NCCL_PLUGIN_ABI);
    if abi.value().is_none() {
        return Vec::new();
    }
    Vec::from_iter(Plugin::by_path(abi.origin()))
}
