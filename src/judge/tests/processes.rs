//! Each rank process, judged as itself.

use std::sync::Arc;

use crate::golden::Goldens;
use crate::judge::Criteria;
use crate::model::{Fact, JobId, Process, Report, Role, Snapshot, Status, Verdict};
use crate::testing::{ABSENT, UNKNOWN, criteria, job, set};

const OLD_NCCL: &[(&str, &str)] = &[("nccl.version", "2.25.1")];
const LOW_MEMLOCK: &[(&str, &str)] = &[("limit.memlock", "65536")];
const WITH_RDMA: &[(&str, &str)] = &[("rdma.ports_active", "8")];
const HCA: &str = "env.NCCL_IB_HCA";

/// Each finding as its subject and its ranks.
fn blamed(report: &Report) -> Vec<String> {
    let lines = report
        .findings
        .iter()
        .map(|it| format!("{} {:?}", it.subject(), it.ranks));
    lines.collect()
}

fn one_nic_a_rank(nodes: u32, per_node: u32) -> Snapshot {
    job(nodes, per_node).workers_by(HCA, |_, local| format!("mlx5_{local}"))
}

fn unnumbered(job: Snapshot) -> Snapshot {
    job.each_worker(|process| {
        process.rank = None;
        process.facts.retain(|key, _| !key.ends_with("RANK"));
    })
}

#[test]
fn a_healthy_job_is_silent() {
    for (nodes, per_node) in [(1, 1), (1, 8), (2, 2), (3, 8)] {
        let report = job(nodes, per_node).judged();
        report.assert_silent();
        assert_eq!(report.findings, []);
    }
}

#[test]
fn a_finding_lists_every_rank_at_fault_and_counts_the_others() {
    let report = job(3, 2).rank(2, OLD_NCCL).judged();
    let finding = report.about("nccl.version");
    assert_eq!(finding.id, "workload/research/llama/nccl.version");
    assert_eq!(finding.message, "NCCL is 2.25.1; 4 other ranks have 2.26.2");
    assert_eq!(finding.ranks, [4, 5]);
    assert_eq!(finding.groups[0].workloads, ["research/llama-2/trainer"]);
}

#[test]
fn one_odd_worker_of_four_is_blamed_alone_and_a_whole_node_of_two_is_a_tie() {
    for key in ["env.NCCL_ALGO", "env.NCCL_IB_TC"] {
        let odd = [(key, "7")];
        assert_eq!(
            blamed(&job(2, 2).worker(3, &odd).judged()),
            [format!("{key} [3]")]
        );
        assert_eq!(
            blamed(&job(2, 2).rank(1, &odd).judged()),
            [format!("{key} [0, 1, 2, 3]")]
        );
    }
}

#[test]
fn verdicts_and_the_by_hand_command_belong_to_the_rank_at_fault() {
    let report = job(2, 2).hosts(WITH_RDMA).worker(3, LOW_MEMLOCK).judged();
    assert_eq!(blamed(&report), ["memlock-low [3]"]);
    assert!(report.findings[0].verify.contains("/proc/103/limits"));
    let workload = &report.nodes[1].workloads[0];
    assert_eq!(workload.verdicts["limit.memlock"], Verdict::Warning);
    assert!(workload.process_verdicts[0].is_empty());
    assert_eq!(workload.process_verdicts[1], workload.verdicts);
    assert_eq!(report.nodes[0].status, Status::Ok);
}

#[test]
fn where_ranks_have_no_number_the_pid_is_named_unless_all_are_at_fault() {
    let host = || job(1, 2).hosts(WITH_RDMA);
    let message = |job| unnumbered(job).judged().findings.remove(0).message;
    assert!(message(host().worker(1, LOW_MEMLOCK)).ends_with("RDMA (pid 101)"));
    assert!(message(host().ranks(LOW_MEMLOCK)).ends_with("RDMA"));
}

