//! Launch styles as the probe sees them, from readings to a snapshot. The lab runs the real ones.

use std::sync::Arc;

use super::{Attempts, Fleet};
use crate::model::{
    Access, Connection, Container, Fact, Facts, Failure, FailureKind, Inventory, JobId,
    LaunchOptions, Node, Reading, Role, SeenProcess, Snapshot, Start, Target, Usage, Workload,
    WorkloadSource,
};

/// A Python that has loaded NCCL. `lineage` is its pid, and then its ancestors'.
fn python(lineage: &[u32], variables: &str) -> SeenProcess {
    let pairs = variables
        .split_whitespace()
        .filter_map(|pair| pair.split_once('='));
    let mut facts: Facts = pairs
        .map(|(name, value)| {
            (
                format!("env.{name}"),
                Fact::present(value, "/proc/PID/environ"),
            )
        })
        .collect();
    facts.set("collected.env", Fact::present("*", "/proc/PID/environ"));
    facts.set("nccl.version", Fact::present("2.26.2", "/libnccl.so.2"));
    SeenProcess {
        pid: lineage[0],
        inner_pid: lineage[0],
        host_pid: Some(lineage[0]),
        ancestors: lineage[1..].into(),
        name: "python".into(),
        usage: Usage::Collectives,
        facts,
        ..SeenProcess::default()
    }
}

impl SeenProcess {
    fn started(self, start: Start) -> Self {
        Self { start, ..self }
    }

    fn loader(self, start: Start) -> Self {
        Self {
            name: "pt_data_worker".into(),
            start,
            ..self
        }
    }

    fn retitled(mut self) -> Self {
        for key in ["collected.env", "env.NCCL_ALGO"] {
            self.facts.set(key, Fact::unknown("a title"));
        }
        Self {
            is_retitled: true,
            ..self
        }
    }

    fn on_gpu(self) -> Self {
        Self {
            holds_device: true,
            ..self
        }
    }

    fn torchrun(self, node_rank: Option<u32>) -> Self {
        let rendezvous = Some("n0:29500".into());
        let options = LaunchOptions {
            rendezvous,
            run: None,
            nodes: Some(2),
            node_rank,
            workers: Some(2),
        };
        Self {
            launcher: Some(options),
            ..self
        }
    }

    /// Each connection is `LOCAL>REMOTE`.
    fn connected(self, listens_on: &[u16], connections: &str) -> Self {
        let connection = |text: &str| {
            let (local, remote) = text.split_once('>').unwrap();
            Connection {
                local: local.parse().unwrap(),
                remote: remote.parse().unwrap(),
            }
        };
        Self {
            listens_on: listens_on.into(),
            connections: connections.split(' ').map(connection).collect(),
            ..self
        }
    }
}

fn reading(processes: Vec<SeenProcess>) -> Reading {
    Reading {
        groups: vec![processes],
        ..Reading::default()
    }
}

fn fleet_of(targets: Vec<Target>) -> Fleet {
    let mut fleet = Fleet::default();
    fleet.update(Inventory {
        targets: targets.into_iter().map(Arc::new).collect(),
        ..Inventory::default()
    });
    fleet
}

fn answer(fleet: &mut Fleet, node: &str, attempts: &Attempts) -> bool {
    let answer = attempts.answer(
        fleet.target(node).unwrap(),
        &fleet.plan,
        jiff::Timestamp::now(),
    );
    fleet.take(node, answer, false)
}

fn over_ssh(processes: Vec<SeenProcess>) -> Attempts {
    Attempts {
        host: Some(Ok(reading(processes))),
        ..Attempts::default()
    }
}

fn plain_host(name: String) -> Target {
    Target {
        node: Node {
            name,
            ..Node::default()
        },
        ..Target::default()
    }
}

/// Plain hosts `n0`, `n1`... with these processes.
fn hosts<const N: usize>(processes: [Vec<SeenProcess>; N]) -> Snapshot {
    let mut fleet = fleet_of(
        (0..N)
            .map(|index| plain_host(format!("n{index}")))
            .collect(),
    );
    for (index, processes) in processes.into_iter().enumerate() {
        answer(&mut fleet, &format!("n{index}"), &over_ssh(processes));
    }
    fleet.snapshot(jiff::Timestamp::now())
}

fn only(processes: Vec<SeenProcess>) -> Workload {
    let [workload] = hosts([processes])
        .nodes
        .remove(0)
        .workloads
        .try_into()
        .unwrap();
    workload
}

