//! The processes that the probe looked at, and which of a group are its workers.

use std::collections::{BTreeMap, BTreeSet};

use super::environment::Environment;
use super::evidence::Evidence;
use super::{View, cgroup};

#[derive(Debug, Default)]
pub struct Process<'a> {
    pub name: &'a str,
    pub parent: u32,
    /// Its number in its own, innermost, namespace.
    pub inner_pid: Option<u32>,
    pub capabilities: Option<u64>,
    pub memlock: Option<&'a str>,
    pub cgroups: Vec<&'a str>,
}

#[derive(Debug, Default)]
pub struct Table<'a> {
    processes: BTreeMap<u32, Process<'a>>,
    denied: BTreeSet<u32>,
    probe: Option<u32>,
}

impl<'a> Table<'a> {
    pub fn parse(evidence: &Evidence<'a>) -> Self {
        let denied = evidence
            .all("denied")
            .flat_map(|section| &section.lines)
            .filter_map(|pid| pid.parse().ok());
        let mut table = Self {
            denied: denied.collect(),
            ..Self::default()
        };
        let Some(section) = evidence.first("processes") else {
            return table;
        };
        table.probe = section.argument.parse().ok();
        for line in &section.lines {
            let Some((path, content)) = line
                .strip_prefix("/proc/")
                .and_then(|rest| rest.split_once(':'))
            else {
                continue;
            };
            let Some((Ok(pid), file)) = path.split_once('/').map(|(pid, file)| (pid.parse(), file))
            else {
                continue;
            };
            let process = table.processes.entry(pid).or_default();
            let (field, value) = content.split_once(":\t").unwrap_or_default();
            match (file, field) {
                ("cgroup", _) => process.cgroups.push(content),
                ("limits", _) => process.memlock = content.split_whitespace().nth(3),
                (_, "Name") => process.name = value,
                (_, "PPid") => process.parent = value.parse().unwrap_or(0),
                (_, "NSpid") => {
                    process.inner_pid = value
                        .split_whitespace()
                        .last()
                        .and_then(|pid| pid.parse().ok())
                }
                (_, "CapEff") => process.capabilities = u64::from_str_radix(value, 16).ok(),
                _ => {}
            }
        }
        table
    }

    pub fn get(&self, pid: u32) -> Option<&Process<'a>> {
        self.processes.get(&pid)
    }

    pub fn any_denied(&self) -> bool {
        !self.denied.is_empty()
    }

    pub fn denied_containers(&self, view: &View) -> Vec<String> {
        let own = self
            .probe
            .and_then(|pid| self.get(pid))
            .map(|probe| &probe.cgroups);
        let denied = self.denied.iter().filter_map(|pid| self.get(*pid));
        if view.is_host() {
            denied
                .filter_map(|process| cgroup::container_id(&process.cgroups))
                .map(Into::into)
                .collect()
        } else {
            denied
                .filter(|process| Some(&process.cgroups) == own)
                .map(|_| String::new())
                .collect()
        }
    }

    /// Nearest first, as far as the probe saw them.
    pub fn ancestors(&self, pid: u32) -> impl Iterator<Item = u32> {
        let parent = |pid: &u32| {
            self.get(*pid)
                .map(|process| process.parent)
                .filter(|parent| *parent > 0)
        };
        // Reused numbers can make a loop.
        std::iter::successors(parent(&pid), parent).take(64)
    }

    /// Whether a process was started into the container from outside, as the probe was, and not by the container.
    pub fn is_visitor(&self, pid: u32) -> bool {
        let line = std::iter::once(pid).chain(self.ancestors(pid));
        !line
            .filter_map(|pid| self.get(pid))
            .any(|process| process.inner_pid == Some(1))
    }
}

/// A process whose files were read.
pub struct Member<'a> {
    pub pid: u32,
    /// The paths of the libraries and devices that it maps.
    pub mapped: Vec<&'a str>,
    pub environment: Option<Environment<'a>>,
}

impl<'a> Member<'a> {
    /// The first mapped file whose name starts with `prefix`.
    pub fn library(&self, prefix: &str) -> Option<&'a str> {
        self.libraries(prefix).next()
    }

    pub fn libraries(&self, prefix: &str) -> impl Iterator<Item = &'a str> {
        self.mapped.iter().copied().filter(move |path| {
            path.rsplit('/')
                .next()
                .is_some_and(|name| name.starts_with(prefix))
        })
    }

    pub fn holds_device(&self) -> bool {
        self.mapped.iter().any(|path| path.starts_with("/dev/"))
    }

    pub fn communicates(&self) -> bool {
        ["libnccl.so", "librccl.so", "libtpu.so", "libtorch_cuda.so"]
            .iter()
            .any(|name| self.library(name).is_some())
    }

    pub fn uses_accelerator(&self) -> bool {
        self.communicates() || ["libcuda", "libamdhip64"].iter().any(|name| self.library(name).is_some())
            // VFIO also serves virtual machines and network stacks.
            || self.mapped.iter().any(|path| path.starts_with("/dev/") && !path.starts_with("/dev/vfio"))
    }

    fn rank_variables(&self) -> Vec<(&str, &str)> {
        self.environment
            .as_ref()
            .map(Environment::rank_variables)
            .unwrap_or_default()
    }
}

/// Leaves out launchers, which only start ranks, and data loaders, which a rank starts.
pub fn workers<'m, 'a>(members: &[&'m Member<'a>], table: &Table) -> Vec<&'m Member<'a>> {
    let mut workers = members.to_vec();
    keep_if_any(&mut workers, Member::communicates);
    let is_below =
        |lower: &Member, upper: &Member| table.ancestors(lower.pid).any(|pid| pid == upper.pid);
    let launches = |upper: &Member, lower: &Member| {
        let (above, below) = (upper.rank_variables(), lower.rank_variables());
        let hands_out_rank = above != below && !below.is_empty();
        // Without ranks to go by, the one that holds the device works, or else the one that was set up last.
        let sets_up = below.is_empty()
            && !upper.holds_device()
            && lower.environment.is_some()
            && upper.environment != lower.environment;
        is_below(lower, upper)
            && (hands_out_rank || sets_up || (lower.holds_device() && !upper.holds_device()))
    };
    let all = workers.clone();
    keep_if_any(&mut workers, |member| {
        !all.iter().any(|other| launches(member, other))
    });
    let all = workers.clone();
    keep_if_any(&mut workers, |member| {
        !all.iter().any(|other| is_below(member, other))
    });
    keep_if_any(&mut workers, Member::holds_device);
    keep_if_any(&mut workers, |member| !member.rank_variables().is_empty());
    workers.sort_by_key(|member| {
        (
            member
                .environment
                .as_ref()
                .and_then(Environment::rank)
                .unwrap_or(u32::MAX),
            member.pid,
        )
    });
    workers
}

fn keep_if_any<'a>(members: &mut Vec<&Member<'a>>, wanted: impl Fn(&Member<'a>) -> bool) {
    if members.iter().any(|member| wanted(member)) {
        members.retain(|member| wanted(member));
    }
}
