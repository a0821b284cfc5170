//! The places from which a job's processes can be read, and how an errand gets there.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::{Stream, StreamExt};
use jiff::Timestamp;

use super::question::Question;
use crate::model::catalog::workload::DEVICES_USED;
use crate::model::inquiry::Watched;
use crate::model::{Container, DeviceKind, Node, Process, Role, Target, Workload, nodeset};
use crate::probe;
use crate::probe::inquiry::{Errand, Printed};
use crate::reach::{ExecPlaces, Reach, Script};

/// A node's dumps are the largest answer.
const MOST_BYTES: usize = 32 << 20;

/// A host, or one container.
#[derive(Clone, Default)]
pub struct Site {
    pub target: Arc<Target>,
    pub container: Option<Container>,
    /// Its host can read the same processes, and is asked first.
    pub is_spare: bool,
    pub ranks: Vec<SiteRank>,
    pub launchers: Vec<u32>,
    /// When its oldest process started.
    started: Option<Timestamp>,
    /// The RDMA ports whose counters the sweep could read.
    pub ports: Vec<String>,
}

#[derive(Clone, Copy)]
pub struct SiteRank {
    /// Its place among the inquiry's ranks.
    pub index: usize,
    /// As the site numbers it.
    pub pid: u32,
    pub number: Option<u32>,
}

impl Site {
    pub fn host(target: Arc<Target>) -> Self {
        Self {
            target,
            ..Self::default()
        }
    }

    pub fn node(&self) -> &str {
        &self.target.node.name
    }

    /// How long its oldest process has run.
    pub fn age(&self) -> Duration {
        let since = |started| Timestamp::now().duration_since(started).unsigned_abs();
        self.started.map(since).unwrap_or_default()
    }

    pub fn pids(&self) -> Vec<u32> {
        self.ranks.iter().map(|rank| rank.pid).collect()
    }

    /// `first` is the place of the workload's first rank among the inquiry's.
    fn add(&mut self, node: &Node, workload: &Workload, first: usize, pid_of: fn(&Process) -> u32) {
        let ranks = workload.workers().enumerate();
        self.ranks.extend(ranks.map(|(at, process)| SiteRank {
            index: first + at,
            pid: pid_of(process),
            number: process.rank,
        }));
        let launchers = workload
            .processes
            .iter()
            .filter(|it| it.role == Role::Launcher);
        self.launchers.extend(launchers.map(pid_of));
        let ages = workload.processes.iter().filter_map(|it| node.age_of(it));
        let age = ages.max().unwrap_or_default();
        let started = node.read_at.and_then(|it| it.checked_sub(age).ok());
        self.started = self.started.into_iter().chain(started).min();
        let ports = node.devices_of(DeviceKind::RdmaPort).map(|it| &it.id);
        let counted = ports.filter(|id| node.vitals.latest.contains_key(*id));
        self.ports = counted.cloned().collect();
    }
}

/// The job's ranks, and every site that shows some of its processes.
pub fn of(question: &Question, enters_containers: bool) -> (Vec<Watched>, Vec<Site>) {
    let mut ranks = Vec::new();
    let mut sites = Vec::new();
    for (target, node) in &question.nodes {
        let mut host = Site::host(target.clone());
        for (position, workload) in node.workloads.iter().enumerate() {
            if workload.job.as_ref() != Some(&question.job.id) || workload.processes.is_empty() {
                continue;
            }
            let first = ranks.len();
            ranks.extend(workload.workers().map(|it| watched(node, workload, it)));
            let is_seen_from_host = workload.processes.iter().all(|it| it.host_pid.is_some());
            if is_seen_from_host {
                host.add(node, workload, first, |it| it.host_pid.unwrap_or(it.pid));
            }
            if enters_containers && let Some(container) = target.access.containers().get(position) {
                let mut inside = Site {
                    container: Some(container.clone()),
                    is_spare: is_seen_from_host,
                    ..Site::host(target.clone())
                };
                inside.add(node, workload, first, |it| it.pid);
                sites.push(inside);
            }
        }
        if !host.ranks.is_empty() || !host.launchers.is_empty() {
            sites.push(host);
        }
    }
    (ranks, sites)
}

fn watched(node: &Node, workload: &Workload, process: &Process) -> Watched {
    Watched {
        node: node.name.clone(),
        pid: process.pid,
        workload: workload.id(),
        rank: process.rank,
        role: workload.part_of_job().map(Into::into),
        devices: process
            .facts
            .get(DEVICES_USED)
            .items()
            .map(Into::into)
            .collect(),
        ..Watched::default()
    }
}

#[derive(Clone, Copy)]
pub struct Courier<'a> {
    pub reach: &'a Reach,
    pub timeout: Duration,
}

/// What an errand printed, or why it did not begin.
pub type Outcome = Result<Printed, String>;

impl<'a> Courier<'a> {
    /// Runs each errand at its site, `most_at_once` at a time or as many as `--concurrency` allows.
    pub fn run_all<'s>(
        self,
        errands: Vec<(&'s Site, Errand<'s>)>,
        most_at_once: Option<usize>,
    ) -> impl Stream<Item = (&'s Site, Outcome)> + use<'a, 's> {
        let mut runs = Vec::new();
        for (site, errand) in errands {
            runs.push(async move { (site, self.run(site, errand).await) });
        }
        let limit = self.reach.concurrency();
        futures::stream::iter(runs).buffer_unordered(most_at_once.unwrap_or(limit).min(limit))
    }

    pub async fn run(self, site: &Site, errand: Errand<'_>) -> Outcome {
        let script = ErrandScript(errand, self.timeout);
        let delivery = match &site.container {
            Some(container) => {
                let places = ExecPlaces::default();
                (self.reach)
                    .run_in_container(site.node(), container, &places, &script)
                    .await
            }
            None => (self.reach.run_on_host(&site.target, &script).await)
                .ok_or("--via has no route to hosts")?,
        };
        let output = delivery.map_err(|failure| failure.in_full())?;
        Ok(Printed::new(&output.bytes, output.nonce))
    }
}

struct ErrandScript<'a>(Errand<'a>, Duration);

impl Script for ErrandScript<'_> {
    fn functions(&self) -> &str {
        &probe::FUNCTIONS
    }

    fn call(&self, nonce: &str) -> String {
        self.0.call(nonce, self.1)
    }

    fn has_started(&self, nonce: &str, output: &[u8]) -> bool {
        probe::has_started(nonce, output)
    }

    fn end_marker(&self, nonce: &str) -> String {
        probe::end_marker(nonce)
    }

    fn max_bytes(&self) -> usize {
        MOST_BYTES
    }
}

/// What could not be read, so that one reason is told once for all of its nodes.
#[derive(Default)]
pub struct Omissions(BTreeMap<(&'static str, String), BTreeSet<String>>);

impl Omissions {
    /// `what` is a plural, such as `logs`.
    pub fn note(&mut self, what: &'static str, node: &str, reason: &impl ToString) {
        let nodes = self.0.entry((what, reason.to_string())).or_default();
        nodes.insert(node.into());
    }

    pub fn lines(self) -> impl Iterator<Item = String> {
        self.0.into_iter().map(|((what, reason), nodes)| {
            format!("{what} were not read on {}: {reason}", nodeset::fold(nodes))
        })
    }
}
