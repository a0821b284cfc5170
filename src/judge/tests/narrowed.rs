//! `--only`, `--except`, `--scope`, canaries, and the facts that a team names.

use crate::judge::{CheckGlob, Criteria, Narrowing};
use crate::model::{Report, Scope, Snapshot};
use crate::testing::{ABSENT, UNKNOWN, criteria, fleet, load};

const OLD_DRIVER: (&str, &str) = ("driver.version", "550.90.07");
const ROLL_OUT: &str = "host.driver.version = '570.124.06'\nhost.gpu.count = 8";

fn narrowing(flags: &str) -> Narrowing {
    let globs = |flag: &str| -> Vec<CheckGlob> {
        let named = flags.split(' ').filter_map(|it| it.strip_prefix(flag));
        named.map(|it| CheckGlob::parse(it).unwrap()).collect()
    };
    Narrowing {
        only: globs("only="),
        except: globs("except="),
        scope: [Scope::Host, Scope::Workload]
            .into_iter()
            .find(|it| flags.starts_with(it.name())),
    }
}

fn narrowed(snapshot: Snapshot, golden: &str, flags: &str) -> Report {
    let golden = format!("machine_type = 'test-8g'\n{golden}");
    snapshot.judged_by(&Criteria {
        narrowing: narrowing(flags),
        ..criteria(load(&[("g.toml", &golden)]).unwrap())
    })
}

fn with_three_faults() -> Snapshot {
    fleet(4)
        .host(1, &[OLD_DRIVER, ("driver.library", OLD_DRIVER.1)])
        .rank(2, &[("env.NCCL_ALGO", "Ring")])
        .logged(
            3,
            1,
            "NVRM: Xid (PCI:0000:07:00): 79, GPU has fallen off the bus.",
        )
}

#[test]
fn each_flag_keeps_just_the_faults_that_it_names() {
    for (flags, nodes) in [
        ("", "n1 n2 n3"),
        ("only=driver.version", "n1"),
        ("only=env.NCCL_*", "n2"),
        ("only=gpu-xid", "n3"),
        ("only=driver.version only=gpu-xid", "n1 n3"),
        ("only=golden", "n1"),
        ("only=kernel.release", ""),
        ("except=gpu-xid", "n1 n2"),
        ("except=driver.*", "n2 n3"),
        ("only=driver.* except=driver.version", ""),
        ("workload", "n2"),
    ] {
        let snapshot = with_three_faults().hosts(&[("kernel.log_read", "true")]);
        let report = narrowed(snapshot, ROLL_OUT, flags);
        let blamed = crate::report::node_list::at_fault(&report).join(" ");
        assert_eq!(
            (&*blamed, report.exit_code),
            (nodes, u8::from(!nodes.is_empty())),
            "{flags}"
        );
        assert_eq!(report.narrowed_to.is_some(), !flags.is_empty());
    }
}

#[test]
fn a_fact_is_judged_although_its_cause_or_its_rule_is_left_out() {
    let old_image = || fleet(3).host(0, &[("os.build", "1"), ("kernel.release", "5.1")]);
    assert_eq!(
        narrowed(old_image(), "", "").alarms(),
        ["warning os.build n0"]
    );
    assert_eq!(
        narrowed(old_image(), "", "only=kernel.release").alarms(),
        ["warning kernel.release n0"]
    );
    let mismatched = fleet(3).host(0, &[("driver.library", "570.133.20")]);
    assert_eq!(
        narrowed(mismatched, "", "only=driver.library").alarms(),
        ["warning driver.library n0"]
    );
}

#[test]
fn completeness_follows_what_is_judged() {
    let code = |snapshot, flags| narrowed(snapshot, ROLL_OUT, flags).exit_code;
    let without_count = || fleet(2).host(0, &[("gpu.count", UNKNOWN)]);
    assert_eq!(code(without_count(), ""), 3);
    assert_eq!(code(without_count(), "only=driver.version"), 0);
    assert_eq!(code(without_count(), "only=gpu.count"), 3);
    // Neither the golden nor a peer asks for these.
    assert_eq!(code(fleet(2).hosts(&[("os.id", UNKNOWN)]), "only=os.id"), 3);
    assert_eq!(code(fleet(2), "only=package.bash"), 3);
    assert_eq!(
        code(
            fleet(2).ranks(&[("cuda.runtime", UNKNOWN)]),
            "only=cuda.runtime"
        ),
        3
    );

    let mut hidden = fleet(2);
    hidden.nodes[0].workloads_unknown = Some("other users' processes may not be read".into());
    assert_eq!(code(hidden.clone(), "only=driver.version"), 0);
    assert_eq!(code(hidden, "only=env.NCCL_*"), 3);
}

