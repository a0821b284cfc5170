//! Nodes with rank processes and RDMA ports, for the tests of what shows them.

use crate::model::{
    Device, DeviceKind, Fact, Facts, Job, JobId, JobState, Node, Process, Snapshot, Workload,
    roll_up,
};

fn facts(values: &[(&str, &str)]) -> Facts {
    values
        .iter()
        .map(|(key, value)| (*key, Fact::present(*value, "/a/test")))
        .collect()
}

/// A healthy rank, but for `changes`.
pub fn rank(number: u32, changes: &[(&str, &str)]) -> Process {
    let healthy = facts(&[
        ("collected.env", "NCCL_*,RANK"),
        ("env.NCCL_PROTO", "Simple"),
        ("env.RANK", &number.to_string()),
        ("limit.memlock", "unlimited"),
        ("nccl.version", "2.26.2"),
    ]);
    Process {
        pid: 100 + number,
        name: "python".into(),
        rank: Some(number),
        loaders: 2,
        facts: healthy.overlaid(&facts(changes)),
        ..Process::default()
    }
}

/// A port without a rate is down.
pub fn port(number: u32, rate: Option<&str>) -> Device {
    let state = if rate.is_some() {
        Device::ACTIVE
    } else {
        "DOWN"
    };
    let mut facts = facts(&[
        ("rdma.state", state),
        ("rdma.board", "MT_0000000838"),
        ("rdma.firmware", "28.43.1014"),
        ("rdma.link_layer", "InfiniBand"),
    ]);
    if let Some(rate) = rate {
        facts.set("rdma.rate", Fact::present(rate, "/a/test"));
    }
    Device::new(DeviceKind::RdmaPort, format!("mlx5_{number}/1"), facts)
}

/// Node `n0`, `n1`..., whose one workload has these processes.
pub fn node_with(number: u32, processes: Vec<Process>, ports: Vec<Device>) -> Node {
    let mut workload = Workload {
        name: format!("train-{number}"),
        job: Some(JobId::slurm("7")),
        rank: processes.first().and_then(|process| process.rank),
        pid: processes.first().map(|process| process.pid),
        processes,
        ..Workload::default()
    };
    let ranks: Vec<&Facts> = workload.workers().map(|process| &process.facts).collect();
    workload.facts = roll_up::of_ranks(&ranks);
    let mut host = facts(&[("driver.version", "570.124.06"), ("gpu.count", "8")]);
    for (key, fact) in roll_up::of_ports(&ports) {
        host.set(key, fact);
    }
    Node {
        name: format!("n{number}"),
        machine_type: Some("test-8g".into()),
        facts: host,
        devices: ports.into(),
        workloads: vec![workload],
        ..Node::default()
    }
}

/// These nodes, and the job that they run.
pub fn job_on(nodes: Vec<Node>) -> Snapshot {
    let job = Job {
        id: JobId::slurm("7"),
        name: "train".into(),
        kind: "Slurm".into(),
        state: JobState::Running,
        size: nodes.len(),
        ..Job::default()
    };
    Snapshot {
        nodes,
        jobs: vec![job],
        ..Snapshot::default()
    }
}
