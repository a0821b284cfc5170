//! What the report carries so that no front end has to judge, and what it lists as not checked.

use crate::golden::Goldens;
use crate::judge::Criteria;
use crate::model::catalog::Compare;
use crate::model::{JobId, JobState, Member, Report, Snapshot, Status, Tally, Topic, Usual};
use crate::testing::{UNKNOWN, criteria, first_release, fleet, job};

fn tally(usual: Usual, agreeing: usize, compared: usize) -> Tally {
    Tally {
        usual,
        agreeing,
        compared,
    }
}

#[test]
fn a_host_s_peer_group_has_the_majority_of_each_fact_that_differs() {
    let report = fleet(4)
        .hosts(&[("os.build", "1")])
        .host(0, &[("os.build", "2")])
        .host(1, &[("cpu.vendor", UNKNOWN)])
        .judged();
    let group = &report.nodes[0].peers[0];
    assert_eq!((group.size, group.tallies.len()), (4, 2));
    assert_eq!(
        group.tallies["os.build"],
        tally(Usual::Value("1".into()), 3, 4)
    );
    assert_eq!(group.tallies["cpu.vendor"].compared, 3);
    assert!(fleet(1).judged().nodes[0].peers.is_empty());
}

#[test]
fn a_workload_s_peer_groups_count_ranks() {
    let report = job(3, 4)
        .worker(5, &[("env.NCCL_ALGO", "Tree")])
        .workers_by("env.NCCL_IB_HCA", |_, local| format!("mlx5_{}", local / 3))
        .judged();
    let groups = &report.nodes[2].workloads[0].peers;
    let tallies = |compare| {
        &groups
            .iter()
            .find(|it| it.compares.contains(&compare))
            .unwrap()
            .tallies
    };
    assert!(groups.iter().all(|group| group.size == 12));
    assert_eq!(
        tallies(Compare::MustMatch)["env.NCCL_ALGO"],
        tally(Usual::Absent, 11, 12)
    );
    assert_eq!(
        tallies(Compare::Peers)["env.NCCL_IB_HCA"],
        tally(Usual::Divided, 0, 12)
    );
}

#[test]
fn a_job_on_a_broken_host_has_drifted() {
    let report = first_release().judged();
    let embedder = report.job("serving/embedder").unwrap();
    assert_eq!(embedder.status, Status::Drift);
    let worst = &report.findings[embedder.worst_finding.unwrap()];
    assert_eq!(worst.subject(), "driver-library-mismatch");

    let queued = report.job("research/queued").unwrap();
    assert_eq!(queued.status, Status::Ok);
    assert_eq!(
        report.findings[queued.worst_finding.unwrap()].subject(),
        "job-unschedulable"
    );
}

#[test]
fn a_job_is_ok_only_where_all_of_it_was_read_and_judged() {
    let status = |report: Report| report.jobs[0].status;
    let shadowed = job(2, 2)
        .ranks(&[("nccl.shadowed", "2.21.5 at /old")])
        .judged();
    assert_eq!(shadowed.jobs[0].ranks, [0, 1, 2, 3]);
    assert_eq!(shadowed.jobs[0].worst_finding, None);
    assert_eq!(status(shadowed), Status::Ok);
    assert_eq!(
        status(job(2, 2).host(1, &[("os.build", UNKNOWN)]).judged()),
        Status::Unknown
    );

    let with_member = |node: &str, state| {
        let mut job = job(2, 2);
        let node = Some(node.into());
        job.jobs[0].members.push(Member {
            node,
            state,
            ..Member::default()
        });
        status(job.judged())
    };
    assert_eq!(with_member("n1", JobState::Running), Status::Ok);
    assert_eq!(with_member("n9", JobState::Running), Status::Unknown);
    assert_eq!(with_member("n9", JobState::Finished), Status::Ok);

    let skipping = Criteria {
        skip_diff: true,
        ..criteria(Goldens::default())
    };
    assert_eq!(status(job(2, 2).judged_by(&skipping)), Status::Unjudged);
}

