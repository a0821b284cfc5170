//! No way of reaching nodes hangs or piles up, what failed is tried again, and one part of a fleet
//! never condemns the rest.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::logins::ssh_config;
use crate::stage::{
    BOXES, Mend, Watch, afterwards, apply, logins, pod_spec, sh, start_pod, state_file,
    trial_namespace,
};
use crate::support::terminal::Terminal;
use crate::support::{
    BINARY, Finish, Report, assert_has, audit, environment, fact, goldiff, list, wait_until,
    write_program,
};

const DEBUG_POD: &str =
    "--via debug-pod --debug-image lab.test/pause:1 --debug-namespace trial -w mega-0";

pub fn count_ok(report: &Report) -> usize {
    let nodes = list(&report.0["nodes"]);
    nodes.filter(|node| node["status"] == "ok").count()
}

/// Makes Kubernetes nodes of the first wide hosts. They claim to be Compute Engine's if `is_on_gce`.
pub fn wide_nodes(count: usize, is_on_gce: bool) -> Mend {
    let node = |index| {
        let name = format!("wide-{index}");
        let provider = is_on_gce.then(|| format!("gce://p/z-a/{name}"));
        json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {
                "name": name,
                "labels": {"wide": "yes"},
                "annotations": {"container.googleapis.com/instance_id": format!("{index}")},
            },
            "spec": {"providerID": provider},
            "status": {
                "capacity": {"nvidia.com/gpu": "8"},
                "conditions": [{"type": "Ready", "status": "True"}],
            },
        })
    };
    let nodes: Vec<Value> = (0..count).map(node).collect();
    let mend = afterwards("kubectl delete nodes -l wide=yes --wait=false");
    apply(&json!({"apiVersion": "v1", "kind": "List", "items": nodes}).to_string());
    mend
}

fn with_config(arguments: &str, config: &Path) -> String {
    format!("{arguments} --ssh-config {}", config.display())
}

/// A running pod on mega-1 with one container of this name.
fn start_system_pod(name: &str, container: &str, has_tools: bool) {
    let mut spec = pod_spec("read line");
    spec["containers"][0]["name"] = json!(container);
    spec["containers"][0]["stdin"] = json!(true);
    if !has_tools {
        spec["containers"][0]["image"] = json!("lab.test/distroless:1");
        spec["containers"][0]["volumeMounts"] = json!([{"name": "sh", "mountPath": "/bin/sh"}]);
        spec["volumes"] = json!([{"name": "sh", "hostPath": {"path": "/usr/bin/dash"}}]);
    }
    start_pod(name, &spec);
}

