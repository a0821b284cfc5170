//! The masters that the user's own ssh config keeps open.

use crate::logins::ssh_config;
use crate::stage::{BOXES, Mend, afterwards, logins, sh};
use crate::support::{assert_has, audit};

const ALL_OK: &str = "box-0:ok box-1:ok box-2:ok";

struct Sharing {
    _close: Mend,
    config: tempfile::NamedTempFile,
    folder: tempfile::TempDir,
}

impl Sharing {
    fn with(settings: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let sockets = folder.path().display();
        Self {
            _close: afterwards(&format!(
                "for socket in {sockets}/*; do ssh -S $socket -O exit any || true; done"
            )),
            config: ssh_config(&format!(
                "Host box-*\n{settings}\nControlMaster auto\nControlPath {sockets}/%r@%h"
            )),
            folder,
        }
    }

    fn audit(&self) -> crate::support::Report {
        audit(&format!(
            "{BOXES} --ssh-config {}",
            self.config.path().display()
        ))
    }

    fn ssh(&self, arguments: &str) -> String {
        let config = self.config.path().display();
        sh(&format!("ssh -F {config} {arguments} 2>&1"))
    }

    fn master_of(&self, node: &str) -> String {
        let running = self.ssh(&format!("-O check {node}"));
        running.replace(|c: char| !c.is_ascii_digit(), "")
    }
}

in_lab! {
    fn masters_are_used_and_left_open_also_through_a_jump_host() {
        for proxy in ["", "ProxyJump jump"] {
            let user = Sharing::with(&format!("ControlPersist 60\n{proxy}"));
            user.ssh("box-0 true");
            let (before, master) = (["box-0", "box-1"].map(logins), user.master_of("box-0"));
            assert_eq!([user.audit().statuses(), user.audit().statuses()], [ALL_OK; 2]);
            assert_eq!(user.ssh("box-1 hostname"), "box-1");
            assert_eq!(["box-0", "box-1"].map(logins), [before[0], before[1] + 1], "{proxy}");
            assert_eq!(user.master_of("box-0"), master);
        }
    }

    fn a_frozen_master_a_stale_socket_and_a_missing_folder_cost_no_node() {
        let user = Sharing::with("ControlPersist 60");
        user.audit();
        let (frozen, dead) = (user.master_of("box-0"), user.master_of("box-1"));
        let _thaw = afterwards(&format!("kill -CONT {frozen}"));
        sh(&format!("kill -STOP {frozen}; kill -KILL {dead}"));
        assert_eq!(user.audit().statuses(), ALL_OK);
        assert_ne!(user.master_of("box-1"), dead);
        assert_eq!(Sharing::with("ControlPersist 60\nControlPath /no/such/%h").audit().statuses(), ALL_OK);
    }

    fn a_path_that_names_no_host_or_no_user_leads_to_no_other_login() {
        let sockets = tempfile::tempdir().unwrap();
        let at = |name| format!("{}/{name}", sockets.path().display());
        let _close = afterwards(&format!("for socket in {}; do ssh -S $socket -O exit any; done", at("*")));
        let _odd = crate::stage::edit("box-1", "/sys/module/nvidia_peermem", "rm -r $f");
        let one_for_all = Sharing::with(&format!("ControlPersist 60\nControlPath {}", at("one")));
        assert_eq!(one_for_all.audit().statuses(), "box-0:ok box-1:drift box-2:ok");

        let by_host = Sharing::with(&format!("ControlPersist 60\nControlPath {}", at("%h")));
        by_host.ssh("box-0 true");
        let before = logins("box-0");
        audit(&format!("{BOXES} --ssh-user guest --ssh-config {}", by_host.config.path().display()));
        assert_eq!((logins("box-0"), by_host.ssh("box-1 whoami")), (before + 1, "root".into()));
    }

    fn nothing_stays_without_control_persist_and_a_refused_key_is_still_named() {
        let user = Sharing::with("");
        assert_eq!(user.audit().statuses(), ALL_OK);
        assert_eq!(user.folder.path().read_dir().unwrap().count(), 0);
        assert_has(&Sharing::with("ControlPersist 60\nUser nobody-at-all").audit().trouble("box-0"), &["refused"]);
    }
}
