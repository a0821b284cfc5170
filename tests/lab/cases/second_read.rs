//! What `why` reads of a node after its audit.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::field::stage_on;
use crate::stage::{BOXES, job, logged_on, on};
use crate::support::{Report, goldiff, list};

/// The report, and the nodes that were read whole a second time. `meanwhile` runs after the audit.
fn why<T>(meanwhile: impl FnOnce() -> T) -> (Report, Vec<String>) {
    let mut command = goldiff(&format!(
        "why process:box-0:29500 {BOXES} --sample 3 --json -v"
    ));
    let mut child = command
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
    (report, reads.collect())
}

in_lab! {
    fn why_reads_every_counter_twice_and_only_a_node_that_has_changed_whole() {
        let _rising = stage_on(&["box-1"], "rising $ib/mlx5_5/ports/1/counters/port_rcv_errors 50");
        let _job = job("", ["MASTER_PORT=29500"; 3]);
        let (report, read_again) = why(|| ());
        assert_eq!(read_again, [""; 0]);
        assert!(list(&report.0["nodes"]).all(|node| node["sampled_over"].as_f64() >= Some(3.0)));
        assert_eq!(report.findings("rdma-errors").next().unwrap()["nodes"][0], "box-1");

        let xid = "NVRM: Xid (PCI:0000:04:00): 79, pid=9, name=train, GPU has fallen off the bus.";
        let (report, read_again) = why(|| logged_on("box-2", xid));
        assert_eq!(read_again, ["box-2"]);
        assert_eq!(report.findings("gpu-xid").next().unwrap()["nodes"][0], "box-2");

        let (report, read_again) = why(|| on("box-0", "for pid in $(grep -lzx RANK=1 /proc/[0-9]*/environ | cut -d/ -f3); do kill $pid; done"));
        assert_eq!(read_again, ["box-0"]);
        assert_eq!(report.findings("rank-missing").next().unwrap()["ranks"][0], 1);
    }
}
