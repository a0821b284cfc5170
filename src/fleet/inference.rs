//! What no orchestrator told us: a plain host's machine type, and the jobs that its processes belong to.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::model::Seen;
use crate::model::{Fact, Facts, Job, JobState, Member, Node, Workload, nodeset};

/// DMI names that many machine types share.
const GENERIC_PRODUCTS: &[&str] = &[
    "google compute",
    "virtual",
    "standard pc",
    "hvm domu",
    "to be filled",
    "system product",
    "kvm",
    "default string",
    "not specified",
    "openstack",
    "super server",
];

/// What the node says of itself: its DMI name, or else its accelerators.
pub fn machine_type(facts: &Facts) -> Option<String> {
    let is_specific = |name: &&str| {
        !name.is_empty()
            && !GENERIC_PRODUCTS
                .iter()
                .any(|generic| name.to_lowercase().contains(generic))
    };
    facts
        .value("machine.model")
        .filter(is_specific)
        .map(Into::into)
        .or_else(|| by_accelerators(facts))
}

pub fn by_accelerators(facts: &Facts) -> Option<String> {
    let gpus = facts
        .get("gpu.on_bus")
        .number()
        .max(facts.get("gpu.count").number());
    let of_gpus = || Some(format!("{}x {}", gpus?, facts.value("gpu.model")?));
    of_gpus().or_else(|| {
        Some(format!(
            "{}x TPU {}",
            facts.value("tpu.chips")?,
            facts.value("tpu.model")?
        ))
    })
}

/// A node that has lost a GPU must not become a type of its own, with no peers to notice.
pub fn rejoin_depleted(nodes: &mut [Node]) {
    let types: BTreeSet<String> = nodes
        .iter()
        .filter_map(|node| node.machine_type.clone())
        .collect();
    for node in nodes {
        let counted = node
            .machine_type
            .as_ref()
            .and_then(|name| name.split_once("x "))
            .and_then(|(count, model)| Some((count.parse::<u8>().ok()?, model)));
        if let Some(whole) = counted
            .map(|(count, model)| format!("{}x {model}", u16::from(count).next_power_of_two()))
            .filter(|whole| types.contains(whole))
        {
            node.machine_type = Some(whole);
        }
    }
}

/// Processes are ranks of one job if Slurm says so, if they name one coordinator, or else if they are one program with ranks.
pub fn workload(seen: &Seen) -> Workload {
    let variable = |name: &str| seen.facts.value(&format!("env.{name}"));
    let coordinator = variable("JAX_COORDINATOR_ADDRESS")
        .map(String::from)
        .or_else(|| {
            let host = variable("MASTER_ADDR")
                .or(variable("MEGASCALE_COORDINATOR_ADDRESS"))
                .or(variable("TPU_WORKER_HOSTNAMES").and_then(|hosts| hosts.split(',').next()))?;
            Some(variable("MASTER_PORT").map_or(host.into(), |port| format!("{host}:{port}")))
        });
    let is_local =
        |address: &String| address.starts_with("localhost") || address.starts_with("127.");
    let job = match (&seen.slurm_job, coordinator) {
        (Some(id), _) => Some(format!("slurm:{id}")),
        (None, Some(address)) => (!is_local(&address)).then(|| format!("process:{address}")),
        (None, None) => seen.rank.map(|_| format!("process:{}", seen.name)),
    };
    let mut facts = seen.facts.clone();
    facts.set(
        "devices.held",
        Fact::present(seen.workers.to_string(), "its worker processes"),
    );
    Workload {
        name: format!("{}[{}]", seen.name, seen.host_pid.unwrap_or_default()),
        job: job.map(crate::model::JobId::stored),
        rank: seen.rank,
        // Each step of a Slurm job is a program of its own.
        attempt: variable("SLURM_STEP_ID").map(|step| format!("step {step}")),
        pid: seen.pid,
        host_pid: seen.host_pid,
        facts,
        ..Workload::default()
    }
}

