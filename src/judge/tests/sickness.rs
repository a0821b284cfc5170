//! Events and counters, where their age or their company decides. The lab stages each rule itself.

use std::sync::Arc;
use std::time::Duration;

use crate::model::kernel_log::Remedy;
use crate::model::vitals::{self, Sample};
use crate::model::{DeviceKind, Report, Severity, Snapshot, Topics, Vitals};
use crate::testing::{ABSENT, job};

const GPU: &str = "0000:07:00.0";

fn xid(number: u32, rest: &str) -> String {
    format!("NVRM: Xid (PCI:0000:07:00): {number}, {rest}")
}

impl Snapshot {
    /// Two readings, two seconds apart.
    fn counted(mut self, node: usize, owner: &str, name: &str, [before, now]: [i64; 2]) -> Self {
        self.topics = Topics::default();
        let vitals = Arc::make_mut(&mut self.nodes[node].vitals);
        vitals.set(owner, name, now);
        let (earlier, _) = vitals
            .earlier
            .get_or_insert((Sample::new(), Duration::from_secs(2)));
        earlier.entry(owner.into()).or_default().set(name, before);
        self
    }
}

/// Three nodes whose logs were read, each with one GPU that has this value of `key`.
fn with_gpus(key: &str, values: [&str; 3]) -> Snapshot {
    let fleet = job(3, 1).hosts(&[("kernel.log_read", "true")]);
    (0..3).fold(fleet, |fleet, node| {
        fleet.devices(node, DeviceKind::Gpu, key, &[(GPU, values[node])])
    })
}

fn well() -> Snapshot {
    with_gpus("gpu.ecc_errors", ["0"; 3])
}

fn health(report: &Report) -> Vec<&str> {
    let all = report.nodes.iter().filter_map(|node| node.health.as_ref());
    all.map(|health| health.words.as_str()).collect()
}

#[test]
fn a_hardware_xid_counts_for_a_day_and_then_only_while_the_gpu_shows_it() {
    let double_bit = xid(48, "An uncorrectable double bit error");
    let recent = well().logged(1, 23, &double_bit).judged();
    assert_eq!(recent.alarms(), ["error gpu-xid n1"]);
    assert_eq!(health(&recent), ["ok", "Xid 48", "ok"]);

    let old = well().logged(1, 25, &double_bit).judged();
    old.assert_silent();
    assert_eq!(old.about("gpu-xid").severity, Severity::Info);

    let still = with_gpus("gpu.ecc_errors", ["0", "2", "0"])
        .logged(1, 25, &double_bit)
        .judged();
    assert_eq!((still.alarms().len(), still.causes.len()), (2, 1));
}

#[test]
fn a_program_s_own_xid_and_a_recovery_that_is_over_are_no_alarm() {
    for number in [13, 31, 43, 45, 63, 999] {
        well()
            .logged(0, 0, &xid(number, "pid=7, name=python"))
            .judged()
            .assert_silent();
    }
    let asked = xid(
        154,
        "GPU recovery action changed from 0x0 (None) to 0x2 (Node Reboot Required)",
    );
    let over = xid(
        154,
        "GPU recovery action changed from 0x2 (Node Reboot Required) to 0x0 (None)",
    );
    assert!(
        well().logged(0, 1, &asked).judged().causes[0]
            .action
            .contains("reboot")
    );
    well()
        .logged(0, 1, &asked)
        .logged(0, 0, &over)
        .judged()
        .assert_silent();
}

#[test]
fn two_sick_nodes_are_two_causes_whose_ids_outlast_a_replay() {
    let sick = well()
        .logged(0, 0, &xid(79, "lost"))
        .logged(2, 0, &xid(79, "lost"));
    let ids = |report: Report| {
        report
            .causes
            .iter()
            .map(|it| it.id.clone())
            .collect::<Vec<_>>()
    };
    let live = ids(sick.clone().judged());
    assert_eq!((live.len(), &live), (2, &ids(sick.saved().judged())));
}

#[test]
fn a_lost_file_server_is_a_fault_until_it_is_back() {
    let lost = well().logged(2, 1, "nfs: server store not responding, still trying");
    assert_eq!(lost.clone().judged().alarms(), ["warning mount-stuck n2"]);
    let another = lost.clone().logged(2, 0, "nfs: server other OK");
    assert_eq!(another.judged().alarms().len(), 1);
    lost.logged(2, 0, "nfs: server store OK")
        .judged()
        .assert_silent();
}

fn with_ports() -> Snapshot {
    (0..3).fold(well(), |fleet, node| {
        let fleet = fleet.ports(node, &[("mlx5_0", "X", "400")]);
        fleet.counted(node, "mlx5_0/1", "link_downed", [7, 7])
    })
}

#[test]
fn a_counter_is_judged_by_its_rise_and_a_reset_is_none() {
    let with = |name, values| {
        with_ports()
            .counted(1, "mlx5_0/1", name, values)
            .saved()
            .judged()
    };
    assert_eq!(
        with("link_downed", [7, 8]).alarms(),
        ["error rdma-errors n1"]
    );
    assert_eq!(
        with("port_rcv_errors", [0, 21]).alarms(),
        ["warning rdma-errors n1"]
    );
    for (name, values) in [
        ("link_downed", [7, 0]),
        ("port_rcv_errors", [0, 20]),
        ("symbol_error", [900, 901]),
        ("rx_drops", [0, 100]),
    ] {
        with(name, values).assert_silent();
    }
}

