//! The first cause of a dead job, by its logs and its dumps.

use std::sync::Arc;

use super::hangs::{verdict, watched};
use crate::model::dumps::Dumps;
use crate::model::job_log::{self, Extent, JobLog};
use crate::model::{Inquiry, JobState, Snapshot};
use crate::probe::inquiry::{dumps, stacks};
use crate::testing::job;

const LOST: &str = "RuntimeError: [pair.cc:561] Connection closed by peer [10.0.0.2]:26522.";
const WAITED: &str = "[E1206 18:44:12.755 ProcessGroupNCCL.cpp:607] [Rank 0] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=7)";

fn log(node: Option<&str>, rank: Option<u32>, text: &str) -> JobLog {
    JobLog {
        name: "log".into(),
        node: node.map(Into::into),
        rank,
        is_previous: false,
        lines: job_log::excerpt(text.lines().map(|line| (None, line)), Extent::Known),
    }
}

fn dead_with(inquiry: Inquiry) -> Snapshot {
    let mut fleet = job(4, 2);
    fleet
        .nodes
        .iter_mut()
        .for_each(|node| node.workloads.clear());
    fleet.focus = Some(fleet.jobs[0].id.clone());
    fleet.jobs[0].state = JobState::Failed;
    fleet.jobs[0].inquiry = Some(Arc::new(inquiry));
    fleet
}

fn dead(logs: Vec<JobLog>) -> Snapshot {
    dead_with(Inquiry {
        logs,
        ..Inquiry::default()
    })
}

/// What torchrun prints of its node, from each rank and its exit code. The first is its "root cause".
fn torchrun(host: &str, ends: &[(u32, i32)]) -> String {
    let block = |(rank, code): &(u32, i32)| {
        format!(
            "  host      : {host}\n  rank      : {rank} (local_rank: 0)\n  exitcode  : {code} (pid: 9{rank})\n"
        )
    };
    let blocks: String = ends.iter().map(block).collect();
    format!(
        "E1225 api.py:1007] failed (exitcode: 1) local_rank: 0 (pid: 1)\nChildFailedError: \n{blocks}"
    )
}

fn said_by(ranks: &[u32], line: &str) -> String {
    let lines: Vec<String> = ranks
        .iter()
        .map(|rank| format!("[rank{rank}]: {line}\n"))
        .collect();
    lines.concat()
}

#[test]
fn an_exception_is_the_cause_though_every_other_node_names_its_own() {
    let first = said_by(&[0, 1], LOST) + &torchrun("n0", &[(0, 1), (1, 1)]);
    let second = said_by(&[3], "torch.OutOfMemoryError: CUDA out of memory.")
        + &torchrun("n1", &[(3, 1), (2, -15)]);
    let by_node = dead(vec![
        log(Some("n0"), Some(0), &first),
        log(Some("n1"), Some(1), &second),
    ]);
    assert_eq!(verdict(by_node), "rank-died-first [3] n1");
    assert_eq!(
        verdict(dead(vec![log(None, None, &(first + &second))])),
        "rank-died-first [3] n1"
    );
}

#[test]
fn what_a_victim_raises_afterwards_is_no_cause() {
    let text = said_by(&[0], LOST)
        + &said_by(&[0], "AttributeError: no group")
        + &torchrun("n0", &[(0, 1), (1, -9)]);
    assert_eq!(
        verdict(dead(vec![log(None, None, &text)])),
        "rank-died-first [1] n0"
    );
}

#[test]
fn a_kill_by_the_launcher_is_no_cause() {
    let text = said_by(&[0], "KeyError: 'x'")
        + "Sending process 91 closing signal SIGTERM\n"
        + &torchrun("n0", &[(0, 1), (1, -9)]);
    assert_eq!(
        verdict(dead(vec![log(None, None, &text)])),
        "rank-died-first [0] n0"
    );
}

#[test]
fn a_cause_that_all_share_blames_nobody() {
    let text = said_by(&[0, 1, 2, 3], "FileNotFoundError: config.yaml");
    assert_eq!(
        verdict(dead(vec![log(None, None, &text)])),
        "rank-died-first []"
    );
}

#[test]
fn the_one_rank_that_logs_no_timeout_is_named_and_one_of_two_is_not() {
    let ends = torchrun("n0", &[(0, -6), (1, -6), (2, -15), (3, -6)]);
    let silent = |waiting: &[u32]| vec![log(None, None, &(said_by(waiting, WAITED) + &ends))];
    assert_eq!(verdict(dead(silent(&[0, 1, 3]))), "rank-died-first [2] n0");
    assert_eq!(verdict(dead(silent(&[0, 3]))), "rank-died-first []");
    let in_part = Inquiry {
        logs: silent(&[0, 1, 3]),
        lacks_logs: true,
        ..Inquiry::default()
    };
    assert_eq!(verdict(dead_with(in_part)), "rank-died-first []");
}

