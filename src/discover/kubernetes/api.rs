//! Requests to the API server, each with a deadline.

use std::time::Duration;

use kube::Client;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout_at};

use super::refusal::Refusal;
use crate::discover::back_off::back_off;
use crate::discover::root_cause::root_cause;
use crate::model::text;

/// How often a request is sent again after a broken connection or a server's error. A server that
/// is gone must still be reported at once.
const RETRIES: u32 = 2;

#[derive(Clone)]
pub struct Api {
    pub client: Client,
    pub server: String,
    pub timeout: Duration,
    /// Whether a server that answers with errors is asked until the deadline.
    pub is_patient: bool,
}

impl Api {
    /// For a request whose failure would end an audit that is meant to go on.
    pub fn patient_if(self, is_patient: bool) -> Self {
        Self { is_patient, ..self }
    }

    pub fn request(
        path: &str,
        body: Option<&serde_json::Value>,
    ) -> Result<http::Request<Vec<u8>>, Refusal> {
        let request = match body {
            Some(body) => http::Request::post(path)
                .header("Content-Type", "application/json")
                .body(body.to_string().into_bytes()),
            None => http::Request::get(path).body(Vec::new()),
        };
        request.map_err(|_| {
            Refusal::failed(format!("{path} is no valid request"), "check --namespace")
        })
    }

    /// A GET, or with a body a POST. A server that sheds load is asked again until the deadline.
    /// No request changes anything, so each is safe to repeat.
    pub async fn text(
        &self,
        path: &str,
        body: Option<&serde_json::Value>,
    ) -> Result<String, Refusal> {
        let deadline = Instant::now() + self.timeout;
        let mut failures = 0;
        loop {
            let pause = back_off(failures);
            let request = self.client.request_text(Self::request(path, body)?);
            match timeout_at(deadline, request).await {
                Ok(Ok(text)) => return Ok(text),
                Ok(Err(error))
                    if self.is_worth_repeating(&error, failures)
                        && Instant::now() + 2 * pause < deadline =>
                {
                    tracing::debug!(
                        cause = safe_cause(&error),
                        ?pause,
                        "the request failed; asking again"
                    );
                    failures += 1;
                    tokio::time::sleep(pause).await;
                }
                Ok(Err(error)) => return Err(self.refusal(&error)),
                Err(_) => return Err(self.silence()),
            }
        }
    }

    pub async fn json<T: DeserializeOwned>(
        &self,
        path: &str,
        body: Option<&serde_json::Value>,
    ) -> Result<T, Refusal> {
        serde_json::from_str(&self.text(path, body).await?).map_err(|_| self.not_kubernetes())
    }

    pub fn not_kubernetes(&self) -> Refusal {
        Refusal::failed(
            format!("{} did not answer as an API server does", self.server),
            "check the kubeconfig and any proxy",
        )
    }

    pub fn silence(&self) -> Refusal {
        let seconds = self.timeout.as_secs_f32();
        Refusal::failed(
            format!(
                "the API server {} did not answer in {seconds} s",
                self.server
            ),
            "check the network, or raise --timeout",
        )
    }

    pub fn refusal(&self, error: &kube::Error) -> Refusal {
        let server = &self.server;
        let kube::Error::Api(status) = error else {
            return Refusal::failed(
                format!(
                    "cannot reach the API server {server}: {}",
                    safe_cause(error)
                ),
                "check --context and the network, or try --demo",
            );
        };
        match status.code {
            403 => Refusal::Forbidden(status.message.clone()),
            404 => Refusal::NotFound,
            410 => Refusal::Expired,
            401 => Refusal::failed(
                format!(
                    "the API server {server} does not accept your credentials, which may have expired"
                ),
                "log in again",
            ),
            429 => Refusal::failed(
                format!("the API server {server} is shedding load (429)"),
                "try again, or raise --timeout",
            ),
            400 => Refusal::failed(status.message.trim().into(), "check --selector"),
            code => {
                let message: String = status.message.trim().chars().take(200).collect();
                Refusal::Failed {
                    cause: format!("the API server {server} answered {code}: {message}"),
                    remedy: None,
                }
            }
        }
    }

    fn is_worth_repeating(&self, error: &kube::Error, failures: u32) -> bool {
        match error {
            kube::Error::Api(status) if matches!(status.code, 429 | 502..=504) => true,
            kube::Error::Api(status) if status.code < 500 => false,
            kube::Error::Api(_) if self.is_patient => true,
            kube::Error::Auth(_) => false,
            _ => failures < RETRIES,
        }
    }
}

/// The cause of an error, without an auth plugin's command line and output, which may hold credentials.
pub fn safe_cause(error: &kube::Error) -> String {
    match error {
        kube::Error::Auth(kube::client::AuthError::AuthExecRun { out, .. }) => {
            let said = text::last_line(&String::from_utf8_lossy(&out.stderr));
            if said.is_empty() {
                out.status.to_string()
            } else {
                said
            }
        }
        other => root_cause(other),
    }
}
