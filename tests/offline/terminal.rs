//! The screen in a pseudo-terminal. Each way out must leave the terminal as it was.

use crate::support::terminal::Terminal;
use crate::support::{assert_has, wait_until};

fn demo(variables: &[(&str, &str)]) -> Terminal {
    let mut terminal = Terminal::open("--demo", variables);
    terminal.wait_for("q quit");
    terminal.wait_for("mega-[0-1]");
    terminal
}

#[test]
fn the_demo_starts_resizes_changes_by_itself_and_quits() {
    let mut terminal = demo(&[]);
    assert_has(&terminal.screen(), &["DEMO", "3 ok  6 drift  1 unknown"]);
    terminal
        .resize(5, 2)
        .resize(200, 50)
        .wait_for("KERNEL")
        .wait_for("2 ok  7 drift")
        .wait_for("570.124.06→570.133.20");
    assert_eq!(terminal.press("q").restored(), 0);
}

#[test]
fn ctrl_c_sigterm_and_sighup_restore_the_terminal() {
    assert_eq!(demo(&[]).press("\x03").restored(), 0);
    assert_eq!(demo(&[]).signal("TERM").restored(), 0);
    assert_eq!(demo(&[]).signal("HUP").restored(), 0);
}

#[test]
#[cfg_attr(
    not(debug_assertions),
    ignore = "only a debug build can be asked to panic"
)]
fn a_panic_restores_the_terminal_and_shows_its_message() {
    let mut terminal = demo(&[("GOLDIFF_PANIC_ON_F12", "1")]);
    assert_eq!(terminal.press("\x1b[24~").restored(), 101);
    terminal.wait_for("asked to panic");
}

#[test]
fn a_shell_gets_the_terminal_and_gives_it_back() {
    let mut terminal = Terminal::open(
        "--orchestrator local",
        &[("SHELL", "sh"), ("PS1", "ready> ")],
    );
    terminal
        .wait_for("NODES")
        .press("s")
        .wait_for("ready> ")
        .press("echo $((6 * 7))x\n")
        .wait_for("42x");
    terminal
        .press("sh -c 'echo $((5 * 5))y; exec sleep 100'\n")
        .wait_for("25y")
        .press("\x03")
        .wait_for("^C\nready> ");
    terminal
        .press("exit 0\n")
        .wait_for("back from the shell")
        .wait_for("1 Fleet");
    assert_eq!(terminal.press("q").restored(), 0);
}

#[test]
fn copy_goes_through_osc_52() {
    let mut terminal = demo(&[]);
    terminal.press("c").wait_for("Copied");
    assert_has(&terminal.bytes(), &["\x1b]52;c;bWVnYS0z"]);
}

#[test]
fn a_saved_golden_is_judged_at_once_and_a_broken_edit_keeps_the_last_good_one() {
    let folder = tempfile::tempdir().unwrap();
    let save = |build: &str| {
        std::fs::write(
            folder.path().join("g.toml"),
            format!("machine_type = 'a3-megagpu-8g'\nhost.os.build = {build}"),
        )
        .unwrap();
    };
    save("'18613.164.38'");
    let mut terminal = Terminal::open(
        &format!(
            "--from tests/format-1/report.json -w mega-[0-1] --golden {}",
            folder.path().display()
        ),
        &[],
    );
    terminal.wait_for("2 ok");
    save("'1'");
    terminal.wait_for("2 drift");
    save("2.20");
    terminal.wait_for("golden not reloaded");
    assert_has(&terminal.screen(), &["g.toml:2", "2 drift"]);
}

#[test]
fn a_plugin_that_hangs_delays_no_key_and_writes_nothing_over_the_screen() {
    let folder = tempfile::tempdir().unwrap();
    let started = folder.path().join("started");
    let script = format!(
        "echo please log in >&2; touch {0}; while [ -e {0} ]; do sleep 0.1; done",
        started.display()
    );
    let plugin = serde_json::json!({"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "sh", "args": ["-c", script]});
    let config = serde_json::json!({"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": "http://127.0.0.1:1"}}], "users": [{"name": "u", "user": {"exec": plugin}}]});
    std::fs::write(folder.path().join("config"), config.to_string()).unwrap();
    let mut terminal = Terminal::open(
        &format!("--kubeconfig {}/config", folder.path().display()),
        &[],
    );
    wait_until("the plugin to start", || started.exists());
    terminal
        .wait_for("Listing the cluster")
        .press("?")
        .wait_for("the Fleet view");
    assert_eq!(terminal.press("qq").restored(), 0);
    assert!(!terminal.bytes().contains("please log in"));
}

#[test]
fn what_ends_the_audit_is_said_after_the_screen_has_gone() {
    let mut terminal = Terminal::open("--kubeconfig nowhere", &[]);
    assert_eq!(terminal.restored(), 2);
    terminal.wait_for("cannot read the kubeconfig");
}