#[test]
fn a_rank_that_only_hears_of_the_timeout_with_nothing_enqueued_is_the_silent_one() {
    let told = |enqueued: u32| {
        format!(
            "Received a dump signal due to a collective timeout from  rank 0. Last enqueued NCCL work: {enqueued}, last completed NCCL work: 6."
        )
    };
    let text = said_by(&[0], WAITED) + &said_by(&[1, 3], &told(7)) + &said_by(&[2], &told(6));
    assert_eq!(
        verdict(dead(vec![log(None, None, &text)])),
        "rank-died-first [2]"
    );
}

#[test]
fn the_rank_that_notices_a_mismatch_is_not_blamed() {
    let text = "what(): [enforce fail at pair.cc:456] op.preamble.length <= op.nbytes. 8 vs 4\n"
        .to_owned()
        + &said_by(&[0, 2, 3], LOST)
        + &torchrun("n0", &[(1, -6)]);
    assert_eq!(
        verdict(dead(vec![log(None, None, &text)])),
        "rank-died-first []"
    );
}

#[test]
fn srun_names_a_killed_task_unless_the_job_was_ended_first() {
    let killed = "srun: error: n2: task 5: Killed\n";
    assert_eq!(
        verdict(dead(vec![log(None, None, killed)])),
        "rank-died-first [5] n2"
    );
    let limit = "slurmstepd-n0: error: *** JOB 7 ON n0 CANCELLED AT 2026-01-01T00:00:00 DUE TO TIME LIMIT ***\n";
    let report = dead(vec![log(None, None, &(limit.to_owned() + killed))]).judged();
    assert!(report.causes[0].ranks.is_empty() && report.causes[0].summary.contains("TIME LIMIT"));
}

#[test]
fn a_failed_node_is_to_be_looked_for_and_the_node_that_says_so_is_not_blamed() {
    let line = "slurmstepd: error: *** JOB 7 ON n0 CANCELLED AT 2026-01-01T00:00:00 DUE TO NODE FAILURE, SEE SLURMCTLD LOG FOR DETAILS ***\n";
    let report = dead(vec![log(None, None, line)]).judged();
    let cause = &report.causes[0];
    assert!(
        cause.nodes.is_empty() && cause.action.contains("sinfo -R"),
        "{cause:?}"
    );
}

#[test]
fn a_pod_that_ran_out_of_memory_is_its_rank() {
    let logs = vec![
        log(Some("n0"), Some(0), LOST),
        log(
            Some("n1"),
            Some(1),
            "kubernetes: container a ended: OOMKilled (exit code 137)",
        ),
    ];
    assert_eq!(verdict(dead(logs)), "rank-died-first [1] n1");
}

#[test]
fn megascale_s_verdict_is_quoted() {
    let text = "E0101 x] Megascale detects a hang that is likely caused by Bad TPU chips\n  Potential culprit workers: slice0-host3\n";
    let report = dead(vec![log(Some("n0"), Some(0), text)]).judged();
    assert!(
        report.causes[0]
            .summary
            .ends_with("Bad TPU chips Potential culprit workers: slice0-host3")
    );
}

#[test]
fn a_running_job_s_earlier_attempt_is_not_its_cause_and_an_uncaught_exception_is() {
    let hung_with = |text: String| {
        let mut fleet = watched(|_, _| ());
        Arc::make_mut(fleet.jobs[0].inquiry.as_mut().unwrap()).logs =
            vec![log(Some("n1"), None, &text)];
        verdict(fleet)
    };
    let raised = said_by(&[3], "ValueError: bad");
    assert_eq!(
        hung_with(raised.clone() + &torchrun("n1", &[(3, 1)])),
        "job-stalled []"
    );
    assert_eq!(
        hung_with("ValueError: caught and logged".into()),
        "job-stalled []"
    );
    assert_eq!(hung_with(raised), "rank-died-first [3] n1");
}

