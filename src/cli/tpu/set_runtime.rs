//! `goldiff tpu set-runtime`.

use std::io::IsTerminal;

use clap::ValueEnum;
use futures::future::join_all;

use super::deadline::REQUEST_DEADLINE;
use crate::cli::exit::{CommandResult, FAILED, SUCCESS};
use crate::cli::output::{self, note};
use crate::discover::cloud_tpu::{Tpus, runtime};
use crate::model::text::count;
use crate::report::plain_table;

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Restart {
    Always,
    IfNeeded,
}

#[derive(Debug, thiserror::Error)]
pub enum SetRuntimeError {
    #[error("{0:?} is no runtime version; write one such as 2.12.0")]
    NotAVersion(String),
    #[error(
        "set-runtime restarts the TPU's runtime, and there is no terminal to ask on; pass --yes"
    )]
    NoTerminal,
    #[error(
        "set-runtime restarts a TPU, so it never takes all of a project's; name one with --tpu"
    )]
    NotNamed,
    #[error("several zones have a TPU of that name; pass --zone")]
    SeveralZones,
    #[error("the TPU has no workers yet; wait for it with `goldiff tpu wait`")]
    NoWorkers,
    #[error("nothing was changed")]
    Declined,
}

pub struct Switch {
    version: String,
    restart: Restart,
    is_confirmed: bool,
}

impl Switch {
    /// Refuses what cannot work, before any TPU is looked for.
    pub fn new(
        version: String,
        restart: Restart,
        is_confirmed: bool,
    ) -> Result<Self, SetRuntimeError> {
        // The version becomes a part of a URL's path.
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "._-+".contains(c);
        if version.starts_with('.') || !version.chars().all(is_allowed) {
            return Err(SetRuntimeError::NotAVersion(version));
        }
        if !is_confirmed && !std::io::stdin().is_terminal() {
            return Err(SetRuntimeError::NoTerminal);
        }
        Ok(Self {
            version,
            restart,
            is_confirmed,
        })
    }

    pub async fn run(self, tpus: Tpus) -> CommandResult {
        let workers = workers_of(tpus).await?;
        if workers.is_empty() {
            return Err(Box::new(SetRuntimeError::NoWorkers));
        }
        if !self.is_confirmed && !self.ask(workers.len()) {
            return Err(Box::new(SetRuntimeError::Declined));
        }
        let version = &self.version;
        let restart = match self.restart {
            Restart::Always => "always",
            Restart::IfNeeded => "ifNeeded",
        };
        let switches = workers
            .iter()
            .map(|worker| runtime::switch(worker, version, restart, REQUEST_DEADLINE));
        let results = join_all(switches).await;
        let rows = workers.iter().zip(&results).map(|(worker, result)| {
            let said = match result {
                Ok(()) => format!("set to {version}"),
                Err(error) => format!("failed: {error}"),
            };
            vec![worker.clone(), said]
        });
        output::print(&plain_table(&["WORKER", "RESULT"], rows))?;
        let has_failed = results.iter().any(Result::is_err);
        Ok(if has_failed { FAILED } else { SUCCESS })
    }

    /// Returns whether the user agrees.
    fn ask(&self, workers: usize) -> bool {
        note(&format!(
            "this switches {} to {} and restarts the runtime, which ends any job on it. \
             Go on? [y/N]",
            count(workers, "worker"),
            self.version
        ));
        let mut answer = String::new();
        std::io::stdin().read_line(&mut answer).is_ok()
            && matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
    }
}

/// The address of each worker of the one TPU that the user named.
async fn workers_of(tpus: Tpus) -> CommandResult<Vec<String>> {
    let api = match tpus {
        Tpus::Endpoints(endpoints) => {
            return Ok(endpoints.into_iter().map(|(host, _)| host).collect());
        }
        Tpus::InApi(api) => api,
    };
    if !api.names_one() {
        return Err(Box::new(SetRuntimeError::NotNamed));
    }
    let listed = api.list().await?;
    let [tpu] = &listed.tpus[..] else {
        return Err(Box::new(SetRuntimeError::SeveralZones));
    };
    let addresses = tpu.workers().map(|worker| worker.ip_address.clone());
    Ok(addresses.collect())
}
