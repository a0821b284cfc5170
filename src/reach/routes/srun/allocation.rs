//! What a step can run in on a node, and how to ask for it.

use crate::model::{Failure, FailureKind, SlurmHolder, Target};
use crate::reach::route::Route;
use crate::reach::settings::RouteSettings;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Allocation {
    /// That of a running job, beside the job's own steps.
    Job(SlurmHolder),
    /// A short one of our own, on idle nodes with this many GPUs each.
    Idle { partitions: Vec<String>, gpus: u64 },
}

impl Allocation {
    pub fn on(target: &Target) -> Result<Self, Failure> {
        let impossible = |why: &str| {
            Route::Srun
                .failure(FailureKind::Unreachable, why)
                .remedy("SSH can read it")
        };
        let Some(slurm) = &target.access.slurm else {
            return Err(impossible("Slurm does not run this node"));
        };
        if !slurm.responds {
            return Err(impossible("its slurmd does not answer"));
        }
        match &slurm.holder {
            Some(holder) => Ok(Self::Job(holder.clone())),
            None if slurm.has_hidden_jobs => Err(impossible(
                "the node is in use, and squeue shows no running job on it",
            )),
            None if slurm.takes_jobs && !slurm.partitions.is_empty() => Ok(Self::Idle {
                partitions: slurm.partitions.clone(),
                gpus: slurm.gpus,
            }),
            None => Err(impossible("Slurm starts no job on this node")),
        }
    }

    /// The options of `srun` for each way to ask, in the order to try them.
    pub fn requests(&self, settings: &RouteSettings) -> Vec<Vec<String>> {
        match self {
            Self::Job(holder) => beside(holder),
            Self::Idle { partitions, gpus } => partitions
                .iter()
                .map(|partition| on_idle_nodes(partition, *gpus, settings))
                .collect(),
        }
    }
}

/// A step that names no GPUs inherits the job's request. A total for the whole job then does not fit
/// some of its nodes, and a number for each task shows the probe too few GPUs.
fn beside(holder: &SlurmHolder) -> Vec<Vec<String>> {
    let mut step = vec!["--overlap".into(), format!("--jobid={}", holder.job)];
    step.extend(holder.het_group.map(|group| format!("--het-group={group}")));
    if holder.gpus == 0 {
        return vec![step];
    }
    // The number can be too high where a job is hidden, and all but nvidia-smi works without a GPU.
    let choices = [format!("--gres=gpu:{}", holder.gpus), "--gres=none".into()];
    choices
        .map(|gres| [step.clone(), vec![gres]].concat())
        .into()
}

fn on_idle_nodes(partition: &str, gpus: u64, settings: &RouteSettings) -> Vec<String> {
    let minutes = settings.timeout.as_secs() / 60 + 1;
    let mut options = vec![
        "--exclusive".into(),
        format!("--partition={partition}"),
        format!("--time={minutes}"),
    ];
    // An exclusive job has its nodes' GPUs, but its step gets only those that were asked for.
    if gpus > 0 {
        options.push(format!("--gres=gpu:{gpus}"));
    }
    options.extend(
        settings
            .account
            .iter()
            .map(|name| format!("--account={name}")),
    );
    options.extend(settings.qos.iter().map(|name| format!("--qos={name}")));
    options
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(allocation: &Allocation, settings: &RouteSettings) -> Vec<String> {
        let requests = allocation.requests(settings);
        requests.iter().map(|options| options.join(" ")).collect()
    }

    #[test]
    fn a_step_names_its_gpus_and_its_component_and_only_an_allocation_names_an_account() {
        let settings = RouteSettings {
            account: Some("ml".into()),
            qos: Some("short".into()),
            ..RouteSettings::default()
        };
        let component = Allocation::Job(SlurmHolder {
            job: "7".into(),
            het_group: Some(1),
            gpus: 8,
            ..SlurmHolder::default()
        });
        assert_eq!(
            lines(&component, &settings),
            [
                "--overlap --jobid=7 --het-group=1 --gres=gpu:8",
                "--overlap --jobid=7 --het-group=1 --gres=none"
            ]
        );
        let idle = |gpus| Allocation::Idle {
            partitions: vec!["train".into()],
            gpus,
        };
        assert_eq!(
            lines(&idle(8), &settings),
            ["--exclusive --partition=train --time=1 --gres=gpu:8 --account=ml --qos=short"]
        );
        assert_eq!(
            lines(&idle(0), &RouteSettings::default()),
            ["--exclusive --partition=train --time=1"]
        );
    }
}
