//! What runs on one node, as far as `squeue` shows it, and which job a step can join there.

use super::nodes::SlurmNode;
use super::queue::QueuedJob;
use crate::model::{SlurmAccess, SlurmHolder};

/// The user who runs goldiff.
pub struct Viewer {
    pub uid: u32,
    pub sees_every_job: bool,
}

pub fn of(node: &SlurmNode, running: &[&QueuedJob], viewer: &Viewer) -> SlurmAccess {
    let may_join = |job: &QueuedJob| viewer.uid == 0 || job.uid == viewer.uid;
    let holder = running
        .iter()
        .max_by_key(|job| (may_join(job), job.has_gpus, job.uid == viewer.uid));
    let components = running.iter().filter_map(|job| {
        let (leader, _) = job.het_place()?;
        Some((leader.into(), job.number.into()))
    });
    SlurmAccess {
        jobs: running.iter().map(|job| job.number.into()).collect(),
        het_components: components.collect(),
        has_hidden_jobs: has_hidden_jobs(node, running, viewer),
        holder: holder.map(|job| describe(job, node, running.len() == 1)),
        partitions: Vec::new(),
        gpus: node.gpus,
        takes_jobs: node.takes_jobs(),
        responds: node.responds(),
    }
}

fn has_hidden_jobs(node: &SlurmNode, running: &[&QueuedJob], viewer: &Viewer) -> bool {
    if running.is_empty() {
        return node.is_busy();
    }
    let shares = running.iter().map(|job| job.share_of_gpus);
    let explained = shares.fold(0, u64::saturating_add);
    !viewer.sees_every_job && node.gpus_in_use > explained
}

fn describe(job: &QueuedJob, node: &SlurmNode, is_alone: bool) -> SlurmHolder {
    let gpus = if is_alone {
        node.gpus_in_use.min(job.most_gpus_on_a_node)
    } else {
        // A job that asks for GPUs in any way has at least one on each of its nodes.
        job.gpus_per_node.max(job.has_gpus.into())
    };
    let het_place = job.het_place();
    SlurmHolder {
        job: het_place.map_or(job.number, |(leader, _)| leader).into(),
        het_group: het_place.map(|(_, group)| group),
        user: job.user.into(),
        uid: job.uid,
        gid: job.gid,
        gpus,
    }
}
