//! How a front end follows and steers a running audit.

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinHandle;

use super::inquiry::Tail;
use crate::model::{Failure, JobId, Report};

/// Where the audit stands.
#[derive(Clone, Debug, Default)]
pub struct Update {
    /// None until there is something to show.
    pub report: Option<Arc<Report>>,
    /// Why the audit cannot go on: the cause, then the remedy.
    pub fatal: Option<String>,
    pub is_listing: bool,
    /// Nodes read and nodes wanted, in the sweep that is under way.
    pub progress: (usize, usize),
    pub is_paused: bool,
    /// A job's ranks are being sampled.
    pub is_inquiring: bool,
    /// Why a saved golden was not taken.
    pub golden_error: Option<String>,
    /// What the user should know before it happens, such as objects being created.
    pub notice: Option<String>,
}

/// Where to send the words that open an interactive SSH session.
pub type SshReply = oneshot::Sender<Result<Vec<String>, Failure>>;

#[derive(Debug)]
pub enum Command {
    Reread,
    Pause(bool),
    /// These nodes are on screen, and so are read first.
    Prefer(Vec<String>),
    /// Asks how to log in to this node. There is no reply if the node has gone.
    SshWords(String, SshReply),
    /// Asks why this job hangs or has died, now and after each sweep, in place of any other.
    Inquire {
        job: JobId,
        wants_stacks: bool,
    },
    /// Asks for the ends of a job's logs on one node. There is no reply if the job has gone.
    Tail(JobId, String, oneshot::Sender<Tail>),
    /// Ends the audit. One that was to report once reports what it has.
    Stop,
}

pub struct Handle {
    pub updates: watch::Receiver<Update>,
    pub commands: mpsc::UnboundedSender<Command>,
    pub(super) task: JoinHandle<()>,
}

impl Handle {
    /// Stops the audit, and waits until everything that it started or created is gone.
    pub async fn finish(self) -> Update {
        let _ = self.commands.send(Command::Stop);
        let _ = self.task.await;
        self.updates.borrow().clone()
    }
}
