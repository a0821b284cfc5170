//! Requests to the Cloud TPU API, with its pages, retries and errors.

use std::time::Duration;

use http::HeaderMap;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::credentials;
use super::error::Error;
use super::queued::QueuedResource;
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

/// One page of TPUs or of queued resources.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Page {
    nodes: Vec<Tpu>,
    queued_resources: Vec<QueuedResource>,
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

    pub fn named_tpu(&self) -> Option<&str> {
        self.project.tpu.as_deref()
    }

    /// The named TPU, or without a name every one.
    pub async fn list(&self) -> Result<Listed, Error> {
        let Some(wanted) = self.named_tpu() else {
            return self.list_all().await;
        };
        if self.project.zone.is_some() {
            let path = format!("{}/{wanted}", self.path_of("nodes"));
            return Ok(Listed {
                tpus: vec![self.call(&path, "", None).await?],
                ..Listed::default()
            });
        }
        let mut listed = self.list_all().await?;
        listed.tpus.retain(|tpu| tpu.short_name() == wanted);
        if listed.tpus.is_empty() {
            return Err(Error::NoSuchTpu {
                tpu: wanted.into(),
                project: self.project().into(),
            });
        }
        Ok(listed)
    }

    /// Every TPU of the zone or the project, whether or not one was named.
    pub async fn list_all(&self) -> Result<Listed, Error> {
        let all = self.every_page("nodes").await?;
        let zones = all.unreachable.iter();
        let zones = zones.filter_map(|path| path.rsplit('/').next());
        let mut unreachable: Vec<String> = zones.map(Into::into).collect();
        unreachable.sort();
        unreachable.dedup();
        Ok(Listed {
            tpus: all.nodes,
            unreachable,
        })
    }

    /// The queued resources that ask for the named TPU, or without a name every one.
    pub async fn queued(&self) -> Result<Vec<QueuedResource>, Error> {
        let mut queued = self.every_page("queuedResources").await?.queued_resources;
        if let Some(wanted) = self.named_tpu() {
            queued.retain(|resource| resource.answers_to(wanted));
        }
        Ok(queued)
    }

    fn path_of(&self, collection: &str) -> String {
        let zone = self.project.zone.as_deref().unwrap_or("-");
        format!("projects/{}/locations/{zone}/{collection}", self.project())
    }

    /// The pages of a collection, joined into one.
    async fn every_page(&self, collection: &str) -> Result<Page, Error> {
        let path = self.path_of(collection);
        let mut all = Page::default();
        let mut token = String::new();
        // A page may be empty and still not be the last.
        for _ in 0..MAX_PAGES {
            let page: Page = self.call(&path, &token, None).await?;
            all.nodes.extend(page.nodes);
            all.queued_resources.extend(page.queued_resources);
            all.unreachable.extend(page.unreachable);
            token = page.next_page_token;
            if token.is_empty() {
                return Ok(all);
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
        let disabled = body["error"]["details"]
            .as_array()
            .into_iter()
            .flatten()
            .find(|detail| detail["reason"] == "SERVICE_DISABLED");
        if let Some(detail) = disabled {
            // The API must be enabled in the project that the request is billed to, which may be another.
            let consumer = detail["metadata"]["consumer"].as_str();
            let billed = consumer.and_then(|path| path.strip_prefix("projects/"));
            return Error::Disabled {
                project: billed.map_or(project, Into::into),
                message,
            };
        }
        match status {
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
