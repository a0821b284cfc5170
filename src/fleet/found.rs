//! From the processes of one group to the workloads among them.

use std::collections::BTreeMap;

use super::rendezvous::Rendezvous;
use super::roles::{self, Rank, Tree};
use super::{numbering, witness};
use crate::model::catalog::env;
use crate::model::{Fact, Facts, Key, Process, Role, SeenProcess, Start, Usage, roll_up};

/// Processes that work together, or a container in which none uses an accelerator yet.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Found {
    /// Its ranks in order, then its launchers.
    pub processes: Vec<Process>,
    /// The roll-up of its ranks' facts, or without a rank a prediction.
    pub facts: Facts,
    pub slurm_job: Option<String>,
    pub rendezvous: Rendezvous,
}

impl Found {
    pub fn first_rank(&self) -> Option<&Process> {
        self.processes
            .first()
            .filter(|process| process.role == Role::Rank)
    }

    /// On a plain host, a workload goes by its first process.
    pub fn name(&self) -> String {
        let named = |it: &Process| format!("{}[{}]", it.name, it.host_pid.unwrap_or(it.pid));
        self.processes.first().map(named).unwrap_or_default()
    }

    /// Sets a fact that holds for it and for each of its ranks.
    pub fn declare(&mut self, key: &Key, fact: &Fact) {
        let ranks = self.processes.iter_mut().filter(|it| it.role == Role::Rank);
        for facts in ranks.map(|rank| &mut rank.facts).chain([&mut self.facts]) {
            facts.set(key, fact.clone());
        }
    }

    pub fn roll_up(&mut self) {
        let ranks = self
            .processes
            .iter()
            .filter(|process| process.role == Role::Rank);
        let facts: Vec<&Facts> = ranks.map(|process| &process.facts).collect();
        if !facts.is_empty() {
            self.facts = roll_up::of_ranks(&facts);
        }
    }
}

/// A container is one workload, whatever runs in it.
pub fn in_container(group: &[SeenProcess]) -> Option<Found> {
    let trees = roles::trees(group);
    if !trees.is_empty() {
        return of_trees(trees, group);
    }
    // What the container started last has the most of what its launcher sets up.
    let last = group.iter().max_by_key(|process| {
        (
            !process.is_retitled,
            !process.is_visitor,
            process.ancestors.len(),
        )
    })?;
    let launchers = if last.launcher.is_some() {
        vec![last]
    } else {
        Vec::new()
    };
    Some(without_ranks(last, &launchers))
}

/// One cgroup of a plain host can hold unrelated programs.
pub fn on_host(groups: &[Vec<SeenProcess>]) -> Vec<Found> {
    // A launcher's ranks are in another group if they run as another user.
    let has_ranks_elsewhere = |tree: &Tree| {
        let mut others = groups
            .iter()
            .filter(|group| group.iter().all(|process| process.pid != tree.top.pid))
            .flatten();
        tree.ranks.is_empty() && others.any(|other| other.is_below(tree.top))
    };
    let mut found = Vec::new();
    for group in groups {
        let mut launches: BTreeMap<Launch, Vec<Tree>> = BTreeMap::new();
        for tree in roles::trees(group)
            .into_iter()
            .filter(|tree| !has_ranks_elsewhere(tree))
        {
            launches.entry(Launch::of(tree.top)).or_default().push(tree);
        }
        found.extend(
            launches
                .into_values()
                .filter_map(|trees| of_trees(trees, group)),
        );
    }
    found
}

/// What the trees of one launch have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Launch<'a> {
    Alone(u32),
    Coordinator(&'a str, Option<&'a str>),
    /// Their parent, and their program.
    Siblings(Option<u32>, &'a str),
    SlurmStep(&'a str, Option<&'a str>),
}

impl<'a> Launch<'a> {
    fn of(top: &'a SeenProcess) -> Self {
        let variable = |key| top.facts.value(key);
        let siblings = Self::Siblings(top.ancestors.first().copied(), &top.name);
        let is_numbered = env::RANKS.iter().any(|key| variable(*key).is_some());
        if let Some(job) = variable(env::SLURM_JOB_ID) {
            Self::SlurmStep(job, variable(env::SLURM_STEP_ID))
        } else if is_numbered {
            variable(env::MASTER_ADDR).map_or(siblings, |host| {
                Self::Coordinator(host, variable(env::MASTER_PORT))
            })
        } else if top.start == Start::Spawn {
            siblings
        } else {
            Self::Alone(top.pid)
        }
    }
}

