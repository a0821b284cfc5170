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

use crate::model::roll_up::distinct;
use crate::model::{Fact, ReadPlan, Reading, Scope, Seen};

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
        let mut host = self.plan.unknown_facts(Scope::Host, unseen);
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
