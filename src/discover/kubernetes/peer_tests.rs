//! Which pods are one job, and which nodes are alike.

use serde_json::{Value, json};

use super::tests::{holding, inventory, merged, node, pod, standing, status, store};
use crate::model::{Cohesion, JobState, Workload};

fn controlled_by(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"metadata": {"ownerReferences": [{"apiVersion": api_version, "kind": kind, "name": name, "uid": "1", "controller": true}]}})
}

fn bare(labels: &Value) -> Value {
    json!({"metadata": {"ownerReferences": [], "labels": labels}})
}

/// An object `middle` that the operator's object `top` controls.
fn under_operator(api_version: &str, kind: &str, spec: &Value) -> Value {
    let object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "middle", "namespace": "ns"}, "spec": spec});
    merged(object, &controlled_by("example.org/v1", "Inference", "top"))
}

/// Four nodes, each with one pod that `patch` changes by its index.
fn four_pods(patch: impl Fn(usize) -> Value) -> Vec<Value> {
    let on_its_node = |index: usize| {
        let name = format!("n{index}");
        let placed = pod(&format!("p{index}"), &json!({"spec": {"nodeName": name}}));
        [node(&name, &json!({})), merged(placed, &patch(index))]
    };
    (0..4).flat_map(on_its_node).collect()
}

fn workloads(objects: &[Value]) -> Vec<Workload> {
    let targets = inventory(&store(objects)).0.into_iter();
    targets.flat_map(|target| target.node.workloads).collect()
}

/// Each workload's job, and that job's nodes.
fn places(objects: &[Value]) -> Vec<String> {
    let place = |workload: Workload| {
        format!(
            "{} {}",
            workload.job.unwrap(),
            workload.facts.value("job.nodes").unwrap()
        )
    };
    workloads(objects).into_iter().map(place).collect()
}

#[test]
fn bare_pods_with_one_group_s_label_are_a_job_and_those_with_another_label_are_not() {
    for label in [
        "skypilot-cluster-name",
        "ray-cluster-name",
        "kueue.x-k8s.io/pod-group-name",
    ] {
        let pods = four_pods(|index| bare(&json!({label: if index < 3 { "a" } else { "b" }})));
        assert_eq!(places(&pods), ["ns/a 3", "ns/a 3", "ns/a 3", "ns/b 1"]);
    }
    let unrelated = four_pods(|_| bare(&json!({"app": "a"})));
    assert_eq!(
        places(&unrelated),
        ["ns/p0 1", "ns/p1 1", "ns/p2 1", "ns/p3 1"]
    );
}

#[test]
fn a_job_s_user_is_whom_a_label_or_an_annotation_names() {
    for (metadata, user) in [
        (json!({"labels": {"skypilot-user": "ada"}}), Some("ada")),
        (json!({"annotations": {"owner": "ada"}}), Some("ada")),
        (json!({"labels": {"app": "ada"}}), None),
    ] {
        let pods = four_pods(|_| json!({"metadata": metadata}));
        assert_eq!(inventory(&store(&pods)).1[0].user.as_deref(), user);
    }
}

#[test]
fn a_group_of_bare_pods_ends_with_its_pods_and_fails_with_one_that_is_not_replaced() {
    let state = |phases: [&str; 4], size: &str| {
        let pods = four_pods(|index| {
            let stated = json!({"metadata": {"annotations": {"kueue.x-k8s.io/pod-group-total-count": size}}, "status": {"phase": phases[index]}});
            merged(
                bare(&json!({"kueue.x-k8s.io/pod-group-name": "a"})),
                &stated,
            )
        });
        standing(&store(&pods)).0
    };
    assert_eq!(state(["Succeeded"; 4], "4"), JobState::Finished);
    assert_eq!(
        state(["Succeeded", "Running", "Running", "Running"], "4"),
        JobState::Running
    );
    assert_eq!(
        state(["Running", "Failed", "Running", "Running"], "4"),
        JobState::Failed
    );
    assert_eq!(
        state(["Running", "Failed", "Running", "Running"], "3"),
        JobState::Running
    );
}

