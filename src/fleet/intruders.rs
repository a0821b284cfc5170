//! The processes outside a workload that hold its accelerators, as the fact `devices.taken`.

use super::answer::Answer;
use super::found::Found;
use super::given::{Accelerators, Devices};
use crate::model::catalog::{env, host, workload};
use crate::model::{Container, DeviceUser, Fact, Reading, Role, Target, nodeset, roll_up};

/// These hold GPUs to serve jobs or to watch them: MPS, DCGM, the driver's daemons, and the
/// receive-datapath daemons of TCPX and TCPXO. The kernel cuts a name at 15 bytes.
#[rustfmt::skip]
const SERVE_JOBS: &[&str] = &[
    "nvidia-cuda-mps", "nv-hostengine", "dcgm-exporter", "nvidia-persiste", "nv-fabricmanage", "nvidia-imex",
    "nvidia-smi", "tcpgpudmarxd", "fastrak_gpumem_",
];
const SOURCE: &str = "the processes that hold a device";
const MOST_NAMED: usize = 8;

struct Holders<'a> {
    target: &'a Target,
    reading: &'a Reading,
    accelerators: Accelerators<'a>,
    users: Vec<&'a DeviceUser>,
}

pub fn note(target: &Target, reading: &Reading, answer: &mut Answer) {
    let Some(users) = &reading.device_users else {
        return;
    };
    let holders = Holders {
        target,
        reading,
        accelerators: Accelerators::of(reading),
        users: users
            .iter()
            .filter(|it| !SERVE_JOBS.contains(&it.name.as_str()))
            .collect(),
    };
    for (container, declared) in target
        .access
        .containers()
        .iter()
        .zip(&target.node.workloads)
    {
        if let Some(inside) = answer.containers.get_mut(&container.id) {
            let asked_for = declared.facts.get(workload::DEVICES_HELD).number();
            let fact = holders.in_container(container, &inside.found, asked_for);
            inside.found.declare(workload::DEVICES_TAKEN, &fact);
            note_what_ranks_hold(&mut inside.found, users);
        }
    }
    let on_host = answer
        .on_host
        .iter()
        .map(|found| holders.on_host(found, &answer.on_host));
    let facts: Vec<Fact> = on_host.collect();
    for (found, fact) in answer.on_host.iter_mut().zip(facts) {
        found.declare(workload::DEVICES_TAKEN, &fact);
        note_what_ranks_hold(found, users);
    }
}

fn note_what_ranks_hold(found: &mut Found, users: &[DeviceUser]) {
    for rank in found
        .processes
        .iter_mut()
        .filter(|it| it.role == Role::Rank)
    {
        let is_it = |user: &&DeviceUser| Some(user.pid) == rank.host_pid && !user.may_hold_fewer;
        if let Some(user) = users.iter().find(is_it) {
            let fact = Fact::found(roll_up::distinct(&user.devices), SOURCE);
            rank.facts.set(workload::DEVICES_USED, fact);
        }
    }
}

fn held_by<'a>(users: &[&'a DeviceUser]) -> Devices<'a> {
    let certain = users.iter().filter(|it| !it.may_hold_fewer);
    certain
        .flat_map(|it| &it.devices)
        .map(String::as_str)
        .collect()
}

