//! Cluster Health Scanner's `qualified_versions.json`, read as a golden.

use serde_json::{Map, Value};

use super::error::{Error, FileLine};
use super::layer::{Block, Expectation, Layer};
use super::parse::Parsed;
use super::test::Test;
use crate::model::catalog::{self, host, workload};
use crate::model::{Family, Key, Scope, Severity, text};

/// Each field of an entry, the host's fact that it sets, and the fact that it sets in jobs, if any.
const FIELDS: [(&str, &Key, Option<&Key>); 5] = [
    ("cosVersion", host::OS_BUILD, None),
    ("cudaVersion", host::DRIVER_CUDA, None),
    ("gpuDriverVersion", host::DRIVER_VERSION, None),
    (
        "ncclVersion",
        host::NCCL_VERSION,
        Some(workload::NCCL_VERSION),
    ),
    (
        "ncclPluginVersion",
        host::NCCL_PLUGIN_ABI,
        Some(workload::NCCL_PLUGIN_ABI),
    ),
];
const SETTINGS: &str = "ncclConfigs";

/// Something in the ACTIVE entry that is not understood.
struct BadEntry {
    /// Text of the line to point at, since parsed JSON keeps no positions.
    near: String,
    message: String,
}

pub fn parse(origin: &str, text: String, machine_type: Option<&str>) -> Result<Parsed, Error> {
    let document: Value = serde_json::from_str(&text).map_err(|cause| Error::NotJson {
        at: FileLine::new(origin, cause.line()),
        cause,
    })?;
    let refuse = |near: &str, message: String| {
        let line = text
            .lines()
            .position(|line| line.contains(near))
            .unwrap_or(0)
            + 1;
        Error::Invalid {
            at: FileLine::new(origin, line),
            message,
        }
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
    let blocks = read_entry(active).map_err(|bad| refuse(&bad.near, bad.message))?;
    let Some(machine_type) = machine_type else {
        return Err(Error::NoMachineTypeGiven(origin.into()));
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

fn read_entry(entry: &Map<String, Value>) -> Result<Vec<Block>, BadEntry> {
    let known = FIELDS.map(|(name, ..)| name).into_iter().chain([SETTINGS]);
    // The file is Google's and may grow, so only a slip of a key that we know is refused.
    for key in entry.keys() {
        if let Some(meant) = text::nearest(key, known.clone()).filter(|meant| {
            meant != key && strsim::osa_distance(&key.to_lowercase(), &meant.to_lowercase()) <= 2
        }) {
            return Err(BadEntry {
                near: key.clone(),
                message: format!("{key:?} is no known key; did you mean {meant:?}?"),
            });
        }
    }
    let mut always = Block::default();
    let mut in_jobs = Block {
        conditions: vec![
            expect(
                Scope::Workload,
                workload::JOB_NODES,
                Test {
                    min: Some("2".into()),
                    ..Test::default()
                },
            ),
            expect(Scope::Workload, workload::NCCL_VERSION, Test::default()),
        ],
        expectations: Vec::new(),
    };
    for (name, host_key, job_key) in FIELDS {
        let value = match entry.get(name) {
            None | Some(Value::Null) => continue,
            Some(Value::String(value)) => value
                .trim()
                .trim_start_matches("ncclNetPlugin_v")
                .to_owned(),
            Some(Value::Number(number)) if number.is_u64() => number.to_string(),
            Some(other) => {
                return Err(BadEntry {
                    near: other.to_string(),
                    message: format!("{name} is {other}, not a string; put it in quotes"),
                });
            }
        };
        if let Some(key) = job_key {
            in_jobs
                .expectations
                .push(expect(Scope::Workload, key, Test::equals(&value)));
        }
        always
            .expectations
            .push(expect(Scope::Host, host_key, Test::equals(value)));
    }
    let settings = entry.get(SETTINGS).map_or(&[][..], |list| {
        list.as_array()
            .map_or(std::slice::from_ref(list), Vec::as_slice)
    });
    for setting in settings {
        let parsed = setting.as_str().and_then(|setting| setting.split_once('='));
        let Some((key, value)) = parsed.and_then(|(name, value)| {
            Some((catalog::family_key(&Family::Variable.key(name))?, value))
        }) else {
            return Err(BadEntry {
                near: setting.to_string(),
                message: format!(
                    "{setting} in {SETTINGS} is no setting; write it as \"NCCL_PROTO=Simple\""
                ),
            });
        };
        always
            .expectations
            .push(expect(Scope::Workload, &key, Test::equals(value)));
    }
    if always.expectations.is_empty() {
        return Err(BadEntry {
            near: "ACTIVE".into(),
            message:
                "the ACTIVE entry holds no version or setting; add one, as \"gpuDriverVersion\""
                    .into(),
        });
    }
    Ok(vec![always, in_jobs])
}

fn expect(scope: Scope, key: &Key, test: Test) -> Expectation {
    Expectation {
        scope,
        key: key.clone(),
        test,
        severity: Severity::Error,
        why: None,
        source: None,
    }
}
