//! Why one request to the API server gave no answer.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// It holds the server's message, which names the user.
    #[error("{0}")]
    Forbidden(String),
    #[error("the API server does not have it")]
    NotFound,
    /// The resource version is too old.
    #[error("the list changed faster than it could be read")]
    Expired,
    #[error("{cause}{}", remedy.map(|remedy| format!("; {remedy}")).unwrap_or_default())]
    Failed {
        cause: String,
        remedy: Option<&'static str>,
    },
}

impl Refusal {
    pub fn failed(cause: String, remedy: &'static str) -> Self {
        Self::Failed {
            cause,
            remedy: Some(remedy),
        }
    }

    /// The message without its remedy, for a failure that goldiff itself tries again.
    pub fn cause(&self) -> String {
        match self {
            Self::Failed { cause, .. } => cause.clone(),
            other => other.to_string(),
        }
    }
}
