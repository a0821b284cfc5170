//! `rank-missing` in an ordinary audit.

use crate::model::{JobState, Member, Severity, Snapshot};
use crate::testing::{ABSENT, job};

/// Three nodes with two ranks each, which have started their loaders.
fn running() -> Snapshot {
    let mut fleet = job(3, 2).each_worker(|process| process.loaders = 1);
    let member = |node: &crate::model::Node| Member {
        name: node.workloads[0].name.clone(),
        node: Some(node.name.clone()),
        state: JobState::Running,
        ..Member::default()
    };
    fleet.jobs[0].members = fleet.nodes.iter().map(member).collect();
    fleet
}

fn without_rank_3(mut fleet: Snapshot) -> Snapshot {
    fleet.nodes[1].workloads[0].processes.pop();
    fleet
}

fn severity(fleet: Snapshot) -> Option<Severity> {
    let findings = fleet.judged().findings;
    let missing = findings.iter().find(|it| it.subject() == "rank-missing");
    missing.map(|it| it.severity)
}

#[test]
fn a_rank_that_has_gone_is_a_warning_on_its_node() {
    running().judged().assert_silent();
    let report = without_rank_3(running()).judged();
    assert_eq!(report.alarms(), ["warning rank-missing n1"]);
    assert_eq!(report.causes[0].ranks, [3]);
    assert_eq!(report.causes[0].summary, "rank 3 of 6 is not running");
}

#[test]
fn while_the_job_may_be_starting_it_is_info() {
    let young = without_rank_3(running()).each_worker(|process| process.loaders = 0);
    assert_eq!(severity(young.clone()), Some(Severity::Info));
    let mut old = young.each_worker(|process| process.started = Some(std::time::Duration::ZERO));
    for node in &mut old.nodes {
        std::sync::Arc::make_mut(&mut node.vitals).uptime = std::time::Duration::from_mins(6);
    }
    assert_eq!(severity(old.saved()), Some(Severity::Warning));
}

#[test]
fn where_a_node_was_left_out_it_is_info() {
    let mut fleet = running();
    fleet.nodes.pop();
    assert_eq!(severity(fleet), Some(Severity::Info));
}

#[test]
fn slurm_tasks_that_never_meet_may_end_one_by_one() {
    let tasks = without_rank_3(running())
        .workers_by("env.SLURM_PROCID", |rank, _| rank.to_string())
        .ranks(&[
            ("env.SLURM_NTASKS", "6"),
            ("env.SLURM_STEP_ID", "0"),
            ("env.RANK", ABSENT),
        ]);
    assert_eq!(severity(tasks.clone()), Some(Severity::Warning));
    assert_eq!(
        severity(tasks.ranks(&[("env.MASTER_ADDR", ABSENT)])),
        Some(Severity::Info)
    );
}

#[test]
fn ranks_that_a_program_numbers_itself_are_not_counted() {
    let by_node =
        without_rank_3(running()).workers_by("env.RANK", |rank, _| (rank / 2).to_string());
    assert_eq!(severity(by_node), None);
}
