//! One login to one node, which can carry many shells.
//!
//! goldiff starts the master itself, since the `openssh` crate's own would override the user's
//! host-key policy and lose a proxy's errors.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::time::{Instant, sleep};

use super::destination::{Destination, SshRoute};
use super::{complaints, iap};
use crate::model::{Failure, FailureKind};
use crate::reach::reaper::{Reaper, Supervised, WithChildren};
use crate::reach::route::Route;
use crate::reach::run::ShellSite;
use crate::reach::settings::RouteSettings;
use crate::reach::shell::{self, Shell};
use crate::reach::tail::keep_tail;

/// Nothing here touches ciphers, keys or host-key checks.
const OPTIONS: &[&str] = &[
    "BatchMode=yes",
    "ControlPersist=no",
    "ClearAllForwardings=yes",
    "ForwardAgent=no",
    "ForwardX11=no",
    "PermitLocalCommand=no",
    "RemoteCommand=none",
    "ServerAliveInterval=5",
    "ServerAliveCountMax=3",
];

/// A proxy may hold stderr open after ssh has ended, but has had its say within this time.
const PROXY_S_LAST_WORDS: Duration = Duration::from_millis(100);

pub struct Master {
    session: Arc<openssh::Session>,
    _process: WithChildren,
}

impl Master {
    pub async fn connect(
        reaper: &Reaper,
        settings: &RouteSettings,
        destination: &Destination,
    ) -> Result<Self, Failure> {
        let socket = new_socket_path(reaper);
        let mut process = spawn(reaper, &socket, destination.arguments(settings)?)?;
        let ssh = process.child();
        let Some(mut stderr) = ssh.stderr.take() else {
            return Err(Route::Ssh.failure(FailureKind::Other, "it has no pipes"));
        };
        let mut said = Vec::new();
        let ended = async {
            let _ = ssh.wait().await;
            sleep(PROXY_S_LAST_WORDS).await;
        };
        let is_logged_in = tokio::select! {
            () = until_it_exists(&socket) => true,
            () = ended => false,
            () = keep_tail(&mut stderr, &mut said) => false,
        };
        if !is_logged_in {
            return Err(explain(destination.route, &String::from_utf8_lossy(&said)));
        }
        // A full stderr would stall the master.
        tokio::spawn(async move { tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await });
        Ok(Self {
            session: Arc::new(openssh::Session::resume_mux(socket.into(), None)),
            _process: process,
        })
    }
}

impl ShellSite for Master {
    fn route(&self) -> Route {
        Route::Ssh
    }

    fn start_shell(&self, sudo: bool) -> BoxFuture<'_, Result<Shell, Failure>> {
        Box::pin(async move {
            let words = shell::words(sudo).join(" ");
            let mut command = self.session.clone().arc_raw_command(words);
            command
                .stdin(openssh::Stdio::piped())
                .stdout(openssh::Stdio::piped())
                .stderr(openssh::Stdio::piped());
            let Ok(mut child) = command.spawn().await else {
                return Err(Route::Ssh.failure(FailureKind::Lost, "the connection was lost"));
            };
            Shell::new(
                Route::Ssh,
                child.stdin().take(),
                child.stdout().take(),
                child.stderr().take(),
                child,
            )
        })
    }
}

fn new_socket_path(reaper: &Reaper) -> PathBuf {
    static SOCKETS: AtomicU64 = AtomicU64::new(0);
    let number = SOCKETS.fetch_add(1, Ordering::Relaxed);
    reaper.folder().join(number.to_string())
}

fn spawn(reaper: &Reaper, socket: &Path, arguments: Vec<String>) -> Result<WithChildren, Failure> {
    let mut command = reaper.command("ssh");
    command
        .args(["-M", "-N", "-T", "-S"])
        .arg(socket)
        .args(OPTIONS.iter().flat_map(|option| ["-o", option]))
        .args(arguments)
        .stdin(Stdio::null())
        .stdout(Stdio::null());
    // A jump host's ssh does not inherit BatchMode, and would prompt over the screen.
    command
        .env("SSH_ASKPASS_REQUIRE", "force")
        .env("SSH_ASKPASS", "false");
    match command.spawn() {
        Ok(child) => Ok(WithChildren(Supervised(child))),
        Err(error) => Err(Route::Ssh
            .failure(
                FailureKind::Forbidden,
                format!("cannot be started: {error}"),
            )
            .remedy("install OpenSSH's client, or pass --via exec")),
    }
}

/// The master makes its socket once it has logged in.
async fn until_it_exists(socket: &Path) {
    let started = Instant::now();
    while !socket.exists() {
        // A slow handshake is short of CPU, and looking often would take more from it.
        let pause = (started.elapsed() / 20).max(Duration::from_millis(5));
        sleep(pause).await;
    }
}

fn explain(route: SshRoute, stderr: &str) -> Failure {
    if route == SshRoute::Tunnel
        && let Some(failure) = iap::explain(stderr)
    {
        return failure;
    }
    complaints::classify(stderr)
}
