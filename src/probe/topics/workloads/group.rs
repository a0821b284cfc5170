//! Each process of one group, with its own facts.

use super::cgroup;
use super::environment::{self, Environment};
use super::launch;
use super::loaded::Loader;
use super::mappings::Mappings;
use super::processes::{ProcessStatus, ProcessTable};
use super::python::Sites;
use super::silent_mounts;
use super::sockets::Sockets;
use crate::model::catalog::{env, workload};
use crate::model::{Fact, Facts, Scope, SeenProcess, Start, Usage, roll_up};
use crate::probe::evidence::Evidence;
use crate::probe::gathered::Gathered;
use crate::probe::part::Part;
use crate::probe::values::read_efa_packages;

const CAP_IPC_LOCK: u64 = 1 << 14;
const RETITLED: &str =
    "the process has overwritten its environment with its title; SPT_NOENV=1 prevents that";

/// A process whose mappings and environment were read.
struct Examined<'a> {
    pid: u32,
    mappings: Mappings<'a>,
    environment: Option<Environment<'a>>,
}

pub fn read(gathered: &Gathered, group: Evidence, table: &ProcessTable) -> Vec<SeenProcess> {
    let examined: Vec<Examined> = group
        .all(Part::Maps)
        .filter_map(|maps| {
            let environ = group.about(Part::Environ, maps.argument);
            Some(Examined {
                pid: maps.argument.parse().ok()?,
                mappings: Mappings(&maps.lines),
                environment: environ.and_then(|section| Environment::parse(&section.lines)),
            })
        })
        .collect();
    let sockets = Sockets::parse(group, "roles");
    let mut seen = Vec::new();
    for process in &examined {
        let original = what_it_runs(gathered, group, table, process, &examined);
        let forks = table.forks().filter(|(_, of)| *of == process.pid);
        for (fork, _) in forks {
            let copy = SeenProcess {
                start: Start::Fork,
                launcher: None,
                ..original.clone()
            };
            seen.extend(with_own_status(copy, fork, gathered, table, &sockets));
        }
        seen.extend(with_own_status(
            original,
            process.pid,
            gathered,
            table,
            &sockets,
        ));
    }
    seen.sort_by_key(|process| process.pid);
    seen
}

/// What a process has in common with its forks.
fn what_it_runs(
    gathered: &Gathered,
    group: Evidence,
    table: &ProcessTable,
    process: &Examined,
    examined: &[Examined],
) -> SeenProcess {
    let pid = process.pid.to_string();
    let parent = table
        .ancestors(process.pid)
        .next()
        .and_then(|parent| examined.iter().find(|other| other.pid == parent));
    // A kernel that does not randomise addresses gives a new program the same ones, but not the same variables.
    let is_copy_of = |parent: &Examined| {
        process.mappings.shares_addresses_with(parent.mappings)
            && process.environment == parent.environment
    };
    let start = if parent.is_some_and(is_copy_of) {
        Start::Fork
    } else if group.about(Part::Spawned, &pid).is_some() {
        Start::Spawn
    } else if group.about(Part::Compiler, &pid).is_some() {
        Start::Compiler
    } else {
        Start::Program
    };
    let launcher = match group.about(Part::Launcher, &pid) {
        // A fork has its parent's command line, and is no launcher for that.
        Some(options) if start != Start::Fork => {
            let environ = group
                .about(Part::Environ, &pid)
                .map_or(&[][..], |section| &section.lines);
            let from_variables = environ.iter().filter_map(|line| line.strip_prefix('!'));
            let lines: Vec<&str> = options
                .lines
                .iter()
                .copied()
                .chain(from_variables)
                .collect();
            Some(launch::options(&lines))
        }
        _ => None,
    };
    SeenProcess {
        usage: process.mappings.usage(),
        holds_device: process.mappings.holds_device(),
        start,
        is_retitled: process.environment.is_none(),
        launcher,
        facts: facts(gathered, group, process, &pid),
        ..SeenProcess::default()
    }
}

