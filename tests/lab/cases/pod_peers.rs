//! Which pods are each other's peers, where no Job says so.

use serde_json::{Value, json};

use crate::jobs::install;
use crate::stage::{Watch, afterwards, apply, pod_spec, sh, trial_namespace};
use crate::support::{Report, assert_has, audit, fact, list, text};

const TRIAL: &str =
    "-n trial --workload-container work -w mega-[0-1] --golden tests/lab/cases/empty.toml";

/// A pod that runs one of three ranks, which meet at one coordinator. With `ODD` it loads an older NCCL.
fn rank_spec(node: &str, setup: &str) -> Value {
    let mut spec = pod_spec(&format!(
        "export MASTER_ADDR=first WORLD_SIZE=3 {setup}; [ -z \"$ODD\" ] || export LD_LIBRARY_PATH=/old:$LD_LIBRARY_PATH; exec train"
    ));
    spec["nodeName"] = node.into();
    let old =
        json!({"name": "old", "hostPath": {"path": "/opt/software/nccl-2.21.5/nvidia/nccl/lib"}});
    spec["volumes"].as_array_mut().unwrap().push(old);
    let mounts = spec["containers"][0]["volumeMounts"]
        .as_array_mut()
        .unwrap();
    mounts.push(json!({"name": "old", "mountPath": "/old", "readOnly": true}));
    spec
}

/// Pod `pN` on mega-0 or mega-1, under an owner that no controller acts on.
fn start(index: usize, setup: &str, metadata: &Value) {
    let mut metadata = metadata.clone();
    metadata["name"] = format!("p{index}").into();
    metadata["namespace"] = "trial".into();
    let spec = rank_spec(&format!("mega-{}", index % 2), setup);
    apply(
        &json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}).to_string(),
    );
}

fn workloads(report: &Report) -> Vec<&Value> {
    list(&report.0["nodes"])
        .flat_map(|node| list(&node["workloads"]))
        .collect()
}

/// A report once so many pods have loaded NCCL.
fn with_ranks(count: usize) -> Report {
    let has_rank = |workload: &&Value| {
        !workload["pid"].is_null() && workload["facts"]["nccl.version"]["state"] == "present"
    };
    Watch::start(&format!("{TRIAL} --refresh 1")).until("the ranks", |report| {
        workloads(report).into_iter().filter(has_rank).count() == count
    })
}

/// Each workload's job, and that job's nodes.
fn places(report: &Report) -> Vec<String> {
    let place =
        |workload: &Value| format!("{} {}", text(&workload["job"]), fact(workload, "job.nodes"));
    workloads(report).into_iter().map(place).collect()
}

/// Creates an object in `trial`, and returns the metadata of what it controls.
fn owner(api_version: &str, kind: &str, name: &str, mut metadata: Value, spec: &Value) -> Value {
    metadata["name"] = name.into();
    metadata["namespace"] = "trial".into();
    apply(
        &json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
            .to_string(),
    );
    let uid = sh(&format!(
        "kubectl -n trial get {kind} {name} -o jsonpath={{.metadata.uid}}"
    ));
    json!({"ownerReferences": [{"apiVersion": api_version, "kind": kind, "name": name, "uid": uid, "controller": true}]})
}

/// The spec of a set that selects no pod, so that the test's pods stand for its own.
fn idle_set() -> Value {
    let labels = json!({"app": "set"});
    json!({"replicas": 3, "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "work", "image": "lab.test/trainer:1"}]}}})
}

in_lab! {
    fn bare_pods_of_one_rendezvous_are_a_job_in_which_an_odd_nccl_is_found() {
        let _namespace = trial_namespace();
        start(0, "RANK=0", &json!({}));
        start(1, "RANK=1", &json!({}));
        assert_eq!(with_ranks(2).findings("nccl.version").count(), 0);
        start(2, "RANK=2 ODD=1", &json!({}));
        assert_eq!(places(&with_ranks(3)), ["trial/p0 2"; 3]);

        let by_one_pod = audit(&format!("{TRIAL} --job trial/p1"));
        let finding = by_one_pod.findings("nccl.version").next().unwrap();
        assert_eq!([&finding["severity"], &finding["job"]], ["error", "trial/p0"]);
        assert_has(text(&finding["message"]), &["2.21.5", "2.26.2"]);
    }

    fn the_pods_of_a_stateful_set_are_ranks_and_the_same_pods_as_replicas_under_an_operator_are_not() {
        let _namespace = trial_namespace();
        let _sets = afterwards("kubectl -n trial delete statefulsets,deployments,replicasets --all; kubectl delete crd --all");
        let run_under = |metadata: &Value| {
            for (index, rank) in ["RANK=0", "RANK=1", "RANK=1"].into_iter().enumerate() {
                start(index, rank, metadata);
            }
            let report = with_ranks(3);
            sh("kubectl -n trial delete pods --all --grace-period=0 --force");
            report
        };
        let ranks = run_under(&owner("apps/v1", "StatefulSet", "set", json!({}), &idle_set()));
        assert_eq!(places(&ranks), ["trial/set 2"; 3]);
        assert_eq!(ranks.findings("rank-conflict").count(), 1);

        install("example.org/v1", "Inference");
        let of_operator = owner("example.org/v1", "Inference", "top", json!({}), &json!({}));
        let of_deployment = owner("apps/v1", "Deployment", "predictor", of_operator, &idle_set());
        let replicas = run_under(&owner("apps/v1", "ReplicaSet", "predictor-1", of_deployment, &idle_set()));
        assert_eq!(places(&replicas), ["trial/top 1"; 3]);
        assert_eq!(replicas.findings("rank-conflict").count(), 0);
    }

    fn the_rights_of_a_job_are_checked_where_only_its_processes_show_jax() {
        let _namespace = trial_namespace();
        let gemma: Value = serde_json::from_str(&sh("kubectl -n research get job gemma -o json")).unwrap();
        let mut spec = gemma["spec"]["template"]["spec"].clone();
        let container = &mut spec["containers"][1];
        container["name"] = "work".into();
        container["resources"] = json!({});
        container["env"].as_array_mut().unwrap().retain(|variable| variable["name"] != "JAX_PLATFORMS");
        spec["affinity"] = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "kubernetes.io/hostname", "labelSelector": {}}]}});
        apply(&json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "quiet", "namespace": "trial"},
            "spec": {"parallelism": 2, "completions": 2, "template": {"spec": spec}}}).to_string());
        let selection = "-n trial --workload-container work -w tpu-[0-1]";
        Watch::start(&format!("{selection} --refresh 1")).until("JAX", |report| report.job("trial/quiet")["bootstrap"]["jax"] == true);

        let report = audit(selection);
        assert_eq!(report.job("trial/quiet")["launch"]["names_jax"], false);
        assert_eq!(report.findings("jax-rbac").count(), 1);
    }
}
