//! Slurm as sites run it: several users, private jobs, closed partitions, and jobs of every shape.

use std::process::Command;

use crate::stage::{
    GOLDEN, Mend, Watch, afterwards, hold_mistral, kubeconfig, lab, sh, wait_for_idle_slurm_nodes,
};
use crate::support::{
    BINARY, Finish, Report, assert_has, audit, environment, fact, goldiff, list, run, text,
    wait_until, write_program,
};

const AS_PLANTED: &str = "hpc-0:ok hpc-1:drift hpc-2:drift";
const UNKNOWN: &str = "hpc-0:unknown hpc-1:unknown hpc-2:unknown";
const TRAIN: &str = "--export=ALL /usr/local/bin/train";

fn audit_as(user: &str, arguments: &str) -> Report {
    let mut command = Command::new(lab());
    command
        .args(["as", user, BINARY, "--json"])
        .args(arguments.split(' '))
        .env_clear()
        .envs(environment())
        .envs(std::env::vars().filter(|(name, _)| name.starts_with("LAB")))
        .env("HOME", "/nowhere")
        .current_dir("/");
    command.finish().report()
}

/// A folder with a program that runs `script`, in which `$real` is the program that it stands in for.
fn wrap(program: &str, script: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let script = format!("#!/bin/sh\nreal=/usr/bin/{program}\n{script}\n");
    write_program(&folder.path().join(program), &script);
    folder
}

fn goldiff_with(wrapper: &tempfile::TempDir, arguments: &str) -> Command {
    let mut command = goldiff(&format!("--json {arguments}"));
    command.env(
        "PATH",
        format!("{}:/usr/bin:/bin", wrapper.path().display()),
    );
    command
}

/// Starts a job of Ada's, and waits until `train` runs on each of `nodes`. Returns the job's number.
fn submit(request: &str, script: &str, nodes: &str) -> (String, Mend) {
    wait_for_idle_slurm_nodes();
    let number = sh(&format!(
        "$LAB as ada sbatch --parsable -J trial -D /tmp -o /dev/null --export PATH=/usr/bin:/bin {request} --wrap '{script}'"
    ));
    let mend = afterwards("scancel -n trial");
    for node in nodes.split(' ') {
        wait_until("the job to load its libraries", || {
            sh(&format!(
                "$LAB on {node} sh -c 'grep -ls libcuda /proc/*/maps' || true"
            ))
            .contains("maps")
        });
    }
    (number, mend)
}

fn has_workloads(report: &Report) -> bool {
    list(&report.0["nodes"]).all(|node| list(&node["workloads"]).count() == 1)
}

