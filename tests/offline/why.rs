//! `why` on saved files and on the demo.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;

use crate::support::{assert_has, run};

fn dump(is_waiting: bool) -> String {
    let entry = json!({"process_group": ["0", "default_pg"], "collective_seq_id": 7,
        "profiling_name": "nccl:all_reduce", "state": "scheduled"});
    let entries = if is_waiting { vec![entry] } else { vec![] };
    json!({"pg_config": {"0": {"desc": "default_pg", "ranks": "[0, 1, 2]"}}, "entries": entries})
        .to_string()
}

#[test]
fn a_folder_of_dumps_needs_no_cluster_and_a_hostile_one_costs_only_its_rank() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
    let command = format!("why --dumps {}", folder.path().display());
    run(&command).assert_refused(&["no file whose name ends in a rank"]);

    let proof = folder.path().join("proof");
    write(
        "trace_2",
        &format!("cos\nmkdir\n(S'{}'\ntR.", proof.display()),
    );
    run(&command).assert_refused(&["trace_2", "more than plain data"]);

    write("trace_0", &dump(true));
    write("trace_1.json", &dump(false));
    let answer = run(&format!("{command} --json"));
    let report = answer.report();
    assert_eq!(
        (answer.code, &report.0["causes"][0]["ranks"]),
        (1, &json!([1]))
    );
    assert_has(
        &report.0["unchecked"].to_string(),
        &["trace_2 was not read"],
    );
    assert!(!proof.exists());

    write("report.txt", &answer.stdout);
    let again = run(&format!(
        "--json --from {}/report.txt",
        folder.path().display()
    ));
    assert_eq!(again.report().0["causes"], report.0["causes"]);

    write("older_0", &dump(false));
    run(&command).assert_refused(&["both dumps of rank 0"]);
}

#[test]
fn a_saved_log_gives_its_first_cause_and_only_known_lines_enter_the_report() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("job.out");
    let command = format!("why --log {} --json", path.display());
    std::fs::write(&path, "my private prompt\r\n").unwrap();
    assert_eq!(run(&command).code, 3);

    let log = "my private prompt\r\n[rank1]: OSError: token=abc123 refused\r\n[rank0]: RuntimeError: Connection reset by peer\r\n";
    std::fs::write(&path, log).unwrap();
    let answer = run(&command);
    assert_eq!(
        answer.report().0["causes"][0]["summary"],
        "rank 1 failed first: OSError: token=*** refused"
    );
    assert!(!answer.stdout.contains("private prompt") && !answer.stdout.contains("abc123"));
    let brief = run(&format!("why --log {} -o brief", path.display())).stdout;
    assert!(
        brief.starts_with("goldiff: the saved job is in trouble, and rank 1 is to blame"),
        "{brief}"
    );
    assert!(brief.contains("\nno node read"), "{brief}");

    let rotated = folder.path().join("job.out.gz");
    let mut packed = GzEncoder::new(
        std::fs::File::create(&rotated).unwrap(),
        Compression::fast(),
    );
    packed.write_all(log.as_bytes()).unwrap();
    packed.finish().unwrap();
    assert_eq!(
        run(&format!("why --log {} -o brief", rotated.display())).stdout,
        brief
    );
}

#[test]
fn what_cannot_work_is_refused_before_any_node_is_touched() {
    assert_eq!(run("why").code, 2);
    run("why llama --stacks --py-spy /nowhere").assert_refused(&["/nowhere", "pip install py-spy"]);
    run("why --dumps /nowhere").assert_refused(&["/nowhere"]);
    run("why lama --demo").assert_refused(&["did you mean"]);
}

#[test]
fn the_demo_has_a_hung_job_and_its_first_line_is_the_answer() {
    let answer = run("why finetune --demo");
    let title = answer.stdout.lines().next().unwrap();
    assert_has(
        title,
        &["finetune", "is stalled, and rank 3 on hpc-1 is to blame"],
    );
    assert_has(&answer.stdout, &["data loader", "| **3** "]);
    assert_eq!(answer.code, 1);
}

#[test]
fn a_recorded_job_that_was_never_sampled_does_not_pass_for_moving() {
    let report = run("why llama --from tests/format-1/demo.json --json").report();
    assert_eq!(report.0["jobs"][0]["progress"], "unknown");
    assert_has(&report.0["unchecked"].to_string(), &["holds no samples"]);
}
