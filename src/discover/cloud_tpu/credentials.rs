//! Google credentials: a token in the environment, application default credentials, then gcloud's own login.

use std::process::Stdio;
use std::time::Duration;

use google_cloud_auth::credentials::{self as google, CacheableResource};
use http::{HeaderMap, HeaderValue};
use tokio::time::timeout;

use super::error::Error;
use super::metadata;
use crate::discover::root_cause::root_cause;
use crate::input::variable;

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";

/// The headers that authorize a request.
pub async fn fetch(deadline: Duration) -> Result<HeaderMap, Error> {
    if let Some(token) = variable("CLOUDSDK_AUTH_ACCESS_TOKEN") {
        return bearer(&token);
    }
    let failure = match timeout(deadline, application_default()).await {
        Ok(Some(Ok(headers))) => return Ok(headers),
        Ok(Some(Err(error))) => error,
        Ok(None) => Error::NoCredentials,
        Err(_) => Error::CredentialsSilent,
    };
    let mut gcloud = tokio::process::Command::new("gcloud");
    gcloud
        .args(["auth", "print-access-token"])
        .stdin(Stdio::null())
        .kill_on_drop(true);
    match timeout(deadline, gcloud.output()).await {
        Ok(Ok(output)) if output.status.success() => {
            bearer(&String::from_utf8_lossy(&output.stdout))
        }
        _ => Err(failure),
    }
}

/// None where there is neither a file of credentials nor a metadata server. Left to itself,
/// Google's crate would try the metadata server from any machine.
async fn application_default() -> Option<Result<HeaderMap, Error>> {
    let has_file = variable("GOOGLE_APPLICATION_CREDENTIALS").is_some()
        || std::env::home_dir().is_some_and(|home| {
            home.join(".config/gcloud/application_default_credentials.json")
                .is_file()
        });
    let built = if has_file {
        google::Builder::default().with_scopes([SCOPE]).build()
    } else {
        google::mds::Builder::default()
            .with_endpoint(metadata::root()?)
            .build()
    };
    let failed = |cause: String| Err(Error::CredentialsFailed { cause });
    Some(match built {
        Err(error) => failed(root_cause(&error)),
        Ok(credentials) => match credentials.headers(http::Extensions::new()).await {
            Ok(CacheableResource::New { data, .. }) => Ok(data),
            Ok(CacheableResource::NotModified) => failed("they gave no token".into()),
            Err(error) => failed(root_cause(&error)),
        },
    })
}

fn bearer(token: &str) -> Result<HeaderMap, Error> {
    let mut value =
        HeaderValue::try_from(format!("Bearer {}", token.trim())).map_err(|_| Error::BadToken)?;
    value.set_sensitive(true);
    Ok(HeaderMap::from_iter([(http::header::AUTHORIZATION, value)]))
}
