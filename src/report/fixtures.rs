//! Nodes with rank processes and RDMA ports, for the tests of what shows them.

use crate::model::{
    Device, DeviceKind, Fact, Facts, Job, JobId, JobState, Node, Process, Role, Snapshot, Workload,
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
        (
            "collected.env",
            "NCCL_*,RANK,WORLD_SIZE,MASTER_*,SLURM_*,OMPI_*,JAX_*,TPU_*,MEGASCALE_*",
        ),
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

/// These nodes, and the job that they run. Every fact that they leave out is a healthy node's.
pub fn job_on(mut nodes: Vec<Node>) -> Snapshot {
    let healthy = crate::testing::fleet(1).nodes.remove(0);
    let mut of_rank = healthy.workloads[0].facts.clone();
    of_rank.retain(|key, _| !key.starts_with("env."));
    for node in &mut nodes {
        node.facts = healthy.facts.overlaid(&node.facts);
        for workload in &mut node.workloads {
            workload.facts = of_rank.overlaid(&workload.facts);
            for process in &mut workload.processes {
                if process.role == Role::Rank {
                    process.facts = of_rank.overlaid(&process.facts);
                }
            }
        }
    }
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
