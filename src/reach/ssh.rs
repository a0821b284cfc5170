//! SSH through the user's own `ssh`, with their config, agent, jump hosts and host-key policy.
//!
//! We start the master ourselves, since the `openssh` crate's would override that policy and lose a proxy's errors.

use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use super::failure::keep_tail;
use super::reaper::{Supervised, WithChildren};
use super::{Failure, FailureKind, Reaper, Shell};
use crate::model::nodeset::is_host_name;
use crate::model::text::last_line;

/// Nothing here touches ciphers, keys or host-key checks.
const MASTER_OPTIONS: &[&str] = &[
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

/// What ssh says, what that means, and what to do. The first match counts.
#[rustfmt::skip]
const COMPLAINTS: &[(&str, FailureKind, &str, &str)] = &[
    ("pam_slurm_adopt", FailureKind::RefusedHere, "pam_slurm_adopt admits only users who have a job on the node", "log in as root, or pass --via srun"),
    ("HOST IDENTIFICATION HAS CHANGED", FailureKind::RefusedHere, "the host key has changed", "find out why, then remove the old key with ssh-keygen -R"),
    ("Host key verification failed", FailureKind::Refused, "the host key is not known", "add it to known_hosts, or set StrictHostKeyChecking accept-new in your ssh config"),
    ("Permission denied (", FailureKind::Refused, "key refused", "check --ssh-user and your agent; goldiff never asks for a password"),
    ("Too many authentication failures", FailureKind::Refused, "key refused: too many were offered", "set IdentityFile and IdentitiesOnly in your ssh config"),
    ("Could not resolve hostname", FailureKind::UnknownHost, "the name does not resolve", ""),
    ("Name or service not known", FailureKind::UnknownHost, "the name does not resolve", ""),
    ("failure in name resolution", FailureKind::UnknownHost, "the name does not resolve", ""),
    ("No route to host", FailureKind::Unreachable, "no route to host", ""),
    ("Network is unreachable", FailureKind::Unreachable, "the network is unreachable", ""),
    ("Connection refused", FailureKind::Unreachable, "connection refused", ""),
    ("during banner exchange", FailureKind::Unreachable, "sshd does not answer", ""),
    ("timed out", FailureKind::Unreachable, "connection timed out", ""),
    ("administratively prohibited", FailureKind::Forbidden, "the jump host does not forward connections", ""),
    ("Bad configuration option", FailureKind::Forbidden, "", "correct your ssh config"),
    ("Can't open user config file", FailureKind::Forbidden, "", "check --ssh-config"),
    ("kex_exchange_identification", FailureKind::Busy, "the server closed the connection before the login", ""),
    ("Connection reset by", FailureKind::Busy, "the server reset the connection before the login", ""),
    ("banner exchange", FailureKind::Busy, "the server closed the connection before the login", ""),
];

#[derive(Clone, Debug, Default)]
pub struct Login {
    pub user: Option<String>,
    pub config: Option<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct Destination {
    pub host: String,
    /// More arguments for ssh, such as a tunnel's.
    pub arguments: Vec<String>,
}

impl Login {
    /// Everything after `ssh` and our own options. A name is never an option, nor code for a `ProxyCommand`'s shell.
    pub fn arguments(&self, destination: &Destination) -> Result<Vec<String>, Failure> {
        if !is_host_name(&destination.host) {
            return Err(Failure::new(
                FailureKind::Other,
                format!("ssh: {:?} is not a host name", destination.host),
            ));
        }
        let config = self
            .config
            .iter()
            .flat_map(|path| ["-F".into(), path.display().to_string()]);
        let user = self
            .user
            .iter()
            .flat_map(|user| ["-l".into(), user.clone()]);
        Ok(config
            .chain(user)
            .chain(destination.arguments.iter().cloned())
            .chain(["--".into(), destination.host.clone()])
            .collect())
    }

    /// The jump host or proxy command that the user's config gives this host.
    pub async fn proxy_of(&self, reaper: &Reaper, host: &str) -> Option<String> {
        let arguments = self
            .arguments(&Destination {
                host: host.into(),
                arguments: Vec::new(),
            })
            .ok()?;
        let output = reaper
            .command("ssh")
            .arg("-G")
            .args(arguments)
            .stdin(Stdio::null())
            .kill_on_drop(true)
            .output()
            .await
            .ok()?;
        let config = String::from_utf8_lossy(&output.stdout);
        config
            .lines()
            .find(|line| line.starts_with("proxyjump ") || line.starts_with("proxycommand "))
            .map(Into::into)
    }
}

/// One login to one node, kept open for re-reads.
pub struct Master {
    session: Arc<openssh::Session>,
    _process: WithChildren,
}

impl Master {
    /// `explain` knows a proxy's own complaints.
    pub async fn connect(
        reaper: &Reaper,
        login: &Login,
        destination: &Destination,
        explain: fn(&str) -> Option<Failure>,
    ) -> Result<Self, Failure> {
        static SOCKETS: AtomicU64 = AtomicU64::new(0);
        let socket = reaper
            .folder()
            .join(SOCKETS.fetch_add(1, Ordering::Relaxed).to_string());
        let mut command = reaper.command("ssh");
        command
            .args(["-M", "-N", "-T", "-S"])
            .arg(&socket)
            .args(MASTER_OPTIONS.iter().flat_map(|option| ["-o", option]));
        // A jump host's ssh does not inherit BatchMode, and would prompt over our screen.
        command
            .env("SSH_ASKPASS_REQUIRE", "force")
            .env("SSH_ASKPASS", "false");
        let spawned = command
            .args(login.arguments(destination)?)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .spawn();
        let mut process = WithChildren(Supervised(spawned.map_err(|error| {
            Failure::new(
                FailureKind::Forbidden,
                format!("ssh: cannot be started: {error}"),
            )
            .remedy("install OpenSSH's client, or pass --via exec")
        })?));
        let client = &mut process.0.0;

        let mut stderr = client
            .stderr
            .take()
            .ok_or_else(|| Failure::new(FailureKind::Other, "ssh: it has no pipes"))?;
        let mut complaints = Vec::new();
        let logged_in = async {
            let started = tokio::time::Instant::now();
            while !socket.exists() {
                // A slow handshake is short of CPU, which looking often would take from it.
                tokio::time::sleep((started.elapsed() / 20).max(Duration::from_millis(5))).await;
            }
        };
        let ended = async {
            let _ = client.wait().await;
            // A proxy may hold the pipe open, but what it had to say is in there by now.
            tokio::time::sleep(Duration::from_millis(100)).await;
        };
        let is_up = tokio::select! {
            () = logged_in => true,
            () = ended => false,
            () = keep_tail(&mut stderr, &mut complaints) => false,
        };
        if !is_up {
            let complaints = String::from_utf8_lossy(&complaints);
            return Err(explain(&complaints).unwrap_or_else(|| classify(&complaints)));
        }
        tokio::spawn(async move { tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await });
        Ok(Self {
            session: Arc::new(openssh::Session::resume_mux(socket.into(), None)),
            _process: process,
        })
    }

    pub async fn start_shell(&self, sudo: bool) -> Result<Shell, Failure> {
        let mut command = self
            .session
            .clone()
            .arc_raw_command(super::shell::words(sudo).join(" "));
        command
            .stdin(openssh::Stdio::piped())
            .stdout(openssh::Stdio::piped())
            .stderr(openssh::Stdio::piped());
        let mut child = command
            .spawn()
            .await
            .map_err(|_| Failure::new(FailureKind::Lost, "ssh: the connection was lost"))?;
        Shell::new(
            "ssh",
            child.stdin().take(),
            child.stdout().take(),
            child.stderr().take(),
            child,
        )
    }
}

fn classify(stderr: &str) -> Failure {
    let Some((text, cause, what, remedy)) =
        COMPLAINTS.iter().find(|(text, ..)| stderr.contains(text))
    else {
        return Failure::new(
            FailureKind::Other,
            format!("ssh: {}", last_line(stderr).trim_start_matches("ssh: ")),
        );
    };
    let own_words = || {
        stderr
            .lines()
            .find(|line| line.contains(text))
            .unwrap_or_default()
            .trim()
    };
    let failure = Failure::new(
        *cause,
        format!("ssh: {}", if what.is_empty() { own_words() } else { what }),
    );
    if remedy.is_empty() {
        failure
    } else {
        failure.remedy(*remedy)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cause_is_found_behind_a_proxy_s_generic_last_words() {
        let closed = "\nkex_exchange_identification: Connection closed by remote host\nConnection closed by UNKNOWN port 65535";
        assert_eq!(
            classify(&format!(
                "channel 0: open failed: connect failed: No route to host{closed}"
            ))
            .kind,
            FailureKind::Unreachable
        );
        assert_eq!(
            classify(&format!("me@jump: Permission denied (publickey).{closed}")).kind,
            FailureKind::Refused
        );
        assert_eq!(classify(closed).kind, FailureKind::Busy);
    }

    #[test]
    fn a_refusal_by_pam_slurm_adopt_is_explained() {
        let failure = classify(
            "Access denied by pam_slurm_adopt: you have no active jobs on this node\nConnection closed by 10.0.0.1 port 22",
        );
        assert_eq!(failure.kind, FailureKind::RefusedHere);
        assert!(failure.in_full().contains("--via srun"));
    }
}
