//! A shell in a container, over the API server's websocket.

use futures::FutureExt;
use k8s_openapi::api::core::v1::Pod;
use kube::api::AttachParams;
use kube::{Api, Client};

use super::{Failure, FailureKind, Shell};
use crate::model::{Container, text};

const PIPE_BYTES: usize = 64 << 10;

pub async fn start_shell(
    client: &Client,
    container: &Container,
    command: &[&str],
) -> Result<Shell, Failure> {
    let pipes = AttachParams::default()
        .container(&container.name)
        .stdin(true)
        .stdout(true)
        .stderr(true);
    let pipes = pipes
        .max_stdin_buf_size(PIPE_BYTES)
        .max_stdout_buf_size(PIPE_BYTES);
    let pods: Api<Pod> = Api::namespaced(client.clone(), &container.namespace);
    let mut process = pods
        .exec(&container.pod, command.iter().copied(), &pipes)
        .await
        .map_err(|error| refusal(&error, container))?;

    // The kubelet's own failures arrive after the upgrade, as a status.
    let status = process.take_status();
    let verdict = |said: String| {
        async move {
            if is_missing_shell(&said) {
                return Some(no_shell());
            }
            let message = status?.await?.message?;
            Some(if is_missing_shell(&message) {
                no_shell()
            } else {
                super::shell::cut_short("exec", &message)
            })
        }
        .boxed()
    };
    let shell = Shell::new(
        "exec",
        process.stdin(),
        process.stdout(),
        process.stderr(),
        process,
    )?;
    Ok(shell.explained_by(Box::new(verdict)))
}

fn is_missing_shell(message: &str) -> bool {
    [
        "executable file not found",
        "executable file `sh` not found",
        "exit code 126",
        "exit code 127",
    ]
    .iter()
    .any(|text| message.contains(text))
}

fn no_shell() -> Failure {
    Failure::new(FailureKind::Other, "exec: the container has no shell")
        .remedy("SSH as root, or --via debug-pod, reads it from the host")
}

fn refusal(error: &kube::Error, container: &Container) -> Failure {
    let (code, message) = match error {
        kube::Error::Api(status) => (status.code, status.message.clone()),
        kube::Error::UpgradeConnection(kube::client::UpgradeConnectionError::ProtocolSwitch(
            code,
        )) => (code.as_u16(), code.to_string()),
        other => (0, other.to_string()),
    };
    match code {
        403 => Failure::new(
            FailureKind::Forbidden,
            format!(
                "exec: you lack \"get pods/exec\" or \"create pods/exec\" in {}",
                container.namespace
            ),
        )
        .remedy("apply assets/rbac/exec.yaml, or use SSH"),
        401 => Failure::new(
            FailureKind::Other,
            "exec: the API server no longer accepts your credentials",
        )
        .remedy("log in again"),
        404 => Failure::new(FailureKind::Lost, "exec: the pod has gone"),
        429 => Failure::new(
            FailureKind::Busy,
            "exec: the API server is shedding load (429)",
        ),
        _ if is_missing_shell(&message) => no_shell(),
        _ => Failure::new(
            FailureKind::Unreachable,
            format!("exec: {}", text::last_line(&message)),
        ),
    }
}
