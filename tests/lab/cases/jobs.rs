//! Jobs, watches and rights, against the real API server.

use serde_json::{Value, json};

use crate::stage::{
    GOLDEN, TRIAL, Watch, afterwards, apply, kubeconfig, lab, llama_on, pod_spec, sh, start_pod,
    state_file, trial_namespace, wait_for_llama,
};
use crate::support::{PROJECT, Report, assert_has, audit, fact, list, text};

fn rules_of(report: &Report, job: &str) -> Vec<String> {
    let own = list(&report.0["findings"])
        .filter(|finding| finding["job"] == job && finding["scope"] == "job");
    own.map(|finding| text(&finding["checks"][0]).into())
        .collect()
}

fn merge(base: &mut Value, patch: &Value) {
    match patch.as_object().filter(|_| base.is_object()) {
        Some(fields) => fields
            .iter()
            .for_each(|(key, value)| merge(&mut base[key], value)),
        None => base.clone_from(patch),
    }
}

fn trial_job(name: &str, script: &str) -> Value {
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name, "namespace": "trial"}, "spec": {"template": {"spec": pod_spec(script)}}})
}

fn condition(kinds: &[&str]) -> Value {
    json!({"conditions": kinds.iter().map(|kind| json!({"type": kind, "status": "True"})).collect::<Vec<_>>()})
}

type Kind = (
    &'static str,
    &'static str,
    Value,
    Vec<(Value, &'static str)>,
);

/// Each kind's API version, name and spec, and statuses as its controller writes them, with the state that each means.
fn kinds() -> Vec<Kind> {
    let gpus = json!({"limits": {"nvidia.com/gpu": 8}});
    let template = json!({"spec": {"containers": [{"name": "main", "resources": gpus}]}});
    let replicas = json!({"replicas": 2, "template": template});
    let counts = |field: &str, ready: u32| json!({field: [{"name": "workers", "active": 1, "ready": ready, "succeeded": 1, "failed": 1}]});
    let kubeflow = || {
        vec![
            (condition(&["Created"]), "starting"),
            (condition(&["Created", "Running"]), "running"),
            (condition(&["Created", "Suspended"]), "suspended"),
            (condition(&["Running", "Succeeded"]), "finished"),
            (condition(&["Failed"]), "failed"),
        ]
    };
    let ray =
        |job: &str, deployment: &str| json!({"jobStatus": job, "jobDeploymentStatus": deployment});
    let volcano =
        |phase: &str| json!({"state": {"phase": phase}, "conditions": [{"status": phase}]});
    vec![
        (
            "jobset.x-k8s.io/v1alpha2",
            "JobSet",
            json!({"replicatedJobs": [{"replicas": 1, "template": {"spec": {"parallelism": 2, "template": template}}}]}),
            vec![
                (counts("replicatedJobsStatus", 0), "starting"),
                (counts("replicatedJobsStatus", 1), "running"),
                (condition(&["Suspended"]), "suspended"),
                (json!({"terminalState": "Completed"}), "finished"),
                (condition(&["Failed"]), "failed"),
            ],
        ),
        (
            "leaderworkerset.x-k8s.io/v1",
            "LeaderWorkerSet",
            json!({"replicas": 3, "leaderWorkerTemplate": {"size": 2, "workerTemplate": template}}),
            vec![
                (condition(&["Progressing"]), "starting"),
                (condition(&["Available", "UpdateInProgress"]), "running"),
            ],
        ),
        (
            "kubeflow.org/v1",
            "PyTorchJob",
            json!({"pytorchReplicaSpecs": {"Worker": replicas}}),
            kubeflow(),
        ),
        (
            "kubeflow.org/v2beta1",
            "MPIJob",
            json!({"mpiReplicaSpecs": {"Worker": replicas}}),
            kubeflow(),
        ),
        (
            "trainer.kubeflow.org/v1alpha1",
            "TrainJob",
            json!({"trainer": {"numNodes": 2, "resourcesPerNode": gpus}}),
            vec![
                (counts("jobsStatus", 1), "running"),
                (condition(&["Complete"]), "finished"),
                (condition(&["Failed"]), "failed"),
            ],
        ),
        (
            "ray.io/v1",
            "RayJob",
            json!({"rayClusterSpec": {"workerGroupSpecs": [replicas]}}),
            vec![
                (ray("", "Initializing"), "starting"),
                (ray("RUNNING", "Running"), "running"),
                (ray("RUNNING", "Suspending"), "stopping"),
                (ray("FAILED", "Complete"), "failed"),
                (ray("SUCCEEDED", "Complete"), "finished"),
            ],
        ),
        (
            "batch.volcano.sh/v1alpha1",
            "Job",
            json!({"tasks": [replicas]}),
            vec![
                (volcano("Pending"), "starting"),
                (volcano("Running"), "running"),
                (volcano("Completing"), "stopping"),
                (volcano("Completed"), "finished"),
                (volcano("Failed"), "failed"),
            ],
        ),
    ]
}

/// A CRD with the kind's real names and an open schema. Returns its resource.
pub fn install(api_version: &str, kind: &str) -> String {
    let ((group, version), plural) = (
        api_version.split_once('/').unwrap(),
        format!("{}s", kind.to_lowercase()),
    );
    let served = json!({"name": version, "served": true, "storage": true, "subresources": {"status": {}}, "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}});
    let name = format!("{plural}.{group}");
    apply(&json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": name},
        "spec": {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [served]}}).to_string());
    crate::support::wait_until("the CRD", || {
        sh(&format!(
            "kubectl get {name} >/dev/null 2>&1 && echo served || true"
        )) == "served"
    });
    name
}

/// A kubeconfig with the token of the service account that the manifests bind.
fn as_account(namespace: &str) -> tempfile::NamedTempFile {
    let mut config: Value = serde_json::from_str(&state_file("kubeconfig")).unwrap();
    config["users"][0]["user"]["token"] =
        sh(&format!("kubectl -n {namespace} create token goldiff")).into();
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, config.to_string()).unwrap();
    file
}

