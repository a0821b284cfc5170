//! Where the probe runs, and what it looks for there.

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum View {
    /// On the host: every group of processes that uses an accelerator.
    Host,
    /// On the host: the containers with these ids.
    HostAnd(Vec<String>),
    /// In a workload's container, which holds this many devices.
    Container { devices: u64 },
    /// In a system container, for what it shows of the host.
    Lookout,
}

impl View {
    pub(super) fn is_host(&self) -> bool {
        matches!(self, Self::Host | Self::HostAnd(_))
    }
}
