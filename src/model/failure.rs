//! Why a route did not deliver.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    /// The name does not resolve. An address may still work.
    UnknownHost,
    Unreachable,
    /// The server sheds load. It is worth another try.
    Busy,
    /// The login was refused. Another try could get this machine blocked.
    Refused,
    /// Refused by this node for now, which says nothing of others.
    RefusedHere,
    /// Not permitted, or not set up: it will be the same on every node.
    Forbidden,
    Sudo,
    /// It ended before the script did.
    Lost,
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq)]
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

    pub fn silence(route: &str, waited: std::time::Duration) -> Self {
        Self::new(
            FailureKind::Unreachable,
            format!("{route}: no answer in {} s", waited.as_secs_f32()),
        )
    }

    pub fn remedy(self, remedy: impl Into<String>) -> Self {
        Self {
            remedy: Some(remedy.into()),
            ..self
        }
    }

    pub fn in_full(&self) -> String {
        self.remedy.as_ref().map_or_else(
            || self.what.clone(),
            |remedy| format!("{}; {remedy}", self.what),
        )
    }
}
