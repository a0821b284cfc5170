//! `why` on real jobs that hang or die. Each job starts once, and gets one fault after another.

use serde_json::json;

use super::hung_job::{HungJob, py_spy, stuck_cause};
use super::job::Placement;
use super::{pods, slurm};
use crate::field::stage_on;
use crate::second_read::why_on_boxes;
use crate::stage::{
    afterwards, apply, fault, hold_mistral, on, sh, trial_namespace, wait_for_llama,
};
use crate::support::{Report, assert_has, audit, run, wait_until};

fn placement(prefix: &str, count: usize) -> Placement {
    Placement {
        nodes: (0..count)
            .map(|index| format!("{prefix}-{index}"))
            .collect(),
        odd_node: None,
    }
}

fn on_boxes(placement: &Placement, port: u16, ranks_a_node: usize) -> HungJob<'_> {
    HungJob {
        placement,
        ranks_a_node,
        arguments: format!(
            "process:box-0:{port} --orchestrator hosts -w {}",
            placement.node_list()
        ),
        is_in_pods: false,
    }
}

fn start_on_boxes(job: &HungJob, style: &str) {
    for node in &job.placement.nodes {
        // The fault must be there before the rank is, and `job start` empties the folder.
        let start = format!("/opt/jobs/job start {style} {}", job.placement.node_list());
        on(node, &format!("{start}; echo late >/run/job/fault-1"));
    }
}

/// The job was started with rank 1 late.
fn name_the_rank_that_never_joins(job: &HungJob) {
    job.wait_until_all_have_begun();
    // The others take a moment to reach the rendezvous.
    std::thread::sleep(std::time::Duration::from_secs(2));
    job.assert_names(1, "late", "", "rank-stalled");
    job.release(1);
}

/// Every fault but the last is taken back, and the job goes on each time.
fn name_each_hung_rank(job: &HungJob) {
    name_the_rank_that_never_joins(job);
    for victims in ["none", "spin-wait"] {
        job.give_all(victims);
        let summary = job.assert_names(2, "sleep", "", "rank-stalled");
        assert_has(
            &summary,
            &["asleep on a timer", "a checkpoint or a compilation"],
        );
        job.release(2);

        job.signal(3, "STOP");
        job.assert_names(3, "none", "", "rank-stopped");
        job.signal(3, "CONT");
        job.release(3);

        on(
            job.node_of(0),
            "rm -f /run/job/shard; mkfifo /run/job/shard",
        );
        let summary = job.assert_names(0, "loader", "", "rank-stalled");
        assert_has(&summary, &["data loader", "pipe"]);
        on(job.node_of(0), "rm /run/job/fault-0; : >/run/job/shard");
        job.release(0);
    }
    let stacks = format!("--stacks --py-spy {}", py_spy());
    // Among victims that spin, only its stack gives away a rank that spins.
    job.assert_names(1, "spin", &stacks, "rank-diverged");
    job.release(1);
    job.give_all("none");
    job.assert_names(1, "spin", "", "rank-stalled");
    job.release(1);

    let summary = job.assert_names(3, "barrier", &stacks, "rank-diverged");
    assert_has(&summary, &["barrier", "train_faulty.py"]);
    let without_stacks = job.why("--sample 1");
    let cause = stuck_cause(&without_stacks);
    assert_eq!((&cause["ranks"], &cause["nodes"]), (&json!([]), &json!([])));
    assert_has(&cause["action"].to_string(), &["--stacks"]);
    for node in &job.placement.nodes {
        assert_eq!(
            on(
                node,
                "find /tmp /var/tmp /dev/shm -maxdepth 1 -name 'goldiff.*'"
            ),
            ""
        );
    }
}

fn assert_moves(report: &Report) {
    assert_eq!(report.faults(), Vec::<&serde_json::Value>::new());
    assert_eq!(report.0["jobs"][0]["progress"], "moving");
    assert_eq!(report.0["exit_code"], 0, "{}", report.0["unchecked"]);
}

