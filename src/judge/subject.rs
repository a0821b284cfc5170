//! The things that are judged, by their positions in the snapshot.

use crate::model::Scope;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Subject {
    pub node: usize,
    pub part: Part,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Part {
    Host,
    Device(usize),
    /// It is judged only where it has no rank process: in a prediction, or in an old report.
    Workload(usize),
    Process {
        workload: usize,
        process: usize,
    },
}

impl Subject {
    pub fn scope(self) -> Scope {
        match self.part {
            Part::Host | Part::Device(_) => Scope::Host,
            Part::Workload(_) | Part::Process { .. } => Scope::Workload,
        }
    }

    /// Another part of the same node.
    pub fn with(self, part: Part) -> Self {
        Self { part, ..self }
    }

    pub fn host(self) -> Self {
        self.with(Part::Host)
    }

    pub fn workload_index(self) -> Option<usize> {
        match self.part {
            Part::Host | Part::Device(_) => None,
            Part::Workload(workload) | Part::Process { workload, .. } => Some(workload),
        }
    }

    /// A process's workload, or a device's host. A workload or a host is its own whole.
    pub fn whole(self) -> Self {
        self.with(self.workload_index().map_or(Part::Host, Part::Workload))
    }

    pub fn is_device(self) -> bool {
        matches!(self.part, Part::Device(_))
    }

    pub fn is_process(self) -> bool {
        matches!(self.part, Part::Process { .. })
    }

    /// Whether one value of it may join those of several ranks, as in `Ring | Tree`.
    pub fn may_join_ranks(self) -> bool {
        matches!(self.part, Part::Workload(_))
    }
}

/// The ranks of each workload, which must stand together.
pub fn by_workload(ranks: &[Subject]) -> impl Iterator<Item = &[Subject]> {
    ranks.chunk_by(|a, b| a.whole() == b.whole())
}
