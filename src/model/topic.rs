//! The parts of the probe that a read can ask for.

use std::collections::BTreeSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Topic {
    /// The operating system, the kernel, its modules and its settings.
    Os,
    /// What is on the PCI bus, and the network interfaces.
    Devices,
    Rdma,
    /// Libraries and programs that are installed on the host.
    Installed,
    /// The processes that use an accelerator.
    Workloads,
    /// The GPU driver's own files, and `nvidia-smi`.
    Driver,
    /// What decides a rank's way to other nodes: its addresses, its verbs devices, GIDs and ACS.
    Network,
    /// The state of each GPU and of their fabric, who holds them, and kills for lack of memory.
    Health,
    /// The lines of the kernel's log that are known to matter.
    Log,
    /// Mounts that do not answer, and full disks where a job writes.
    Storage,
    /// The error counters of links. One reading says nothing, so they are read only if another follows.
    Counters,
    /// The packages, files, mounts, services and the like that a team has named, if any.
    Named,
}

/// The topics that were asked for. The facts of any other are not checked, and are not unknown.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Topics(BTreeSet<Topic>);

impl Topic {
    pub const ALL: [Self; 12] = [
        Self::Os,
        Self::Devices,
        Self::Rdma,
        Self::Installed,
        Self::Workloads,
        Self::Driver,
        Self::Network,
        Self::Health,
        Self::Log,
        Self::Storage,
        Self::Counters,
        Self::Named,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Os => "os",
            Self::Devices => "devices",
            Self::Rdma => "rdma",
            Self::Installed => "installed",
            Self::Workloads => "workloads",
            Self::Driver => "driver",
            Self::Network => "network",
            Self::Health => "health",
            Self::Log => "log",
            Self::Storage => "storage",
            Self::Counters => "counters",
            Self::Named => "named",
        }
    }
}

impl Topics {
    /// What every report that does not list its topics was read with. No new topic joins these.
    pub fn of_first_release() -> Self {
        Self::from_iter([
            Topic::Os,
            Topic::Devices,
            Topic::Rdma,
            Topic::Installed,
            Topic::Workloads,
            Topic::Driver,
        ])
    }

    pub fn without(mut self, topic: Topic) -> Self {
        self.0.remove(&topic);
        self
    }

    pub fn with(mut self, topics: impl IntoIterator<Item = Topic>) -> Self {
        self.0.extend(topics);
        self
    }

    pub fn none() -> Self {
        Self(BTreeSet::new())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, topic: Topic) -> bool {
        self.0.contains(&topic)
    }

    pub fn iter(&self) -> impl Iterator<Item = Topic> {
        self.0.iter().copied()
    }
}

impl Default for Topics {
    fn default() -> Self {
        Self::from_iter(Topic::ALL).without(Topic::Named)
    }
}

impl FromIterator<Topic> for Topics {
    fn from_iter<I: IntoIterator<Item = Topic>>(topics: I) -> Self {
        Self(topics.into_iter().collect())
    }
}
