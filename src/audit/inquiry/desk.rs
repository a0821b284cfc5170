//! The inquiries of a run: which jobs are asked about, the one under way, and the latest answers.

use std::sync::Arc;

use tokio::task::JoinSet;

use super::question::{InquirySettings, Question};
use crate::audit::reader::NodeReader;
use crate::model::{Inquiry, Job, JobId, JobState, Member, Snapshot};

pub struct Desk {
    pub settings: Arc<InquirySettings>,
    /// They are asked about again after each sweep, so that no verdict outlives a hang.
    pub jobs: Vec<JobId>,
    pub wants_stacks: bool,
    under_way: JoinSet<Vec<Job>>,
    /// Each job as it was when it was asked about, with its inquiry.
    answers: Vec<Job>,
}

impl Desk {
    pub fn new(settings: InquirySettings) -> Self {
        Self {
            wants_stacks: settings.wants_stacks,
            settings: Arc::new(settings),
            jobs: Vec::new(),
            under_way: JoinSet::new(),
            answers: Vec::new(),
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
            let answers = questions.into_iter().zip(inquiries);
            answers
                .map(|(question, inquiry)| answer(question, inquiry))
                .collect()
        });
    }

    /// Waits until the inquiry under way has ended. None if there is none.
    pub async fn answered(&mut self) -> Option<()> {
        let mut answers = self.under_way.join_next().await?.unwrap_or_default();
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
        Some(())
    }

    pub fn attach(&self, snapshot: &mut Snapshot) {
        for answer in self.answers.iter().filter(|it| self.jobs.contains(&it.id)) {
            let is_of_processes = matches!(answer.id, JobId::Processes(_));
            match snapshot.jobs.iter_mut().find(|it| it.id == answer.id) {
                Some(job) => {
                    job.inquiry.clone_from(&answer.inquiry);
                    // Nothing else lists the hosts on which such a job no longer runs.
                    let lost = answer
                        .members
                        .iter()
                        .filter(|it| is_of_processes && it.state == JobState::Failed);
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

/// The job with its inquiry, and with the idle hosts that have proved to be its own as members.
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
