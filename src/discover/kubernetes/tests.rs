//! Objects in, inventory out. The lab's tests do the same through a real API server.

use serde_json::{Value, json};

use super::feed::{Feed, Head, Resource};
use super::message::FeedEvent;
use super::store::Store;
use super::targets::{self, Sight};
use super::{jobs, kinds};
use crate::model::{Job, JobState, Target};

fn feed(object: &Value) -> Feed {
    let kind = object["kind"].as_str().unwrap();
    let resource = match kind {
        "Node" => Resource::Nodes,
        "Pod" => Resource::Pods,
        "ResourceClaim" => Resource::Claims("v1".into()),
        _ => Resource::Owners {
            group: object["apiVersion"]
                .as_str()
                .unwrap()
                .split('/')
                .next()
                .unwrap()
                .into(),
            version: "v1".into(),
            kind: kind.into(),
            plural: kind.into(),
        },
    };
    Feed {
        resource,
        namespace: None,
    }
}

pub(super) fn store(objects: &[Value]) -> Store {
    let mut store = Store::default();
    for object in objects {
        let feed = feed(object);
        let text = object.to_string();
        store.apply(
            &feed,
            FeedEvent::Changed(
                Head::of(&text).key(),
                feed.resource.trim(&text, Some("named")),
            ),
        );
    }
    store
}

fn delete(store: &mut Store, object: &Value) {
    store.apply(
        &feed(object),
        FeedEvent::Deleted(Head::of(&object.to_string()).key(), None),
    );
}

pub(super) fn inventory(store: &Store) -> (Vec<Target>, Vec<Job>) {
    let wanted = targets::accelerator_nodes(store);
    let jobs = jobs::assemble(store, |node| wanted.contains(node), true);
    let targets = targets::assemble(
        store,
        &jobs,
        &wanted,
        Sight {
            nodes: true,
            any_pods: true,
            all_pods: true,
        },
    );
    (
        targets.iter().map(|target| (**target).clone()).collect(),
        jobs.jobs,
    )
}

pub(super) fn merged(mut base: Value, patch: &Value) -> Value {
    for (key, value) in patch.as_object().unwrap() {
        base[key] = if base[key].is_object() && value.is_object() {
            merged(base[key].take(), value)
        } else {
            value.clone()
        };
    }
    base
}

pub(super) fn node(name: &str, patch: &Value) -> Value {
    merged(
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}}),
        patch,
    )
}

pub(super) fn holding(name: &str, side: &str, resource: &str) -> Value {
    json!({"name": name, "image": "trainer", "resources": {side: {resource: "1"}}})
}

pub(super) fn status(name: &str, state: &Value) -> Value {
    json!({"name": name, "image": "", "imageID": "", "ready": true, "restartCount": 0, "containerID": format!("containerd://{name}"), "state": state})
}

/// A running pod of the Job `train`, with one GPU.
pub(super) fn pod(name: &str, patch: &Value) -> Value {
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": "train", "uid": "1", "controller": true});
    let base = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "ns", "ownerReferences": [owner]},
        "spec": {"nodeName": "gpu", "containers": [holding("main", "limits", "nvidia.com/gpu")]},
        "status": {"phase": "Running", "containerStatuses": [status("main", &json!({"running": {}}))]}});
    merged(base, patch)
}

fn job(patch: &Value) -> Value {
    let spec = json!({"parallelism": 2, "template": {"spec": {"containers": [holding("main", "limits", "nvidia.com/gpu")]}}});
    merged(
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "train", "namespace": "ns"}, "spec": spec}),
        patch,
    )
}

pub(super) fn standing(store: &Store) -> (JobState, String) {
    let [job] = &inventory(store).1[..] else {
        panic!("not one job")
    };
    (job.state, job.reason.clone().unwrap_or_default())
}

#[test]
fn nodes_are_found_by_label_capacity_or_type_and_cpu_nodes_are_not() {
    let typed =
        |name: &str| json!({"metadata": {"labels": {"node.kubernetes.io/instance-type": name}}});
    let (targets, _) = inventory(&store(&[
        node(
            "by-capacity",
            &json!({"status": {"capacity": {"amd.com/gpu": "8"}}}),
        ),
        node(
            "by-label",
            &json!({"metadata": {"labels": {"cloud.google.com/gke-tpu-accelerator": "tpu7x"}}}),
        ),
        node("by-type", &typed("p5.48xlarge")),
        node("cpu", &typed("e2-standard-4")),
        node(
            "nic-only",
            &json!({"status": {"capacity": {"vpc.amazonaws.com/efa": "1"}}}),
        ),
    ]));
    assert_eq!(
        targets
            .iter()
            .map(|target| &target.node.name)
            .collect::<Vec<_>>(),
        ["by-capacity", "by-label", "by-type"]
    );
}