#[test]
fn under_an_operator_the_object_that_makes_the_pods_says_whether_they_are_ranks() {
    for (api_version, kind, cohesion, place) in [
        ("apps/v1", "ReplicaSet", Cohesion::Replicas, "ns/top 1"),
        ("apps/v1", "StatefulSet", Cohesion::Unproven, "ns/top 1"),
        ("ray.io/v1", "RayCluster", Cohesion::Shared, "ns/top 1"),
        ("batch/v1", "Job", Cohesion::Ranks, "ns/top 4"),
    ] {
        let mut objects = four_pods(|_| controlled_by(api_version, kind, "middle"));
        objects.push(under_operator(api_version, kind, &json!({})));
        assert_eq!(places(&objects), [place; 4], "{kind}");
        assert_eq!(inventory(&store(&objects)).1[0].cohesion, cohesion);
    }
}

#[test]
fn slurmd_pods_and_a_ray_cluster_are_shared_but_a_ray_job_s_pods_are_its_ranks() {
    let cohesion = |objects: &[Value]| inventory(&store(objects)).1[0].cohesion;
    let slurmd = json!({"spec": {"containers": [holding("slurmd", "limits", "nvidia.com/gpu")]},
        "status": {"containerStatuses": [status("slurmd", &json!({"running": {}}))]}});
    let of_kruise = merged(
        controlled_by("apps.kruise.io/v1beta1", "StatefulSet", "worker"),
        &slurmd,
    );
    let of_ray = controlled_by("ray.io/v1", "RayCluster", "middle");
    for patch in [
        &controlled_by("slinky.slurm.net/v1beta1", "NodeSet", "gpu"),
        &of_kruise,
        &of_ray,
    ] {
        assert_eq!(cohesion(&four_pods(|_| patch.clone())), Cohesion::Shared);
    }
    let cluster = under_operator("ray.io/v1", "RayCluster", &json!({}));
    let mut of_job = four_pods(|_| of_ray.clone());
    of_job.push(merged(
        cluster,
        &controlled_by("ray.io/v1", "RayJob", "top"),
    ));
    assert_eq!(places(&of_job), ["ns/top 4"; 4]);
}

#[test]
fn a_leader_worker_set_under_an_operator_has_the_size_of_one_group() {
    let template = json!({"spec": {"containers": [holding("main", "limits", "nvidia.com/gpu")]}});
    let spec =
        json!({"replicas": 2, "leaderWorkerTemplate": {"size": 2, "workerTemplate": template}});
    let labels = json!({"metadata": {"labels": {"leaderworkerset.sigs.k8s.io/name": "middle"}}});
    let mut objects =
        four_pods(|_| merged(controlled_by("apps/v1", "StatefulSet", "middle-0"), &labels));
    objects.push(under_operator(
        "leaderworkerset.x-k8s.io/v1",
        "LeaderWorkerSet",
        &spec,
    ));
    assert_eq!(places(&objects), ["ns/top 2"; 4]);
}

#[test]
fn each_subgroup_and_each_replica_of_a_ray_group_is_a_slice() {
    let slices = |label: &str, group: Value| {
        let pods = four_pods(
            |index| json!({"metadata": {"labels": merged(group.clone(), &json!({label: (index / 2).to_string()}))}}),
        );
        workloads(&pods)
            .into_iter()
            .filter_map(|workload| workload.slice)
            .collect::<Vec<_>>()
    };
    let group = json!({"leaderworkerset.sigs.k8s.io/group-index": "3"});
    assert_eq!(
        slices("leaderworkerset.sigs.k8s.io/subgroup-index", group.clone()),
        ["3.0", "3.0", "3.1", "3.1"]
    );
    assert_eq!(slices("other", group), ["3"; 4]);
    assert_eq!(
        slices("ray.io/worker-group-replica-index", json!({})),
        ["0", "0", "1", "1"]
    );
}

#[test]
fn a_distribution_s_name_is_no_machine_type_and_each_cloud_s_pool_label_is_read() {
    let labelled = |label: &str, value: &str| {
        let patch = json!({"metadata": {"labels": {label: value}}, "status": {"capacity": {"nvidia.com/gpu": "8"}}});
        inventory(&store(&[node("n", &patch)])).0.remove(0).node
    };
    let type_of = |name| labelled("node.kubernetes.io/instance-type", name).machine_type;
    assert_eq!([type_of("k3s"), type_of("rke2")], [None, None]);
    assert_eq!(type_of("ml.p5.48xlarge").as_deref(), Some("ml.p5.48xlarge"));
    for label in [
        "nebius.com/node-group-id",
        "nebius.com/resource-preset",
        "compute.coreweave.com/node-pool",
        "sagemaker.amazonaws.com/instance-group-name",
        "alpha.eksctl.io/nodegroup-name",
    ] {
        assert_eq!(labelled(label, "a").pool.as_deref(), Some("a"));
    }
}
