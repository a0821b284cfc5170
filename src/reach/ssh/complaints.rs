//! Turns what ssh says of a failed login into a typed failure.

use crate::model::FailureKind::{
    Busy, Forbidden, Other, Refused, RefusedHere, TurnedAway, UnknownHost, UnknownHostKey,
    Unreachable,
};
use crate::model::text::last_line;
use crate::model::{Failure, FailureKind};
use crate::reach::detach::CANNOT_START;
use crate::reach::route::Route;

pub const INSTALL_SSH: &str = "install OpenSSH's client, or pass --via exec";
const CHECK_NAME: &str = "check the name and DNS, or set HostName in your ssh config";
const CHECK_WAY: &str = "check that the node is up, and whether it needs a VPN or a ProxyJump";

/// A phrase in ssh's stderr, and what it shows.
struct Complaint {
    phrase: &'static str,
    kind: FailureKind,
    /// None where ssh's own line says it best.
    meaning: Option<&'static str>,
    remedy: Option<&'static str>,
}

const fn complaint(phrase: &'static str, kind: FailureKind) -> Complaint {
    Complaint {
        phrase,
        kind,
        meaning: None,
        remedy: None,
    }
}

impl Complaint {
    const fn means(mut self, meaning: &'static str) -> Self {
        self.meaning = Some(meaning);
        self
    }

    const fn remedy(mut self, remedy: &'static str) -> Self {
        self.remedy = Some(remedy);
        self
    }
}

/// The first phrase that is found counts, so the vague ones come last.
const COMPLAINTS: &[Complaint] = &[
    complaint("pam_slurm_adopt", RefusedHere)
        .means("pam_slurm_adopt admits only users who have a job on the node")
        .remedy("log in as root, or pass --via srun"),
    complaint("has no active jobs on this node", RefusedHere)
        .means("pam_slurm admits only users who have a job on the node")
        .remedy("log in as root, or pass --via srun"),
    complaint("HOST IDENTIFICATION HAS CHANGED", RefusedHere)
        .means("the host key has changed")
        .remedy("find out why, then remove the old key with ssh-keygen -R"),
    complaint("Host key verification failed", UnknownHostKey)
        .means("the host key is not known")
        .remedy(
            "add it to known_hosts, or set StrictHostKeyChecking accept-new in your ssh config",
        ),
    complaint("Permission denied (", Refused)
        .means("key refused")
        .remedy("check --ssh-user and your agent; goldiff never asks for a password"),
    complaint("Too many authentication failures", Refused)
        .means("key refused: too many were offered")
        .remedy("set IdentityFile and IdentitiesOnly in your ssh config"),
    complaint("Could not resolve hostname", UnknownHost)
        .means("the name does not resolve")
        .remedy(CHECK_NAME),
    complaint("Name or service not known", UnknownHost)
        .means("the name does not resolve")
        .remedy(CHECK_NAME),
    complaint("failure in name resolution", UnknownHost)
        .means("the name does not resolve")
        .remedy(CHECK_NAME),
    complaint("No route to host", Unreachable)
        .means("no route to host")
        .remedy(CHECK_WAY),
    complaint("Network is unreachable", Unreachable)
        .means("the network is unreachable")
        .remedy(CHECK_WAY),
    complaint("Connection refused", Unreachable)
        .means("connection refused")
        .remedy("check that sshd runs there, and its port"),
    complaint("during banner exchange", Unreachable)
        .means("sshd does not answer")
        .remedy("the node may be overloaded or hung: look at its console"),
    complaint("timed out", Unreachable)
        .means("connection timed out")
        .remedy(CHECK_WAY),
    complaint("administratively prohibited", Forbidden)
        .means("the jump host does not forward connections")
        .remedy("run goldiff on the jump host, or ask for AllowTcpForwarding there"),
    complaint("command-line: line 0: Bad configuration option", Forbidden)
        .remedy("install a newer OpenSSH client"),
    complaint(CANNOT_START, Forbidden).remedy(INSTALL_SSH),
    complaint("/dev/tty", Other)
        .means("a proxy or login helper wants to ask at the terminal")
        .remedy("answer it once with your own ssh; goldiff never prompts"),
    complaint("Bad configuration option", Forbidden).remedy("correct your ssh config"),
    complaint("Can't open user config file", Forbidden).remedy("check --ssh-config"),
    complaint("kex_exchange_identification", Busy)
        .means("the server closed the connection before the login"),
    complaint("ssh_exchange_identification", Busy)
        .means("the server closed the connection before the login"),
    complaint("Connection reset by", Busy)
        .means("the server reset the connection before the login"),
    complaint("banner exchange", Busy).means("the server closed the connection before the login"),
    complaint("Connection closed by", TurnedAway)
        .means("the server closed the connection during the login")
        .remedy("its PAM may deny this account: try your own ssh, and check --ssh-user"),
];

/// What ssh adds when its proxy has ended, in old and in new releases.
const PROXY_HAS_ENDED: &[&str] = &["exchange_identification", "UNKNOWN port 65535"];

pub fn classify(stderr: &str) -> Failure {
    for complaint in COMPLAINTS {
        if let Some(line) = stderr.lines().find(|line| line.contains(complaint.phrase)) {
            let is_of_proxy = PROXY_HAS_ENDED.iter().any(|words| stderr.contains(words));
            // Every node lies behind the same jump host, so more tries would only burden it.
            let mut failure = if complaint.kind == UnknownHostKey && is_of_proxy {
                Route::Ssh.failure(Forbidden, "the jump host's key is not known")
            } else {
                Route::Ssh.failure(complaint.kind, complaint.meaning.unwrap_or(line.trim()))
            };
            failure.remedy = complaint.remedy.map(String::from);
            return failure;
        }
    }
    let said = last_line(stderr);
    Route::Ssh.failure(FailureKind::Other, said.trim_start_matches("ssh: "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cause_is_found_behind_a_proxy_s_generic_last_words() {
        let closed = "\nkex_exchange_identification: Connection closed by remote host\n\
                      Connection closed by UNKNOWN port 65535";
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
    fn an_unknown_key_is_the_jump_host_s_if_the_proxy_ended_with_it() {
        let unknown = "Host key verification failed.";
        assert_eq!(classify(unknown).kind, UnknownHostKey);
        let of_proxy = classify(&format!(
            "{unknown}\nConnection closed by UNKNOWN port 65535"
        ));
        assert_eq!(of_proxy.kind, Forbidden);
        assert!(of_proxy.what.contains("jump host"));
    }

    #[test]
    fn every_known_failure_that_is_not_tried_again_has_a_remedy() {
        for complaint in COMPLAINTS.iter().filter(|it| it.kind != Busy) {
            assert!(
                classify(complaint.phrase).remedy.is_some(),
                "{}",
                complaint.phrase
            );
        }
    }

    #[test]
    fn a_refusal_by_pam_slurm_adopt_is_explained() {
        let failure = classify(
            "Access denied by pam_slurm_adopt: you have no active jobs on this node\n\
             Connection closed by 10.0.0.1 port 22",
        );
        assert_eq!(failure.kind, FailureKind::RefusedHere);
        assert!(failure.in_full().contains("--via srun"));
        let by_another_module = classify("Connection closed by 10.0.0.1 port 22");
        assert_eq!(by_another_module.kind, TurnedAway);
    }
}
