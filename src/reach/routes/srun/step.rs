//! Runs one `srun`, with one task on each node.

use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;
use tokio::time::timeout;

use super::allocation::Allocation;
use super::tasks::{self, Tasks};
use crate::model::text::last_line;
use crate::model::{Failure, FailureKind, nodeset};
use crate::reach::reaper::{Reaper, Supervised};
use crate::reach::route::Route;
use crate::reach::tail::keep_tail;

const LONGEST_LINE: u64 = 4096;
/// How long `srun` may take to give back its allocation, after its output has ended.
const TIME_TO_EXIT: Duration = Duration::from_secs(1);

const OPTIONS: &[&str] = &[
    "--job-name=goldiff",
    "--label",
    "--quiet",
    "--mpi=none",
    "--kill-on-bad-exit=0",
    "--wait=0",
    "--export=NONE",
    "--chdir=/",
    "--ntasks-per-node=1",
];

pub struct SrunStep<'a> {
    pub allocation: &'a Allocation,
    pub nodes: Vec<String>,
    pub sudo: bool,
    pub timeout: Duration,
    /// What each node's shell reads.
    pub input: String,
    pub max_bytes: usize,
}

impl SrunStep<'_> {
    /// Calls `deliver` with each node's output as it ends, or with its part at the deadline.
    /// Returns why any other node's output is missing.
    pub async fn run(&self, reaper: &Reaper, mut deliver: impl FnMut(&str, Vec<u8>)) -> Failure {
        let mut srun = match self.command(reaper).spawn() {
            Ok(child) => Supervised(child),
            Err(error) => {
                let what = format!("cannot be started: {error}");
                return Route::Srun.failure(FailureKind::Forbidden, what);
            }
        };
        let child = &mut srun.0;
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (Some(mut stdin), Some(stdout), Some(stderr)) = pipes else {
            return Route::Srun.failure(FailureKind::Other, "it has no pipes");
        };

        let mut tasks = Tasks::new(self.max_bytes);
        let mut complaints = Vec::new();
        let send = async move { stdin.write_all(self.input.as_bytes()).await };
        let receive = async {
            let mut stdout = BufReader::new(stdout);
            let mut line = Vec::new();
            loop {
                line.clear();
                let mut bounded = (&mut stdout).take(LONGEST_LINE);
                if matches!(bounded.read_until(b'\n', &mut line).await, Ok(0) | Err(_)) {
                    break;
                }
                if let Some(task) = tasks.take_line(&line) {
                    deliver(&task.node, task.output());
                }
            }
        };
        let serve = async { tokio::join!(send, receive, keep_tail(stderr, &mut complaints)) };
        let is_late = timeout(self.timeout, serve).await.is_err();
        for task in tasks.unfinished() {
            deliver(&task.node, task.output());
        }
        if is_late {
            return Route::Srun.silence(self.timeout);
        }
        let _ = timeout(TIME_TO_EXIT, child.wait()).await;
        classify(&String::from_utf8_lossy(&complaints))
    }

    fn command(&self, reaper: &Reaper) -> Command {
        let mut command = reaper.command("srun");
        for (name, _) in std::env::vars_os() {
            if name.to_str().is_some_and(would_become_an_option) {
                command.env_remove(name);
            }
        }
        let seconds = self.timeout.as_secs();
        match self.allocation {
            Allocation::Job(number) => command.arg("--overlap").arg(format!("--jobid={number}")),
            // Only an exclusive step is given the GPUs that nvidia-smi asks for.
            Allocation::Idle(partition) => command
                .arg("--exclusive")
                .arg(format!("--partition={partition}"))
                .arg(format!("--time={}", seconds / 60 + 1)),
        };
        let shell = if self.sudo {
            "if sudo -n true 2>/dev/null </dev/null; then sudo -n sh -s; else sh -s; fi"
        } else {
            "sh -s"
        };
        command
            .args(OPTIONS)
            .arg(format!("--nodes={}", self.nodes.len()))
            .arg(format!("--ntasks={}", self.nodes.len()))
            .arg(format!("--nodelist={}", nodeset::fold(&self.nodes)))
            .arg(format!("--immediate={}", (seconds / 3).max(1)))
            .args(["/bin/sh", "-c", &tasks::command(shell)]);
        command
    }
}

/// If goldiff runs inside a job, `srun` would take that job's variables for its own options.
fn would_become_an_option(variable: &str) -> bool {
    let is_slurm_s = variable.starts_with("SLURM_") || variable.starts_with("SRUN_");
    let reaches_the_controller = variable.starts_with("SLURM_CONF") || variable == "SLURM_JWT";
    is_slurm_s && !reaches_the_controller
}

pub fn cut_short() -> Failure {
    Route::Srun.failure(FailureKind::Lost, "the output was cut short")
}

fn classify(stderr: &str) -> Failure {
    let said = last_line(stderr);
    let said = said
        .trim_start_matches("srun: ")
        .trim_start_matches("error: ");
    if said.is_empty() {
        cut_short()
    } else if said.contains("permission denied") || said.contains("Access") {
        Route::Srun
            .failure(FailureKind::RefusedHere, "the node runs another user's job")
            .remedy("run goldiff as that user or as root")
    } else {
        Route::Srun.failure(FailureKind::Other, said)
    }
}
