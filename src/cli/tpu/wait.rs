//! `goldiff tpu wait`.

use std::io::IsTerminal;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use crate::cli::exit::{CommandResult, FAILED, SUCCESS};
use crate::cli::output::{self, note};
use crate::discover::cloud_tpu::{self, Listed, QueuedResource, Tpu, TpuApi, Tpus};
use crate::model::text::{count, printable};
use crate::model::tpu::is_final;

#[derive(Debug, thiserror::Error)]
enum WaitError {
    #[error("grpc:// endpoints have no API to tell their health; pass the TPU's name in --tpu")]
    NoApi,
    #[error("project {project} has no Cloud TPU to wait for; check --project and --zone")]
    NoTpu { project: String },
    #[error(transparent)]
    Api(#[from] cloud_tpu::Error),
}

/// Each holds the phrase that tells the user.
enum Progress {
    Ready(String),
    Awaited(String),
    Lost(String),
}

pub async fn run(tpus: Tpus, patience: Duration, interval: Duration) -> CommandResult {
    let Tpus::InApi(api) = tpus else {
        return Err(Box::new(WaitError::NoApi));
    };
    let end = Instant::now() + patience;
    let mut progress = look(&api).await?;
    loop {
        let awaited = match &progress {
            Progress::Ready(ready) => {
                output::print(&format!("{}\n", printable(ready)))?;
                return Ok(SUCCESS);
            }
            Progress::Lost(lost) => {
                note(&format!("{lost}, and will not come back; create it again"));
                return Ok(FAILED);
            }
            Progress::Awaited(awaited) => awaited,
        };
        if std::io::stderr().is_terminal() {
            note(&format!("waiting: {awaited}"));
        }
        let look_again = async {
            sleep(interval).await;
            look(&api).await
        };
        match timeout_at(end, look_again).await {
            Ok(Ok(fresh)) => progress = fresh,
            // The API's own hiccup is no reason to give up early.
            Ok(Err(error)) => note(&error.to_string()),
            Err(_) => {
                let seconds = patience.as_secs_f32();
                note(&format!(
                    "timed out after {seconds} s: {awaited}; raise --timeout to wait longer"
                ));
                return Ok(FAILED);
            }
        }
    }
}

async fn look(api: &TpuApi) -> Result<Progress, WaitError> {
    match look_at_tpus(api).await {
        Err(
            WaitError::NoTpu { .. }
            | WaitError::Api(cloud_tpu::Error::NotFound { .. } | cloud_tpu::Error::NoSuchTpu { .. }),
        ) => look_in_the_queue(api).await,
        seen => seen,
    }
}

async fn look_at_tpus(api: &TpuApi) -> Result<Progress, WaitError> {
    let Listed { tpus, unreachable } = api.list().await?;
    if tpus.is_empty() && unreachable.is_empty() {
        let project = api.project().into();
        return Err(WaitError::NoTpu { project });
    }
    // An unreachable zone may hide more TPUs, which matters only if the user did not name one.
    let mut unseen = Vec::new();
    if !api.names_one() {
        unseen.extend(
            unreachable
                .iter()
                .map(|zone| format!("{zone} is unreachable")),
        );
    }
    Ok(progress_of(&tpus, unseen))
}

/// A queued resource has no TPU until Google has room for it.
async fn look_in_the_queue(api: &TpuApi) -> Result<Progress, WaitError> {
    let queued = match (api.queued().await, api.named_tpu()) {
        (Ok(queued), _) => queued,
        (Err(error), Some(name)) => {
            return Ok(Progress::Awaited(format!(
                "{name} does not exist yet, and whether it is queued is unknown ({error})"
            )));
        }
        (Err(_), None) => Vec::new(),
    };
    let live: Vec<&QueuedResource> = queued.iter().filter(|own| !own.has_ended()).collect();
    if live.is_empty() {
        return match queued.first() {
            Some(ended) if api.names_one() => Ok(Progress::Lost(place_in_queue(ended))),
            // The TPU may have been created since it was asked for.
            _ => look_at_tpus(api).await,
        };
    }
    let mut awaited = Vec::new();
    let mut names = Vec::new();
    for resource in live {
        if resource.state() == "ACTIVE" {
            names.extend(resource.tpu_names());
        } else {
            awaited.push(place_in_queue(resource));
        }
    }
    if names.is_empty() {
        return Ok(Progress::Awaited(awaited.join(", ")));
    }
    let mut tpus = api.list_all().await?.tpus;
    tpus.retain(|tpu| names.iter().any(|name| name == tpu.short_name()));
    names.retain(|name| tpus.iter().all(|tpu| tpu.short_name() != name));
    awaited.extend(
        names
            .iter()
            .map(|name| format!("{name} does not exist yet")),
    );
    Ok(progress_of(&tpus, awaited))
}

/// `unseen` has a phrase for each thing beside `tpus` that is still waited for.
fn progress_of(tpus: &[Tpu], unseen: Vec<String>) -> Progress {
    if let Some(lost) = tpus.iter().find(|tpu| is_final(&tpu.state)) {
        return Progress::Lost(standing(lost));
    }
    let unready = tpus.iter().filter(|tpu| !tpu.is_ready());
    let awaited: Vec<String> = unready.map(standing).chain(unseen).collect();
    if !awaited.is_empty() {
        return Progress::Awaited(awaited.join(", "));
    }
    let all = count(tpus.len(), "TPU");
    let without_health = tpus.iter().filter(|tpu| !tpu.states_health());
    let names: Vec<&str> = without_health.map(Tpu::short_name).collect();
    Progress::Ready(if names.is_empty() {
        format!("{all} healthy")
    } else {
        let names = names.join(", ");
        format!("{all} ready; the Cloud TPU API does not state the health of {names}")
    })
}

fn standing(tpu: &Tpu) -> String {
    let health = if tpu.health.is_empty() {
        "health unknown"
    } else {
        &tpu.health
    };
    format!("{} is {} ({health})", tpu.short_name(), tpu.state)
}

fn place_in_queue(resource: &QueuedResource) -> String {
    let name = resource.short_name();
    format!("the queued resource {name} is {}", resource.state())
}
