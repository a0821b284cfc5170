//! Why a route did not deliver.

/// What retries and fallbacks depend on. The words of a failure are only for people.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    /// The name does not resolve. An address may still work.
    UnknownHost,
    /// The cloud has no such instance, or the node does not say which instance it is.
    UnknownInstance,
    Unreachable,
    /// The tunnel opens but cannot reach the node. A firewall may shut out only tunnels.
    NoTunnel,
    /// The server sheds load. It is worth another try.
    Busy,
    /// The login was refused. Another try could get this machine blocked.
    Refused,
    /// The host key is not on file, so ssh left before it offered a key of ours.
    UnknownHostKey,
    /// This node refuses the login for now, which says nothing of other nodes.
    RefusedHere,
    /// The server hung up without a reason. Its PAM may have denied the account.
    TurnedAway,
    /// The route is not permitted or not set up, and will fail alike on every node.
    Forbidden,
    /// The login worked, but sudo was refused.
    Sudo,
    /// The shell or its connection ended before the script did.
    Lost,
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", self.in_full())]
pub struct Failure {
    pub kind: FailureKind,
    /// Starts with the route, as in `ssh: key refused`.
    pub what: String,
    pub remedy: Option<String>,
}

impl Failure {
    pub fn new(kind: FailureKind, what: impl Into<String>) -> Self {
        Self {
            kind,
            what: what.into(),
            remedy: None,
        }
    }

    pub fn remedy(self, remedy: impl Into<String>) -> Self {
        Self {
            remedy: Some(remedy.into()),
            ..self
        }
    }

    /// The cause, then the remedy.
    pub fn in_full(&self) -> String {
        match &self.remedy {
            Some(remedy) => format!("{}; {remedy}", self.what),
            None => self.what.clone(),
        }
    }
}
