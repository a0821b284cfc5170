//! When the loop asks about a job.

use std::time::Duration;

use tokio::time::sleep;

use super::rig::{Rig, RigSettings, inventory};
use crate::audit::Command;
use crate::audit::inquiry::InquirySettings;
use crate::model::{Job, JobId, Member, Vitals};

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

#[tokio::test(start_paused = true)]
async fn the_inquiry_s_vitals_spare_a_node_its_second_read_unless_it_has_rebooted() {
    for (boot, reads, interval) in [
        ("first", &[0.0][..], Some(2)),
        ("second", &[0.0, 2.1], None),
    ] {
        let mut rig = start_why();
        let vitals = Vitals {
            boot_id: Some(boot.into()),
            uptime: Duration::from_secs(2),
            ..Vitals::default()
        };
        rig.reader.notes().vitals_of_an_inquiry = [("n0".into(), vitals.into())].into();
        let report = rig.end().await.report.unwrap();
        assert_eq!(rig.reads_of("n0"), reads);
        assert_eq!(
            report.nodes[0].vitals.interval(),
            interval.map(Duration::from_secs)
        );
    }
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
