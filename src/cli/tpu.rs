//! `goldiff tpu`.

use std::io::IsTerminal;
use std::time::Duration;

use clap::{Args, ValueEnum};
use futures::future::join_all;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use super::arguments::{deadline, seconds};
use super::{Outcome, note, output};
use crate::discover::Options;
use crate::discover::cloud_tpu::{Listed, Tpu, Tpus, runtime};
use crate::model::{self, text};
use crate::report::{json, plain_table};

const REQUEST_DEADLINE: Duration = Duration::from_secs(30);

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// State, health, endpoints and symptoms, and whether each TPU is recoverable
    Status {
        #[command(flatten)]
        which: Which,
        /// Print JSON
        #[arg(long)]
        json: bool,
        /// The general form of --json
        #[arg(short, long, value_parser = ["table", "json"], default_value = "table")]
        output_format: String,
    },
    /// Wait until every TPU is healthy. Exits 1 on time-out, or at once in a final state
    Wait {
        #[command(flatten)]
        which: Which,
        /// How long to wait
        #[arg(long, value_name = "SECONDS", default_value = "1200", value_parser = seconds)]
        timeout: Duration,
        /// How often to ask
        #[arg(long, alias = "refresh", value_name = "SECONDS", default_value = "30", value_parser = deadline)]
        interval: Duration,
    },
    /// Switch and restart the runtime on every worker. Only the older TPU Node architecture offers this; TPU VMs do not
    SetRuntime {
        #[arg(id = "runtime", value_name = "VERSION")]
        version: String,
        #[command(flatten)]
        which: Which,
        /// Whether a worker that has this version restarts too
        #[arg(long, default_value = "always")]
        restart: Restart,
        /// Do not ask first
        #[arg(short, long)]
        yes: bool,
    },
}

#[derive(Debug, Args)]
pub struct Which {
    /// A Cloud TPU's name, or `grpc://HOST[:PORT],...` [default: from the environment, else every TPU of the project]
    #[arg(long, value_name = "NAME")]
    tpu: Option<String>,
    /// The Google Cloud project
    #[arg(long, env = "GOLDIFF_PROJECT")]
    project: Option<String>,
    /// The Google Cloud zone
    #[arg(long, env = "GOLDIFF_ZONE")]
    zone: Option<String>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Restart {
    Always,
    IfNeeded,
}

impl Which {
    async fn find(self) -> Result<Tpus, String> {
        Tpus::find(&Options {
            tpu: self.tpu,
            project: self.project,
            zone: self.zone,
            timeout: REQUEST_DEADLINE,
            ..Options::default()
        })
        .await
        .map_err(|error| error.to_string())
    }
}

pub async fn run(command: Command) -> Outcome {
    match command {
        Command::Status {
            which,
            json,
            output_format,
        } => status(which.find().await?, json || output_format == "json").await,
        Command::Wait {
            which,
            timeout,
            interval,
        } => wait(which.find().await?, timeout, interval).await,
        Command::SetRuntime {
            version,
            which,
            restart,
            yes,
        } => {
            if version.starts_with('.')
                || !version
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "._-+".contains(c))
            {
                return Err(format!(
                    "{version:?} is no runtime version; write one such as 2.12.0"
                ));
            }
            if !yes && !std::io::stdin().is_terminal() {
                return Err(
                    "set-runtime restarts the TPU's runtime, and there is no terminal to ask on; pass --yes".into()
                );
            }
            set_runtime(which.find().await?, &version, restart, yes).await
        }
    }
}

fn describe(tpu: &Tpu) -> Value {
    let told = |text: &str| (!text.is_empty()).then(|| text.to_owned());
    let endpoints: Vec<String> = tpu
        .workers()
        .map(|worker| {
            worker.port.map_or_else(
                || worker.ip_address.clone(),
                |port| format!("{}:{port}", worker.ip_address),
            )
        })
        .collect();
    let symptom = |symptom: &crate::discover::cloud_tpu::Symptom| json!({"type": symptom.kind, "time": symptom.create_time, "worker": told(&symptom.worker_id), "details": told(&symptom.details)});
    json!({
        "name": tpu.short_name(), "zone": tpu.zone(), "accelerator_type": told(&tpu.accelerator_type), "state": told(&tpu.state),
        "health": told(&tpu.health), "health_description": told(&tpu.health_description), "runtime_version": told(&tpu.runtime_version),
        "endpoints": endpoints, "symptoms": tpu.symptoms.iter().map(symptom).collect::<Vec<_>>(), "recoverable": tpu.is_recoverable(Timestamp::now()),
    })
}