fn facts(gathered: &Gathered, group: Evidence, process: &Examined, pid: &str) -> Facts {
    let plan = gathered.plan;
    let environment = process.environment.as_ref();
    let is_prediction = process.mappings.usage() == Usage::None;
    let sites = Sites::of(group, pid, process.mappings, environment);
    let loader = Loader::new(
        group,
        &gathered.scans,
        process.mappings,
        environment,
        sites.as_ref(),
    );

    let mut facts = plan.unknown_facts(Scope::Workload, RETITLED);
    let nccl = loader.read_nccl(&mut facts);
    if let Some(environment) = environment {
        let version = facts.get(workload::NCCL_VERSION).version();
        facts = facts.overlaid(&environment.facts(group, version.as_ref(), plan, is_prediction));
        let profile = environment::closest_profile(group, &loader.profile_folders(), &facts);
        facts.set(workload::NCCL_PROFILE, profile);
        if let Some(nccl) = nccl {
            loader.read_known_variables(nccl, &mut facts);
        }
    }
    loader.read_plugin(&mut facts);
    loader.read_cuda(&mut facts);
    if let Some(sites) = &sites {
        sites.read(plan, is_prediction, &mut facts);
    }
    let surroundings = group.lines(Part::Surroundings);
    read_efa_packages(surroundings, &mut facts);
    read_interfaces(surroundings, &mut facts);
    facts.set(
        workload::SHM_SIZE,
        Fact::found(shm_size(surroundings), "/proc/PID/mounts"),
    );
    silent_mounts::cover(group, &mut facts);
    facts
}

fn read_interfaces(surroundings: &[&str], facts: &mut Facts) {
    let names = surroundings
        .iter()
        .filter_map(|line| line.strip_prefix("interface "));
    if let Some(names) = roll_up::distinct(names) {
        let fact = Fact::present(names, "/proc/PID/net/dev");
        facts.set(workload::NET_INTERFACES, fact);
    }
}

/// The last mount covers the others. One without a size may take half of the memory.
fn shm_size(mounts: &[&str]) -> Option<String> {
    let mount = mounts
        .iter()
        .rfind(|line| line.split(' ').nth(1) == Some("/dev/shm"))?;
    let kib = mount.split([',', ' ']).find_map(|option| {
        option
            .strip_prefix("size=")?
            .strip_suffix('k')?
            .parse::<u64>()
            .ok()
    });
    Some(kib.map_or("unlimited".into(), |kib| {
        kib.saturating_mul(1024).to_string()
    }))
}

/// None for a process that ended before its status was read.
fn with_own_status(
    mut seen: SeenProcess,
    pid: u32,
    gathered: &Gathered,
    table: &ProcessTable,
    sockets: &Sockets,
) -> Option<SeenProcess> {
    let status = table.get(pid)?;
    read_limits(status, seen.usage == Usage::None, &mut seen.facts);
    let ancestors: Vec<u32> = table.ancestors(pid).collect();
    let slurm_job = cgroup::slurm_job(&status.cgroups).or(seen.facts.value(env::SLURM_JOB_ID));
    Some(SeenProcess {
        pid,
        inner_pid: status.inner_pid.unwrap_or(pid),
        host_pid: gathered.view.is_host().then_some(pid),
        name: status.name.into(),
        container_id: cgroup::container_id(&status.cgroups).map(Into::into),
        slurm_job: slurm_job.map(Into::into),
        started: status.started,
        is_visitor: table.is_visitor(pid),
        listens_on: sockets.ports(pid, &ancestors),
        connections: sockets.connections(pid, &ancestors),
        ancestors,
        ..seen
    })
}

fn read_limits(status: &ProcessStatus, is_prediction: bool, facts: &mut Facts) {
    if let Some(limit) = status.stack {
        let fact = Fact::present(limit, "/proc/PID/limits");
        facts.set(workload::LIMIT_STACK, fact.predicted_if(is_prediction));
    }
    let memlock = status
        .memlock
        .map(|limit| Fact::present(limit, "/proc/PID/limits"));
    let may_lock = status
        .capabilities
        .map(|held| Fact::present((held & CAP_IPC_LOCK != 0).to_string(), "/proc/PID/status"));
    for (key, fact) in [
        (workload::LIMIT_MEMLOCK, memlock),
        (workload::CAP_IPC_LOCK, may_lock),
    ] {
        let fact = fact.unwrap_or_else(|| Fact::unknown("the process ended while it was read"));
        facts.set(key, fact.predicted_if(is_prediction));
    }
}
