//! Commands that show a fact by hand. Every name in them is quoted, since tenants choose the names.

use super::ledger::{Ledger, Subject};
use crate::model::text::{shell_line, shell_word};
use crate::model::{Cluster, Scope};

pub fn fact(ledger: &Ledger, subject: Subject, key: &str) -> String {
    let origin = ledger.fact(subject, key).origin();
    let file = origin
        .starts_with('/')
        .then(|| shell_word(origin.trim_end_matches(" (deleted)")));
    let in_root = |path: &String| format!("/proc/PID/root{path}");
    let strings = |pattern: &str, path: &str| format!("strings {path} | grep \"{pattern}\"");
    let workload = ledger.workload(subject);
    let script = match (subject.scope(), key, &file) {
        (Scope::Workload, "image" | "image.digest" | "sidecar.version", _)
            if workload.is_some_and(|workload| workload.namespace.is_some()) =>
        {
            let (namespace, pod) = workload
                .map(|workload| {
                    (
                        workload.namespace.as_deref().unwrap_or_default(),
                        workload.name.as_str(),
                    )
                })
                .unwrap_or_default();
            return kubectl(
                &ledger.snapshot.cluster,
                &["describe", "pod", "-n", namespace, pod],
            );
        }
        (Scope::Workload, _, Some(path))
            if key.starts_with("env.") && !origin.starts_with("/proc/") =>
        {
            format!("cat {}", in_root(path))
        }
        (Scope::Workload, _, _) if key.starts_with("env.") => {
            format!(
                "strings /proc/PID/environ | grep ^{}=",
                shell_word(&key[4..])
            )
        }
        (Scope::Workload, _, Some(path)) if key.starts_with("python.") => {
            format!("ls {} | grep -- -info", in_root(path))
        }
        (Scope::Workload, "nccl.version" | "nccl.cuda" | "nccl.shadowed", _) => {
            let version = ledger.fact(subject, "nccl.version").origin();
            let bytes = version.starts_with('/').then(|| {
                format!(
                    "; {}",
                    strings("NCCL version [0-9]", &in_root(&shell_word(version)))
                )
            });
            format!(
                "grep libnccl /proc/PID/maps{}",
                bytes
                    .filter(|_| !version.starts_with("/proc/"))
                    .unwrap_or_default()
            )
        }
        (Scope::Workload, "nccl.plugin_abi" | "nccl.plugin_abis", Some(path)) => {
            strings("ncclNetPlugin_v", &in_root(path))
        }
        (Scope::Workload, "limit.memlock", _) => "grep locked /proc/PID/limits".into(),
        (Scope::Workload, "shm.size", _) => "grep /dev/shm /proc/PID/mounts".into(),
        (Scope::Workload, "nvidia_smi.status", _) => "nvidia-smi".into(),
        (Scope::Workload, "efa.version" | "libfabric.version", Some(path)) => {
            format!("cat {}", in_root(path))
        }
        (Scope::Workload, ..) => return loaded(ledger, subject),
        (_, "nccl.version", Some(path)) => strings("NCCL version [0-9]", path),
        (_, "nccl.plugin_abi", Some(path)) => strings("ncclNetPlugin_v", path),
        (_, "nccl.version" | "nccl.plugin_abi", None) => {
            "PATH=$PATH:/sbin; ldconfig -p | grep nccl".into()
        }
        (_, "fabric_manager.version" | "container_toolkit.version", Some(path)) => {
            format!("{path} --version")
        }
        (_, "nvidia_smi.status", Some(path)) => format!("timeout 5 {path}"),
        (_, "driver.library", Some(path)) => {
            format!("cat /sys/module/nvidia/version; ls -l {path}")
        }
        (_, "gpu.count", _) => "ls /proc/driver/nvidia/gpus; lspci -d 10de:".into(),
        // Only the probe's own patterns have a `*`, which must stay outside quotes.
        (_, _, Some(_))
            if origin.contains('*')
                && origin
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || b"/*_".contains(&byte)) =>
        {
            format!("grep -r . {origin}")
        }
        (_, _, Some(path))
            if origin.starts_with("/sys/bus")
                || origin.starts_with("/sys/class/net")
                || key.starts_with("module.") =>
        {
            format!("ls {path}")
        }
        (_, _, Some(path)) => format!("cat {path}"),
        _ if ledger.node(subject).orchestrator == crate::model::Orchestrator::Kubernetes
            && !key.starts_with("driver.") =>
        {
            return kubectl(
                &ledger.snapshot.cluster,
                &["describe", "node", &ledger.node(subject).name],
            );
        }
        _ => "nvidia-smi".into(),
    };
    run(ledger, subject, &script)
}

/// Shows the libraries that a workload's process has mapped.
pub fn loaded(ledger: &Ledger, subject: Subject) -> String {
    run(ledger, subject, "grep -E \"ccl|libcu|tpu\" /proc/PID/maps")
}

/// Runs `script` beside the subject. `/proc/PID/` in it stands for the workload's process.
pub fn run(ledger: &Ledger, subject: Subject, script: &str) -> String {
    let node = ledger.node(subject);
    let for_process =
        |pid: Option<u32>| script.replace("/proc/PID/", &format!("/proc/{}/", pid.unwrap_or(1)));
    let over_ssh = |script: &str| match node.orchestrator.name() {
        "local" => script.into(),
        _ => format!(
            "ssh {}{} {}",
            if node.name.starts_with('-') {
                "-- "
            } else {
                ""
            },
            shell_word(&node.name),
            shell_word(script)
        ),
    };
    let Some(workload) = ledger.workload(subject) else {
        return over_ssh(script);
    };
    // A container that pod exec did not read may have no shell.
    let by_exec = workload.facts.get("nvidia_smi.status").is_known() || workload.host_pid.is_none();
    match workload
        .namespace
        .as_deref()
        .zip(workload.container.as_deref())
        .filter(|_| by_exec)
    {
        Some((namespace, container)) => {
            let script = for_process(workload.pid)
                .replace(&format!("/proc/{}/root", workload.pid.unwrap_or(1)), "");
            kubectl(
                &ledger.snapshot.cluster,
                &[
                    "exec",
                    "-n",
                    namespace,
                    &workload.name,
                    "-c",
                    container,
                    "--",
                    "sh",
                    "-c",
                    &script,
                ],
            )
        }
        // Each command that opens the process's files needs root. A script with a quoted name goes whole, so that no name is changed.
        None if script.contains('\'') => over_ssh(&format!(
            "sudo sh -c {}",
            shell_word(&for_process(workload.host_pid))
        )),
        None => over_ssh(&format!(
            "sudo {}",
            for_process(workload.host_pid).replace("; ", "; sudo ")
        )),
    }
}

pub fn kubectl(cluster: &Cluster, arguments: &[&str]) -> String {
    shell_line(cluster.kubectl(arguments))
}
