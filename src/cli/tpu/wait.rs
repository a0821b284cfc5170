//! `goldiff tpu wait`.

use std::io::IsTerminal;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use crate::cli::exit::{CommandResult, FAILED, SUCCESS};
use crate::cli::output::{self, note};
use crate::discover::cloud_tpu::{Listed, Tpu, Tpus};
use crate::model::text::count;
use crate::model::tpu::is_final;

#[derive(Debug, thiserror::Error)]
enum WaitError {
    #[error("grpc:// endpoints have no API to tell their health; pass the TPU's name in --tpu")]
    NoApi,
    #[error("project {project} has no Cloud TPU to wait for; check --project and --zone")]
    NoTpu { project: String },
}

pub async fn run(tpus: Tpus, patience: Duration, interval: Duration) -> CommandResult {
    let Tpus::InApi(api) = tpus else {
        return Err(Box::new(WaitError::NoApi));
    };
    let end = Instant::now() + patience;
    let mut listed = api.list().await?;
    if listed.tpus.is_empty() && listed.unreachable.is_empty() {
        let project = api.project().into();
        return Err(Box::new(WaitError::NoTpu { project }));
    }
    loop {
        if let Some(lost) = listed.tpus.iter().find(|tpu| is_final(&tpu.state)) {
            let lost = standing(lost);
            note(&format!("{lost}, and will not come back; create it again"));
            return Ok(FAILED);
        }
        let awaited = awaited(&listed, api.names_one());
        if awaited.is_empty() && !listed.tpus.is_empty() {
            output::print(&format!("{} healthy\n", count(listed.tpus.len(), "TPU")))?;
            return Ok(SUCCESS);
        }
        let awaited = awaited.join(", ");
        if std::io::stderr().is_terminal() {
            note(&format!("waiting: {awaited}"));
        }
        let list_again = async {
            sleep(interval).await;
            api.list().await
        };
        match timeout_at(end, list_again).await {
            Ok(Ok(fresh)) => listed = fresh,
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

/// A phrase for each thing that is still waited for. An unreachable zone may hide more TPUs, which
/// matters only if the user did not name one.
fn awaited(listed: &Listed, is_one_named: bool) -> Vec<String> {
    let unhealthy = listed.tpus.iter().filter(|tpu| !tpu.is_healthy());
    let mut awaited: Vec<String> = unhealthy.map(standing).collect();
    if !is_one_named {
        let zones = listed.unreachable.iter();
        awaited.extend(zones.map(|zone| format!("{zone} is unreachable")));
    }
    awaited
}

fn standing(tpu: &Tpu) -> String {
    let health = if tpu.health.is_empty() {
        "health unknown"
    } else {
        &tpu.health
    };
    format!("{} is {} ({health})", tpu.short_name(), tpu.state)
}
