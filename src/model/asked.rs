//! A fact that the user asks about, and what each node replies.

use super::catalog::workload::NVIDIA_SMI_STATUS;
use super::{Fact, Facts, Key, Node, Scope, Topic, Topics, Workload, catalog, roll_up};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AskedFact {
    pub key: Key,
    /// A few keys, such as `nccl.version`, name a fact of hosts and one of workloads.
    scopes: Vec<Scope>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reply {
    Value {
        value: String,
        is_predicted: bool,
    },
    Absent,
    /// It is a fact of workloads, and the node runs none.
    NoWorkload,
    Unknown(String),
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NoSuchFact(String);

impl AskedFact {
    pub fn parse(written: &str) -> Result<Self, NoSuchFact> {
        const SCOPES: [Scope; 2] = [Scope::Host, Scope::Workload];
        let written = written.trim();
        if is_only_of_devices(written) {
            let (key, scopes) = (Key::stored(written), vec![Scope::Host]);
            return Ok(Self { key, scopes });
        }
        let in_scope = |scope| Some((catalog::canonical(scope, written)?, scope));
        let (mut keys, scopes): (Vec<Key>, _) = SCOPES.into_iter().filter_map(in_scope).unzip();
        let no_such_fact = || NoSuchFact(catalog::why_no_fact(written, &SCOPES));
        let key = keys.pop().ok_or_else(no_such_fact)?;
        Ok(Self { key, scopes })
    }

    /// Settles which fact is meant by a key that names two.
    pub fn prefer(&mut self, scope: Scope) {
        if self.scopes.contains(&scope) {
            self.scopes = vec![scope];
        }
    }

    pub fn is_of_workloads(&self) -> bool {
        self.scopes.contains(&Scope::Workload)
    }

    /// The parts of the probe that tell it.
    pub fn topics(&self) -> Topics {
        let mut topics = Topics::none();
        for scope in &self.scopes {
            let row = match catalog::device_row(&self.key) {
                Some(row) if is_only_of_devices(&self.key) => *row,
                _ => catalog::row(*scope, &self.key),
            };
            topics = match (scope, row.topic) {
                (Scope::Host, topic) => topics.with(topic),
                (_, _) if self.key == *NVIDIA_SMI_STATUS => {
                    topics.with([Topic::Workloads, Topic::Driver])
                }
                (_, None | Some(Topic::Workloads)) => topics.with([Topic::Workloads]),
                // A rank's way to the network, and its devices, follow from much of the host.
                (_, Some(_)) => topics.with(Topics::default().without(Topic::Counters).iter()),
            };
        }
        topics
    }

    /// `workload` is one of those that [`speakers`] gives.
    pub fn reply(&self, node: &Node, workload: Option<&Workload>) -> Reply {
        if self.is_of_workloads() {
            match (workload, &node.workloads_unknown) {
                (Some(workload), _) => return Reply::of(workload.facts.get(&self.key), node),
                (None, Some(reason)) => return Reply::Unknown(reason.clone()),
                (None, None) if !self.scopes.contains(&Scope::Host) => return Reply::NoWorkload,
                (None, None) => {}
            }
        }
        if !is_only_of_devices(&self.key) {
            return Reply::of(&node.fact(&self.key), node);
        }
        let of_devices = roll_up::of_devices(node.devices.iter(), &self.key, "");
        match node.errors.first() {
            Some(error) if of_devices.is_absent() => Reply::Unknown(error.clone()),
            _ => Reply::of(&of_devices, node),
        }
    }
}

fn is_only_of_devices(key: &str) -> bool {
    catalog::device_row(key).is_some() && catalog::fixed_row(Scope::Host, key).is_none()
}

/// Those who reply for a node: each of its workloads, and the node itself where it has none, or may
/// have others.
pub fn speakers(node: &Node) -> impl Iterator<Item = Option<&Workload>> {
    let speaks_itself = node.workloads.is_empty() || node.workloads_unknown.is_some();
    let workloads = node.workloads.iter().map(Some);
    workloads.chain(speaks_itself.then_some(None))
}

impl Reply {
    fn of(fact: &Fact, node: &Node) -> Self {
        match fact {
            Fact::Present {
                value, predicted, ..
            } => Self::Value {
                value: value.clone(),
                is_predicted: *predicted,
            },
            Fact::Absent { .. } => Self::Absent,
            Fact::Unknown { reason, .. } if reason == Facts::NOT_COLLECTED => {
                let cause = node.skipped.as_ref().or(node.errors.first());
                Self::Unknown(cause.unwrap_or(reason).clone())
            }
            Fact::Unknown { reason, .. } => Self::Unknown(reason.clone()),
        }
    }
}
