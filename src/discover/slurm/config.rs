//! What `scontrol` tells of the cluster's configuration.

use std::collections::HashMap;

use super::command::call;
use crate::discover::options::Options;

/// These change only when the cluster is configured anew, so they are read once.
#[derive(Default)]
pub struct Config {
    pub cluster_name: String,
    /// Whether `squeue` shows ordinary users only their own jobs.
    pub hides_jobs: bool,
    /// Each node's instance type, where the site sets one (from Slurm 23.11).
    pub instance_types: HashMap<String, String>,
}

impl Config {
    /// Everything here has a fallback, so a failure is no error.
    pub async fn read(options: &Options) -> Self {
        let (settings, nodes) = tokio::join!(
            call(options, "scontrol", &["show", "config"]),
            call(options, "scontrol", &["--oneliner", "show", "nodes"])
        );
        Self::parse(&settings.unwrap_or_default(), &nodes.unwrap_or_default())
    }

    pub fn parse(settings: &str, nodes: &str) -> Self {
        let private = setting(settings, "PrivateData").unwrap_or_default();
        Self {
            cluster_name: setting(settings, "ClusterName").unwrap_or("slurm").into(),
            hides_jobs: private.split(',').any(|kind| kind == "jobs"),
            instance_types: instance_types(nodes),
        }
    }
}

fn setting<'a>(settings: &'a str, wanted: &str) -> Option<&'a str> {
    let mut pairs = settings.lines().filter_map(|line| line.split_once('='));
    let (_, value) = pairs.find(|(name, _)| name.trim() == wanted)?;
    Some(value.trim())
}

/// Other values in `scontrol`'s output may hold spaces, but a node's name and its instance type cannot.
fn instance_types(nodes: &str) -> HashMap<String, String> {
    let records = nodes.split("NodeName=").skip(1);
    let typed = records.filter_map(|record| {
        let mut words = record.split_whitespace();
        Some((
            words.next()?,
            words.find_map(|word| word.strip_prefix("InstanceType="))?,
        ))
    });
    typed
        .filter(|(_, name)| !name.is_empty() && *name != "(null)")
        .map(|(node, name)| (node.into(), name.into()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_instance_type_is_found_among_values_with_spaces() {
        let nodes = "NodeName=g1 OS=Linux 5.10 #1 SMP\n\n InstanceId=i-1 InstanceType=p5.48xlarge\nNodeName=g2 Gres=gpu:2";
        assert_eq!(
            instance_types(nodes),
            HashMap::from([("g1".into(), "p5.48xlarge".into())])
        );
    }
}
