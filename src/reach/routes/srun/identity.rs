//! Whose `srun` it is, and which of our variables it gets.

use tokio::process::Command;

use super::allocation::Allocation;
use crate::model::SlurmHolder;
use crate::reach::reaper::Reaper;

/// The defaults of `srun` that say who pays for an allocation, and no job sets.
const BILLING: [&str; 3] = ["SLURM_ACCOUNT", "SLURM_QOS", "SLURM_WCKEY"];

/// Slurm lets only a job's own user start a step in it, with no exception for root. Root can become
/// that user, though.
pub fn user_to_become(allocation: &Allocation) -> Option<&SlurmHolder> {
    let is_root = rustix::process::geteuid().is_root();
    match allocation {
        Allocation::Job(holder) if is_root && holder.uid != 0 => Some(holder),
        _ => None,
    }
}

/// The command `srun`, as yet without arguments.
pub fn srun(reaper: &Reaper, allocation: &Allocation) -> Command {
    let other_user = user_to_become(allocation);
    let mut srun = match other_user {
        Some(user) => {
            // A user may trace their own processes, so this one must not have root's terminal.
            let mut setsid = reaper.command("setsid");
            setsid
                .arg("srun")
                .uid(user.uid)
                .gid(user.gid)
                .current_dir("/");
            setsid
        }
        None => reaper.command("srun"),
    };
    let is_idle = matches!(allocation, Allocation::Idle { .. });
    for (name, _) in std::env::vars_os() {
        let text = name.to_str().unwrap_or_default();
        // A user can read the environment of their own processes, and root's may hold secrets.
        let is_kept = if other_user.is_some() {
            finds_slurm(text)
        } else {
            !would_become_an_option(text) || (is_idle && BILLING.contains(&text))
        };
        if !is_kept {
            srun.env_remove(name);
        }
    }
    srun
}

fn finds_slurm(variable: &str) -> bool {
    matches!(variable, "PATH" | "LD_LIBRARY_PATH") || variable.starts_with("SLURM_CONF")
}

/// If goldiff runs inside a job, `srun` would take that job's variables for its own options.
fn would_become_an_option(variable: &str) -> bool {
    let is_slurm_s = variable.starts_with("SLURM_") || variable.starts_with("SRUN_");
    is_slurm_s && !finds_slurm(variable) && variable != "SLURM_JWT"
}
