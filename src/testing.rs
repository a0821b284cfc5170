//! What the unit tests build their fleets from: a healthy node of a stored report, changed fact by
//! fact, rank by rank and device by device.

use std::sync::{Arc, LazyLock};

use jiff::SignedDuration;
use proptest::test_runner::{Config, RngSeed};

use crate::golden::{Goldens, Loader};
use crate::judge::{Criteria, check_ids, judge};
use crate::model::catalog::{device, host, workload};
use crate::model::{
    Device, DeviceKind, Event, Fact, Facts, Family, Finding, Job, JobId, JobState, Node, Process,
    Report, Role, Severity, Snapshot, Workload, kernel_log, roll_up,
};
use crate::report::json;

pub const JOB: &str = "research/llama";
/// As a value, these make a fact absent or unknown.
pub const ABSENT: &str = "(absent)";
pub const UNKNOWN: &str = "(unknown)";
/// As a rate, this makes a port down.
pub const DOWN: &str = "(down)";

/// The same cases on every run.
pub fn seeded() -> Config {
    Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

/// The demo as it is today. It changes whenever the demo is recorded again.
pub fn recording() -> Snapshot {
    static RECORDING: LazyLock<Snapshot> =
        LazyLock::new(|| json::read("demo", include_str!("../assets/demo/report.json")).unwrap());
    RECORDING.clone()
}

/// The first release's demo, which never changes.
pub fn first_release() -> Snapshot {
    static STORED: LazyLock<Snapshot> = LazyLock::new(|| {
        json::read("stored", include_str!("../tests/format-1/demo.json")).unwrap()
    });
    STORED.clone()
}

pub fn set(facts: &mut Facts, changes: &[(&str, &str)]) {
    for (key, value) in changes {
        let fact = match *value {
            ABSENT => Fact::absent("a test"),
            UNKNOWN => Fact::unknown("a test"),
            _ => Fact::present(*value, "/a/test"),
        };
        facts.set(*key, fact);
    }
}

/// Healthy nodes `n0`, `n1`... of a type without a shipped golden, each with one rank of one job.
/// As in a report of the first release, they list no processes and no devices.
pub fn fleet(size: u32) -> Snapshot {
    let mut healthy = first_release()
        .nodes
        .into_iter()
        .find(|node| node.name == "mega-0")
        .unwrap();
    set(
        &mut healthy.workloads[0].facts,
        &[
            ("nccl.shadowed", ABSENT),
            ("nccl.profile", ABSENT),
            ("job.nodes", &size.to_string()),
        ],
    );
    let node = |rank: u32| {
        let mut node = Node {
            name: format!("n{rank}"),
            machine_type: Some("test-8g".into()),
            ..healthy.clone()
        };
        let workload = &mut node.workloads[0];
        workload.name = format!("llama-{rank}");
        workload.rank = Some(rank);
        set(
            &mut workload.facts,
            &[
                ("env.RANK", &rank.to_string()),
                ("env.JOB_COMPLETION_INDEX", &rank.to_string()),
            ],
        );
        node
    };
    let job = Job {
        id: JobId::stored(JOB),
        name: "llama".into(),
        namespace: Some("research".into()),
        kind: "Job".into(),
        state: JobState::Running,
        size: size as usize,
        ..Job::default()
    };
    Snapshot {
        nodes: (0..size).map(node).collect(),
        jobs: vec![job],
        taken_at: first_release().taken_at,
        ..Snapshot::default()
    }
}

/// A fleet whose job runs `per_node` numbered rank processes on each node, as under torchrun. The
/// pid of rank N is 100 + N in its container, and 1,000 more on its host.
pub fn job(nodes: u32, per_node: u32) -> Snapshot {
    let world_size = (nodes * per_node).to_string();
    let mut fleet = fleet(nodes).ranks(&[
        ("env.MASTER_ADDR", "llama-0"),
        ("env.MASTER_PORT", "29500"),
        ("env.WORLD_SIZE", &world_size),
        ("limit.memlock", "unlimited"),
    ]);
    for (index, node) in (0..).zip(&mut fleet.nodes) {
        let workload = &mut node.workloads[0];
        let process = |local: u32| {
            let rank = index * per_node + local;
            let mut facts = workload.facts.clone();
            set(
                &mut facts,
                &[
                    ("env.RANK", &rank.to_string()),
                    ("env.LOCAL_RANK", &local.to_string()),
                ],
            );
            Process {
                pid: 100 + rank,
                host_pid: Some(1100 + rank),
                name: "python3".into(),
                role: Role::Rank,
                rank: Some(rank),
                started: None,
                loaders: 0,
                facts,
            }
        };
        workload.processes = (0..per_node).map(process).collect();
        roll_up_ranks(workload);
    }
    fleet
}

fn roll_up_ranks(workload: &mut Workload) {
    let Some(first) = workload.workers().next().cloned() else {
        return;
    };
    let ranks: Vec<&Facts> = workload.workers().map(|rank| &rank.facts).collect();
    workload.facts = roll_up::of_ranks(&ranks);
    workload.rank = first.rank;
    workload.pid = Some(first.pid);
    workload.host_pid = first.host_pid;
}

fn device(kind: DeviceKind, id: &str, values: &[(&str, &str)]) -> Device {
    let mut facts = Facts::default();
    set(&mut facts, values);
    Device::new(kind, id, facts)
}

fn replace_devices(node: &mut Node, kind: DeviceKind, new: Vec<Device>) {
    let kept = node.devices.iter().filter(|device| device.kind != kind);
    let mut devices: Vec<Device> = kept.cloned().chain(new).collect();
    devices.sort_by_key(|device| device.kind);
    node.devices = devices.into();
}

impl Snapshot {
    pub fn host(mut self, node: usize, changes: &[(&str, &str)]) -> Self {
        set(&mut self.nodes[node].facts, changes);
        self
    }

    pub fn logged(mut self, node: usize, hours_ago: i64, text: &str) -> Self {
        let meaning = kernel_log::meaning(text).unwrap();
        Arc::make_mut(&mut self.nodes[node].vitals)
            .events
            .push(Event {
                at: self.taken_at - SignedDuration::from_hours(hours_ago),
                kind: meaning.kind.into(),
                device: meaning.device,
                text: text.into(),
                lines: 1,
            });
        self
    }

    /// Changes the node's workload, with every rank in it.
    pub fn rank(mut self, node: usize, changes: &[(&str, &str)]) -> Self {
        let workload = &mut self.nodes[node].workloads[0];
        set(&mut workload.facts, changes);
        for process in &mut workload.processes {
            set(&mut process.facts, changes);
        }
        self
    }

    /// Changes the one process of a [`job`] that has this rank.
    pub fn worker(self, rank: u32, changes: &[(&str, &str)]) -> Self {
        self.each_worker(|process| {
            if process.rank == Some(rank) {
                set(&mut process.facts, changes);
            }
        })
    }

    /// Gives each process of a [`job`] the value that its rank and its local rank make.
    pub fn workers_by(self, key: &str, value: impl Fn(u64, u64) -> String) -> Self {
        self.each_worker(|process| {
            let number = |key| process.facts.get(key).number().unwrap();
            let value = value(number("env.RANK"), number("env.LOCAL_RANK"));
            set(&mut process.facts, &[(key, &value)]);
        })
    }

    pub fn each_worker(mut self, change: impl Fn(&mut Process)) -> Self {
        for workload in self.nodes.iter_mut().flat_map(|node| &mut node.workloads) {
            workload.processes.iter_mut().for_each(&change);
            roll_up_ranks(workload);
        }
        self
    }

    /// Each rank has overwritten its environment with a title, and shows its launcher's.
    pub fn titled(self) -> Self {
        self.each_worker(|process| {
            let of_launcher = process
                .facts
                .iter()
                .filter(|(key, _)| !matches!(key.as_str(), "env.RANK" | "env.LOCAL_RANK"));
            let predicted = of_launcher.map(|(key, fact)| {
                let is_variable = key.name_in(Family::Variable).is_some();
                (
                    key,
                    fact.clone()
                        .predicted_if(is_variable || key == workload::COLLECTED_ENV),
                )
            });
            let mut facts: Facts = predicted.collect();
            facts
                .retain(|key, fact| !(key.name_in(Family::Variable).is_some() && fact.is_absent()));
            process.facts = facts;
        })
    }

    /// Its workloads run on plain hosts, in this job or in none.
    pub fn on_plain_hosts(mut self, job: Option<&JobId>) -> Self {
        for workload in self.nodes.iter_mut().flat_map(|node| &mut node.workloads) {
            workload.name = format!("python3[{}]", workload.host_pid.unwrap());
            workload.namespace = None;
            workload.container = None;
            workload.job = job.cloned();
        }
        match job {
            Some(id) => self.jobs[0].id = id.clone(),
            None => self.jobs.clear(),
        }
        self
    }

    /// Gives a node these RoCE ports, each as its device's name, its board and its rate.
    pub fn ports(mut self, node: usize, ports: &[(&str, &str, &str)]) -> Self {
        let port = |(name, board, rate): &(&str, &str, &str)| {
            let (state, rate, gids) = match *rate {
                DOWN => ("DOWN", ABSENT, ABSENT),
                rate => (Device::ACTIVE, rate, "0,1,2,3"),
            };
            let values = [
                ("rdma.state", state),
                ("rdma.rate", rate),
                ("rdma.gid_indexes", gids),
                ("rdma.board", board),
                ("rdma.firmware", "28.39.1002"),
                ("rdma.link_layer", "Ethernet"),
            ];
            device(DeviceKind::RdmaPort, &format!("{name}/1"), &values)
        };
        self.set_ports(node, ports.iter().map(port).collect());
        self
    }

    /// Changes one of the ports that [`Self::ports`] gave a node.
    pub fn port(mut self, node: usize, index: usize, changes: &[(&str, &str)]) -> Self {
        let ports = self.nodes[node].devices_of(DeviceKind::RdmaPort);
        let mut ports: Vec<Device> = ports.cloned().collect();
        set(&mut ports[index].facts, changes);
        self.set_ports(node, ports);
        self
    }

    fn set_ports(&mut self, node: usize, ports: Vec<Device>) {
        let node = &mut self.nodes[node];
        for (key, fact) in roll_up::of_ports(&ports) {
            node.facts.set(key, fact);
        }
        replace_devices(node, DeviceKind::RdmaPort, ports);
    }

    /// Leaves a node these network interfaces, each as its name and its MTU.
    pub fn nics(self, node: usize, nics: &[(&str, &str)]) -> Self {
        let mut fleet = self.devices(node, DeviceKind::Nic, device::NIC_MTU, nics);
        let visible = Fact::present(nics.len().to_string(), "/a/test");
        fleet.nodes[node].facts.set(host::NIC_VISIBLE, visible);
        fleet
    }

    /// Gives a node these devices, each as its id and its value of `key`.
    pub fn devices(
        mut self,
        node: usize,
        kind: DeviceKind,
        key: &str,
        values: &[(&str, &str)],
    ) -> Self {
        let node = &mut self.nodes[node];
        let joined = roll_up::distinct(values.iter().map(|(_, value)| value));
        node.facts.set(key, Fact::found(joined, "/a/test"));
        let devices = values
            .iter()
            .map(|(id, value)| device(kind, id, &[(key, value)]));
        replace_devices(node, kind, devices.collect());
        self
    }

    /// As `--from` reads it back.
    pub fn saved(self) -> Self {
        json::read("saved", &json::line(&self.judged())).unwrap()
    }

    pub fn hosts(self, changes: &[(&str, &str)]) -> Self {
        (0..self.nodes.len()).fold(self, |fleet, node| fleet.host(node, changes))
    }

    pub fn ranks(self, changes: &[(&str, &str)]) -> Self {
        (0..self.nodes.len()).fold(self, |fleet, node| fleet.rank(node, changes))
    }

    pub fn of_type(mut self, machine_type: &str) -> Self {
        self.nodes
            .iter_mut()
            .for_each(|node| node.machine_type = Some(machine_type.into()));
        self
    }

    /// Against the shipped goldens alone.
    pub fn judged(self) -> Report {
        self.judged_by(&criteria(Goldens::default()))
    }

    /// Against a golden for the fleet's type, given without its head.
    pub fn judged_with(self, golden: &str) -> Report {
        let text = format!("machine_type = {:?}\n{golden}", self.nodes[0].type_name());
        self.judged_by(&criteria(load(&[("golden.toml", &text)]).unwrap()))
    }

    pub fn judged_by(self, criteria: &Criteria) -> Report {
        let now = self.taken_at;
        judge(self, criteria, now)
    }
}

pub fn criteria(goldens: Goldens) -> Criteria {
    Criteria {
        goldens,
        fail_on: Some(Severity::Warning),
        ..Criteria::default()
    }
}

/// Loads a folder of these files. The folder's own path is left out of any error.
pub fn load(files: &[(&str, &str)]) -> Result<Goldens, String> {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let is_json = files[0].0.rsplit('.').next() == Some("json");
    let path = if is_json {
        folder.path().join(files[0].0)
    } else {
        folder.path().into()
    };
    let loader = Loader {
        paths: vec![path],
        machine_type: Some("test-8g".into()),
        checks: check_ids(),
        ..Loader::default()
    };
    loader.load().map_err(|error| {
        error
            .to_string()
            .replace(&format!("{}/", folder.path().display()), "")
    })
}

impl Report {
    /// Each warning and error as `severity subject nodes`.
    pub fn alarms(&self) -> Vec<String> {
        let line = |finding: &Finding| {
            format!(
                "{} {} {}",
                finding.severity.name(),
                finding.subject(),
                finding.nodes.join(",")
            )
            .trim()
            .into()
        };
        self.findings
            .iter()
            .filter(|finding| finding.severity > Severity::Info)
            .map(line)
            .collect()
    }

    pub fn about(&self, subject: &str) -> &Finding {
        self.findings
            .iter()
            .find(|finding| finding.subject() == subject)
            .unwrap_or_else(|| panic!("nothing on {subject} in {:?}", self.findings))
    }

    /// Why `check` did not run, once for each reason.
    pub fn not_checked_by(&self, check: &str) -> Vec<&str> {
        let entries = self.unchecked.iter().filter(|entry| entry.check == check);
        entries.map(|entry| entry.reason.as_str()).collect()
    }

    #[track_caller]
    pub fn assert_silent(&self) {
        assert_eq!(
            (self.alarms(), self.exit_code),
            (Vec::new(), 0),
            "{:?}",
            self.unchecked
        );
    }
}
