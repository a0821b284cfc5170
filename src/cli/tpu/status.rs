//! `goldiff tpu status`.

use futures::future::join_all;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::deadline::REQUEST_DEADLINE;
use crate::cli::exit::{CommandResult, INCOMPLETE, SUCCESS};
use crate::cli::output;
use crate::discover::cloud_tpu::{Symptom, Tpu, Tpus, runtime};
use crate::model::{SCHEMA, text};
use crate::report::{json, plain_table};

/// Each column's header, and the JSON field that it shows.
const COLUMNS: [(&str, &str); 9] = [
    ("NAME", "name"),
    ("ZONE", "zone"),
    ("TYPE", "accelerator_type"),
    ("STATE", "state"),
    ("HEALTH", "health"),
    ("RUNTIME", "runtime_version"),
    ("RECOVERABLE", "recoverable"),
    ("ENDPOINTS", "endpoints"),
    ("SYMPTOMS", "symptoms"),
];

pub async fn run(tpus: Tpus, as_json: bool) -> CommandResult {
    let (described, unreachable) = match tpus {
        Tpus::InApi(api) => {
            let listed = api.list().await?;
            let described = listed.tpus.iter().map(describe).collect();
            (described, listed.unreachable)
        }
        Tpus::Endpoints(endpoints) => {
            let asked = endpoints
                .iter()
                .map(|(host, port)| describe_endpoint(host, *port));
            (join_all(asked).await, Vec::new())
        }
    };
    let text = if as_json {
        json::pretty(&json!({"schema": SCHEMA, "tpus": described, "unreachable": unreachable}))
    } else {
        table(&described, &unreachable)
    };
    output::print(&text)?;
    Ok(if unreachable.is_empty() {
        SUCCESS
    } else {
        INCOMPLETE
    })
}

fn describe(tpu: &Tpu) -> Value {
    let endpoints = tpu.workers().map(|worker| match worker.port {
        Some(port) => format!("{}:{port}", worker.ip_address),
        None => worker.ip_address.clone(),
    });
    json!({
        "name": tpu.short_name(),
        "zone": tpu.zone(),
        "accelerator_type": null_if_empty(&tpu.accelerator_type),
        "state": null_if_empty(&tpu.state),
        "health": null_if_empty(&tpu.health),
        "health_description": null_if_empty(&tpu.health_description),
        "runtime_version": null_if_empty(&tpu.runtime_version),
        "endpoints": endpoints.collect::<Value>(),
        "symptoms": tpu.symptoms.iter().map(describe_symptom).collect::<Value>(),
        "recoverable": tpu.is_recoverable(Timestamp::now()),
    })
}

fn describe_symptom(symptom: &Symptom) -> Value {
    json!({
        "type": symptom.kind,
        "time": symptom.create_time,
        "worker": null_if_empty(&symptom.worker_id),
        "details": null_if_empty(&symptom.details),
    })
}

/// A `grpc://` endpoint has no API behind it, so only its runtime can be asked.
async fn describe_endpoint(host: &str, port: u16) -> Value {
    let version = runtime::version(host, REQUEST_DEADLINE).await;
    json!({
        "name": host,
        "state": null,
        "health": null,
        "runtime_version": version.value(),
        "endpoints": [format!("{host}:{port}")],
        "symptoms": [],
        "recoverable": true,
    })
}

fn null_if_empty(text: &str) -> Value {
    if text.is_empty() {
        Value::Null
    } else {
        text.into()
    }
}

fn table(described: &[Value], unreachable: &[String]) -> String {
    let row = |tpu: &Value| COLUMNS.iter().map(|(_, field)| cell(&tpu[field])).collect();
    let header = COLUMNS.map(|(header, _)| header);
    let mut table = plain_table(&header, described.iter().map(row));
    for zone in unreachable {
        table.extend(["unreachable, so not listed: ", &text::printable(zone), "\n"]);
    }
    table
}

fn cell(value: &Value) -> String {
    match value {
        Value::Array(items) if !items.is_empty() => {
            // An item is an endpoint, or a symptom with a type.
            let names = items
                .iter()
                .filter_map(|item| item.as_str().or(item["type"].as_str()));
            names.collect::<Vec<_>>().join(",")
        }
        Value::Bool(true) => "yes".into(),
        Value::Bool(false) => "no".into(),
        Value::String(text) => text.clone(),
        _ => "-".into(),
    }
}