/// Each rank as `PID=RANK`, with `+` for each loader, and each launcher as `(PID)`.
fn cast(workload: &Workload) -> String {
    let one = |process: &crate::model::Process| match process.role {
        Role::Launcher => format!("({})", process.pid),
        Role::Rank => {
            let rank = process.rank.map_or("?".into(), |rank| rank.to_string());
            format!("{}={rank}{}", process.pid, "+".repeat(process.loaders))
        }
    };
    workload
        .processes
        .iter()
        .map(one)
        .collect::<Vec<_>>()
        .join(" ")
}

fn jobs(snapshot: &Snapshot) -> Vec<&str> {
    let workloads = snapshot.nodes.iter().flat_map(|node| &node.workloads);
    workloads
        .map(|workload| workload.job.as_deref().unwrap_or("-"))
        .collect()
}

#[test]
fn every_rank_is_listed_with_its_own_facts_and_without_its_launcher_s_or_its_loaders() {
    let workload = only(vec![
        python(&[1], "RANK=1"),
        python(&[2, 1], "RANK=9 LOCAL_RANK=1 NCCL_ALGO=Ring"),
        python(&[3, 1], "RANK=8 LOCAL_RANK=0 NCCL_ALGO=Tree"),
        python(&[4, 3, 1], "RANK=8 LOCAL_RANK=0 NCCL_ALGO=Other"),
        python(&[5, 3, 1], "RANK=8 LOCAL_RANK=0 NCCL_ALGO=Tree").started(Start::Fork),
    ]);
    assert_eq!(
        (cast(&workload).as_str(), workload.rank, workload.pid),
        ("3=8++ 2=9 (1)", Some(8), Some(3))
    );
    assert_eq!(
        workload.processes[1].facts.value("env.NCCL_ALGO"),
        Some("Ring")
    );
    assert_eq!(workload.facts.value("env.NCCL_ALGO"), Some("Ring | Tree"));
}

fn titled_under_torchrun(node_rank: Option<u32>) -> Vec<SeenProcess> {
    vec![
        python(&[1], "NCCL_DEBUG=WARN RANK=7 MASTER_PORT=1").torchrun(node_rank),
        python(&[2, 1], "").retitled(),
        python(&[3, 1], "").retitled(),
        python(&[4, 2, 1], "").retitled().loader(Start::Fork),
    ]
}

#[test]
fn a_titled_rank_takes_its_number_job_and_variables_from_its_launcher() {
    let snapshot = hosts([
        titled_under_torchrun(Some(0)),
        titled_under_torchrun(Some(1)),
    ]);
    let workload = &snapshot.nodes[1].workloads[0];
    assert_eq!(cast(workload), "2=2+ 3=3 (1)");
    assert_eq!(jobs(&snapshot), ["process:n0:29500"; 2]);
    let facts = &workload.processes[0].facts;
    assert_eq!(
        (
            facts.value("env.NCCL_DEBUG"),
            facts.get("env.NCCL_DEBUG").is_predicted()
        ),
        (Some("WARN"), true)
    );
    assert!(!facts.get("env.RANK").is_known() && !facts.get("env.MASTER_PORT").is_known());
    assert!(!facts.get("nccl.version").is_predicted() && !facts.lists("env.NCCL_ALGO"));
}

#[test]
fn a_titled_rank_has_no_number_where_the_rendezvous_chose_it_or_a_sibling_is_missing() {
    assert_eq!(cast(&only(titled_under_torchrun(None))), "2=?+ 3=? (1)");
    let mut one_short = titled_under_torchrun(Some(1));
    one_short.remove(2);
    assert_eq!(cast(&only(one_short)), "2=?+ (1)");
}

#[test]
fn a_launcher_without_workers_is_no_rank_and_joins_the_job_of_its_peers() {
    let launcher = || python(&[1], "").torchrun(None);
    let working = vec![
        launcher(),
        python(&[2, 1], "RANK=0 MASTER_ADDR=n0 MASTER_PORT=37141"),
    ];
    let snapshot = hosts([working, vec![launcher()]]);
    let idle = &snapshot.nodes[1].workloads[0];
    assert!(
        idle.has_only_launchers()
            && idle.pid.is_none()
            && idle.facts.get("nccl.version").is_predicted()
    );
    assert_eq!(jobs(&snapshot), ["process:n0:37141"; 2]);
}

#[test]
fn spawned_loaders_are_no_ranks_and_tell_what_their_rank_set_in_code() {
    let workload = only(vec![
        python(&[1], "LD_LIBRARY_PATH=/a"),
        python(&[2, 1], "LD_LIBRARY_PATH=/a").started(Start::Spawn),
        python(&[3, 2, 1], "LD_LIBRARY_PATH=/cv2:/a RANK=5 NCCL_ALGO=Tree").loader(Start::Spawn),
    ]);
    assert_eq!(cast(&workload), "2=5+ (1)");
    assert!(
        workload.facts.value("env.NCCL_ALGO") == Some("Tree")
            && workload.facts.get("env.NCCL_ALGO").is_predicted()
    );
    assert_eq!(workload.facts.value("env.LD_LIBRARY_PATH"), Some("/a"));
}

