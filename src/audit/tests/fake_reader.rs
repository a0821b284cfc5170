//! A reader whose nodes answer as a test tells them to, and which notes every call.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use crate::audit::inquiry::{Inquired, Notify, Question, SecondAnswers, Tail};
use crate::audit::reader::NodeReader;
use crate::fleet::Answer;
use crate::model::catalog::host::KERNEL_RELEASE;
use crate::model::{Fact, Failure, ReadPlan, Snapshot, Target};

/// How a node behaves when it is read.
#[derive(Clone, Copy)]
pub struct Conduct {
    pub takes: Duration,
    /// None fails the read.
    pub kernel: Option<&'static str>,
}

pub const HEALTHY: Conduct = Conduct {
    takes: Duration::from_millis(100),
    kernel: Some("6.1"),
};

/// It says nothing until its long deadline has passed.
pub const SILENT: Conduct = Conduct {
    takes: Duration::from_mins(10),
    kernel: None,
};

#[derive(Default)]
pub struct FakeState {
    /// A node that is not listed here is healthy.
    pub conduct: HashMap<String, Conduct>,
    /// Each read's node and start.
    pub reads: Vec<(String, Instant)>,
    /// Each inquiry's job, and whether it wanted stacks.
    pub inquiries: Vec<(String, bool)>,
    pub second_answers: SecondAnswers,
    pub under_way: usize,
    pub most_at_once: usize,
    pub forgotten: Vec<String>,
    pub times_forgiven: usize,
    pub is_closed: bool,
}

#[derive(Clone)]
pub struct FakeReader {
    concurrency: usize,
    notes: Arc<Mutex<FakeState>>,
}

impl FakeReader {
    pub fn new(concurrency: usize) -> Self {
        Self {
            concurrency,
            notes: Arc::default(),
        }
    }

    pub fn notes(&self) -> MutexGuard<'_, FakeState> {
        self.notes.lock().unwrap()
    }

    fn note_start(&self, node: &str) -> Conduct {
        let mut notes = self.notes();
        notes.reads.push((node.into(), Instant::now()));
        notes.under_way += 1;
        notes.most_at_once = notes.most_at_once.max(notes.under_way);
        // A loop that spins would never let the paused clock advance, and so hang the test.
        assert!(notes.reads.len() < 10_000, "the loop spins");
        notes.conduct.get(node).copied().unwrap_or(HEALTHY)
    }
}

impl NodeReader for FakeReader {
    fn concurrency(&self) -> usize {
        self.concurrency
    }

    fn prepare(&self, _: &mut dyn Iterator<Item = &Target>) -> Option<String> {
        None
    }

    async fn read(
        &self,
        target: &Target,
        plan: &ReadPlan,
        _: impl FnOnce(Answer) + Send,
    ) -> Answer {
        let conduct = self.note_start(&target.node.name);
        sleep(conduct.takes).await;
        self.notes().under_way -= 1;
        let mut answer = Answer::pending(plan, "the fake does not tell");
        match conduct.kernel {
            Some(kernel) => {
                answer.read_at = Some(Timestamp::now());
                Arc::make_mut(&mut answer.vitals).boot_id = Some("first".into());
                let fact = Fact::present(kernel, "the fake");
                answer.host.set(KERNEL_RELEASE, fact);
            }
            None => answer.errors.push("no answer".into()),
        }
        answer
    }

    async fn inquire(&self, question: &Question, _: Notify<'_>) -> Inquired {
        let asked = (question.job.id.to_string(), question.wants_stacks);
        self.notes().inquiries.push(asked);
        sleep(Duration::from_secs(2)).await;
        Inquired {
            second_answers: self.notes().second_answers.clone(),
            ..Inquired::default()
        }
    }

    async fn tail(&self, _: &Question) -> Tail {
        Tail::default()
    }

    fn note_limits(&self, _: &mut Snapshot) {}

    async fn ssh_words(&self, target: &Target) -> Result<Vec<String>, Failure> {
        Ok(vec!["ssh".into(), target.node.name.clone()])
    }

    fn forget(&self, node: &str) {
        self.notes().forgotten.push(node.into());
    }

    fn forgive(&self) {
        self.notes().times_forgiven += 1;
    }

    async fn close(&self) {
        self.notes().is_closed = true;
    }
}
