//! Retries, access reviews and credential plugins, against a stand-in for the API server: a real one
//! cannot be told when to fail.

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};

use crate::support::http::Server;
use crate::support::terminal::Terminal;
use crate::support::{Finish, Report, assert_has, goldiff, wait_until};

/// An API server with one GPU node and the pods of a Job that waits, unless `otherwise` answers.
fn api_server(
    image: &'static str,
    otherwise: impl Fn(&str) -> Option<(u16, Value)> + Send + 'static,
) -> Server {
    let node = json!({"metadata": {"name": "a"}, "status": {"capacity": {"nvidia.com/gpu": "8"}}});
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": "train", "uid": "1", "controller": true});
    let container =
        json!({"name": "main", "image": image, "resources": {"limits": {"nvidia.com/gpu": "8"}}});
    let pods = ["train-0", "train-1"].map(|name| {
        json!({"metadata": {"name": name, "namespace": "ns", "ownerReferences": [owner]}, "spec": {"containers": [container]}})
    });
    Server::start("127.0.0.1:0", move |request, _| {
        let items = match request {
            _ if let Some(answer) = otherwise(request) => return answer,
            _ if request.contains("watch=true") => return (200, "".into()),
            _ if request.starts_with("GET /apis ") => return (200, json!({"groups": []})),
            _ if is_review(request) => return (200, json!({"status": {"allowed": false}})),
            _ if request.contains("/nodes?") => json!([node]),
            _ if request.contains("/pods?") => json!(pods),
            _ => json!([]),
        };
        (200, json!({"metadata": {}, "items": items}))
    })
}

fn is_review(request: &str) -> bool {
    request.contains("subjectaccessreviews")
}

/// A folder with a kubeconfig.
struct Account(tempfile::TempDir);

impl Account {
    /// Its plugin, if it has one, is a script that runs in the folder, and adds its pid to `runs`.
    fn at(server: &Server, plugin: Option<&str>) -> Self {
        let account = Self(tempfile::tempdir().unwrap());
        let exec = plugin.map(|script| {
            json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "sh",
                "args": ["-c", format!("cd \"$FOLDER\"; echo $$ >>runs; {script}")],
                "env": [{"name": "FOLDER", "value": account.0.path()}]})
        });
        let config = json!({"current-context": "c", "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": {"server": server.url()}}], "users": [{"name": "u", "user": {"exec": exec}}]});
        fs::write(account.file("config"), config.to_string()).unwrap();
        account
    }

    fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn lines(&self, name: &str) -> Vec<String> {
        let text = fs::read_to_string(self.file(name)).unwrap_or_default();
        text.lines().map(Into::into).collect()
    }

    fn flags(&self) -> String {
        format!(
            "--json --via exec --kubeconfig {}",
            self.file("config").display()
        )
    }

    fn goldiff(&self, arguments: &str) -> Command {
        goldiff(&format!("{} {arguments}", self.flags()))
    }

    fn watch(&self, arguments: &str) -> Watch<'_> {
        let reports = fs::File::create(self.file("reports")).unwrap();
        let mut command = self.goldiff(&format!("--watch {arguments}"));
        let child = command
            .stdout(reports)
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        Watch {
            child,
            account: self,
        }
    }

    /// Waits until the plugin and the child that [`HANG`] starts have ended.
    fn assert_nothing_is_left(&self) {
        let children = self.lines("children");
        assert!(!children.is_empty());
        for pid in self.lines("runs").iter().chain(&children) {
            wait_until("the plugin to end", || {
                let state = fs::read_to_string(format!("/proc/{pid}/stat"));
                state.is_err() || state.is_ok_and(|state| state.contains(") Z "))
            });
        }
    }
}

struct Watch<'a> {
    child: Child,
    account: &'a Account,
}

