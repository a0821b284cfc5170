//! A fault in one process or one port of a node is found and named. Each has a healthy twin.

use serde_json::{Value, json};

use crate::stage::{BOXES, edit, everywhere, job, on, train};
use crate::support::{Report, assert_has, audit, list, text};

const HEALTHY: &str = "box-0:ok box-1:ok box-2:ok";
const PORTS: &str = "/sys/class/infiniband";
const HALF_RATE: &str = "200 Gb/sec (4X HDR)";

/// The report's one warning or error, which must be about this rule or fact.
#[track_caller]
fn only_fault<'a>(report: &'a Report, subject: &'a str) -> &'a Value {
    let faults = report.faults();
    assert_eq!(faults.len(), 1, "{faults:#?}");
    assert_eq!(faults, report.findings(subject).collect::<Vec<_>>());
    faults[0]
}

fn assert_a_healthy_job_is_silent() {
    let _job = job("", [""; 3]);
    assert_eq!(audit(BOXES).statuses(), HEALTHY);
}

in_lab! {
    fn a_repeated_rank_in_a_node_s_second_worker_is_a_conflict() {
        assert_a_healthy_job_is_silent();
        // box-1 has ranks 2 and 5, and box-2 has 4 and 5: the repeat is in no node's first worker.
        let _job = job("", ["", "TRAIN_ODD=RANK=5", ""]);
        let report = audit(BOXES);
        let finding = only_fault(&report, "rank-conflict");
        assert_eq!(finding["nodes"], json!(["box-1", "box-2"]));
        assert_eq!(finding["ranks"], json!([5]));
    }

    fn one_worker_s_low_memlock_in_a_job_across_nodes_blames_that_rank_alone() {
        assert_a_healthy_job_is_silent();
        let _job = job("", ["", "TRAIN_MEMLOCK=65536", ""]);
        let report = audit(BOXES);
        let finding = only_fault(&report, "memlock-low");
        assert_eq!(finding["nodes"], json!(["box-1"]));
        assert_eq!(finding["ranks"], json!([3]));
    }

    fn one_worker_s_low_memlock_in_a_job_on_one_node_blames_that_rank_alone() {
        let launch = "TRAIN_WORKERS=2 MASTER_ADDR=localhost WORLD_SIZE=2";
        let _job = train("box-0", "setpriv --reuid guest", launch);
        let healthy = audit(BOXES);
        assert_eq!(healthy.statuses(), HEALTHY);

        let ranks = healthy.ranks("box-0");
        let second = ranks.iter().find(|process| process.own["rank"] == 1).unwrap();
        let lower = format!("prlimit --memlock=65536 --pid {}", second.own["pid"]);
        on("box-0", &format!("setpriv --reuid guest {lower}"));
        let report = audit(BOXES);
        let finding = only_fault(&report, "memlock-low");
        assert_eq!(finding["ranks"], json!([1]));
    }

    fn one_slow_port_beside_an_equally_slow_storage_port_is_named() {
        let add_storage_port = format!(
            "cp -a {PORTS}/mlx5_0 $f; echo MT_0000000223 >$f/board_id; echo '{HALF_RATE}' >$f/ports/1/rate"
        );
        let _storage = everywhere(|node| edit(node, &format!("{PORTS}/mlx5_8"), &add_storage_port));
        assert_eq!(audit(BOXES).statuses(), HEALTHY);

        let rate = format!("{PORTS}/mlx5_3/ports/1/rate");
        let _slow = edit("box-1", &rate, &format!("echo '{HALF_RATE}' >$f"));
        let report = audit(BOXES);
        let finding = only_fault(&report, "rdma.rate");
        assert_eq!(finding["nodes"], json!(["box-1"]));
        let message = text(&finding["message"]);
        assert_has(message, &["mlx5_3"]);
        assert!(!message.contains("mlx5_8"), "{message}");

        let devices = list(&report.node("box-1")["devices"]);
        let ports = devices.filter(|device| device["kind"] == "rdma_port");
        let ids: Vec<&str> = ports.map(|port| text(&port["id"])).collect();
        assert_eq!(ids, (0..9).map(|index| format!("mlx5_{index}/1")).collect::<Vec<_>>());
    }
}
