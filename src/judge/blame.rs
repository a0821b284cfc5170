//! How a rule's findings join a cause.

use crate::model::{CauseKind, Key, Owner, Unit};

#[derive(Clone, Copy)]
pub struct Blame {
    pub kind: CauseKind,
    pub owner: Owner,
    pub unit: Option<Unit>,
    /// A finding on one of these facts of the host is the cause of the rule's own.
    pub host_facts: &'static [&'static Key],
    /// The same for facts of the rank.
    pub rank_facts: &'static [&'static Key],
    /// Hardware fails on each node for itself, so each node has a finding of its own.
    pub is_per_node: bool,
}

impl Blame {
    pub const SICK_NODE: Self = Self::new(CauseKind::Sick, Owner::Node);
    pub const SICK_HARDWARE: Self = Self {
        is_per_node: true,
        ..Self::SICK_NODE
    };
    pub const SICK_GPU: Self = Self::SICK_HARDWARE.within(Unit::Accelerators);
    pub const BROKEN_NODE: Self = Self::new(CauseKind::Broken, Owner::Node);
    pub const STUCK_JOB: Self = Self::new(CauseKind::Stuck, Owner::Job);
    pub const BROKEN_JOB: Self = Self::new(CauseKind::Broken, Owner::Job);
    /// For what is unwise in a job, and need not stop it.
    pub const ODD_JOB: Self = Self::new(CauseKind::Differs, Owner::Job);

    const fn new(kind: CauseKind, owner: Owner) -> Self {
        Self {
            kind,
            owner,
            unit: None,
            host_facts: &[],
            rank_facts: &[],
            is_per_node: false,
        }
    }

    pub const fn within(self, unit: Unit) -> Self {
        Self {
            unit: Some(unit),
            ..self
        }
    }

    pub const fn after_host(self, host_facts: &'static [&'static Key]) -> Self {
        Self { host_facts, ..self }
    }

    pub const fn after_rank(self, rank_facts: &'static [&'static Key]) -> Self {
        Self { rank_facts, ..self }
    }
}