#[test]
fn timeouts_on_several_nodes_blame_none_of_them() {
    let time_out =
        |fleet: Snapshot, node| fleet.counted(node, "mlx5_0/1", "local_ack_timeout_err", [0, 50]);
    assert_eq!(
        time_out(with_ports(), 0).judged().alarms(),
        ["warning rdma-errors n0"]
    );
    [0, 1]
        .into_iter()
        .fold(with_ports(), time_out)
        .judged()
        .assert_silent();
}

#[test]
fn readings_of_two_boots_are_never_compared() {
    let reading = |boot: &str, seconds, count| {
        let mut vitals = Vitals {
            boot_id: Some(boot.into()),
            uptime: Duration::from_secs(seconds),
            ..Vitals::default()
        };
        vitals.set("mlx5_0/1", "link_downed", count);
        vitals
    };
    for (boot, rise) in [("a", Some(3)), ("b", None)] {
        let mut later = reading(boot, 20, 4);
        later.follow(&reading("a", 10, 1));
        assert_eq!(later.rise("mlx5_0/1", "link_downed"), rise);
    }
}

#[test]
fn a_link_that_is_narrow_on_every_peer_is_the_slot_s() {
    with_gpus("pcie.width", ["8"; 3]).judged().assert_silent();
    let report = with_gpus("pcie.width", ["16", "8", "16"]).judged();
    assert_eq!(report.alarms(), ["warning pcie-degraded n1"]);
}

#[test]
fn throttling_of_the_cpu_is_judged_lately_where_that_is_known() {
    let id = well().nodes[0].workloads[0].id();
    let with = |throttled| {
        let fleet = well().counted(0, &id, vitals::CPU_PERIODS, [1000, 1020]);
        let report = fleet
            .counted(0, &id, vitals::CPU_THROTTLED_PERIODS, throttled)
            .judged();
        report
            .findings
            .iter()
            .any(|it| it.subject() == "cpu-throttled")
    };
    assert!(with([0, 6]) && !with([900, 905]));
}

#[test]
fn an_idle_gpu_s_narrow_link_is_a_fault_only_beside_a_wider_idle_one() {
    let with_use = |percent: [i64; 3]| {
        let fleet = with_gpus("pcie.width", ["16", "8", "16"]);
        let in_use = |fleet: Snapshot, node: usize| {
            fleet.counted(node, GPU, vitals::USE, [percent[node]; 2])
        };
        (0..3).fold(fleet, in_use).judged()
    };
    with_use([100, 0, 100]).assert_silent();
    for percent in [[0, 0, 100], [100; 3], [0, 100, 0]] {
        assert_eq!(with_use(percent).alarms(), ["warning pcie-degraded n1"]);
    }
}

#[test]
fn a_hardware_slowdown_that_only_the_later_of_two_reads_shows_is_none() {
    let with = |masks| {
        well()
            .counted(1, GPU, vitals::THROTTLE_REASONS, masks)
            .judged()
    };
    with([0x4, 0x8]).assert_silent();
    for masks in [[0x8, 0x8], [0x4, 0x48]] {
        assert_eq!(with(masks).alarms(), ["warning gpu-throttled n1"]);
    }
}

#[test]
fn a_cause_takes_the_remedy_that_goes_furthest() {
    let sick = with_gpus("gpu.ecc_errors", ["0", "2", "0"]).logged(1, 0, &xid(79, "lost"));
    let report = sick.judged();
    assert_eq!(report.causes.len(), 1);
    assert_eq!(report.causes[0].action, Remedy::Reboot.advice());
}

#[test]
fn a_library_that_does_not_fit_revives_no_old_xid() {
    let complaint = "exit 18: Failed to initialize NVML: Driver/library version mismatch";
    let fleet = well().host(1, &[("nvidia_smi.status", complaint)]);
    let report = fleet.logged(1, 700, &xid(119, "timeout")).judged();
    assert_eq!(report.about("gpu-xid").severity, Severity::Info);
}

#[test]
fn a_server_whose_mount_answers_is_back() {
    let with = |server| {
        let facts = [("mounts.silent", ABSENT), ("mounts.nfs_servers", server)];
        let lost = "nfs: server store not responding, timed out";
        well().hosts(&facts).logged(2, 1, lost).judged()
    };
    with("store").assert_silent();
    assert_eq!(with("other").alarms(), ["warning mount-stuck n2"]);
}

#[test]
fn a_kill_in_an_earlier_step_is_not_the_running_one_s() {
    let with = |step| {
        let kill = format!(
            "oom-kill:constraint=CONSTRAINT_MEMCG,task_memcg=/slurm/job_7/step_{step},task=a"
        );
        let running = well().ranks(&[("env.SLURM_JOB_ID", "7"), ("env.SLURM_STEP_ID", "5")]);
        running.logged(2, 1, &kill).judged()
    };
    with(0).assert_silent();
    assert_eq!(with(5).alarms(), ["warning oom-kill n2"]);
}
