//! JAX's bootstrap, and the rules on whole jobs.

use crate::model::{
    Capacity, JobState, Launch, Permission, Report, ServiceState, Severity, Snapshot, Unschedulable,
};
use crate::testing::{JOB, fleet};

/// A JAX job of two ranks that has all that the Kubernetes path needs, until `change`.
pub(super) fn jax(change: impl FnOnce(&mut Launch)) -> Snapshot {
    let mut launch = Launch {
        batch_job: Some("llama".into()),
        indexed: true,
        parallelism: 2,
        completions: Some(2),
        subdomain: Some("ranks".into()),
        service: ServiceState::Good,
        service_account: "default".into(),
        permission: Permission::Granted,
        mounts_token: true,
        ..Launch::default()
    };
    change(&mut launch);
    let mut fleet = fleet(2).ranks(&[("python.jax", "0.6.0"), ("python.kubernetes", "32.0.1")]);
    fleet.jobs[0].launch = Some(launch);
    fleet
}

fn bootstrap(fleet: Snapshot) -> String {
    let found = fleet.judged().jobs.remove(0).bootstrap.unwrap();
    format!(
        "{} {} {:?} {:?}",
        found.method.name(),
        found.coordinator.unwrap_or_default(),
        found.process_count,
        found.process_ids.into_values().collect::<Vec<_>>()
    )
}

pub(super) fn rules(report: &Report) -> Vec<&str> {
    report
        .findings
        .iter()
        .map(crate::model::Finding::subject)
        .collect()
}

#[test]
fn the_method_follows_jax_s_own_order() {
    let numbered =
        |fleet: Snapshot, name: &str| fleet.rank(0, &[(name, "0")]).rank(1, &[(name, "1")]);
    let k8s = || jax(|_| {});
    let tpu = || {
        numbered(jax(|launch| launch.holds_tpu = true), "env.TPU_WORKER_ID")
            .ranks(&[("env.TPU_WORKER_HOSTNAMES", "a:1,b")])
    };
    let in_step = [
        ("env.SLURM_JOB_ID", "4097"),
        ("env.SLURM_STEP_NODELIST", "g[08-09]"),
        ("env.SLURM_NTASKS", "2"),
        ("env.SLURM_LOCALID", "0"),
    ];
    let slurm = || numbered(tpu(), "env.SLURM_PROCID").ranks(&in_step);
    let ompi = || {
        numbered(slurm(), "env.OMPI_COMM_WORLD_RANK").ranks(&[
            (
                "env.OMPI_MCA_orte_hnp_uri",
                "8192.0;tcp://10.0.0.1,10.0.0.2:3",
            ),
            ("env.OMPI_COMM_WORLD_SIZE", "2"),
        ])
    };
    assert_eq!(bootstrap(k8s()), "k8s llama-0.ranks:55527 Some(2) [0, 1]");
    assert_eq!(
        bootstrap(k8s().ranks(&[("env.JAX_COORDINATOR_PORT", "1234")])),
        "k8s llama-0.ranks:1234 Some(2) [0, 1]"
    );
    assert_eq!(
        bootstrap(jax(|launch| launch.job_set = Some("set".into()))),
        "k8s llama-0.set:55527 Some(2) [0, 1]"
    );
    assert_eq!(
        bootstrap(jax(|launch| launch.holds_tpu = true)),
        "gce_tpu  Some(2) [0, 1]"
    );
    assert_eq!(bootstrap(tpu()), "gke_tpu a:8482 Some(2) [0, 1]");
    let second_slice = [
        ("env.MEGASCALE_COORDINATOR_ADDRESS", "c:8081"),
        ("env.MEGASCALE_NUM_SLICES", "2"),
        ("env.MEGASCALE_SLICE_ID", "1"),
    ];
    assert_eq!(
        bootstrap(tpu().ranks(&second_slice)),
        "gke_tpu c:8482 Some(4) [2, 3]"
    );
    assert_eq!(bootstrap(slurm()), "slurm g08:61441 Some(2) [0, 1]");
    assert_eq!(bootstrap(ompi()), "ompi 10.0.0.1:61442 Some(2) [0, 1]");
    assert_eq!(
        bootstrap(ompi().ranks(&[("env.JAX_COORDINATOR_ADDRESS", "x:1")])),
        "explicit x:1 Some(2) [0, 1]"
    );
}