impl Holders<'_> {
    fn in_container(&self, container: &Container, found: &Found, asked_for: Option<u64>) -> Fact {
        let is_own = |user: &&DeviceUser| {
            let id = user.container_id.as_ref();
            id.is_some_and(|id| *id == container.id || container.pod_s_containers.contains(id))
        };
        let (own, mut others): (Vec<_>, Vec<_>) = self.users.iter().copied().partition(is_own);
        let count = Some(self.accelerators.all.len() as u64);
        let advertised = self.target.node.facts.get(host::GPU_ADVERTISED).number();
        // Under time-slicing, MIG and DRA, Kubernetes itself may give one GPU to several pods.
        let gives_whole_devices =
            self.accelerators.are_tpus() || (advertised.is_some() && advertised <= count);
        let mut given = held_by(&own);
        if !gives_whole_devices {
            others.retain(|user| user.container_id.is_none());
        } else if asked_for >= count {
            given = self.accelerators.every();
        }
        given.extend(self.accelerators.given_by_kubernetes(found));
        self.taken(&given, &others)
    }

    fn on_host(&self, found: &Found, all: &[Found]) -> Fact {
        let is_own = |user: &&DeviceUser| {
            all.iter()
                .any(|it| are_one_job(it, found) && self.is_part_of(user, it))
        };
        let (own, mut others): (Vec<_>, Vec<_>) = self.users.iter().copied().partition(is_own);
        let workload_of = |user: &DeviceUser| all.iter().find(|it| self.is_part_of(user, it));
        let mut given = held_by(&own);
        if self.is_scheduled(found) {
            let scheduled = self.accelerators.given_by_slurm(found);
            // Slurm gives one GPU to several jobs where it hands out shards or shares of MPS.
            let shares = |other: &Found| {
                self.is_scheduled(other)
                    && !self
                        .accelerators
                        .given_by_slurm(other)
                        .is_disjoint(&scheduled)
            };
            others.retain(|user| !workload_of(user).is_some_and(shares));
            given.extend(scheduled);
        } else if is_numbered(found) && found.slurm_job.is_none() {
            // Of two jobs on one GPU, the smaller or else the older is taken to be left over.
            let claim = |of: &Found| {
                let starts = self
                    .users
                    .iter()
                    .filter(|it| self.is_part_of(it, of))
                    .map(|it| it.started);
                let ranks = of
                    .processes
                    .iter()
                    .filter(|it| it.role == Role::Rank)
                    .count();
                (
                    self.is_scheduled(of),
                    ranks,
                    starts.min().unwrap_or(u64::MAX),
                )
            };
            let yields_to = |other: &Found| {
                !own.is_empty() && is_numbered(other) && claim(other) > claim(found)
            };
            others.retain(|user| !workload_of(user).is_some_and(yields_to));
            given.extend(self.accelerators.chosen_by(found, !given.is_empty()));
        } else {
            return Fact::absent("nothing gave it a device");
        }
        self.taken(&given, &others)
    }

    /// A process that has outlived its Slurm job still has that job's variables.
    fn is_scheduled(&self, found: &Found) -> bool {
        let slurm = self.target.access.slurm.as_ref();
        let runs = |job| slurm.is_none_or(|it| it.has_hidden_jobs || it.jobs.contains(job));
        found.slurm_job.as_ref().is_some_and(runs)
    }

    fn is_part_of(&self, user: &DeviceUser, found: &Found) -> bool {
        let seen = |pid| {
            self.reading
                .groups
                .iter()
                .flatten()
                .find(|it| it.pid == pid)
        };
        let ancestors = seen(user.pid)
            .into_iter()
            .flat_map(|it| it.ancestors.iter().copied());
        let lineage: Vec<u32> = [user.pid, user.parent]
            .into_iter()
            .chain(ancestors)
            .collect();
        let shares_its_container = |pid| {
            user.container_id.is_some()
                && seen(pid).is_some_and(|it| it.container_id == user.container_id)
        };
        let mut pids = found.processes.iter().filter_map(|it| it.host_pid);
        (user.slurm_job.is_some() && user.slurm_job == found.slurm_job)
            || pids.any(|pid| lineage.contains(&pid) || shares_its_container(pid))
    }

    fn taken(&self, given: &Devices, others: &[&DeviceUser]) -> Fact {
        let has_all = given.len() == self.accelerators.all.len();
        let noun = if self.accelerators.are_tpus() {
            "TPU chip"
        } else {
            "GPU"
        };
        let sentence = |user: &&DeviceUser| {
            let is_taken = |id: &String| user.devices.contains(id) && given.contains(id.as_str());
            let numbered = self.accelerators.all.iter().enumerate();
            let numbers: Vec<usize> = numbered
                .filter(|(_, it)| is_taken(&it.id))
                .map(|(number, _)| number)
                .collect();
            let devices = match numbers[..] {
                _ if user.may_hold_fewer => has_all.then(|| format!("a {noun} is"))?,
                [] => return None,
                [only] => format!("{noun} {only} is"),
                _ => format!("{noun}s {} are", nodeset::ranges(numbers)),
            };
            Some(format!(
                "{devices} held by pid {} ({}) of {}",
                user.pid,
                user.name,
                self.owner(user)
            ))
        };
        let sentences: Vec<String> = others
            .iter()
            .filter_map(sentence)
            .take(MOST_NAMED)
            .collect();
        let taken = (!sentences.is_empty()).then(|| sentences.join("; "));
        Fact::found(taken, SOURCE)
    }

    fn owner(&self, user: &DeviceUser) -> String {
        let mut containers = self.target.access.containers().iter();
        let id = user.container_id.as_ref();
        let place = match (
            containers.find(|it| Some(&it.id) == id),
            id,
            &user.slurm_job,
        ) {
            (Some(listed), ..) => format!(" in pod {}/{}", listed.namespace, listed.pod),
            (_, _, Some(job)) => format!(" in Slurm job {job}"),
            (_, Some(id), _) => format!(" in container {id:.12}"),
            _ => String::new(),
        };
        format!("{}{place}", user.user)
    }
}

fn is_numbered(found: &Found) -> bool {
    found.first_rank().is_some_and(|rank| rank.rank.is_some()) || found.rendezvous.has_coordinator()
}

/// The ranks of one job may run under several users, or in several containers.
fn are_one_job(one: &Found, other: &Found) -> bool {
    let coordinator = |it: &Found| {
        let host = it.facts.value(env::MASTER_ADDR)?;
        Some((
            host.to_owned(),
            it.facts.value(env::MASTER_PORT).map(str::to_owned),
        ))
    };
    match (&one.slurm_job, &other.slurm_job) {
        (None, None) => {
            std::ptr::eq(one, other)
                || (coordinator(one).is_some() && coordinator(one) == coordinator(other))
        }
        (one, other) => one == other,
    }
}
