//! A job in pods, whose conda environment is not activated.

use serde_json::{Value, json};

use super::compare::{RankSource, assert_matches};
use super::job::Placement;
use crate::stage::{GKE, Mend, afterwards, apply, on, sh, trial_namespace, wait_for_llama};
use crate::support::{Report, audit, wait_until};

/// Frees the GPUs that the lab's own job holds.
pub fn suspend_llama() -> Mend {
    let patch = |suspend: bool| {
        let change = json!({"spec": {"suspend": suspend}});
        format!("kubectl -n research patch job llama -p '{change}'")
    };
    let resume = afterwards(&patch(false));
    sh(&patch(true));
    wait_until("llama's pods to end", || {
        sh("kubectl -n research get pods -l job-name=llama -o name").is_empty()
    });
    resume
}

pub fn indexed_job(placement: &Placement, torchrun_s_arguments: &str) -> Value {
    let software = on("mega-0", "readlink /opt/software");
    let count = placement.nodes.len();
    let script = format!(
        ". {GKE}/lib64/nccl-env-profile.sh; \
         exec {software}/torch/bin/torchrun --nnodes {count} --nproc-per-node 2 {torchrun_s_arguments}"
    );
    // These nodes need their net plugin, which lies beside the driver. Gloo would not load it.
    let libraries = format!("/opt/nccl:{GKE}/lib64");
    let variables = [
        ("LD_LIBRARY_PATH", libraries.as_str()),
        ("LD_PRELOAD", "libnccl.so.2:libnccl-net.so"),
        ("NCCL_DEBUG", "WARN"),
        ("GLOO_SOCKET_IFNAME", "eth0"),
        ("OMP_NUM_THREADS", "1"),
        ("USER", "root"),
    ]
    .map(|(name, value)| json!({"name": name, "value": value}));

    // The image has little but a shell, so the rest comes from the node.
    let from_node = [
        ("software", software.as_str()),
        ("jobs", "/opt/jobs"),
        ("nccl", "/opt/nccl"),
        ("nvidia", GKE),
        ("glibc", "/lib/x86_64-linux-gnu"),
        ("state", "/run/job"),
    ];
    let mut volumes =
        vec![json!({"name": "shm", "emptyDir": {"medium": "Memory", "sizeLimit": "1Gi"}})];
    let mut mounts = vec![json!({"name": "shm", "mountPath": "/dev/shm"})];
    for (name, path) in from_node {
        volumes.push(json!({"name": name, "hostPath": {"path": path}}));
        mounts.push(json!({"name": name, "mountPath": path, "readOnly": name != "state"}));
    }

    let on_its_nodes =
        json!({"key": "kubernetes.io/hostname", "operator": "In", "values": placement.nodes});
    let pod = json!({
        "hostNetwork": true, "restartPolicy": "Never", "terminationGracePeriodSeconds": 0,
        "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {
            "nodeSelectorTerms": [{"matchExpressions": [on_its_nodes]}]}}},
        "volumes": volumes,
        "containers": [{
            "name": "trainer", "image": "lab.test/trainer:1", "command": ["sh", "-c", script],
            "env": variables, "volumeMounts": mounts,
            "resources": {"limits": {"nvidia.com/gpu": 8}}}]});
    json!({
        "apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "ddp", "namespace": "trial"},
        "spec": {
            "completionMode": "Indexed", "completions": count, "parallelism": count,
            "backoffLimit": 0, "template": {"spec": pod}}})
}

/// The node's kernel knows a rank's pid on the host and its pid in the pod as one process.
fn assert_host_pids_are_right(report: &Report, placement: &Placement) {
    for node in &placement.nodes {
        for process in report.ranks(node) {
            let host_pid = &process.own["host_pid"];
            let inner = on(
                node,
                &format!("awk '/^NSpid/ {{ print $NF }}' /proc/{host_pid}/status"),
            );
            assert_eq!(
                inner,
                process.own["pid"].to_string(),
                "{host_pid} on {node}"
            );
        }
    }
}

in_lab! {
    fn an_indexed_job_s_ranks_are_torchrun_s_by_every_route() {
        let suspension = suspend_llama();
        for placement in Placement::healthy_and_faulty("mega") {
            let _prepared = placement.prepare();
            let _namespace = trial_namespace();
            // The rendezvous hands out the ranks, so a pod's completion index is not one of them.
            let arguments = "--rdzv-backend c10d --rdzv-endpoint mega-0:29400 --rdzv-id lab \
                             /opt/jobs/train.py --loaders 1 >/run/job/log 2>&1";
            apply(&indexed_job(&placement, arguments).to_string());
            let ranks = placement.wait_for_ranks(2);
            for via in ["auto", "exec", "ssh"] {
                let nodes = placement.node_list();
                let golden = "--golden tests/lab/cases/empty.toml";
                let report = audit(&format!("-n trial -w {nodes} --via {via} {golden}"));
                assert_matches(&report, &placement, &ranks, RankSource::Environment);
                assert_eq!(report.workload("mega-0")["job"], "trial/ddp");
                if via == "ssh" {
                    assert_host_pids_are_right(&report, &placement);
                }
            }
        }
        drop(suspension);
        wait_for_llama();
    }
}