#[test]
fn a_gate_on_peers_does_not_pass_a_node_that_has_none() {
    assert_eq!(narrowed(fleet(1), "", "only=peers").exit_code, 3);
    assert_eq!(narrowed(fleet(1), "", "").exit_code, 0);
    assert_eq!(narrowed(fleet(2), "", "only=peers").exit_code, 0);
}

#[test]
fn a_rule_that_is_named_and_cannot_run_is_no_pass() {
    let log = |state| fleet(2).hosts(&[("kernel.log_read", state)]);
    assert_eq!(narrowed(log(UNKNOWN), "", "").exit_code, 0);
    assert_eq!(narrowed(log(UNKNOWN), "", "only=gpu-xid").exit_code, 3);
    assert_eq!(narrowed(log("true"), "", "only=gpu-xid").exit_code, 0);
}

#[test]
fn a_node_that_did_not_answer_passes_no_gate() {
    for flags in [
        "only=driver.version",
        "only=sysctl.vm.*",
        "only=memlock-low",
        "only=env.A*",
        "workload",
    ] {
        let mut snapshot = fleet(2);
        snapshot.nodes[0].facts =
            crate::model::ReadPlan::default().unknown_facts(Scope::Host, "down");
        snapshot.nodes[0].workloads.clear();
        assert_eq!(narrowed(snapshot, "", flags).exit_code, 3, "{flags}");
    }
}

#[test]
fn a_condition_that_is_unknown_counts_although_only_does_not_name_it() {
    let golden = "[[when]]\nif = { 'os.id' = 'cos' }\nhost.driver.version = '1'";
    let snapshot = fleet(1).host(0, &[("os.id", UNKNOWN)]);
    assert_eq!(
        narrowed(snapshot, golden, "only=driver.version").exit_code,
        3
    );
}

#[test]
fn a_glob_that_names_nothing_is_refused() {
    for (glob, advice) in [
        ("gpu-xd", "\"gpu-xid\""),
        ("driver.verison", "\"driver.version\""),
        ("drivers.*", "reference facts"),
        ("", "reference facts"),
    ] {
        let error = CheckGlob::parse(glob).unwrap_err().to_string();
        assert!(error.contains(advice), "{glob}: {error}");
    }
}

fn canaries(condition: &str) -> String {
    format!(
        "host.driver.version = '570.124.06'\n[[when]]\nif = {{ {condition} }}\nhost.driver.version = '570.133.20'"
    )
}

fn upgraded(snapshot: Snapshot, node: usize) -> Snapshot {
    snapshot
        .rank(node, &[("cuda.driver_library", "570.133.20")])
        .host(
            node,
            &[
                ("driver.version", "570.133.20"),
                ("driver.library", "570.133.20"),
            ],
        )
}

#[test]
fn canaries_by_name_or_label_must_have_their_own_value_and_no_other_node_may() {
    for condition in [
        "'node.name' = 'n[0-1]'",
        "node.name = { matches = 'n[01]' }",
        "'label.example.com/canary' = 'true'",
    ] {
        let label = |value| [("label.example.com/canary", value)];
        let labelled = || {
            fleet(5)
                .hosts(&label(ABSENT))
                .host(0, &label("true"))
                .host(1, &label("true"))
        };
        let judged = |snapshot: Snapshot| snapshot.judged_with(&canaries(condition)).alarms();
        assert_eq!(
            judged(upgraded(upgraded(labelled(), 0), 1)),
            [""; 0],
            "{condition}"
        );
        assert_eq!(
            judged(upgraded(upgraded(labelled(), 0), 4)),
            ["error driver.version n1,n4"]
        );
    }
}

#[test]
fn a_node_whose_labels_are_unknown_is_not_failed_for_being_a_canary() {
    let report = upgraded(fleet(1), 0).judged_with(&canaries("label.canary = 'true'"));
    assert_eq!((report.alarms(), report.exit_code), (Vec::new(), 3));
}

#[test]
fn a_named_fact_is_held_to_the_golden_and_to_peers_and_one_never_read_is_no_pass() {
    let golden = "host.'package.libfoo1.2' = { min = '2.4' }";
    let healthy = || {
        fleet(3).hosts(&[
            ("package.libfoo1.2", "1:2.10-1"),
            ("mount./mnt/data", "lustre"),
        ])
    };
    assert_eq!(healthy().judged_with(golden).exit_code, 0);
    let faulty = healthy()
        .host(0, &[("package.libfoo1.2", "1:2.3-1")])
        .host(1, &[("mount./mnt/data", "nfs")]);
    let report = faulty.judged_with(golden);
    assert_eq!(
        report.alarms(),
        ["error package.libfoo1.2 n0", "warning mount./mnt/data n1"]
    );
    assert!(
        report
            .about("package.libfoo1.2")
            .verify
            .contains("dpkg-query -W libfoo1.2")
    );
    assert_eq!(fleet(3).judged_with(golden).exit_code, 3);
}