#[test]
fn a_number_that_spawned_ranks_only_inherit_is_none_of_theirs() {
    let spawned = |variables: &str| {
        let worker = |pid| python(&[pid, 1], variables).started(Start::Spawn);
        only(vec![python(&[1], variables), worker(2), worker(3)])
    };
    assert_eq!(cast(&spawned("SLURM_PROCID=1")), "2=? 3=? (1)");
    let under_an_operator = spawned("RANK=1 NODE_RANK=1");
    assert_eq!(cast(&under_an_operator), "2=2 3=3 (1)");
    assert!(
        under_an_operator.processes[1]
            .facts
            .get("env.RANK")
            .is_predicted()
    );
}

#[test]
fn a_rank_that_a_launcher_gave_twice_stays_observed() {
    let worker = |pid, local| python(&[pid, 1], &format!("RANK=0 LOCAL_RANK={local}"));
    let workload = only(vec![python(&[1], "RANK=0"), worker(2, 0), worker(3, 1)]);
    assert_eq!(cast(&workload), "2=0 3=0 (1)");
    assert!(!workload.processes[1].facts.get("env.RANK").is_predicted());
}

#[test]
fn lightning_s_first_process_is_a_rank_too() {
    let workload = only(vec![
        python(&[1], "NODE_RANK=1").on_gpu(),
        python(&[2, 1], "NODE_RANK=1 LOCAL_RANK=1 NCCL_ALGO=Tree").on_gpu(),
    ]);
    assert_eq!(cast(&workload), "1=2 2=3");
    assert_eq!(workload.facts.value("env.NCCL_ALGO"), Some("Tree"));

    let without_gpus = only(vec![
        python(&[1], "").connected(&[9], "127.0.0.1:9>127.0.0.1:41"),
        python(&[2, 1], "LOCAL_RANK=1").connected(&[], "127.0.0.1:41>127.0.0.1:9"),
    ]);
    assert_eq!(cast(&without_gpus), "1=0 2=1");
}

#[test]
fn spawned_ranks_that_talk_only_to_each_other_count_from_zero() {
    let spawned = |remote: &str| {
        let worker = |pid| {
            python(&[pid, 1], "")
                .started(Start::Spawn)
                .connected(&[], &format!("10.0.0.1:4{pid}>{remote}:9"))
        };
        cast(&only(vec![python(&[1], ""), worker(2), worker(3)]))
    };
    assert_eq!(
        [spawned("10.0.0.1"), spawned("10.0.0.2")],
        ["2=0 3=1 (1)", "2=? 3=? (1)"]
    );
}

#[test]
fn a_server_s_titled_workers_are_its_ranks_and_a_rank_s_spawned_helpers_are_not() {
    let worker = |pid| python(&[pid, 2, 1], "").retitled().on_gpu();
    let server = python(&[1], "").connected(&[8000], "10.0.0.1:8000>10.0.0.9:5");
    assert_eq!(
        cast(&only(vec![
            server,
            python(&[2, 1], "").retitled(),
            worker(3),
            worker(4)
        ])),
        "3=? 4=? (1) (2)"
    );

    let helper = |pid| python(&[pid, 1], "").started(Start::Spawn);
    assert_eq!(
        cast(&only(vec![python(&[1], "").on_gpu(), helper(2), helper(3)])),
        "1=?++"
    );
}

#[test]
fn what_a_rank_starts_is_no_rank_for_inheriting_the_number_that_it_set_in_code() {
    let rank = || python(&[1], "SLURM_PROCID=3");
    let helper = || python(&[2, 1], "SLURM_PROCID=3 RANK=3");
    assert_eq!(cast(&only(vec![rank().on_gpu(), helper()])), "1=3+");
    assert_eq!(
        cast(&only(vec![rank(), helper().started(Start::Compiler)])),
        "1=3+"
    );

    let engine = python(&[2, 1], "").retitled().on_gpu();
    assert_eq!(
        cast(&only(vec![
            python(&[1], "RANK=3 LOCAL_RANK=1").on_gpu(),
            engine
        ])),
        "1=3+"
    );
}

#[test]
fn a_process_beside_torchrun_that_has_only_the_pod_s_variables_is_no_rank() {
    let of_pod = "RANK=0 WORLD_SIZE=1 MASTER_ADDR=a";
    let worker = python(&[2, 1], "RANK=0 LOCAL_RANK=0 WORLD_SIZE=2 MASTER_ADDR=a").on_gpu();
    let pod = in_pod(&[
        python(&[1], of_pod).torchrun(Some(0)),
        worker,
        python(&[3], of_pod).on_gpu(),
    ]);
    assert_eq!(cast(&pod), "2=0 (1)");
}

