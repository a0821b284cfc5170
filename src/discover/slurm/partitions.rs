//! Which partitions to ask for an idle node, and in what order.

use std::collections::HashMap;

pub const ARGUMENTS: &[&str] = &["--all", "--oneliner", "show", "partitions"];

/// The settings of each partition, by its name.
pub struct Partitions<'a>(HashMap<&'a str, HashMap<&'a str, &'a str>>);

impl<'a> Partitions<'a> {
    pub fn parse(scontrol: &'a str) -> Self {
        let described = scontrol.lines().filter_map(|line| {
            let words = line.split_whitespace();
            let settings: HashMap<&str, &str> =
                words.filter_map(|word| word.split_once('=')).collect();
            Some((*settings.get("PartitionName")?, settings))
        });
        Self(described.collect())
    }

    /// Those of `names` that start jobs, with the likeliest to accept one first. Only Slurm knows who
    /// may use a restricted partition, so those are kept, after the open ones.
    pub fn in_order(&self, names: &[String]) -> Vec<String> {
        let is_up = |name: &&String| !self.is_not(name, "State", "UP");
        let mut usable: Vec<String> = names.iter().filter(is_up).cloned().collect();
        usable.sort_by_cached_key(|name| {
            (
                self.is_not(name, "Hidden", "NO"),
                self.is_restricted(name),
                self.limits_size(name),
                self.is_not(name, "Default", "YES"),
                // A job of a higher tier may preempt others.
                self.number(name, "PriorityTier"),
            )
        });
        usable
    }

    fn is_restricted(&self, name: &str) -> bool {
        let open = [
            ("AllowGroups", "ALL"),
            ("RootOnly", "NO"),
            ("ReqResv", "NO"),
        ];
        open.iter()
            .any(|(setting, value)| self.is_not(name, setting, value))
    }

    /// Whether the partition refuses a job on all of its nodes, or on just one.
    fn limits_size(&self, name: &str) -> bool {
        let most = self.number(name, "MaxNodes").unwrap_or(u64::MAX);
        Some(most) < self.number(name, "TotalNodes") || self.number(name, "MinNodes") > Some(1)
    }

    fn setting(&self, name: &str, setting: &str) -> Option<&str> {
        self.0.get(name)?.get(setting).copied()
    }

    /// Whether the setting is known, and has another value.
    fn is_not(&self, name: &str, setting: &str, value: &str) -> bool {
        self.setting(name, setting).is_some_and(|own| own != value)
    }

    fn number(&self, name: &str, setting: &str) -> Option<u64> {
        self.setting(name, setting)?.parse().ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn open_partitions_come_first_and_one_that_is_down_is_left_out() {
        let scontrol = "\
PartitionName=admin AllowGroups=root Default=NO Hidden=YES State=UP
PartitionName=team AllowGroups=team Default=NO Hidden=NO State=UP
PartitionName=old AllowGroups=ALL Default=NO Hidden=NO State=DOWN
PartitionName=debug AllowGroups=ALL Default=NO Hidden=NO MaxNodes=1 TotalNodes=4 State=UP
PartitionName=urgent AllowGroups=ALL Default=NO Hidden=NO PriorityTier=9 State=UP
PartitionName=spot AllowGroups=ALL Default=NO Hidden=NO PriorityTier=1 State=UP
PartitionName=train AllowGroups=ALL Default=YES Hidden=NO MaxNodes=UNLIMITED PriorityTier=5 State=UP
";
        let names = ["admin", "team", "old", "debug", "urgent", "spot", "train"].map(String::from);
        assert_eq!(
            Partitions::parse(scontrol).in_order(&names),
            ["train", "spot", "urgent", "debug", "team", "admin"]
        );
        assert_eq!(Partitions::parse("").in_order(&names), names);
    }
}
