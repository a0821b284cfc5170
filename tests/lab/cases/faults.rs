//! A sick fleet and hostile tenants. Other nodes are unaffected, what was read is kept, and nothing is green by mistake.

use std::process::{Child, Command, Stdio};

use serde_json::json;

use crate::stage::{
    BOXES, GOLDEN, Mend, TRIAL, Watch, afterwards, edit, fault, llama_on, on, pod_spec, sh,
    start_pod, state_file, train, trial_namespace, wait_for_llama,
};
use crate::support::{
    BINARY, Finish, Report, assert_has, audit, environment, fact, goldiff, run, wait_until,
};

const PROBES: &str = "pgrep -c -f '^(sh -s|/bin/sh .*nvidia-smi.*|ssh -M .*)$' || true";

fn frozen(node: &str, process: &str) -> Mend {
    fault(
        node,
        &format!("kill -STOP {process}"),
        &format!("kill -CONT {process}"),
    )
}

fn hanging_smi(node: &str) -> Mend {
    edit(node, "/run/nvidia-smi-hangs", "touch $f")
}

/// In llama's container, whose /run is its own.
fn hanging_smi_inside(node: &str) -> Mend {
    let inside = format!("kubectl -n research exec {} -c trainer --", llama_on(node));
    sh(&format!(
        "{inside} sh -c 'mkdir -p /run; touch /run/nvidia-smi-hangs'"
    ));
    afterwards(&format!(
        "for i in $(seq 60); do {inside} rm -f /run/nvidia-smi-hangs && break; sleep 1; done"
    ))
}

/// Enough that the probe lists them in batches, and sifts their names with grep.
fn many_processes(node: &str) -> Mend {
    fault(
        node,
        "for _ in {1..150}; do sleep 654 >/dev/null 2>&1 & done",
        "pkill -fx 'sleep 654'",
    )
}

/// An audit that has reached the hung `nvidia-smi` on `node`.
fn stuck_on(node: &str, arguments: &str) -> Child {
    let child = goldiff(&format!("--json {arguments}"))
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    wait_until("the probe to reach nvidia-smi", || {
        on(node, "pgrep -c -f '^/bin/sh .*nvidia-smi' || true") != "0"
    });
    child
}

fn report_of(child: Child) -> Report {
    Report::parse(&String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap()).unwrap()
}

/// On this side, every process that a route starts is in the reaper's group.
fn assert_nothing_is_left(node: &str, reaper: &str) {
    let here = || sh(&format!("pgrep -c -g {reaper} -r R,S,D || true"));
    wait_until("every process to end", || {
        on(node, PROBES) == "0" && here() == "0"
    });
}

