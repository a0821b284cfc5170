//! A node and its workloads, as they were read. What the judge says of them is in `verdict`.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::catalog::host;
use super::{Device, DeviceKind, Fact, Facts, JobId, Key, Orchestrator, Process, Role, Vitals};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub name: String,
    pub machine_type: Option<String>,
    /// Its node pool or TPU slice: hosts are peers only within one.
    pub pool: Option<String>,
    pub orchestrator: Orchestrator,
    /// Why it was left alone, such as being powered down.
    pub skipped: Option<String>,
    /// Its first answer is still to come.
    pub reading: bool,
    pub read_at: Option<Timestamp>,
    /// What went wrong while it was read.
    pub errors: Vec<String>,
    /// The host's own facts, and those that are rolled up from its devices.
    pub facts: Facts,
    /// In order of kind and id. Hosts that agree share one list.
    pub devices: Arc<[Device]>,
    pub vitals: Arc<Vitals>,
    pub workloads: Vec<Workload>,
    /// Why it may run workloads that are not listed.
    pub workloads_unknown: Option<String>,
    /// The jobs on it that `--job` leaves out. Draining the node would hit them too.
    pub bystanders: Vec<Bystander>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bystander {
    pub job: JobId,
    pub user: Option<String>,
}

/// A container that holds an accelerator, or a group of processes that use one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Workload {
    pub namespace: Option<String>,
    /// The pod, or its first process.
    pub name: String,
    pub container: Option<String>,
    pub job: Option<JobId>,
    /// The lowest of its ranks, or its place in the job while no process states one.
    pub rank: Option<u32>,
    /// Its part in the job: workloads are peers only within one.
    pub role: Option<String>,
    /// Roles with the same communicator must still agree on what must match.
    pub communicator: Option<String>,
    /// Its restart attempt or revision.
    pub attempt: Option<String>,
    /// The part of the job within which ranks are numbered, such as one Job of a `JobSet`.
    pub slice: Option<String>,
    /// Its first rank's process, as its own container numbers it.
    pub pid: Option<u32>,
    /// The same process as the host numbers it.
    pub host_pid: Option<u32>,
    /// What the orchestrator declares, and the roll-up of its ranks' facts. While it has no rank
    /// they are a prediction.
    pub facts: Facts,
    /// Its ranks in order, then its launchers. A report of the first release lists none.
    pub processes: Vec<Process>,
}

impl Node {
    /// The machine type as a heading.
    pub fn type_name(&self) -> &str {
        self.machine_type.as_deref().unwrap_or("unknown type")
    }

    /// Whether one of its errors gives this reason already.
    pub fn has_error_for(&self, reason: &str) -> bool {
        self.errors.iter().any(|error| error.starts_with(reason))
    }

    /// Every job that is known to run on it. One may come twice.
    pub fn jobs(&self) -> impl Iterator<Item = &JobId> {
        let listed = self.workloads.iter().filter_map(|it| it.job.as_ref());
        listed.chain(self.bystanders.iter().map(|it| &it.job))
    }

    /// A fact of the host. Its name is not kept among them, so that equal hosts can share theirs.
    pub fn fact(&self, key: &Key) -> Cow<'_, Fact> {
        if key == host::NODE_NAME {
            Cow::Owned(Fact::present(&self.name, self.orchestrator.name()))
        } else {
            Cow::Borrowed(self.facts.get(key))
        }
    }

    /// Whether it is cordoned, or drained by Slurm.
    pub fn is_cordoned(&self) -> bool {
        self.facts.value(host::NODE_CORDONED) == Some("true")
    }

    /// Whether the probe reached it, this time.
    pub fn has_answered(&self) -> bool {
        self.facts.get(host::DRIVER_VERSION).is_known()
            || self.facts.get(host::TPU_CHIPS).is_known()
    }

    /// How long one of its processes had run when it was read.
    pub fn age_of(&self, process: &Process) -> Option<Duration> {
        self.vitals.uptime.checked_sub(process.started?)
    }

    pub fn is_waiting(&self) -> bool {
        self.reading && self.read_at.is_none()
    }

    pub fn devices_of(&self, kind: DeviceKind) -> impl Iterator<Item = &Device> + Clone {
        self.devices
            .iter()
            .filter(move |device| device.kind == kind)
    }
}

impl Workload {
    /// `NAMESPACE/POD/CONTAINER`, or the process's name.
    pub fn id(&self) -> String {
        let parts = [
            self.namespace.as_deref(),
            Some(&self.name),
            self.container.as_deref(),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join("/")
    }

    /// The part of its job whose ranks meet each other: its communicator, or else its role.
    pub fn part_of_job(&self) -> Option<&str> {
        self.communicator.as_deref().or(self.role.as_deref())
    }

    /// The processes that do the work.
    pub fn workers(&self) -> impl Iterator<Item = &Process> + Clone {
        self.processes
            .iter()
            .filter(|process| process.role == Role::Rank)
    }

    /// The job's own number for each of its ranks, or else its place in the job.
    pub fn ranks(&self) -> Vec<u32> {
        let ranks: Vec<u32> = self.workers().filter_map(|process| process.rank).collect();
        if ranks.is_empty() && !self.has_only_launchers() {
            Vec::from_iter(self.rank)
        } else {
            ranks
        }
    }

    /// Its launcher has not started a rank yet, or all of its ranks have ended.
    pub fn has_only_launchers(&self) -> bool {
        !self.processes.is_empty() && self.workers().next().is_none()
    }

    /// Sets a fact that holds for the workload and for each of its ranks.
    pub fn declare(&mut self, key: &Key, fact: &Fact) {
        let workers = self
            .processes
            .iter_mut()
            .filter(|process| process.role == Role::Rank);
        for facts in workers
            .map(|process| &mut process.facts)
            .chain([&mut self.facts])
        {
            if !facts.lists(key) || facts.get(key) != fact {
                facts.set(key, fact.clone());
            }
        }
    }
}
