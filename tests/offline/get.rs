//! `get`, `--where` and the formats for other programs, on the demo and on this machine.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Finish, assert_has, goldiff, run, text};

#[test]
fn equal_answers_are_folded_with_their_counts_and_a_silent_node_is_exit_3() {
    let asked = run("get driver.version --demo -w mega-[0-4]");
    let rows: Vec<Vec<&str>> = asked
        .stdout
        .lines()
        .map(|it| {
            it.split("  ")
                .map(str::trim)
                .filter(|it| !it.is_empty())
                .collect()
        })
        .collect();
    assert_eq!(
        rows,
        [
            ["COUNT", "driver.version", "NODES"],
            ["3 of 5", "570.124.06", "mega-[0-1,3]"],
            ["1 of 5", "550.90.07", "mega-2"],
            ["1 of 5", "unknown", "mega-4"]
        ]
    );
    assert_eq!(asked.code, 3);
    assert_has(&asked.stderr, &["driver.version unknown on mega-4: ssh"]);
    assert_eq!(run("get driver.version --demo --max-unknown 1").code, 0);
    assert_eq!(
        run("get nccl.version --demo -w mega-[1-3] -o csv").stdout,
        "count,nccl.version,nodes\n2,2.26.2,mega-[1-2]\n1,2.21.5,mega-3\n"
    );
    assert_has(
        &run("get nccl.version --demo -w mega-3 --scope host -o md").stdout,
        &["| 1 of 1 | absent | mega-3 |"],
    );
}

#[test]
fn node_lists_hold_only_names_and_no_match_is_an_answer_but_no_audit() {
    let lists = |flags: &str| {
        let listed = run(&format!("--demo -w mega-[0-3] {flags}"));
        (listed.code, listed.stdout)
    };
    assert_eq!(lists("-o nodes"), (1, "mega-[2-3]\n".into()));
    assert_eq!(lists("-o names"), (1, "mega-2\nmega-3\n".into()));
    assert_eq!(
        lists("--where 'driver.version>=570' --where nccl.version=2.26.2 -o nodes"),
        (0, "mega-[0-1]\n".into())
    );
    assert_eq!(
        lists("--where driver.version=1 -o nodes"),
        (0, String::new())
    );
    run("--demo -w mega-[0-3] --where driver.version=1 --once")
        .assert_refused(&["holds on no node", "goldiff get driver.version"]);
    let doubtful = run("--demo --where 'driver.version<570' -o nodes");
    assert_eq!((doubtful.code, &*doubtful.stdout), (3, "mega-2\n"));
    assert_has(&doubtful.stderr, &["cannot be told on mega-4"]);
}

#[test]
fn flags_that_do_not_go_together_are_refused_with_the_remedy() {
    run("--demo -o events").assert_refused(&["add --watch"]);
    run("get kernel.release --demo -o junit").assert_refused(&["get judges nothing"]);
    run("--orchestrator local --since 1h --once").assert_refused(&["--baseline"]);
    assert_has(&run("--since 24").stderr, &["90s, 30m, 24h or 7d"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_name_is_data_and_only_a_regular_file_s_checksum_leaves_the_node() {
    let folder = tempfile::tempdir().unwrap();
    let odd = folder.path().join("a b'; $(touch ran) `touch ran` \\ *");
    std::fs::write(&odd, "abc").unwrap();
    let pipe = folder.path().join("pipe");
    assert_eq!(Command::new("mkfifo").arg(&pipe).finish().code, 0);
    let link = folder.path().join("link");
    std::os::unix::fs::symlink("/proc/version", &link).unwrap();

    let ask = |key: String| {
        let asked = goldiff("get --orchestrator local --json")
            .arg(&key)
            .current_dir(&folder)
            .finish();
        let answer: Value = serde_json::from_str(&asked.stdout).unwrap();
        let reason = text(&answer["unknown"][0]["reason"]).to_owned();
        (answer["answers"][0]["facts"][&key].clone(), reason)
    };
    let file = |path: &std::path::Path| ask(format!("file.{}", path.display()));
    // The digest of "abc" is the example of FIPS 180.
    assert_eq!(
        file(&odd).0["value"],
        "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
    );
    assert_eq!(
        file(&folder.path().join("none")).0,
        json!({"state": "absent"})
    );
    assert_has(&ask("sysfs.class/net/*/mtu".into()).1, &["wildcards"]);
    assert_eq!(file(&pipe).1, "it is not a regular file");
    assert_eq!(file(&link).1, "it lies in /proc or /sys");
    assert_eq!(ask("mount./proc/".into()).0["value"], "proc");
    assert_eq!(ask(format!("mount.{}", odd.display())).0["state"], "absent");
    assert_eq!(
        ask("sysfs./sys/class/net/lo/address".into()).0["value"],
        "00:00:00:00:00:00"
    );
    assert_eq!(
        ask("sysfs.class/net/lo".into()).1,
        "it is not a regular file"
    );
    for key in [
        "cmdline.api_token",
        "sysfs.firmware/ibft/target0/chap-secret/.",
    ] {
        assert_has(&ask(key.into()).1, &["looks like a secret"]);
    }
    assert!(!folder.path().join("ran").exists());
}

#[test]
fn the_demo_and_this_machine_leave_no_history() {
    let state = tempfile::tempdir().unwrap();
    for flags in [
        "--demo",
        "--orchestrator local",
        "--from tests/format-1/report.json",
    ] {
        let audited = goldiff(&format!("--json {flags}"))
            .env("XDG_STATE_HOME", state.path())
            .finish();
        audited.report();
    }
    assert_eq!(state.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_list_for_where_is_not_taken_for_a_list_of_faults() {
    let refused = run("--demo --where os.id=cos --only gpu-xid -o nodes");
    assert_eq!((refused.code, &*refused.stdout), (2, ""));
    assert_has(&refused.stderr, &["judges nothing", "-w"]);
}
