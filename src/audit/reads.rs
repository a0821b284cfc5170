//! The reads that are under way, each in a task of its own.

use std::sync::Arc;

use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tracing::Instrument;

use super::handle::SshReply;
use super::inquiry::{Question, Tail};
use super::reader::NodeReader;
use crate::fleet::Answer;
use crate::model::{ReadPlan, Target};

pub struct Arrival {
    pub node: String,
    pub answer: Answer,
    /// Whether a fuller answer follows.
    pub is_early: bool,
}

pub struct Reads<R> {
    pub reader: Arc<R>,
    tasks: JoinSet<()>,
    sender: mpsc::UnboundedSender<Arrival>,
    arrivals: mpsc::UnboundedReceiver<Arrival>,
}

impl<R: NodeReader> Reads<R> {
    pub fn new(reader: R) -> Self {
        let (sender, arrivals) = mpsc::unbounded_channel();
        Self {
            reader: Arc::new(reader),
            tasks: JoinSet::new(),
            sender,
            arrivals,
        }
    }

    pub fn start(&mut self, target: Arc<Target>, plan: Arc<ReadPlan>) {
        let reader = self.reader.clone();
        let sender = self.sender.clone();
        let span = tracing::debug_span!("read", node = target.node.name);
        self.spawn(async move {
            let node = &target.node.name;
            let send = |answer, is_early| {
                let _ = sender.send(Arrival {
                    node: node.clone(),
                    answer,
                    is_early,
                });
            };
            let started = Instant::now();
            let read = reader.read(&target, &plan, |early| send(early, true));
            let answer = read.instrument(span).await;
            tracing::info!(node, took = ?started.elapsed(), errors = ?answer.errors, "read");
            send(answer, false);
        });
    }

    pub fn find_ssh_words(&mut self, target: Arc<Target>, reply: SshReply) {
        let reader = self.reader.clone();
        self.spawn(async move {
            let _ = reply.send(reader.ssh_words(&target).await);
        });
    }

    pub fn read_tail(&mut self, question: Question, reply: oneshot::Sender<Tail>) {
        let reader = self.reader.clone();
        self.spawn(async move {
            let _ = reply.send(reader.tail(&question).await);
        });
    }

    fn spawn(&mut self, task: impl Future<Output = ()> + Send + 'static) {
        // A task that has ended keeps its memory until it is joined.
        while self.tasks.try_join_next().is_some() {}
        self.tasks.spawn(task);
    }

    pub async fn next_arrival(&mut self) -> Option<Arrival> {
        self.arrivals.recv().await
    }

    /// Abandons the reads that are under way, and removes what the reader has created.
    pub async fn close(mut self) {
        self.tasks.shutdown().await;
        self.reader.close().await;
    }
}