in_lab! {
    fn a_job_or_a_node_is_found_in_whichever_source_has_it() {
        let report = audit("--job mistral");
        assert_eq!((text(&report.0["cluster"]["orchestrator"]), report.statuses().as_str()), ("slurm", AS_PLANTED));
        assert_eq!(audit("--job llama").0["cluster"]["orchestrator"], "kubernetes");
        run("--job nothing").assert_refused(&["no job is called", "research/llama", "slurm:"]);
        assert_has(&run("golden capture hpc-0").stdout, &["dgx-h100"]);
    }

    fn a_tenant_needs_no_namespace_beside_a_job_s_id() {
        let mut tenant = goldiff(&format!("--json --job research/llama --via exec {GOLDEN}"));
        let report = tenant.env("KUBECONFIG", format!("{}.tenant", kubeconfig())).finish().report();
        assert_eq!(list(&report.job("research/llama")["members"]).count(), 4);
    }

    fn srun_enters_a_job_as_its_user_or_as_root_and_tells_anyone_else_whose_it_is() {
        assert_eq!(sh("squeue -h -n mistral -o %u"), "ada");
        for report in [audit("--via srun"), audit_as("ada", "--via srun")] {
            assert_eq!(report.statuses(), AS_PLANTED);
            assert!(has_workloads(&report));
        }
        let stranger = audit_as("guest", "--via srun");
        assert_eq!(stranger.statuses(), UNKNOWN);
        assert_has(&stranger.trouble("hpc-0"), &["another user's job (ada)"]);
    }

    fn root_s_variables_do_not_reach_the_srun_of_another_user() {
        let srun = wrap("srun", "[ -z \"$ROOT_SECRET\" ] && [ $(id -G) = 100 ] && exec $real \"$@\"");
        sh(&format!("chmod 755 {}", srun.path().display()));
        let report = goldiff_with(&srun, "--via srun").env("ROOT_SECRET", "1").finish().report();
        assert_eq!(report.statuses(), AS_PLANTED);
    }

    fn a_job_that_squeue_does_not_show_leaves_its_nodes_unknown_unless_its_processes_are_read() {
        for script in ["exit 0", "echo 'Socket timed out' >&2; exit 1"] {
            let squeue = wrap("squeue", script);
            let as_user = |user: &str| goldiff_with(&squeue, &format!("--orchestrator slurm -w hpc-0 --ssh-user {user}")).finish().report();
            let (guest, root) = (as_user("guest"), as_user("root"));
            assert_eq!([guest.statuses(), root.statuses()], ["hpc-0:unknown", "hpc-0:ok"]);
            assert_has(&guest.trouble("hpc-0"), &["other users' processes"]);
            assert!(has_workloads(&root));
        }
    }

    fn private_jobs_are_said_to_be_hidden_from_all_but_their_user() {
        let _open = afterwards("sed -i /^PrivateData/d $SLURM_CONF; scontrol reconfigure");
        sh("echo PrivateData=jobs >>$SLURM_CONF; scontrol reconfigure");
        wait_until("the job to be hidden", || sh("$LAB as guest squeue -h").is_empty());
        let stranger = audit_as("guest", "--via srun");
        assert_eq!(stranger.statuses(), UNKNOWN);
        assert_has(&stranger.0["unchecked"].to_string(), &["jobs on hpc-[0-2]", "PrivateData"]);
        assert_eq!(audit_as("ada", "--via srun").statuses(), AS_PLANTED);
    }

    fn a_job_s_name_forges_no_job_and_the_tasks_of_an_array_are_told_apart() {
        let _cancel = afterwards("scancel -u guest");
        let name = "x\n777|777|root|0|0|RUNNING|hpc-[0-2]|3|3|train|OK|cpu=3|gres:gpu:8|N/A|N/A|None|forged";
        let held = "$LAB as guest sbatch --parsable --hold --gres gpu:1 -D /tmp -o /dev/null --wrap true";
        let (odd, array) = (sh(&format!("{held} -J '{name}'")), sh(&format!("{held} --array 0-2")));
        // A waiting task has a row of its own only in another partition than the rest.
        sh(&format!("scontrol update JobId={array}_0 Partition=debug"));
        let report = audit("--orchestrator slurm --skip-diff");
        assert_eq!(report.job(&format!("slurm:{odd}"))["name"], name);
        assert!(report.job("slurm:777").is_null());
        assert_eq!(audit(&format!("--job {array}_0")).0["jobs"][0]["alias"], format!("slurm:{array}_0"));
        let whole = audit(&format!("--job slurm:{array}"));
        assert_eq!(whole.0["jobs"].as_array().unwrap().len(), 2);
        assert_eq!(whole.0["focus"], format!("slurm:{array}"));
    }

    fn a_site_without_gres_is_read_all_the_same() {
        let sinfo = wrap("sinfo", "$real \"$@\" | sed 's/gpu:h100:[^|]*/(null)/g'");
        let report = goldiff_with(&sinfo, "--orchestrator slurm").finish().report();
        assert_eq!(report.statuses(), AS_PLANTED);
        assert_eq!(fact(report.node("hpc-0"), "gpu.advertised"), "(absent)");
    }

    fn srun_reads_idle_nodes_past_a_closed_partition_with_their_gpus_and_not_at_every_sweep() {
        let _held = hold_mistral();
        let _open = afterwards("scontrol delete PartitionName=admin; scontrol update PartitionName=train AllowGroups=ALL");
        sh("scontrol create PartitionName=admin Nodes=ALL Hidden=YES AllowGroups=root");
        let last_allocation = || sh("squeue -h -t all -n goldiff -S -i -O Partition:/,Account:/,tres-per-node: | head -1");
        let read = |arguments: &str| {
            wait_for_idle_slurm_nodes();
            audit_as("ada", &format!("--via srun -w hpc-0{arguments}"))
        };
        assert_eq!(read(" --account ml").statuses(), "hpc-0:ok");
        assert_eq!(last_allocation(), "train/ml/gres:gpu:8");
        assert_has(&read(" --partition admin").trouble("hpc-0"), &["not permitted", "--partition"]);

        // Both visible partitions now look closed, and only a try shows which one is open to Ada.
        let _debug = afterwards("scontrol update PartitionName=debug AllowGroups=ALL");
        sh("scontrol update PartitionName=train AllowGroups=root; scontrol update PartitionName=debug AllowGroups=users");
        assert_eq!(read("").statuses(), "hpc-0:ok");
        assert_has(&last_allocation(), &["debug/"]);

        wait_for_idle_slurm_nodes();
        let srun = wrap("srun", "echo >>${0%/*}/calls; exec $real \"$@\"");
        let watch = Watch::of(goldiff_with(&srun, "--watch --via srun -w hpc-0 --refresh 0.1"));
        for _ in 0..3 {
            watch.until("a sweep", |report| report.statuses() == "hpc-0:ok");
        }
        assert_eq!(std::fs::read_to_string(srun.path().join("calls")).unwrap(), "\n");
    }

    fn srun_reads_more_idle_nodes_than_their_partition_allows_one_job() {
        let _held = hold_mistral();
        let _unlimited = afterwards("scontrol update PartitionName=train MaxNodes=UNLIMITED");
        sh("scontrol update PartitionName=train MaxNodes=2");
        wait_for_idle_slurm_nodes();
        let report = audit("--via srun --partition train");
        assert_eq!(report.statuses(), "hpc-0:ok hpc-1:ok hpc-2:drift");
    }

    fn srun_enters_a_job_that_counts_its_gpus_in_all_and_each_component_of_a_heterogeneous_one() {
        let _held = hold_mistral();
        let total = submit("-w hpc-[0-1] --gpus 16", &format!("srun {TRAIN}"), "hpc-0 hpc-1");
        assert!(has_workloads(&audit("--via srun -w hpc-1")));
        drop(total);

        let request = "-w hpc-0 --gres gpu:8 : -J trial -w hpc-[1-2] --gres gpu:8";
        let (leader, _job) = submit(request, &format!("srun --het-group 0,1 {TRAIN}"), "hpc-0 hpc-1 hpc-2");
        assert!(has_workloads(&audit("--via srun")));
        let second = audit(&format!("--via srun --job {leader}+1 --skip-diff"));
        assert_eq!(second.statuses(), "hpc-1:unjudged hpc-2:unjudged");
        assert!(has_workloads(&second));
    }
}