#[test]
fn a_traceback_from_the_program_s_top_names_a_process_that_hangs_on_its_way_out() {
    let raised_in = |function: &str| {
        let text = format!(
            "Traceback (most recent call last):\n  File \"a.py\", line 3, in {function}\nValueError: bad\n"
        );
        let mut fleet = watched(|_, _| ());
        Arc::make_mut(fleet.jobs[0].inquiry.as_mut().unwrap()).logs =
            vec![log(Some("n1"), Some(3), &text)];
        verdict(fleet)
    };
    assert_eq!(raised_in("<module>"), "rank-died-first [3] n1");
    assert_eq!(raised_in("retry"), "job-stalled []");
}

#[test]
fn one_rank_s_error_does_not_blame_the_rank_below_it() {
    assert_eq!(
        verdict(dead(vec![log(None, None, &said_by(&[1], LOST))])),
        "rank-died-first []"
    );
}

#[test]
fn an_earlier_attempt_s_error_is_not_the_cause() {
    let first =
        said_by(&[1], "torch.OutOfMemoryError: CUDA out of memory.") + &torchrun("n0", &[(1, 1)]);
    let second = said_by(&[0, 1, 3], WAITED) + &torchrun("n0", &[(0, -6), (2, -15)]);
    assert_eq!(
        verdict(dead(vec![log(None, None, &(first + &second))])),
        "rank-died-first [2] n0"
    );
}

#[test]
fn a_run_that_appends_to_a_log_is_told_from_the_one_before() {
    let raised = said_by(&[3], "RuntimeError: upload failed");
    let requeued = raised.clone()
        + "srun: error: n1: task 3: Exited with exit code 1\n"
        + &said_by(&[0], LOST)
        + "srun: error: n0: tasks 0-1: Exited with exit code 1\nsrun: error: n0: task 0: Segmentation fault\n";
    assert_eq!(
        verdict(dead(vec![log(None, None, &requeued)])),
        "rank-died-first [0] n0"
    );
    let again =
        raised + &torchrun("n1", &[(3, 1), (2, -15)]) + &torchrun("n1", &[(2, -11), (3, -15)]);
    for node in [Some("n1"), None] {
        assert_eq!(
            verdict(dead(vec![log(node, None, &again)])),
            "rank-died-first [2] n1"
        );
    }
}

#[test]
fn the_rank_that_outlives_its_victims_is_named_though_it_wakes() {
    let mut fleet = watched(|_, rank| rank.latest.as_mut().unwrap().wakes = 2);
    for workload in fleet.nodes.iter_mut().flat_map(|node| &mut node.workloads) {
        workload.processes.retain(|it| it.rank == Some(2));
    }
    let inquiry = Arc::make_mut(fleet.jobs[0].inquiry.as_mut().unwrap());
    inquiry.ranks.retain(|it| it.rank == Some(2));
    inquiry.logs = vec![log(None, None, &said_by(&[0, 1, 3, 4, 5, 6, 7], WAITED))];
    assert_eq!(verdict(fleet), "rank-died-first [2] n1");
}

#[test]
fn errors_that_were_caught_or_follow_a_cancel_are_no_cause() {
    let limit = "slurmstepd: error: *** JOB 7 ON n0 CANCELLED AT 2026-01-01T00:00:00 DUE TO TIME LIMIT ***\n";
    for text in [
        limit.to_owned() + &said_by(&[5], "ValueError: I/O on a closed file"),
        "3: OSError: [Errno 16] Device or resource busy: '.nfs0001'\n".to_owned() + limit,
        said_by(&[1], "WARNING: skipping a batch: CUDA out of memory") + &said_by(&[0, 1], WAITED),
    ] {
        assert_eq!(
            verdict(dead(vec![log(None, None, &text)])),
            "rank-died-first []",
            "{text}"
        );
    }
}

#[test]
fn the_cause_is_found_before_thousands_of_timeouts_and_errors_of_a_peer_s_memory() {
    let waiting: Vec<u32> = (2..4096).collect();
    let text = said_by(
        &[0],
        "RuntimeError: CUDA error: Invalid access of peer GPU memory over nvlink",
    ) + &said_by(
        &[1],
        "RuntimeError: CUDA error: uncorrectable ECC error encountered",
    ) + &said_by(&waiting, WAITED);
    assert_eq!(
        dead(vec![log(None, None, &text)]).judged().causes[0].ranks,
        [1]
    );
}

