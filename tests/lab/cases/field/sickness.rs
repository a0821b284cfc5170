//! Sick GPUs, links and hosts, each beside what healthy machines show.

use serde_json::json;

use super::{assert_blames, assert_silent, stage_on};
use crate::stage::{BOXES, GOLDEN, TRIAL, logged_on, pod_spec, sh, start_pod, trial_namespace};
use crate::support::{Report, assert_has, audit, list, run, text, wait_until};

const GPU: &str = "GPU 3 (0000:07:00.0)";

fn on_one(script: &str) -> String {
    format!("if [ $node = 1 ]; then {script}; fi")
}

fn xid(number: u32, rest: &str) -> String {
    format!("logged 'NVRM: Xid (PCI:0000:07:00): {number}, {rest}'")
}

fn first_cause(report: &Report) -> String {
    report.0["causes"][0].to_string()
}

in_lab! {
    fn one_sick_gpu_is_one_cause_with_its_rank_and_the_vendor_s_action() {
        let holder = "put /run/smi/compute-apps \"$(grep -lz ^RANK=3 /proc/[0-9]*/environ | cut -d/ -f3), 00000000:07:00.0\"";
        let traces = format!(
            "{holder}; {}; {}; smi ecc.errors.uncorrected.volatile.total 2 3; smi gpu_recovery_action Reset 3; smi nvlinks 0 3",
            xid(48, "pid=7, name=train, An uncorrectable double bit error"),
            xid(45, "pid=7, name=train, Ch 00000008"),
        );
        let report = assert_blames(&format!("job; {}", on_one(&traces)), "box-1", "gpu-memory gpu-needs-reset gpu-xid nvlink-down", GPU);
        let cause = &report.0["causes"][0];
        assert_eq!((&cause["kind"], &cause["ranks"]), (&json!("sick"), &json!([3])));
        assert_has(text(&cause["action"]), &["reset the GPU"]);
        assert_eq!(report.node("box-1")["events"][0]["device"], "0000:07:00.0");
    }

    fn what_healthy_machines_show_is_silent_and_other_lines_stay_on_the_node() {
        let script = format!(
            "job; nvswitches; fabric_manager; smi clocks_throttle_reasons.active 0x0000000000000004; smi ecc.errors.corrected.volatile.total 9
             logged 'audit: a private line'; logged 'NVRM: Xid (PCI:0000:07:00): 79, written by a program' 12
             {}",
            on_one(&format!(
                "smi pcie.link.gen.current 1; {}; {}; logged 'nvidia-nvswitch3: SXid (PCI:0000:83:00.0): 12028, Non-fatal, Link 32 egress error'",
                xid(13, "pid=7, name=): 79, x, Graphics Exception"),
                xid(31, "pid=7, name=train, MMU Fault"),
            )),
        );
        let report = assert_silent(&script);
        assert_eq!(list(&report.node("box-1")["events"]).count(), 3);
        assert!(!report.0.to_string().contains("private line"));
        assert_silent(&on_one("smi mig.mode.current Enabled; smi utilization.gpu [N/A]; smi remapped_rows.pending [N/A]; smi nvlinks 0"));
    }

    fn each_fault_of_a_gpu_or_a_switch_names_its_device() {
        for (script, rule, words) in [
            ("logged 'NVRM: GPU 0000:07:00.0: GPU has fallen off the bus.'", "gpu-xid", GPU),
            ("logged 'nvidia-nvswitch0: SXid (PCI:0000:80:00.0): 20034, Fatal, Link 30 LTSSM Fault Up'", "nvswitch-sxid", "NVSwitch 0000:80:00.0"),
            ("smi remapped_rows.failure Yes 3", "gpu-memory", GPU),
            ("smi gpu_recovery_action Reboot 3", "gpu-needs-reset", GPU),
            ("smi clocks_throttle_reasons.active 0x0000000000000048 3", "gpu-throttled", GPU),
            ("smi nvlinks 16 3", "nvlink-down", GPU),
            ("smi pcie.link.width.current 8 3", "pcie-degraded", GPU),
        ] {
            assert_blames(&on_one(script), "box-1", rule, words);
        }
        let slow = on_one("smi pcie.link.gen.current 3 3");
        assert_blames(&format!("smi utilization.gpu '100 %'; {slow}"), "box-1", "pcie-degraded", "generation 3");
    }

    fn an_old_driver_is_asked_for_its_remapped_rows_apart() {
        let old = "for field in remapped_rows.failure remapped_rows.pending fabric.state gpu_recovery_action; do put /run/smi/$field.unknown; done";
        let failure = on_one("smi remapped_rows.failure 1 3");
        assert_blames(&format!("{old}; {failure}"), "box-1", "gpu-memory", GPU);
        let report = assert_silent(&format!("{old}; smi remapped_rows.failure 0"));
        assert_eq!(report.node("box-1")["facts"]["gpu.remapping"]["value"], "ok");
    }

    fn a_failed_nic_and_failed_memory_of_the_host_are_named() {
        let nic = "mkdir $pci/0000:45:00.0; ln -s $pci/0000:45:00.0 $ib/mlx5_5/device
            logged \"mlx5_core 0000:45:00.0: poll_health:819:(pid 0): device's health compromised - reached miss count\"";
        assert_blames(&on_one(nic), "box-1", "host-hardware", "mlx5_5");
        assert_blames(&on_one("logged 'EDAC MC1: 1 UE memory read error on DIMM_A1'"), "box-1", "host-hardware", "memory");
        assert_silent(&on_one("logged 'EDAC MC1: 1 CE memory read error on DIMM_A1'"));
    }

    fn an_amd_gpu_s_and_a_tpu_s_faults_are_read_from_the_log() {
        let bare = "rm -r /proc/driver/nvidia /sys/module/nvidia $pci/*";
        let amd = format!("{bare}; put /sys/module/amdgpu/version 6.10.5; pci_device 0000:07:00.0 0x1002 0x74a1 0x120000");
        let errors = |kind| on_one(&format!("logged 'amdgpu 0000:07:00.0: amdgpu: 2 {kind} hardware errors detected in umc block'"));
        assert_blames(&format!("{amd}; {}", errors("uncorrectable")), "box-1", "gpu-memory", "0000:07:00.0");
        assert_silent(&format!("{amd}; {}", errors("correctable")));

        let kill = on_one("logged 'Memory cgroup out of memory: Killed process 77 (vbar_control_ag) total-vm:1kB'");
        assert_blames(&format!("{bare}; pci_device 0000:00:04.0 0x1ae0 0x006f 0xff0000; {kill}"), "box-1", "host-hardware", "TPU");
    }

    fn a_rising_counter_needs_a_sample_and_replays_to_the_same_findings() {
        let sampled = format!("{BOXES} --sample 1");
        assert_eq!(audit(&sampled).0["exit_code"], 0);

        let _staged = stage_on(&["box-1"], "rising $ib/mlx5_5/ports/1/counters/port_rcv_errors 50");
        let once = audit(BOXES);
        assert_eq!(once.0["exit_code"], 0);
        assert_has(&once.0["unchecked"].to_string(), &["rdma-errors", "--sample"]);

        let live = audit(&sampled);
        assert_eq!(live.statuses(), "box-0:ok box-1:drift box-2:ok");
        assert_has(&first_cause(&live), &["port_rcv_errors", "mlx5_5/1"]);
        let saved = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&saved, live.0.to_string()).unwrap();
        let replayed = audit(&format!("--from {}", saved.path().display()));
        assert_eq!(replayed.0["findings"], live.0["findings"]);
    }

    fn a_port_whose_firmware_refuses_to_count_is_left_alone() {
        let _staged = stage_on(&["box-1"], "mkdir $pci/0000:45:00.0; ln -s $pci/0000:45:00.0 $ib/mlx5_5/device
            logged 'mlx5_core 0000:45:00.0: mlx5_cmd_out_err:838:(pid 9): ACCESS_REG(0x805) op_mod(0x1) failed'");
        let report = audit(&format!("{BOXES} --sample 1"));
        let counts = |id| list(&report.node("box-1")["devices"]).any(|it| it["id"] == id && it["counters"]["link_downed"] == 2);
        assert!(counts("mlx5_4/1") && !counts("mlx5_5/1"));
        assert_eq!(report.0["exit_code"], 0);
    }

    fn a_login_that_may_not_read_the_log_says_so_and_is_ok() {
        let _log = logged_on("mega-0", "NVRM: Xid (PCI:0000:07:00): 79, GPU has fallen off the bus.");
        let node = format!("-w mega-0 {GOLDEN}");
        let guest = audit(&format!("{node} --ssh-user guest"));
        assert_eq!(guest.statuses(), "mega-0:ok");
        assert_has(&guest.0["unchecked"].to_string(), &["gpu-xid", "may not read the kernel's log"]);
        assert_eq!(audit(&format!("{node} --ssh-user ops --sudo")).blames("mega-0"), "gpu-xid");
        assert_has(&run(&format!("--once {node}")).stdout, &["HEALTH", "**Xid 79**"]);
    }

    fn the_debug_pod_reads_the_log_and_exec_says_that_it_cannot() {
        let _log = logged_on("mega-0", "NVRM: Xid (PCI:0000:07:00): 95, Uncontained");
        let by = |route| audit(&format!("--job llama {GOLDEN} --via {route}"));
        assert_eq!(by("debug-pod --debug-image lab.test/pause:1").blames("mega-0"), "gpu-xid");
        assert_has(&by("exec").0["unchecked"].to_string(), &["gpu-xid"]);
    }

    fn a_kill_in_the_log_belongs_to_the_job_of_its_cgroup() {
        let id = sh("squeue -h --name mistral -o %i");
        for (job, expected) in [(id.as_str(), "oom-kill"), ("9999", "")] {
            let kill = format!("oom-kill:constraint=CONSTRAINT_MEMCG,task_memcg=/slurm/uid_2006/job_{job}/step_0,task=train,pid=7,uid=2006");
            let _log = logged_on("hpc-0", &kill);
            assert_eq!(audit("--orchestrator slurm").blames("hpc-0"), expected);
        }
    }

    fn a_full_disk_is_a_fault_only_where_the_job_writes() {
        let disk = "keep /scratch; mkdir /scratch; mount -t tmpfs -o size=4m tmpfs /scratch; undo umount -l /scratch";
        let fill = on_one("! cat /dev/zero >/scratch/filling 2>/dev/null");
        assert_blames(&format!("{disk}; exec 8>/scratch/checkpoint; job; {fill}"), "box-1", "disk-full", "/scratch");
        assert_silent(&format!("{disk}; job; {fill}"));
    }

    fn a_lost_file_server_is_named_until_it_answers() {
        let lost = "logged 'nfs: server store not responding, still trying'";
        assert_blames(&on_one(lost), "box-1", "mount-stuck", "store");
        assert_silent(&on_one(&format!("{lost}; logged 'nfs: server store OK'")));
    }

    fn a_container_that_its_cpu_quota_holds_back_is_told_of() {
        for (script, expected) in [("train & while :; do :; done", 1), ("exec train", 0)] {
            let _namespace = trial_namespace();
            let mut spec = pod_spec(script);
            spec["containers"][0]["resources"] = json!({"limits": {"cpu": "200m"}});
            start_pod("busy", &spec);
            wait_until("NCCL", || sh("kubectl -n trial logs busy").contains("ncclGetVersion"));
            let report = audit(&format!("{TRIAL} --via ssh --sample 2"));
            assert_eq!(report.findings("cpu-throttled").count(), expected, "{script}");
        }
    }
}
