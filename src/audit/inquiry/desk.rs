//! The inquiries of a run: which jobs are asked about, the one under way, and the latest answers.

use std::collections::HashSet;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::Instant;

use super::SecondAnswers;
use super::question::{InquirySettings, Question};
use crate::audit::reader::NodeReader;
use crate::judge::progress;
use crate::model::{Inquiry, Job, JobId, JobState, Member, Progress, Snapshot};

/// So long the screen goes on asking about a job that moves.
const INTEREST: Duration = Duration::from_mins(1);

pub struct Desk {
    pub settings: Arc<InquirySettings>,
    /// They are asked about again after each sweep, so that no verdict outlives a hang.
    pub jobs: Vec<JobId>,
    wants_stacks: bool,
    asked_at: Instant,
    under_way: JoinSet<(Vec<Job>, SecondAnswers)>,
    /// Each job as it was when it was asked about, with its inquiry.
    answers: Vec<Job>,
}

impl Desk {
    pub fn new(settings: InquirySettings) -> Self {
        Self {
            wants_stacks: settings.wants_stacks,
            settings: Arc::new(settings),
            jobs: Vec::new(),
            asked_at: Instant::now(),
            under_way: JoinSet::new(),
            answers: Vec::new(),
        }
    }

    pub fn ask_about(&mut self, job: JobId, wants_stacks: bool) {
        self.jobs = vec![job];
        self.wants_stacks = wants_stacks;
        self.asked_at = Instant::now();
    }

    /// Lets go of a job that a key asked about a while ago, once it moves.
    pub fn lose_interest(&mut self) {
        let mut inquiries = self.answers.iter().filter_map(|it| it.inquiry.as_ref());
        let all_move = inquiries.all(|it| progress::of_samples(it, &|_| None) == Progress::Moving);
        if all_move && !self.settings.is_wanted && self.asked_at.elapsed() > INTEREST {
            self.jobs.clear();
        }
    }

    pub fn is_busy(&self) -> bool {
        !self.under_way.is_empty()
    }

    /// Abandons the inquiry that is under way. Stacks are read once for each time that they are asked for.
    pub fn start(
        &mut self,
        reader: Arc<impl NodeReader>,
        mut questions: Vec<Question>,
        notify: impl Fn(String) + Send + Sync + 'static,
    ) {
        self.under_way = JoinSet::new();
        for question in &mut questions {
            question.wants_stacks = self.wants_stacks;
        }
        self.wants_stacks = false;
        self.under_way.spawn(async move {
            let mut inquiries = Vec::new();
            for question in &questions {
                inquiries.push(reader.inquire(question, &notify));
            }
            let inquiries = futures::future::join_all(inquiries).await;
            let (mut answers, mut second_answers) = (Vec::new(), SecondAnswers::new());
            for (question, inquired) in questions.into_iter().zip(inquiries) {
                answers.push(answer(question, inquired.inquiry));
                second_answers.extend(inquired.second_answers);
            }
            (answers, second_answers)
        });
    }

    /// Waits until the inquiry under way has ended, and gives what it has read of the nodes. None if
    /// there is none.
    pub async fn answered(&mut self) -> Option<SecondAnswers> {
        // An inquiry that has broken down must end the audit, and not leave a job that seems well.
        let joined = self.under_way.join_next().await?;
        let (mut answers, second_answers) =
            joined.unwrap_or_else(|error| resume_unwind(error.into_panic()));
        for job in &mut answers {
            let before = self.answers.iter().find(|it| it.id == job.id);
            if let Some((now, before)) = job
                .inquiry
                .as_mut()
                .zip(before.and_then(|it| it.inquiry.as_ref()))
            {
                keep_stacks(Arc::make_mut(now), before);
            }
        }
        self.answers = answers;
        Some(second_answers)
    }

    pub fn attach(&self, snapshot: &mut Snapshot) {
        for answer in self.answers.iter().filter(|it| self.jobs.contains(&it.id)) {
            let is_of_processes = matches!(answer.id, JobId::Processes(_));
            match snapshot.jobs.iter_mut().find(|it| it.id == answer.id) {
                Some(job) => {
                    job.inquiry.clone_from(&answer.inquiry);
                    // Nothing else lists the hosts on which such a job no longer runs.
                    let lost = answer.members.iter().filter(|it| {
                        is_of_processes && matches!(it.state, JobState::Failed | JobState::Unknown)
                    });
                    job.members.extend(lost.cloned());
                }
                None if is_of_processes => snapshot.jobs.push(ended(answer.clone())),
                None => {}
            }
        }
    }
}

/// A rank that has not woken since is still where its stack was read.
fn keep_stacks(now: &mut Inquiry, before: &Inquiry) {
    for (rank, earlier) in now.ranks.iter_mut().zip(&before.ranks) {
        let wakes = [&rank.latest, &earlier.latest].map(|it| it.as_ref().map(|it| it.wakes));
        let is_same = (&rank.node, rank.pid) == (&earlier.node, earlier.pid);
        if rank.stacks.is_empty() && is_same && wakes[0] == wakes[1] {
            rank.stacks.clone_from(&earlier.stacks);
        }
    }
}

/// The job with its inquiry, and with the hosts as members that have lost its ranks or may hide them.
fn answer(question: Question, inquiry: Inquiry) -> Job {
    let mut job = question.job;
    for name in question.idle_hosts.iter().map(|it| &it.node.name) {
        let has_its_log = inquiry.logs.iter().any(|it| it.node.as_ref() == Some(name));
        if has_its_log || question.are_all_hosts_its {
            job.members.push(Member {
                name: name.clone(),
                node: Some(name.clone()),
                state: JobState::Failed,
                reason: Some("its processes have ended".into()),
                ..Member::default()
            });
        }
    }
    let nodes: HashSet<_> = job.members.iter().map(|it| &it.node).collect();
    if nodes.len() < job.size {
        job.members
            .extend(question.unread_hosts.into_iter().map(|name| Member {
                node: Some(name.clone()),
                name,
                reason: Some("it was not read, and may run some of the ranks".into()),
                ..Member::default()
            }));
    }
    job.inquiry = Some(Arc::new(inquiry));
    job
}

fn ended(mut job: Job) -> Job {
    job.state = JobState::Unknown;
    job.reason = Some("its processes have ended".into());
    job.counts.clear();
    for member in &mut job.members {
        member.state = JobState::Unknown;
    }
    let inquiry = job.inquiry.iter_mut().map(Arc::make_mut);
    for rank in inquiry.flat_map(|it| &mut it.ranks) {
        rank.has_ended = true;
    }
    job
}
