//! Requests to the Cloud TPU API, with its pages, retries and errors.

use std::time::Duration;

use http::HeaderMap;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::credentials;
use super::error::Error;
use super::scope::{TpusInProject, gcloud_setting};
use super::tpu::Tpu;
use crate::discover::back_off::back_off;
use crate::discover::root_cause::root_cause;
use crate::input::variable;
use crate::model::CloudInstance;

const ROOT: &str = "https://tpu.googleapis.com/";
const RETRIES: u32 = 5;
/// A listing stops here, in case the server gives pages without end.
const MAX_PAGES: usize = 10_000;

pub struct TpuApi {
    http: reqwest::Client,
    root: String,
    project: TpusInProject,
    timeout: Duration,
    headers: Mutex<HeaderMap>,
}

#[derive(Default)]
pub struct Listed {
    pub tpus: Vec<Tpu>,
    /// Zones that did not answer: the list is partial.
    pub unreachable: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TpuPage {
    nodes: Vec<Tpu>,
    next_page_token: String,
    unreachable: Vec<String>,
}

impl TpuApi {
    pub async fn open(
        http: reqwest::Client,
        project: TpusInProject,
        timeout: Duration,
    ) -> Result<Self, Error> {
        let root = match (
            gcloud_setting("api_endpoint_overrides", "tpu"),
            variable("TPU_API_DISCOVERY_URL"),
        ) {
            (Some(root), _) => root,
            (None, Some(url)) => discover_root(&http, &url).await?,
            (None, None) => ROOT.into(),
        };
        let root = root
            .trim_end_matches('/')
            .trim_end_matches("/v2")
            .to_owned();
        Ok(Self {
            http,
            root,
            project,
            timeout,
            headers: Mutex::new(credentials::fetch(timeout).await?),
        })
    }

    pub fn project(&self) -> &str {
        &self.project.name
    }

    pub fn names_one(&self) -> bool {
        self.project.tpu.is_some()
    }

    pub async fn list(&self) -> Result<Listed, Error> {
        let TpusInProject { name, zone, tpu } = &self.project;
        let nodes = format!(
            "projects/{name}/locations/{}/nodes",
            zone.as_deref().unwrap_or("-")
        );
        if zone.is_some()
            && let Some(tpu) = tpu
        {
            return Ok(Listed {
                tpus: vec![self.call(&format!("{nodes}/{tpu}"), "", None).await?],
                ..Listed::default()
            });
        }
        let mut listed = Listed::default();
        let mut token = String::new();
        // A page may be empty and still not be the last.
        for _ in 0..MAX_PAGES {
            let page: TpuPage = self.call(&nodes, &token, None).await?;
            listed.tpus.extend(page.nodes.into_iter().filter(|found| {
                tpu.as_ref()
                    .is_none_or(|wanted| found.short_name() == wanted)
            }));
            listed.unreachable.extend(
                page.unreachable
                    .iter()
                    .filter_map(|path| path.rsplit('/').next().map(Into::into)),
            );
            token = page.next_page_token;
            if token.is_empty() {
                listed.unreachable.sort();
                listed.unreachable.dedup();
                return match tpu {
                    Some(tpu) if listed.tpus.is_empty() => Err(Error::NoSuchTpu {
                        tpu: tpu.clone(),
                        project: name.clone(),
                    }),
                    _ => Ok(listed),
                };
            }
        }
        Err(Error::EndlessList)
    }

