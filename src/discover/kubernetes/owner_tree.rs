//! The pods under one topmost owner, which make one job.

use std::time::Duration;

use super::owner::Owner;
use super::pod::PodInfo;
use crate::model::{Cohesion, JobState};

pub struct OwnedPod<'a> {
    pub name: &'a String,
    pub info: &'a PodInfo,
    pub cohesion: Cohesion,
    /// How long ago it was deleted.
    pub gone_for: Option<Duration>,
}

#[derive(Default)]
pub struct OwnerTree<'a> {
    pub pods: Vec<OwnedPod<'a>>,
    /// The topmost owner. None for a bare pod, and for a kind that is not listed.
    pub top: Option<&'a Owner>,
    pub is_top_deleted: bool,
    /// The strongest tie among its pods.
    pub cohesion: Cohesion,
    /// How many accelerator pods the largest of the owners in the tree asks for, or a pod's group.
    pub asked_below: u64,
}

impl<'a> OwnerTree<'a> {
    /// The pods that are starting or running.
    pub fn active(&self) -> impl Iterator<Item = &OwnedPod<'a>> {
        self.pods.iter().filter(|pod| {
            pod.gone_for.is_none()
                && matches!(pod.info.state, JobState::Starting | JobState::Running)
        })
    }

    pub fn count(&self, state: JobState) -> usize {
        self.pods
            .iter()
            .filter(|pod| pod.info.state == state)
            .count()
    }

    /// How many accelerator pods the job should have.
    pub fn asked(&self) -> usize {
        let own = self.top.map_or(0, |owner| owner.size);
        usize::try_from(own.max(self.asked_below)).unwrap_or(usize::MAX)
    }

    /// Whether the topmost owner says that it is starting its pods again.
    pub fn is_top_restarting(&self) -> bool {
        self.top.is_some_and(|owner| owner.standing.is_restarting)
    }
}