in_lab! {
    fn the_lab_s_jobs_have_their_states_and_their_bootstrap() {
        let report = audit("-w mega-[0-3],tpu-[0-1]");
        let (llama, queued) = (report.job("research/llama"), report.job("research/queued"));
        assert_eq!([&llama["state"], &llama["bootstrap"]["coordinator"], &queued["state"]], ["running", "llama-0.llama:55527", "starting"]);
        assert_eq!((&llama["bootstrap"]["process_count"], &llama["counts"]), (&4.into(), &json!({"running": 4})));
        assert_eq!(rules_of(&report, "research/gemma"), ["jax-headless-service", "jax-not-indexed", "jax-rbac"]);
        assert_has(text(&report.findings("job-unschedulable").next().unwrap()["message"]), &["can never fit", "asks for 16 GPUs; the largest node has 8", "Insufficient"]);
    }

    fn a_copy_of_gemma_made_with_the_printed_fixes_has_no_finding_of_its_own() {
        let (report, _namespace) = (audit("--job gemma"), trial_namespace());
        let mut copy = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "gemma", "namespace": "trial"}});
        let original: Value = serde_json::from_str(&sh("kubectl -n research get job gemma -o json")).unwrap();
        copy["spec"] = json!({"parallelism": 2, "completions": 2, "template": {"spec": original["spec"]["template"]["spec"]}});
        // The original holds the chips, so the copy takes none and is named by its container.
        copy["spec"]["template"]["spec"]["containers"][1]["resources"] = json!({});
        copy["spec"]["template"]["spec"]["affinity"] = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "kubernetes.io/hostname", "labelSelector": {}}]}});
        for finding in list(&report.0["findings"]).filter(|finding| finding["scope"] == "job") {
            assert_eq!(finding["severity"], "warning");
            for manifest in text(&finding["fix"]).split_once('\n').unwrap().1.replace("research", "trial").split("---\n") {
                if manifest.contains("kind: Job\n") {
                    merge(&mut copy, &serde_json::from_str(&sh(&format!("echo '{manifest}' | kubectl create --dry-run=client --validate=false -f - -o json"))).unwrap());
                } else {
                    apply(manifest);
                }
            }
        }
        apply(&copy.to_string());
        let is_read = |report: &Report| report.job("trial/gemma")["bootstrap"]["process_ids"].as_object().is_some_and(|ids| ids.len() == 2) && report.job("trial/gemma")["bootstrap"]["jax"] == true;
        let fixed = Watch::start("-n trial --workload-container jax -w tpu-[0-1] --refresh 1").until("the copy to run", is_read);
        assert_eq!((rules_of(&fixed, "trial/gemma"), &fixed.job("trial/gemma")["bootstrap"]["coordinator"]), (Vec::new(), &"gemma-0.gemma:55527".into()));
    }

    fn a_watch_shows_an_eviction_and_reads_the_replacement() {
        let (watch, pod) = (Watch::start(&format!("--job llama {GOLDEN} --refresh 1000")), llama_on("mega-1"));
        watch.until("a sweep", |_| true);
        sh(&format!("echo '{}' | kubectl create --raw /api/v1/namespaces/research/pods/{pod}/eviction -f -", json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}})));
        let evicted = watch.until("the preemption", |report| report.job("research/llama")["state"] == "preempted");
        assert_has(text(&evicted.findings("job-preempted").next().unwrap()["message"]), &["EvictionByEvictionAPI"]);
        watch.until("the replacement to be read", |report| {
            let replacement = list(&report.0["nodes"]).find(|node| node["name"] == "mega-1").map(|node| &node["workloads"][0]);
            report.job("research/llama")["state"] == "running" && replacement.is_some_and(|new| new["name"] != *pod && fact(new, "nccl.version") == "2.26.2")
        });
        wait_for_llama();
    }

    fn a_watch_shows_a_deleted_job_as_failed_a_finished_one_and_a_crash_loop() {
        let (_namespace, watch) = (trial_namespace(), Watch::start(&format!("{TRIAL} --refresh 1000")));
        watch.until("a sweep", |_| true);
        apply(&trial_job("doomed", "exec train").to_string());
        watch.until("it to run", |report| report.job("trial/doomed")["state"] == "running");
        sh("kubectl -n trial delete job doomed");
        watch.until("its failure", |report| report.job("trial/doomed")["reason"] == "deleted before it finished" && report.job("trial/doomed")["state"] == "failed");
        apply(&trial_job("brief", "true").to_string());
        watch.until("its end", |report| report.job("trial/brief")["state"] == "finished");
        let mut crashing = trial_job("crashing", "exit 7");
        crashing["spec"]["template"]["spec"]["restartPolicy"] = "OnFailure".into();
        apply(&crashing.to_string());
        let report = watch.until("its crash", |report| text(&report.job("trial/crashing")["reason"]).contains("last exit: Error (exit code 7)"));
        assert_eq!(fact(&report.job("trial/crashing")["members"][0], "image"), "lab.test/trainer:1");
    }

    fn a_watch_says_that_it_is_down_and_is_right_again_after_the_api_server_s_restart() {
        let _namespace = trial_namespace();
        start_pod("old", &pod_spec("exec train"));
        let watch = Watch::start(&format!("{TRIAL} --refresh 1000"));
        watch.until("a sweep", |report| report.workload("mega-1")["name"] == "old");
        sh(&format!("kill -STOP {}", watch.child.id()));
        sh(&format!("kill -KILL {}; {} revive apiserver", state_file("apiserver.pid"), lab()));
        crate::support::wait_until("the API server", || sh("kubectl get --raw /readyz || true") == "ok");
        // Deleted in the gap, and then the server restarts once more, so that the old resource version has expired.
        sh("kubectl -n trial delete pod old --force");
        sh(&format!("kill -KILL {}; kill -CONT {}", state_file("apiserver.pid"), watch.child.id()));
        let down = watch.until("the watch to be down", |report| report.0["degraded"].to_string().contains("watch down") && report.0["gaps"] != json!([]));
        assert_eq!(down.0["exit_code"], 3);
        sh(&format!("{} revive apiserver", lab()));
        watch.until("the report to be right", |report| report.0["degraded"] == json!([]) && report.workload("mega-1").is_null() && report.0["exit_code"] == 0);
        wait_for_llama();
    }

    fn every_kind_of_job_is_read_with_its_crd_installed_while_goldiff_watches() {
        let (_namespace, _crds) = (trial_namespace(), afterwards("kubectl delete crd --all"));
        let watch = Watch::start(&format!("{TRIAL} --refresh 1000"));
        watch.until("a sweep", |_| true);
        let resources: Vec<String> = kinds().iter().map(|(api_version, kind, ..)| install(api_version, kind)).collect();
        for ((api_version, kind, spec, statuses), resource) in kinds().into_iter().zip(resources) {
            let name = kind.to_lowercase();
            apply(&json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": "trial"}, "spec": spec}).to_string());
            for (status, state) in statuses {
                sh(&format!("kubectl -n trial patch {resource} {name} --subresource status --type json -p '{}'", json!([{"op": "add", "path": "/status", "value": status}])));
                let report = watch.until(&format!("{kind} to be {state}"), |report| report.job(&format!("trial/{name}"))["state"] == state);
                assert_eq!((&report.job(&format!("trial/{name}"))["kind"], &report.job(&format!("trial/{name}"))["size"]), (&kind.into(), &2.into()));
            }
        }
    }

    fn a_pod_belongs_to_its_topmost_owner_even_of_a_kind_that_goldiff_does_not_know() {
        let (_namespace, _crds, resource) = (trial_namespace(), afterwards("kubectl delete crd --all"), install("example.org/v1", "Experiment"));
        apply(&json!({"apiVersion": "example.org/v1", "kind": "Experiment", "metadata": {"name": "top", "namespace": "trial"}}).to_string());
        let uid = sh(&format!("kubectl -n trial patch {resource} top --subresource status --type merge -p '{{\"status\": {{\"phase\": \"Suspended\"}}}}' -o jsonpath={{.metadata.uid}}"));
        let mut job = trial_job("child", "exec train");
        job["metadata"]["ownerReferences"] = json!([{"apiVersion": "example.org/v1", "kind": "Experiment", "name": "top", "uid": uid, "controller": true}]);
        apply(&job.to_string());
        Watch::start(TRIAL).until("the pod to run", |report| !report.workload("mega-1").is_null());
        let report = audit(TRIAL);
        assert_eq!([&report.workload("mega-1")["job"], &report.job("trial/top")["kind"], &report.job("trial/top")["state"]], ["trial/top", "Experiment", "suspended"]);
    }

    fn goldiff_runs_under_exactly_each_manifest_s_role() {
        for (manifests, namespace, flags) in [
            ("reader", "goldiff", "--via ssh"),
            ("exec", "goldiff", "--via exec"),
            ("namespace", "research", "--via exec -n research"),
            ("reader debug-pod", "goldiff", "--via debug-pod --debug-image lab.test/pause:1 --debug-namespace goldiff"),
        ] {
            let files = manifests.split(' ').map(|name| format!("-f {PROJECT}/assets/rbac/{name}.yaml")).collect::<Vec<_>>().join(" ");
            sh(&format!("kubectl apply -n {namespace} {files}"));
            let _rights = afterwards(&format!("kubectl delete -n {namespace} --ignore-not-found clusterrolebinding/goldiff-reader clusterrolebinding/goldiff-exec rolebinding/goldiff rolebinding/goldiff-debug-pod"));
            let config = as_account(namespace);
            let report = Watch::start(&format!("-w mega-[0-3],tpu-[0-1] {GOLDEN} {flags} --kubeconfig {}", config.path().display())).until("a sweep", |_| true);
            assert_has(&report.blames("mega-3"), &["nccl.version"]);
            assert_eq!((&report.0["degraded"], rules_of(&report, "research/gemma").len()), (&json!([]), 3), "{manifests}");
            assert!(list(&report.0["unchecked"]).all(|note| !text(&note["reason"]).contains("you lack") || manifests == "namespace"), "{}", report.0["unchecked"]);
        }
        assert_has(&audit(&format!("-w tpu-[0-1] --kubeconfig {}.viewer", kubeconfig())).0["unchecked"].to_string(), &["jax-rbac", "localsubjectaccessreviews"]);
    }

    fn pod_exec_works_with_the_token_of_a_credential_plugin() {
        let mut config: Value = serde_json::from_str(&state_file("kubeconfig")).unwrap();
        let user = &mut config["users"][0]["user"];
        let reply = json!({"status": {"token": user["token"]}}).to_string();
        *user = json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "echo", "args": [reply]}});
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, config.to_string()).unwrap();
        let report = audit(&format!("-w mega-0 --via exec --kubeconfig {}", file.path().display()));
        assert_eq!(fact(report.workload("mega-0"), "nccl.version"), "2.26.2");
    }

    fn a_failed_job_fails_the_gate_with_its_reason_only_when_it_is_named() {
        let _namespace = trial_namespace();
        let mut job = trial_job("broken", "exit 7");
        job["spec"]["backoffLimit"] = 0.into();
        apply(&job.to_string());
        sh("kubectl -n trial wait --for condition=Failed job/broken --timeout 60s");
        assert_eq!(audit(TRIAL).findings("job-failed").count(), 0);
        let named = audit(&format!("{TRIAL} --job broken"));
        assert_has(text(&named.findings("job-failed").next().unwrap()["message"]), &["BackoffLimitExceeded", "exit code 7"]);
        assert_eq!(named.0["exit_code"], 1);
    }
}
