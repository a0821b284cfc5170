//! Pods whose owners do not say whether they work together.

use super::regroup_pods;
use crate::model::{Cohesion, Job, JobId, JobState, Member, Selection, Snapshot};
use crate::testing::{ABSENT, job};

const ODD_NCCL: &[(&str, &str)] = &[("nccl.version", "2.25.1")];

/// Four pods of two ranks that meet at `llama-0`, as Kubernetes lists them under owners of this kind.
fn owned_by(kind: &str) -> Snapshot {
    let mut fleet = job(4, 2).ranks(&[("job.nodes", "1"), ("devices.held", "2")]);
    let template = Job {
        kind: kind.into(),
        cohesion: Cohesion::of_kind(kind),
        size: 1,
        ..fleet.jobs.remove(0)
    };
    for node in &mut fleet.nodes {
        let workload = &mut node.workloads[0];
        let name = if kind == "Pod" {
            &workload.name
        } else {
            &template.name
        };
        let id = JobId::kubernetes("research", name);
        if fleet.jobs.last().is_none_or(|last| last.id != id) {
            fleet.jobs.push(Job {
                id: id.clone(),
                name: name.clone(),
                ..template.clone()
            });
        }
        fleet.jobs.last_mut().unwrap().members.push(Member {
            name: workload.name.clone(),
            node: Some(node.name.clone()),
            state: JobState::Running,
            ..Member::default()
        });
        workload.job = Some(id);
    }
    fleet
}

/// The same pods as two runs of two pods, each with its own value of `variable`.
fn two_runs(kind: &str, variable: &str) -> Snapshot {
    owned_by(kind)
        .workers_by(variable, |rank, _| format!("1{}", rank / 4))
        .workers_by("env.RANK", |rank, _| (rank % 4).to_string())
        .ranks(&[("env.WORLD_SIZE", "4")])
}

fn regrouped(mut fleet: Snapshot) -> Snapshot {
    regroup_pods(&mut fleet);
    fleet
}

fn alarms(fleet: Snapshot) -> Vec<String> {
    regrouped(fleet).judged().alarms()
}

fn sizes(fleet: &Snapshot) -> Vec<u64> {
    let workloads = fleet.nodes.iter().flat_map(|node| &node.workloads);
    workloads
        .filter_map(|workload| workload.facts.get("job.nodes").number())
        .collect()
}

#[test]
fn pods_that_name_one_coordinator_are_one_job_with_its_size() {
    for kind in ["Pod", "StatefulSet"] {
        let fleet = regrouped(owned_by(kind));
        assert_eq!(sizes(&fleet), [4; 4]);
        let [job] = &fleet.jobs[..] else {
            panic!("{:?}", fleet.jobs)
        };
        assert_eq!((job.size, job.members.len()), (4, 4));
        assert_eq!(regrouped(fleet.clone()).jobs, fleet.jobs);
        fleet.judged().assert_silent();
        assert_eq!(
            alarms(owned_by(kind).rank(2, ODD_NCCL)),
            ["error nccl.version n2"]
        );
        assert_eq!(
            alarms(owned_by(kind).worker(5, &[("env.RANK", "3")])),
            ["error rank-conflict n1,n2"]
        );
    }
}

#[test]
fn a_saved_report_of_bare_pods_is_regrouped_too() {
    assert_eq!(
        alarms(owned_by("Pod").rank(2, ODD_NCCL).saved()),
        ["error nccl.version n2"]
    );
}

#[test]
fn bare_pods_on_loopback_in_worlds_of_one_or_in_other_namespaces_stay_apart() {
    let mut apart = owned_by("Pod");
    for (index, job) in apart.jobs.iter_mut().enumerate() {
        job.namespace = Some(format!("team-{index}"));
    }
    for fleet in [
        apart,
        owned_by("Pod").ranks(&[("env.MASTER_ADDR", "localhost")]),
        owned_by("Pod").ranks(&[("env.MASTER_ADDR", ABSENT)]),
        owned_by("Pod").ranks(&[("env.WORLD_SIZE", "1")]),
    ] {
        assert_eq!(regrouped(fleet).jobs.len(), 4);
    }
}

