//! Which release of Google's NCCL plugin a rank runs. A pod may bring its own, and then the
//! installer on its node says nothing about it.

use crate::model::catalog::{host, workload};
use crate::model::{Facts, Key, Node, Orchestrator, Plugin};

/// Where the node's installer puts its libraries, as a pod and as the host see that folder.
const NODE_FOLDERS: &[&str] = &["/usr/local/nvidia/", "/home/kubernetes/bin/"];

#[derive(Clone, Copy)]
pub struct Release<'a> {
    /// `tcpx`, `tcpxo` or `gib`.
    pub stack: &'a str,
    pub version: &'a str,
    /// The pod brought it, in an init container or in its image.
    pub is_own: bool,
}

#[derive(Clone, Copy)]
pub enum Installed<'a> {
    Release(Release<'a>),
    Nothing,
    /// The node has an installer, but the rank is not known to use its files.
    Uncertain,
}

impl Installed<'_> {
    pub const UNCERTAIN: &'static str =
        "the pod may bring another release of Google's NCCL plugin than its node's installer";
}

pub fn of_rank<'a>(node: &'a Node, rank: &'a Facts) -> Installed<'a> {
    let release = |facts: &'a Facts, stack: &Key, version: &Key, is_own| {
        Some(Release {
            stack: facts.value(stack)?,
            version: facts.value(version)?,
            is_own,
        })
    };
    let of_pod = release(
        rank,
        workload::POD_INSTALLER_STACK,
        workload::POD_INSTALLER_VERSION,
        true,
    );
    let of_node = release(
        &node.facts,
        host::INSTALLER_STACK,
        host::INSTALLER_VERSION,
        false,
    );
    if let Some(own) = stated_by_gib(rank, of_node).or(of_pod) {
        return Installed::Release(own);
    }
    match of_node {
        Some(release) if uses_node_s_files(rank) => Installed::Release(release),
        Some(_) => Installed::Uncertain,
        None => Installed::Nothing,
    }
}

/// gIB's file states the release of its installer.
fn stated_by_gib<'a>(rank: &'a Facts, of_node: Option<Release>) -> Option<Release<'a>> {
    let version = rank.value(workload::NCCL_PLUGIN_VERSION)?;
    let stack = Plugin::Gib.name();
    // A report of the first release does not name the plugin.
    let name = rank.value(workload::NCCL_PLUGIN);
    if name.or(of_node.map(|release| release.stack)) != Some(stack) {
        return None;
    }
    Some(Release {
        stack,
        version,
        is_own: true,
    })
}

fn uses_node_s_files(rank: &Facts) -> bool {
    let is_node_s = |key: &Key| {
        let path = rank.get(key).origin();
        NODE_FOLDERS.iter().any(|folder| path.starts_with(folder))
    };
    if rank.lists(workload::POD_INSTALLER_VERSION) {
        return rank.value(workload::NCCL_PLUGIN_ABI).is_none()
            || is_node_s(workload::NCCL_PLUGIN_ABI);
    }
    // A report of the first release does not say whether the pod has an installer of its own, so
    // NCCL must come from the node as well.
    is_node_s(workload::NCCL_PLUGIN_ABI) && is_node_s(workload::NCCL_VERSION)
}

/// Whether this is a fact of installer pods and sidecars, on a node that can have neither.
pub fn cannot_exist(node: &Node, key: &Key) -> bool {
    let of_pods = [
        host::INSTALLER_STACK,
        host::INSTALLER_VERSION,
        workload::POD_INSTALLER_STACK,
        workload::POD_INSTALLER_VERSION,
        workload::SIDECAR_STACK,
        workload::SIDECAR_VERSION,
    ];
    node.orchestrator != Orchestrator::Kubernetes && of_pods.contains(&key)
}
