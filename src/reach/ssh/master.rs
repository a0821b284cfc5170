//! One login to one node, which can carry many shells.
//!
//! goldiff starts the master itself, since the `openssh` crate's own would override the user's
//! host-key policy and lose a proxy's errors.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures::future::BoxFuture;
use tokio::net::UnixStream;
use tokio::process::{ChildStderr, Command};
use tokio::time::{Instant, sleep, timeout};

use super::destination::{Destination, SshRoute};
use super::{complaints, iap};
use crate::model::{Failure, FailureKind};
use crate::reach::detach::CANNOT_START;
use crate::reach::reaper::{ProcessTree, Reaper};
use crate::reach::route::Route;
use crate::reach::run::ShellSite;
use crate::reach::settings::RouteSettings;
use crate::reach::shell::{self, Shell};
use crate::reach::tail::keep_tail;

/// Nothing here touches ciphers, keys or host-key checks, and nothing is newer than OpenSSH 7.4.
const OPTIONS: &[&str] = &[
    "BatchMode=yes",
    "ClearAllForwardings=yes",
    "ForwardAgent=no",
    "ForwardX11=no",
    "PermitLocalCommand=no",
    // A quieter ssh would hide a refused key, which would then be offered again.
    "LogLevel=INFO",
];
/// A shared master goes without these, since they would bind the user's later sessions too. The
/// user's `RemoteCommand` needs no override, since `-N` runs no command.
const PRIVATE_OPTIONS: &[&str] = &[
    "ControlPersist=no",
    "ServerAliveInterval=5",
    "ServerAliveCountMax=3",
];

/// A proxy may hold stderr open after ssh has ended, but has had its say within this time.
const PROXY_S_LAST_WORDS: Duration = Duration::from_millis(100);

/// The user's master may send no keep-alives, and so may not know that its connection is dead.
const PATIENCE_WITH_SHARED: Duration = Duration::from_secs(3);

pub struct Master {
    session: Arc<openssh::Session>,
    owner: Owner,
}

enum Owner {
    Goldiff {
        _process: Box<ProcessTree>,
    },
    /// The master stays open. It has this long to start a shell.
    User {
        patience: Duration,
    },
}

impl Master {
    /// Logs in with a master that ends with goldiff.
    pub async fn connect(
        reaper: &Reaper,
        settings: &RouteSettings,
        destination: &Destination,
    ) -> Result<Self, Failure> {
        let socket = new_socket_path(reaper)?;
        let arguments = destination.arguments(settings)?;
        let spawned = reaper.spawn_without_terminal("ssh", |command| {
            command.args(["-M", "-N"]);
            command.args(PRIVATE_OPTIONS.iter().flat_map(|option| ["-o", option]));
            configure(command, &socket, arguments);
        });
        let (mut process, mut stderr) = with_stderr(spawned)?;
        let mut said = Vec::new();
        let ended = async {
            let _ = process.child().wait().await;
            sleep(PROXY_S_LAST_WORDS).await;
        };
        let is_logged_in = tokio::select! {
            () = until_it_listens(&socket) => true,
            () = ended => false,
            () = keep_tail(&mut stderr, &mut said) => false,
        };
        if !is_logged_in {
            return Err(explain(destination, &String::from_utf8_lossy(&said)));
        }
        // A full stderr would stall the master.
        tokio::spawn(async move { tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await });
        Ok(Self::at(
            &socket,
            Owner::Goldiff {
                _process: process.into(),
            },
        ))
    }

    /// Logs in as `ssh HOST true` would, which under the user's config leaves a master at `socket`.
    pub async fn connect_shared(
        reaper: &Reaper,
        settings: &RouteSettings,
        destination: &Destination,
        socket: &Path,
    ) -> Result<Self, Failure> {
        let arguments = destination.arguments(settings)?;
        let spawned = reaper.spawn_releasable("ssh", |command| {
            configure(command, socket, arguments);
            command.arg("true");
        });
        let (mut process, mut stderr) = with_stderr(spawned)?;
        let mut said = Vec::new();
        let listening = async {
            keep_tail(&mut stderr, &mut said).await;
            std::future::pending().await
        };
        let ended = async {
            let _ = process.child().wait().await;
            sleep(PROXY_S_LAST_WORDS).await;
        };
        let is_logged_in = tokio::select! {
            biased;
            () = until_it_listens(socket) => true,
            () = ended => false,
            never = listening => never,
        };
        let said = String::from_utf8_lossy(&said);
        // ssh had logged in if it came to make the socket. The lack of one shows as a lost master.
        if !is_logged_in && !said.is_empty() && !said.contains("unix_listener") {
            return Err(explain(destination, &said));
        }
        process.release();
        Ok(Self::shared(settings, socket))
    }

