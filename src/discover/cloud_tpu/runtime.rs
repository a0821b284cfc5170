//! The version switcher that workers of the older TPU Node architecture serve on port 8475.

use std::time::Duration;

use crate::discover::root_cause::root_cause;
use crate::model::Fact;

/// Why a worker did not switch its runtime.
#[derive(Clone, Debug, thiserror::Error)]
pub enum SwitchError {
    #[error("{cause}; only the older TPU Node architecture serves port 8475")]
    Unreachable { cause: String },
    #[error("version {0} is not available")]
    NoSuchVersion(String),
    #[error("it answered {0}")]
    Refused(reqwest::StatusCode),
}

fn url(host: &str) -> String {
    format!("http://{host}:8475/requestversion")
}

fn client(timeout: Duration) -> reqwest::Result<reqwest::Client> {
    reqwest::Client::builder()
        .no_proxy()
        .timeout(timeout)
        .redirect(reqwest::redirect::Policy::none())
        .build()
}

pub async fn version(host: &str, timeout: Duration) -> Fact {
    let answer = async {
        client(timeout)?
            .get(url(host))
            .send()
            .await?
            .error_for_status()?
            .json::<serde_json::Value>()
            .await
    }
    .await;
    match answer
        .as_ref()
        .map(|answer| answer["currentVersion"].as_str())
    {
        Ok(Some(version)) => Fact::present(version, url(host)),
        Ok(None) => Fact::unknown("port 8475 did not state a version"),
        Err(error) if error.status().is_some() => {
            Fact::unknown("port 8475 does not know the version")
        }
        Err(error) => Fact::unknown(format!("port 8475: {}", root_cause(error))),
    }
}

/// Changes the runtime, and so restarts it. `restart` is `always` or `ifNeeded`.
pub async fn switch(
    host: &str,
    version: &str,
    restart: &str,
    timeout: Duration,
) -> Result<(), SwitchError> {
    let sent = async {
        client(timeout)?
            .post(format!("{}/{version}?restartType={restart}", url(host)))
            .header("Content-Length", 0)
            .send()
            .await
    }
    .await;
    let response = sent.map_err(|error| SwitchError::Unreachable {
        cause: root_cause(&error),
    })?;
    match response.status() {
        status if status.is_success() => Ok(()),
        reqwest::StatusCode::NOT_FOUND => Err(SwitchError::NoSuchVersion(version.into())),
        status => Err(SwitchError::Refused(status)),
    }
}
