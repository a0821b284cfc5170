//! `sinfo`'s rows as nodes.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::config::Config;
use super::gres::{gpus_in, has_mig_slices};
use crate::model::catalog::host;
use crate::model::{Access, Fact, Facts, Node, Orchestrator, SlurmAccess, Target, machine_type};

pub const FIELDS: &[&str] = &[
    "NodeList",
    "NodeAddr",
    "PartitionName",
    "StateComplete",
    "Gres",
    "GresUsed",
    "Features",
    "Reason",
];
const BUSY: &[&str] = &["allocated", "mixed", "completing"];
const ASLEEP: &[&str] = &["powered_down", "powering_down", "powering_up", "future"];
const DRAINED: &[&str] = &[
    "drain",
    "drained",
    "draining",
    "fail",
    "maintenance",
    "invalid_reg",
];

pub struct SlurmNode {
    pub name: String,
    pub partitions: Vec<String>,
    /// By its GRES, so 0 where the site sets none.
    pub gpus: u64,
    pub gpus_in_use: u64,
    pub is_of_an_accelerator_type: bool,
    machine_type: Option<String>,
    address: String,
    state: String,
    gres: String,
    features: String,
    reason: String,
}

/// Each node once, though `sinfo` has a row for each of its partitions.
pub fn parse(sinfo: &[Vec<&str>], config: &Config, known_types: &[String]) -> Vec<SlurmNode> {
    let mut nodes: BTreeMap<&str, SlurmNode> = BTreeMap::new();
    for row in sinfo {
        let [
            name,
            address,
            partition,
            state,
            gres,
            used,
            features,
            reason,
        ] = row[..]
        else {
            continue;
        };
        let node = nodes.entry(name).or_insert_with(|| {
            let instance_type = config.instance_types.get(name).map(String::as_str);
            let machine_type = instance_type.or_else(|| type_in_features(features, known_types));
            SlurmNode {
                name: name.into(),
                partitions: Vec::new(),
                gpus: gpus_in(gres),
                gpus_in_use: gpus_in(used),
                is_of_an_accelerator_type: machine_type.is_some_and(|name| {
                    is_known_type(name, known_types) || looks_like_a_type(name)
                }),
                machine_type: machine_type.map(Into::into),
                address: address.into(),
                state: state.to_lowercase(),
                gres: gres.into(),
                features: features.into(),
                reason: reason.into(),
            }
        });
        node.partitions.push(partition.into());
    }
    nodes.into_values().collect()
}

/// The feature that names a machine type, or else the node's only feature.
fn type_in_features<'a>(features: &'a str, known_types: &[String]) -> Option<&'a str> {
    let features: Vec<&str> = features
        .split(',')
        .filter(|feature| !matches!(*feature, "" | "(null)"))
        .collect();
    if let [only] = features[..] {
        return Some(only);
    }
    let known = features
        .iter()
        .find(|feature| is_known_type(feature, known_types));
    known
        .or_else(|| features.iter().find(|feature| looks_like_a_type(feature)))
        .copied()
}

fn is_known_type(name: &str, known_types: &[String]) -> bool {
    known_types
        .iter()
        .any(|known| machine_type::matches(known, name))
}

fn looks_like_a_type(name: &str) -> bool {
    let lowercase = name.to_lowercase();
    machine_type::has_accelerators(name)
        || ["dgx", "hgx"].iter().any(|line| lowercase.contains(line))
}

impl SlurmNode {
    pub fn is_in(&self, partitions: &str) -> bool {
        partitions
            .split(',')
            .any(|wanted| self.partitions.iter().any(|own| own == wanted))
    }

    fn has(&self, flag: &str) -> bool {
        self.state
            .split('+')
            .any(|own| own.trim_end_matches('*') == flag)
    }

    /// Forgets the node's partitions that are not in this list.
    pub fn keep_partitions(&mut self, partitions: &str) {
        self.partitions
            .retain(|own| partitions.split(',').any(|wanted| own == wanted));
    }

    pub fn is_busy(&self) -> bool {
        self.gpus_in_use > 0 || BUSY.iter().any(|flag| self.has(flag))
    }

    pub fn takes_jobs(&self) -> bool {
        self.has("idle") && !self.is_drained() && !self.has("reserved") && !self.has("planned")
    }

    pub fn responds(&self) -> bool {
        let is_silent = self.has("not_responding") || self.state.contains('*');
        !is_silent && !self.has("down") && !self.has("unknown")
    }

    fn is_drained(&self) -> bool {
        DRAINED.iter().any(|flag| self.has(flag))
    }

    fn reason(&self) -> Option<&str> {
        match self.reason.as_str() {
            "" | "none" | "(null)" => None,
            reason => Some(reason),
        }
    }

    /// The type in a GRES such as `gpu:h100:8(S:0-1)`.
    fn gpu_type(&self) -> Option<&str> {
        self.gres.split(',').find_map(|entry| {
            let without_sockets = entry.strip_prefix("gpu:")?.split('(').next()?;
            let (name, _count) = without_sockets.split_once(':')?;
            Some(name)
        })
    }

    fn facts(&self) -> Facts {
        const SOURCE: &str = "sinfo";
        // The number of MIG slices is not that of the GPUs.
        let advertised = if self.gpus == 0 || has_mig_slices(&self.gres) {
            Fact::absent(SOURCE)
        } else {
            Fact::present(self.gpus.to_string(), SOURCE)
        };
        Facts::from_iter([
            (host::GPU_ADVERTISED, advertised),
            (
                host::NODE_READY,
                Fact::present(self.responds().to_string(), SOURCE),
            ),
            (
                host::NODE_CORDONED,
                Fact::present(self.is_drained().to_string(), SOURCE),
            ),
            (host::NODE_STATE, Fact::present(&self.state, SOURCE)),
            (host::NODE_REASON, Fact::found(self.reason(), SOURCE)),
        ])
    }

    fn warning(&self) -> Option<String> {
        if self.responds() {
            return None;
        }
        Some(match self.reason() {
            Some(reason) => format!("Slurm has it {} ({reason})", self.state),
            None => format!("Slurm has it {}", self.state),
        })
    }

    /// A feature such as "ib" can span different GPUs, whose nodes are no peers. Without GRES, only the
    /// partitions tell one kind of node from another.
    fn pool(&self) -> Option<String> {
        if self.gpus == 0 && !self.is_of_an_accelerator_type {
            return Some(self.partitions.join(","));
        }
        self.gpu_type().map(Into::into)
    }

    pub fn target(&self, access: SlurmAccess) -> Target {
        let asleep = ASLEEP.iter().find(|flag| self.has(flag));
        let labels = self
            .features
            .split(',')
            .map(|it| (it.into(), "true".into()));
        Target {
            node: Node {
                name: self.name.clone(),
                machine_type: self.machine_type.clone(),
                pool: self.pool(),
                orchestrator: Orchestrator::Slurm,
                skipped: asleep.map(|flag| format!("Slurm has it {}", flag.replace('_', " "))),
                facts: self.facts(),
                ..Node::default()
            },
            access: Access {
                address: (self.address != self.name).then(|| self.address.clone()),
                warning: self.warning(),
                slurm: Some(access),
                ..Access::default()
            },
            labels: Some(Arc::new(labels.collect())),
        }
    }
}