#[test]
fn a_topic_that_was_not_asked_for_is_listed_and_leaves_no_node_incomplete() {
    let mut unread = job(2, 2);
    for node in &mut unread.nodes {
        node.facts.retain(|key, _| !key.starts_with("rdma."));
    }
    assert_eq!(unread.clone().judged().exit_code, 3);
    unread.topics = Topic::ALL
        .into_iter()
        .filter(|it| *it != Topic::Rdma)
        .collect();
    let report = unread.judged_with("host.rdma.ports_active = 8");
    report.assert_silent();
    assert!(matches!(report.not_checked_by("facts")[..], [only] if only.contains("rdma")));
}

#[test]
fn the_masked_part_of_a_value_is_listed_as_not_checked() {
    let with = |value| job(2, 2).ranks(&[("env.NCCL_NET_URL", value)]);
    let masked = "https://***@store/a";
    let report = with(masked).judged_with(&format!("env.NCCL_NET_URL = '{masked}'"));
    report.assert_silent();
    assert_eq!(
        report.not_checked_by("peers"),
        ["the masked part of env.NCCL_NET_URL was not compared"]
    );
    assert_eq!(
        report.not_checked_by("golden"),
        ["the masked part of env.NCCL_NET_URL was not tested"]
    );
    let whole = with("https://store/a").judged_with("env.NCCL_NET_URL = 'https://store/a'");
    for check in ["peers", "golden"] {
        assert!(whole.not_checked_by(check).is_empty());
    }

    let other_path = with(masked).worker(1, &[("env.NCCL_NET_URL", "https://***@store/b")]);
    assert_eq!(other_path.judged().about("env.NCCL_NET_URL").ranks, [1]);
}

#[test]
fn a_condition_on_the_range_of_a_tag_that_is_no_version_is_listed_as_not_checked() {
    let golden = "[[when]]\nif.installer.version.min = '1.1'\nhost.os.id = 'ubuntu'";
    let with = |tag| {
        fleet(1)
            .hosts(&[("installer.version", tag)])
            .judged_with(golden)
    };
    with("latest").assert_silent();
    assert_eq!(with("latest").not_checked_by("golden").len(), 1);
    assert!(with("v1.0.9").not_checked_by("golden").is_empty());
}

fn process_ids(job: Snapshot) -> Vec<(String, u32)> {
    let bootstrap = job.judged().jobs.remove(0).bootstrap.unwrap();
    bootstrap.process_ids.into_iter().collect()
}

#[test]
fn a_torch_job_on_plain_hosts_meets_where_its_variables_say() {
    let in_step = [
        ("env.SLURM_JOB_ID", "7"),
        ("env.SLURM_STEP_NODELIST", "n[0-1]"),
        ("env.SLURM_NTASKS", "2"),
        ("env.SLURM_PROCID", "0"),
        ("env.SLURM_LOCALID", "0"),
    ];
    let under_slurm = || {
        job(2, 2)
            .ranks(&in_step)
            .on_plain_hosts(Some(&JobId::slurm("7")))
    };
    let by_hand = job(2, 2).on_plain_hosts(Some(&JobId::of_processes("llama-0:29500")));
    for job in [under_slurm(), by_hand] {
        let bootstrap = job.judged().jobs.remove(0).bootstrap.unwrap();
        assert_eq!(bootstrap.coordinator.as_deref(), Some("llama-0:29500"));
        assert_eq!(bootstrap.process_count, Some(4));
        assert_eq!(
            bootstrap.process_ids.into_values().collect::<Vec<_>>(),
            [0, 1, 2, 3]
        );
    }
    let with_jax = under_slurm()
        .ranks(&[("python.jax", "0.6.0")])
        .judged()
        .jobs
        .remove(0);
    assert_eq!(
        with_jax.bootstrap.unwrap().coordinator.as_deref(),
        Some("n0:61447")
    );
}

#[test]
fn equal_pids_on_two_nodes_both_keep_their_process_id() {
    let job = job(3, 1)
        .each_worker(|process| {
            process.host_pid = Some(if process.rank == Some(0) { 299 } else { 162 });
        })
        .on_plain_hosts(Some(&JobId::slurm("7")));
    let expected = [
        ("n1/python3[162]", 1),
        ("n2/python3[162]", 2),
        ("python3[299]", 0),
    ];
    assert_eq!(
        process_ids(job),
        expected.map(|(name, id)| (name.to_owned(), id))
    );
}