#[test]
fn ranks_with_no_variables_are_one_job_with_those_on_their_store() {
    let store = "10.0.0.1:29512>10.0.0.1:40 10.0.0.1:40>10.0.0.1:29512 10.0.0.1:29512>10.0.0.2:41";
    let snapshot = hosts([
        vec![python(&[1], "").connected(&[29512], store)],
        vec![
            python(&[1], ""),
            python(&[2, 1], "")
                .started(Start::Fork)
                .connected(&[], "10.0.0.2:41>10.0.0.1:29512"),
        ],
        vec![python(&[1], "").connected(&[], "10.0.0.3:42>10.0.0.9:29512")],
    ]);
    assert_eq!(
        jobs(&snapshot),
        ["process:n0:29512", "process:n0:29512", "-"]
    );
    assert_eq!(
        (
            cast(&snapshot.nodes[1].workloads[0]).as_str(),
            snapshot.jobs[0].size
        ),
        ("2=? (1)", 2)
    );
}

#[test]
fn a_job_that_only_calls_another_s_service_is_not_part_of_it() {
    let snapshot = hosts([
        vec![python(&[1], "").connected(&[8000], "10.0.0.1:8000>10.0.0.2:41")],
        vec![python(&[1], "").connected(&[], "10.0.0.2:41>10.0.0.1:8000")],
    ]);
    assert_eq!(jobs(&snapshot), ["-", "-"]);
}

/// The pod with completion index 1, read both by exec and from its host.
fn in_pod(processes: &[SeenProcess]) -> Workload {
    let pod = Workload {
        name: "pod".into(),
        container: Some("work".into()),
        job: Some(JobId::kubernetes("a", "b")),
        rank: Some(1),
        facts: Facts::from_iter([("image", Fact::present("trainer", "the pod's spec"))]),
        ..Workload::default()
    };
    let mut target = plain_host("n0".into());
    target.node.workloads.push(pod);
    target.access = Access {
        workloads: WorkloadSource::Containers(vec![Container {
            id: "id".into(),
            ..Container::default()
        }]),
        ..Access::default()
    };
    let seen = |host_pid: fn(u32) -> Option<u32>| {
        let one = |process: &SeenProcess| SeenProcess {
            host_pid: host_pid(process.pid),
            container_id: Some("id".into()),
            ..process.clone()
        };
        Ok(reading(processes.iter().map(one).collect()))
    };
    let mut fleet = fleet_of(vec![target]);
    answer(
        &mut fleet,
        "n0",
        &Attempts {
            host: Some(seen(|pid| Some(pid + 100))),
            containers: vec![seen(|_| None)],
            lookout: None,
        },
    );
    fleet
        .snapshot(jiff::Timestamp::now())
        .nodes
        .remove(0)
        .workloads
        .remove(0)
}

#[test]
fn a_pod_s_ranks_have_the_job_s_numbers_and_its_index_numbers_only_a_lone_process_without_one() {
    let worker = |pid, rank| python(&[pid, 1], &format!("RANK={rank} LOCAL_RANK={rank}"));
    let pod = in_pod(&[python(&[1], "").torchrun(None), worker(2, 0), worker(3, 1)]);
    assert_eq!((cast(&pod).as_str(), pod.rank), ("2=0 3=1 (1)", Some(0)));
    assert_eq!(
        (
            pod.processes[1].host_pid,
            pod.processes[1].facts.value("image")
        ),
        (Some(103), Some("trainer"))
    );
    assert_eq!(cast(&in_pod(&[python(&[1], "TPU_WORKER_ID=0")])), "1=1");
}

#[test]
fn a_node_that_stops_answering_keeps_its_workload_with_its_old_values_unknown() {
    let mut fleet = fleet_of(vec![plain_host("n0".into())]);
    let running = || over_ssh(vec![python(&[1], "RANK=0 MASTER_ADDR=n0")]);
    assert!(answer(&mut fleet, "n0", &running()));
    assert!(!answer(&mut fleet, "n0", &running()));
    fleet.snapshot(jiff::Timestamp::now());
    let silent = Attempts {
        host: Some(Err(Failure::new(FailureKind::Unreachable, "ssh: no"))),
        ..Attempts::default()
    };
    assert!(answer(&mut fleet, "n0", &silent));
    let snapshot = fleet.snapshot(jiff::Timestamp::now());
    let nccl = snapshot.nodes[0].workloads[0].facts.get("nccl.version");
    assert!(matches!(nccl, Fact::Unknown { last: Some(last), .. } if last.value == "2.26.2"));
    assert_eq!(jobs(&snapshot), ["process:n0"]);
}