/// Adds the jobs that only processes show, and gives every such workload its job's size and its members their ranks.
pub fn complete_jobs<'a>(nodes: impl Iterator<Item = &'a mut Node>, jobs: &mut Vec<Job>) {
    let mut by_job: BTreeMap<Option<String>, Vec<(&String, &mut Workload)>> = BTreeMap::new();
    for node in nodes {
        for workload in node
            .workloads
            .iter_mut()
            .filter(|workload| workload.container.is_none())
        {
            by_job
                .entry(workload.job.as_deref().map(String::from))
                .or_default()
                .push((&node.name, workload));
        }
    }
    let listed: BTreeMap<String, usize> = jobs
        .iter()
        .enumerate()
        .map(|(index, job)| (job.id.to_string(), index))
        .collect();
    let mut step_sizes = StepSizes::default();
    for (id, ranks) in by_job {
        let seen_on = ranks
            .iter()
            .map(|(node, _)| node)
            .collect::<BTreeSet<_>>()
            .len();
        let stated = ranks
            .iter()
            .filter_map(|(_, workload)| step_sizes.stated_nodes(&workload.facts))
            .max();
        let size = id.as_ref().map_or(1, |_| seen_on.max(stated.unwrap_or(1)));
        match id.as_ref().map(|id| (id, listed.get(id))) {
            Some((_, Some(index))) => {
                let rank_on: BTreeMap<&String, Option<u32>> = ranks
                    .iter()
                    .map(|(node, workload)| (*node, workload.rank))
                    .collect();
                for member in &mut jobs[*index].members {
                    member.rank = rank_on.get(&member.name).copied().flatten().or(member.rank);
                }
            }
            Some((id, None)) => jobs.push(job_of_processes(id, size, &ranks)),
            None => {}
        }
        for (_, workload) in ranks {
            // A Slurm job may hold many nodes for steps that each use one.
            let of_step = step_sizes
                .stated_nodes(&workload.facts)
                .filter(|_| workload.facts.value("env.SLURM_STEP_NODELIST").is_some());
            let fact = Fact::present(
                of_step
                    .unwrap_or(size)
                    .max(world_nodes(&workload.facts).unwrap_or(1))
                    .to_string(),
                "the job's processes",
            );
            if *workload.facts.get("job.nodes") != fact {
                workload.facts.set("job.nodes", fact);
            }
        }
    }
}

/// Every rank of a step names all of its nodes, so each set is counted once.
#[derive(Default)]
struct StepSizes(HashMap<String, Option<usize>>);

impl StepSizes {
    fn stated_nodes(&mut self, facts: &Facts) -> Option<usize> {
        let in_step = facts.value("env.SLURM_STEP_NODELIST").and_then(|set| {
            *self
                .0
                .entry(set.into())
                .or_insert_with(|| nodeset::expand(set).ok().map(|names| names.len()))
        });
        in_step.or_else(|| world_nodes(facts))
    }
}

fn world_nodes(facts: &Facts) -> Option<usize> {
    let world = [
        "env.WORLD_SIZE",
        "env.OMPI_COMM_WORLD_SIZE",
        "env.JAX_NUM_PROCESSES",
    ]
    .into_iter()
    .find_map(|key| facts.get(key).number())?;
    world
        .div_ceil(facts.get("devices.held").number()?.max(1))
        .try_into()
        .ok()
}

fn job_of_processes(id: &str, size: usize, ranks: &[(&String, &mut Workload)]) -> Job {
    let member = |(node, workload): &(&String, &mut Workload)| Member {
        name: workload.name.clone(),
        node: Some((*node).clone()),
        rank: workload.rank,
        state: JobState::Running,
        ..Member::default()
    };
    Job {
        id: crate::model::JobId::stored(id),
        name: ranks
            .first()
            .and_then(|(_, workload)| workload.name.split('[').next())
            .unwrap_or(id)
            .into(),
        kind: if id.starts_with("slurm:") {
            "Slurm"
        } else {
            "Processes"
        }
        .into(),
        state: JobState::Running,
        counts: [(JobState::Running, ranks.len())].into(),
        size,
        members: ranks.iter().map(member).collect(),
        ..Job::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_that_lost_a_gpu_stays_with_its_type_and_a_smaller_type_stays_apart() {
        let node = |name: &str| Node {
            machine_type: Some(name.into()),
            ..Node::default()
        };
        let mut nodes = [
            node("8x H100"),
            node("7x H100"),
            node("4x H100"),
            node("3x L4"),
        ];
        rejoin_depleted(&mut nodes);
        assert_eq!(
            nodes.map(|node| node.machine_type.unwrap()),
            ["8x H100", "8x H100", "4x H100", "3x L4"]
        );
    }
}
