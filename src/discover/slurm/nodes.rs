//! `sinfo`'s rows as nodes.

use std::collections::{BTreeMap, HashMap};

use super::gres::gpus_in;
use crate::model::catalog::host;
use crate::model::{Access, Fact, Facts, Node, Orchestrator, SlurmAccess, Target, machine_type};

/// A colon without a width means no limit. The reason comes last, since it may hold a `|`.
pub const ARGUMENTS: &[&str] = &[
    "-h",
    "-a",
    "-N",
    "-O",
    "NodeList:|,NodeAddr:|,NodeHost:|,PartitionName:|,StateComplete:|,Gres:|,GresUsed:|,Features:|,Reason:",
];
const ASLEEP: &[&str] = &["powered_down", "powering_down", "powering_up", "future"];
const DRAINED: &[&str] = &[
    "drain",
    "drained",
    "draining",
    "fail",
    "maintenance",
    "invalid_reg",
];

#[derive(Debug, Default, PartialEq)]
pub struct JobsOnNode {
    /// The numbers of the jobs that run on the node.
    pub numbers: Vec<String>,
    /// The job whose allocation is best to join.
    pub holder: Option<String>,
}

pub struct SlurmNode {
    pub name: String,
    pub partitions: Vec<String>,
    pub gpus: u64,
    address: String,
    state: String,
    gres: String,
    features: String,
    reason: String,
}

/// Each node with a GPU once, though `sinfo` has a row for each of its partitions.
pub fn parse(sinfo: &str) -> Vec<SlurmNode> {
    let mut rows: BTreeMap<&str, SlurmNode> = BTreeMap::new();
    for line in sinfo.lines() {
        let fields: Vec<&str> = line.splitn(9, '|').map(str::trim).collect();
        let [
            name,
            address,
            _,
            partition,
            state,
            gres,
            _,
            features,
            reason,
        ] = fields[..]
        else {
            continue;
        };
        let gpus = gpus_in(gres);
        if gpus > 0 {
            let row = rows.entry(name).or_insert_with(|| SlurmNode {
                name: name.into(),
                partitions: Vec::new(),
                gpus,
                address: address.into(),
                state: state.to_lowercase(),
                gres: gres.into(),
                features: features.into(),
                reason: reason.into(),
            });
            row.partitions.push(partition.into());
        }
    }
    rows.into_values().collect()
}

/// Each node's instance type, where the site sets one (from Slurm 23.11). Other values in `scontrol`'s
/// output may hold spaces, but a node's name and its instance type cannot.
pub fn instance_types(described: &str) -> HashMap<&str, &str> {
    let records = described.split("NodeName=").skip(1);
    let typed = records.filter_map(|record| {
        let mut words = record.split_whitespace();
        Some((
            words.next()?,
            words.find_map(|word| word.strip_prefix("InstanceType="))?,
        ))
    });
    typed
        .filter(|(_, name)| !name.is_empty() && *name != "(null)")
        .collect()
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

    /// The feature that names a machine type, or else the node's only feature.
    fn type_in_features(&self, known_types: &[String]) -> Option<&str> {
        let features: Vec<&str> = self
            .features
            .split(',')
            .filter(|feature| !matches!(*feature, "" | "(null)"))
            .collect();
        if let [only] = features[..] {
            return Some(only);
        }
        let is_known = |feature: &&&str| {
            known_types
                .iter()
                .any(|known| machine_type::matches(known, feature))
        };
        let looks_like_one = |feature: &&&str| {
            machine_type::has_accelerators(feature)
                || ["dgx", "hgx"]
                    .iter()
                    .any(|line| feature.to_lowercase().contains(line))
        };
        features
            .iter()
            .find(is_known)
            .or(features.iter().find(looks_like_one))
            .copied()
    }

    fn responds(&self) -> bool {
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
        // MIG slices have types such as `1g.10gb`, and their number is not that of the GPUs.
        let advertised = if self.gres.contains("gb:") {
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

    pub fn target(
        &self,
        instance_type: Option<&str>,
        known_types: &[String],
        jobs: JobsOnNode,
    ) -> Target {
        let machine_type = instance_type.or_else(|| self.type_in_features(known_types));
        let asleep = ASLEEP.iter().find(|flag| self.has(flag));
        let takes_jobs =
            self.has("idle") && !self.is_drained() && !self.has("reserved") && !self.has("planned");
        Target {
            node: Node {
                name: self.name.clone(),
                machine_type: machine_type.map(Into::into),
                // A feature such as "ib" can span different GPUs, whose nodes are no peers.
                pool: self.gpu_type().map(Into::into),
                orchestrator: Orchestrator::Slurm,
                skipped: asleep.map(|flag| format!("Slurm has it {}", flag.replace('_', " "))),
                facts: self.facts(),
                ..Node::default()
            },
            access: Access {
                address: (self.address != self.name).then(|| self.address.clone()),
                warning: self.warning(),
                slurm: Some(SlurmAccess {
                    jobs: jobs.numbers,
                    holder: jobs.holder,
                    partition: self.partitions.first().cloned().unwrap_or_default(),
                    takes_jobs,
                    responds: self.responds(),
                }),
                ..Access::default()
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SINFO: &str = "\
g1|10.0.0.1|g1|train|idle|gpu:h100:8(S:0-1)|gpu:h100:0(IDX:N/A)|ib,p5.48xlarge|none
g1|10.0.0.1|g1|debug|idle|gpu:h100:8(S:0-1)|gpu:h100:0(IDX:N/A)|ib,p5.48xlarge|none
g2|g2|g2|train|idle+drain|gpu:8|gpu:0|(null)|xid 79 | ticket 12
g3|g3|g3|train|idle+cloud+powered_down|gpu:8|gpu:0|a,b|none
c1|c1|c1|train|idle|(null)|gpu:0|(null)|none
";

    fn targets() -> Vec<Target> {
        parse(SINFO)
            .iter()
            .map(|row| row.target(None, &[], JobsOnNode::default()))
            .collect()
    }

    #[test]
    fn each_gpu_node_is_listed_once_with_the_feature_that_names_its_type() {
        let targets = targets();
        let types: Vec<_> = targets
            .iter()
            .map(|target| {
                (
                    target.node.name.as_str(),
                    target.node.machine_type.as_deref(),
                )
            })
            .collect();
        assert_eq!(
            types,
            [("g1", Some("p5.48xlarge")), ("g2", None), ("g3", None)]
        );
        assert_eq!(targets[0].access.address.as_deref(), Some("10.0.0.1"));
    }

    #[test]
    fn a_drain_reason_is_whole_and_a_powered_down_node_is_skipped() {
        let targets = targets();
        assert_eq!(
            targets[1].node.facts.value("node.reason"),
            Some("xid 79 | ticket 12")
        );
        assert_eq!(targets[1].node.facts.value("node.cordoned"), Some("true"));
        assert_eq!(
            targets[2].node.skipped.as_deref(),
            Some("Slurm has it powered down")
        );
    }

    #[test]
    fn an_instance_type_is_found_among_values_with_spaces() {
        let described = "NodeName=g1 OS=Linux 5.10 #1 SMP\n\n InstanceId=i-1 InstanceType=p5.48xlarge\nNodeName=g2 Gres=gpu:2";
        assert_eq!(
            instance_types(described),
            HashMap::from([("g1", "p5.48xlarge")])
        );
    }
}
