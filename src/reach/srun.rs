//! One `srun` that carries the script to many nodes through Slurm's own tree.

use std::collections::HashMap;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use super::failure::keep_tail;
use super::reaper::Supervised;
use super::{Failure, FailureKind, Reaper, Script};
use crate::model::nodeset;
use crate::model::text::last_line;

const LONGEST_LINE: u64 = 4096;

/// What the step runs in.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Allocation {
    /// Beside a running job's own steps.
    Job(String),
    /// A short one of our own, on idle nodes of this partition.
    Idle(String),
}

/// Calls `deliver` with each node's output as it ends, or with its part at the deadline. Returns why the rest is missing.
pub async fn run(
    reaper: &Reaper,
    allocation: &Allocation,
    nodes: &[String],
    (sudo, script): (bool, &Script),
    deadline: Duration,
    mut deliver: impl FnMut(&str, Vec<u8>),
) -> Failure {
    let mut command = reaper.command("srun");
    // A job's own SLURM_ variables, if we run inside one, would become our options.
    let inherited = std::env::vars_os().map(|(name, _)| name).filter(|name| {
        name.to_str().is_some_and(|name| {
            (name.starts_with("SLURM_") || name.starts_with("SRUN_"))
                && !name.starts_with("SLURM_CONF")
                && name != "SLURM_JWT"
        })
    });
    for name in inherited {
        command.env_remove(name);
    }
    match allocation {
        Allocation::Job(id) => command.args(["--overlap", &format!("--jobid={id}")]),
        // Exclusive, so that the step is given the GPUs that nvidia-smi asks for.
        Allocation::Idle(partition) => command.args([
            "--exclusive",
            &format!("--partition={partition}"),
            &format!("--time={}", deadline.as_secs() / 60 + 1),
        ]),
    };
    command.args([
        "--job-name=goldiff",
        "--label",
        "--quiet",
        "--mpi=none",
        "--kill-on-bad-exit=0",
        "--wait=0",
        "--export=NONE",
        "--chdir=/",
        "--ntasks-per-node=1",
    ]);
    command.args([
        format!("--nodes={}", nodes.len()),
        format!("--ntasks={}", nodes.len()),
        format!("--nodelist={}", nodeset::fold(nodes)),
    ]);
    command.arg(format!("--immediate={}", (deadline.as_secs() / 3).max(1)));
    // Slurm breaks and labels long lines, so the output travels as base64.
    let shell = if sudo {
        "if sudo -n true 2>/dev/null </dev/null; then sudo -n sh -s; else sh -s; fi"
    } else {
        "sh -s"
    };
    command.args([
        "/bin/sh",
        "-c",
        &format!("export PATH=/usr/bin:/bin; echo \"@$SLURMD_NODENAME\"; {shell} | base64; echo ."),
    ]);
    let mut srun = match command.spawn() {
        Ok(child) => Supervised(child),
        Err(error) => {
            return Failure::new(
                FailureKind::Forbidden,
                format!("srun: cannot be started: {error}"),
            );
        }
    };
    let (Some(mut stdin), Some(stdout), Some(stderr)) = (
        srun.0.stdin.take(),
        srun.0.stdout.take(),
        srun.0.stderr.take(),
    ) else {
        return Failure::new(FailureKind::Other, "srun: it has no pipes");
    };

    let mut tasks: HashMap<String, (String, String)> = HashMap::new();
    let mut complaints = Vec::new();
    let mut finish = |(node, encoded): (String, String)| {
        deliver(
            &node,
            STANDARD
                .decode(&encoded[..encoded.len() / 4 * 4])
                .unwrap_or_default(),
        );
    };
    let send = async move { stdin.write_all(script.whole().as_bytes()).await };
    let receive = async {
        let (mut stdout, mut line) = (BufReader::new(stdout), Vec::new());
        while let Ok(1..) = (&mut stdout)
            .take(LONGEST_LINE)
            .read_until(b'\n', &mut line)
            .await
        {
            match std::str::from_utf8(&line)
                .ok()
                .filter(|line| line.is_ascii())
                .and_then(|line| line.trim().split_once(": "))
            {
                Some((task, ".")) => tasks.remove(task).into_iter().for_each(&mut finish),
                Some((task, text)) => match (tasks.get_mut(task), text.strip_prefix('@')) {
                    (None, Some(node)) => {
                        drop(tasks.insert(task.into(), (node.into(), String::new())))
                    }
                    (Some((_, encoded)), None) if encoded.len() < script.max_bytes => {
                        encoded.push_str(text)
                    }
                    _ => {}
                },
                None => {}
            }
            line.clear();
        }
    };
    let in_time = tokio::time::timeout(deadline, async {
        tokio::join!(send, receive, keep_tail(stderr, &mut complaints))
    })
    .await
    .is_ok();
    tasks.into_values().for_each(finish);
    if in_time {
        let _ = tokio::time::timeout(Duration::from_secs(1), srun.0.wait()).await;
    }
    match last_line(&String::from_utf8_lossy(&complaints))
        .trim_start_matches("srun: ")
        .trim_start_matches("error: ")
    {
        _ if !in_time => Failure::silence("srun", deadline),
        "" => Failure::new(FailureKind::Lost, "srun: the output was cut short"),
        line if line.contains("permission denied") || line.contains("Access") => Failure::new(
            FailureKind::RefusedHere,
            "srun: the node runs another user's job",
        )
        .remedy("run goldiff as that user or as root"),
        line => Failure::new(FailureKind::Other, format!("srun: {line}")),
    }
}
