//! When the loop asks about a job.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::fake_reader::SILENT;
use super::rig::{Rig, RigSettings, inventory};
use crate::audit::Command;
use crate::audit::inquiry::InquirySettings;
use crate::fleet::Answer;
use crate::model::catalog::host::KERNEL_RELEASE;
use crate::model::{Fact, Job, JobId, Member, Vitals};

const JOB: &str = "slurm:7";

fn list_a_job(rig: &Rig) {
    let mut listed = inventory("n0 n1");
    listed.jobs.push(Job {
        id: JobId::stored(JOB),
        members: ["n0", "n1"]
            .map(|node| Member {
                node: Some(node.into()),
                ..Member::default()
            })
            .into(),
        ..Job::default()
    });
    rig.tell(listed);
}

fn start_why() -> Rig {
    let mut settings = RigSettings::once();
    settings.selection.job = Some(JOB.into());
    settings.inquiry = InquirySettings {
        is_wanted: true,
        ..InquirySettings::default()
    };
    let rig = settings.start();
    list_a_job(&rig);
    rig
}

#[tokio::test(start_paused = true)]
async fn why_reports_once_after_an_inquiry_between_two_sweeps() {
    let mut rig = start_why();
    let report = rig.end().await.report.unwrap();
    assert!(report.jobs[0].inquiry.is_some());
    assert_eq!(rig.reads_of("n0"), [0.0, 2.1]);
    assert_eq!(rig.reader.notes().inquiries.len(), 1);
}

/// What the inquiry is to have read of n0.
fn answer_again(rig: &Rig, boot: &str, kernel: &str) {
    let mut answer = Answer::default();
    answer
        .host
        .set(KERNEL_RELEASE, Fact::present(kernel, "the fake"));
    answer.vitals = Arc::new(Vitals {
        boot_id: Some(boot.into()),
        uptime: Duration::from_secs(2),
        ..Vitals::default()
    });
    rig.reader.notes().second_answers = [("n0".into(), answer)].into();
}

#[tokio::test(start_paused = true)]
async fn the_inquiry_spares_a_node_its_second_whole_read_unless_it_has_changed() {
    for (boot, kernel, reads, interval) in [
        ("first", "6.1", &[0.0][..], Some(Duration::from_secs(2))),
        ("second", "6.1", &[0.0, 2.1], None),
        ("first", "6.2", &[0.0, 2.1], None),
    ] {
        let mut rig = start_why();
        answer_again(&rig, boot, kernel);
        let report = rig.end().await.report.unwrap();
        assert_eq!(rig.reads_of("n0"), reads);
        assert_eq!(report.nodes[0].vitals.interval(), interval);
    }
}

#[tokio::test(start_paused = true)]
async fn why_waits_for_a_dead_node_only_once() {
    let mut rig = start_why();
    rig.make("n1", SILENT);
    answer_again(&rig, "first", "6.1");
    rig.end().await;
    assert_eq!(rig.reads_of("n1"), [0.0]);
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
