//! Events, and the counters that devices and workloads carry.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model;

/// A line of the kernel's log, or a burst of such lines.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Event {
    /// When its last line was logged.
    at: Timestamp,
    /// Such as `xid`, `sxid`, `pcie`, `mlx5`, `oom` or `nfs`.
    kind: String,
    /// A bus address, a disk or a server.
    #[serde(default)]
    device: Option<String>,
    /// Its first line.
    text: String,
    #[serde(default)]
    lines: u32,
}

impl Event {
    pub fn of(event: &model::Event) -> Self {
        let model::Event {
            at,
            kind,
            device,
            text,
            lines,
        } = event.clone();
        Self {
            at,
            kind,
            device,
            text,
            lines,
        }
    }

    pub fn read(self) -> model::Event {
        let Self {
            at,
            kind,
            device,
            text,
            lines,
        } = self;
        model::Event {
            at,
            kind,
            device,
            text,
            lines: lines.max(1),
        }
    }
}

/// A stored number of seconds. One that no clock could give counts as none.
pub fn duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}

pub type Counters = BTreeMap<String, i64>;

/// Those of one device or workload: the latest, and those of the read before.
pub fn counters(vitals: &model::Vitals, owner: &str) -> (Counters, Counters) {
    let of = |sample: &model::vitals::Sample| {
        let counters = sample
            .get(owner)
            .into_iter()
            .flat_map(model::Counters::iter);
        counters.map(|(name, value)| (name.into(), value)).collect()
    };
    let earlier = vitals.earlier.as_ref().map(|(sample, _)| of(sample));
    (of(&vitals.latest), earlier.unwrap_or_default())
}

pub fn read_counters(
    vitals: &mut model::Vitals,
    owner: &str,
    (latest, earlier): (&Counters, &Counters),
) {
    for (name, value) in latest {
        vitals.set(owner, name, *value);
    }
    if let Some((sample, _)) = &mut vitals.earlier {
        for (name, value) in earlier {
            sample.entry(owner.into()).or_default().set(name, *value);
        }
    }
}