#[test]
fn an_only_that_could_only_pass_is_refused_and_its_twin_is_not() {
    let plan = ["package.libfoo"].into_iter().collect();
    for (refused, twin) in [
        ("only=package.nvidia-*", "only=package.lib*"),
        ("only=file./etc/*.conf", "only=file./etc/a.conf"),
        ("workload only=gpu-xid", "host only=gpu-xid"),
        ("host only=env.NCCL_*", "workload only=env.NCCL_*"),
        ("only=baseline", "only=peers"),
        ("only=job-stalled", "only=rank-*"),
        ("only=os.id except=os.*", "only=os.* except=os.id"),
    ] {
        assert!(
            narrowing(refused).check(&plan, false, false).is_err(),
            "{refused}"
        );
        assert!(narrowing(twin).check(&plan, false, false).is_ok(), "{twin}");
    }
    assert_eq!(narrowed(fleet(2), "", "only=golden").exit_code, 3);
}

#[test]
fn a_node_of_an_unknown_wave_fails_only_on_a_value_that_no_wave_has() {
    for condition in ["label.canary = 'true'", "'os.id' = 'cos'"] {
        let code = |driver| {
            let node = fleet(1).host(0, &[("os.id", UNKNOWN), ("driver.version", driver)]);
            narrowed(node, &canaries(condition), "only=driver.version").exit_code
        };
        assert_eq!(["570.124.06", "570.133.20", "535.1.2"].map(code), [3, 3, 1]);
    }
}

#[test]
fn two_spellings_of_a_named_fact_are_one() {
    let node = || fleet(1).hosts(&[("sysfs.kernel/x", "1"), ("sysfs./sys/kernel/x", "1")]);
    let base = "host.'sysfs.kernel/x' = '2'";
    assert_eq!(
        narrowed(node(), base, "only=sysfs./sys/kernel/x").exit_code,
        1
    );
    let canary = format!("{base}\n[[when]]\nif.node.name = 'n0'\nhost.'sysfs./sys/kernel/x' = '1'");
    assert_eq!(narrowed(node(), &canary, "").exit_code, 0);
}

#[test]
fn a_package_s_floor_counts_its_revision() {
    let code = |version| {
        let node = fleet(1).hosts(&[("package.openssl", version)]);
        node.judged_with("host.'package.openssl'.min = '3.0.2-0ubuntu1.15'")
            .exit_code
    };
    assert_eq!(
        ["3.0.2-0ubuntu1.9", "3.0.2-0ubuntu1.15", "3.0.3-0"].map(code),
        [1, 0, 0]
    );
}

#[test]
fn what_follows_from_an_excepted_fact_is_listed_as_not_checked() {
    let old_image = fleet(3).host(0, &[("os.build", "1"), ("kernel.release", "5.1")]);
    let report = narrowed(old_image, "", "except=os.build");
    assert_eq!(report.exit_code, 0);
    assert!(
        report
            .unchecked
            .iter()
            .any(|it| it.reason.starts_with("kernel.release differs"))
    );
}

#[test]
fn a_fact_that_the_baseline_never_knew_does_not_pass_for_unchanged() {
    let code = |baseline: Snapshot| {
        let criteria = Criteria {
            narrowing: narrowing("only=package.jq"),
            baseline: Some(baseline.into()),
            ..criteria(crate::golden::Goldens::default())
        };
        fleet(2)
            .hosts(&[("package.jq", "1")])
            .judged_by(&criteria)
            .exit_code
    };
    assert_eq!(
        [fleet(2), fleet(2).hosts(&[("package.jq", "1")])].map(code),
        [3, 0]
    );
}

#[test]
fn the_first_line_tells_of_a_name_that_nothing_has_and_the_report_of_a_wave_without_nodes() {
    let words = |flags| {
        narrowed(with_three_faults(), "", flags)
            .narrowed_to
            .unwrap()
    };
    assert_eq!(
        words("only=env.NCCL_ALG0"),
        "only env.NCCL_ALG0; env.NCCL_ALG0 is absent everywhere"
    );
    assert_eq!(words("only=env.NCCL_ALGO"), "only env.NCCL_ALGO");
    let is_noted = |names| {
        let report = fleet(3).judged_with(&canaries(&format!("node.name = '{names}'")));
        report
            .unchecked
            .iter()
            .any(|it| it.reason.contains("chooses no node"))
    };
    assert_eq!(["m[0-1]", "n[0-1]"].map(is_noted), [true, false]);
}
