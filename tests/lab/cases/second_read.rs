//! What `why` reads of a node after its audit.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::field::stage_on;
use crate::stage::{BOXES, edit, job, logged_on, on};
use crate::support::{Report, assert_has, fact, goldiff, list};

fn why<T>(meanwhile: impl FnOnce() -> T) -> (Report, String) {
    why_on_boxes("process:box-0:29500 --sample 4", meanwhile)
}

/// The report, and the nodes that were read whole a second time. `meanwhile` runs after the audit.
pub fn why_on_boxes<T>(arguments: &str, meanwhile: impl FnOnce() -> T) -> (Report, String) {
    let mut child = goldiff(&format!("why {arguments} {BOXES} --json -v"))
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let lines = BufReader::new(child.stderr.take().unwrap()).lines();
    let mut reads = lines.map(Result::unwrap).filter_map(|line| {
        let (_, rest) = line.split_once(" read node=\"")?;
        Some(rest.split_once('"')?.0.to_owned())
    });
    assert_eq!(reads.by_ref().take(3).count(), 3);
    let _staged = meanwhile();
    let output = child.wait_with_output().unwrap();
    let report = Report::parse(&String::from_utf8(output.stdout).unwrap()).unwrap();
    let mut read_again: Vec<String> = reads.collect();
    read_again.sort();
    (report, read_again.join(" "))
}

fn first_node_of(report: &Report, rule: &str) -> serde_json::Value {
    report.findings(rule).next().unwrap()["nodes"][0].clone()
}

in_lab! {
    fn why_reads_every_counter_twice_and_only_a_node_that_has_changed_whole() {
        let _rising = stage_on(&["box-1"], "rising $ib/mlx5_5/ports/1/counters/port_rcv_errors 50");
        let _job = job("", ["MASTER_PORT=29500"; 3]);
        let (report, read_again) = why(|| ());
        assert_eq!(read_again, "");
        assert!(list(&report.0["nodes"]).all(|node| node["sampled_over"].as_f64() >= Some(4.0)));
        assert_eq!(first_node_of(&report, "rdma-errors"), "box-1");

        let xid = "NVRM: Xid (PCI:0000:04:00): 79, pid=9, name=train, GPU has fallen off the bus.";
        let asks_for_a_reset = || edit("box-0", "/run/smi", "mkdir $f; echo Reset >$f/gpu_recovery_action.2");
        let (report, read_again) = why(|| [logged_on("box-2", xid), asks_for_a_reset()]);
        assert_eq!(read_again, "box-0 box-2");
        assert_eq!(first_node_of(&report, "gpu-xid"), "box-2");
        assert_has(&fact(report.node("box-0"), "gpu.recovery"), &["Reset"]);
    }

    fn why_reads_all_nodes_whole_again_if_a_rank_ends_or_is_missing() {
        let _job = job("", ["MASTER_PORT=29500"; 3]);
        let end_rank_1 = "kill $(grep -lzx RANK=1 /proc/[0-9]*/environ | cut -d/ -f3) || true";
        for meanwhile in [end_rank_1, ":"] {
            let (report, read_again) = why(|| on("box-0", meanwhile));
            assert_eq!(read_again, "box-0 box-1 box-2");
            assert_eq!(report.findings("rank-missing").next().unwrap()["ranks"][0], 1);
        }
    }
}