#[test]
fn each_need_of_the_kubernetes_path_has_its_rule() {
    type Change = fn(&mut Launch);
    let cases: [(Change, &str); 9] = [
        (|launch| launch.batch_job = None, "jax-owner"),
        (
            |launch| launch.shared_address = Some("llama-0".into()),
            "jax-owner",
        ),
        (|launch| launch.indexed = false, "jax-not-indexed"),
        (|launch| launch.completions = Some(8), "jax-not-indexed"),
        (|launch| launch.subdomain = None, "jax-headless-service"),
        (
            |launch| launch.service = ServiceState::NotHeadless,
            "jax-headless-service",
        ),
        (
            |launch| launch.job_set = Some("set".into()),
            "jax-headless-service",
        ),
        (
            |launch| launch.permission = Permission::Lacks(vec!["list pods".into()]),
            "jax-rbac",
        ),
        (|launch| launch.mounts_token = false, "jax-rbac"),
    ];
    for (change, rule) in cases {
        let report = jax(change).judged();
        assert_eq!(rules(&report), [rule]);
        assert!(
            report.findings[0].fix.contains("name: ")
                && report.findings[0].fix.contains("namespace: research")
        );
    }
    assert!(jax(|_| {}).judged().findings.is_empty());
}

/// ray-project/kuberay#2375
#[test]
fn a_service_that_hides_unready_pods_is_info_while_all_ranks_are_up_and_else_a_warning() {
    let hiding = || jax(|launch| launch.service = ServiceState::HidesUnreadyPods);
    assert_eq!(
        hiding().judged().about("jax-headless-service").severity,
        Severity::Info
    );
    let mut restarting = hiding();
    restarting.jobs[0].restarting = true;
    for suspect in [
        restarting,
        Snapshot {
            focus: Some(crate::model::JobId::stored(JOB)),
            ..hiding()
        },
    ] {
        assert_eq!(suspect.judged().alarms(), ["warning jax-headless-service"]);
    }
}

#[test]
fn the_kubernetes_checks_leave_other_paths_and_other_frameworks_alone() {
    let broken = || jax(|launch| launch.indexed = false);
    assert!(
        broken()
            .ranks(&[
                ("env.JAX_COORDINATOR_ADDRESS", "x:1"),
                ("env.JAX_NUM_PROCESSES", "2")
            ])
            .rank(0, &[("env.JAX_PROCESS_ID", "0")])
            .rank(1, &[("env.JAX_PROCESS_ID", "1")])
            .judged()
            .findings
            .is_empty()
    );
    assert!(
        broken()
            .ranks(&[("python.jax", crate::testing::ABSENT)])
            .judged()
            .findings
            .is_empty()
    );
}

#[test]
fn a_right_that_may_not_be_asked_about_is_listed_as_not_checked() {
    let report = jax(|launch| launch.permission = Permission::Unknown).judged();
    assert!(
        report.findings.is_empty()
            && report
                .unchecked
                .iter()
                .any(|unchecked| unchecked.check == "jax-rbac")
    );
}

#[test]
fn ranks_that_disagree_on_their_world_or_share_an_id_are_an_error() {
    let world = || fleet(3).ranks(&[("env.MASTER_ADDR", "llama-0"), ("env.WORLD_SIZE", "3")]);
    assert_eq!(
        world()
            .rank(2, &[("env.WORLD_SIZE", "4")])
            .judged()
            .alarms(),
        ["error rank-conflict n2"]
    );
    assert_eq!(
        world()
            .rank(1, &[("env.MASTER_ADDR", "localhost")])
            .judged()
            .alarms(),
        ["error rank-conflict n1"]
    );
    assert_eq!(
        world().rank(2, &[("env.RANK", "1")]).judged().alarms(),
        ["error rank-conflict n1,n2"]
    );
    world()
        .rank(0, &[("env.MASTER_ADDR", "localhost")])
        .judged()
        .assert_silent();
    // A sweep: each pod is a whole run of its own.
    fleet(3)
        .ranks(&[("env.MASTER_ADDR", "localhost"), ("env.RANK", "0")])
        .judged()
        .assert_silent();
}

#[test]
fn a_waiting_or_preempted_job_fails_the_gate_only_when_it_is_named() {
    let mut busy = fleet(1);
    busy.nodes.clear();
    busy.jobs[0].state = JobState::Preempted;
    busy.jobs[0].unschedulable = Some(Unschedulable {
        message: "0/9 nodes".into(),
        capacity: Some(Capacity {
            resource: "nvidia.com/gpu".into(),
            asked: 16,
            largest: 8,
        }),
    });
    let report = busy.clone().judged();
    assert!(
        report
            .about("job-unschedulable")
            .message
            .contains("asks for 16 GPUs; the largest node has 8")
    );
    report.assert_silent();
    let named = Snapshot {
        focus: Some(crate::model::JobId::stored(JOB)),
        ..busy
    }
    .judged();
    assert_eq!((named.alarms().len(), named.exit_code), (2, 1));
}
