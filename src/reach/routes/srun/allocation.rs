//! What a step can run in on a node.

use crate::model::{Failure, FailureKind, Target};
use crate::reach::route::Route;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Allocation {
    /// That of the running job with this number, beside the job's own steps.
    Job(String),
    /// A short one of our own, on idle nodes of this partition.
    Idle(String),
}

impl Allocation {
    pub fn on(target: &Target) -> Result<Self, Failure> {
        let impossible = |why: &str| {
            Route::Srun
                .failure(FailureKind::Unreachable, why)
                .remedy("SSH can read it")
        };
        let Some(slurm) = &target.access.slurm else {
            return Err(impossible("Slurm does not run this node"));
        };
        if !slurm.responds {
            return Err(impossible("its slurmd does not answer"));
        }
        match &slurm.holder {
            Some(job) => Ok(Self::Job(job.clone())),
            None if slurm.takes_jobs => Ok(Self::Idle(slurm.partition.clone())),
            None => Err(impossible("Slurm starts no job on this node")),
        }
    }
}
