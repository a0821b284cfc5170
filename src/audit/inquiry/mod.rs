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
pub use second_read::VitalsByNode;

use jiff::Timestamp;

use super::reader::NodeReader;
use crate::discover;
use crate::model::job_log::Extent;
use crate::model::{Cluster, Inquiry, Job, JobId, Snapshot};
use crate::reach::Reach;
use second_read::SecondRead;
use sites::Courier;

/// Tells the user of something before it happens.
pub type Notify<'a> = &'a (dyn Fn(String) + Sync);

#[derive(Default)]
pub struct Inquired {
    pub inquiry: Inquiry,
    /// Of the nodes that need no second whole read.
    pub vitals: VitalsByNode,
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
        let read_logs = || logs::read(courier, self.scheduler, question, &sites, Extent::Known);
        let mut sampler = samples::Sampler::begin(courier, question, &sites, &mut inquiry).await;
        let mut second_read = SecondRead::new(reader, question, &inquiry);
        // These two fill the wait between the samples.
        let mut aftermath = read_logs().await;
        second_read.read_older_than(sampler.pause()).await;
        let rounds = sampler.finish(&mut inquiry).await;
        if rounds > 1 {
            // A longer look must not miss an event that came during it.
            second_read.start_over();
        }
        let vitals = second_read.finish(&inquiry).await;
        if inquiry.ranks.iter().any(|rank| rank.has_ended) {
            aftermath = read_logs().await;
        }
        aftermath.add_to(&mut inquiry, &question.settings);
        if question.wants_stacks {
            stacks::read(courier, question, &sites, &mut inquiry, notify).await;
        }
        Inquired { inquiry, vitals }
    }

    /// The ends of the logs of the question's nodes, with every line.
    pub async fn tail(self, question: &Question) -> Tail {
        let (_, sites) = sites::of(question, self.reach.enters_containers());
        let read = logs::read(
            self.courier(),
            self.scheduler,
            question,
            &sites,
            Extent::Tail,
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

/// A snapshot of no cluster, whose one job is what the user has saved of it.
pub fn of_files(settings: &InquirySettings) -> Snapshot {
    let mut inquiry = Inquiry::default();
    aftermath::Aftermath::default().add_to(&mut inquiry, settings);
    let job = Job {
        id: JobId::of_processes("saved"),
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
