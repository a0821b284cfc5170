//! One state for a job, from what its owner says and what its pods do.

use std::time::Duration;

use super::jobs::{Family, Pod};
use super::owner::Reference;
use super::store::has_ended;
use crate::model::JobState;

/// A job that has its pods back still shows a preemption this long, so that nobody who watches misses it.
const SHOWN_AT_LEAST: Duration = Duration::from_secs(3);

impl Family<'_> {
    pub fn state(&self, top: &Reference) -> (JobState, Option<String>) {
        let said = self.top.map(|(owner, _)| &owner.standing);
        let own = said.map_or(JobState::Unknown, |standing| standing.state);
        let from_owner = (own, said.and_then(|standing| standing.reason.clone()));
        let from_pod = |pod: &Pod| {
            pod.info.reason.as_ref().map(|reason| {
                if top.kind == "Pod" {
                    reason.clone()
                } else {
                    format!("{}: {reason}", pod.name)
                }
            })
        };
        let first = |state: JobState| {
            self.pods
                .iter()
                .filter(|pod| pod.info.state == state)
                .max_by_key(|pod| (pod.info.is_restarting, pod.info.reason.is_some()))
        };
        let running = self
            .active()
            .filter(|pod| pod.info.state == JobState::Running)
            .count();
        let is_whole = running > 0
            && running + self.count(JobState::Finished) >= self.asked()
            && running == self.active().count();
        let preempted = self.pods.iter().find(|pod| {
            pod.info.state == JobState::Preempted
                && (!is_whole
                    || pod
                        .gone_for
                        .map_or(pod.info.is_terminating, |age| age < SHOWN_AT_LEAST))
        });
        let is_deleted = match self.top {
            Some((_, is_deleted)) => is_deleted,
            None => {
                top.kind == "Pod"
                    && self.pods.iter().all(|pod| {
                        (pod.gone_for.is_some() || pod.info.is_terminating)
                            && !has_ended(pod.info.state)
                    })
            }
        };

        match (own, preempted) {
            (JobState::Finished | JobState::Suspended, _)
                if !is_deleted || own == JobState::Finished =>
            {
                from_owner
            }
            (_, Some(pod))
                if (top.kind == "Pod" || !is_deleted)
                    && (own != JobState::Failed || self.count(JobState::Failed) == 0) =>
            {
                (JobState::Preempted, from_pod(pod))
            }
            (JobState::Failed, _) => (
                own,
                [from_owner.1, first(JobState::Failed).and_then(from_pod)]
                    .into_iter()
                    .flatten()
                    .reduce(|a, b| format!("{a}; {b}")),
            ),
            _ if is_deleted => (JobState::Failed, Some("deleted before it finished".into())),
            (JobState::Stopping | JobState::Preempted, _) => from_owner,
            _ => match first(JobState::Starting) {
                // Replicas serve one by one; ranks start together.
                Some(pod) if running == 0 || !top.runs_replicas() => {
                    (JobState::Starting, from_pod(pod).or(from_owner.1))
                }
                _ if said.is_some_and(|standing| standing.is_restarting) => from_owner,
                _ if running > 0 => (JobState::Running, None),
                _ if own != JobState::Unknown => (
                    own,
                    from_owner
                        .1
                        .or_else(|| first(JobState::Failed).and_then(from_pod)),
                ),
                // Only a bare pod's end is its job's: any other owner may start another.
                _ => self
                    .pods
                    .first()
                    .filter(|_| top.kind == "Pod")
                    .map_or(from_owner, |pod| (pod.info.state, from_pod(pod))),
            },
        }
    }
}
