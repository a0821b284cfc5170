//! Turns what ssh says of a failed login into a typed failure.

use crate::model::FailureKind::{Busy, Forbidden, Refused, RefusedHere, UnknownHost, Unreachable};
use crate::model::text::last_line;
use crate::model::{Failure, FailureKind};
use crate::reach::route::Route;

/// A phrase in ssh's stderr, and what it shows.
struct Sign {
    phrase: &'static str,
    kind: FailureKind,
    /// None where ssh's own line says it best.
    meaning: Option<&'static str>,
    remedy: Option<&'static str>,
}

const fn sign(phrase: &'static str, kind: FailureKind) -> Sign {
    Sign {
        phrase,
        kind,
        meaning: None,
        remedy: None,
    }
}

impl Sign {
    const fn means(mut self, meaning: &'static str) -> Self {
        self.meaning = Some(meaning);
        self
    }

    const fn remedy(mut self, remedy: &'static str) -> Self {
        self.remedy = Some(remedy);
        self
    }
}

/// The first sign that is found counts, so the vague ones come last.
const SIGNS: &[Sign] = &[
    sign("pam_slurm_adopt", RefusedHere)
        .means("pam_slurm_adopt admits only users who have a job on the node")
        .remedy("log in as root, or pass --via srun"),
    sign("HOST IDENTIFICATION HAS CHANGED", RefusedHere)
        .means("the host key has changed")
        .remedy("find out why, then remove the old key with ssh-keygen -R"),
    sign("Host key verification failed", Refused)
        .means("the host key is not known")
        .remedy(
            "add it to known_hosts, or set StrictHostKeyChecking accept-new in your ssh config",
        ),
    sign("Permission denied (", Refused)
        .means("key refused")
        .remedy("check --ssh-user and your agent; goldiff never asks for a password"),
    sign("Too many authentication failures", Refused)
        .means("key refused: too many were offered")
        .remedy("set IdentityFile and IdentitiesOnly in your ssh config"),
    sign("Could not resolve hostname", UnknownHost).means("the name does not resolve"),
    sign("Name or service not known", UnknownHost).means("the name does not resolve"),
    sign("failure in name resolution", UnknownHost).means("the name does not resolve"),
    sign("No route to host", Unreachable).means("no route to host"),
    sign("Network is unreachable", Unreachable).means("the network is unreachable"),
    sign("Connection refused", Unreachable).means("connection refused"),
    sign("during banner exchange", Unreachable).means("sshd does not answer"),
    sign("timed out", Unreachable).means("connection timed out"),
    sign("administratively prohibited", Forbidden)
        .means("the jump host does not forward connections"),
    sign("Bad configuration option", Forbidden).remedy("correct your ssh config"),
    sign("Can't open user config file", Forbidden).remedy("check --ssh-config"),
    sign("kex_exchange_identification", Busy)
        .means("the server closed the connection before the login"),
    sign("Connection reset by", Busy).means("the server reset the connection before the login"),
    sign("banner exchange", Busy).means("the server closed the connection before the login"),
];

pub fn classify(stderr: &str) -> Failure {
    for sign in SIGNS {
        if let Some(line) = stderr.lines().find(|line| line.contains(sign.phrase)) {
            let what = sign.meaning.unwrap_or(line.trim());
            let mut failure = Route::Ssh.failure(sign.kind, what);
            failure.remedy = sign.remedy.map(String::from);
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
