//! The first line of a report on the lab's faults, with the shipped goldens.

use serde_json::{Value, json};

use crate::stage::{edit, sh};
use crate::support::{Report, assert_has, audit, list, run, text};

fn causes(report: &Report) -> Vec<&Value> {
    list(&report.0["causes"]).collect()
}

in_lab! {
    fn llama_s_first_cause_is_mega_3_and_what_all_its_nodes_share_comes_last() {
        let report = audit("--job research/llama");
        let causes = causes(&report);
        assert!(causes.len() <= 5, "{causes:?}");
        assert_eq!(causes[0]["nodes"], json!(["mega-3"]));
        assert_has(&causes[0]["findings"].to_string(), &["host/a3-megagpu-8g/nccl.version", "workload/research/llama/nccl.version"]);
        let last = causes.last().unwrap();
        assert_eq!((list(&last["nodes"]).count(), list(&last["findings"]).count()), (4, 17));

        let ticket = run("--job research/llama --once").stdout;
        let top: Vec<&str> = ticket.lines().take(10).collect();
        assert_has(&top.join("\n"), &["the host has no NCCL", "kubectl cordon mega-3", "research/llama"]);
        let line = run("--job research/llama -o line");
        assert_eq!((line.code, line.stdout.lines().count()), (1, 1));
        assert_has(&line.stdout, &["mega-3"]);
    }

    fn a_hung_nvidia_smi_comes_before_all_of_them() {
        let _hang = edit("mega-1", "/run/nvidia-smi-hangs", "touch $f");
        let report = audit("--job research/llama");
        let first = causes(&report)[0];
        assert_eq!(first["nodes"], json!(["mega-1"]));
        assert_has(text(&first["summary"]), &["nvidia-smi"]);
    }

    fn the_pin_of_jax_tells_which_of_two_hosts_has_the_wrong_libtpu() {
        let report = audit("-w tpu-[0-1]");
        let of_libtpu = causes(&report).into_iter().filter(|cause| text(&cause["summary"]).contains("libtpu"));
        assert_eq!(of_libtpu.map(|cause| &cause["nodes"]).collect::<Vec<_>>(), [&json!(["tpu-1"])]);
    }

    fn a_job_on_a_broken_node_is_not_ok() {
        assert_eq!(audit("--job serving/embedder").job("serving/embedder")["status"], "drift");
    }

    fn an_older_image_is_at_most_two_causes_against_a_captured_golden() {
        let file = tempfile::Builder::new().suffix(".toml").tempfile().unwrap();
        std::fs::write(&file, run("golden capture mega-0").stdout).unwrap();
        let report = audit(&format!("-w mega-2 --golden {}", file.path().display()));
        let causes = causes(&report);
        assert!(matches!(causes.len(), 1..=2), "{causes:?}");
        assert_has(text(&causes[0]["summary"]), &["550.90.07"]);
    }

    fn the_line_that_a_cause_offers_takes_its_node_out_of_service() {
        let report = audit("-w ultra-0");
        let _back = crate::stage::afterwards("kubectl uncordon ultra-0");
        sh(text(&causes(&report)[0]["command"]));
        let ticket = run("-w ultra-0 --once").stdout;
        assert_has(&ticket, &["It is out of service already."]);
        assert!(!ticket.contains("kubectl cordon"), "{ticket}");
    }
}
