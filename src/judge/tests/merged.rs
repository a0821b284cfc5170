//! A finding on several groups says of each only what is true of it.

use std::sync::Arc;

use crate::golden::Goldens;
use crate::judge::Criteria;
use crate::model::{Finding, Snapshot};
use crate::report::Format;
use crate::testing::{criteria, fleet, job};

fn builds(builds: &[&str]) -> Snapshot {
    let fleet = fleet(builds.len().try_into().unwrap());
    let each = builds.iter().enumerate();
    each.fold(fleet, |fleet, (node, build)| {
        fleet.host(node, &[("os.build", build)])
    })
}

fn in_two_pools(mut fleet: Snapshot) -> Snapshot {
    for (index, node) in fleet.nodes.iter_mut().enumerate() {
        node.pool = Some(if index < 3 { "a" } else { "b" }.into());
    }
    fleet
}

/// Each group as `nodes found expected baseline pool`.
fn groups(finding: &Finding) -> Vec<String> {
    let lines = finding.groups.iter().map(|group| {
        let fields = [&group.value, &group.expected, &group.baseline, &group.pool];
        let fields = fields.map(|field| field.as_deref().unwrap_or("-"));
        format!("{} {}", group.nodes.join(","), fields.join(" "))
    });
    lines.collect()
}

#[test]
fn two_pools_that_want_opposite_values_each_get_their_own() {
    let report = in_two_pools(builds(&["1", "1", "2", "2", "2", "1"])).judged();
    let finding = report.about("os.build");
    assert_eq!(finding.id, "host/test-8g/os.build");
    assert_eq!(
        finding.message,
        "OS build is 2 on n2 in pool a, where 2 peers have 1; it is 1 on n5 in pool b, where 2 peers have 2"
    );
    assert!(
        finding
            .fix
            .starts_with("Bring OS build to 1 on n2, and bring OS build to 2 on n5,")
    );
    assert_eq!(finding.expected, None);
    assert_eq!(groups(finding), ["n2 2 1 - a", "n5 1 2 - b"]);

    assert!(
        Format::Markdown
            .render(&report)
            .contains("it is 1 on n5 in pool b, where 2 peers have 2")
    );
    assert!(
        Format::Csv
            .render(&report)
            .contains(",os.build,present,1,2,warning,")
    );
    let json: serde_json::Value = serde_json::from_str(&Format::Json.render(&report)).unwrap();
    let second = &json["findings"][0]["groups"][1];
    assert_eq!([&second["expected"], &second["pool"]], ["2", "b"]);
}

#[test]
fn pools_that_want_one_value_share_one_fix() {
    let report = in_two_pools(builds(&["1", "1", "2", "1", "1", "2"])).judged();
    let finding = report.about("os.build");
    assert_eq!(finding.expected.as_deref(), Some("1"));
    assert!(finding.fix.starts_with("Bring OS build to 1, draining"));
    in_two_pools(builds(&["1", "1", "1", "2", "2", "2"]))
        .judged()
        .assert_silent();
}

#[test]
fn only_the_node_that_changed_is_said_to_differ_from_the_baseline() {
    let report = builds(&["1", "3", "2", "1"]).judged_by(&Criteria {
        baseline: Some(Arc::new(builds(&["1", "1", "2", "1"]))),
        ..criteria(Goldens::default())
    });
    let finding = report.about("os.build");
    assert_eq!(
        finding.message,
        "OS build is 3 on n1, where 2 peers have 1 and the baseline had 1; \
         it is 2 on n2, where 2 peers have 1 and it has not changed since the baseline"
    );
    assert_eq!(groups(finding), ["n1 3 1 1 -", "n2 2 1 2 -"]);
}

#[test]
fn a_golden_that_asks_different_things_of_two_nodes_is_quoted_for_each() {
    let golden = "host.os.build = '5'\n[[when]]\nif.os.id = 'ubuntu'\nhost.os.build = '6'";
    let report = builds(&["1", "1"])
        .host(1, &[("os.id", "ubuntu")])
        .judged_with(golden);
    assert_eq!(
        groups(report.about("os.build")),
        ["n0 1 5 - -", "n1 1 6 - -"]
    );
}

#[test]
fn a_rule_s_fixes_say_which_node_each_is_for() {
    let report = fleet(2)
        .hosts(&[("nvswitch.count", "4"), ("fabric_manager.version", "535.1")])
        .host(
            1,
            &[
                ("driver.version", "580.65.06"),
                ("driver.library", "580.65.06"),
            ],
        )
        .judged();
    let finding = report.about("fabric-manager-mismatch");
    assert_eq!(
        groups(finding),
        ["n0 535.1 570.124.06 - -", "n1 535.1 580.65.06 - -"]
    );
    assert_eq!(finding.expected, None);
    assert!(
        finding
            .fix
            .starts_with("On n0: Install fabric manager 570.124.06")
    );
    assert!(
        finding
            .fix
            .contains("On n1: Install fabric manager 580.65.06")
    );
}

#[test]
fn where_only_nvidia_smi_shows_a_mismatch_its_error_is_the_evidence() {
    let error = "exit 18: Failed to initialize NVML: Driver/library version mismatch";
    let report = fleet(2)
        .hosts(&[("nvidia_smi.status", error)])
        .host(
            1,
            &[
                ("driver.version", "580.65.06"),
                ("driver.library", "580.65.06"),
            ],
        )
        .judged();
    let finding = report.about("driver-library-mismatch");
    for (node, module) in [("n0", "570.124.06"), ("n1", "580.65.06")] {
        let sentence = format!(
            "on {node}: driver libraries do not match the loaded module {module} (nvidia-smi: {error})"
        );
        assert!(finding.message.contains(&sentence), "{}", finding.message);
        assert!(groups(finding).contains(&format!("{node} {error} {module} - -")));
    }
}

#[test]
fn both_typos_of_one_rank_are_named() {
    let typos = [
        ("env.NCCL_IB_TIMEOUTT", "22"),
        ("env.NCCL_SOCKET_IFNAMES", "eth0"),
    ];
    let report = job(1, 1).ranks(&typos).judged();
    let finding = report.about("nccl-env-typo");
    for name in ["NCCL_IB_TIMEOUTT", "NCCL_SOCKET_IFNAMES"] {
        assert!(finding.message.contains(name), "{}", finding.message);
    }
    assert_eq!(finding.groups.len(), 2);
}
