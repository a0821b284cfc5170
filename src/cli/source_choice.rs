//! The values of `--orchestrator`.

use crate::model::Orchestrator;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum SourceChoice {
    /// The first that is present: Kubernetes, Slurm, Cloud TPU, then plain --nodes
    Auto,
    #[value(alias = "k8s", alias = "gke")]
    Kubernetes,
    Slurm,
    /// Cloud TPU
    Tpu,
    /// Just --nodes, over SSH
    Hosts,
    /// This machine
    Local,
}

impl SourceChoice {
    /// None for `auto`, which names no source.
    pub fn orchestrator(self) -> Option<Orchestrator> {
        match self {
            Self::Auto => None,
            Self::Kubernetes => Some(Orchestrator::Kubernetes),
            Self::Slurm => Some(Orchestrator::Slurm),
            Self::Tpu => Some(Orchestrator::CloudTpu),
            Self::Hosts => Some(Orchestrator::Hosts),
            Self::Local => Some(Orchestrator::Local),
        }
    }
}
