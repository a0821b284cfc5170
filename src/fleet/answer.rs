//! What one read of a node found, once its routes have been put together.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::found::Found;
use crate::model::{Container, Device, Fact, Facts, ReadPlan, Scope, SharedFacts, Target, Vitals};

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
    pub fn unasked(target: &Target) -> Self {
        let mut answer = Self {
            read_at: Some(Timestamp::now()),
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
