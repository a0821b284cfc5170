//! What one read of a node found, once its routes have been put together.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::found::Found;
use crate::model::catalog::host::{KERNEL_LOG_READ, NVIDIA_SMI_STATUS};
use crate::model::{
    Container, Device, Fact, Facts, Key, ReadPlan, Scope, SharedFacts, Target, Vitals,
};

#[derive(Clone, Debug, Default)]
pub struct Answer {
    /// None if nothing answered.
    pub read_at: Option<Timestamp>,
    pub host: Facts,
    pub devices: Arc<[Device]>,
    pub vitals: Arc<Vitals>,
    pub errors: Vec<String>,
    /// By the container's id, so that an answer from one that has since been replaced is never used.
    pub(super) containers: HashMap<String, InContainer>,
    /// The workloads that the probe found by itself.
    pub(super) on_host: Vec<Found>,
    pub workloads_unknown: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct InContainer {
    pub found: Found,
    /// How `nvidia-smi` did there, if pod exec ran it.
    pub nvidia_smi: Option<Fact>,
    /// Why pod exec broke down, where the host was read in its place.
    pub not_entered: Option<String>,
}

impl Answer {
    /// For a node that has not been read.
    pub fn pending(plan: &ReadPlan, reason: &str) -> Self {
        Self {
            host: plan.unknown_facts(Scope::Host, reason),
            ..Self::default()
        }
    }

    /// For a read that asks nothing of the node itself.
    pub fn unasked(target: &Target, now: Timestamp) -> Self {
        let mut answer = Self {
            read_at: Some(now),
            ..Self::default()
        };
        answer.pass_over(target.access.containers());
        answer
    }

    /// Nothing is to be known of these containers but what their orchestrator declares.
    pub(super) fn pass_over(&mut self, containers: &[Container]) {
        for container in containers {
            self.containers
                .insert(container.id.clone(), InContainer::default());
        }
    }

    pub(super) fn has_the_facts_of(&self, other: &Self) -> bool {
        let is_alike = |(a, b): (&Found, &Found)| a.facts == b.facts && a.processes == b.processes;
        self.host == other.host
            && self.devices == other.devices
            && self.vitals.events == other.vitals.events
            && self.containers == other.containers
            && self.on_host.len() == other.on_host.len()
            && self.on_host.iter().zip(&other.on_host).all(is_alike)
    }

    /// Whether this read of a few topics has found the host as the `earlier`, whole read did.
    pub(super) fn confirms(&self, earlier: &Self) -> bool {
        let agrees = |now: &Facts, then: &Facts| {
            let mut known = now.iter().filter(|(_, fact)| fact.is_known());
            known.all(|(key, fact)| then.value(key) == fact.value())
        };
        // A part that has fallen silent states no fact that could differ.
        let still_answers = |key: &Key| self.host.value(key) == earlier.host.value(key);
        let mut devices = self.devices.iter().zip(earlier.devices.iter());
        self.errors.is_empty()
            && agrees(&self.host, &earlier.host)
            && [KERNEL_LOG_READ, NVIDIA_SMI_STATUS]
                .into_iter()
                .all(still_answers)
            && self.devices.len() == earlier.devices.len()
            && devices.all(|(now, then)| now.id == then.id && agrees(&now.facts, &then.facts))
    }

    pub(super) fn share_facts(&mut self, shared: &mut SharedFacts) {
        shared.share(&mut self.host);
        shared.share_devices(&mut self.devices);
        let in_containers = self
            .containers
            .values_mut()
            .map(|container| &mut container.found);
        for found in in_containers.chain(&mut self.on_host) {
            shared.share(&mut found.facts);
            for process in &mut found.processes {
                shared.share(&mut process.facts);
            }
        }
    }
}
