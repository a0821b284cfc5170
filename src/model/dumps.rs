//! What PyTorch's Flight Recorder dumps say of each rank's place in its process groups.

use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Dumps {
    /// By name. A group's local id differs from rank to rank.
    pub groups: BTreeMap<String, ProcessGroup>,
    pub by_rank: BTreeMap<u32, Dump>,
    /// Every rank's dump was looked for, so one that is absent was never written.
    pub are_all: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ProcessGroup {
    /// Such as `default_pg` or `TENSOR_MODEL_PARALLEL_GROUP`.
    pub purpose: String,
    pub members: Vec<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Dump {
    /// Where the rank ran, if that is known.
    pub node: Option<String>,
    /// By the group's name. A group in which it has no entry is not listed.
    pub standings: BTreeMap<String, Standing>,
}

/// How far one rank has come in one group.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Standing {
    /// The number of the last collective that it has entered.
    pub last_entered: u64,
    /// The oldest collective that it has not finished.
    pub unfinished: Option<Collective>,
    /// It has a send or a receive that is not finished. Those have no common numbering.
    pub waits_for_a_peer: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Collective {
    pub number: u64,
    /// Such as `all_reduce`.
    pub operation: String,
    /// The types and sizes of its inputs, such as `Float[1024]`.
    pub inputs: String,
}

impl Dumps {
    /// Whether every rank has a dump, with entries that are all finished.
    pub fn show_that_none_waits(&self) -> bool {
        let mut members = self.groups.values().flat_map(|group| &group.members);
        let is_done = |dump: &Dump| dump.is_idle() && !dump.standings.is_empty();
        !self.by_rank.is_empty()
            && members.all(|rank| self.by_rank.contains_key(rank))
            && self.by_rank.values().all(is_done)
    }
}

impl Dump {
    pub fn is_idle(&self) -> bool {
        let mut standings = self.standings.values();
        standings.all(|it| it.unfinished.is_none() && !it.waits_for_a_peer)
    }
}
