//! What a fact or a finding is about.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scope {
    Host,
    Workload,
    Job,
}

impl Scope {
    pub fn name(self) -> &'static str {
        match self {
            Self::Host => "host",
            Self::Workload => "workload",
            Self::Job => "job",
        }
    }
}
