//! Jobs under Slurm, read by SSH and by `srun`.

use super::compare::{RankSource, assert_matches};
use super::job::Placement;
use crate::stage::{Mend, afterwards, edit, hold_mistral, sh};
use crate::support::{audit, wait_until};

pub fn mend_the_planted_faults() -> [Mend; 2] {
    let match_the_driver = "sed -i s/570.133.20/570.124.06/ $f";
    [
        edit("hpc-1", "/etc/nccl.conf", "rm $f"),
        edit("hpc-2", "/usr/bin/nv-fabricmanager", match_the_driver),
    ]
}

/// Returns the job's id.
pub fn submit(style: &str, placement: &Placement) -> String {
    wait_until("the last job to end", || {
        sh("squeue -h -t running,completing").is_empty()
    });
    let nodes = placement.node_list();
    sh(&format!(
        "sbatch --parsable -J {style} -w {nodes} -N {} --gres gpu:8 -D /tmp -o /run/job/log \
         --export PATH=/usr/bin:/bin,HOME=/root --wrap '/opt/jobs/job run {style} {nodes}'",
        placement.nodes.len()
    ))
}

fn check_under_slurm(style: &str, ranks_a_node: usize) {
    let _held = hold_mistral();
    let _mended = mend_the_planted_faults();
    for placement in Placement::healthy_and_faulty("hpc") {
        let _prepared = placement.prepare();
        let id = submit(style, &placement);
        let _job = afterwards(&format!("scancel {id}"));
        let ranks = placement.wait_for_ranks(ranks_a_node);
        for via in ["ssh", "srun"] {
            let nodes = placement.node_list();
            let report = audit(&format!("--orchestrator slurm -w {nodes} --via {via}"));
            assert_matches(&report, &placement, &ranks, RankSource::Environment);
            assert_eq!(report.workload("hpc-0")["job"], format!("slurm:{id}"));
            if placement.odd_node.is_some() {
                assert_eq!(report.statuses(), "hpc-0:ok hpc-1:drift hpc-2:ok");
            }
        }
    }
}

in_lab! {
    fn a_task_for_each_rank_is_read_rank_by_rank() {
        check_under_slurm("srun", 2);
    }

    fn under_srun_and_torchrun_the_ranks_are_torchrun_s() {
        check_under_slurm("srun-torchrun", 2);
    }

    fn jax_that_finds_its_cluster_in_slurm_is_read_rank_by_rank() {
        check_under_slurm("srun-jax", 1);
    }
}
