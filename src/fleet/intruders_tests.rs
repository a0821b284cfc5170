//! Who counts as holding a workload's GPUs, on each kind of node.

use super::answer::{Answer, InContainer};
use super::found::Found;
use super::intruders;
use crate::model::{
    Container, Device, DeviceKind, DeviceUser, Facts, Process, Reading, SlurmAccess, Target,
    Workload, WorkloadSource,
};
use crate::testing::set;

fn facts(values: &[(&str, &str)]) -> Facts {
    let mut facts = Facts::default();
    set(&mut facts, values);
    facts
}

fn user(pid: u32, gpu: usize) -> DeviceUser {
    DeviceUser {
        pid,
        name: "python".into(),
        user: "ada".into(),
        started: pid.into(),
        devices: vec![format!("gpu{gpu}")],
        ..DeviceUser::default()
    }
}

fn reading(users: Vec<DeviceUser>) -> Reading {
    let gpu = |number| Device::new(DeviceKind::Gpu, format!("gpu{number}"), Facts::default());
    Reading {
        devices: (0..4).map(gpu).collect(),
        device_users: Some(users),
        gpu_uuids: vec![("GPU-c".into(), "gpu2".into())],
        ..Reading::default()
    }
}

fn found(pids: &[u32], slurm_job: Option<&str>, variables: &[(&str, &str)]) -> Found {
    let rank = |(rank, pid): (u32, &u32)| Process {
        host_pid: Some(*pid),
        rank: Some(rank),
        facts: facts(&[variables, &[("env.LOCAL_RANK", &rank.to_string())]].concat()),
        ..Process::default()
    };
    Found {
        processes: (0..).zip(pids).map(rank).collect(),
        facts: facts(variables),
        slurm_job: slurm_job.map(Into::into),
        ..Found::default()
    }
}

fn taken(found: &Found) -> String {
    found
        .facts
        .value("devices.taken")
        .unwrap_or_default()
        .into()
}

fn on_host(target: &Target, on_host: Vec<Found>, users: Vec<DeviceUser>) -> Vec<String> {
    let mut answer = Answer {
        on_host,
        ..Answer::default()
    };
    intruders::note(target, &reading(users), &mut answer);
    answer.on_host.iter().map(taken).collect()
}

#[test]
fn on_a_plain_host_a_job_has_the_gpus_that_it_names_or_holds() {
    let of = |variables: &[(&str, &str)], users| {
        on_host(
            &Target::default(),
            vec![found(&[10, 11], None, variables)],
            users,
        )
        .remove(0)
    };
    assert_eq!(
        of(&[], vec![user(5, 1)]),
        "GPU 1 is held by pid 5 (python) of ada"
    );
    assert_eq!(of(&[], vec![user(5, 2)]), "");
    assert_eq!(of(&[], vec![user(5, 0), user(10, 2), user(11, 3)]), "");
    assert_ne!(
        of(&[("env.CUDA_VISIBLE_DEVICES", "2,3")], vec![user(5, 2)]),
        ""
    );

    let child = DeviceUser {
        parent: 10,
        ..user(12, 0)
    };
    let mps = DeviceUser {
        name: "nvidia-cuda-mps".into(),
        ..user(5, 0)
    };
    let with_all_open = DeviceUser {
        may_hold_fewer: true,
        ..user(6, 0)
    };
    assert_eq!(of(&[], vec![child, mps, with_all_open]), "");
}

#[test]
fn of_two_jobs_on_one_gpu_only_the_later_is_told_of_the_other() {
    let jobs = vec![found(&[5], None, &[]), found(&[10], None, &[])];
    let told = on_host(&Target::default(), jobs, vec![user(5, 0), user(10, 0)]);
    assert_eq!(told, ["", "GPU 0 is held by pid 5 (python) of ada"]);
}

#[test]
fn under_slurm_a_process_of_an_ended_job_counts_and_a_share_that_slurm_gave_does_not() {
    let with_running = |jobs: &[&str]| {
        let mut target = Target::default();
        let jobs = jobs.iter().map(ToString::to_string).collect();
        target.access.slurm = Some(SlurmAccess {
            jobs,
            ..SlurmAccess::default()
        });
        let given = [
            ("env.SLURM_STEP_GPUS", "3"),
            ("env.CUDA_VISIBLE_DEVICES", "0"),
        ];
        let jobs = vec![
            found(&[5], Some("7"), &given),
            found(&[10], Some("8"), &given),
        ];
        on_host(&target, jobs, vec![user(5, 3), user(10, 3)])
    };
    assert_eq!(
        with_running(&["8"]),
        ["", "GPU 3 is held by pid 5 (python) of ada"]
    );
    assert_eq!(with_running(&["7", "8"]), ["", ""]);
}

#[test]
fn a_pod_has_all_gpus_or_those_that_it_is_told_of_and_shares_them_only_with_its_own_containers() {
    let of = |advertised: &str, asked_for: &str, container: Option<&str>, gpu| {
        let mut target = Target::default();
        target.node.facts = facts(&[("gpu.advertised", advertised)]);
        let declared = facts(&[("devices.held", asked_for)]);
        target.node.workloads = vec![Workload {
            facts: declared,
            ..Workload::default()
        }];
        target.access.workloads = WorkloadSource::Containers(vec![Container {
            id: "own".into(),
            pod_s_containers: vec!["sidecar".into()],
            ..Container::default()
        }]);
        let mut answer = Answer::default();
        let found = found(&[10], None, &[("env.NVIDIA_VISIBLE_DEVICES", "GPU-c")]);
        answer.containers.insert(
            "own".into(),
            InContainer {
                found,
                nvidia_smi: None,
                not_entered: None,
            },
        );
        let holder = DeviceUser {
            container_id: container.map(Into::into),
            ..user(5, gpu)
        };
        intruders::note(&target, &reading(vec![holder]), &mut answer);
        taken(&answer.containers["own"].found)
    };
    assert_eq!(
        of("4", "4", Some("other"), 0),
        "GPU 0 is held by pid 5 (python) of ada in container other"
    );
    assert_ne!(of("4", "1", None, 2), "");
    assert_eq!(of("4", "1", Some("other"), 0), "");
    assert_eq!(of("4", "4", Some("sidecar"), 0), "");
    assert_eq!(of("16", "4", Some("other"), 2), "");
}

#[test]
fn two_containers_that_each_count_their_gpus_from_zero_do_not_intrude() {
    let job = |pids: &[u32], shown| {
        let variables = [
            ("env.NVIDIA_VISIBLE_DEVICES", shown),
            ("env.CUDA_VISIBLE_DEVICES", "0,1"),
        ];
        found(pids, None, &variables)
    };
    for (first, second) in [("0,1", "2,3"), ("void", "void")] {
        let jobs = vec![job(&[10, 11], first), job(&[20, 21], second)];
        let users = vec![user(10, 0), user(11, 1), user(20, 2), user(21, 3)];
        assert_eq!(on_host(&Target::default(), jobs, users), ["", ""]);
    }
    let jobs = vec![job(&[20, 21], "2,3")];
    let taken = on_host(&Target::default(), jobs, vec![user(9, 3)]);
    assert!(taken[0].starts_with("GPU 3 is held by pid 9"));
}
