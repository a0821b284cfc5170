//! The routes that need no SSH.

use serde_json::json;

use crate::stage::{
    GOLDEN, Watch, afterwards, hold_mistral, logins, on, pod_spec, sh, start_pod, trial_namespace,
};
use crate::support::{assert_has, audit, fact, run, wait_until};

const DEBUG_POD: &str = "--via debug-pod --debug-image lab.test/pause:1";

fn debug_objects() -> String {
    sh("kubectl get jobs,daemonsets,pods -A -l app.kubernetes.io/managed-by=goldiff -o name")
}

in_lab! {
    fn srun_finds_what_ssh_finds_without_a_login_and_leaves_the_job_alone() {
        let (nodes, by_ssh) = (["hpc-0", "hpc-1", "hpc-2"], audit("--orchestrator slurm"));
        let (logins_before, steps) = (nodes.map(logins), sh("squeue -h -s -o %i"));
        let by_srun = audit("--via srun");
        assert_eq!((&by_srun.0["findings"], by_srun.statuses()), (&by_ssh.0["findings"], by_ssh.statuses()));
        assert_eq!(nodes.map(logins), logins_before);
        wait_until("the step to end", || sh("squeue -h -s -o %i") == steps);
    }

    fn srun_takes_a_short_allocation_on_idle_nodes_and_does_not_wait_for_a_drained_one() {
        let _held = hold_mistral();
        let _drain = afterwards("scontrol update NodeName=hpc-1 State=RESUME");
        sh("scontrol update NodeName=hpc-1 State=DRAIN Reason=test");
        let report = audit("--via srun");
        assert_eq!(report.statuses(), "hpc-0:ok hpc-1:unknown hpc-2:drift");
        assert_has(&report.trouble("hpc-1"), &["Slurm starts no job on this node"]);
        wait_until("the allocation to end", || sh("squeue -h -n goldiff").is_empty());
    }

    fn a_debug_pod_finds_what_ssh_finds_without_a_login_and_is_deleted() {
        let (nodes, by_ssh) = (["mega-0", "mega-2", "mega-3", "tpu-1", "ultra-0"], audit(&format!("--via ssh {GOLDEN}")));
        let logins_before = nodes.map(logins);
        let run = run(&format!("--json {DEBUG_POD} {GOLDEN}"));
        assert_has(&run.stderr, &["creating Job and DaemonSet default/goldiff-"]);
        let report = run.report();
        assert_eq!((report.statuses(), nodes.map(|node| report.blames(node))), (by_ssh.statuses(), nodes.map(|node| by_ssh.blames(node))));
        assert_eq!(fact(report.workload("ultra-0"), "nccl.version"), "2.26.2");
        assert_eq!(nodes.map(logins), logins_before);
        wait_until("its objects to go", || debug_objects().is_empty());
    }

    fn a_debug_pod_runs_on_the_selected_nodes_only_and_goes_on_a_signal_or_by_itself_after_a_kill() {
        for signal in ["TERM", "KILL"] {
            let mut watch = Watch::start(&format!("{DEBUG_POD} -w mega-0"));
            watch.until("a sweep", |_| true);
            assert_eq!(sh("kubectl get pods -l app.kubernetes.io/managed-by=goldiff -o jsonpath='{.items[*].spec.nodeName}'"), "mega-0");
            sh(&format!("kill -{signal} {}", watch.child.id()));
            watch.child.wait().unwrap();
            if signal == "KILL" {
                // Its lease lasts a minute.
                std::thread::sleep(std::time::Duration::from_secs(30));
                assert!(!debug_objects().is_empty());
            }
            wait_until("its objects to go", || debug_objects().is_empty());
        }
    }

    fn a_refusal_by_pod_security_and_an_image_that_cannot_be_pulled_are_explained() {
        let _namespace = (trial_namespace(), afterwards("kubectl label ns trial pod-security.kubernetes.io/enforce-"));
        sh("kubectl label ns trial pod-security.kubernetes.io/enforce=baseline");
        assert_has(&audit(&format!("{DEBUG_POD} --debug-namespace trial -w mega-0")).trouble("mega-0"), &["Pod Security in namespace trial", "--debug-namespace"]);
        assert_has(&audit("--via debug-pod --debug-image lab.test/missing:1 -w mega-0").trouble("mega-0"), &["did not start", "--debug-image"]);
        wait_until("its objects to go", || debug_objects().is_empty());
    }

    fn without_ssh_an_idle_node_is_seen_from_its_device_plugin() {
        let _namespace = trial_namespace();
        let idle = || audit("-n trial -w mega-1 --via exec --golden tests/lab/cases/empty.toml");
        assert_has(&idle().trouble("mega-1"), &["no container that it could enter"]);
        let mut spec = pod_spec("sleep 1000");
        spec["containers"][0]["name"] = json!("nvidia-device-plugin");
        start_pod("plugin", &spec);
        let report = idle();
        assert_eq!((report.statuses().as_str(), fact(report.node("mega-1"), "gpu.count").as_str()), ("mega-1:ok", "8"));
        assert_eq!(on("mega-1", "pgrep -c -r Z || true"), "0");
    }
}
