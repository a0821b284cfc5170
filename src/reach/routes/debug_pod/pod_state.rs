//! How far a debug pod has come.

use k8s_openapi::api::core::v1::ContainerState;

use crate::model::{Container, Failure, FailureKind};
use crate::reach::route::Route;

/// The kubelet's reasons for a container whose image cannot be had.
const NO_IMAGE: &[&str] = &[
    "ErrImagePull",
    "ErrImageNeverPull",
    "ImageInspectError",
    "ImagePullBackOff",
    "InvalidImageName",
];

/// The kubelet's reasons for a container that it has tried and failed to run.
const BROKEN: &[&str] = &[
    "CrashLoopBackOff",
    "CreateContainerConfigError",
    "CreateContainerError",
    "PostStartHookError",
    "PreCreateHookError",
    "PreStartHookError",
    "RunContainerError",
];

#[derive(Clone, Debug)]
pub enum PodState {
    Running(Container),
    /// It may yet start. Each variant from here on holds the reason that it waits.
    Starting(String),
    NoImage(String),
    Broken(String),
}

impl PodState {
    pub fn of(container: Container, state: ContainerState) -> Self {
        if state.running.is_some() {
            return Self::Running(container);
        }
        match state.waiting.and_then(|waiting| waiting.reason) {
            Some(reason) if NO_IMAGE.contains(&reason.as_str()) => Self::NoImage(reason),
            Some(reason) if BROKEN.contains(&reason.as_str()) => Self::Broken(reason),
            Some(reason) => Self::Starting(reason),
            None => Self::Starting("Pending".into()),
        }
    }

    pub fn is_worth_waiting_for(&self) -> bool {
        matches!(self, Self::Starting(_))
    }

    pub fn into_container(self) -> Result<Container, Failure> {
        let did_not_start = |reason: String| {
            let what = format!("its pod did not start ({reason})");
            Route::DebugPod.failure(FailureKind::Other, what)
        };
        match self {
            Self::Running(container) => Ok(container),
            Self::Starting(reason) | Self::Broken(reason) => Err(did_not_start(reason)),
            Self::NoImage(reason) => {
                Err(did_not_start(reason).remedy("pass a --debug-image that the node can pull"))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waiting(reason: &str) -> PodState {
        let state = serde_json::json!({"waiting": {"reason": reason}});
        PodState::of(Container::default(), serde_json::from_value(state).unwrap())
    }

    #[test]
    fn only_a_pod_that_may_yet_start_is_waited_for() {
        assert!(waiting("ContainerCreating").is_worth_waiting_for());
        assert!(!waiting("ErrImagePull").is_worth_waiting_for());
        assert!(!waiting("CrashLoopBackOff").is_worth_waiting_for());
    }

    #[test]
    fn only_a_missing_image_is_blamed_on_the_debug_image() {
        let message = |reason| waiting(reason).into_container().unwrap_err().in_full();
        assert!(message("ImagePullBackOff").contains("--debug-image"));
        assert!(!message("CrashLoopBackOff").contains("--debug-image"));
    }
}
