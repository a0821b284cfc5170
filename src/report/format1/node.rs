//! A node, and the list of them.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::device::{self, Device};
use super::facts::{Facts, Verdicts, verdicts};
use super::optional::{added_later, is_default};
use super::vitals::{Event, duration};
use super::words::Status;
use super::workload::Workload;
use crate::model::{self, Orchestrator, SharedFacts};

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Node<'a> {
    name: String,
    #[serde(default)]
    machine_type: Option<String>,
    /// Its node pool or TPU slice: hosts are peers only within one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pool: Option<String>,
    /// The source that listed it.
    #[serde(default)]
    orchestrator: Cow<'a, str>,
    #[serde(skip_deserializing)]
    status: Status,
    #[serde(skip_deserializing)]
    complete: bool,
    /// Why it was left alone, such as being powered down.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    skipped: Option<String>,
    /// Its first answer is still to come.
    #[serde(skip_deserializing, skip_serializing_if = "is_default")]
    reading: bool,
    #[serde(default)]
    read_at: Option<Timestamp>,
    /// What went wrong while it was read.
    #[serde(default)]
    errors: Vec<String>,
    /// Why it is incomplete.
    #[serde(skip_deserializing, skip_serializing_if = "<[String]>::is_empty")]
    incomplete: &'a [String],
    #[serde(default)]
    facts: Facts,
    #[serde(skip_deserializing, skip_serializing_if = "Verdicts::is_empty")]
    verdicts: Verdicts<'a>,
    #[serde(default)]
    #[schemars(skip_serializing_if = "added_later")]
    devices: Vec<Device<'a>>,
    /// From the kernel's log, the oldest first.
    #[serde(default)]
    #[schemars(skip_serializing_if = "added_later")]
    events: Vec<Event>,
    /// The seconds since its boot, when it was read.
    #[serde(default, skip_serializing_if = "is_default")]
    uptime: f64,
    /// The seconds between the earlier counters and the latest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    sampled_over: Option<f64>,
    #[serde(default)]
    workloads: Vec<Workload<'a>>,
    /// Why it may run workloads that are not listed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    workloads_unknown: Option<String>,
    /// The jobs on it that `--job` leaves out. Draining the node would hit them too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    other_jobs: Vec<OtherJob>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct OtherJob {
    id: String,
    user: Option<String>,
}

impl OtherJob {
    fn of(bystander: &model::Bystander) -> Self {
        Self {
            id: bystander.job.to_string(),
            user: bystander.user.clone(),
        }
    }

    fn read(self) -> model::Bystander {
        model::Bystander {
            job: model::JobId::stored(self.id),
            user: self.user,
        }
    }
}

impl<'a> Node<'a> {
    fn of(node: &'a model::JudgedNode) -> Self {
        let device = |(index, device)| Device::of(device, node.device_verdicts.get(index), node);
        Self {
            name: node.name.clone(),
            machine_type: node.machine_type.clone(),
            pool: node.pool.clone(),
            orchestrator: node.orchestrator.name().into(),
            status: node.status.into(),
            complete: node.is_complete(),
            skipped: node.skipped.clone(),
            reading: node.reading,
            read_at: node.read_at,
            errors: node.errors.clone(),
            incomplete: &node.incomplete,
            facts: Facts(node.facts.clone()),
            verdicts: verdicts(&node.verdicts),
            devices: node.devices.iter().enumerate().map(device).collect(),
            events: node.vitals.events.iter().map(Event::of).collect(),
            uptime: node.vitals.uptime.as_secs_f64(),
            sampled_over: node.vitals.interval().map(|it| it.as_secs_f64()),
            workloads: node
                .workloads
                .iter()
                .map(|it| Workload::of(it, &node.vitals))
                .collect(),
            workloads_unknown: node.workloads_unknown.clone(),
            other_jobs: node.bystanders.iter().map(OtherJob::of).collect(),
        }
    }

    fn read(self, last_host: &mut LastHost, shared: &mut SharedFacts) -> model::Node {
        let interval = self
            .sampled_over
            .and_then(|it| Duration::try_from_secs_f64(it).ok());
        let mut vitals = model::Vitals {
            events: self.events.into_iter().map(Event::read).collect(),
            uptime: duration(self.uptime),
            earlier: interval.map(|it| (model::vitals::Sample::new(), it)),
            ..model::Vitals::default()
        };
        for device in &self.devices {
            device.read_counters(&mut vitals);
        }
        let workloads = self
            .workloads
            .into_iter()
            .map(|it| it.read(&mut vitals, shared))
            .collect();
        let stored = Host {
            facts: self.facts.0,
            devices: self.devices.into_iter().filter_map(Device::read).collect(),
        };
        let Host { facts, devices } = last_host.complete(stored, shared);
        model::Node {
            name: self.name,
            machine_type: self.machine_type,
            pool: self.pool,
            orchestrator: Orchestrator::stored(&self.orchestrator),
            skipped: self.skipped,
            reading: false,
            read_at: self.read_at,
            errors: self.errors,
            devices,
            facts,
            vitals: vitals.into(),
            workloads,
            workloads_unknown: self.workloads_unknown,
            bystanders: self.other_jobs.into_iter().map(OtherJob::read).collect(),
        }
    }
}

/// The part of a node that equal hosts share.
#[derive(Clone, Default, PartialEq)]
struct Host {
    facts: model::Facts,
    devices: Arc<[model::Device]>,
}

/// Most hosts are stored just like the one before them, and need not be completed again.
#[derive(Default)]
struct LastHost {
    stored: Host,
    completed: Host,
}

impl LastHost {
    fn complete(&mut self, stored: Host, shared: &mut SharedFacts) -> Host {
        if stored != self.stored {
            let mut host = Host {
                facts: stored.facts.clone(),
                devices: device::completed(&stored.devices, &stored.facts).into(),
            };
            shared.share(&mut host.facts);
            shared.share_devices(&mut host.devices);
            (self.stored, self.completed) = (stored, host);
        }
        self.completed.clone()
    }
}

/// Each node is converted as it is written or read, so that a large fleet is never held twice.
pub enum Nodes<'a> {
    ToWrite(&'a [model::JudgedNode]),
    Read(Vec<model::Node>),
}

impl Nodes<'_> {
    pub fn read(self) -> Vec<model::Node> {
        match self {
            Self::ToWrite(nodes) => nodes.iter().map(|node| model::Node::clone(node)).collect(),
            Self::Read(nodes) => nodes,
        }
    }
}

impl Serialize for Nodes<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::ToWrite(nodes) => serializer.collect_seq(nodes.iter().map(Node::of)),
            Self::Read(_) => Err(serde::ser::Error::custom(
                "nodes are written only once they are judged",
            )),
        }
    }
}

impl<'de> Deserialize<'de> for Nodes<'_> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(SharingFacts).map(Self::Read)
    }
}

struct SharingFacts;

impl<'de> Visitor<'de> for SharingFacts {
    type Value = Vec<model::Node>;

    fn expecting(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str("a list of nodes")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let (mut last_host, mut shared) = (LastHost::default(), SharedFacts::default());
        let mut nodes = Vec::new();
        while let Some(stored) = list.next_element::<Node>()? {
            nodes.push(stored.read(&mut last_host, &mut shared));
        }
        Ok(nodes)
    }
}
