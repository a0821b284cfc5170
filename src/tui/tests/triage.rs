//! What the person on call does from the first screen.

use super::{Screen, assert_shows, lab};
use crate::fleet::Baseline;
use crate::model::Orchestrator;
use crate::testing::{criteria, fleet, load};
use crate::tui::Viewpoint;

const OLD_IMAGE: &[(&str, &str)] = &[("os.build", "1.1")];

#[test]
fn the_waiver_that_i_copies_silences_its_cause_and_no_other() {
    let faulty = || {
        let hosts = fleet(3).host(1, OLD_IMAGE);
        hosts.rank(2, &[("env.NCCL_ALGO", "Ring")])
    };
    let mut screen = Screen::of(faulty());
    screen.press("2 i i");
    let file = screen.copied.unwrap();
    assert_shows(&file, &["until = 20"]);
    let waived = faulty().judged_by(&criteria(load(&[("waivers.toml", &file)]).unwrap()));
    assert_eq!(waived.alarms(), ["warning os.build n1"]);
}

#[test]
fn a_colon_switches_the_namespace_the_context_or_the_source() {
    let after = |keys: &str| {
        let mut screen = Screen::of_lab(80, 24);
        screen.press(&format!(": {keys} enter"));
        screen.switched
    };
    let to = |context: Option<&str>, namespace: Option<&str>, sources: &str| {
        Some(Viewpoint {
            context: context.map(Into::into),
            namespace: namespace.map(Into::into),
            sources: Some(sources.into()),
        })
    };
    assert_eq!(after("n s space a"), to(None, Some("a"), "kubernetes"));
    assert_eq!(after("c t x space q"), to(Some("q"), None, "kubernetes"));
    assert_eq!(after("s l u r m"), to(None, None, "slurm"));
    assert_eq!(after("n s"), None);
    assert_eq!(after("s l u r m esc"), None);
}

#[test]
fn a_cordoned_node_is_marked_and_is_not_offered_for_draining_again() {
    let shown = |is_cordoned: bool| {
        let cluster = lab();
        let ultra = cluster.nodes.iter().position(|it| it.name == "ultra-0");
        let cordoned = is_cordoned.to_string();
        let cluster = cluster.host(ultra.unwrap(), &[("node.cordoned", &cordoned)]);
        let mut screen = Screen::of(cluster);
        (screen.press(""), screen.press("2"))
    };
    let (fleet, causes) = shown(false);
    assert!(!fleet.contains('⊘'), "{fleet}");
    assert_shows(&causes, &["kubectl cordon ultra-0"]);
    let (fleet, causes) = shown(true);
    assert_shows(&fleet, &["⊘"]);
    assert!(!causes.contains("kubectl cordon ultra-0"), "{causes}");
}

#[test]
fn what_differs_from_the_baseline_is_listed_under_changes() {
    let mut report = fleet(3).hosts(OLD_IMAGE).judged();
    report.changes = Baseline::new(fleet(3)).changes_in(&report);
    let mut screen = Screen::new(100, 40);
    screen.show_report(report);
    assert_shows(
        &screen.words_after("4"),
        &["baseline n[0-2] OS build", "→ 1.1"],
    );
}

#[test]
fn a_job_is_listed_with_its_user() {
    let mut cluster = fleet(2);
    cluster.jobs[0].user = Some("ada".into());
    assert_shows(&Screen::of(cluster).words_after("3"), &["USER", " ada "]);
}

#[test]
fn what_is_out_of_view_has_not_ended_and_a_drain_line_says_that_it_may_hit_it() {
    let mut in_serving = lab();
    in_serving.cluster.namespace = Some("serving".into());
    for node in &mut in_serving.nodes {
        node.workloads
            .retain(|it| it.namespace.as_deref() == Some("serving"));
    }
    let mut earlier = lab();
    let mut of_slurm = earlier.nodes[0].clone();
    (of_slurm.name, of_slurm.orchestrator) = ("hpc-0".into(), Orchestrator::Slurm);
    earlier.nodes.push(of_slurm);
    let changes = Baseline::new(earlier).changes_in(&in_serving.clone().judged());
    assert!(changes.is_empty(), "{changes:?}");
    let shown = Screen::of(in_serving).words_after("2");
    assert_shows(&shown, &["serving/notebook, and any outside serving"]);
}

#[test]
fn a_job_s_ranks_are_not_marked_for_what_they_all_share() {
    let report = fleet(3).rank(1, &[("env.NCCL_ALGO", "Ring")]);
    let mut screen = Screen::new(100, 40);
    screen.show_report(report.judged_with("env.NCCL_IB_TC = 52"));
    let shown = screen.words_after("3");
    assert_shows(&shown, &["✗ 1 n1 ✗Ring", "= 0,2 n[0,2]"]);
    let drawn = screen.press("");
    let header = drawn.lines().find(|line| line.contains("RANKS NODES"));
    assert!(!header.unwrap().contains("IB_TC"), "{drawn}");
}

#[test]
fn a_slurm_job_s_waiver_goes_by_its_name() {
    let mut screen = Screen::of(super::job(2, 3, Some(4)));
    screen.press("2 i");
    assert_shows(
        &screen.copied.unwrap(),
        &["fact = \"nccl.version\"\njob = \"train\""],
    );
}