fn wait_for_torchrun_s_verdict(node: &str) {
    wait_until("torchrun's verdict", || {
        !on(node, "grep 'Root Cause' /run/job/log || true").is_empty()
    });
}

in_lab! {
    fn over_ssh_each_hung_rank_is_named_and_the_job_goes_on() {
        let placement = placement("box", 2);
        let _prepared = placement.prepare();
        let job = on_boxes(&placement, 29500, 2);
        start_on_boxes(&job, "faulty");
        name_each_hung_rank(&job);

        let _dumps = [0, 1].map(|node| fault(&format!("box-{node}"), ":", "rm -f /tmp/nccl_trace_rank_*"));
        for rank in 0..4 {
            let written = format!("until [ -s /tmp/nccl_trace_rank_{rank} ]; do sleep 0.1; done");
            on(job.node_of(rank), &format!(": >/run/job/dump-{rank}; {written}"));
        }
        let summary = job.assert_blames(&job.why("--sample 0.5"), 3, "rank-diverged");
        assert_has(&summary, &["by the dumps, rank 3 entered barrier"]);

        // The other node's ranks are held, as they would be in NCCL, so that the job is still there.
        job.signal(0, "STOP");
        job.signal(1, "STOP");
        job.signal(3, "KILL");
        wait_for_torchrun_s_verdict("box-1");
        let plain = audit("--orchestrator hosts -w box-[0-1]");
        let missing = plain.findings("rank-missing").next().unwrap();
        assert_eq!((&missing["severity"], &missing["ranks"]), (&json!("warning"), &json!([2, 3])));
        let summary = job.assert_blames(&job.why("--sample 0.5"), 3, "rank-died-first");
        assert_has(&summary, &["SIGKILL"]);
    }

    fn a_job_that_dies_during_the_look_keeps_its_name_and_its_logs() {
        let placement = placement("box", 3);
        let _job = placement.start_on_hosts("faulty");
        placement.wait_for_ranks(2);
        let job = on_boxes(&placement, 29500, 2);
        job.release(3);
        let (report, _) = why_on_boxes("python --sample 15", || {
            // The first sample and the first read of the logs come before the fault.
            std::thread::sleep(std::time::Duration::from_secs(2));
            job.give(3, "raise");
        });
        assert_has(&job.assert_blames(&report, 3, "rank-died-first"), &["bad sample"]);
    }

    fn a_healthy_job_is_silent_also_with_slow_steps_and_a_busy_rank_0() {
        let placement = placement("box", 2);
        let _job = placement.start_on_hosts("faulty");
        placement.wait_for_ranks(2);
        let job = on_boxes(&placement, 29500, 2);
        let look = |rounds: usize| std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| (0..rounds).for_each(|_| assert_moves(&job.why(""))));
            }
        });
        look(5);
        {
            let _sick = stage_on(&["box-1"], "logged 'NVRM: Xid (PCI:0000:07:00): 79, GPU has fallen off the bus.'");
            assert_eq!(job.why("").blames("box-1"), "gpu-xid");
        }
        let with_a_dead_host = job.arguments.replace("box-1", "mega-4");
        let in_part = run(&format!("why {with_a_dead_host} --json --timeout 5")).report();
        assert_eq!((in_part.statuses().as_str(), &in_part.0["exit_code"]), ("box-0:ok mega-4:unknown", &json!(3)));
        job.give_all("slow");
        look(2);
        job.give_all("none");
        job.give(0, "evaluate");
        look(2);
    }

    fn under_slurm_each_hung_rank_is_named_and_so_is_the_one_that_was_killed() {
        let _held = hold_mistral();
        let _mended = slurm::mend_the_planted_faults();
        let placement = placement("hpc", 2);
        let _prepared = placement.prepare();
        on("hpc-0", "echo late >/run/job/fault-1");
        let id = slurm::submit("srun-faulty", &placement);
        let _job = afterwards(&format!("scancel {id}"));
        let arguments = format!("{id} --orchestrator slurm");
        let job = HungJob { placement: &placement, ranks_a_node: 2, arguments, is_in_pods: false };
        name_each_hung_rank(&job);
        let by_srun = job.why(&format!("--sample 1 --via srun --stacks --py-spy {}", py_spy()));
        job.assert_blames(&by_srun, 3, "rank-diverged");

        job.signal(2, "KILL");
        wait_until("the job to fail", || sh(&format!("squeue -h -t all -j {id} -o %T")) == "FAILED");
        let report = job.why("");
        assert_has(&job.assert_blames(&report, 2, "rank-died-first"), &["Killed"]);
        assert_eq!(report.findings("job-failed").count(), 1);
    }

    fn in_pods_each_hung_rank_is_named_and_so_is_the_one_that_was_killed() {
        let suspension = pods::suspend_llama();
        {
            let placement = placement("mega", 2);
            let _prepared = placement.prepare();
            let _namespace = trial_namespace();
            on("mega-0", "echo late >/run/job/fault-1");
            let arguments = "--node-rank $(hostname | cut -d- -f2) --master-addr mega-0 /opt/jobs/train_faulty.py";
            let mut manifest = pods::indexed_job(&placement, arguments);
            // The Job's controller would delete a pod that still runs, and its log with it.
            manifest["spec"]["backoffLimit"].take();
            manifest["spec"]["backoffLimitPerIndex"] = json!(0);
            apply(&manifest.to_string());
            let arguments = "trial/ddp --via exec --golden tests/lab/cases/empty.toml".into();
            let mut job = HungJob { placement: &placement, ranks_a_node: 2, arguments, is_in_pods: true };
            name_each_hung_rank(&job);
            job.arguments = job.arguments.replace("exec", "auto");
            let from_host = job.why(&format!("--sample 1 --stacks --py-spy {}", py_spy()));
            job.assert_blames(&from_host, 3, "rank-diverged");

            job.signal(2, "KILL");
            wait_until("the pods to fail", || {
                sh("kubectl -n trial get pods -o jsonpath='{.items[*].status.phase}'") == "Failed Failed"
            });
            assert_has(&job.assert_blames(&job.why(""), 2, "rank-died-first"), &["SIGKILL"]);
        }
        drop(suspension);
        wait_for_llama();
    }

    fn a_jax_process_that_never_joins_sleeps_or_dies_is_named() {
        let placement = placement("box", 3);
        let _prepared = placement.prepare();
        let job = on_boxes(&placement, 29600, 1);
        start_on_boxes(&job, "jax-variables");
        name_the_rank_that_never_joins(&job);
        placement.wait_for_ranks(1);
        assert_moves(&job.why(""));
        job.assert_names(2, "sleep", "", "rank-stalled");
        job.release(2);

        job.give(1, "raise");
        wait_until("the exception", || !on("box-1", "grep ValueError: /run/job/log || true").is_empty());
        let answer = run(&format!("why {} --json --sample 1", job.arguments));
        assert_has(&job.assert_blames(&answer.report(), 1, "rank-died-first"), &["bad sample in shard 7"]);
        assert!(!answer.stdout.contains("hunter2"));
    }

    fn a_jax_process_that_is_killed_is_named() {
        let placement = placement("box", 3);
        let _job = placement.start_on_hosts("jax-variables");
        placement.wait_for_ranks(1);
        let job = on_boxes(&placement, 29600, 1);
        job.signal(2, "KILL");
        job.wait_for_standstill();
        let report = job.why("--sample 0.5");
        assert_eq!(stuck_cause(&report)["ranks"], json!([2]));
        assert_eq!(stuck_cause(&report)["nodes"], json!(["box-2"]));
    }
}