#[test]
fn a_pod_s_own_installer_is_not_its_node_s_and_its_daemon_may_come_from_a_mirror_or_the_node() {
    let google = "us-docker.pkg.dev/gce-ai-infra/gpudirect-tcpxo";
    let installer = json!({"name": "install", "image": format!("{google}/nccl-plugin-gpudirecttcpx-dev:v1.0.3")});
    let daemon = json!({"name": "rxdm", "image": "mirror.test/tcpgpudmarxd-dev:v1.0.9", "restartPolicy": "Always"});
    let releases = |pods: &[Value]| {
        let (targets, _) = inventory(&store(&[&[node("gpu", &json!({}))], pods].concat()));
        let node = &targets[0].node;
        assert!(node.facts.get("installer.version").is_absent());
        ["pod_installer.version", "sidecar.stack", "sidecar.version"]
            .map(|key| node.workloads[0].facts.value(key).unwrap_or("-"))
            .join(" ")
    };
    let with_both = pod(
        "p",
        &json!({"spec": {"initContainers": [installer, daemon]}}),
    );
    assert_eq!(releases(&[with_both]), "v1.0.3 tcpxo v1.0.9");
    let bare = || pod("p", &json!({}));
    assert_eq!(releases(&[bare()]), "- - -");
    let of_node = pod("d", &json!({"spec": {"containers": [daemon]}}));
    assert_eq!(releases(&[bare(), of_node]), "- tcpxo v1.0.9");
}

#[test]
fn every_container_that_holds_a_device_is_a_workload_and_no_sidecar_or_monitor_is() {
    let claiming = |name: &str| json!({"name": name, "resources": {"claims": [{"name": name}]}});
    let claim = |name: &str, driver: &str, admin: bool| json!({"kind": "ResourceClaim", "metadata": {"name": name, "namespace": "ns"}, "status": {"allocation": {"devices": {"results": [{"driver": driver, "adminAccess": admin}]}}}});
    let names = [
        "logs",
        "mig",
        "shared",
        "amd",
        "dra",
        "monitor",
        "nic",
        "tcpxo-daemon",
        "native",
        "init",
    ];
    let spec = json!({
        "containers": [{"name": "logs"}, holding("mig", "limits", "nvidia.com/mig-1g.5gb"), holding("shared", "requests", "nvidia.com/gpu.shared"),
            holding("amd", "limits", "amd.com/cpx_nps4"), claiming("dra"), claiming("monitor"), claiming("nic"), holding("tcpxo-daemon", "limits", "nvidia.com/gpu")],
        "initContainers": [merged(holding("native", "limits", "google.com/tpu"), &json!({"restartPolicy": "Always"})), holding("init", "limits", "nvidia.com/gpu")],
        "resourceClaims": (["dra", "monitor", "nic"].map(|name| json!({"name": name, "resourceClaimName": name})))});
    let pod = pod(
        "p",
        &json!({"spec": spec, "status": {"containerStatuses": names.map(|name| status(name, &json!({"running": {}})))}}),
    );
    let claims = [
        claim("dra", "gpu.nvidia.com", false),
        claim("monitor", "gpu.nvidia.com", true),
        claim("nic", "dra.net", false),
    ];
    let (targets, _) = inventory(&store(
        &[&[node("gpu", &json!({})), pod][..], &claims].concat(),
    ));
    let containers: Vec<&str> = targets[0]
        .access
        .containers()
        .iter()
        .map(|container| container.name.as_str())
        .collect();
    assert_eq!(containers, ["mig", "shared", "amd", "dra", "native"]);
}

#[test]
fn a_named_container_overrides_only_where_a_pod_has_it() {
    let both = json!({"spec": {"containers": [holding("main", "limits", "nvidia.com/gpu"), {"name": "named"}]},
        "status": {"containerStatuses": (["main", "named"].map(|name| status(name, &json!({"running": {}}))))}});
    let (targets, _) = inventory(&store(&[
        node("gpu", &json!({})),
        pod("a", &both),
        pod("b", &json!({})),
    ]));
    assert_eq!(
        targets[0]
            .access
            .containers()
            .iter()
            .map(|container| container.name.as_str())
            .collect::<Vec<_>>(),
        ["named", "main"]
    );
}

