use std::path::Path;

use serde_json::Value;

use super::recipe;
use crate::stage::{BOXES, Watch, afterwards, edit, sh};
use crate::support::{Finish, Run, assert_has, audit, goldiff, text};

fn with_state(state: &Path, arguments: &str) -> Run {
    goldiff(arguments).env("XDG_STATE_HOME", state).finish()
}

fn stored(state: &Path, flags: &str) -> Vec<Value> {
    serde_json::from_str(&with_state(state, &format!("history --json {flags}")).stdout).unwrap()
}

in_lab! {
    fn what_changed_overnight_even_on_every_node() {
        let state = tempfile::tempdir().unwrap();
        let overnight = || recipe("What changed overnight?", state.path(), &[("goldiff ", "GOLDIFF_ORCHESTRATOR=slurm goldiff "), ("12h", "0s")]);
        assert_has(&overnight().stdout, &["--since has nothing to compare with"]);
        let _gone = ["hpc-0", "hpc-1", "hpc-2"].map(|node| edit(node, "/sys/module/nvidia_peermem", "rm -r $f"));
        assert_has(&overnight().stdout, &["(changed)", "hpc-[0-2]", "nvidia_peermem", "570.124.06", "AGE"]);
        let runs = stored(state.path(), "--orchestrator slurm");
        assert_eq!(runs.len(), 2);
        assert_eq!(audit(&format!("--from {}", text(&runs[1]["file"]))).statuses(), "hpc-0:ok hpc-1:drift hpc-2:drift");
        let too_old = with_state(state.path(), "--orchestrator slurm -w hpc-0 --only kernel.release --since 1d --json").report();
        assert_eq!(too_old.0["exit_code"], 3);
        assert_has(text(&too_old.0["gaps"][0]), &["oldest stored run is"]);
    }

    fn a_fleet_at_rest_is_stored_once_under_its_own_cluster() {
        let state = tempfile::tempdir().unwrap();
        for flags in ["-w mega-[0-3]", "-w mega-[0-3]", "--orchestrator slurm", "--orchestrator slurm", "--no-history -w tpu-0"] {
            assert_eq!(with_state(state.path(), &format!("--once {flags}")).stderr, "");
        }
        assert_eq!(["", "--orchestrator slurm", "--orchestrator hosts", "--all"].map(|it| stored(state.path(), it).len()), [1, 1, 0, 2]);
    }

    fn a_watch_stores_its_first_report_and_its_last() {
        let state = tempfile::tempdir().unwrap();
        let mut command = goldiff(&format!("--json --watch --refresh 0.5 {BOXES}"));
        command.env("XDG_STATE_HOME", state.path());
        let mut watch = Watch::of(command);
        watch.until("a sweep", |_| true);
        let _gone = edit("box-1", "/sys/module/nvidia_peermem", "rm -r $f");
        watch.until("the change", |report| report.node("box-1")["status"] == "drift");
        sh(&format!("kill {}", watch.child.id()));
        watch.child.wait().unwrap();
        let statuses: Vec<Value> = stored(state.path(), BOXES).iter().map(|it| it["status"].clone()).collect();
        assert_eq!(statuses, ["drift", "ok"]);
    }

    fn a_full_disk_a_read_only_home_and_a_damaged_run_cost_a_note() {
        let state = tempfile::tempdir().unwrap();
        let folder = state.path().display();
        let _unmount = afterwards(&format!("umount {folder}"));
        let note = |flags: &str| {
            let done = with_state(state.path(), &format!("--json {BOXES} {flags}"));
            assert_eq!(done.report().statuses(), "box-0:ok box-1:ok box-2:ok");
            assert_eq!(done.code, 0);
            done.stderr
        };
        sh(&format!("mount -t tmpfs -o size=64k,ro none {folder}"));
        assert_has(&note(""), &["not in the history", "Read-only"]);
        sh(&format!("mount -o remount,rw {folder}; cat /dev/zero >{folder}/filler || true"));
        assert_has(&note(""), &["not in the history", "No space"]);
        assert_eq!(sh(&format!("rm {folder}/filler; find {folder} -type f")), "");
        assert_eq!(note(""), "");
        sh(&format!("cd {folder}/goldiff/history/*; echo text >broken.json.gz"));
        assert_has(&note("--since 0s"), &["broken.json.gz was passed over"]);
    }
}
