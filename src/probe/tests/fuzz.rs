//! Damaged logs, GPU readings and dumps through their parsers, the judge and every format, and
//! damaged stacks through their parser.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::read;
use crate::audit::inquiry::{InquirySettings, of_files};
use crate::fuzz::{assert_printable, damaged, damaged_bytes, damaged_json};
use crate::golden::Goldens;
use crate::model::Snapshot;
use crate::model::job_log::{self, Extent, JobLog};
use crate::probe::View;
use crate::probe::inquiry::{dumps, stacks};
use crate::testing::{fleet, seeded};

/// What the probe printed on a lab node with a sick GPU, from the kernel's log to `nvidia-smi`.
const SICK_HOST: &str = include_str!("../../../tests/fixtures/evidence-sick-host.txt");

const JOB_LOG: &str = "\
2026-01-02T03:04:05.6Z [rank3]: Traceback (most recent call last):
[rank3]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB
1: [rank1]:[E102 03:14:05.1 ProcessGroupNCCL.cpp:616] [Rank 1] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=7, OpType=ALLREDUCE)
[rank2]: RuntimeError: Connection closed by peer [10.0.0.2]:4242
E0102 03:14:06.1 77 api.py:869] failed (exitcode: -9) local_rank: 1 (pid: 81) of binary: python
  rank      : 3 (local_rank: 1)
  exitcode  : -9 (pid: 81)
srun: error: gpu-1: task 3: Killed
slurmstepd: error: Detected 1 oom_kill event in StepId=9.0.
UNAVAILABLE: The following tasks are unhealthy (stopped sending heartbeats):
/job:jax_worker/replica:0/task:2";

fn dump(entered: u64) -> Value {
    let entry = |number| {
        json!({"process_group": ["0", "default_pg"], "collective_seq_id": number, "profiling_name": "nccl:all_reduce",
            "input_sizes": [[4, 2]], "input_dtypes": ["Float"], "state": if number == 1 { "completed" } else { "started" }})
    };
    let entries: Vec<Value> = (1..=entered).map(entry).collect();
    json!({"pg_config": {"0": {"desc": "default_pg", "ranks": "[0, 1, 2]"}}, "entries": entries})
}

fn pickled(dump: &Value) -> Vec<u8> {
    serde_pickle::to_vec(dump, serde_pickle::SerOptions::new()).unwrap()
}

fn with_third_dump(bytes: &[u8]) -> Snapshot {
    let mut settings = InquirySettings::default();
    for name in ["trace_0", "trace_1"] {
        dumps::add(&mut settings.dumps, name, &pickled(&dump(2)), None).unwrap();
    }
    let was_read = dumps::add(&mut settings.dumps, "trace_2", bytes, None).is_ok();
    assert_eq!(settings.dumps.by_rank.contains_key(&2), was_read);
    of_files(&settings)
}

fn with_log(text: &str) -> Snapshot {
    let log = JobLog {
        lines: job_log::excerpt(text.lines().map(job_log::dated), Extent::Known),
        ..JobLog::default()
    };
    of_files(&InquirySettings {
        logs: vec![log],
        ..InquirySettings::default()
    })
}

fn with_host(evidence: &str) -> Snapshot {
    let reading = read(View::Host, evidence);
    let mut snapshot = fleet(2);
    let node = &mut snapshot.nodes[0];
    (node.facts, node.devices) = (reading.host, reading.devices.into());
    node.vitals = reading.vitals.into();
    snapshot
}

fn threads() -> Value {
    json!([{"thread_name": "MainThread", "frames": [{"name": "step", "filename": "/a/train.py", "line": 7}]}])
}

#[test]
fn the_undamaged_inputs_reach_the_rules() {
    let blamed = |snapshot: Snapshot| snapshot.judged().causes[0].ranks.clone();
    assert_eq!(blamed(with_third_dump(&pickled(&dump(1)))), [2]);
    assert_eq!(blamed(with_log(JOB_LOG)), [3]);
    let alarms = with_host(SICK_HOST).judged().alarms().join(" ");
    assert!(
        ["gpu-xid", "gpu-memory"]
            .iter()
            .all(|it| alarms.contains(it)),
        "{alarms}"
    );
    assert!(stacks::main_stack(&threads().to_string()).is_ok());
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_host_s_log_and_gpus(evidence in damaged(SICK_HOST)) {
        assert_printable(with_host(&evidence), Goldens::default());
    }

    #[test]
    fn a_job_s_log(text in damaged(JOB_LOG)) {
        assert_printable(with_log(&text), Goldens::default());
    }

    #[test]
    fn a_pickle(bytes in damaged_bytes(&pickled(&dump(1)))) {
        assert_printable(with_third_dump(&bytes), Goldens::default());
    }

    #[test]
    fn a_dump_s_values(dump in damaged_json(&dump(2))) {
        assert_printable(with_third_dump(dump.to_string().as_bytes()), Goldens::default());
    }

    #[test]
    fn a_stack_is_refused_or_has_frames_without_folders(threads in damaged_json(&threads())) {
        if let Ok(stack) = stacks::main_stack(&threads.to_string()) {
            prop_assert!(!stack.is_empty() && stack.iter().all(|frame| !frame.file.contains('/')));
        }
    }
}