#[test]
fn a_pod_that_does_not_decode_costs_only_its_own_node() {
    let broken = pod(
        "bad",
        &json!({"spec": {"nodeName": "other", "priority": "high"}}),
    );
    let gpus = json!({"status": {"capacity": {"nvidia.com/gpu": "8"}}});
    let (targets, _) = inventory(&store(&[
        node("gpu", &gpus),
        node("other", &gpus),
        broken,
        pod("good", &json!({})),
    ]));
    assert_eq!(
        (
            targets[0].node.workloads.len(),
            targets[0].node.workloads_unknown.is_some()
        ),
        (1, false)
    );
    assert_eq!(
        targets[1].node.workloads_unknown.as_deref(),
        Some("pod ns/bad could not be decoded")
    );
}

#[test]
fn one_finished_or_retried_pod_of_many_does_not_end_a_job() {
    let ended = |name, phase: &str| pod(name, &json!({"status": {"phase": phase}}));
    let counts = json!({"status": {"active": 1, "succeeded": 1, "failed": 1}});
    assert_eq!(
        standing(&store(&[
            job(&counts),
            ended("a", "Succeeded"),
            ended("b", "Failed"),
            pod("c", &json!({}))
        ]))
        .0,
        JobState::Running
    );
}

#[test]
fn a_job_is_starting_with_no_pod_while_it_pulls_and_while_it_crashes() {
    assert_eq!(standing(&store(&[job(&json!({}))])).0, JobState::Starting);
    let waiting = |reason: &str| status("main", &json!({"waiting": {"reason": reason}}));
    let with = |status: Value| {
        store(&[
            job(&json!({})),
            pod("a", &json!({})),
            pod("b", &json!({"status": {"containerStatuses": [status]}})),
        ])
    };
    assert_eq!(
        standing(&with(waiting("ContainerCreating"))),
        (JobState::Starting, "b: ContainerCreating".into())
    );
    let crashing = with(merged(
        waiting("CrashLoopBackOff"),
        &json!({"lastState": {"terminated": {"reason": "OOMKilled", "exitCode": 137}}}),
    ));
    assert_eq!(
        standing(&crashing).1,
        "b: CrashLoopBackOff; last exit: OOMKilled (exit code 137)"
    );
    let job = inventory(&crashing).1.remove(0);
    assert!(job.restarting && job.members[1].facts.value("image") == Some("trainer"));
}

#[test]
fn every_disruption_is_a_preemption_even_after_its_pod_has_gone() {
    for reason in [
        "PreemptionByScheduler",
        "EvictionByEvictionAPI",
        "TerminationByKubelet",
        "DeletionByTaintManager",
        "DeletionByPodGC",
    ] {
        let disrupted = |truth: &str| {
            pod(
                "b",
                &json!({"status": {"conditions": [{"type": "DisruptionTarget", "status": truth, "reason": reason}]}}),
            )
        };
        assert_eq!(
            standing(&store(&[
                job(&json!({})),
                pod("a", &json!({})),
                disrupted("False")
            ]))
            .0,
            JobState::Running
        );
        let mut store = store(&[job(&json!({})), pod("a", &json!({})), disrupted("True")]);
        delete(&mut store, &disrupted("True"));
        assert_eq!(
            standing(&store),
            (JobState::Preempted, format!("b: {reason}"))
        );
    }
}

#[test]
fn a_job_that_is_deleted_before_it_finished_has_failed_and_one_that_had_finished_just_goes() {
    let mut running = store(&[job(&json!({})), pod("a", &json!({}))]);
    delete(&mut running, &job(&json!({})));
    assert_eq!(
        standing(&running),
        (JobState::Failed, "deleted before it finished".into())
    );
    let mut finished = store(&[job(
        &json!({"status": {"conditions": [{"type": "Complete", "status": "True"}]}}),
    )]);
    delete(&mut finished, &job(&json!({})));
    assert!(inventory(&finished).1.is_empty());
}

#[test]
fn a_deleted_job_that_was_known_only_by_its_pods_is_still_shown_once_they_have_gone() {
    let containers = json!([{"name": "named", "image": "trainer"}]);
    let plain = job(&json!({"spec": {"template": {"spec": {"containers": containers}}}}));
    let its_pod = pod("a", &json!({}));
    for order in [[&plain, &its_pod], [&its_pod, &plain]] {
        let mut store = store(&[plain.clone(), its_pod.clone()]);
        for object in order {
            store.known_jobs = jobs::assemble(&store, |_| true, true).known_jobs;
            delete(&mut store, object);
        }
        assert_eq!(
            standing(&store),
            (JobState::Failed, "deleted before it finished".into())
        );
    }
    let mut never_a_job = store(std::slice::from_ref(&plain));
    never_a_job.known_jobs = jobs::assemble(&never_a_job, |_| true, true).known_jobs;
    delete(&mut never_a_job, &plain);
    assert!(inventory(&never_a_job).1.is_empty());
}

