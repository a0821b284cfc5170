//! Holds a report against what a job's ranks say of themselves.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::job::{OTHER_NCCL, Placement, Truth, USUAL_NCCL};
use crate::support::{Process, Report, list, text};

/// Every job gets these from its launcher.
const SETTINGS: &[&str] = &["NCCL_DEBUG", "LD_LIBRARY_PATH", "GLOO_SOCKET_IFNAME"];

/// A rank has some of these, by its launch style.
const LAUNCH_VARIABLES: &[&str] = &[
    "RANK",
    "LOCAL_RANK",
    "WORLD_SIZE",
    "MASTER_ADDR",
    "MASTER_PORT",
    "OMPI_COMM_WORLD_RANK",
    "SLURM_PROCID",
    "JAX_COORDINATOR_ADDRESS",
    "JAX_PROCESS_ID",
];

/// How an observer can learn a rank's number.
#[derive(Clone, Copy, PartialEq)]
pub enum RankSource {
    /// The process started with it in its environment, which `/proc` still shows.
    Environment,
    /// The process's loader or launcher shows it.
    Witness,
    /// Only the program knows it. The report may leave it out, but may not get it wrong.
    Code,
}

pub fn assert_matches(report: &Report, placement: &Placement, ranks: &[Truth], source: RankSource) {
    for node in &placement.nodes {
        assert_same_processes(report, node, ranks);
    }
    assert_one_job(report, ranks);
    for truth in ranks {
        assert_eq!(
            truth.nccl,
            placement.nccl_of(&truth.node),
            "the lab's own staging"
        );
        let process = process_of(report, truth);
        assert_same_number(&process, truth, source);
        assert_same_software(&process, truth);
        assert_same_environment(&process, truth, source);
    }
    match &placement.odd_node {
        Some(node) => assert_only_its_ranks_are_blamed(report, node),
        None => assert_silent(report),
    }
}

fn process_of<'a>(report: &'a Report, truth: &Truth) -> Process<'a> {
    let mut ranks = report.ranks(&truth.node).into_iter();
    ranks
        .find(|process| process.own["pid"] == truth.pid)
        .unwrap()
}

/// No launcher, loader or bystander is taken for a rank, and no rank is missed.
fn assert_same_processes(report: &Report, node: &str, ranks: &[Truth]) {
    let on_node = ranks.iter().filter(|truth| truth.node == node);
    let mut expected: Vec<_> = on_node.map(|truth| (truth.pid, truth.loaders)).collect();
    let pid_and_loaders = |process: &Process| {
        let loaders = process.own["loaders"].as_u64().unwrap_or(0);
        (process.own["pid"].as_u64().unwrap(), loaders)
    };
    let mut reported: Vec<_> = report.ranks(node).iter().map(pid_and_loaders).collect();
    expected.sort_unstable();
    reported.sort_unstable();
    assert_eq!(reported, expected, "each rank's pid and loaders on {node}");
}

fn assert_one_job(report: &Report, ranks: &[Truth]) {
    let job_of = |truth| text(&process_of(report, truth).workload["job"]);
    let ids: BTreeSet<&str> = ranks.iter().map(job_of).collect();
    assert_eq!(ids.len(), 1, "the ranks' jobs: {ids:?}");
    let id = ids.first().unwrap();
    assert_eq!(report.job(id)["state"], "running", "job {id:?}");
}

fn assert_same_number(process: &Process, truth: &Truth, source: RankSource) {
    let number = &process.own["rank"];
    let is_excused = source == RankSource::Code && number.is_null();
    if !is_excused {
        assert_eq!(number, truth.rank, "pid {} on {}", truth.pid, truth.node);
    }
}

/// JAX's virtualenv is built on PyTorch's Python, and must not be said to have PyTorch.
fn assert_same_software(process: &Process, truth: &Truth) {
    let rank = truth.rank;
    let nccl = process.fact("nccl.version");
    assert_eq!(nccl["value"], truth.nccl, "NCCL of rank {rank}");
    assert_ne!(nccl["predicted"], true, "rank {rank} has loaded its NCCL");
    for package in ["torch", "jax", "jaxlib"] {
        let reported = process.fact(&format!("python.{package}"));
        match truth.packages.get(package) {
            Some(version) => assert_eq!(reported["value"], *version, "{package} of rank {rank}"),
            None => assert_eq!(reported["state"], "absent", "{package} of rank {rank}"),
        }
    }
}

/// Each value that the report gives is the rank's own, and those that can be seen are all given.
fn assert_same_environment(process: &Process, truth: &Truth, source: RankSource) {
    let mut names: BTreeSet<&str> = SETTINGS.iter().copied().collect();
    if source == RankSource::Environment {
        names.extend(LAUNCH_VARIABLES);
    }
    let with_value = process
        .keys()
        .filter(|key| process.fact(key)["value"].is_string());
    names.extend(with_value.filter_map(|key| key.strip_prefix("env.")));
    for name in names {
        let reported = process.fact(&format!("env.{name}"))["value"].as_str();
        let own = truth.environment.get(name).map(String::as_str);
        assert_eq!(reported, own, "{name} of rank {}", truth.rank);
    }
}

fn assert_silent(report: &Report) {
    assert_eq!(report.faults(), Vec::<&Value>::new());
    let trouble = |node: &Value| report.trouble(text(&node["name"]));
    let troubles: Vec<_> = list(&report.0["nodes"]).map(trouble).collect();
    assert_eq!(
        report.0["exit_code"],
        0,
        "{} {troubles:?}",
        report.statuses()
    );
}

/// Findings about hosts are left aside, since some of the lab's hosts have a planted fault.
fn assert_only_its_ranks_are_blamed(report: &Report, node: &str) {
    let mut faults = report.faults();
    faults.retain(|finding| finding["scope"] != "host");
    let [finding] = faults[..] else {
        panic!("not one finding, but {faults:#?}");
    };
    assert_eq!(finding["fact"], "nccl.version");
    assert_eq!(finding["nodes"], json!([node]));
    assert_eq!(finding["groups"][0]["value"], OTHER_NCCL);
    assert_eq!(finding["expected"], USUAL_NCCL);

    // These numbers have been checked against the ranks' own.
    let number = |process: &Process| process.own["rank"].as_u64();
    let on_node: BTreeSet<u64> = report.ranks(node).iter().filter_map(number).collect();
    let blamed: Vec<u64> = list(&finding["ranks"]).filter_map(Value::as_u64).collect();
    assert_eq!(blamed, Vec::from_iter(on_node), "the ranks to blame");
    assert_eq!(report.0["exit_code"], 1);
}
