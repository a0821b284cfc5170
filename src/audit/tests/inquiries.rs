//! When the loop asks about a job.

use std::time::Duration;

use tokio::time::sleep;

use super::rig::{Rig, RigSettings, inventory};
use crate::audit::Command;
use crate::audit::inquiry::InquirySettings;
use crate::model::{Job, JobId, Member};

const JOB: &str = "slurm:7";

fn list_a_job(rig: &Rig) {
    let mut listed = inventory("n0 n1");
    listed.jobs.push(Job {
        id: JobId::stored(JOB),
        members: vec![Member {
            node: Some("n0".into()),
            ..Member::default()
        }],
        ..Job::default()
    });
    rig.tell(listed);
}

#[tokio::test(start_paused = true)]
async fn why_reports_once_after_an_inquiry_between_two_sweeps() {
    let mut settings = RigSettings::once();
    settings.selection.job = Some(JOB.into());
    settings.inquiry = InquirySettings {
        is_wanted: true,
        ..InquirySettings::default()
    };
    let mut rig = settings.start();
    list_a_job(&rig);
    let report = rig.end().await.report.unwrap();
    assert!(report.jobs[0].inquiry.is_some());
    assert_eq!(rig.reads_of("n0"), [0.0, 2.1]);
    assert_eq!(rig.reader.notes().inquiries.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_job_is_asked_about_only_on_request_then_after_each_sweep_and_its_stacks_once() {
    let rig = RigSettings::watching(30).start();
    list_a_job(&rig);
    sleep(Duration::from_secs(10)).await;
    assert_eq!(rig.reader.notes().inquiries, []);
    rig.command(Command::Inquire {
        job: JobId::stored(JOB),
        wants_stacks: true,
    });
    sleep(Duration::from_secs(30)).await;
    assert_eq!(
        rig.reader.notes().inquiries,
        [(JOB.into(), true), (JOB.into(), false)]
    );
}
