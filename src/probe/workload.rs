//! From one group of processes to workloads.

use std::collections::{BTreeMap, BTreeSet};

use super::environment::Environment;
use super::evidence::{Evidence, Section};
use super::nccl::Marks;
use super::process::{self, Member, Table};
use super::{Seen, View, cgroup};
use crate::model::catalog::{self, Compare};
use crate::model::{Fact, Facts, ReadPlan, Scope};

/// They use a GPU, and are no workload. As the kernel cuts them, to 15 bytes.
const DAEMONS: &[&str] = &[
    "nv-hostengine",
    "dcgm-exporter",
    "nvidia-persiste",
    "nv-fabricmanage",
    "nvidia-device-p",
    "nvidia-gpu-devi",
    "nvidia-cuda-mps",
    "nvidia-imex",
    "nvidia-smi",
    "gpu-feature-dis",
    "tcpgpudmarxd",
    "fastrak_gpumem_",
    "slurmd",
    "slurmstepd",
    "nvtop",
    "Xorg",
];

pub struct Group<'g, 'a> {
    pub sections: &'g [Section<'a>],
    pub marks: &'g Marks<'a>,
    pub table: &'g Table<'a>,
    pub plan: &'g ReadPlan,
}

pub fn read_all(evidence: &Evidence, table: &Table, plan: &ReadPlan, view: &View) -> Vec<Seen> {
    let marks = Marks::collect(&evidence.sections);
    let groups = evidence
        .sections
        .split(|section| section.name == "workload")
        .skip(1);
    let whole = groups.filter_map(|sections| {
        Some(
            &sections[..sections
                .iter()
                .position(|section| section.name == "workload-end")?],
        )
    });
    whole
        .flat_map(|sections| {
            Group {
                sections,
                marks: &marks,
                table,
                plan,
            }
            .workloads(view)
        })
        .collect()
}

impl<'g, 'a> Group<'g, 'a> {
    pub fn all(&self, name: &'static str) -> impl Iterator<Item = &'g Section<'a>> + use<'g, 'a> {
        self.sections
            .iter()
            .filter(move |section| section.name == name)
    }

    fn members(&self) -> Vec<Member<'a>> {
        let member = |maps: &Section<'a>| {
            let environ = self
                .all("environ")
                .find(|section| section.argument == maps.argument);
            Some(Member {
                pid: maps.argument.parse().ok()?,
                mapped: maps
                    .lines
                    .iter()
                    .filter_map(|line| Some(&line[line.find('/')?..]))
                    .collect(),
                environment: environ.and_then(|section| Environment::parse(&section.lines)),
            })
        };
        self.all("maps").filter_map(member).collect()
    }

    fn workloads(&self, view: &View) -> Vec<Seen> {
        let members = self.members();
        let is_daemon = |member: &Member| {
            self.table
                .get(member.pid)
                .is_some_and(|process| DAEMONS.contains(&process.name))
        };
        let users: Vec<&Member> = members
            .iter()
            .filter(|member| member.uses_accelerator() && !is_daemon(member))
            .collect();
        if *view == View::Host {
            return self
                .separate_jobs(&users)
                .iter()
                .filter_map(|job| self.seen(&process::workers(job, self.table), false, view))
                .collect();
        }
        if !users.is_empty() {
            return self
                .seen(&process::workers(&users, self.table), false, view)
                .into_iter()
                .collect();
        }
        // What the container started last has the most of what its launcher sets up.
        let depth = |member: &&Member| {
            (
                member.environment.is_some(),
                !self.table.is_visitor(member.pid),
                self.table.ancestors(member.pid).count(),
            )
        };
        members
            .iter()
            .max_by_key(depth)
            .and_then(|member| self.seen(&[member], true, view))
            .into_iter()
            .collect()
    }

    /// One cgroup of a plain host can hold unrelated programs. Ranks of one launch share a rendezvous, or a parent.
    fn separate_jobs<'m>(&self, users: &[&'m Member<'a>]) -> Vec<Vec<&'m Member<'a>>> {
        let mut jobs: BTreeMap<String, Vec<&Member>> = BTreeMap::new();
        for member in users {
            let above = self
                .table
                .ancestors(member.pid)
                .filter_map(|pid| users.iter().find(|user| user.pid == pid));
            let top = above.last().unwrap_or(member);
            let variable = |name| {
                top.environment
                    .as_ref()
                    .and_then(|environment| environment.get(name))
            };
            let process = self.table.get(top.pid);
            let key = if let Some(job) = variable("SLURM_JOB_ID") {
                format!("slurm {job} {:?}", variable("SLURM_STEP_ID"))
            } else if top
                .environment
                .as_ref()
                .and_then(Environment::rank)
                .is_some()
            {
                let rendezvous =
                    variable("MASTER_ADDR").map(|address| (address, variable("MASTER_PORT")));
                format!(
                    "ranks {rendezvous:?} {:?}",
                    process
                        .filter(|_| rendezvous.is_none())
                        .map(|process| (process.parent, process.name))
                )
            } else {
                format!("process {}", top.pid)
            };
            jobs.entry(key).or_default().push(member);
        }
        jobs.into_values().collect()
    }

    fn seen(&self, workers: &[&Member<'a>], predicted: bool, view: &View) -> Option<Seen> {
        let first = workers.first()?;
        let process = self.table.get(first.pid)?;
        let slurm_job = cgroup::slurm_job(&process.cgroups)
            .or_else(|| first.environment.as_ref()?.get("SLURM_JOB_ID"));
        Some(Seen {
            container_id: cgroup::container_id(&process.cgroups).map(Into::into),
            slurm_job: slurm_job.map(Into::into),
            name: process.name.into(),
            pid: process.inner_pid.or(Some(first.pid)).filter(|_| !predicted),
            host_pid: Some(first.pid).filter(|_| view.is_host() && !predicted),
            rank: first.environment.as_ref().and_then(Environment::rank),
            workers: workers.len(),
            facts: merge_workers(
                &workers
                    .iter()
                    .map(|worker| self.facts(worker, predicted))
                    .collect::<Vec<_>>(),
            ),
        })
    }
}

/// The first worker's facts, with every value where workers disagree on something that is compared.
fn merge_workers(workers: &[Facts]) -> Facts {
    let mut merged = workers.first().cloned().unwrap_or_default();
    let keys: BTreeSet<&str> = workers
        .iter()
        .flat_map(Facts::iter)
        .map(|(key, _)| key.as_str())
        .collect();
    for key in keys {
        let facts: Vec<&Fact> = workers.iter().map(|facts| facts.get(key)).collect();
        let values: BTreeSet<&str> = facts
            .iter()
            .filter(|fact| fact.is_known())
            .map(|fact| fact.value().unwrap_or("(absent)"))
            .collect();
        let present = facts.iter().find(|fact| fact.value().is_some());
        if catalog::compare(Scope::Workload, key) == Compare::Never {
            // A fault in any worker is the workload's.
            if let Some(fact) = present.filter(|_| key == "libraries.replaced") {
                merged.set(key, (*fact).clone());
            }
        } else if let Some(unknown) = facts
            .iter()
            .find(|fact| !fact.is_known())
            .filter(|_| values.len() < 2)
        {
            merged.set(key, (*unknown).clone());
        } else if let Some(fact) = present.filter(|_| values.len() > 1) {
            merged.set(
                key,
                Fact::present(Vec::from_iter(values).join(" | "), fact.origin()),
            );
        }
    }
    merged
}
