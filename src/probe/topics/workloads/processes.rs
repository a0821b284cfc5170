//! The status of every process that the probe looked at.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::cgroup;
use crate::probe::evidence::Evidence;
use crate::probe::part::Part;
use crate::probe::stat::Stat;
use crate::probe::view::View;

#[derive(Debug, Default)]
pub struct ProcessStatus<'a> {
    pub name: &'a str,
    pub parent: u32,
    /// Its number in its own, innermost, namespace.
    pub inner_pid: Option<u32>,
    pub capabilities: Option<u64>,
    pub memlock: Option<&'a str>,
    pub stack: Option<&'a str>,
    pub cgroups: Vec<&'a str>,
    pub started: Option<Duration>,
}

#[derive(Debug, Default)]
pub struct ProcessTable<'a> {
    processes: BTreeMap<u32, ProcessStatus<'a>>,
    denied: BTreeSet<u32>,
    /// The script reads nothing more of a process that is an exact copy of its parent.
    forks: BTreeSet<u32>,
    probe: Option<u32>,
}

impl<'a> ProcessTable<'a> {
    pub fn parse(evidence: Evidence<'a>) -> Self {
        let mut table = Self {
            denied: evidence
                .lines(Part::Denied)
                .iter()
                .filter_map(|pid| pid.parse().ok())
                .collect(),
            forks: evidence
                .all(Part::Fork)
                .filter_map(|section| section.argument.parse().ok())
                .collect(),
            ..Self::default()
        };
        if let Some(section) = evidence.first(Part::Processes) {
            table.probe = section.argument.parse().ok();
            for (pid, file, content) in section.lines.iter().filter_map(|line| split_line(line)) {
                table.processes.entry(pid).or_default().take(file, content);
            }
        }
        table
    }

    pub fn get(&self, pid: u32) -> Option<&ProcessStatus<'a>> {
        self.processes.get(&pid)
    }

    pub fn any_denied(&self) -> bool {
        !self.denied.is_empty()
    }

    pub fn denied_containers(&self, view: &View) -> Vec<String> {
        let denied = self.denied.iter().filter_map(|pid| self.get(*pid));
        if view.is_host() {
            return denied
                .filter_map(|process| cgroup::container_id(&process.cgroups))
                .map(Into::into)
                .collect();
        }
        let own = self
            .probe
            .and_then(|pid| self.get(pid))
            .map(|probe| &probe.cgroups);
        denied
            .filter(|process| Some(&process.cgroups) == own)
            .map(|_| String::new())
            .collect()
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

    /// Each exact copy, with the process that it is a copy of.
    pub fn forks(&self) -> impl Iterator<Item = (u32, u32)> {
        self.forks.iter().filter_map(|fork| {
            let original = self
                .ancestors(*fork)
                .find(|pid| !self.forks.contains(pid))?;
            Some((*fork, original))
        })
    }

    /// Whether a process was started into the container from outside, and not by the container.
    pub fn is_visitor(&self, pid: u32) -> bool {
        let lineage = std::iter::once(pid).chain(self.ancestors(pid));
        !lineage
            .filter_map(|pid| self.get(pid))
            .any(|process| process.inner_pid == Some(1))
    }
}

/// Splits `/proc/PID/FILE:CONTENT`.
pub fn split_line(line: &str) -> Option<(u32, &str, &str)> {
    let (path, content) = line.strip_prefix("/proc/")?.split_once(':')?;
    let (pid, file) = path.split_once('/')?;
    Some((pid.parse().ok()?, file, content))
}

impl<'a> ProcessStatus<'a> {
    fn take(&mut self, file: &str, line: &'a str) {
        let (field, value) = line.split_once(":\t").unwrap_or_default();
        match (file, field) {
            ("stat", _) => self.started = Stat::parse(line).map(|stat| stat.started),
            ("cgroup", _) => self.cgroups.push(line),
            ("limits", _) if line.starts_with("Max stack") => {
                self.stack = line.split_whitespace().nth(3);
            }
            ("limits", _) => self.memlock = line.split_whitespace().nth(3),
            (_, "Name") => self.name = value,
            (_, "PPid") => self.parent = value.parse().unwrap_or(0),
            (_, "NSpid") => {
                self.inner_pid = value
                    .split_whitespace()
                    .last()
                    .and_then(|pid| pid.parse().ok());
            }
            (_, "CapEff") => self.capabilities = u64::from_str_radix(value, 16).ok(),
            _ => {}
        }
    }
}