    /// The master that the user has open at `socket`, if one listens there.
    pub async fn borrow(settings: &RouteSettings, socket: &Path) -> Option<Self> {
        UnixStream::connect(socket).await.ok()?;
        Some(Self::shared(settings, socket))
    }

    pub fn is_shared(&self) -> bool {
        matches!(self.owner, Owner::User { .. })
    }

    fn shared(settings: &RouteSettings, socket: &Path) -> Self {
        let patience = PATIENCE_WITH_SHARED.min(settings.timeout / 3);
        Self::at(socket, Owner::User { patience })
    }

    fn at(socket: &Path, owner: Owner) -> Self {
        Self {
            session: Arc::new(openssh::Session::resume_mux(socket.into(), None)),
            owner,
        }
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
            let spawned = match self.owner {
                Owner::User { patience } => timeout(patience, command.spawn()).await.ok(),
                Owner::Goldiff { .. } => Some(command.spawn().await),
            };
            let Some(Ok(mut child)) = spawned else {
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

fn new_socket_path(reaper: &Reaper) -> Result<PathBuf, Failure> {
    static SOCKETS: AtomicU64 = AtomicU64::new(0);
    let folder = reaper.folder().map_err(|error| {
        let what = format!("cannot make a private folder for its sockets: {error}");
        Route::Ssh
            .failure(FailureKind::Forbidden, what)
            .remedy("set TMPDIR to a folder that may be written")
    })?;
    let number = SOCKETS.fetch_add(1, Ordering::Relaxed);
    Ok(folder.join(number.to_string()))
}

fn configure(ssh: &mut Command, socket: &Path, destination: Vec<String>) {
    ssh.args(["-T", "-S"])
        .arg(socket)
        .args(OPTIONS.iter().flat_map(|option| ["-o", option]))
        .args(destination)
        .stderr(Stdio::piped());
    // A jump host's ssh does not inherit BatchMode, and would open a window to ask in.
    ssh.env("SSH_ASKPASS_REQUIRE", "force")
        .env("SSH_ASKPASS", "false");
}

fn with_stderr(spawned: io::Result<ProcessTree>) -> Result<(ProcessTree, ChildStderr), Failure> {
    let mut process = spawned.map_err(|error| {
        Route::Ssh
            .failure(FailureKind::Forbidden, format!("{CANNOT_START}: {error}"))
            .remedy(complaints::INSTALL_SSH)
    })?;
    match process.child().stderr.take() {
        Some(stderr) => Ok((process, stderr)),
        None => Err(Route::Ssh.failure(FailureKind::Other, "it has no pipes")),
    }
}

/// The master makes its socket once it has logged in. One that was killed may have left an older one.
async fn until_it_listens(socket: &Path) {
    let started = Instant::now();
    while UnixStream::connect(socket).await.is_err() {
        // A slow handshake is short of CPU, and looking often would take more from it.
        let pause = (started.elapsed() / 20).max(Duration::from_millis(5));
        sleep(pause).await;
    }
}

fn explain(destination: &Destination, stderr: &str) -> Failure {
    // The lines that `-v` adds tell of failures from which ssh recovered.
    let lines: Vec<&str> = stderr
        .lines()
        .filter(|line| !line.starts_with("debug"))
        .collect();
    let said = lines.join("\n");
    let of_tunnel = match destination.route {
        SshRoute::Tunnel => iap::explain(&said),
        _ => None,
    };
    let failure = of_tunnel.unwrap_or_else(|| complaints::classify(&said));
    match (failure.kind, &destination.key_remedy) {
        (FailureKind::Refused | FailureKind::UnknownHostKey, Some(remedy)) => {
            failure.remedy(remedy)
        }
        _ => failure,
    }
}
