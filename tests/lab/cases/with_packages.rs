//! What `assets/package` builds, where users would run it. `tests/lab/e2e` builds it beside the other tests.

use std::process::Command;

use crate::stage::{GOLDEN, Mend, afterwards, llama_on, sh, trial_namespace};
use crate::support::{Finish, PROJECT, assert_has, environment, wait_until};

fn package(pattern: &str) -> String {
    Command::new("flock")
        .args([&format!("{PROJECT}/target/dist.lock"), "true"])
        .finish();
    sh(&format!(
        "ls {PROJECT}/target/dist/{pattern} || {{ cat {PROJECT}/target/dist.log >&2; false; }}"
    ))
}

fn import_image(node: &str) {
    sh(&format!(
        "$LAB on {node} ctr -n k8s.io images import - <{}",
        package("*.oci.tar")
    ));
}

/// The lab's golden, as the manifests expect it.
fn goldens(namespace: &str) -> Mend {
    sh(&format!(
        "kubectl -n {namespace} create configmap goldens --from-file {PROJECT}/tests/lab/golden"
    ));
    afterwards(&format!("kubectl -n {namespace} delete configmap goldens"))
}

in_lab! {
    fn the_static_binary_runs_in_a_busybox_container() {
        let inside = format!("kubectl -n research exec -i {} -c trainer --", llama_on("mega-2"));
        let _remove = afterwards(&format!("{inside} rm /goldiff"));
        sh(&format!("{inside} sh -c 'cat >/goldiff; chmod +x /goldiff' <{}", package("goldiff")));
        let answer = sh(&format!("{inside} /goldiff get driver.version nccl.version --orchestrator local"));
        assert_has(&answer, &["550.90.07", "2.26.2"]);
    }

    fn the_wheel_installs_in_a_clean_virtualenv_and_audits_the_lab() {
        let folder = tempfile::tempdir().unwrap();
        let venv = folder.path().display();
        sh(&format!("python3 -m venv {venv}; {venv}/bin/pip install --no-index {}", package("*.whl")));
        let mut goldiff = Command::new(format!("{venv}/bin/goldiff"));
        goldiff.args(format!("--json --job llama {GOLDEN}").split(' ')).env_clear().envs(environment());
        assert_eq!(goldiff.finish().report().statuses(), "mega-0:ok mega-1:ok mega-2:drift mega-3:drift");
    }

    fn the_image_runs_as_the_cron_job() {
        import_image("mega-0");
        sh(&format!("kubectl apply -f {PROJECT}/assets/rbac/exec.yaml"));
        let _rights = afterwards("kubectl delete clusterrolebinding goldiff-exec");
        let _goldens = goldens("goldiff");
        let _jobs = afterwards("kubectl -n goldiff delete cronjobs,jobs --all");
        // The lab has no pod network and no Service addresses.
        let in_the_lab = r#".spec.template.spec |= . + {nodeName: "mega-0", hostNetwork: true} | .spec.template.spec.containers[0].env = [{name: "KUBERNETES_SERVICE_HOST", value: "10.77.0.1"}, {name: "KUBERNETES_SERVICE_PORT", value: "6443"}]"#;
        sh(&format!(
            "kubectl apply -f {PROJECT}/assets/cronjob.yaml
             kubectl -n goldiff create job now --from cronjob/goldiff --dry-run=client -o json | jq '{in_the_lab}' | kubectl apply -f -
             kubectl -n goldiff wait job/now --for condition=Failed --timeout 120s"
        ));
        let log = sh("kubectl -n goldiff logs job/now");
        assert!(log.starts_with("# goldiff: drift"), "{log}");
        assert_has(&log, &["in-cluster", "NCCL is 2.21.5"]);
    }

    fn the_init_container_holds_a_pod_back_on_a_bad_node_alone() {
        let (_namespace, _goldens) = (trial_namespace(), goldens("trial"));
        for node in ["mega-0", "mega-2"] {
            import_image(node);
            sh(&format!(
                "kubectl create -f {PROJECT}/assets/init-container.yaml --dry-run=client -o json |
                 jq '.metadata = {{name: \"{node}\", namespace: \"trial\"}} | .spec += {{nodeName: \"{node}\", hostNetwork: true, automountServiceAccountToken: false}}' | kubectl apply -f -"
            ));
        }
        let of_pods = |path: &str| sh(&format!("kubectl -n trial get pods mega-0 mega-2 -o jsonpath='{{.items[*].status.{path}}}'"));
        wait_until("the pods to end", || !of_pods("phase").contains("Pending") && !of_pods("phase").contains("Running"));
        let reason = of_pods("initContainerStatuses[0].state.terminated.message");
        assert_eq!(of_pods("phase"), "Succeeded Failed", "{reason}");
        assert_has(&reason, &["goldiff: mega-2", "550.90.07"]);
        assert!(!reason.contains("OS build"), "{reason}");
    }
}