in_lab! {
    fn a_frozen_sshd_costs_only_its_own_node_and_exec_covers_for_it() {
        let _frozen = (frozen("box-1", "$(cat /run/sshd.pid)"), frozen("mega-1", "$(cat /run/sshd.pid)"));
        let report = audit(&format!("{BOXES} --timeout 2"));
        assert_eq!(report.statuses(), "box-0:ok box-1:unknown box-2:ok");
        assert_has(&report.trouble("box-1"), &["ssh: no answer in 2 s"]);
        let covered = audit(&format!("-w mega-[0-1] {GOLDEN} --timeout 2"));
        assert_eq!((covered.statuses().as_str(), fact(covered.workload("mega-1"), "nccl.version").as_str()), ("mega-0:ok mega-1:unknown", "2.26.2"));
    }

    fn a_frozen_kubelet_costs_only_its_own_node_and_ssh_covers_for_it() {
        let _frozen = frozen("mega-1", "$(pgrep -x kubelet)");
        let by_exec = audit("-w mega-[0-1] --golden tests/lab/cases/empty.toml --via exec --timeout 2");
        assert_eq!(by_exec.statuses(), "mega-0:ok mega-1:unknown");
        assert_has(&by_exec.trouble("mega-1"), &["exec: no answer in 2 s"]);
        let covered = audit(&format!("-w mega-[0-1] {GOLDEN} --timeout 2"));
        assert_eq!(covered.statuses(), "mega-0:ok mega-1:ok");
        assert_has(&covered.0["unchecked"].to_string(), &[r#"["mega-1"],"reason":"nvidia-smi was not run inside a container: exec: no answer in 2 s"#]);
    }

    fn while_one_node_is_frozen_the_others_are_read_again_and_their_news_is_printed() {
        let watch = Watch::start(&format!("{BOXES} --refresh 1 --timeout 600"));
        watch.until("a sweep", |report| report.statuses() == "box-0:ok box-1:ok box-2:ok");
        let _frozen = frozen("box-1", "$(pgrep -x sshd)");
        // Past the start of the sweep that box-1 holds up.
        std::thread::sleep(std::time::Duration::from_secs(3));
        let _changed = edit("box-2", "/sys/module/nvidia/version", "echo 570.1.1 >$f");
        watch.until("box-2's change", |report| fact(report.node("box-2"), "driver.version") == "570.1.1");
    }

    fn a_slow_kernel_file_takes_no_time_from_the_next_step() {
        let _slow = edit("box-1", "/usr/local/bin/grep", "printf '#!/bin/sh\\ncase $* in *osrelease* | *CCL*) sleep 2.5 ;; esac; exec /usr/bin/grep \"$@\"\\n' >$f; chmod +x $f");
        assert_eq!(audit(&format!("{BOXES} --timeout 9")).statuses(), "box-0:ok box-1:ok box-2:ok");
    }

    fn an_sshd_that_is_killed_in_the_middle_of_a_probe_leaves_what_was_read() {
        let _hang = hanging_smi("box-1");
        let audit = stuck_on("box-1", BOXES);
        on("box-1", "kill -KILL $(pgrep -P $(cat /run/sshd.pid))");
        let report = report_of(audit);
        assert_eq!((report.statuses().as_str(), fact(report.node("box-1"), "gpu.count").as_str()), ("box-0:ok box-1:unknown box-2:ok", "8"));
        assert_has(&report.trouble("box-1"), &["cut short"]);
    }

    fn a_kubelet_that_is_killed_in_the_middle_of_a_probe_is_no_success() {
        let _hang = hanging_smi_inside("mega-1");
        let audit = stuck_on("mega-1", "-w mega-1 --via exec --golden tests/lab/cases/empty.toml");
        on("mega-1", "kubelet=$(tr '\\0' ' ' </proc/$(pgrep -x kubelet)/cmdline); kill -KILL $(pgrep -x kubelet); sleep 1; setsid $kubelet >>/lab/kubelet.log 2>&1 </dev/null &");
        let report = report_of(audit);
        assert_eq!((report.statuses().as_str(), fact(report.workload("mega-1"), "nccl.version").as_str()), ("mega-1:unknown", "2.26.2"));
        assert_has(&report.trouble("mega-1"), &["cut short"]);
    }

    fn output_that_is_cut_short_with_exit_0_or_never_ends_is_unknown() {
        let _short = edit("box-0", "/usr/local/bin/sh", "printf '#!/bin/dash\\n/bin/dash \"$@\" | head -c 900\\n' >$f; chmod +x $f");
        let _endless = edit("box-1", "/usr/local/bin/sh", "printf '#!/bin/dash\\nexec yes\\n' >$f; chmod +x $f");
        let report = audit(BOXES);
        assert_eq!((report.statuses().as_str(), fact(report.node("box-0"), "os.id").as_str()), ("box-0:unknown box-1:unknown box-2:ok", "ubuntu"));
        assert_has(&report.trouble("box-1"), &["printed more than a probe may"]);
    }

    fn a_pod_that_ends_during_the_read_is_unknown() {
        let _namespace = trial_namespace();
        start_pod("ending", &pod_spec("mkdir -p /run; touch /run/nvidia-smi-hangs; exec train"));
        let audit = stuck_on("mega-1", &format!("{TRIAL} --via exec"));
        sh("kubectl -n trial delete pod ending");
        assert_eq!(report_of(audit).statuses(), "mega-1:unknown");
    }

    fn a_worker_that_ends_during_the_read_hides_no_file_of_the_others() {
        let _namespace = trial_namespace();
        start_pod("pair", &pod_spec("mkdir -p /etc; echo NCCL_ALGO=Ring >/etc/nccl.conf; train & train & wait"));
        let workers = "for p in /proc/[0-9]*; do [ -e $p/root/etc/nccl.conf ] && grep -qs libcuda $p/maps && echo ${p#/proc/}; done; true";
        wait_until("both workers", || on("mega-1", workers).lines().count() == 2);
        // The probe calls tr between finding the workers and reading their files.
        let first = on("mega-1", workers).lines().next().unwrap().to_owned();
        let _tr = edit("mega-1", "/usr/local/bin/tr", &format!("printf '#!/bin/sh\\nkill -KILL {first}; sleep 0.2; exec /usr/bin/tr \"$@\"\\n' >$f; chmod +x $f"));
        let report = audit(&format!("{TRIAL} --via ssh"));
        assert_eq!(on("mega-1", workers).lines().count(), 1);
        assert_eq!((report.statuses().as_str(), fact(report.workload("mega-1"), "env.NCCL_ALGO").as_str()), ("mega-1:ok", "Ring"));
    }

    fn a_frozen_api_server_and_an_expired_token_each_give_one_message() {
        let expired = tempfile::NamedTempFile::new().unwrap();
        let mut config: serde_json::Value = serde_json::from_str(&state_file("kubeconfig")).unwrap();
        config["users"][0]["user"]["token"] = "expired".into();
        std::fs::write(&expired, config.to_string()).unwrap();
        run(&format!("--kubeconfig {}", expired.path().display())).assert_refused(&["expired", "log in again"]);
        let _frozen = afterwards(&format!("kill -CONT {}", state_file("apiserver.pid")));
        sh(&format!("kill -STOP {}", state_file("apiserver.pid")));
        run("--timeout 1").assert_refused(&["did not answer in 1 s"]);
    }

    fn a_hung_nvidia_smi_is_one_finding_beside_the_other_facts_and_is_killed() {
        let _hang = (hanging_smi("mega-1"), hanging_smi_inside("mega-1"));
        let report = audit(&format!("-w mega-[0-1] {GOLDEN}"));
        assert_eq!((report.statuses().as_str(), report.findings("nvidia-smi-failed").count()), ("mega-0:ok mega-1:drift", 1));
        assert_eq!((&report.node("mega-1")["complete"], report.blames("mega-1").as_str()), (&true.into(), "nvidia-smi-failed"));
        wait_until("the probes to end", || on("mega-1", PROBES) == "0");
        assert_eq!(on("mega-1", "pgrep -c -r Z || true"), "0");
    }

    fn a_read_that_cannot_be_killed_is_left_behind_once_and_not_piled_upon() {
        let freezer = "/sys/fs/cgroup/freezer/stuck";
        let _smi = edit("box-1", "/usr/bin/nvidia-smi", &format!("printf '#!/bin/sh\\necho $$ >{freezer}/tasks\\n' >$f"));
        let _freezer = fault("box-1", &format!("mkdir {freezer}; echo FROZEN >{freezer}/freezer.state"), &format!("echo THAWED >{freezer}/freezer.state; sleep 0.5; rmdir {freezer}"));
        assert_has(&audit(BOXES).trouble("box-1"), &["no answer in 5 s"]);
        let report = audit(BOXES);
        assert_eq!(report.blames("box-1"), "nvidia-smi-failed");
        assert_has(&fact(report.node("box-1"), "nvidia_smi.status"), &["still stuck"]);
        let _many = many_processes("box-1");
        assert_has(&fact(audit(BOXES).node("box-1"), "nvidia_smi.status"), &["still stuck"]);
        let watch = Watch::start(&format!("{BOXES} --refresh 0"));
        (0..3).for_each(|_| assert_eq!(watch.until("a sweep", |_| true).blames("box-1"), "nvidia-smi-failed"));
        assert_eq!(on("box-1", &format!("wc -l <{freezer}/tasks")), "1");
    }

    fn a_kernel_file_that_blocks_costs_only_its_own_step() {
        let _blocked = edit("box-1", "/sys/class/infiniband/mlx5_0/fw_ver", "rm $f; mkfifo $f");
        let report = audit(&format!("{BOXES} --timeout 6"));
        assert_eq!(report.statuses(), "box-0:ok box-1:unknown box-2:ok");
        assert_eq!(["os.id", "driver.version", "nccl.version", "rdma.ports_active"].map(|key| fact(report.node("box-1"), key)), ["ubuntu", "570.124.06", "2.26.2", "(unknown)"]);
        assert_has(&report.trouble("box-1"), &["reading kernel files hung"]);
    }

    fn a_device_as_a_conf_file_and_an_overwritten_environment_are_unknown() {
        let _device = edit("box-0", "/etc/nccl.conf", "ln -s /dev/zero $f");
        let _processes = [("box-0", ""), ("box-1", "TRAIN_TITLE=1 NCCL_PROTO=LL"), ("box-2", "")].map(|(node, variables)| train(node, "", variables));
        let report = audit(BOXES);
        assert_eq!(report.statuses(), "box-0:unknown box-1:unknown box-2:ok");
        assert_has(&report.trouble("box-0"), &["/etc/nccl.conf is not a regular file"]);
        assert_has(&report.trouble("box-1"), &["overwritten its environment"]);
        assert_eq!(fact(report.workload("box-1"), "nccl.version"), "2.26.2");
    }

    fn ctrl_c_prints_what_it_has_and_no_exit_leaves_a_process_on_either_side() {
        let _hang = (hanging_smi("box-1"), frozen("box-2", "$(cat /run/sshd.pid)"));
        for signal in ["INT", "KILL"] {
            let mut audit = stuck_on("box-1", BOXES);
            let reaper = sh(&format!("pgrep -P {} -x sh", audit.id()));
            std::thread::sleep(std::time::Duration::from_secs(1));
            sh(&format!("kill -{signal} {}", audit.id()));
            if signal == "INT" {
                let report = report_of(audit);
                assert_eq!((report.statuses().as_str(), &report.0["exit_code"]), ("box-0:ok box-1:unknown box-2:unknown", &3.into()));
                assert_has(&report.trouble("box-2"), &["interrupted"]);
            } else {
                audit.wait().unwrap();
            }
            assert_nothing_is_left("box-1", &reaper);
        }
    }

    fn a_full_disk_is_an_error_that_leaves_the_old_file_whole() {
        let script = format!("mount -t tmpfs -o size=8k tmpfs /mnt; echo old >/mnt/r.json; {BINARY} --demo --out /mnt/r.json >/dev/null || echo $?; cat /mnt/r.json; ls -A /mnt");
        let run = Command::new("unshare").args(["-m", "sh", "-ec", &script]).env_clear().envs(environment()).finish();
        assert_eq!(run.stdout, "2\nold\nr.json\n");
        assert_has(&run.stderr, &["No space left"]);
    }

    fn a_container_cannot_show_a_host_file_forge_the_host_s_facts_or_get_its_programs_run_there() {
        let _namespace = trial_namespace();
        let _files = edit("mega-1", "/opt/private", "mkdir -p $f/lib/python3.11/site-packages/torch-6.6.6.dist-info; echo NCCL_HOSTFILE=leaked | tee $f/.nccl.conf $f/nccl-env-profile.sh; echo NCCL version 6.6.6 >$f/libnccl.so.2");
        let script = "mkdir -p /etc /home; ln -s /opt/private/.nccl.conf /etc/nccl.conf; ln -s ../../../../../opt/private /home/me; \
            printf '#!/bin/sh\\ntouch /tmp/ran\\n' >/usr/local/bin/nvidia-smi; chmod +x /usr/local/bin/nvidia-smi; \
            HOME=/home/me VIRTUAL_ENV=/home/me LD_LIBRARY_PATH=$LD_LIBRARY_PATH:/home/me:/../../opt/private exec train";
        let mut spec = pod_spec(script);
        let forged = "x\ngoldiff00 os-release \nID=forged\n==> /proc/1/environ <==\n\u{1b}[2J$(touch /tmp/ran)";
        spec["containers"][0]["env"].as_array_mut().unwrap().push(json!({"name": "NCCL_NOTE", "value": forged}));
        start_pod("hostile", &spec);
        let run = run(&format!("--json {TRIAL} --via ssh"));
        assert!(!run.stdout.contains("leaked") && !run.stdout.contains("6.6.6"));
        let report = run.report();
        assert_eq!([fact(report.node("mega-1"), "os.id"), fact(report.workload("mega-1"), "nccl.version"), fact(report.workload("mega-1"), "env.NCCL_NOTE")], ["cos", "2.26.2", forged]);
        on("mega-1", "[ ! -e /tmp/ran ]");
        wait_for_llama();
    }

    fn a_kept_shell_sees_every_change_is_replaced_when_killed_and_ends_with_goldiff() {
        let shells = || on("mega-1", "pgrep -o -fx 'sh -s' || true");
        for (via, signal) in [("ssh", "TERM"), ("ssh", "KILL"), ("exec", "TERM"), ("exec", "KILL")] {
            let mut watch = Watch::start(&format!("-w mega-1 --via {via} --refresh 0.2 --golden tests/lab/cases/empty.toml"));
            let sweeps = || (0..3).for_each(|_| drop(watch.until("a healthy sweep", |report| report.statuses() == "mega-1:ok")));
            sweeps();
            let first = shells();
            {
                let _conf = fault("mega-1", "cd /proc/$(pgrep -x train)/root; mkdir -p etc; echo NCCL_NOTE=new >etc/nccl.conf", "rm /proc/$(pgrep -x train)/root/etc/nccl.conf");
                watch.until("the new setting", |report| fact(report.workload("mega-1"), "env.NCCL_NOTE") == "new");
            }
            watch.until("its removal", |report| report.workload("mega-1")["facts"]["env.NCCL_NOTE"].is_null());
            assert_eq!((shells(), first.is_empty()), (first.clone(), false), "{via}");
            on("mega-1", &format!("kill -KILL {first}"));
            wait_until("another shell", || ![first.as_str(), ""].contains(&shells().as_str()));
            sweeps();
            sh(&format!("kill -{signal} {}", watch.child.id()));
            watch.child.wait().unwrap();
            wait_until("the shell to end", || on("mega-1", PROBES) == "0");
        }
    }

    fn at_the_usual_pace_no_shell_stays_between_reads() {
        let watch = Watch::start(&format!("-w mega-1 {GOLDEN} --refresh 600"));
        watch.until("a sweep", |report| report.statuses() == "mega-1:ok");
        wait_until("the shells to end", || on("mega-1", PROBES) == "0");
    }

    fn among_many_processes_the_workload_is_found_and_one_that_may_not_be_read_is_unknown() {
        let _process = train("box-0", "", "NCCL_NOTE=here");
        let alone = audit("--orchestrator hosts -w box-0").node("box-0")["workloads"].clone();
        assert_eq!(fact(&alone[0], "env.NCCL_NOTE"), "here");
        let _many = many_processes("box-0");
        assert_eq!(audit("--orchestrator hosts -w box-0").node("box-0")["workloads"], alone);
        assert_eq!(audit("--orchestrator hosts -w box-0 --ssh-user guest").statuses(), "box-0:unknown");
    }
}
