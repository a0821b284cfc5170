//! Each file in `tests/fixtures/recipes/` holds the values of one published recipe, which must be
//! silent, and a twin with one fault. What a recipe leaves open is that of a healthy H100 node.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::model::catalog::workload::{
    NCCL_PLUGIN_ABI, POD_INSTALLER_STACK, POD_INSTALLER_VERSION,
};
use crate::model::{Fact, Family, JobId, Orchestrator, Snapshot};
use crate::testing::fleet;

type Values = BTreeMap<String, String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Recipe {
    sources: Vec<String>,
    machine_type: String,
    #[serde(default)]
    under_slurm: bool,
    plugin_folder: Option<String>,
    host: Values,
    #[serde(default)]
    workload: Values,
    #[serde(default)]
    env: Values,
    twin: Twin,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Twin {
    workload: Values,
    alarms: Vec<String>,
}

fn pairs(values: &Values) -> Vec<(&str, &str)> {
    let pairs = values.iter();
    pairs.map(|(key, value)| (&key[..], &value[..])).collect()
}

fn recipes() -> Vec<(String, Recipe)> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/recipes");
    let read = |entry: std::io::Result<std::fs::DirEntry>| {
        let path = entry.unwrap().path();
        let text = std::fs::read_to_string(&path).unwrap();
        (path.display().to_string(), toml::from_str(&text).unwrap())
    };
    let recipes: Vec<_> = std::fs::read_dir(folder).unwrap().map(read).collect();
    assert!(recipes.len() >= 14);
    recipes
}

impl Recipe {
    fn fleet(&self) -> Snapshot {
        let mut fleet = fleet(2).of_type(&self.machine_type);
        for node in &mut fleet.nodes {
            let facts = &mut node.workloads[0].facts;
            facts.retain(|key, _| !key.starts_with("env.NCCL_"));
            for (name, value) in &self.env {
                facts.set(Family::Variable.key(name), Fact::present(value, "a recipe"));
            }
            if let Some(folder) = &self.plugin_folder {
                let path = format!("{folder}/libnccl-net.so");
                facts.set(NCCL_PLUGIN_ABI, Fact::present("8", path));
            }
            if self.under_slurm {
                facts.retain(|key, _| !key.starts_with("sidecar."));
                node.facts.retain(|key, _| !key.starts_with("installer."));
                node.orchestrator = Orchestrator::Slurm;
            } else {
                facts.set(POD_INSTALLER_STACK, Fact::absent("a recipe"));
                facts.set(POD_INSTALLER_VERSION, Fact::absent("a recipe"));
            }
        }
        if self.under_slurm {
            fleet = fleet.on_plain_hosts(Some(&JobId::stored("7")));
        }
        fleet
            .hosts(&pairs(&self.host))
            .ranks(&[("limit.memlock", "unlimited"), ("cuda.runtime", "12.8.90")])
            .ranks(&pairs(&self.workload))
    }
}

#[test]
fn every_published_recipe_is_ok() {
    for (name, recipe) in recipes() {
        assert!(!recipe.sources.is_empty(), "{name}");
        let report = recipe.fleet().judged();
        assert_eq!(report.alarms(), [""; 0], "{name}");
        assert_eq!(report.exit_code, 0, "{name}: {:?}", report.unchecked);
    }
}

#[test]
fn every_recipe_s_faulty_twin_is_found() {
    for (name, recipe) in recipes() {
        let twin = recipe.fleet().ranks(&pairs(&recipe.twin.workload));
        let on_both = |alarm: &String| format!("{alarm} n0,n1");
        let expected: Vec<String> = recipe.twin.alarms.iter().map(on_both).collect();
        assert_eq!(twin.judged().alarms(), expected, "{name}");
    }
}
