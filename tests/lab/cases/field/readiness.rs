//! Nodes that were not ready for a job. Each test of a public report names it.

use serde_json::json;

use super::{assert_blames, assert_silent, stage_on};
use crate::stage::{
    BOXES, GOLDEN, Mend, TRIAL, fault, on, pod_spec, sh, start_pod, trial_namespace,
};
use crate::support::{assert_has, audit, fact, wait_until};

const ECC: &str = "for kind in volatile aggregate; do smi ecc.errors.uncorrected.$kind.total 0; done; smi remapped_rows.pending No; smi remapped_rows.failure No";

/// A process of the user `guest`, which `nvidia-smi` lists on GPU 3.
fn leftover(node: &str) -> (String, Mend) {
    let start = "setsid setpriv --reuid guest sleep 600 >/dev/null 2>&1 </dev/null & echo $!";
    let pid = on(node, start);
    let list = format!("mkdir /run/smi; echo '{pid}, 00000000:07:00.0' >/run/smi/compute-apps");
    let mend = fault(node, &list, &format!("kill {pid}; rm -r /run/smi"));
    (pid, mend)
}

in_lab! {
    // NVIDIA/gpu-operator#2511
    fn a_gpu_that_has_left_the_bus_is_named_by_its_address() {
        let lose = "rm -r $pci/0000:0b:00.0 /proc/driver/nvidia/gpus/0000:0b:00.0; smi fabric.state 'In Progress'";
        let script = format!("nvswitches; if [ $node = 2 ]; then {lose}; else fabric_manager; fi");
        assert_blames(&script, "box-2", "fabric-manager-down gpu-count", "0000:0b:00.0 is missing");
        assert_silent("nvswitches; fabric_manager");
    }

    // NVIDIA/gpu-operator#375
    fn a_fabric_manager_that_does_not_run_is_a_fault_where_there_are_switches() {
        assert_blames("nvswitches; [ $node = 2 ] || fabric_manager", "box-2", "fabric-manager-down", "not running");
        assert_silent(":");
    }

    fn a_gpu_outside_the_fabric_and_an_error_since_the_manager_s_start_are_named() {
        let running = "nvswitches; fabric_manager; log=/var/log/fabricmanager.log; keep $log";
        assert_blames(&format!("{running}; [ $node != 1 ] || smi fabric.state 'In Progress' 5"), "box-1", "fabric-unhealthy", "GPU 5 (0000:09:00.0)");
        let error = "echo '[Jul 23 2026 07:53:55] [ERROR] [tid 841] detected NVSwitch fatal error 20034 on fid 0' >>$log";
        let start = "echo 'Fabric Manager Log initializing at: 7/23/2026 07:00:00.000' >>$log";
        assert_blames(&format!("{running}; {error}; {start}; [ $node != 0 ] || {error}"), "box-0", "fabric-unhealthy", "error 20034");
    }

    fn a_job_across_one_nvlink_domain_needs_imex() {
        let rack = "smi fabric.clusterUuid 8a1f0c52-0000-4000-8000-000000000001";
        let channel = "devices nvidia-caps-imex-channels/channel0";
        assert_blames(&format!("{rack}; daemon nvidia-imex; if [ $node = 2 ]; then devices; else {channel}; fi; job"), "box-2", "fabric-manager-down", "no IMEX channel");
        assert_blames(&format!("{rack}; {channel}; [ $node = 1 ] || daemon nvidia-imex; job"), "box-1", "fabric-manager-down", "nvidia-imex");
        assert_silent(&format!("{rack}; job NCCL_MNNVL_ENABLE=0"));
    }

    // jade-hpc-gpu/jade-hpc-gpu.github.io#194
    fn uncorrected_memory_errors_name_their_gpu_on_a_driver_that_lacks_other_fields() {
        let old_driver = "put /run/smi/fabric.state.unknown; put /run/smi/remapped_rows.failure.unknown";
        let errors = "[ $node != 2 ] || smi ecc.errors.uncorrected.volatile.total 2 3";
        assert_blames(&format!("{ECC}; {old_driver}; {errors}"), "box-2", "gpu-memory", "GPU 3 (0000:07:00.0)");
        assert_silent(&format!("{ECC}; smi ecc.errors.uncorrected.aggregate.total 9 3; smi ecc.errors.corrected.volatile.total 4 5"));
    }

    // awslabs/awsome-distributed-ai#312
    fn a_rank_that_the_memory_limit_killed_is_named_by_every_route() {
        for (limit, expected) in [("128Mi", "oom-kill"), ("1Gi", "")] {
            let _namespace = trial_namespace();
            let mut spec = pod_spec("train & dd if=/dev/zero of=/dev/null bs=200M count=1; echo allocated; wait");
            spec["containers"][0]["resources"] = json!({"limits": {"memory": limit}});
            start_pod("hungry", &spec);
            wait_until("the allocation", || sh("kubectl -n trial logs hungry").contains("allocated"));
            for route in ["ssh", "exec"] {
                let report = audit(&format!("{TRIAL} --via {route}"));
                assert_eq!(report.blames("mega-1"), expected, "{limit} {route}");
                assert_ne!(fact(report.workload("mega-1"), "memory.limit"), "absent");
            }
        }
    }

    fn a_leftover_on_a_gpu_of_a_pod_or_a_slurm_job_is_named_with_its_pid_and_owner() {
        for (node, arguments) in [("mega-0", format!("--job llama {GOLDEN}")), ("hpc-0", "--orchestrator slurm".into())] {
            let (pid, _leftover) = leftover(node);
            let report = audit(&arguments);
            assert_eq!(report.blames(node), "device-held");
            let message = report.findings("device-held").next().unwrap()["message"].to_string();
            assert_has(&message, &["GPU 3", &format!("pid {pid} (sleep) of guest")]);

            on(node, "echo $(pgrep -nx train), 00000000:07:00.0 >/run/smi/compute-apps");
            assert_eq!(audit(&arguments).blames(node), "");
        }
    }

    fn a_leftover_on_a_tpu_chip_is_found_by_its_open_files() {
        let tpus = "rm -r /proc/driver/nvidia /sys/module/nvidia $pci/*; devices accel{0..3}
            for chip in 4 5 6 7; do pci_device 0000:00:0$chip.0 0x1ae0 0x005e 0xff0000; done
            job; spawn sh -c 'exec sleep inf 7</dev/accel2'; until [ -e /proc/$!/fd/7 ]; do sleep 0.02; done";
        let _staged = stage_on(&["box-0"], tpus);
        let report = audit(&BOXES.replace("[0-2]", "0"));
        assert_eq!(report.blames("box-0"), "device-held");
        assert_has(&report.0["causes"][0]["summary"].to_string(), &["TPU chip 2", "(sleep) of root"]);
    }
}
