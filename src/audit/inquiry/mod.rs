//! What `why` reads of one job once a sweep has found its ranks. None of it signals, pauses or
//! queries the job.

mod aftermath;
mod desk;
mod logs;
mod question;
mod samples;
mod second_read;
mod sites;
mod stacks;

pub use aftermath::Tail;
pub use desk::Desk;
pub use question::{InquirySettings, Question};
pub use samples::USUAL_SAMPLE;
pub use second_read::SecondAnswers;

use jiff::Timestamp;

use super::reader::NodeReader;
use crate::discover;
use crate::model::job_log::Extent;
use crate::model::{Cluster, Inquiry, Job, JobId, Snapshot};
use crate::reach::Reach;
use aftermath::Aftermath;
use samples::Sampler;
use second_read::has_all_its_ranks;
use sites::Courier;

/// Tells the user of something before it happens.
pub type Notify<'a> = &'a (dyn Fn(String) + Sync);

#[derive(Default)]
pub struct Inquired {
    pub inquiry: Inquiry,
    /// Of the nodes that may need no second whole read.
    pub second_answers: SecondAnswers,
}

/// The ways to a job's processes, and to its scheduler.
#[derive(Clone, Copy)]
pub struct Inquirer<'a> {
    pub reach: &'a Reach,
    pub scheduler: &'a discover::Options,
}

impl Inquirer<'_> {
    pub async fn inquire(
        self,
        question: &Question,
        reader: &impl NodeReader,
        notify: Notify<'_>,
    ) -> Inquired {
        let courier = self.courier();
        let (ranks, sites) = sites::of(question, self.reach.enters_containers());
        let mut inquiry = Inquiry {
            ranks,
            ..Inquiry::default()
        };
        let read_logs = async |earlier: &Aftermath| {
            logs::read(
                courier,
                self.scheduler,
                question,
                &sites,
                Extent::Known,
                earlier,
            )
            .await
        };
        let mut sampler = Sampler::begin(courier, question, &sites, &mut inquiry).await;
        // The wait between two samples is long enough to read the logs in.
        let mut aftermath = read_logs(&Aftermath::default()).await;
        let second_answers = look(&mut sampler, reader, question, &mut inquiry).await;
        if inquiry.ranks.iter().any(|rank| rank.has_ended) {
            aftermath = read_logs(&aftermath).await;
        }
        aftermath.add_to(&mut inquiry, &question.settings);
        if question.wants_stacks {
            stacks::read(courier, question, &sites, &mut inquiry, notify).await;
        }
        Inquired {
            inquiry,
            second_answers,
        }
    }

    /// The ends of the logs of the question's nodes, with every line.
    pub async fn tail(self, question: &Question) -> Tail {
        let (_, sites) = sites::of(question, self.reach.enters_containers());
        let nothing_earlier = Aftermath::default();
        let read = logs::read(
            self.courier(),
            self.scheduler,
            question,
            &sites,
            Extent::Tail,
            &nothing_earlier,
        );
        read.await.into_tail()
    }

    fn courier(&self) -> Courier<'_> {
        Courier {
            reach: self.reach,
            timeout: self.scheduler.timeout,
        }
    }
}

/// Takes the further samples. The second read belongs at the end of the look, and costs no time in
/// the wait before the last sample. That is mostly the first or the last that there may be.
async fn look(
    sampler: &mut Sampler<'_>,
    reader: &impl NodeReader,
    question: &Question,
    inquiry: &mut Inquiry,
) -> SecondAnswers {
    let pause = sampler.pause();
    let (mut answers, mut is_first_wait) = (None, true);
    while sampler.goes_on(inquiry) {
        answers = None;
        if (is_first_wait || sampler.has_one_round_left()) && has_all_its_ranks(question, inquiry) {
            sampler.until_nearly_due().await;
            answers = Some(second_read::read(reader, question, pause).await);
        }
        sampler.sample_again(inquiry).await;
        is_first_wait = false;
    }
    if !has_all_its_ranks(question, inquiry) {
        return SecondAnswers::new();
    }
    match answers {
        Some(answers) => answers,
        None => second_read::read(reader, question, pause).await,
    }
}

/// A snapshot of no cluster, whose one job is what the user has saved of it.
pub fn of_files(settings: &InquirySettings) -> Snapshot {
    let mut inquiry = Inquiry::default();
    Aftermath::default().add_to(&mut inquiry, settings);
    let job = Job {
        id: JobId::of_saved_files(),
        name: "saved".into(),
        kind: "Files".into(),
        inquiry: Some(inquiry.into()),
        ..Job::default()
    };
    Snapshot {
        taken_at: Timestamp::now(),
        cluster: Cluster {
            name: "none".into(),
            orchestrator: "saved files".into(),
            ..Cluster::default()
        },
        focus: Some(job.id.clone()),
        jobs: vec![job],
        ..Snapshot::default()
    }
}
