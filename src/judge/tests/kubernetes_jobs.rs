//! `JobSet`s, `LeaderWorkerSet`s, failed jobs, and what JAX still asks Kubernetes.

use super::jobs::{jax, rules};
use crate::model::{
    Capacity, JobId, JobState, Launch, Permission, ServiceState, Snapshot, Unschedulable,
};
use crate::testing::{ABSENT, JOB, fleet, job};

/// Four pods of one rank each, in these slices.
fn sliced(slices: [&str; 4]) -> Snapshot {
    let mut fleet = job(4, 1);
    for (node, slice) in fleet.nodes.iter_mut().zip(slices) {
        node.workloads[0].slice = Some(slice.into());
    }
    fleet
}

fn named(fleet: Snapshot) -> Snapshot {
    Snapshot {
        focus: Some(fleet.jobs[0].id.clone()),
        ..fleet
    }
}

#[test]
fn one_world_over_several_jobs_of_a_job_set_is_checked_as_a_whole() {
    for slices in [["0", "1", "2", "3"], ["0", "0", "1", "1"]] {
        sliced(slices).judged().assert_silent();
        let repeated = sliced(slices).worker(2, &[("env.RANK", "1")]);
        assert_eq!(repeated.judged().alarms(), ["error rank-conflict n1,n2"]);
        let astray = sliced(slices).worker(3, &[("env.MASTER_ADDR", "other")]);
        assert_eq!(astray.judged().alarms(), ["error rank-conflict n3"]);
    }
}

#[test]
fn two_jobs_of_one_pod_that_name_different_coordinators_conflict() {
    let mut pair = sliced(["0", "1", "2", "3"]).ranks(&[("env.WORLD_SIZE", "2")]);
    pair.nodes.truncate(2);
    pair.jobs[0].launch = Some(Launch {
        job_set: Some("llama".into()),
        parallelism: 1,
        ..Launch::default()
    });
    pair.clone().judged().assert_silent();
    let astray = pair.worker(1, &[("env.MASTER_ADDR", "other")]);
    assert_eq!(astray.judged().exit_code, 1);
}

#[test]
fn slices_with_coordinators_of_their_own_are_separate_runs_even_while_one_lacks_its_leader() {
    let mut groups = sliced(["0", "0", "1", "1"])
        .workers_by("env.MASTER_ADDR", |rank, _| format!("leader-{}", rank / 2))
        .workers_by("env.RANK", |rank, _| (rank % 2).to_string())
        .ranks(&[("env.WORLD_SIZE", "2")]);
    groups.clone().judged().assert_silent();
    groups.nodes.remove(2);
    groups.judged().assert_silent();
}

#[test]
fn tpu_workers_are_numbered_within_their_slice_of_a_larger_world() {
    let numbered = || {
        sliced(["0.0", "0.0", "0.1", "0.1"])
            .workers_by("env.TPU_WORKER_ID", |rank, _| (rank % 2).to_string())
            .workers_by("env.TPU_WORKER_HOSTNAMES", |rank, _| {
                format!("a{0},b{0}", rank / 2)
            })
    };
    numbered().judged().assert_silent();
    let repeated = numbered().worker(3, &[("env.TPU_WORKER_ID", "0")]);
    assert_eq!(repeated.judged().alarms(), ["error rank-conflict n2,n3"]);
}

#[test]
fn a_failed_job_is_an_error_with_its_reason_only_where_it_is_named() {
    for id in [JOB, "slurm:7"] {
        let mut ended = fleet(1);
        ended.nodes.clear();
        ended.jobs[0].id = JobId::stored(id);
        ended.jobs[0].state = JobState::Finished;
        named(ended.clone()).judged().assert_silent();

        ended.jobs[0].state = JobState::Failed;
        ended.jobs[0].reason = Some("OUT_OF_MEMORY".into());
        assert!(ended.clone().judged().findings.is_empty());
        let report = named(ended).judged();
        assert_eq!(report.alarms(), ["error job-failed"]);
        assert!(
            report
                .about("job-failed")
                .message
                .contains("has failed: OUT_OF_MEMORY")
        );
    }
}

#[test]
fn a_job_that_selects_an_empty_pool_is_waiting_and_is_not_told_that_it_cannot_fit() {
    let mut waiting = fleet(1);
    waiting.jobs[0].unschedulable = Some(Unschedulable {
        message: "0/3 nodes are available".into(),
        capacity: Some(Capacity {
            resource: "nvidia.com/gpu".into(),
            asked: 8,
            largest: 0,
        }),
    });
    let report = waiting.judged();
    let finding = report.about("job-unschedulable");
    assert!(
        finding.message.contains("is waiting for a node") && finding.fix.contains("autoscaler")
    );
    report.assert_silent();
}

fn without_rights_or_service() -> Snapshot {
    jax(|launch| {
        launch.permission = Permission::Lacks(vec!["list pods".into()]);
        launch.service = ServiceState::Missing;
    })
}

#[test]
fn with_only_its_coordinator_named_jax_still_needs_its_rights_but_no_service() {
    let address = [("env.JAX_COORDINATOR_ADDRESS", "10.0.0.1:1234")];
    assert_eq!(
        rules(&without_rights_or_service().ranks(&address).judged()),
        ["jax-rbac"]
    );
    assert!(jax(|_| {}).ranks(&address).judged().findings.is_empty());
}

#[test]
fn without_the_kubernetes_package_that_is_the_only_cause_and_a_running_job_passes() {
    let mut lacking = without_rights_or_service().ranks(&[("python.kubernetes", ABSENT)]);
    let running = named(lacking.clone()).judged();
    assert_eq!(rules(&running), ["jax-kubernetes-package"]);
    running.assert_silent();
    lacking.jobs[0].restarting = true;
    assert_eq!(
        lacking.judged().alarms(),
        ["warning jax-kubernetes-package"]
    );
}

#[test]
fn jax_in_a_job_set_of_several_jobs_is_told_that_each_is_a_cluster_of_its_own() {
    let with_parallelism = |pods| {
        jax(|launch| {
            launch.job_set = Some("ranks".into());
            launch.parallelism = pods;
            launch.completions = Some(pods);
        })
    };
    assert_eq!(rules(&with_parallelism(1).judged()), ["jax-split-jobset"]);
    assert!(with_parallelism(2).judged().findings.is_empty());
}
