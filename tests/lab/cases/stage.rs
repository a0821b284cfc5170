//! Causes faults in the lab, and mends them when the test ends.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;

use serde_json::{Value, json};

use crate::support::{Finish, PATIENCE, Report, goldiff, wait_until};

pub const GOLDEN: &str = "--golden tests/lab/golden";
pub const BOXES: &str = "--orchestrator hosts -w box-[0-2]";
pub const GKE: &str = "/home/kubernetes/bin/nvidia";

pub fn lab() -> String {
    std::env::var("LAB").expect("the lab is not up: run tests/lab/e2e")
}

pub fn kubeconfig() -> String {
    std::env::var("KUBECONFIG").unwrap()
}

/// A file beside the lab's kubeconfig, such as a log.
pub fn state_file(name: &str) -> String {
    std::fs::read_to_string(std::path::Path::new(&kubeconfig()).with_file_name(name)).unwrap()
}

pub fn logins(node: &str) -> usize {
    state_file(&format!("nodes/{node}/sshd.log"))
        .matches("Accepted publickey")
        .count()
}

#[track_caller]
fn succeed(command: &mut Command) -> String {
    let run = command.finish();
    assert_eq!(run.code, 0, "{command:?}: {run:?}");
    run.stdout.trim().into()
}

/// A script that waits for something which never comes must fail its test, and not hang the run.
fn within_deadline() -> Command {
    let mut command = Command::new("timeout");
    command.arg("240");
    command
}

#[track_caller]
pub fn sh(script: &str) -> String {
    succeed(within_deadline().args(["sh", "-ec", script]))
}

#[track_caller]
pub fn on(node: &str, script: &str) -> String {
    succeed(
        within_deadline()
            .arg(lab())
            .args(["on", node, "bash", "-ec", script]),
    )
}

/// Runs its command when it is dropped.
#[must_use]
pub struct Mend(Command);

impl Drop for Mend {
    fn drop(&mut self) {
        let run = self.0.finish();
        assert!(
            run.code == 0 || std::thread::panicking(),
            "{:?}: {run:?}",
            self.0
        );
    }
}

pub fn afterwards(script: &str) -> Mend {
    let mut command = Command::new("sh");
    command.args(["-ec", script]);
    Mend(command)
}

#[track_caller]
pub fn fault(node: &str, cause: &str, mend: &str) -> Mend {
    on(node, cause);
    let mut command = Command::new(lab());
    command.args(["on", node, "bash", "-ec", mend]);
    Mend(command)
}

/// Changes a file of a node, and puts it back afterwards.
#[track_caller]
pub fn edit(node: &str, path: &str, change: &str) -> Mend {
    let kept = format!("/run/kept{}", path.replace('/', "-"));
    fault(
        node,
        &format!("f={path}; [ ! -e $f ] || cp -a $f {kept}; {change}"),
        &format!("rm -rf {path}; [ ! -e {kept} -a ! -L {kept} ] || mv {kept} {path}"),
    )
}

pub fn logged_on(node: &str, text: &str) -> Mend {
    let append = format!("echo \"<4>[$(cut -d' ' -f1 /proc/uptime)] {text}\" >>$f");
    edit(node, "/proc/driver/kernel-log", &append)
}

/// Starts `train` on a plain host with just these variables, behind `prefix` (such as a `ulimit`).
pub fn train(node: &str, prefix: &str, variables: &str) -> Mend {
    let leader = on(
        node,
        &format!(
            "cd /; setsid bash -c '{prefix} env -i PATH=/usr/bin:/bin {variables} /usr/local/bin/train' >/tmp/train.log 2>&1 </dev/null & echo $!"
        ),
    );
    let setting = |name: &str| {
        variables
            .split(' ')
            .find_map(|variable| variable.strip_prefix(name)?.parse::<usize>().ok())
    };
    let started = (1 + setting("TRAIN_WORKERS=").unwrap_or(0)).to_string();
    wait_until("train to load its libraries", || {
        on(node, "grep -c ncclGetVersion /tmp/train.log || true") == started
    });
    fault(
        node,
        ":",
        &format!(
            "kill -KILL -- -{leader}; while pgrep -g {leader} >/dev/null; do sleep 0.05; done"
        ),
    )
}

/// One job on the three plain hosts: a launcher on each, with two ranks that have two data loaders each.
pub fn job(prefix: &str, variables: [&str; 3]) -> Vec<Mend> {
    let launch = "TRAIN_WORKERS=2 TRAIN_LOADERS=2 MASTER_ADDR=box-0 WORLD_SIZE=6";
    (0..3)
        .map(|index| {
            train(
                &format!("box-{index}"),
                prefix,
                &format!("{launch} NODE_RANK={index} {}", variables[index]),
            )
        })
        .collect()
}

