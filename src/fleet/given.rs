//! Which of a node's accelerators a workload was given, by what its variables name.

use std::collections::BTreeSet;

use super::found::Found;
use crate::model::catalog::env;
use crate::model::{Device, DeviceKind, Key, Reading, Role};

/// By their ids.
pub type Devices<'a> = BTreeSet<&'a str>;

pub struct Accelerators<'a> {
    /// In the order of the bus.
    pub all: Vec<&'a Device>,
    uuids: &'a [(String, String)],
}

impl<'a> Accelerators<'a> {
    pub fn of(reading: &'a Reading) -> Self {
        let is_one = |it: &&Device| matches!(it.kind, DeviceKind::Gpu | DeviceKind::Tpu);
        Self {
            all: reading.devices.iter().filter(is_one).collect(),
            uuids: &reading.gpu_uuids,
        }
    }

    pub fn every(&self) -> Devices<'a> {
        self.all.iter().map(|it| it.id.as_str()).collect()
    }

    pub fn are_tpus(&self) -> bool {
        self.all.iter().any(|it| it.kind == DeviceKind::Tpu)
    }

    /// The devices that this variable names in any rank, by their UUIDs or their numbers in `numbered`.
    fn named_among(&self, numbered: &[&'a Device], found: &Found, key: &Key) -> Devices<'a> {
        let ranks = found.processes.iter().filter(|it| it.role == Role::Rank);
        let facts = ranks.map(|it| &it.facts).chain([&found.facts]);
        let device = |name: &str| match name.parse::<usize>() {
            Ok(number) => Some(numbered.get(number)?.id.as_str()),
            Err(_) => Some(self.uuids.iter().find(|(uuid, _)| uuid == name)?.1.as_str()),
        };
        facts
            .flat_map(|it| it.get(key).items())
            .filter_map(device)
            .collect()
    }

    fn named_by(&self, found: &Found, key: &Key) -> Devices<'a> {
        self.named_among(&self.all, found, key)
    }

    /// A container numbers the GPUs that it was given from 0. Under CDI, the variable does not say which.
    fn shown_to(&self, found: &Found) -> Vec<&'a Device> {
        let mut shown = self.all.clone();
        if found
            .facts
            .value(env::NVIDIA_VISIBLE_DEVICES)
            .is_some_and(|it| it != "all")
            && !self.are_tpus()
        {
            let listed = self.named_by(found, env::NVIDIA_VISIBLE_DEVICES);
            shown.retain(|it| listed.contains(it.id.as_str()));
        }
        shown
    }

    /// Images set `NVIDIA_VISIBLE_DEVICES=all`, which names nothing. The device plugin lists them.
    pub fn given_by_kubernetes(&self, found: &Found) -> Devices<'a> {
        self.named_by(found, env::NVIDIA_VISIBLE_DEVICES)
    }

    /// In a device cgroup, `CUDA_VISIBLE_DEVICES` counts only the job's own GPUs.
    pub fn given_by_slurm(&self, found: &Found) -> Devices<'a> {
        let visible = self.named_by(found, env::CUDA_VISIBLE_DEVICES);
        if visible.len() == self.all.len() {
            return visible;
        }
        let of_step = self.named_by(found, env::SLURM_STEP_GPUS);
        if of_step.is_empty() {
            self.named_by(found, env::SLURM_JOB_GPUS)
        } else {
            of_step
        }
    }

    /// Without a scheduler, a job has what it has chosen. Until it holds a GPU, each rank is taken to
    /// want that of its local rank, and a TPU job all chips.
    pub fn chosen_by(&self, found: &Found, holds_any: bool) -> Devices<'a> {
        let key = if self.are_tpus() {
            env::TPU_VISIBLE_CHIPS
        } else {
            env::CUDA_VISIBLE_DEVICES
        };
        if found.facts.value(key).is_some() || holds_any {
            self.named_among(&self.shown_to(found), found, key)
        } else if self.are_tpus() {
            self.every()
        } else {
            self.named_among(&self.shown_to(found), found, env::LOCAL_RANK)
        }
    }
}
