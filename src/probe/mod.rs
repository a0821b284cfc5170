//! The POSIX sh probe, and the parsers from its output to facts. The script gathers; Rust interprets. No I/O.

mod cgroup;
mod devices;
mod driver;
mod environment;
mod evidence;
mod installed;
mod nccl;
mod os;
mod process;
mod python;
mod rdma;
mod script;
#[cfg(test)]
mod tests;
mod worker;
mod workload;

use std::time::Duration;

use evidence::Evidence;
pub use evidence::MAX_BYTES;
pub use script::FUNCTIONS;

use crate::model::{Fact, Facts, ReadPlan, Scope, catalog};

/// Where the probe runs, and what it looks for there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum View {
    /// On the host: every group of processes that uses an accelerator.
    Host,
    /// On the host: the containers with these ids.
    HostAnd(Vec<String>),
    /// In a workload's container, which holds this many devices.
    Container { devices: u64 },
    /// In a system container, for what it shows of the host.
    Lookout,
}

impl View {
    fn is_host(&self) -> bool {
        matches!(self, Self::Host | Self::HostAnd(_))
    }
}

/// One run of the script.
pub struct Probe<'a> {
    plan: &'a ReadPlan,
    view: View,
    nonce: String,
    has_devices: bool,
}

/// What one run found.
#[derive(Debug, Default)]
pub struct Reading {
    pub host: Facts,
    pub workloads: Vec<Seen>,
    /// How `nvidia-smi` did where the probe ran.
    pub nvidia_smi: Option<Fact>,
    /// Containers with a process that may not be read. The probe's own has an empty id.
    pub denied_containers: Vec<String>,
    /// A process that may not be read could be using an accelerator.
    pub hidden_processes: bool,
    /// Why the search for workloads did not end.
    pub unfinished: Option<String>,
    /// Why the probe did not run to its end.
    pub problem: Option<String>,
    /// Why it ran without the root that was asked for.
    pub without_root: Option<String>,
}

/// A group of processes that use an accelerator, or a container in which none does yet.
#[derive(Clone, Debug, Default)]
pub struct Seen {
    pub container_id: Option<String>,
    pub slurm_job: Option<String>,
    pub name: String,
    pub pid: Option<u32>,
    pub host_pid: Option<u32>,
    pub rank: Option<u32>,
    pub workers: usize,
    pub facts: Facts,
}

impl<'a> Probe<'a> {
    pub fn new(plan: &'a ReadPlan, view: View, nonce: String) -> Self {
        Self {
            plan,
            view,
            nonce,
            has_devices: true,
        }
    }

    /// For a place that may not open the GPUs, where `nvidia-smi` would fail on a healthy node.
    pub fn without_devices(self) -> Self {
        Self {
            has_devices: false,
            ..self
        }
    }

    /// What follows [`FUNCTIONS`] on the stdin of `sh -s`, up to the end of its line. Its steps share out `deadline`.
    pub fn call(&self, deadline: Duration) -> String {
        script::call(self, deadline)
    }

    /// The bytes that close a whole output.
    pub fn end_marker(&self) -> String {
        format!("\n{} end \n", self.nonce)
    }

    /// Whether the script got as far as its first line.
    pub fn started(&self, output: &[u8]) -> bool {
        let marker = format!("{} start", self.nonce);
        output
            .windows(marker.len())
            .any(|window| window == marker.as_bytes())
    }

    /// Facts from whatever arrived. `failure` is the route's reason for an output that was cut short.
    pub fn interpret(&self, output: &[u8], failure: Option<&str>) -> Reading {
        let text = String::from_utf8_lossy(output);
        let evidence = Evidence::parse(&text, &self.nonce);
        let problem = evidence.problem(failure);
        let unseen = match &problem {
            Some(problem) => problem,
            None if self.view.is_host() => "the node did not show it",
            None => "it cannot be seen from inside a container; SSH or --via debug-pod reads it",
        };
        let mut host = unknown_facts(Scope::Host, self.plan, unseen);
        let files = evidence.files();
        os::read(&evidence, &files, self.plan, &mut host);
        let bus = devices::read(&evidence, &files, &self.view, &mut host);
        rdma::read(&files, &mut host);
        let nvidia_smi = driver::read(&evidence, &files, bus.as_ref(), &self.view, &mut host);
        installed::read(&evidence, &files, &self.view, &mut host);

        let processes = process::Table::parse(&evidence);
        let is_idle = files.get("/sys/module/nvidia_uvm/refcnt") == Some("0");
        let searched = evidence.first("workloads").is_some();
        Reading {
            host,
            workloads: workload::read_all(&evidence, &processes, self.plan, &self.view),
            nvidia_smi,
            denied_containers: processes.denied_containers(&self.view),
            hidden_processes: processes.any_denied() && !is_idle,
            unfinished: (!searched).then(|| unseen.to_owned()),
            problem,
            without_root: None,
        }
    }
}

/// Every fact that the probe gives in `scope`, unknown for one reason.
pub fn unknown_facts(scope: Scope, plan: &ReadPlan, reason: &str) -> Facts {
    // Only pod exec runs nvidia-smi inside a container, so other routes leave it out.
    let is_always_read = |spec: &&catalog::Spec| {
        !spec.declared && (scope, spec.key) != (Scope::Workload, "nvidia_smi.status")
    };
    let mut keys: Vec<String> = catalog::specs(scope)
        .iter()
        .filter(is_always_read)
        .map(|spec| spec.key.into())
        .collect();
    for family in catalog::FAMILIES
        .iter()
        .filter(|family| family.scope == scope)
    {
        keys.extend(
            plan.names(family.prefix)
                .map(|name| format!("{}{name}", family.prefix)),
        );
    }
    if scope == Scope::Host {
        keys.extend(catalog::MODULES.iter().map(|name| format!("module.{name}")));
    }
    keys.into_iter()
        .map(|key| (key, Fact::unknown(reason)))
        .collect()
}

/// A per-device fact: the distinct values, sorted, joined by commas.
fn distinct<S: AsRef<str>>(values: impl IntoIterator<Item = S>) -> Option<String> {
    let mut values: Vec<String> = values
        .into_iter()
        .map(|value| value.as_ref().to_owned())
        .collect();
    values.sort_by(|a, b| crate::model::nodeset::natural_order(a, b));
    values.dedup();
    (!values.is_empty()).then(|| values.join(","))
}

/// A count, where none means that there is no such device.
fn counted(count: usize, source: &str) -> Fact {
    Fact::found((count > 0).then(|| count.to_string()), source)
}

/// The first run of digits and dots in `text` that has a dot inside.
fn first_version(text: &str) -> Option<&str> {
    let runs = text.split(|c: char| !c.is_ascii_digit() && c != '.');
    runs.map(|run| run.trim_matches('.'))
        .find(|run| run.contains('.'))
}