#[test]
fn a_golden_tests_each_rank() {
    let golden = "env.NCCL_DEBUG = 'WARN'";
    let quiet = || job(2, 4).ranks(&[("env.NCCL_DEBUG", "WARN")]);
    quiet().judged_with(golden).assert_silent();
    let report = quiet()
        .worker(6, &[("env.NCCL_DEBUG", "INFO")])
        .judged_with(golden);
    assert_eq!(blamed(&report), ["env.NCCL_DEBUG [6]"]);
}

#[test]
fn a_fact_that_one_worker_lacks_leaves_its_node_incomplete() {
    let report = job(2, 2)
        .worker(3, &[("libraries.replaced", UNKNOWN)])
        .judged();
    assert_eq!(report.nodes[0].status, Status::Ok);
    assert_eq!(report.nodes[1].incomplete, ["libraries.replaced: a test"]);
}

#[test]
fn a_baseline_compares_each_rank_with_the_one_in_its_place() {
    let against = |then: Snapshot, now: Snapshot| {
        let baseline = Some(Arc::new(then));
        now.judged_by(&Criteria {
            baseline,
            ..criteria(Goldens::default())
        })
    };
    let pattern = || one_nic_a_rank(1, 2);
    against(pattern(), pattern()).assert_silent();
    let changed = || pattern().worker(1, &[(HCA, "mlx5_7")]);
    assert_eq!(
        blamed(&against(pattern(), changed())),
        ["env.NCCL_IB_HCA [1]"]
    );

    let mut old_report = pattern();
    old_report.nodes[0].workloads[0].processes.clear();
    against(old_report.clone(), pattern()).assert_silent();
    assert_eq!(
        blamed(&against(old_report, changed())),
        ["env.NCCL_IB_HCA [1]"]
    );
}

#[test]
fn a_variable_that_follows_the_local_rank_the_rank_or_the_node_is_silent() {
    for (nodes, per_node) in [(1, 8), (2, 2), (2, 8), (3, 4)] {
        one_nic_a_rank(nodes, per_node).judged().assert_silent();
        let job = || job(nodes, per_node);
        let only_on_first = |_, local| if local == 0 { "1" } else { ABSENT }.to_owned();
        job()
            .workers_by("env.TORCH_SHOW_CPP_STACKTRACES", only_on_first)
            .judged()
            .assert_silent();
        job()
            .workers_by(HCA, |_, local| format!("mlx5_{}", local / 2))
            .judged()
            .assert_silent();
        job()
            .workers_by("env.XLA_FLAGS", |rank, _| {
                format!("--xla_dump_to=/tmp/{rank}")
            })
            .judged()
            .assert_silent();
    }
    let of_node = |rank, _| format!("/etc/topo-n{}.xml", rank / 4);
    job(3, 4)
        .workers_by("env.NCCL_TOPO_FILE", of_node)
        .judged()
        .assert_silent();
}

#[test]
fn a_rank_that_has_died_does_not_shift_the_places_of_the_others() {
    let mut job = one_nic_a_rank(3, 4);
    job.nodes[1].workloads[0].processes.remove(1);
    job.judged().assert_silent();
}

#[test]
fn an_odd_rank_or_an_odd_node_stands_out_from_the_pattern() {
    let report = one_nic_a_rank(4, 4).worker(9, &[(HCA, "mlx5_0")]).judged();
    assert_eq!(blamed(&report), ["env.NCCL_IB_HCA [9]"]);
    assert_eq!(
        report.findings[0].message,
        "NCCL_IB_HCA is mlx5_0; 3 other ranks in the same place have mlx5_1"
    );
    let one_nic = one_nic_a_rank(3, 3).rank(2, &[(HCA, "mlx5_0")]).judged();
    assert_eq!(blamed(&one_nic), ["env.NCCL_IB_HCA [7, 8]"]);
    assert_eq!(one_nic.findings[0].expected, None);

    let renamed = one_nic_a_rank(2, 2)
        .worker(2, &[(HCA, "ib0")])
        .worker(3, &[(HCA, "ib1")]);
    assert_eq!(renamed.judged().alarms(), ["warning env.NCCL_IB_HCA n0,n1"]);

    let odd = [("env.NCCL_IB_TC", "7")];
    assert_eq!(
        blamed(&job(2, 8).worker(11, &odd).judged()),
        ["env.NCCL_IB_TC [11]"]
    );
    let one_on_each = job(2, 8).worker(2, &odd).worker(11, &odd);
    assert_eq!(blamed(&one_on_each.judged()), ["env.NCCL_IB_TC [2, 11]"]);
}

