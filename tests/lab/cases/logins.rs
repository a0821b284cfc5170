//! Who logs in, through what, and into which shell.

use crate::stage::{BOXES, GOLDEN, edit, fault, kubeconfig, logins, state_file, train};
use crate::support::{assert_has, audit, fact, list, text};

/// An ssh config of the lab's own, behind `settings`.
pub fn ssh_config(settings: &str) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &file,
        format!("{settings}\nHost *\n{}", state_file("ssh_config")),
    )
    .unwrap();
    file
}

in_lab! {
    fn a_user_without_root_is_told_to_pass_sudo_and_with_it_reads_all() {
        let as_user = |login: &str| audit(&format!("-w mega-0 --via ssh {GOLDEN} --ssh-user {login}"));
        assert_eq!(as_user("ops --sudo").statuses(), "mega-0:ok");
        for (login, reason) in [("ops", "pass --sudo"), ("asks --sudo", "sudo wants a password"), ("guest --sudo", "sudo wants a password")] {
            let report = as_user(login);
            assert_eq!((report.statuses().as_str(), fact(report.node("mega-0"), "driver.version").as_str()), ("mega-0:unknown", "570.124.06"));
            assert_has(&report.trouble("mega-0"), &["may not be read", reason]);
        }
        assert_eq!(audit("--orchestrator hosts -w hpc-1 --ssh-user guest").statuses(), "hpc-1:unknown");
        assert_eq!(audit(&format!("-w mega-0 {GOLDEN} --ssh-user guest")).statuses(), "mega-0:ok");
    }

    fn the_probe_gives_the_same_facts_under_dash_bash_and_busybox() {
        let _process = train("box-0", "", "TRAIN_WORKERS=2 LD_LIBRARY_PATH=/opt/venv/lib/python3.11/site-packages/nvidia/nccl/lib NCCL_NOTE=a=b");
        let read = || {
            let node = audit("--orchestrator hosts -w box-0").node("box-0").clone();
            (node["facts"].clone(), node["workloads"].clone())
        };
        let under_dash = read();
        assert_eq!(fact(&under_dash.1[0], "nccl.version"), "2.21.5");
        for shell in ["bash", "busybox"] {
            let _shell = fault("box-0", &format!("ln -s /bin/{shell} /usr/local/bin/sh"), "rm /usr/local/bin/sh");
            assert_eq!(read(), under_dash, "{shell}");
        }
    }

    fn a_version_deep_in_its_library_is_found_with_gnu_s_tools_and_with_busybox() {
        let _library = edit("box-0", "/usr/local/nvidia", "mkdir -p $f/lib64; { head -c 5M /dev/zero; printf 'NCCL version %%d\\n\\0NCCL version 2.99.1+cuda13.0\\0'; } >$f/lib64/libnccl.so.2");
        let version = || fact(audit("--orchestrator hosts -w box-0").node("box-0"), "nccl.version");
        assert_eq!(version(), "2.99.1");
        let _shell = fault("box-0", "ln -s /bin/busybox /usr/local/bin/sh", "rm /usr/local/bin/sh");
        assert_eq!(version(), "2.99.1");
    }

    fn tcsh_fish_login_noise_and_a_minimal_path_change_nothing() {
        let _noise = edit("box-0", "/root/.bashrc", "printf 'printf \"welcome\\\\ngoldiff0 end \\\\nID=evil\"; echo warning >&2; mkdir -p /tmp/few; ln -sf /bin/dash /tmp/few/sh; PATH=/tmp/few\\n' >$f");
        assert_eq!(audit(BOXES).statuses(), "box-0:ok box-1:ok box-2:ok");
        // Root may also read the kernel's log, so the model is another ordinary login.
        let expected = audit(&format!("{BOXES} --ssh-user guest")).node("box-1")["facts"].clone();
        for user in ["tcsher", "fisher"] {
            assert_eq!(audit(&format!("{BOXES} --ssh-user {user}")).node("box-1")["facts"], expected, "{user}");
        }
    }

    fn a_jump_host_with_sshd_s_default_limits_loses_no_healthy_host() {
        let (config, before) = (ssh_config("Host wide-*\nProxyJump jump"), logins("jump"));
        let report = audit(&format!("--orchestrator hosts -w wide-[0-95] --concurrency 96 --ssh-config {}", config.path().display()));
        assert_eq!((list(&report.0["nodes"]).filter(|node| node["status"] == "ok").count(), logins("jump") - before), (96, 96));
    }

    fn a_proxy_that_never_connects_ends_with_its_node_s_deadline() {
        let config = ssh_config("Host box-1\nProxyCommand sleep 987");
        let watch = crate::stage::Watch::start(&format!("{BOXES} --timeout 3 --refresh 600 --ssh-config {}", config.path().display()));
        watch.until("box-1's deadline", |report| report.statuses() == "box-0:ok box-1:unknown box-2:ok");
        crate::support::wait_until("the proxy to end", || crate::stage::sh("pgrep -cfx 'sleep 987' || true") == "0");
    }

    fn a_refused_key_is_tried_on_a_few_nodes_and_never_again() {
        let tries = || state_file("nodes/wide/sshd.log").matches("Invalid user nobody-here").count();
        let before = tries();
        let watch = crate::stage::Watch::start("--orchestrator hosts -w wide-[0-99] --ssh-user nobody-here --refresh 0");
        let report = watch.until("a sweep", |_| true);
        let after_one_sweep = tries();
        assert!((1..50).contains(&(after_one_sweep - before)), "{}", after_one_sweep - before);
        assert_eq!(list(&report.0["degraded"]).map(text).collect::<Vec<_>>(), ["ssh: key refused; check --ssh-user and your agent; goldiff never asks for a password"]);
        watch.until("another", |_| true);
        watch.until("a third", |_| true);
        assert_eq!(tries(), after_one_sweep);
    }

    fn a_changed_host_key_is_never_accepted() {
        let known = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&known, format!("box-1 {}", state_file("id.pub"))).unwrap();
        let config = ssh_config(&format!("Host box-1\nUserKnownHostsFile {}", known.path().display()));
        let report = audit(&format!("{BOXES} --ssh-config {}", config.path().display()));
        assert_eq!(report.statuses(), "box-0:ok box-1:unknown box-2:ok");
        assert_has(&report.trouble("box-1"), &["the host key has changed", "ssh-keygen -R"]);
    }

    fn a_node_whose_name_does_not_resolve_is_read_by_its_address() {
        let node = serde_json::json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "unnamed"},
            "status": {"capacity": {"nvidia.com/gpu": "8"}, "addresses": [{"type": "InternalIP", "address": "10.79.0.1"}]}});
        crate::stage::apply(&node.to_string());
        let _node = crate::stage::afterwards("kubectl delete node unnamed");
        let report = audit(&format!("-w unnamed --kubeconfig {}", kubeconfig()));
        assert_eq!((report.statuses().as_str(), &report.node("unnamed")["machine_type"]), ("unnamed:ok", &"DGXH100".into()));
    }

    fn re_reads_use_one_login_and_survive_its_loss() {
        let before = logins("box-0");
        let watch = crate::stage::Watch::start("--orchestrator hosts -w box-0 --refresh 0.1");
        let sweeps = || (0..5).for_each(|_| assert_eq!(watch.until("a sweep", |_| true).statuses(), "box-0:ok"));
        sweeps();
        assert_eq!(logins("box-0"), before + 1);
        crate::stage::on("box-0", "kill $(pgrep -P $(cat /run/sshd.pid))");
        watch.until("a new login", |report| logins("box-0") == before + 2 && report.statuses() == "box-0:ok");
    }
}
