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
        self.failure(FailureKind::Unreachable, what)
            .remedy("check that the node is up, or raise --timeout")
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
