//! The logs of one pod, with its events and its containers' exits as lines among them.

use futures::{AsyncReadExt, TryFutureExt};
use k8s_openapi::api::core::v1 as core;
use kube::Api;
use kube::api::{ListParams, LogParams};
use tokio::time::timeout;

use super::resources::is_accelerator_resource;
use crate::discover::options::Options;
use crate::model::job_log::{self, Extent, JobLog, LogLine};
use crate::model::{Member, text};

/// The API counts bytes from the start of a tail, so the tail is asked for in lines.
const LINES_SEARCHED: i64 = 10_000;
/// Of those lines, the last.
const BYTES_SEARCHED: usize = 4 << 20;
const MOST_EVENTS: u32 = 100;

#[derive(Debug, thiserror::Error)]
pub enum PodLogError {
    #[error("you lack \"{0}\"; apply the role that `goldiff reference rbac-exec` prints")]
    Forbidden(&'static str),
    #[error("the API server did not answer in time")]
    Silent,
    #[error("{0}")]
    Other(String),
}

impl PodLogError {
    fn of(right: &'static str) -> impl Fn(kube::Error) -> Self {
        move |error| match error {
            kube::Error::Api(status) if status.code == 403 => Self::Forbidden(right),
            kube::Error::Api(status) => Self::Other(text::last_line(&status.message)),
            other => Self::Other(text::last_line(&other.to_string())),
        }
    }
}

#[derive(Default)]
pub struct PodLogs {
    pub logs: Vec<JobLog>,
    /// Why a container's log is not among them.
    pub unread: Option<PodLogError>,
    pub unread_events: Option<PodLogError>,
}

pub async fn pod_logs(options: &Options, namespace: &str, pod: &Member, extent: Extent) -> PodLogs {
    let mut found = PodLogs::default();
    let Some(client) = options.client.get() else {
        return found;
    };
    let reader = Reader {
        pods: Api::namespaced(client.clone(), namespace),
        events: Api::namespaced(client.clone(), namespace),
        pod,
        extent,
    };
    let read = timeout(options.timeout, reader.read(&mut found)).await;
    if let Err(error) = read.unwrap_or(Err(PodLogError::Silent)) {
        found.unread = Some(error);
    }
    found
}

struct Reader<'a> {
    pods: Api<core::Pod>,
    events: Api<core::Event>,
    pod: &'a Member,
    extent: Extent,
}

impl Reader<'_> {
    async fn read(&self, found: &mut PodLogs) -> Result<(), PodLogError> {
        // Every role of ours may list pods, and none may get one.
        let by_name = ListParams::default().fields(&format!("metadata.name={}", self.pod.name));
        let listed = self
            .pods
            .list(&by_name)
            .map_err(PodLogError::of("list pods"))
            .await?;
        let Some(pod) = listed.items.first() else {
            return Err(PodLogError::Other("the pod has gone".into()));
        };
        let mut events = self.events(pod).await.unwrap_or_else(|error| {
            found.unread_events = Some(error);
            Vec::new()
        });
        for status in containers_of_interest(pod) {
            for (state, is_previous) in [(&status.last_state, true), (&status.state, false)] {
                let Some(state) = state else { continue };
                let mut lines = Vec::new();
                if state.running.is_some() || state.terminated.is_some() {
                    match self.lines(&status.name, is_previous).await {
                        Ok(printed) => lines = printed,
                        Err(error) => found.unread = Some(error),
                    }
                } else if is_previous {
                    continue;
                }
                if !is_previous {
                    lines.append(&mut events);
                }
                lines.extend(
                    state
                        .terminated
                        .iter()
                        .filter_map(|it| exit(&status.name, it)),
                );
                found.logs.push(self.log(&status.name, is_previous, &lines));
            }
        }
        if !events.is_empty() {
            found.logs.push(self.log("events", false, &events));
        }
        Ok(())
    }

    fn log(&self, container: &str, is_previous: bool, lines: &[LogLine]) -> JobLog {
        let lines = lines.iter().map(|line| (line.at, line.text.as_str()));
        JobLog {
            name: format!("{}/{container}", self.pod.name),
            node: self.pod.node.clone(),
            rank: self.pod.rank,
            is_previous,
            lines: job_log::excerpt(lines, self.extent),
        }
    }

    async fn lines(&self, container: &str, previous: bool) -> Result<Vec<LogLine>, PodLogError> {
        let wanted = LogParams {
            container: Some(container.into()),
            previous,
            tail_lines: Some(LINES_SEARCHED),
            timestamps: true,
            ..LogParams::default()
        };
        let stream = self.pods.log_stream(&self.pod.name, &wanted);
        let mut stream = stream.map_err(PodLogError::of("get pods/log")).await?;
        let mut bytes = Vec::new();
        loop {
            let read = (&mut stream)
                .take(BYTES_SEARCHED as u64)
                .read_to_end(&mut bytes)
                .await;
            if read.map_err(|error| PodLogError::Other(error.to_string()))? == 0 {
                break;
            }
            bytes.drain(..bytes.len().saturating_sub(BYTES_SEARCHED));
        }
        let dated = |line: &str| {
            let (at, text) = job_log::dated(line);
            LogLine {
                at,
                text: text.into(),
            }
        };
        Ok(String::from_utf8_lossy(&bytes).lines().map(dated).collect())
    }

    async fn events(&self, pod: &core::Pod) -> Result<Vec<LogLine>, PodLogError> {
        // An earlier pod may have had the same name.
        let uid = pod.metadata.uid.as_deref().unwrap_or_default();
        let about_it = ListParams::default().fields(&format!("involvedObject.uid={uid}"));
        let about_it = about_it.limit(MOST_EVENTS);
        let events = self
            .events
            .list(&about_it)
            .map_err(PodLogError::of("list events"))
            .await?;
        let line = |event: core::Event| LogLine {
            at: (event.last_timestamp.or(event.metadata.creation_timestamp)).map(|it| it.0),
            text: format!(
                "kubernetes: event {}: {}",
                event.reason.unwrap_or_default(),
                event.message.unwrap_or_default()
            ),
        };
        let mut lines: Vec<LogLine> = events.into_iter().map(line).collect();
        lines.sort_by_key(|line| line.at);
        Ok(lines)
    }
}

fn exit(container: &str, end: &core::ContainerStateTerminated) -> Option<LogLine> {
    let reason = end.reason.as_deref().unwrap_or("Error");
    let code = end.exit_code;
    (code != 0).then(|| LogLine {
        at: end.finished_at.as_ref().map(|it| it.0),
        text: format!("kubernetes: container {container} ended: {reason} (exit code {code})"),
    })
}

/// The containers that hold an accelerator, or all where none does, and init containers that failed.
fn containers_of_interest(pod: &core::Pod) -> Vec<&core::ContainerStatus> {
    let holds_one = |container: &&core::Container| {
        container.resources.as_ref().is_some_and(|it| {
            let mut limits = it.limits.iter().flatten();
            it.claims.is_some() || limits.any(|(name, _)| is_accelerator_resource(name))
        })
    };
    let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    let holders: Vec<&String> = containers.filter(holds_one).map(|it| &it.name).collect();
    let Some(status) = &pod.status else {
        return Vec::new();
    };
    let main = status.container_statuses.iter().flatten();
    let main = main.filter(|it| holders.is_empty() || holders.contains(&&it.name));
    let has_never_started = main.clone().all(|it| it.container_id.is_none());
    let init = status.init_container_statuses.iter().flatten();
    let failed = init.filter(|it| has_never_started && super::pod_state::is_crashing(it));
    failed.chain(main).collect()
}