#[test]
fn what_must_match_must_do_so_in_every_place() {
    let second = |_, local| if local == 1 { "Tree" } else { ABSENT }.to_owned();
    let report = job(2, 4).workers_by("env.NCCL_ALGO", second).judged();
    assert_eq!(blamed(&report), ["env.NCCL_ALGO [1, 5]"]);
}

#[test]
fn the_processes_of_a_lone_container_must_match_only_if_they_are_numbered() {
    let mixed = || job(1, 3).worker(2, OLD_NCCL);
    assert_eq!(
        blamed(&mixed().on_plain_hosts(None).judged()),
        ["nccl.version [2]"]
    );
    unnumbered(mixed()).judged().assert_silent();
    let of_one_launch = unnumbered(mixed()).on_plain_hosts(None).judged();
    assert_eq!(of_one_launch.alarms(), ["error nccl.version n0"]);
}

#[test]
fn a_repeated_rank_or_another_world_size_in_a_second_worker_is_a_conflict() {
    let repeated = job(2, 2).worker(3, &[("env.RANK", "2")]).judged();
    assert_eq!(repeated.alarms(), ["error rank-conflict n1"]);
    assert_eq!(repeated.findings[0].id, "job/research/llama/rank-conflict");
    assert_eq!(
        repeated.findings[0].message,
        "2 ranks have RANK=2: pid 102, pid 103"
    );
    let on_both = job(2, 2).workers_by("env.RANK", |rank, local| (rank - local).to_string());
    assert_eq!(on_both.judged().alarms(), ["error rank-conflict n0,n1"]);

    let larger = job(2, 2).worker(1, &[("env.WORLD_SIZE", "99")]).judged();
    assert_eq!(blamed(&larger), ["rank-conflict [1]"]);

    let on_one_node = || job(1, 2).worker(1, &[("env.RANK", "0"), ("env.WORLD_SIZE", "99")]);
    assert_eq!(
        on_one_node().judged().about("rank-conflict").message,
        "on n0 (rank 0): WORLD_SIZE is 2; the ranks disagree; \
         on n0: 2 ranks have RANK=0: pid 100, pid 101; \
         on n0 (rank 1): WORLD_SIZE is 99; the ranks disagree"
    );
    let in_no_job = on_one_node().on_plain_hosts(None).judged();
    assert!(
        in_no_job
            .about("rank-conflict")
            .message
            .contains("pid 1100, pid 1101")
    );
}

#[test]
fn ranks_from_two_sessions_of_one_host_conflict_only_if_they_meet_on_one_port() {
    let with_second_at = |port| {
        let mut both = job(2, 1)
            .ranks(&[("job.nodes", "1"), ("env.RANK", "0")])
            .rank(1, &[("env.MASTER_PORT", port)])
            .on_plain_hosts(Some(&JobId::slurm("7")));
        let second = both.nodes.remove(1).workloads;
        both.nodes[0].workloads.extend(second);
        both.judged()
    };
    assert_eq!(with_second_at("29500").alarms(), ["error rank-conflict n0"]);
    with_second_at("29501").assert_silent();
}