async fn status(tpus: Tpus, as_json: bool) -> Outcome {
    let (described, unreachable): (Vec<Value>, _) = match tpus {
        Tpus::InApi(api) => api.list().await.map_err(|error| error.to_string()).map(
            |Listed { tpus, unreachable }| (tpus.iter().map(describe).collect(), unreachable),
        )?,
        Tpus::Endpoints(endpoints) => {
            let describe = async |(host, port): &(String, u16)| {
                let version = runtime::version(host, REQUEST_DEADLINE).await;
                json!({"name": host, "state": null, "health": null, "runtime_version": version.value(), "endpoints": [format!("{host}:{port}")], "symptoms": [], "recoverable": true})
            };
            (join_all(endpoints.iter().map(describe)).await, Vec::new())
        }
    };
    let cell = |value: &Value| match value {
        Value::Array(items) if !items.is_empty() => items
            .iter()
            .filter_map(|item| item.as_str().or(item["type"].as_str()))
            .collect::<Vec<_>>()
            .join(","),
        Value::Bool(flag) => if *flag { "yes" } else { "no" }.into(),
        other => other.as_str().unwrap_or("-").into(),
    };
    let fields = [
        "name",
        "zone",
        "accelerator_type",
        "state",
        "health",
        "runtime_version",
        "recoverable",
        "endpoints",
        "symptoms",
    ];
    let header = [
        "NAME",
        "ZONE",
        "TYPE",
        "STATE",
        "HEALTH",
        "RUNTIME",
        "RECOVERABLE",
        "ENDPOINTS",
        "SYMPTOMS",
    ];
    output::print(&if as_json {
        json::pretty(
            &json!({"schema": model::SCHEMA, "tpus": described, "unreachable": unreachable}),
        )
    } else {
        let table = plain_table(
            &header,
            described
                .iter()
                .map(|tpu| fields.iter().map(|field| cell(&tpu[field])).collect()),
        );
        unreachable.iter().fold(table, |text, zone| {
            format!(
                "{text}unreachable, so not listed: {}\n",
                text::printable(zone)
            )
        })
    })?;
    Ok(if unreachable.is_empty() { 0 } else { 3 })
}

async fn wait(tpus: Tpus, patience: Duration, interval: Duration) -> Outcome {
    let Tpus::InApi(api) = tpus else {
        return Err(
            "grpc:// endpoints have no API to tell their health; pass the TPU's name in --tpu"
                .into(),
        );
    };
    let end = Instant::now() + patience;
    let mut listed = api.list().await.map_err(|error| error.to_string())?;
    if listed.tpus.is_empty() && listed.unreachable.is_empty() {
        return Err(format!(
            "project {} has no Cloud TPU to wait for; check --project and --zone",
            api.project()
        ));
    }
    loop {
        let standing = |tpu: &Tpu| {
            format!(
                "{} is {} ({})",
                tpu.short_name(),
                tpu.state,
                if tpu.health.is_empty() {
                    "health unknown"
                } else {
                    &tpu.health
                }
            )
        };
        if let Some(lost) = listed
            .tpus
            .iter()
            .find(|tpu| model::tpu::is_final(&tpu.state))
        {
            note(&format!(
                "{}, and will not come back; create it again",
                standing(lost)
            ));
            return Ok(1);
        }
        let unheard = listed
            .unreachable
            .iter()
            .filter(|_| !api.names_one())
            .map(|zone| format!("{zone} is unreachable"));
        let waiting: Vec<String> = listed
            .tpus
            .iter()
            .filter(|tpu| !tpu.is_healthy())
            .map(standing)
            .chain(unheard)
            .collect();
        if waiting.is_empty() && !listed.tpus.is_empty() {
            return output::print(&format!(
                "{} healthy\n",
                text::count(listed.tpus.len(), "TPU")
            ))
            .map(|_| 0);
        }
        if std::io::stderr().is_terminal() {
            note(&format!("waiting: {}", waiting.join(", ")));
        }
        let again = async {
            tokio::time::sleep(interval).await;
            api.list().await
        };
        match timeout_at(end, again).await {
            Ok(Ok(fresh)) => listed = fresh,
            // The API's own hiccup is no reason to give up early.
            Ok(Err(error)) => note(&error.to_string()),
            Err(_) => {
                note(&format!(
                    "timed out after {} s: {}; raise --timeout to wait longer",
                    patience.as_secs_f32(),
                    waiting.join(", ")
                ));
                return Ok(1);
            }
        }
    }
}

async fn set_runtime(tpus: Tpus, version: &str, restart: Restart, is_confirmed: bool) -> Outcome {
    let workers: Vec<String> = match tpus {
        Tpus::Endpoints(endpoints) => endpoints.into_iter().map(|(host, _)| host).collect(),
        Tpus::InApi(api) if !api.names_one() => {
            return Err("set-runtime restarts a TPU, so it never takes all of a project's; name one with --tpu".into());
        }
        Tpus::InApi(api) => match &api.list().await.map_err(|error| error.to_string())?.tpus[..] {
            [tpu] => tpu
                .workers()
                .map(|worker| worker.ip_address.clone())
                .collect(),
            _ => return Err("several zones have a TPU of that name; pass --zone".into()),
        },
    };
    if workers.is_empty() {
        return Err("the TPU has no workers yet; wait for it with `goldiff tpu wait`".into());
    }
    if !is_confirmed {
        note(&format!(
            "this switches {} to {version} and restarts the runtime, which ends any job on it. Go on? [y/N]",
            text::count(workers.len(), "worker")
        ));
        let mut answer = String::new();
        if std::io::stdin().read_line(&mut answer).is_err()
            || !matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
        {
            return Err("nothing was changed".into());
        }
    }
    let restart = match restart {
        Restart::Always => "always",
        Restart::IfNeeded => "ifNeeded",
    };
    let outcomes = join_all(
        workers
            .iter()
            .map(|worker| runtime::switch(worker, version, restart, REQUEST_DEADLINE)),
    )
    .await;
    let rows = workers.iter().zip(&outcomes).map(|(worker, outcome)| {
        vec![
            worker.clone(),
            outcome.clone().map_or_else(
                |error| format!("failed: {error}"),
                |()| format!("set to {version}"),
            ),
        ]
    });
    output::print(&plain_table(&["WORKER", "RESULT"], rows))
        .map(|_| u8::from(outcomes.iter().any(Result::is_err)))
}