/// Each rank's entries in the default group of four, as their numbers, operations and states.
fn recorded(ranks: &[&[(u32, &str, &str)]]) -> Snapshot {
    let mut all = Dumps {
        are_all: true,
        ..Dumps::default()
    };
    for (rank, entries) in ranks.iter().enumerate() {
        let entry = |(number, operation, state): &(u32, &str, &str)| {
            serde_json::json!({"process_group": ["0", "default_pg"], "collective_seq_id": number,
                "profiling_name": format!("nccl:{operation}"), "state": state})
        };
        let dump = serde_json::json!({"pg_config": {"0": {"desc": "default_pg", "ranks": "[0, 1, 2, 3]"}},
            "entries": entries.iter().map(entry).collect::<Vec<_>>()});
        let pickle = serde_pickle::to_vec(&dump, serde_pickle::SerOptions::new()).unwrap();
        dumps::add(&mut all, &format!("trace_{rank}"), &pickle, None).unwrap();
    }
    dead_with(Inquiry {
        dumps: all,
        ..Inquiry::default()
    })
}

#[test]
fn dumps_name_the_rank_that_is_absent_behind_elsewhere_or_without_one() {
    let done = (6, "all_reduce", "completed");
    let waiting = &[done, (7, "all_reduce", "scheduled")][..];
    let with = |odd: &[(u32, &str, &str)]| verdict(recorded(&[waiting, odd, waiting, waiting]));
    assert_eq!(with(&[done]), "rank-stalled [1]");
    assert_eq!(with(&[(6, "all_reduce", "started")]), "rank-stalled [1]");
    let elsewhere = [done, (7, "broadcast", "scheduled")];
    assert_eq!(
        verdict(recorded(&[waiting, &elsewhere, waiting, waiting])),
        "rank-diverged [1]"
    );
    assert_eq!(with(waiting), "job-stalled []");
    assert_eq!(verdict(recorded(&[waiting; 3])), "rank-missing [3]");
    assert_eq!(verdict(recorded(&[&[done][..]; 4])), "job-failed []");
}

fn recording(name: &str) -> Vec<u8> {
    let folder = std::env::var("GOLDIFF_RECORDINGS").expect("GOLDIFF_RECORDINGS names the folder");
    std::fs::read(format!("{folder}/{name}")).unwrap()
}

#[test]
#[ignore = "needs GOLDIFF_RECORDINGS"]
fn recorded_logs_give_their_first_causes() {
    for (name, wanted, words) in [
        (
            "torchrun-gloo-exception",
            "[2]",
            "ValueError: bad sample in shard 7",
        ),
        ("torchrun-gloo-sigkill", "[2]", "SIGKILL"),
        ("torchrun-gloo-hang", "[2]", "ranks 0-1,3 timed out"),
        ("jax-peer-died", "[2]", "heartbeats"),
        ("jax-peer-died-coordinator", "[2]", "heartbeats"),
        ("jax-coordinator-died", "[0]", "coordinator"),
        ("jax-peer-never-came", "[]", "DEADLINE_EXCEEDED"),
    ] {
        let text = String::from_utf8(recording(&format!("{name}.txt"))).unwrap();
        let fleet = dead(vec![log(None, None, &text)]);
        let summary = fleet.clone().judged().causes[0].summary.clone();
        assert!(summary.contains(words), "{name}: {summary}");
        assert_eq!(
            verdict(fleet),
            format!("rank-died-first {wanted}"),
            "{name}"
        );
    }
}

#[test]
#[ignore = "needs GOLDIFF_RECORDINGS"]
fn recorded_dumps_give_their_faulty_ranks() {
    let of = |names: Vec<String>| {
        let mut inquiry = Inquiry::default();
        for name in names {
            dumps::add(&mut inquiry.dumps, &name, &recording(&name), None).unwrap();
        }
        verdict(dead_with(inquiry))
    };
    let in_folder = |folder: &str| {
        (0..16)
            .map(|rank| format!("{folder}/_dump_{rank}"))
            .collect()
    };
    assert_eq!(
        of(in_folder("fr-nccl-gpu-error-1st")),
        "rank-stalled [12, 14]"
    );
    assert_eq!(
        of(in_folder("fr-nccl-lock-gil-1st")),
        "rank-stalled [9, 14]"
    );
    assert_eq!(
        of(vec![
            "fr-gloo-rank0.json".into(),
            "fr-gloo-rank2.json".into()
        ]),
        "rank-stalled [2]"
    );
}

#[test]
#[ignore = "needs GOLDIFF_RECORDINGS"]
fn a_recorded_stack_has_its_innermost_frame_last() {
    let printed = String::from_utf8(recording("pyspy-culprit.json")).unwrap();
    let frames: Vec<String> = stacks::main_stack(&printed)
        .unwrap()
        .iter()
        .map(ToString::to_string)
        .collect();
    assert_eq!(
        frames,
        [
            "<module> (job.py:16)",
            "train (job.py:15)",
            "load_batch (job.py:7)"
        ]
    );
}
