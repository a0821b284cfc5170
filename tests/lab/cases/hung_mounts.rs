//! A mount that never answers costs only what lies on it, and nothing piles up behind it.

use crate::stage::{BOXES, Mend, fault, job, on, train};
use crate::support::{PROJECT, assert_has, audit, fact, wait_until};

pub fn hung_mount(node: &str, folder: &str, waiters: &str) -> Mend {
    let server = std::fs::read_to_string(format!("{PROJECT}/tests/lab/hung_mount.py")).unwrap();
    let mend = fault(
        node,
        &format!(
            "mkdir -p {folder}; cat >/run/hung_mount.py <<'END'\n{server}END\n\
             /opt/software/torch/bin/python3 /run/hung_mount.py {folder} {waiters} >/run/hung_mount.log 2>&1 </dev/null & echo $! >/run/hung_mount.pid"
        ),
        &format!(
            "kill $(cat /run/hung_mount.pid); while grep -q '^silent ' /proc/mounts; do sleep 0.05; done; rm -r {folder}"
        ),
    );
    wait_until("the mount", || {
        on(node, "grep -c '^silent ' /proc/mounts || true") == "1"
    });
    mend
}

in_lab! {
    fn a_hung_home_is_named_keeps_what_proc_gives_and_gains_one_waiter_at_most() {
        let home = "HOME=/mnt/home NCCL_CONF_FILE=/mnt/home/nccl.conf";
        let _job = job("", [home, &format!("{home} NCCL_PROTO=Simple"), home]);
        let _mount = hung_mount("box-1", "/mnt/home", "unkillable");
        for _ in 0..3 {
            let report = audit(BOXES);
            assert_eq!(report.statuses(), "box-0:ok box-1:drift box-2:ok");
            assert_eq!(report.blames("box-1"), "env.NCCL_PROTO mount-stuck");
            assert_eq!(fact(report.workload("box-1"), "nccl.version"), "2.26.2");
            assert_has(&report.trouble("box-1"), &["the mount /mnt/home does not answer"]);
        }
        assert_eq!(on("box-1", "cat /proc/[0-9]*/stat | grep -cE '^[0-9]+ .(goldiff.*|sh). D'"), "1");
    }

    fn a_hung_mount_that_a_workload_does_not_use_is_named_and_costs_it_no_fact() {
        let _train = train("box-1", "", "HOME=/root");
        let _mount = hung_mount("box-1", "/mnt/other", "killable");
        let report = audit("--orchestrator hosts -w box-1");
        assert_eq!(report.blames("box-1"), "mount-stuck");
        assert!(report.node("box-1")["incomplete"].is_null());
        assert_has(&report.0["causes"][0]["summary"].to_string(), &["/mnt/other does not answer"]);
    }

    fn a_mount_whose_daemon_has_died_is_named() {
        let _mount = hung_mount("box-1", "/mnt/bucket", "killable");
        let _dead = fault("box-1", "kill -KILL $(cat /run/hung_mount.pid); sleep 60 >/dev/null 2>&1 & echo $! >/run/hung_mount.pid", "umount -l /mnt/bucket");
        let report = audit("--orchestrator hosts -w box-1");
        assert_eq!(report.blames("box-1"), "mount-stuck");
        assert_has(&report.0["causes"][0]["summary"].to_string(), &["/mnt/bucket"]);
    }

    fn a_link_into_a_hung_mount_leaves_only_the_search_path_unknown() {
        let _link = fault("box-1", "ln -s /mnt/libraries/lib /opt/linked", "rm /opt/linked");
        let _train = train("box-1", "", "LD_LIBRARY_PATH=/opt/linked NCCL_ALGO=Ring");
        let _mount = hung_mount("box-1", "/mnt/libraries", "killable");
        let report = audit("--orchestrator hosts -w box-1");
        let facts = &report.workload("box-1")["facts"];
        assert_eq!([&facts["nccl.version"]["value"], &facts["env.NCCL_ALGO"]["value"]], ["2.26.2", "Ring"]);
        assert_eq!(facts["nccl.shadowed"]["reason"], "the mount /mnt/libraries does not answer");
        assert_eq!(on("box-1", "pgrep -c '^goldiff:' || true"), "0");
    }

    fn a_variable_at_the_end_of_a_very_large_environment_is_read() {
        let padding = "$(for i in $(seq 12); do printf \"PAD$i=%0100000d \" 0; done)";
        let _train = train("box-1", "", &format!("{padding} NCCL_P2P_DISABLE=1"));
        assert_eq!(fact(audit("--orchestrator hosts -w box-1").workload("box-1"), "env.NCCL_P2P_DISABLE"), "1");
    }
}
