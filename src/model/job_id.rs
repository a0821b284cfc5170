//! What names a job, across sources.

use std::fmt;
use std::ops::Deref;

const SLURM: &str = "slurm:";
const PROCESSES: &str = "process:";

/// Each variant holds the whole id, as users write it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum JobId {
    /// `NAMESPACE/NAME`
    Kubernetes(String),
    /// `process:` and what the processes share, such as their coordinator's address.
    Processes(String),
    /// `slurm:JOBID`
    Slurm(String),
}

impl JobId {
    pub fn kubernetes(namespace: &str, name: &str) -> Self {
        Self::Kubernetes(format!("{namespace}/{name}"))
    }

    pub fn slurm(number: &str) -> Self {
        Self::Slurm(format!("{SLURM}{number}"))
    }

    pub fn of_processes(shared: &str) -> Self {
        Self::Processes(format!("{PROCESSES}{shared}"))
    }

    /// The job of which the user has saved logs or dumps.
    pub fn of_saved_files() -> Self {
        Self::of_processes("saved")
    }

    /// An id as a saved report spells it.
    pub fn stored(id: impl Into<String>) -> Self {
        let id = id.into();
        if id.starts_with(SLURM) {
            Self::Slurm(id)
        } else if id.starts_with(PROCESSES) {
            Self::Processes(id)
        } else {
            Self::Kubernetes(id)
        }
    }

    /// The number that Slurm's own commands take.
    pub fn slurm_number(&self) -> Option<&str> {
        match self {
            Self::Slurm(id) => id.strip_prefix(SLURM),
            _ => None,
        }
    }

    pub fn as_str(&self) -> &str {
        let (Self::Kubernetes(id) | Self::Processes(id) | Self::Slurm(id)) = self;
        id
    }
}

impl Default for JobId {
    fn default() -> Self {
        Self::Kubernetes(String::new())
    }
}

impl Deref for JobId {
    type Target = str;

    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(out)
    }
}
