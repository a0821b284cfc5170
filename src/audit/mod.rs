//! What to read when. The only place with concurrency: routes and fallback, limits, deadlines and refresh.

mod connections;
mod debug_fleet;
mod engine;

mod gate;
mod goldens;

mod pool;
mod replay;
mod routes;
mod runner;
mod schedule;
mod srun_batches;

use std::sync::Arc;
use std::time::Duration;

pub use engine::start;
pub use goldens::Judge;
pub use replay::replay;
pub use runner::script;
use tokio::sync::{mpsc, watch};

use crate::model::{Report, Selection};
use crate::reach::ssh::Login;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Via {
    /// SSH for the host and pod exec for each workload, each covering for the other
    #[default]
    Auto,
    Ssh,
    /// SSH through Google's Identity-Aware Proxy
    Iap,
    /// Pod exec alone
    Exec,
    /// A step beside each Slurm job, and a short allocation on idle nodes
    Srun,
    /// A short-lived DaemonSet that sees the host
    DebugPod,
}

/// When reports are wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cadence {
    /// One, when every node has settled.
    Once,
    /// After every sweep, every watched change, and every read that a change causes.
    Milestones,
    /// As answers arrive.
    Live,
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub cadence: Cadence,
    pub selection: Selection,
    pub via: Via,
    pub login: Login,
    pub sudo: bool,
    pub project: Option<String>,
    pub zone: Option<String>,
    pub debug_image: String,
    pub debug_namespace: Option<String>,
    pub timeout: Duration,
    pub concurrency: usize,
    pub refresh: Duration,
}

/// Where the audit stands.
#[derive(Clone, Debug, Default)]
pub struct Update {
    /// None until there is something to show.
    pub report: Option<Arc<Report>>,
    /// It cannot go on: cause, then remedy.
    pub fatal: Option<String>,
    pub is_listing: bool,
    /// Nodes read and nodes wanted, in the sweep that is under way.
    pub progress: (usize, usize),
    pub is_paused: bool,
    /// Why a saved golden was not taken.
    pub golden_error: Option<String>,
    /// What the user should know before it happens, such as objects being created.
    pub notice: Option<String>,
}

#[derive(Debug)]
pub enum Command {
    Reread,
    Pause(bool),
    /// These nodes are on screen, and so are read first.
    Prefer(Vec<String>),
    /// Answers with the words that open an interactive SSH session on the node.
    SshWords(
        String,
        tokio::sync::oneshot::Sender<Result<Vec<String>, String>>,
    ),
    /// Ends the audit with one last report of what it has.
    Stop,
}

pub struct Handle {
    pub updates: watch::Receiver<Update>,
    pub commands: mpsc::UnboundedSender<Command>,
    task: tokio::task::JoinHandle<()>,
}

impl Handle {
    /// Waits until everything that the audit started or created is gone.
    pub async fn finish(self) -> Update {
        let _ = self.commands.send(Command::Stop);
        let _ = self.task.await;
        self.updates.borrow().clone()
    }
}

/// No lock of ours guards an invariant that a panic could break.
fn locked<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// It frames the probe's output. It never appears in a command line, where a tenant could read it.
fn nonce() -> String {
    let mut bytes = [0; 16];
    #[expect(
        clippy::expect_used,
        reason = "std's own hash maps panic first where the system has no random source"
    )]
    getrandom::fill(&mut bytes).expect("the system's random source failed");
    format!("goldiff{:032x}", u128::from_ne_bytes(bytes))
}
