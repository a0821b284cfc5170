//! Commands that show a fact by hand. Every name in them is quoted, since tenants choose the names.

use super::case::Case;
use super::subject::Subject;
use crate::model::catalog::{self, ByHand, workload};
use crate::model::text::{shell_line, shell_word};
use crate::model::{Cluster, Family, Key, Node, Orchestrator, Scope, Topic};

/// In a script, this stands for the folder of the subject's process.
const PROCESS: &str = "/proc/PID/";

pub fn fact(case: &Case, subject: Subject, key: &Key) -> String {
    let row = catalog::row(subject.scope(), key);
    let origin = case.fact(subject, key).origin();
    let source = source(subject, origin);
    let script = match row.by_hand {
        ByHand::Script(script) => Some(script.into()),
        ByHand::OnSource(script, without_source) => match &source {
            Some(source) => Some(script.replace("SOURCE", source)),
            None => without_source.map(Into::into),
        },
        ByHand::Source => source.map(|source| show_source(origin, &source)),
        ByHand::Variable => Some(show_variable(case, subject, key, source)),
        ByHand::MappedNccl => Some(show_nccl(case, subject)),
        ByHand::Named => catalog::named::by_hand(key),
        ByHand::Mappings | ByHand::Describe => None,
    };
    if let Some(script) = script {
        return run(case, subject, &script);
    }
    let description = match subject.scope() {
        Scope::Workload if row.by_hand == ByHand::Describe => describe_pod(case, subject),
        Scope::Host if row.topic != Some(Topic::Driver) => describe_node(case, subject),
        _ => None,
    };
    description.unwrap_or_else(|| match subject.scope() {
        Scope::Workload => loaded(case, subject),
        _ => run(case, subject, "nvidia-smi"),
    })
}

/// The file that a fact was read from, as the subject's shell must spell it.
fn source(subject: Subject, origin: &str) -> Option<String> {
    if !origin.starts_with('/') {
        return None;
    }
    let path = shell_word(origin.trim_end_matches(" (deleted)"));
    match subject.scope() {
        Scope::Workload if origin.starts_with(PROCESS) => None,
        Scope::Workload => Some(format!("{PROCESS}root{path}")),
        _ => Some(path),
    }
}

fn show_source(origin: &str, source: &str) -> String {
    // Only the probe's own patterns have a `*`, which must stay outside quotes.
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/*_".contains(&byte);
    let is_pattern = origin.contains('*') && origin.bytes().all(is_plain);
    let is_module = (origin.strip_prefix("/sys/module/")).is_some_and(|name| !name.contains('/'));
    if is_pattern {
        format!("grep -r . {origin}")
    } else if is_module || matches!(origin, "/sys/bus/pci/devices" | "/sys/class/net") {
        format!("ls {source}")
    } else {
        format!("cat {source}")
    }
}

fn show_variable(case: &Case, subject: Subject, key: &Key, conf_file: Option<String>) -> String {
    let fact = case.fact(subject, key);
    if let Some(file) = conf_file
        && !fact.origin().starts_with("/proc/")
    {
        return format!("cat {file}");
    }
    let name = shell_word(key.name_in(Family::Variable).unwrap_or(key));
    if !subject.is_process() || !fact.is_predicted() {
        return format!("strings {PROCESS}environ | grep ^{name}=");
    }
    // The rank's own environment lacks what was predicted from its children or its parent.
    let children = format!("cat {PROCESS}task/*/children");
    let relatives = if case.facts(subject).lists(workload::COLLECTED_LATE_ENV) {
        children
    } else {
        format!("grep PPid: {PROCESS}status | cut -f2")
    };
    format!("strings $(printf \"/proc/%s/environ \" $({relatives})) | grep ^{name}=")
}

fn show_nccl(case: &Case, subject: Subject) -> String {
    let mapping = format!("grep libnccl {PROCESS}maps");
    match source(subject, case.fact(subject, workload::NCCL_VERSION).origin()) {
        Some(library) => format!("{mapping}; strings {library} | grep \"NCCL version [0-9]\""),
        None => mapping,
    }
}

fn describe_pod(case: &Case, subject: Subject) -> Option<String> {
    let pod = case.workload(subject)?;
    let arguments = ["describe", "pod", "-n", pod.namespace.as_ref()?, &pod.name];
    Some(kubectl(case.cluster, &arguments))
}

fn describe_node(case: &Case, subject: Subject) -> Option<String> {
    let node = case.node(subject);
    match node.orchestrator {
        Orchestrator::Kubernetes => Some(kubectl(case.cluster, &["describe", "node", &node.name])),
        Orchestrator::Slurm => Some(shell_line(["scontrol", "show", "node", &node.name])),
        Orchestrator::CloudTpu => Some(describe_tpu(node)),
        Orchestrator::Hosts | Orchestrator::Local | Orchestrator::Other(_) => None,
    }
}

/// The source of each of the Cloud TPU API's facts is the TPU's full name.
pub fn describe_tpu(node: &Node) -> String {
    let name = node.facts.get(catalog::host::TPU_STATE).origin();
    format!("gcloud compute tpus tpu-vm describe {}", shell_word(name))
}

/// Shows the libraries that a process has mapped.
pub fn loaded(case: &Case, subject: Subject) -> String {
    run(case, subject, "grep -E \"ccl|libcu|tpu\" /proc/PID/maps")
}

/// Runs `script` beside the subject. `/proc/PID/` in it stands for the subject's process.
pub fn run(case: &Case, subject: Subject, script: &str) -> String {
    let node = case.node(subject);
    let Some(workload) = case.workload(subject) else {
        return over_ssh(node, script);
    };
    let (pid, host_pid) = match case.process(subject) {
        Some(process) => (Some(process.pid), process.host_pid),
        None => (workload.pid, workload.host_pid),
    };
    let for_process = |script: &str, pid: Option<u32>| {
        script.replace(PROCESS, &format!("/proc/{}/", pid.unwrap_or(1)))
    };
    // Only pod exec runs nvidia-smi in a container, and a container that it did not read may have no shell.
    let was_entered = case.fact(subject, workload::NVIDIA_SMI_STATUS).is_known();
    if let Some((namespace, container)) =
        workload.namespace.as_ref().zip(workload.container.as_ref())
        && (was_entered || host_pid.is_none())
    {
        let inside = script.replace(&format!("{PROCESS}root"), "");
        let script = for_process(&inside, pid);
        let exec = ["exec", "-n", namespace, &workload.name, "-c", container];
        return kubectl(
            case.cluster,
            &[&exec[..], &["--", "sh", "-c", &script]].concat(),
        );
    }
    over_ssh(node, &as_root(&for_process(script, host_pid.or(pid))))
}

/// Each command that opens a process's files needs root.
fn as_root(script: &str) -> String {
    // A script with a quoted name goes whole, so that no name is changed.
    if script.contains('\'') {
        format!("sudo sh -c {}", shell_word(script))
    } else {
        format!("sudo {}", script.replace("; ", "; sudo "))
    }
}

fn over_ssh(node: &Node, script: &str) -> String {
    if node.orchestrator == Orchestrator::Local {
        script.into()
    } else if node.name.starts_with('-') {
        shell_line(["ssh", "--", &node.name, script])
    } else {
        shell_line(["ssh", &node.name, script])
    }
}

pub fn kubectl(cluster: &Cluster, arguments: &[&str]) -> String {
    shell_line(cluster.kubectl(arguments))
}