impl Watch<'_> {
    /// Waits until `is_so` of the latest report.
    #[track_caller]
    fn until(&self, what: &str, is_so: impl Fn(&Report) -> bool) {
        wait_until(what, || {
            let latest = self.account.lines("reports").pop();
            latest
                .and_then(|line| Report::parse(&line))
                .is_some_and(|report| is_so(&report))
        });
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A server that fails the requests that hold `part`, until the switch is set.
fn failing(image: &'static str, part: &'static str) -> (Server, Arc<AtomicBool>) {
    let is_mended = Arc::new(AtomicBool::new(false));
    let switch = is_mended.clone();
    let server = api_server(image, move |request| {
        let fails = request.contains(part) && !is_mended.load(Ordering::SeqCst);
        fails.then(|| (500, "etcd is down".into()))
    });
    (server, switch)
}

#[test]
fn one_failure_of_a_first_list_costs_nothing() {
    for part in ["/nodes?", "/pods?"] {
        let has_failed = AtomicBool::new(false);
        let server = api_server("torch", move |request| {
            let fails = request.contains(part) && !has_failed.swap(true, Ordering::SeqCst);
            fails.then(|| (500, "etcd is down".into()))
        });
        let report = Account::at(&server, None).goldiff("").finish().report();
        assert_eq!(report.0["gaps"], json!([]));
        assert_eq!(report.job("ns/train")["size"], 2);
    }
}

#[test]
fn a_watch_lists_the_pods_once_they_can_be_listed() {
    let (server, is_mended) = failing("torch", "/pods?");
    let account = Account::at(&server, None);
    let watch = account.watch("");
    watch.until("the gap", |report| {
        report.0["gaps"]
            .to_string()
            .contains("pods were not all listed")
    });
    is_mended.store(true, Ordering::SeqCst);
    watch.until("the pods", |report| {
        report.0["gaps"] == json!([]) && report.job("ns/train")["size"] == 2
    });
}

#[test]
fn a_watch_outlasts_a_server_that_fails_the_first_lists_of_nodes() {
    let (server, is_mended) = failing("torch", "/nodes?");
    let account = Account::at(&server, None);
    let watch = account.watch("");
    wait_until("a fifth try", || {
        let requests = server.requests();
        requests.iter().filter(|it| it.contains("/nodes?")).count() >= 5
    });
    is_mended.store(true, Ordering::SeqCst);
    watch.until("the node", |report| report.0["nodes"][0]["name"] == "a");
}

fn forbidden() -> (u16, Value) {
    let status = json!({"kind": "Status", "status": "Failure", "code": 403, "message": "no"});
    (403, status)
}

#[test]
fn a_job_s_id_narrows_the_list_of_pods_only_for_one_who_may_not_list_them_all() {
    let of_all = "GET /api/v1/pods?";
    let server = api_server("torch", |_| None);
    Account::at(&server, None)
        .goldiff("--job ns/train")
        .finish();
    assert!(server.requests().iter().any(|it| it.starts_with(of_all)));

    let server = api_server("torch", |request| {
        let is_own = request.contains("/namespaces/ns/") || request.starts_with("GET /apis ");
        (!is_own).then(forbidden)
    });
    let account = Account::at(&server, None);
    let report = account.goldiff("--job ns/train").finish().report();
    assert_eq!(report.job("ns/train")["size"], 2);
    let refused = account.goldiff("--job other/train").finish();
    refused.assert_refused(&["other"]);
}

#[test]
fn a_tenant_s_namespace_that_fails_is_a_gap_and_is_not_dropped() {
    let server = api_server("torch", |request| {
        if request.starts_with("GET /api/v1/pods?") {
            return Some(forbidden());
        }
        request
            .contains("/pods?")
            .then(|| (500, "etcd is down".into()))
    });
    let report = Account::at(&server, None).goldiff("").finish().report();
    assert_has(&report.0["gaps"].to_string(), &["etcd is down"]);
}

#[test]
fn a_plugin_s_helper_may_keep_its_stderr() {
    let server = api_server("torch", |_| None);
    let script = "sleep 8 >/dev/null & echo 'status: {token: t}'";
    let account = Account::at(&server, Some(script));
    let report = account.goldiff("--timeout 4").finish().report();
    assert_eq!(report.job("ns/train")["size"], 2);
}

#[test]
fn rights_are_asked_about_only_for_a_job_with_jax() {
    for (image, reviews) in [("torch", 0), ("jax", 2)] {
        let server = api_server(image, |_| None);
        let report = Account::at(&server, None).goldiff("").finish().report();
        let requests = server.requests();
        assert_eq!(requests.iter().filter(|it| is_review(it)).count(), reviews);
        assert_eq!(report.findings("jax-rbac").count(), reviews / 2);
    }
}

#[test]
fn an_access_review_that_failed_gives_its_cause_and_is_asked_again() {
    let (server, is_mended) = failing("jax", "subjectaccessreviews");
    let account = Account::at(&server, None);
    let watch = account.watch("");
    watch.until("the cause", |report| {
        report.0["unchecked"].to_string().contains("etcd is down")
    });
    is_mended.store(true, Ordering::SeqCst);
    watch.until("the answer", |report| {
        report.findings("jax-rbac").count() == 1
    });
}

const HANG: &str = "sleep 300 & echo $! >>children; echo enter code ABCD >&2; wait";

/// A script that prints the token `tN` on its Nth run, which expires in so many seconds.
fn token_for(seconds: u32) -> String {
    format!(
        r#"printf '{{"kind": "ExecCredential", "status": {{"token": "t%s", "expirationTimestamp": "%s"}}}}' $(wc -l <runs) $(date -u -d '{seconds} seconds' +%FT%TZ)"#
    )
}

#[test]
fn a_plugin_runs_once_and_its_token_is_on_every_request() {
    for script in [&token_for(3600), "printf 'status:\\n  token: t1\\n'"] {
        let server = api_server("torch", |_| None);
        let account = Account::at(&server, Some(script));
        assert_eq!(
            account.goldiff("").finish().report().statuses(),
            "a:unknown"
        );
        assert_eq!(account.lines("runs").len(), 1);
        assert!(
            server
                .requests()
                .iter()
                .all(|request| request.contains("Bearer t1"))
        );
    }
}

#[test]
fn a_plugin_that_fails_gives_its_last_words_and_never_its_output() {
    let server = api_server("torch", |_| None);
    for (script, cause) in [
        (
            "echo secret; echo session expired >&2; exit 1",
            "session expired",
        ),
        ("echo secret", "no ExecCredential"),
    ] {
        let run = Account::at(&server, Some(script)).goldiff("").finish();
        run.assert_refused(&["the auth plugin sh failed", cause]);
        assert!(!run.stderr.contains("secret"), "{run:?}");
    }
}

#[test]
fn a_plugin_that_hangs_at_the_start_is_ended_with_its_children() {
    let server = api_server("torch", |_| None);
    let account = Account::at(&server, Some(HANG));
    let run = account.goldiff("--timeout 3").finish();
    run.assert_refused(&["did not answer in 3 s", "enter code ABCD"]);
    account.assert_nothing_is_left();
}

#[test]
fn on_a_terminal_a_plugin_may_prompt_for_longer_than_the_timeout() {
    let server = api_server("torch", |_| None);
    let script = "echo token, please >&2; read -r token; sleep 4; echo \"status: {token: $token}\"";
    let account = Account::at(&server, Some(script));
    let mut terminal = Terminal::open(&format!("{} --timeout 3 -v", account.flags()), &[]);
    terminal.wait_for("token, please").press("typed\r");
    wait_until("the token", || {
        server
            .requests()
            .iter()
            .any(|request| request.contains("Bearer typed"))
    });
}

#[test]
fn a_plugin_that_has_the_terminal_is_ended_with_goldiff() {
    let server = api_server("torch", |_| None);
    let script = format!("trap '' HUP; echo $PPID >goldiff; {HANG}");
    let account = Account::at(&server, Some(&script));
    let mut terminal = Terminal::open(&format!("{} -v", account.flags()), &[]);
    terminal.wait_for("enter code ABCD");
    let kill = format!("kill -TERM {}", account.lines("goldiff")[0]);
    assert_eq!(Command::new("sh").args(["-c", &kill]).finish().code, 0);
    account.assert_nothing_is_left();
}

#[test]
fn a_token_is_renewed_and_a_renewal_that_hangs_is_reported_is_not_repeated_and_ends_with_goldiff() {
    let server = api_server("torch", |_| None);
    let script = format!("if [ -e hang ]; then {HANG}; fi; {}", token_for(4));
    let account = Account::at(&server, Some(&script));
    let watch = account.watch("--timeout 4");
    wait_until("the second token", || {
        server
            .requests()
            .iter()
            .any(|request| request.contains("Bearer t2"))
    });
    watch.until("a sound report", |report| report.0["degraded"] == json!([]));

    fs::write(account.file("hang"), "").unwrap();
    wait_until("the plugin to hang", || {
        !account.lines("children").is_empty()
    });
    watch.until("the trouble", |report| {
        report.0["degraded"]
            .to_string()
            .contains("the auth plugin sh has not yet renewed")
    });
    assert_eq!(account.lines("children").len(), 1);
    drop(watch);
    account.assert_nothing_is_left();
}

#[test]
fn a_pod_without_a_token_is_no_kubernetes_source() {
    let run = goldiff("--json")
        .env("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        .finish();
    assert_eq!(run.code, 2);
    assert_has(&run.stderr, &["no cluster was found", "no kubeconfig"]);
}
