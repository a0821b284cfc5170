//! Why Slurm's nodes or jobs could not be listed.

use std::time::Duration;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "{program} is not installed here; run goldiff on a login node, or pass --orchestrator hosts"
    )]
    NotInstalled { program: &'static str },
    #[error("{program} did not answer in {} s; check with `scontrol ping`", waited.as_secs_f32())]
    Silent {
        program: &'static str,
        waited: Duration,
    },
    #[error("{program} failed: {said}; check with `scontrol ping`, or try --demo")]
    Failed { program: &'static str, said: String },
    #[error("no partition {wanted:?} has a node with a GPU; the partitions that do are: {}", with_gpus.join(", "))]
    NoSuchPartition {
        wanted: String,
        with_gpus: Vec<String>,
    },
}
