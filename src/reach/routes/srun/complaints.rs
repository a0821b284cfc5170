//! What the error output of `srun` means.

use super::allocation::Allocation;
use crate::model::text::last_line;
use crate::model::{Failure, FailureKind};
use crate::reach::route::Route;

/// Why some node's output is missing.
pub struct Shortfall {
    pub failure: Failure,
    /// Whether Slurm refused the request as it was put, so that another may be granted.
    pub allows_another_request: bool,
    /// Whether a limit on a job's size, or one busy node, may be the cause.
    pub allows_fewer_nodes: bool,
}

/// Parts of the messages with which Slurm refuses an allocation for its size, or for one of its nodes.
const OF_SIZE: &[&str] = &[
    "Node count specification invalid",
    "More processors requested",
    "partition configuration not available",
    "Required node not available",
    "violates accounting/QOS policy",
];

impl From<Failure> for Shortfall {
    fn from(failure: Failure) -> Self {
        Self {
            failure,
            allows_another_request: false,
            allows_fewer_nodes: false,
        }
    }
}

pub fn cut_short() -> Failure {
    Route::Srun.failure(FailureKind::Lost, "the output was cut short")
}

pub fn explain(stderr: &str, allocation: &Allocation) -> Shortfall {
    let said = last_line(stderr);
    let said = said
        .trim_start_matches("srun: ")
        .trim_start_matches("error: ");
    if said.is_empty() {
        return cut_short().into();
    }
    let failure = Route::Srun.failure(FailureKind::Other, said);
    let is_busy = said.contains("busy");
    match allocation {
        Allocation::Job(holder) if said.contains("Access/permission denied") => {
            let what = format!("the node runs another user's job ({})", holder.user);
            Route::Srun
                .failure(FailureKind::RefusedHere, what)
                .remedy("run goldiff as that user or as root, or use --via ssh as root")
                .into()
        }
        Allocation::Job(_) if is_busy => failure
            .remedy("a step beside a job needs Slurm 22.05 or later; SSH can read the node")
            .into(),
        Allocation::Job(_) => Shortfall {
            allows_another_request: said.contains("Invalid generic resource"),
            ..failure.into()
        },
        // A job may just have started on a busy node, and a partition of a higher tier could preempt it.
        Allocation::Idle { .. } if is_busy => Shortfall {
            allows_fewer_nodes: true,
            ..failure.into()
        },
        Allocation::Idle { .. } if said.starts_with("Unable to allocate") => Shortfall {
            failure: failure.remedy("pass a --partition, --account or --qos that you may use"),
            allows_another_request: true,
            allows_fewer_nodes: OF_SIZE.iter().any(|words| said.contains(words)),
        },
        Allocation::Idle { .. } => failure.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::SlurmHolder;

    #[test]
    fn only_a_refusal_of_the_request_itself_allows_another() {
        let job = Allocation::Job(SlurmHolder {
            user: "ada".into(),
            ..SlurmHolder::default()
        });
        let idle = Allocation::Idle {
            partitions: Vec::new(),
            gpus: 8,
        };
        let step = "Unable to create step for job 6";
        let allocate = "Unable to allocate resources";
        for (allocation, start, cause, allows_another, told) in [
            (
                &job,
                step,
                "Access/permission denied",
                false,
                "another user's job (ada)",
            ),
            (&job, step, "Requested nodes are busy", false, "22.05"),
            (
                &job,
                step,
                "Invalid generic resource (gres) specification",
                true,
                "gres",
            ),
            (
                &idle,
                allocate,
                "Access/permission denied",
                true,
                "--partition",
            ),
            (&idle, allocate, "Invalid qos specification", true, "--qos"),
            (&idle, allocate, "Requested nodes are busy", false, "busy"),
        ] {
            let shortfall = explain(&format!("srun: error: {start}: {cause}\n"), allocation);
            assert_eq!(shortfall.allows_another_request, allows_another, "{cause}");
            assert!(shortfall.failure.in_full().contains(told), "{cause}");
        }
    }
}
