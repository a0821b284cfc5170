//! The numbers and names that are a rank's own, and that its launcher may have put into a value.

use crate::judge::case::Case;
use crate::judge::subject::Subject;
use crate::model::catalog::env::{
    GROUP_RANK, JOB_COMPLETION_INDEX, LOCAL_RANK, MEGASCALE_SLICE_ID, NODE_RANK, RANKS,
    SLURM_LOCALID,
};
use crate::model::{Family, Key, Role, environment};

/// These count the ranks of one node.
const LOCAL_NUMBERS: [&Key; 2] = [LOCAL_RANK, SLURM_LOCALID];

/// These count a job's nodes or its slices.
const NODE_NUMBERS: [&Key; 4] = [
    NODE_RANK,
    GROUP_RANK,
    JOB_COMPLETION_INDEX,
    MEGASCALE_SLICE_ID,
];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Mark {
    Variable(&'static Key),
    /// Its position among its workload's ranks.
    Place,
    Rank,
    /// Its node's position in the job, where every node has as many ranks.
    NodeNumber,
    Slice,
    Pid,
    HostPid,
    LauncherPid,
    Host,
    ShortHost,
    Pod,
}

impl Mark {
    pub fn is_new_at_each_start(self) -> bool {
        !matches!(
            self,
            Self::Variable(_) | Self::Place | Self::Rank | Self::NodeNumber | Self::Slice
        )
    }
}

#[derive(Default)]
pub struct Marks<'a> {
    numbers: Vec<(Mark, u64)>,
    names: Vec<(Mark, &'a str)>,
}

impl<'a> Marks<'a> {
    /// The marks that the value of `key` may follow.
    pub fn of(case: &Case<'a>, rank: Subject, key: &Key) -> Self {
        let mut marks = Self::default();
        let (Some(set), Some(workload)) = (case.rank_set_of(rank), case.workload(rank)) else {
            return marks;
        };
        let stated = |key: &'static Key| (Mark::Variable(key), case.facts(rank).get(key).number());
        let place = set.ranks.binary_search(&rank).ok();
        marks.add(LOCAL_NUMBERS.map(stated));
        marks.add([(Mark::Place, place.map(|place| place as u64))]);
        // Each node counts its devices from 0, so `eth1` on the second node is chance.
        let name = key.name_in(Family::Variable).unwrap_or_default();
        if environment::selector(name).is_some() {
            return marks;
        }

        let number = case.rank_number(rank).map(u64::from);
        let (pid, host_pid) = match case.process(rank) {
            Some(process) => (Some(process.pid), process.host_pid),
            None => (workload.pid, workload.host_pid),
        };
        let mut processes = workload.processes.iter();
        let launcher = processes.find(|process| process.role == Role::Launcher);
        marks.add(RANKS.iter().copied().chain(NODE_NUMBERS).map(stated));
        marks.add([
            (Mark::Rank, number),
            (
                Mark::NodeNumber,
                number.map(|it| it / set.ranks.len() as u64),
            ),
            (
                Mark::Slice,
                workload.slice.as_ref().and_then(|it| it.parse().ok()),
            ),
            (Mark::Pid, pid.map(u64::from)),
            (Mark::HostPid, host_pid.map(u64::from)),
            (Mark::LauncherPid, launcher.map(|it| it.pid.into())),
        ]);
        let host = case.node(rank).name.as_str();
        marks.names = vec![
            (Mark::Host, host),
            (Mark::ShortHost, host.split('.').next().unwrap_or(host)),
            (Mark::Pod, &workload.name),
        ];
        marks.names.retain(|(_, name)| !name.is_empty());
        marks
    }

    fn add(&mut self, numbers: impl IntoIterator<Item = (Mark, Option<u64>)>) {
        let known = numbers
            .into_iter()
            .filter_map(|(mark, number)| Some((mark, number?)));
        self.numbers.extend(known);
    }

    pub fn numbers(&self) -> impl Iterator<Item = (Mark, u64)> {
        self.numbers.iter().copied()
    }

    pub fn names(&self) -> impl Iterator<Item = (Mark, &'a str)> {
        self.names.iter().copied()
    }

    pub fn number(&self, mark: Mark) -> Option<u64> {
        let (_, number) = self.numbers().find(|(own, _)| *own == mark)?;
        Some(number)
    }

    pub fn name(&self, mark: Mark) -> Option<&'a str> {
        let (_, name) = self.names().find(|(own, _)| *own == mark)?;
        Some(name)
    }
}
