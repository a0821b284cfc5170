//! The ways that a script can travel. Every failure starts with the name of one.

use std::fmt;
use std::time::Duration;

use crate::model::{Failure, FailureKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Local,
    Ssh,
    Iap,
    Exec,
    Srun,
    DebugPod,
}

impl Route {
    pub fn failure(self, kind: FailureKind, what: impl fmt::Display) -> Failure {
        Failure::new(kind, format!("{self}: {what}"))
    }

    /// The failure of a node that said nothing for the whole of `waited`.
    pub fn silence(self, waited: Duration) -> Failure {
        let what = format!("no answer in {} s", waited.as_secs_f32());
        let remedy = match self {
            Self::Local => "raise --timeout",
            Self::Ssh => "look at the node's console, or raise --timeout",
            Self::Iap => "try `gcloud compute ssh` yourself, or raise --timeout",
            Self::Exec | Self::DebugPod => "check the node's kubelet, or raise --timeout",
            Self::Srun => "check the node's slurmd, or raise --timeout",
        };
        self.failure(FailureKind::Unreachable, what).remedy(remedy)
    }
}

impl fmt::Display for Route {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Local => "local",
            Self::Ssh => "ssh",
            Self::Iap => "iap",
            Self::Exec => "exec",
            Self::Srun => "srun",
            Self::DebugPod => "debug-pod",
        })
    }
}