#[test]
fn a_pod_belongs_to_its_topmost_owner_but_not_to_a_cron_job() {
    let owned_by = |api: &str, kind: &str| json!({"metadata": {"ownerReferences": [{"apiVersion": api, "kind": kind, "name": "top", "controller": true}]}});
    let set = merged(
        json!({"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet", "metadata": {"name": "top", "namespace": "ns"}}),
        &owned_by("trainer.kubeflow.org/v1alpha1", "TrainJob"),
    );
    let kinds = |objects: &[Value]| {
        inventory(&store(objects))
            .1
            .iter()
            .map(|job| format!("{} {}", job.kind, job.id))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        kinds(&[
            set,
            job(&owned_by("jobset.x-k8s.io/v1alpha2", "JobSet")),
            pod("a", &json!({}))
        ]),
        ["TrainJob ns/top"]
    );
    assert_eq!(
        kinds(&[job(&owned_by("batch/v1", "CronJob")), pod("a", &json!({}))]),
        ["Job ns/train"]
    );
}

#[test]
fn an_unknown_kind_falls_back_on_its_phase_or_its_newest_true_condition() {
    let state =
        |status: Value| kinds::standing("example.org", "Run", &json!({"status": status})).state;
    let condition = |kind: &str, truth: &str, at: &str| json!({"type": kind, "status": truth, "lastTransitionTime": at});
    assert_eq!(state(json!({"phase": "Succeeded"})), JobState::Finished);
    assert_eq!(
        state(
            json!({"conditions": [condition("Failed", "True", "2"), condition("Running", "True", "1"), condition("Complete", "False", "3")]})
        ),
        JobState::Failed
    );
    assert_eq!(state(json!({"phase": "Pondering"})), JobState::Unknown);
}

#[test]
fn a_later_list_drops_what_was_deleted_in_the_gap() {
    let mut store = store(&[job(&json!({})), pod("a", &json!({}))]);
    let pods = feed(&pod("a", &json!({})));
    store.shelves.get_mut(&pods).unwrap().is_listed = true;
    store.apply(
        &pods,
        FeedEvent::Page {
            objects: Vec::new(),
            is_first: true,
            is_last: false,
        },
    );
    assert_eq!(store.pods().count(), 1);
    store.apply(
        &pods,
        FeedEvent::Page {
            objects: Vec::new(),
            is_first: false,
            is_last: true,
        },
    );
    assert_eq!(store.pods().count(), 0);
}

#[test]
fn a_container_that_exits_with_0_has_finished_only_if_it_is_not_started_again() {
    for (policy, state) in [
        ("Never", JobState::Finished),
        ("Always", JobState::Starting),
    ] {
        let ended = status("main", &json!({"terminated": {"exitCode": 0}}));
        let patch = json!({"metadata": {"ownerReferences": []}, "spec": {"restartPolicy": policy}, "status": {"containerStatuses": [ended]}});
        assert_eq!(standing(&store(&[pod("bare", &patch)])).0, state);
    }
}

/// A node, a pod of a Job on it, and that Job.
fn usual_objects() -> [Value; 3] {
    let ready = json!([{"type": "Ready", "status": "True"}]);
    let index = json!({"batch.kubernetes.io/job-completion-index": "1", "jobset.sigs.k8s.io/job-index": "2"});
    [
        node(
            "gpu",
            &json!({"spec": {"providerID": "gce://p/z/gpu"}, "status": {"capacity": {"nvidia.com/gpu": "8"}, "conditions": ready, "nodeInfo": {"osImage": "Ubuntu 22.04.5 LTS"}}}),
        ),
        pod("train-0", &json!({"metadata": {"labels": index}})),
        job(&json!({"status": {"active": 1}})),
    ]
}

proptest::proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn fuzzed_objects_give_each_workload_its_container(
        [node, pod, job] in usual_objects().map(|object| crate::fuzz::damaged_json(&object)),
    ) {
        let mut store = Store::default();
        for (usual, damaged) in usual_objects().iter().zip([node, pod, job]) {
            let feed = feed(usual);
let text = damaged.to_string();
            store.apply(&feed, FeedEvent::Changed(Head::of(&text).key(), feed.resource.trim(&text, None)));
        }
        for target in inventory(&store).0 {
            proptest::prop_assert_eq!(target.node.workloads.len(), target.access.containers().len());
        }
    }
}
