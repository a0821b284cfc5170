//! Cluster Health Scanner's `qualified_versions.json`, read as a golden.

use serde_json::{Map, Value};

use super::parse::Parsed;
use super::{Block, Expectation, Layer, Test};
use crate::model::{Scope, Severity, catalog, text};

const HOST_KEYS: [(&str, &str); 5] = [
    ("cosVersion", "os.build"),
    ("cudaVersion", "driver.cuda"),
    ("gpuDriverVersion", "driver.version"),
    ("ncclVersion", "nccl.version"),
    ("ncclPluginVersion", "nccl.plugin_abi"),
];
const SETTINGS: &str = "ncclConfigs";

pub fn parse(origin: &str, text: String, machine_type: Option<&str>) -> Result<Parsed, String> {
    let document: Value = serde_json::from_str(&text).map_err(|error| {
        format!(
            "{origin}:{}: it is not valid JSON: {error}; fetch the file again",
            error.line()
        )
    })?;
    let refuse = |near: &str, message: String| {
        let line = text
            .lines()
            .position(|line| line.contains(near))
            .unwrap_or(0)
            + 1;
        format!("{origin}:{line}: {message}")
    };
    let is_active = |entry: &&Map<String, Value>| {
        entry
            .get("status")
            .and_then(Value::as_str)
            .is_some_and(|status| status.trim().eq_ignore_ascii_case("ACTIVE"))
    };
    let entries = document["version"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_object);
    let Some(active) = entries.into_iter().find(is_active) else {
        return Err(refuse("version", "its \"version\" list has no entry whose status is ACTIVE; a JSON golden must be Cluster Health Scanner's qualified_versions.json".into()));
    };
    let blocks = read_entry(active).map_err(|(key, message)| refuse(&key, message))?;
    let Some(machine_type) = machine_type else {
        return Err(format!(
            "{origin} does not say which machine type it is for; name it, as in `goldiff a3-megagpu-8g --golden {origin}`"
        ));
    };
    let layer = Layer {
        origin: origin.into(),
        text,
        blocks,
        ignores: Vec::new(),
    };
    Ok(Parsed {
        machine_types: vec![machine_type.into()],
        extends: None,
        layer,
    })
}

/// An error is the text to point at, and the message.
fn read_entry(entry: &Map<String, Value>) -> Result<Vec<Block>, (String, String)> {
    let known = HOST_KEYS
        .map(|(name, _)| name)
        .into_iter()
        .chain([SETTINGS]);
    // The file is Google's and may grow, so only a slip of a key that we know is refused.
    for key in entry.keys() {
        if let Some(meant) = text::nearest(key, known.clone()).filter(|meant| {
            meant != key && strsim::osa_distance(&key.to_lowercase(), &meant.to_lowercase()) <= 2
        }) {
            return Err((
                key.clone(),
                format!("{key:?} is no known key; did you mean {meant:?}?"),
            ));
        }
    }
    let mut always = Block::default();
    let mut in_jobs = Block {
        conditions: vec![
            expect(
                Scope::Workload,
                "job.nodes",
                Test {
                    min: Some("2".into()),
                    ..Test::default()
                },
            ),
            expect(Scope::Workload, "nccl.version", Test::default()),
        ],
        expectations: Vec::new(),
    };
    for (name, key) in HOST_KEYS {
        let value = match entry.get(name) {
            None | Some(Value::Null) => continue,
            Some(Value::String(value)) => value
                .trim()
                .trim_start_matches("ncclNetPlugin_v")
                .to_owned(),
            Some(Value::Number(number)) if number.is_u64() => number.to_string(),
            Some(other) => {
                return Err((
                    other.to_string(),
                    format!("{name} is {other}, not a string; put it in quotes"),
                ));
            }
        };
        if key.starts_with("nccl.") {
            in_jobs
                .expectations
                .push(expect(Scope::Workload, key, Test::equals(&value)));
        }
        always
            .expectations
            .push(expect(Scope::Host, key, Test::equals(value)));
    }
    let settings = entry.get(SETTINGS).map_or(&[][..], |list| {
        list.as_array()
            .map_or(std::slice::from_ref(list), Vec::as_slice)
    });
    for setting in settings {
        let parsed = setting.as_str().and_then(|setting| setting.split_once('='));
        let Some((key, value)) = parsed
            .and_then(|(name, value)| Some((catalog::family_key(&format!("env.{name}"))?, value)))
        else {
            return Err((
                setting.to_string(),
                format!("{setting} in {SETTINGS} is no setting; write it as \"NCCL_PROTO=Simple\""),
            ));
        };
        always
            .expectations
            .push(expect(Scope::Workload, &key, Test::equals(value)));
    }
    if always.expectations.is_empty() {
        return Err((
            "ACTIVE".into(),
            "the ACTIVE entry holds no version or setting; add one, as \"gpuDriverVersion\"".into(),
        ));
    }
    Ok(vec![always, in_jobs])
}

fn expect(scope: Scope, key: &str, test: Test) -> Expectation {
    Expectation {
        scope,
        key: key.into(),
        test,
        severity: Severity::Error,
        why: None,
        source: None,
    }
}
