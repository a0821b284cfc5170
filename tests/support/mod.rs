//! What the end-to-end tests share: the real binary, a terminal for it, and a loopback HTTP server.
#![allow(dead_code, reason = "each test program uses a part of this")]

pub mod http;
mod process;
pub mod terminal;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use serde_json::Value;

pub use process::Process;

pub const BINARY: &str = env!("CARGO_BIN_EXE_goldiff");
pub const PROJECT: &str = env!("CARGO_MANIFEST_DIR");
/// Only ends a test that would otherwise hang: nothing here measures speed.
pub const PATIENCE: Duration = Duration::from_mins(1);

pub fn write_program(path: &Path, text: &str) {
    // A child writes it: a descriptor of ours could be open in another test's fork when the program starts.
    assert!(
        Command::new("sh")
            .args(["-c", "printf %s \"$1\" >\"$0\""])
            .arg(path)
            .arg(text)
            .status()
            .unwrap()
            .success()
    );
    std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
}

/// A home with nothing in it but a `gcloud` that fails, so that no test can reach the real one.
static HOME: LazyLock<PathBuf> = LazyLock::new(|| {
    let home = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))
        .unwrap()
        .keep();
    write_program(&home.join("gcloud"), "#!/bin/sh\nexit 1\n");
    home
});

/// The whole environment of a run. Google's metadata server is a closed port on loopback.
pub fn environment() -> Vec<(String, String)> {
    let path = format!("{}:{}", HOME.display(), std::env::var("PATH").unwrap());
    let fixed = [
        ("HOME", HOME.to_str().unwrap()),
        ("PATH", &path),
        ("GCE_METADATA_HOST", "127.0.0.1:1"),
        ("LANG", "C.UTF-8"),
        ("TERM", "xterm-256color"),
    ];
    let of_lab = std::env::vars().filter(|(name, _)| {
        std::env::var_os("LAB").is_some() && matches!(name.as_str(), "KUBECONFIG" | "SLURM_CONF")
    });
    fixed
        .into_iter()
        .map(|(name, value)| (name.into(), value.into()))
        .chain(of_lab)
        .collect()
}

/// `arguments` is split as a shell would.
pub fn goldiff(arguments: &str) -> Command {
    let mut command = Command::new(BINARY);
    command
        .args(shlex::split(arguments).unwrap())
        .env_clear()
        .envs(environment())
        .current_dir(PROJECT)
        .stdin(Stdio::null());
    command
}

#[derive(Debug)]
pub struct Run {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

pub trait Finish {
    fn finish(&mut self) -> Run;
}

impl Finish for Command {
    fn finish(&mut self) -> Run {
        let output = self.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Run {
            code: output.status.code().unwrap_or(-1),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

pub fn run(arguments: &str) -> Run {
    goldiff(arguments).finish()
}

/// The report of a run with `--json`.
pub fn audit(arguments: &str) -> Report {
    run(&format!("--json {arguments}")).report()
}

impl Run {
    #[track_caller]
    pub fn report(&self) -> Report {
        let report = Report::parse(&self.stdout).unwrap_or_else(|| panic!("no report in {self:?}"));
        assert_eq!(report.0["exit_code"], self.code);
        report
    }

    /// Exit code 2, nothing on stdout, and one message.
    #[track_caller]
    pub fn assert_refused(&self, parts: &[&str]) {
        assert_eq!(
            (self.code, self.stdout.as_str(), self.stderr.lines().count()),
            (2, "", 1),
            "{self:?}"
        );
        assert_has(&self.stderr, parts);
    }
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_so() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

pub struct Report(pub Value);

pub fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A fact's value, or its state in brackets.
pub fn fact(holder: &Value, key: &str) -> String {
    let fact = &holder["facts"][key];
    fact["value"]
        .as_str()
        .map_or_else(|| format!("({})", text(&fact["state"])), Into::into)
}

impl Report {
    /// Every report that any test sees must fit the published schema.
    pub fn parse(json: &str) -> Option<Self> {
        static SCHEMA: LazyLock<jsonschema::Validator> = LazyLock::new(|| {
            jsonschema::validator_for(
                &serde_json::from_str(include_str!("../../assets/report.schema.json")).unwrap(),
            )
            .unwrap()
        });
        let report = serde_json::from_str(json).ok()?;
        SCHEMA.validate(&report).unwrap();
        Some(Self(report))
    }

    #[track_caller]
    pub fn node(&self, name: &str) -> &Value {
        list(&self.0["nodes"])
            .find(|node| node["name"] == name)
            .unwrap_or_else(|| panic!("no node {name}"))
    }

    pub fn workload(&self, node: &str) -> &Value {
        &self.node(node)["workloads"][0]
    }

    /// The processes of a node whose role is `rank`.
    pub fn ranks(&self, node: &str) -> Vec<Process<'_>> {
        list(&self.node(node)["workloads"])
            .flat_map(|workload| {
                list(&workload["processes"]).map(move |own| Process { own, workload })
            })
            .filter(|process| process.own["role"] == "rank")
            .collect()
    }

    /// The findings that are warnings or errors.
    pub fn faults(&self) -> Vec<&Value> {
        list(&self.0["findings"])
            .filter(|finding| finding["severity"] != "info")
            .collect()
    }

    /// Null if there is none.
    pub fn job(&self, id: &str) -> &Value {
        list(&self.0["jobs"])
            .find(|job| job["id"] == id)
            .unwrap_or(&Value::Null)
    }

    /// `name:status` for each node.
    pub fn statuses(&self) -> String {
        list(&self.0["nodes"])
            .map(|node| format!("{}:{}", text(&node["name"]), text(&node["status"])))
            .collect::<Vec<_>>()
            .join(" ")
    }

    fn subject(finding: &Value) -> &str {
        list(&finding["checks"])
            .map(text)
            .find(|check| !["golden", "peers", "baseline"].contains(check))
            .unwrap_or(text(&finding["fact"]))
    }

    /// The rules and facts of the warnings and errors that blame a node, sorted.
    pub fn blames(&self, node: &str) -> String {
        let own = list(&self.0["findings"]).filter(|finding| {
            finding["severity"] != "info" && list(&finding["nodes"]).any(|name| name == node)
        });
        Vec::from_iter(
            own.map(Self::subject)
                .collect::<std::collections::BTreeSet<_>>(),
        )
        .join(" ")
    }

    pub fn findings<'a>(&'a self, subject: &'a str) -> impl Iterator<Item = &'a Value> {
        list(&self.0["findings"]).filter(move |finding| Self::subject(finding) == subject)
    }

    /// Everything that the report says of why a node is not whole.
    pub fn trouble(&self, node: &str) -> String {
        format!(
            "{} {}",
            self.node(node)["errors"],
            self.node(node)["incomplete"]
        )
    }
}
