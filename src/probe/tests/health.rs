//! The GPUs' further fields, the fabric manager's log and the memory cgroup.

use super::{host, read, whole_host};
use crate::model::Fact;
use crate::probe::View;

#[test]
fn each_gpu_gets_the_fields_that_its_driver_knows() {
    let information =
        |address| format!("/proc/driver/nvidia/gpus/{address}/information:Model: H100\n");
    let evidence = format!(
        "@ nvidia \n{}{}@ smi-fields name,driver_version,vbios_version,pci.bus_id,fabric.state,fabric.status,ecc.errors.uncorrected.volatile.total\n@ smi 0\n\
         H100, 570.1, 96.00, 00000000:0A:00.0, Completed, Success, [N/A]\n\
         H100, 570.1, 96.00, 00000001:0B:00.0, Completed, Insufficient Resources, [Unknown Error]\n",
        information("0000:0a:00.0"),
        information("0001:0b:00.0"),
    );
    let reading = whole_host("", "nvidia", "/sys/module/nvidia/version:570.1", &evidence);
    let [first, second] = [0, 1].map(|index| &reading.devices[index].facts);
    assert_eq!(first.value("gpu.fabric"), Some("Completed"));
    assert_eq!(
        second.value("gpu.fabric"),
        Some("failed: Insufficient Resources")
    );
    assert!(first.get("gpu.ecc_errors").is_absent() && !second.get("gpu.ecc_errors").is_known());
    assert!(!reading.host.lists("gpu.remapping"));
}

#[test]
fn only_errors_since_the_fabric_manager_s_last_start_count_and_a_fatal_one_first() {
    const START: &str = "Fabric Manager Log initializing at: 1/2/2026 03:04:05.678\n";
    let error = |text| format!("[Jan 02 2026 03:04:06] [ERROR] [tid 7] {text}\n");
    let gravest = |log: String| {
        host("", "", "", &format!("@ fabric-log /log\n{log}"))
            .get("fabric_manager.error")
            .clone()
    };
    assert!(gravest(error("fatal error 20034") + START).is_absent());
    let log = [
        error("old"),
        START.into(),
        error("fatal error 20034"),
        error("non-fatal error 12028"),
    ];
    assert_eq!(gravest(log.concat()).value(), Some("fatal error 20034"));
}

#[test]
fn kills_count_only_in_a_cgroup_of_the_job_s_own() {
    let kills = |path: &str, files: &str| {
        let evidence = format!(
            "@ processes 1\n/proc/7/status:Name:\tpython\n@ workload \n@ maps 7\n@ memory {path}\n{files}\n@ workload-end \n@ workloads \n@ end \n"
        );
        let facts = read(View::Host, &evidence).groups[0][0].facts.clone();
        ["memory.oom_kills", "memory.limit"].map(|key| Fact::number(facts.get(key)))
    };
    let job = "/system.slice/slurmstepd.scope/job_9";
    let files = format!(
        "{job}/step_1/memory.events:oom_kill 1\n{job}/step_1/memory.max:max\n{job}/memory.events:oom_kill 5\n{job}/memory.max:4096"
    );
    assert_eq!(
        kills(&format!("{job}/step_1/user/task_0"), &files),
        [Some(1), Some(4096)]
    );
    assert_eq!(
        kills("/user.slice/session-3.scope", "/x/memory.events:oom_kill 1"),
        [None, None]
    );
}