#[test]
fn separate_runs_and_inherited_numbers_are_no_conflict() {
    let sweep = || {
        job(3, 2)
            .ranks(&[("env.MASTER_ADDR", "localhost"), ("env.WORLD_SIZE", "2")])
            .workers_by("env.RANK", |_, local| local.to_string())
    };
    sweep().judged().assert_silent();
    let broken = sweep().worker(5, &[("env.RANK", "0")]);
    assert_eq!(broken.judged().alarms(), ["error rank-conflict n2"]);

    let two_runs_in_one_pod = job(1, 4)
        .ranks(&[("env.WORLD_SIZE", "2")])
        .workers_by("env.MASTER_PORT", |rank, _| (29500 + rank / 2).to_string())
        .workers_by("env.RANK", |rank, _| (rank % 2).to_string());
    two_runs_in_one_pod.judged().assert_silent();

    for nodes in [1, 2] {
        let spawned = job(nodes, 4)
            .ranks(&[("env.WORLD_SIZE", &nodes.to_string())])
            .workers_by("env.TPU_WORKER_ID", |rank, _| (rank / 4).to_string())
            .workers_by("env.RANK", |rank, _| (rank / 4).to_string());
        spawned.judged().assert_silent();
    }
}

#[test]
fn a_healthy_job_with_process_titles_is_ok_and_says_whose_variables_were_judged() {
    let report = job(2, 2).titled().judged();
    report.assert_silent();
    assert!(matches!(report.not_checked_by("facts")[..], [only] if only.contains("launcher's")));
    assert!(job(2, 2).judged().not_checked_by("facts").is_empty());

    let on_efa = job(2, 2)
        .of_type("p5.48xlarge")
        .hosts(&[("efa.devices", "32")])
        .ranks(&[("nccl.plugin_version", "1.16.3")]);
    on_efa.titled().judged().assert_silent();
}

#[test]
fn under_process_titles_a_launcher_s_variables_are_still_judged() {
    let on_one_node = job(3, 2)
        .rank(1, &[("env.NCCL_ALGO", "Tree")])
        .titled()
        .judged();
    assert_eq!(blamed(&on_one_node), ["env.NCCL_ALGO [2, 3]"]);
    assert!(
        on_one_node
            .nodes
            .iter()
            .all(crate::model::JudgedNode::is_complete)
    );
    assert_eq!(
        blamed(&job(3, 2).rank(1, OLD_NCCL).titled().judged()),
        ["nccl.version [2, 3]"]
    );

    let typo = job(1, 2).ranks(&[("env.NCCL_IB_TIMEOUTT", "22")]).titled();
    assert_eq!(typo.judged().alarms(), ["warning nccl-env-typo n0"]);
    let by = |golden| job(1, 2).titled().judged_with(golden);
    assert_eq!(
        by("env.NCCL_PROTO = 'LL'").alarms(),
        ["error env.NCCL_PROTO n0"]
    );
    let unknown = by("env.NCCL_ALGO = { absent = true }");
    assert_eq!(unknown.exit_code, 3);
    assert!(unknown.nodes[0].incomplete[0].starts_with("env.NCCL_ALGO: a process title hides"));
}

#[test]
fn ranks_without_any_witness_of_their_environment_are_incomplete() {
    assert_eq!(
        job(2, 2)
            .ranks(&[("collected.env", UNKNOWN)])
            .judged()
            .exit_code,
        3
    );
}

#[test]
fn a_launcher_s_variable_that_differs_from_observed_ranks_is_listed_as_not_checked() {
    let mut mixed = job(2, 2);
    mixed.nodes[1] = job(2, 2)
        .rank(1, &[("env.NCCL_IB_TC", "7")])
        .titled()
        .nodes
        .remove(1);
    let report = mixed.judged();
    report.assert_silent();
    assert_eq!(
        report.not_checked_by("peers"),
        [
            "env.NCCL_IB_TC differs, and was not compared: some ranks show it only through their launcher or their loader"
        ]
    );
}

#[test]
fn a_process_in_no_job_is_listed_as_having_no_peers() {
    let has_no_peers = |job: Snapshot| {
        let report = job.judged();
        report.assert_silent();
        report
            .not_checked_by("peers")
            .iter()
            .any(|reason| reason.contains("belongs to no job"))
    };
    assert!(has_no_peers(job(2, 1).on_plain_hosts(None)));
    assert!(!has_no_peers(
        job(2, 1).on_plain_hosts(Some(&JobId::slurm("7")))
    ));
    assert!(!has_no_peers(
        job(2, 1)
            .ranks(&[("nccl.version", ABSENT)])
            .on_plain_hosts(None)
    ));
}