#[test]
fn replicas_that_each_meet_at_their_own_address_stay_replicas_and_are_still_compared() {
    let replicas = || {
        owned_by("StatefulSet")
            .workers_by("env.MASTER_ADDR", |rank, _| format!("10.0.0.{}", rank / 2))
            .workers_by("env.RANK", |_, local| local.to_string())
            .ranks(&[("env.WORLD_SIZE", "2")])
    };
    assert_eq!(sizes(&regrouped(replicas())), [1; 4]);
    regrouped(replicas()).judged().assert_silent();
    assert_eq!(
        alarms(replicas().rank(2, ODD_NCCL)),
        ["error nccl.version n2"]
    );
    assert_eq!(sizes(&regrouped(owned_by("Deployment"))), [1; 4]);
}

#[test]
fn a_pod_with_a_wrong_coordinator_is_a_conflict_and_rank_0_may_call_itself_localhost() {
    assert_eq!(
        alarms(owned_by("StatefulSet").rank(3, &[("env.MASTER_ADDR", "other")])),
        ["error rank-conflict n3"]
    );
    for kind in ["Pod", "StatefulSet"] {
        let fleet = regrouped(owned_by(kind).rank(0, &[("env.MASTER_ADDR", "localhost")]));
        assert_eq!((fleet.jobs.len(), sizes(&fleet)), (1, vec![4; 4]));
        fleet.judged().assert_silent();
    }
}

#[test]
fn pods_that_spell_one_coordinator_in_two_ways_are_one_job_without_a_conflict() {
    for kind in ["Pod", "StatefulSet"] {
        for (of_the_rest, of_pod_0) in [
            ("head", "head.research.svc.cluster.local"),
            ("10.0.0.1", "head"),
            ("10.0.0.1", "localhost"),
        ] {
            let pods = owned_by(kind).ranks(&[("env.MASTER_ADDR", of_the_rest)]);
            let pods = pods.rank(0, &[("env.MASTER_ADDR", of_pod_0)]);
            assert_eq!(sizes(&regrouped(pods.clone())), [4; 4], "{of_pod_0}");
            regrouped(pods.clone()).judged().assert_silent();
            assert_eq!(alarms(pods.rank(0, ODD_NCCL)), ["error nccl.version n0"]);
        }
    }
}

#[test]
fn a_bare_pod_of_later_ranks_that_calls_localhost_is_a_conflict() {
    let pods = owned_by("Pod").rank(3, &[("env.MASTER_ADDR", "localhost")]);
    assert_eq!(alarms(pods), ["error rank-conflict n3"]);
}

#[test]
fn the_runs_in_shared_pods_are_judged_each_by_itself() {
    for (kind, variable) in [
        ("NodeSet", "env.SLURM_JOB_ID"),
        ("RayCluster", "env.MASTER_ADDR"),
        ("StatefulSet", "env.MASTER_ADDR"),
    ] {
        let healthy = regrouped(two_runs(kind, variable).rank(2, ODD_NCCL).rank(3, ODD_NCCL));
        assert_eq!(sizes(&healthy), [2; 4]);
        healthy.judged().assert_silent();
        let conflicting = two_runs(kind, variable).worker(6, &[("env.RANK", "1")]);
        assert_eq!(alarms(conflicting), ["error rank-conflict n2,n3"]);
    }
}

#[test]
fn any_bare_pod_of_a_run_names_the_whole_run() {
    let listed = owned_by("Pod");
    let selection = Selection {
        job: Some("research/llama-2".into()),
        ..Selection::default()
    };
    let focus = selection.focus(&listed.jobs).unwrap();
    let to_read = focus.map(|focus| focus.with_possible_peers(&listed.jobs));
    assert!(
        listed
            .nodes
            .iter()
            .all(|node| selection.admits(node, to_read.as_ref()))
    );

    let mut read = regrouped(listed);
    selection.apply(&mut read).unwrap();
    assert_eq!(
        (read.focus.as_deref(), read.nodes.len()),
        (Some("research/llama-0"), 4)
    );
}
