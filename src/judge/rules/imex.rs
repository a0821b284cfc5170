//! IMEX, through which GPUs on different nodes of one NVLink domain share memory. Slurm and
//! Kubernetes often start it for each job, so an idle node need not run it.

use super::exam::Exam;
use super::fault::{Fault, HEALTHY, Outcome, applies_if};
use super::rdma::has_collectives;
use crate::judge::case::RankSet;
use crate::model::Severity::{Error, Warning};
use crate::model::catalog::host::{IMEX_CHANNELS, IMEX_RUNNING};
use crate::model::catalog::workload;
use crate::model::fabric;

pub fn runs_on_most_idle(hosts: &[Exam]) -> bool {
    let idle = hosts.iter().filter(|host| host.node().workloads.is_empty());
    let stated: Vec<&str> = idle
        .filter_map(|host| host.glance(IMEX_RUNNING).value())
        .collect();
    stated.iter().filter(|it| **it == "true").count() * 2 > stated.len()
}

pub fn missing(host: &Exam, idle_hosts_run_it: bool) -> Outcome {
    let (case, facts) = (host.case, &host.node().facts);
    applies_if(fabric::spans_nodes(facts))?;
    let needs_it = |set: &&RankSet| {
        let rank = case.facts(set.first());
        let spans_nodes =
            rank.get(workload::JOB_NODES).number() > Some(1) && !case.runs_alone(set.first());
        spans_nodes && has_collectives(rank) && fabric::is_used_between_nodes(rank, facts)
    };
    let in_need: Vec<&RankSet> = case
        .rank_sets_on(host.subject)
        .iter()
        .filter(needs_it)
        .collect();
    applies_if(!in_need.is_empty() || (idle_hosts_run_it && host.node().workloads.is_empty()))?;

    if host.evidence(IMEX_RUNNING)?.text()? == "false" {
        let (severity, why) = if in_need.is_empty() {
            (Warning, "though it is on its idle peers")
        } else {
            (Error, "under a job on several nodes")
        };
        let message =
            format!("its GPUs use NVLink between nodes, and nvidia-imex is not running, {why}");
        let fix = "Start nvidia-imex with the domain's nodes in its nodes_config.cfg; on Kubernetes, give the job a ComputeDomain. NCCL_MNNVL_ENABLE=0 does without it.";
        let fault = Fault::new(severity, message, fix)
            .on(IMEX_RUNNING)
            .expected("true");
        return Ok(vec![
            fault.verify(host.command("pgrep -a nvidia-imex; nvidia-imex-ctl -N")),
        ]);
    }
    let lacks_a_channel =
        |set: &&&RankSet| case.fact(set.first(), workload::IMEX_CHANNELS).is_absent();
    let Some(set) = in_need.iter().find(lacks_a_channel) else {
        return HEALTHY;
    };
    let (lack, fix) = if host.glance(IMEX_CHANNELS).value().is_some() {
        (
            "none of the host's IMEX channels",
            "Give the container a channel from /dev/nvidia-caps-imex-channels, as a ComputeDomain's claim or NVIDIA_IMEX_CHANNELS=0 does.",
        )
    } else {
        (
            "no IMEX channel",
            "Make /dev/nvidia-caps-imex-channels/channel0, as the driver does with NVreg_CreateImexChannel0=1; on Kubernetes, give the job a ComputeDomain.",
        )
    };
    let message = format!(
        "{} has {lack}, so its NCCL cannot use NVLink between nodes",
        set.workload.id()
    );
    Ok(vec![Fault::new(Error, message, fix).on(IMEX_CHANNELS)])
}