fn of_trees(trees: Vec<Tree>, group: &[SeenProcess]) -> Option<Found> {
    let mut launchers: Vec<&SeenProcess> = trees
        .iter()
        .flat_map(|tree| tree.launchers.clone())
        .collect();
    let mut ranks: Vec<Rank> = trees.into_iter().flat_map(|tree| tree.ranks).collect();
    drop_bystanders(&mut ranks);
    let Some(first) = ranks.first() else {
        return Some(without_ranks(launchers.last()?, &launchers));
    };
    let slurm_job = first.process.slurm_job.clone();

    // A launcher that uses no accelerator is in no tree, and one whose ranks were dropped launched nothing.
    launchers.extend(ranks.iter().filter_map(|rank| rank.launcher));
    launchers.retain(|launcher| {
        ranks.iter().any(|rank| rank.process.is_below(launcher))
            && ranks.iter().all(|rank| rank.process.pid != launcher.pid)
    });
    launchers.sort_by_key(|launcher| launcher.pid);
    launchers.dedup_by_key(|launcher| launcher.pid);

    let mut processes = numbered(&ranks, group);
    let working = ranks.iter().map(|rank| rank.process);
    let rendezvous = Rendezvous::of(&processes[0], working.chain(launchers.iter().copied()));
    processes.extend(launchers.into_iter().map(launcher));
    let mut found = Found {
        processes,
        facts: Facts::default(),
        slurm_job,
        rendezvous,
    };
    found.roll_up();
    Some(found)
}

/// Beside the ranks of a job, a notebook or a script that only imported the framework is no rank.
fn drop_bystanders(ranks: &mut Vec<Rank>) {
    let was_started_as_rank = |rank: &Rank| {
        roles::has_rank_variable(rank.process)
            || rank.is_under_torchrun()
            || rank.launched_its_siblings()
    };
    keep_if_any(ranks, |rank| rank.process.usage == Usage::Collectives);
    keep_if_any(ranks, |rank| {
        let is_placed = rank.process.facts.value(env::LOCAL_RANK).is_some();
        rank.process.holds_device || is_placed || rank.launched_its_siblings()
    });
    keep_if_any(ranks, |rank| {
        was_started_as_rank(rank) || !rank.process.connections.is_empty()
    });
    keep_if_any(ranks, was_started_as_rank);
    // An operator gives its pod's variables to every process there, and torchrun gives its workers their own.
    keep_if_any(ranks, Rank::is_under_torchrun);
}

fn keep_if_any<'a>(ranks: &mut Vec<Rank<'a>>, is_wanted: impl Fn(&Rank<'a>) -> bool) {
    if ranks.iter().any(&is_wanted) {
        ranks.retain(is_wanted);
    }
}

/// In order of rank, and then of start.
fn numbered(ranks: &[Rank], group: &[SeenProcess]) -> Vec<Process> {
    let mut by_launcher: BTreeMap<Option<u32>, Vec<(&Rank, Facts)>> = BTreeMap::new();
    for rank in ranks {
        let siblings = by_launcher
            .entry(rank.launcher.map(|launcher| launcher.pid))
            .or_default();
        siblings.push((rank, witness::facts(rank, ranks, group)));
    }
    let mut processes = Vec::new();
    for (launcher, mut siblings) in by_launcher {
        // Process numbers start again from the bottom, so the order of start counts from the launcher's.
        siblings.sort_by_key(|(rank, _)| rank.process.pid.wrapping_sub(launcher.unwrap_or(0)));
        let numbers = numbering::number(&mut siblings);
        for ((rank, facts), number) in siblings.into_iter().zip(numbers) {
            processes.push(Process {
                role: Role::Rank,
                rank: number,
                loaders: rank.loaders.len(),
                facts,
                ..self::launcher(rank.process)
            });
        }
    }
    processes.sort_by_key(|process| process.rank.unwrap_or(u32::MAX));
    processes
}

fn launcher(seen: &SeenProcess) -> Process {
    Process {
        pid: seen.inner_pid,
        host_pid: seen.host_pid,
        name: seen.name.clone(),
        role: Role::Launcher,
        started: seen.started,
        ..Process::default()
    }
}

/// What `stand_in` has loaded and was given is only a prediction of what a rank will have.
fn without_ranks(stand_in: &SeenProcess, launchers: &[&SeenProcess]) -> Found {
    let mut facts = stand_in.facts.clone();
    if stand_in.usage > Usage::None {
        facts = facts
            .iter()
            .map(|(key, fact)| (key, fact.clone().predicted_if(true)))
            .collect();
    }
    Found {
        processes: launchers.iter().copied().map(launcher).collect(),
        facts,
        slurm_job: stand_in.slurm_job.clone(),
        rendezvous: Rendezvous::of_launchers(launchers.iter().copied()),
    }
}
