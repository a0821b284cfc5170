//! The source that listed a node.

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Orchestrator {
    Kubernetes,
    Slurm,
    CloudTpu,
    /// The user named the hosts.
    Hosts,
    Local,
    /// What a saved report calls a source that this release does not have.
    Other(String),
}

impl Orchestrator {
    pub fn name(&self) -> &str {
        match self {
            Self::Kubernetes => "kubernetes",
            Self::Slurm => "slurm",
            Self::CloudTpu => "tpu",
            Self::Hosts => "hosts",
            Self::Local => "local",
            Self::Other(name) => name,
        }
    }

    pub fn stored(name: &str) -> Self {
        let known = [
            Self::Kubernetes,
            Self::Slurm,
            Self::CloudTpu,
            Self::Hosts,
            Self::Local,
        ];
        known
            .into_iter()
            .find(|source| source.name() == name)
            .unwrap_or_else(|| Self::Other(name.into()))
    }
}

impl Default for Orchestrator {
    fn default() -> Self {
        Self::Other(String::new())
    }
}