in_lab! {
    fn a_proxy_that_reads_the_terminal_costs_only_its_own_node() {
        let config = ssh_config("Host box-1\nProxyCommand sh -c 'read answer </dev/tty'");
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("report.json");
        let arguments = format!("--once {BOXES} --out {}", file.display());
        assert_eq!(Terminal::open(&with_config(&arguments, config.path()), &[]).restored(), 3);
        let report = Report::parse(&std::fs::read_to_string(file).unwrap()).unwrap();
        assert_eq!(report.statuses(), "box-0:ok box-1:unknown box-2:ok");
        assert_has(&report.trouble("box-1"), &["wants to ask at the terminal"]);
    }

    fn a_proxy_that_was_kept_from_the_terminal_ends_even_when_goldiff_is_killed() {
        let config = ssh_config("Host box-1\nProxyCommand sleep 986");
        let arguments = with_config(&format!("--once {BOXES} --timeout 600"), config.path());
        let mut terminal = Terminal::open(&arguments, &[]);
        let proxies = || sh("pgrep -cfx 'sleep 986' || true");
        wait_until("the proxy to start", || proxies() == "1");
        terminal.signal("KILL");
        wait_until("the proxy to end", || proxies() == "0");
    }

    fn a_quiet_ssh_offers_a_refused_key_only_once_to_a_node_or_to_its_jump_host() {
        let config = ssh_config(
            "LogLevel QUIET\nHost box-1 jump\nUser nobody-here\nHost hpc-0\nProxyJump jump",
        );
        let tries = || ["box-1", "jump"].map(|node| {
            let log = state_file(&format!("nodes/{node}/sshd.log"));
            log.matches("Invalid user nobody-here").count()
        });
        let before = tries();
        let hosts = "--orchestrator hosts -w box-[0-1],hpc-0 --refresh 0.2";
        let watch = Watch::start(&with_config(hosts, config.path()));
        for _ in 0..4 {
            let report = watch.until("a sweep", |_| true);
            assert_eq!(report.statuses(), "box-0:ok box-1:unknown hpc-0:unknown");
            assert_has(&report.trouble("box-1"), &["key refused"]);
            assert_has(&report.trouble("hpc-0"), &["key refused"]);
        }
        assert_eq!(tries(), before.map(|count| count + 1));
    }

    fn an_ssh_without_remote_command_logs_in_and_a_configured_one_is_not_run() {
        let folder = tempfile::tempdir().unwrap();
        let old = "#!/bin/sh\ncase $* in *RemoteCommand*) exit 255 ;; esac\nexec /usr/bin/ssh \"$@\"\n";
        write_program(&folder.path().join("ssh"), old);
        let config = ssh_config("RemoteCommand exit 7\nRequestTTY force");
        let report = goldiff(&with_config(&format!("--json {BOXES}"), config.path()))
            .env("PATH", format!("{}:/usr/bin:/bin", folder.path().display()))
            .finish()
            .report();
        assert_eq!(report.statuses(), "box-0:ok box-1:ok box-2:ok");
    }

    fn a_first_rack_with_unknown_host_keys_or_other_logins_costs_no_healthy_node() {
        for fault in ["UserKnownHostsFile /dev/null", "User nobody-here"] {
            let config = ssh_config(&format!("Host wide-?\n{fault}"));
            let hosts = "--orchestrator hosts -w wide-[0-15] --concurrency 4";
            assert_eq!(count_ok(&audit(&with_config(hosts, config.path()))), 6, "{fault}");
        }
    }

    fn a_route_that_was_down_at_the_start_comes_back_under_a_watch() {
        let _nodes = wide_nodes(20, false);
        let folder = tempfile::tempdir().unwrap();
        let flag = folder.path().join("up");
        let config = ssh_config(&format!("Match exec \"test ! -e {}\"\nPort 1", flag.display()));
        let watch = Watch::start(&with_config("-w wide-[0-19] --refresh 1", config.path()));
        watch.until("the route to be dropped", |report| {
            count_ok(report) == 0 && report.0["degraded"].to_string().contains("connection refused")
        });
        std::fs::write(flag, "").unwrap();
        watch.until("its return", |report| count_ok(report) == 20 && report.0["degraded"] == json!([]));
    }

    fn the_login_to_a_node_that_is_deleted_during_its_read_is_closed() {
        let _nodes = wide_nodes(2, false);
        let folder = tempfile::tempdir().unwrap();
        let flag = folder.path().join("go").display().to_string();
        let config = ssh_config(&format!(
            "Host wide-1\nProxyCommand sh -c 'touch {flag}.waits; until [ -e {flag} ]; do sleep 0.1; done; exec busybox nc %h %p'"
        ));
        let before = logins("wide");
        let watch = Watch::start(&with_config("--via ssh --selector wide=yes --refresh 1", config.path()));
        wait_until("the read to start", || Path::new(&format!("{flag}.waits")).exists());
        sh(&format!("kubectl delete node wide-1; sleep 1; touch {flag}"));
        watch.until("a sweep without it", |report| report.statuses() == "wide-0:ok");
        assert_eq!(logins("wide"), before + 2);
        let masters = format!("pgrep -c -P {} -x ssh -r R,S,D || true", watch.child.id());
        wait_until("one login to be left", || sh(&masters) == "1");
    }

    fn a_system_pod_without_tools_gives_way_to_the_next_and_none_is_entered_if_that_is_forbidden() {
        let _namespace = trial_namespace();
        let idle = "-n trial -w mega-1 --via exec --golden tests/lab/cases/empty.toml";
        start_system_pod("z", "nvidia-driver-ctr", false);
        assert_has(&audit(idle).trouble("mega-1"), &["needs the program grep"]);
        start_system_pod("a", "nvidia-dcgm-exporter", true);
        let report = audit(idle);
        assert_eq!(report.statuses(), "mega-1:ok");
        assert_eq!(fact(report.node("mega-1"), "gpu.count"), "8");

        let config = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&config, "no_system_pods = true").unwrap();
        let by_file = goldiff(&format!("--json {idle}")).env("GOLDIFF_CONFIG", config.path()).finish().report();
        for report in [by_file, audit(&format!("{idle} --no-system-pods"))] {
            assert_eq!(report.statuses(), "mega-1:unknown");
            assert_has(&report.trouble("mega-1"), &["--no-system-pods"]);
        }
    }

    fn a_quota_that_keeps_the_debug_pod_away_is_named_and_the_pod_is_unconfined_once_it_may_run() {
        let _namespace = trial_namespace();
        let _quota = afterwards("kubectl -n trial delete quota none --ignore-not-found");
        sh("kubectl -n trial create quota none --hard pods=0");
        // The lab runs no quota controller, and a quota counts only once it has a status.
        let status = json!({"status": {"hard": {"pods": "0"}, "used": {"pods": "0"}}});
        sh(&format!("kubectl -n trial patch quota none --subresource status --type merge -p '{status}'"));
        let trial = "kubectl -n trial run trial --image none --dry-run=server 2>&1 || true";
        wait_until("the quota to count", || sh(trial).contains("quota"));
        let watch = Watch::start(&format!("{DEBUG_POD} --refresh 1"));
        let refused = watch.until("a sweep", |_| true);
        assert_has(&refused.trouble("mega-0"), &["does not admit its pods", "quota"]);
        sh("kubectl -n trial delete quota none");
        watch.until("the pod to run", |report| fact(report.node("mega-0"), "gpu.count") == "8");
        let context = sh("kubectl -n trial get pods -l app.kubernetes.io/managed-by=goldiff -o yaml");
        assert_has(&context, &["type: spc_t", "/probe: unconfined"]);
        sh(&format!("kill -TERM {}", watch.child.id()));
        wait_until("its objects to go", || sh("kubectl -n trial get jobs,daemonsets -o name").is_empty());
    }

    fn this_machine_is_read_with_no_folder_to_write_in_and_ssh_says_what_it_lacks() {
        let without_folders = |arguments: &str| {
            let script = format!(
                "for f in /tmp /dev/shm; do mount --rbind $f $f; mount -o remount,bind,ro $f; done; \
                 exec {BINARY} --json {arguments}"
            );
            let mut command = Command::new("unshare");
            command.args(["-m", "sh", "-ec", &script]).env_clear().envs(environment());
            command.finish().report()
        };
        let local = without_folders("--orchestrator local");
        assert_eq!(fact(&local.0["nodes"][0], "kernel.release"), sh("uname -r"));
        assert_has(&without_folders(BOXES).trouble("box-0"), &["private folder", "TMPDIR"]);
    }
}