#[test]
fn a_launcher_is_not_judged_and_without_workers_is_not_healthy() {
    let mut job = job(2, 2);
    let launcher = Process {
        pid: 7,
        name: "pt_elastic".into(),
        role: Role::Launcher,
        ..Process::default()
    };
    job.nodes[1].workloads[0].processes.push(launcher);
    job.clone().judged().assert_silent();

    job.nodes[1].workloads[0].processes.drain(..2);
    let report = job.judged();
    assert_eq!(
        (report.nodes[1].status, report.exit_code),
        (Status::Unknown, 3)
    );
    assert!(report.nodes[1].incomplete[0].starts_with("its launcher pt_elastic[7] has no workers"));
}

#[test]
fn a_saved_report_blames_the_same_ranks_again() {
    let faulty = || {
        one_nic_a_rank(3, 2)
            .hosts(WITH_RDMA)
            .worker(3, LOW_MEMLOCK)
            .worker(4, OLD_NCCL)
    };
    assert_eq!(
        faulty().saved().judged().findings,
        faulty().judged().findings
    );
    job(2, 2).titled().saved().judged().assert_silent();
}

#[test]
fn between_two_nodes_the_rank_that_breaks_the_count_is_blamed_alone() {
    let among_sixteen = one_nic_a_rank(2, 8).worker(11, &[(HCA, "mlx5_0")]);
    assert_eq!(blamed(&among_sixteen.judged()), ["env.NCCL_IB_HCA [11]"]);
    let among_four = one_nic_a_rank(2, 2).worker(1, &[(HCA, "mlx5_7")]);
    assert_eq!(blamed(&among_four.judged()), ["env.NCCL_IB_HCA [1]"]);
    let swapped = one_nic_a_rank(2, 2)
        .worker(2, &[(HCA, "mlx5_1")])
        .worker(3, &[(HCA, "mlx5_0")]);
    assert_eq!(blamed(&swapped.judged()), ["env.NCCL_IB_HCA [0, 1, 2, 3]"]);
}

#[test]
fn a_variable_that_one_rank_set_in_code_differs_only_where_loaders_show_every_rank_s() {
    let set_in_code = |fleet: Snapshot| {
        fleet.each_worker(|process| {
            if process.rank == Some(3) {
                let tree = Fact::present("Tree", "the environment of its loader");
                process.facts.set("env.NCCL_ALGO", tree.predicted_if(true));
                set(&mut process.facts, &[("collected.late_env", "true")]);
            }
        })
    };
    set_in_code(job(2, 2)).judged().assert_silent();
    let all_have_loaders = job(2, 2).workers_by("collected.late_env", |_, _| "true".into());
    assert_eq!(
        set_in_code(all_have_loaders)
            .judged()
            .about("env.NCCL_ALGO")
            .ranks,
        [3]
    );
}

#[test]
fn tasks_that_all_take_their_node_s_number_for_their_rank_conflict() {
    let by_node = job(2, 2).workers_by("env.RANK", |rank, _| (rank / 2).to_string());
    let tasks =
        by_node.each_worker(|process| set(&mut process.facts, &[("env.LOCAL_RANK", ABSENT)]));
    assert_eq!(tasks.judged().about("rank-conflict").nodes, ["n0", "n1"]);
}

#[test]
fn titled_ranks_whose_launchers_have_one_node_rank_conflict() {
    let titled = || {
        job(2, 2)
            .titled()
            .on_plain_hosts(Some(&JobId::of_processes("n0:29500")))
    };
    titled().judged().assert_silent();
    let repeated = titled().each_worker(|process| process.rank = process.rank.map(|rank| rank % 2));
    assert_eq!(repeated.judged().about("rank-conflict").ranks, [0, 1]);
}