    /// The VM behind each worker. Empty where guest attributes are turned off.
    pub async fn instances(&self, tpu: &Tpu) -> Vec<Option<CloudInstance>> {
        let answer: Value = self
            .call(
                &format!("{}:getGuestAttributes", tpu.name),
                "",
                Some(json!({})),
            )
            .await
            .unwrap_or_default();
        let instance = |(worker, attributes): (usize, &Value)| {
            let items = attributes["queryValue"]["items"].as_array()?;
            let item = |key: &str| {
                items
                    .iter()
                    .find(|item| item["key"] == key)
                    .and_then(|item| item["value"].as_str())
            };
            let suffix = item("ssh-ed25519")
                .and_then(|key| key.get(key.len().checked_sub(6)?..))
                .map(|end| format!("-{end}"))
                .unwrap_or_default();
            let host_key_alias = Some(format!("tpu.{}-{worker}{suffix}", tpu.id));
            Some(CloudInstance {
                project: self.project.name.clone(),
                zone: tpu.zone().into(),
                name: item("hostname")?.into(),
                host_key_alias,
                os_login: tpu.os_login(),
            })
        };
        answer["guestAttributes"]
            .as_array()
            .into_iter()
            .flatten()
            .enumerate()
            .map(instance)
            .collect()
    }

    async fn call<T: serde::de::DeserializeOwned>(
        &self,
        path: &str,
        page_token: &str,
        body: Option<Value>,
    ) -> Result<T, Error> {
        let url = format!("{}/v2/{path}", self.root);
        let deadline = Instant::now() + self.timeout;
        let mut failures = 0;
        let mut has_refreshed = false;
        loop {
            let mut request = body.as_ref().map_or_else(
                || self.http.get(&url),
                |body| self.http.post(&url).json(body),
            );
            if !page_token.is_empty() {
                request = request.query(&[("pageToken", page_token)]);
            }
            let headers = self.headers.lock().await.clone();
            let started = Instant::now();
            let sent = request.headers(headers).send().await;
            let response = sent.map_err(|error| Error::Unreachable {
                root: self.root.clone(),
                cause: root_cause(&error),
            })?;
            let status = response.status().as_u16();
            tracing::debug!(path, status, took = ?started.elapsed(), "asked the Cloud TPU API");
            let pause = back_off(failures);
            match status {
                200 => {
                    return response
                        .json()
                        .await
                        .map_err(|error| Error::UnreadableAnswer {
                            cause: root_cause(&error),
                        });
                }
                401 if !has_refreshed => {
                    has_refreshed = true;
                    *self.headers.lock().await = credentials::fetch(self.timeout).await?;
                }
                429 | 500.. if failures < RETRIES && Instant::now() + pause < deadline => {
                    failures += 1;
                    tokio::time::sleep(pause).await;
                }
                _ => {
                    return Err(self.explain(
                        status,
                        path,
                        &response.json().await.unwrap_or_default(),
                    ));
                }
            }
        }
    }

    fn explain(&self, status: u16, path: &str, body: &Value) -> Error {
        let project = self.project().to_owned();
        let message = body["error"]["message"]
            .as_str()
            .unwrap_or("no message")
            .to_owned();
        // A disabled API and a missing permission are both 403, and only the details tell them apart.
        let is_disabled = body["error"]["details"]
            .as_array()
            .into_iter()
            .flatten()
            .any(|detail| detail["reason"] == "SERVICE_DISABLED");
        match status {
            403 if is_disabled => Error::Disabled { project },
            403 => Error::Forbidden { project, message },
            401 => Error::Unauthorized,
            404 => Error::NotFound { path: path.into() },
            _ => Error::Refused { status, message },
        }
    }
}

async fn discover_root(http: &reqwest::Client, url: &str) -> Result<String, Error> {
    let url = url.replace("{api}", "tpu").replace("{apiVersion}", "v2");
    let document = async {
        http.get(&url)
            .send()
            .await?
            .error_for_status()?
            .json::<Value>()
            .await
    }
    .await;
    let document = document.map_err(|error| Error::UnreadableDiscovery {
        cause: root_cause(&error),
    })?;
    let root = document["rootUrl"].as_str().map(|root| {
        format!(
            "{root}{}",
            document["servicePath"].as_str().unwrap_or_default()
        )
    });
    root.or(document["baseUrl"].as_str().map(Into::into))
        .ok_or(Error::NoRootUrl)
}
