//! Starts a shell in a container, over the API server's websocket.

use futures::FutureExt;
use futures::future::BoxFuture;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use kube::api::AttachParams;
use kube::client::UpgradeConnectionError;
use kube::{Api, Client};

use crate::model::{Container, Failure, FailureKind, text};
use crate::reach::route::Route;
use crate::reach::run::ShellSite;
use crate::reach::shell::{self, Shell};

const PIPE_BYTES: usize = 64 << 10;

/// What container runtimes say when the image has no shell.
const NO_SHELL: &[&str] = &[
    "executable file not found",
    "executable file `sh` not found",
    "exit code 126",
    "exit code 127",
];

pub struct InContainer<'a> {
    pub client: &'a Client,
    pub container: &'a Container,
    /// The command that starts the shell.
    pub command: &'a [&'a str],
}

impl ShellSite for InContainer<'_> {
    fn route(&self) -> Route {
        Route::Exec
    }

    /// The shell runs as the container's user, whatever `sudo` says.
    fn start_shell(&self, _sudo: bool) -> BoxFuture<'_, Result<Shell, Failure>> {
        self.exec().boxed()
    }
}

impl InContainer<'_> {
    async fn exec(&self) -> Result<Shell, Failure> {
        let container = self.container;
        let pipes = AttachParams::default()
            .container(&container.name)
            .stdin(true)
            .stdout(true)
            .stderr(true)
            .max_stdin_buf_size(PIPE_BYTES)
            .max_stdout_buf_size(PIPE_BYTES);
        let pods: Api<Pod> = Api::namespaced(self.client.clone(), &container.namespace);
        let mut process = pods
            .exec(&container.pod, self.command.to_vec(), &pipes)
            .await
            .map_err(|error| refusal(&error, &container.namespace))?;
        let status = process.take_status();
        let shell = Shell::new(
            Route::Exec,
            process.stdin(),
            process.stdout(),
            process.stderr(),
            process,
        )?;
        Ok(shell.explained_by(Box::new(|said| explain_end(said, status).boxed())))
    }
}

/// The kubelet's own failures arrive after the upgrade to a websocket, as a status.
async fn explain_end(
    said: String,
    status: Option<impl Future<Output = Option<Status>>>,
) -> Option<Failure> {
    if is_missing_shell(&said) {
        return Some(no_shell());
    }
    let message = status?.await?.message?;
    if is_missing_shell(&message) {
        Some(no_shell())
    } else {
        Some(shell::cut_short(Route::Exec, &message))
    }
}

fn is_missing_shell(message: &str) -> bool {
    NO_SHELL.iter().any(|text| message.contains(text))
}

fn no_shell() -> Failure {
    Route::Exec
        .failure(FailureKind::Other, "the container has no shell")
        .remedy("SSH as root, or --via debug-pod, reads it from the host")
}

/// The failure of a user who may not exec in these namespaces.
pub fn forbidden_in(namespaces: &[&str]) -> Failure {
    let what = format!(
        "you lack \"get pods/exec\" or \"create pods/exec\" in {}",
        namespaces.join(", ")
    );
    Route::Exec
        .failure(FailureKind::Forbidden, what)
        .remedy("apply the role that `goldiff reference rbac-exec` prints, or use SSH")
}

fn refusal(error: &kube::Error, namespace: &str) -> Failure {
    let (code, message) = match error {
        kube::Error::Api(status) => (Some(status.code), status.message.clone()),
        kube::Error::UpgradeConnection(UpgradeConnectionError::ProtocolSwitch(code)) => {
            (Some(code.as_u16()), code.to_string())
        }
        other => (None, other.to_string()),
    };
    match code {
        Some(401) => Route::Exec
            .failure(
                FailureKind::Other,
                "the API server no longer accepts your credentials",
            )
            .remedy("log in again"),
        Some(403) => forbidden_in(&[namespace]),
        Some(404) => Route::Exec.failure(FailureKind::Lost, "the pod has gone"),
        Some(429) => {
            Route::Exec.failure(FailureKind::Busy, "the API server is shedding load (429)")
        }
        _ if is_missing_shell(&message) => no_shell(),
        // A webhook's denial, or a container that is not there, says nothing against the kubelet.
        Some(400) => Route::Exec.failure(FailureKind::Other, text::last_line(&message)),
        _ => Route::Exec.failure(FailureKind::Unreachable, text::last_line(&message)),
    }
}