/// Stages the same thing on the three plain hosts.
pub fn everywhere(stage: impl Fn(&str) -> Mend) -> [Mend; 3] {
    ["box-0", "box-1", "box-2"].map(stage)
}

pub fn apply(manifest: &str) {
    let mut kubectl = Command::new("kubectl")
        .args(["apply", "-f", "-"])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    kubectl
        .stdin
        .take()
        .unwrap()
        .write_all(manifest.as_bytes())
        .unwrap();
    assert!(kubectl.wait().unwrap().success(), "{manifest}");
}

/// A namespace `trial`, emptied afterwards.
pub fn trial_namespace() -> Mend {
    sh(
        "kubectl get ns trial || { kubectl create ns trial; kubectl -n trial create sa default || true; }",
    );
    afterwards(
        "kubectl -n trial delete jobs,pods,services,roles,rolebindings --all --grace-period=0 --force",
    )
}

/// The spec of a pod on mega-1 whose container `work` runs `script`. It takes no GPU: llama has them all.
pub fn pod_spec(script: &str) -> Value {
    json!({"nodeName": "mega-1", "hostNetwork": true, "restartPolicy": "Never", "terminationGracePeriodSeconds": 0, "automountServiceAccountToken": false,
        "volumes": [{"name": "nvidia", "hostPath": {"path": GKE}}],
        "containers": [{"name": "work", "image": "lab.test/trainer:1", "command": ["sh", "-c", script],
            "env": [{"name": "LD_LIBRARY_PATH", "value": "/usr/local/nvidia/lib64"}],
            "volumeMounts": [{"name": "nvidia", "mountPath": "/usr/local/nvidia", "readOnly": true}]}]})
}

/// Selects what [`pod_spec`] makes.
pub const TRIAL: &str =
    "-n trial --workload-container work -w mega-1 --golden tests/lab/cases/empty.toml";

pub fn start_pod(name: &str, spec: &Value) {
    apply(
        &json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "trial"}, "spec": spec})
            .to_string(),
    );
    sh(&format!(
        "kubectl -n trial wait --for condition=Ready pod/{name} --timeout 60s"
    ));
}

/// Frees the nodes from the lab's own Slurm job, which afterwards runs again under the same id.
pub fn hold_mistral() -> Mend {
    let id = sh("squeue -h --name mistral -o %i");
    sh(&format!("scontrol requeuehold {id}"));
    let mend = afterwards(&format!(
        "scontrol release {id}; scontrol update JobId={id} StartTime=now
         timeout 60 sh -c 'until squeue -h --steps -o %i | grep -qx {id}.0; do sleep 0.2; done'
         timeout 60 sh -c 'for node in hpc-0 hpc-1 hpc-2; do
           until $LAB on $node sh -c \"grep -qs libcuda /proc/*/maps\"; do sleep 0.2; done
         done'"
    ));
    wait_for_idle_slurm_nodes();
    mend
}

pub fn wait_for_idle_slurm_nodes() {
    wait_until("the Slurm nodes to be idle", || {
        sh("sinfo -h -N -p train -O StateComplete:") == "idle\nidle\nidle"
    });
}

pub fn llama_on(node: &str) -> String {
    sh(&format!(
        "kubectl -n research get pods -l job-name=llama --field-selector spec.nodeName={node},status.phase=Running -o jsonpath='{{.items[0].metadata.name}}'"
    ))
}

/// Waits until llama has its four ranks again, each with NCCL loaded.
pub fn wait_for_llama() {
    wait_until("llama to be whole", || {
        let report = crate::support::audit(&format!("--job llama {GOLDEN}"));
        report.statuses() == "mega-0:ok mega-1:ok mega-2:drift mega-3:drift"
            && report.job("research/llama")["state"] == "running"
    });
}

/// `goldiff --json --watch`.
pub struct Watch {
    pub child: Child,
    lines: mpsc::Receiver<String>,
}

impl Watch {
    pub fn start(arguments: &str) -> Self {
        Self::of(goldiff(&format!("--json --watch {arguments}")))
    }

    pub fn of(mut command: Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let ((tell, lines), stdout) = (mpsc::channel(), child.stdout.take().unwrap());
        std::thread::spawn(move || {
            BufReader::new(stdout)
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| tell.send(line))
        });
        Self { child, lines }
    }

    /// The next report of which `is_so`.
    #[track_caller]
    pub fn until(&self, what: &str, is_so: impl Fn(&Report) -> bool) -> Report {
        let (end, mut last) = (std::time::Instant::now() + PATIENCE, String::new());
        while let Ok(line) = self
            .lines
            .recv_timeout(end.saturating_duration_since(std::time::Instant::now()))
        {
            let report = Report::parse(&line).unwrap();
            if is_so(&report) {
                return report;
            }
            last = format!(
                "{} {} {}",
                report.statuses(),
                report.0["jobs"],
                report.0["degraded"]
            );
        }
        panic!("gave up waiting for {what}; the last report had {last}");
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}
