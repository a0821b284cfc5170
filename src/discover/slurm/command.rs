//! Runs one of Slurm's client programs.

use std::process::Stdio;

use tokio::process::Command;
use tokio::time::{Instant, timeout};

use super::error::Error;
use crate::discover::options::Options;
use crate::model::text;

/// What the program printed.
pub async fn call(
    options: &Options,
    program: &'static str,
    arguments: &[&str],
) -> Result<String, Error> {
    let mut command = Command::new(program);
    command
        .args(arguments)
        .stdin(Stdio::null())
        .kill_on_drop(true);
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(changes_the_output) {
            command.env_remove(name);
        }
    }
    let started = Instant::now();
    let outcome = match timeout(options.timeout, command.output()).await {
        Ok(Ok(output)) if output.status.success() => {
            Ok(String::from_utf8_lossy(&output.stdout).into_owned())
        }
        Ok(Ok(output)) => {
            let said = text::last_line(&String::from_utf8_lossy(&output.stderr));
            Err(Error::Failed {
                program,
                said: if said.is_empty() {
                    "no message".into()
                } else {
                    said
                },
            })
        }
        Ok(Err(_)) => Err(Error::NotInstalled { program }),
        Err(_) => Err(Error::Silent {
            program,
            waited: options.timeout,
        }),
    };
    let error = outcome.as_ref().err().map(ToString::to_string);
    tracing::debug!(program, took = ?started.elapsed(), error, "asked Slurm");
    outcome
}

/// A user's own defaults in these variables would silently filter or reformat the rows.
fn changes_the_output(variable: &str) -> bool {
    let prefixes = ["SINFO_", "SQUEUE_", "SCONTROL_"];
    matches!(variable, "SLURM_CLUSTERS" | "SLURM_TIME_FORMAT")
        || prefixes.iter().any(|prefix| variable.starts_with(prefix))
}
