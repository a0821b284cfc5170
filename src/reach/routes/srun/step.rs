//! Runs one `srun`, with one task on each node.

use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::Command;
use tokio::time::timeout;

use super::allocation::Allocation;
use super::complaints::{Shortfall, explain};
use super::identity;
use super::tasks::{self, Tasks};
use crate::model::{FailureKind, nodeset};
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
    /// The options that ask for the allocation.
    pub request: &'a [String],
    pub nodes: Vec<String>,
    pub sudo: bool,
    pub timeout: Duration,
    /// What each node's shell reads.
    pub input: &'a str,
    pub max_bytes: usize,
}

impl SrunStep<'_> {
    /// Calls `deliver` with each node's output as it ends, or with its part at the deadline.
    /// Returns why any other node's output is missing.
    pub async fn run(&self, reaper: &Reaper, mut deliver: impl FnMut(&str, Vec<u8>)) -> Shortfall {
        let mut srun = match self.command(reaper).spawn() {
            Ok(child) => Supervised(child),
            Err(error) => {
                let what = format!("cannot be started: {error}");
                return Route::Srun.failure(FailureKind::Forbidden, what).into();
            }
        };
        let child = &mut srun.0;
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (Some(mut stdin), Some(stdout), Some(stderr)) = pipes else {
            return Route::Srun
                .failure(FailureKind::Other, "it has no pipes")
                .into();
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
            return Route::Srun.silence(self.timeout).into();
        }
        let _ = timeout(TIME_TO_EXIT, child.wait()).await;
        explain(&String::from_utf8_lossy(&complaints), self.allocation)
    }

    fn command(&self, reaper: &Reaper) -> Command {
        let mut command = identity::srun(reaper, self.allocation);
        let seconds = self.timeout.as_secs();
        // Another user's sudo is not ours to try.
        let shell = if self.sudo && identity::user_to_become(self.allocation).is_none() {
            "if sudo -n true 2>/dev/null </dev/null; then sudo -n sh -s; else sh -s; fi"
        } else {
            "sh -s"
        };
        command
            .args(self.request)
            .args(OPTIONS)
            .arg(format!("--nodes={}", self.nodes.len()))
            .arg(format!("--ntasks={}", self.nodes.len()))
            .arg(format!("--nodelist={}", nodeset::fold(&self.nodes)))
            .arg(format!("--immediate={}", (seconds / 3).max(1)))
            .args(["/bin/sh", "-c", &tasks::command(shell)]);
        command
    }
}
