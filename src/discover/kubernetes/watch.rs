//! Lists one feed in pages, then watches it: resuming from its resource version, and listing anew when that has expired.
//!
//! `kube`'s own watcher does not tell when a watch is back, and decodes every pod; this one does neither.

use std::time::Duration;

use futures::{AsyncBufReadExt, TryStreamExt};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::{Instant, timeout};

use super::api::Api;
use super::feed::{ApiMetadata, Feed, Head, Object, Resource};
use super::message::{FeedEvent, Message};
use super::refusal::Refusal;
use crate::discover::back_off::back_off;

const PAGE: usize = 500;
/// A watch is kept short, since a server that has frozen shows only by failing to end a watch on time.
const WATCH_SECONDS: std::ops::Range<u64> = 40..60;
const GRACE: Duration = Duration::from_secs(10);
/// How often a user who may list but not watch lists again.
const RELIST: Duration = Duration::from_secs(15);

pub struct Watch {
    pub api: Api,
    pub feed: Feed,
    pub selector: Option<String>,
    pub workload_container: Option<String>,
    /// Whether the nodes are listed. They fill the screen, so other lists wait for them after their first page.
    pub nodes_settled: tokio::sync::watch::Receiver<bool>,
    pub events: UnboundedSender<Message>,
}

#[derive(Deserialize)]
struct ListPage<'a> {
    #[serde(default)]
    metadata: ApiMetadata,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

#[derive(Deserialize)]
struct WatchLine<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl Watch {
    pub async fn run(self, keep_watching: bool) {
        let mut version = match self.list().await {
            Ok(version) => Some(version),
            Err(refusal) => {
                tracing::info!(
                    feed = self.feed.path(),
                    cause = refusal.cause(),
                    "listing failed"
                );
                let is_forbidden = matches!(refusal, Refusal::Forbidden(_));
                self.send(FeedEvent::Refused(refusal));
                if is_forbidden || !keep_watching {
                    return;
                }
                tokio::time::sleep(back_off(1)).await;
                None
            }
        };
        let mut failures = 0;
        while keep_watching && !self.events.is_closed() {
            let outcome = match &mut version {
                Some(version) => self.watch(version, &mut failures).await,
                None => self.list().await.map(|listed| version = Some(listed)),
            };
            let mut pause = back_off(failures);
            match outcome {
                Ok(()) => pause = Duration::from_millis(50),
                Err(Refusal::Expired) => {
                    tracing::debug!(
                        feed = self.feed.path(),
                        "the watch has expired; listing again"
                    );
                    version = None;
                }
                Err(Refusal::NotFound) => {
                    // Its CRD has been removed.
                    self.send(FeedEvent::Page {
                        objects: Vec::new(),
                        is_first: true,
                        is_last: true,
                    });
                    self.send(FeedEvent::Up);
                    version = None;
                    pause = RELIST / 3;
                }
                Err(refusal) => {
                    // A server that has just restarted refuses everyone for a moment.
                    let is_forbidden = matches!(refusal, Refusal::Forbidden(_));
                    if is_forbidden && failures > 4 {
                        version = None;
                        pause = RELIST;
                    }
                    let cause = if is_forbidden {
                        format!(
                            "you lack \"watch {}\"; apply the role that `goldiff reference rbac-reader` prints",
                            self.feed.resource.plural()
                        )
                    } else {
                        refusal.cause()
                    };
                    tracing::info!(feed = self.feed.path(), cause, ?pause, "the watch is down");
                    self.send(FeedEvent::Down(cause));
                    failures += 1;
                }
            }
            tokio::time::sleep(pause).await;
        }
    }

    fn send(&self, event: FeedEvent) {
        let _ = self.events.send(Message::Feed(self.feed.clone(), event));
    }

    fn path(&self, query: &str) -> String {
        let selector = self
            .selector
            .as_ref()
            .map(|selector| format!("&labelSelector={}", escaped(selector)))
            .unwrap_or_default();
        format!("{}?{query}{selector}", self.feed.path())
    }

    fn trim(&self, json: &RawValue) -> Option<Object> {
        self.feed
            .resource
            .trim(json.get(), self.workload_container.as_deref())
    }

    /// Returns the list's resource version.
    async fn list(&self) -> Result<String, Refusal> {
        let mut token = String::new();
        loop {
            let started = Instant::now();
            let text = self
                .api
                .text(
                    &self.path(&format!("limit={PAGE}&continue={}", escaped(&token))),
                    None,
                )
                .await?;
            let list: ListPage =
                serde_json::from_str(&text).map_err(|_| self.api.not_kubernetes())?;
            let items = list.items.iter().flatten();
            let objects = items
                .filter_map(|item| {
                    self.trim(item)
                        .map(|object| (Head::of(item.get()).key(), object))
                })
                .collect();
            let is_last = list.metadata.next_page.is_empty();
            tracing::debug!(feed = self.feed.path(), bytes = text.len(), is_last, took = ?started.elapsed(), "listed a page");
            self.send(FeedEvent::Page {
                objects,
                is_first: token.is_empty(),
                is_last,
            });
            if is_last {
                return Ok(list.metadata.resource_version);
            }
            token = list.metadata.next_page;
            if self.feed.resource != Resource::Nodes {
                let _ = self
                    .nodes_settled
                    .clone()
                    .wait_for(|settled| *settled)
                    .await;
            }
        }
    }

    async fn watch(&self, version: &mut String, failures: &mut u32) -> Result<(), Refusal> {
        let seconds = fastrand::u64(WATCH_SECONDS);
        let path = self.path(&format!(
            "watch=true&allowWatchBookmarks=true&timeoutSeconds={seconds}&resourceVersion={}",
            escaped(version)
        ));
        let opened = timeout(
            self.api.timeout,
            self.api.client.request_stream(Api::request(&path, None)?),
        )
        .await;
        let response = opened.map_err(|_| self.api.silence())?;
        let body = response.map_err(|error| self.api.refusal(&error))?;
        let mut lines = std::pin::pin!(body.lines());
        *failures = 0;
        self.send(FeedEvent::Up);
        let lost = || Refusal::Failed {
            cause: "the connection to the API server was lost".into(),
            remedy: None,
        };
        while let Some(line) = timeout(Duration::from_secs(seconds) + GRACE, lines.try_next())
            .await
            .map_err(|_| self.api.silence())?
            .map_err(|_| lost())?
        {
            let change: WatchLine = serde_json::from_str(&line).map_err(|_| lost())?;
            let head = Head::of(change.object.get());
            if change.kind == "ERROR" {
                return Err(if head.code == 410 || head.code == 504 {
                    Refusal::Expired
                } else {
                    lost()
                });
            }
            if !head.metadata.resource_version.is_empty() {
                version.clone_from(&head.metadata.resource_version);
            }
            match change.kind {
                "ADDED" | "MODIFIED" => {
                    self.send(FeedEvent::Changed(head.key(), self.trim(change.object)));
                }
                "DELETED" => self.send(FeedEvent::Deleted(head.key(), self.trim(change.object))),
                _ => {}
            }
        }
        Ok(())
    }
}

fn escaped(text: &str) -> impl std::fmt::Display {
    percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC)
}
