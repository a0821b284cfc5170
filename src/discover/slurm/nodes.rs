//! `sinfo`'s rows as nodes.

use std::collections::{BTreeMap, HashMap};

use super::gpus_in;
use super::queue::Queue;
use crate::model::{Access, Fact, Facts, Node, SlurmAccess, Target, machine_type};

/// A colon without a width means no limit. The reason comes last, since it may hold a `|`.
pub const ARGUMENTS: &[&str] = &[
    "-h",
    "-a",
    "-N",
    "-O",
    "NodeList:|,NodeAddr:|,NodeHost:|,PartitionName:|,StateComplete:|,Gres:|,GresUsed:|,Features:|,Reason:",
];
const ASLEEP: &[&str] = &["powered_down", "powering_down", "powering_up", "future"];

pub struct Row {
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
pub fn parse(sinfo: &str) -> Vec<Row> {
    let mut rows: BTreeMap<&str, Row> = BTreeMap::new();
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
            let (address, state, gres, features, reason) = (
                address.into(),
                state.to_lowercase(),
                gres.into(),
                features.into(),
                reason.into(),
            );
            let row = rows.entry(name).or_insert(Row {
                name: name.into(),
                partitions: Vec::new(),
                gpus,
                address,
                state,
                gres,
                features,
                reason,
            });
            row.partitions.push(partition.into());
        }
    }
    rows.into_values().collect()
}

/// Where the site sets it, from Slurm 23.11. Other values of `scontrol` have spaces, but these two cannot.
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

impl Row {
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

    /// The feature that names a machine type. Failing that, the only one there is.
    fn type_in_features(&self, known_types: &[String]) -> Option<&str> {
        let features: Vec<&str> = self
            .features
            .split(',')
            .filter(|feature| !matches!(*feature, "" | "(null)"))
            .collect();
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
            .or(features.first().filter(|_| features.len() == 1))
            .copied()
    }

    pub fn target(
        &self,
        instance_type: Option<&str>,
        known_types: &[String],
        queue: &Queue,
    ) -> Target {
        let responds = !self.has("not_responding")
            && !self.has("down")
            && !self.has("unknown")
            && !self.state.contains('*');
        let is_drained = [
            "drain",
            "drained",
            "draining",
            "fail",
            "maintenance",
            "invalid_reg",
        ]
        .iter()
        .any(|flag| self.has(flag));
        let reason =
            Some(self.reason.as_str()).filter(|reason| !matches!(*reason, "" | "none" | "(null)"));
        let facts = Facts::from_iter([
            (
                "gpu.advertised",
                Fact::found(
                    Some(self.gpus.to_string()).filter(|_| !self.gres.contains("gb:")),
                    "sinfo",
                ),
            ),
            ("node.ready", Fact::present(responds.to_string(), "sinfo")),
            (
                "node.cordoned",
                Fact::present(is_drained.to_string(), "sinfo"),
            ),
            ("node.state", Fact::present(&self.state, "sinfo")),
            ("node.reason", Fact::found(reason, "sinfo")),
        ]);
        let (jobs, holder) = queue.on(&self.name);
        let takes_jobs =
            self.has("idle") && !is_drained && !self.has("reserved") && !self.has("planned");
        // A feature such as "ib" can span different GPUs, which are then no peers.
        let gpu_type = self
            .gres
            .split(',')
            .find_map(|entry| {
                entry
                    .strip_prefix("gpu:")?
                    .split('(')
                    .next()?
                    .split_once(':')
            })
            .map(|(name, _)| name.to_owned());
        Target {
            node: Node {
                name: self.name.clone(),
                machine_type: instance_type
                    .or_else(|| self.type_in_features(known_types))
                    .map(Into::into),
                pool: gpu_type,
                orchestrator: crate::model::Orchestrator::Slurm,
                skipped: ASLEEP
                    .iter()
                    .find(|flag| self.has(flag))
                    .map(|flag| format!("Slurm has it {}", flag.replace('_', " "))),
                facts,
                ..Node::default()
            },
            access: Access {
                address: Some(self.address.clone()).filter(|address| *address != self.name),
                warning: (!responds).then(|| {
                    format!(
                        "Slurm has it {}{}",
                        self.state,
                        reason
                            .map(|reason| format!(" ({reason})"))
                            .unwrap_or_default()
                    )
                }),
                slurm: Some(SlurmAccess {
                    jobs,
                    holder,
                    partition: self.partitions.first().cloned().unwrap_or_default(),
                    takes_jobs,
                    responds,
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
            .map(|row| row.target(None, &[], &Queue::default()))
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
